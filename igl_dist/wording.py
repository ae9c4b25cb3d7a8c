"""Helpers for messages."""


def counted(count: int, noun: str) -> str:
    """Such as "1 column" or "1,200 columns"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
