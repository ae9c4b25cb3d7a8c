"""Takes values out of stored files, which may hold anything. What is missing or malformed becomes None."""

from collections.abc import Mapping
from typing import Any

LARGEST_NUMBER = 1e30


def number(value: object) -> float | None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return float(value) if is_number and abs(value) < LARGEST_NUMBER else None  # type: ignore[arg-type]


def text(value: object) -> str | None:
    """Text that is safe to encode: file names may hold bytes that are not UTF-8."""
    return None if value is None else str(value).encode(errors="backslashreplace").decode()


def mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def sequence(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator is not None and denominator else None
