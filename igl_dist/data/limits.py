"""What input is refused. docs/formats/reading.md lists the same figures."""

from igl_dist.errors import InputError

MAX_ROWS = 1 << 30
MAX_COLUMNS = 16384
MAX_CLASSES = 1024
MAX_CELLS = 1 << 29
MAX_SHEET_CELLS = 60_000_000
MAX_CELL_BYTES = 1 << 20
MAX_UNPACKED_BYTES = 4 << 30
# No real table shrinks this much; a file made to exhaust memory does.
MAX_EXPANSION = 500
FREE_EXPANSION_BYTES = 128 << 20
MAX_IMAGE_PIXELS = 256_000_000
MAX_MEASUREMENTS = 1 << 18
MAX_STEPS = 1 << 30
MAX_AXES = 256
# A table in Parquet or CSV with more rows or more cells is *long*: no rank holds it whole to train on it.
LONG_ROWS, LONG_CELLS = 1 << 19, 1 << 26


def is_long(rows: int, columns: int) -> bool:
    return rows > LONG_ROWS or rows * columns > LONG_CELLS


def check(name: object, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{name} has {count:,} {what}; the limit is {limit:,}")


def check_unpacked(name: object, unpacked: int, packed: int, held_whole: bool = True) -> None:
    allowed = max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed)
    allowed = min(MAX_UNPACKED_BYTES, allowed) if held_whole else allowed
    if unpacked > allowed:
        raise InputError(f"{name} unpacks to over {allowed >> 20:,} MB, the limit for a file of its size")
