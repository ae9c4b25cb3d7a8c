"""What `TableMeter.measure` gives for typed columns of numbers, found a column at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from igl_dist.data.cells import Rows
from igl_dist.data.tables.threads import each
from igl_dist.model.encoders.numbers import fixed_point
from igl_dist.model.encoders.table import NumberColumn

ROWS_PER_STEP = 1 << 17  # so that the intermediate arrays stay in the cache
BYTES_PER_TURN = 1 << 19
# Up to this many rows are measured for each that is wanted, since a slice costs far less than a gather.
MAX_SURPLUS = 2


def measure_numbers(
    columns: Sequence[tuple[NumberColumn, NDArray[Any]]], rows: Rows, out: NDArray[np.uint8], threads: int
) -> None:
    """Fill `out`, [rows, measurements]. Each measurement is first a *plane*, with its rows adjacent."""
    first, end = int(rows.min()), int(rows.max()) + 1
    sliced = end - first <= MAX_SURPLUS * len(rows)
    planes = np.empty((out.shape[1], end - first if sliced else len(rows)), np.uint8)
    edges = np.cumsum([0, *(len(column.knot_counts()) for column, _ in columns)])

    def fill(place: int) -> None:
        column, values = columns[place]
        values = np.ascontiguousarray(values[first:end]) if sliced else values[rows]
        fill_planes(column, values, planes[edges[place] : edges[place + 1]])

    def turn(start: int) -> None:
        part = slice(start, start + step)
        out[part] = planes.T[rows[part] - first if sliced else part]

    each(fill, range(len(columns)), threads)
    step = max(1, BYTES_PER_TURN // max(len(planes), 1))
    each(turn, range(0, len(rows), step), threads)


def fill_planes(column: NumberColumn, values: NDArray[Any], planes: NDArray[np.uint8]) -> None:
    """Whole numbers in a narrow range are measured once each, and then looked up."""
    if values.dtype.kind in "iu" and np.can_cast(values.dtype, np.intp):
        low, high = int(values.min()), int(values.max())
        if high - low < len(values) // 2:
            tables = np.empty((len(planes), high - low + 1), np.uint8)
            _measure(column, low + np.arange(high - low + 1), tables)
            for table, plane in zip(tables, planes, strict=True):
                _look_up(table, values, low, plane)
            return
    _measure(column, values, planes)


def _measure(column: NumberColumn, values: NDArray[Any], planes: NDArray[np.uint8]) -> None:
    for start in range(0, len(values), ROWS_PER_STEP):
        part = slice(start, start + ROWS_PER_STEP)
        column.measure(fixed_point(values[part], column.decimals), planes[:, part].T)


def _look_up(table: NDArray[np.uint8], values: NDArray[Any], low: int, plane: NDArray[np.uint8]) -> None:
    if len(table) <= 2:  # A flag needs only arithmetic, modulo 256.
        np.multiply((values != low).view(np.uint8), table[-1:] - table[:1], out=plane)
        plane += table[0]
        return
    for start in range(0, len(values), ROWS_PER_STEP):
        part = slice(start, start + ROWS_PER_STEP)
        table.take(np.subtract(values[part], low, dtype=np.intp), out=plane[part], mode="clip")
