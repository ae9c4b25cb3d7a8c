"""Finds the columns that a trained model reads in a new table, and notes those that look changed."""

import numpy as np

from igl_dist.data.cells import Cells, tidy
from igl_dist.data.table import Table
from igl_dist.data.targets import UNKNOWN, listing, match
from igl_dist.errors import InputError
from igl_dist.model.encoders.table import CategoryColumn, TableMeter

# The first rows settle it for nearly every column, and cost little.
GLANCE_ROWS = 1000
# In fewer rows, a column may be empty by chance.
MIN_EMPTY_ROWS = 20


def match_columns(table: Table, meter: TableMeter, target: str | None) -> Table:
    """`table` under the names that `meter` reads."""
    read = [column.name for column in meter.columns]
    table = table.named_like(meter.header, target, read, meter.array_columns)
    missing = [name for name in read if table.find(name) is None]
    if missing:
        others = f", as it does {listing(missing[1:])}" if missing[1:] else ""
        raise InputError(table.lack_of(missing[0], f"which the model reads{others}"))

    glance = np.arange(min(table.rows, GLANCE_ROWS))
    empty = []
    for column in meter.columns:
        cells = table.columns[column.name]
        if table.rows >= MIN_EMPTY_ROWS and _is_empty(cells.take(glance)) and _is_empty(cells):
            empty.append(column.name)
        elif isinstance(column, CategoryColumn) and (strays := _in_another_case(cells, column)):
            table.notes.append(
                f"column {column.name!r} has {listing(strays)}, which the model knows only in another case, "
                "and so reads as unknown"
            )
    if empty:
        table.notes.append(f"the model reads columns that are empty in {table.name}: {listing(empty)}")
    return table


def _is_empty(cells: Cells) -> bool:
    parsed = cells.numbers()
    return not parsed.bad.any() and bool(np.isnan(parsed.values).all())


def _in_another_case(cells: Cells, column: CategoryColumn) -> list[str]:
    texts, known = cells.distinct()[1], {value.casefold() for value in column.values}
    alike = [text for text in texts if tidy(text).casefold() in known]
    return [text for text, index in zip(alike, match(alike, column.values), strict=True) if index == UNKNOWN]
