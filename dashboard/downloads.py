"""Tables as CSV that a spreadsheet opens without running anything."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

Rows = Iterable[Sequence[object]]

FORMULA_STARTS = tuple("=+-@＝＋－＠")  # noqa: RUF001 (spreadsheets take the wide forms too)
ROWS_PER_CHUNK = 4096


def csv_chunks(rows: Rows) -> Iterator[str]:
    yield "\ufeff"  # without it, Excel does not take the file for UTF-8
    remaining = iter(rows)
    while chunk := list(islice(remaining, ROWS_PER_CHUNK)):
        buffer = io.StringIO()
        # All text is quoted, for the spreadsheets that also split at semicolons.
        csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in chunk)
        yield buffer.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return "" if not math.isfinite(value) else int(value) if value.is_integer() else value
    if isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS):
        return f"'{value}"
    return value
