"""A sheet of text cells, and its cleaning into a table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from igl_dist.data import limits
from igl_dist.data.dataset import Reading
from igl_dist.data.strings import StringCells, bare_numbers, flags, grouped_number
from igl_dist.data.tables.parsing.headers import HEAD_ROWS, Row, Start, find_start, is_blank
from igl_dist.data.tables.parsing.splitting import Block
from igl_dist.data.tables.table import Table, by_name, clean_names
from igl_dist.errors import InputError
from igl_dist.wording import counted

MAX_BLANK_ROWS = 100_000
BLANK_CELL = r"^\s*(```\w*\s*)?$"  # or the fence around a table that was copied from Markdown
MARK_SAMPLE = 2000
MARKS = ".,"
MARK_NAMES = {".": "point", ",": "comma"}


@dataclass
class Grid:
    path: Path
    names: list[str] | None
    columns: list[Any]  # Arrow chunked arrays of strings
    skipped: int  # rows above the first of `columns`
    separator: str | None = None
    units: bool = False  # whether the last skipped row gave them
    how: list[str] = field(default_factory=list)  # it was read, for --dry-run
    spaced: bool = False  # whether runs of spaces stood for the separator


def find_grid(
    path: Path,
    blocks: list[Block],
    reading: Reading,
    separator: str | None,
    above: int = 0,
    start: Start | None = None,
) -> Grid:
    """The table among a sheet's rows, of which `above` lie before `blocks`."""
    total = sum(len(block.rows) for block in blocks)
    head = _first_rows(blocks, HEAD_ROWS)
    if all(map(is_blank, head[-HEAD_ROWS // 2 :])):
        head = _first_rows(blocks, MAX_BLANK_ROWS)
        head = head[: next((row for row, cells in enumerate(head) if not is_blank(cells)), 0) + HEAD_ROWS]
    if all(map(is_blank, head)) and start is None:
        raise InputError(f"{path} is empty")
    start = start or find_start(head, reading)
    least, width = _widths(start.names, head[start.skipped :])
    limits.check(path, total * width, limits.MAX_CELLS * 4, "cells")

    body, faults = [], []
    for block in blocks:
        first, length = int(np.searchsorted(block.rows, start.skipped)), len(block.columns)
        rows, columns = block.rows[first:], [column[first:] for column in block.columns]
        # A short row must be empty, and so must the end of a long one.
        for column in columns if length < least else columns[width:]:
            filled = ~flags(pc.match_substring_regex(column.combine_chunks(), BLANK_CELL))
            faults += [(int(row), length) for row in rows[filled][:1]]
        empty = pa.chunked_array([pa.repeat("", len(rows))]) if length < width else None
        body.append(Block(rows, ([] if length < least else columns[:width]) + [empty] * width))
    if faults:
        row, length = min(faults)
        raise InputError(
            f"{path}, row {above + row + 1} has {length} cell(s), but the table has {least} column(s). "
            f"Is the file cut short, or is there a {separator!r} in a cell without quotes?"
        )
    return Grid(
        path,
        start.names,
        _joined(body, width),
        above + start.skipped,
        separator,
        start.units,
        start.describe(above),
    )


def _first_rows(blocks: list[Block], count: int) -> list[Row]:
    rows: dict[int, Row] = {}
    for block in blocks:
        places = block.rows[: np.searchsorted(block.rows, count)].tolist()
        cells = (column[: len(places)].to_pylist() for column in block.columns)
        rows |= zip(places, zip(*cells, strict=True), strict=True)
    return [rows[place] for place in range(len(rows))]


def _widths(names: Row | None, body: Sequence[Row]) -> tuple[int, int]:
    """The least cells that a row must have, and the most that it may fill."""
    if names is not None:
        return _span(names), len(names)
    lengths = [len(row) for row in body if not is_blank(row)] or [1]
    usual = max(set(lengths), key=lengths.count)
    return min(usual, max(map(_span, body))), usual


def _span(row: Row) -> int:
    return next((place + 1 for place in reversed(range(len(row))) if row[place].strip()), 0)


def _joined(blocks: list[Block], width: int) -> list[Any]:
    """The first `width` columns, with the rows in the file's order."""
    blocks = [block for block in blocks if len(block.rows)] or blocks[:1]
    if len(blocks) == 1:
        return blocks[0].columns[:width]
    order = np.argsort(np.concatenate([block.rows for block in blocks]), kind="stable")
    chunks = ([chunk for block in blocks for chunk in block.columns[place].chunks] for place in range(width))
    return [pa.chunked_array(column).cast(pa.large_string()).take(order) for column in chunks]


def tabulate(grid: Grid, reading: Reading, notes: list[str], is_piece: bool = False) -> Table:
    """Trim the cells, and drop the rows and the unnamed columns that are empty. It uses up `grid`.

    Predictions are matched to rows by their order, so for those an empty row stays.
    """
    columns, path, decimal = grid.columns, grid.path, reading.options.decimal
    names = [*(grid.names or ()), *[""] * len(columns)][: len(columns)]
    filled = np.zeros(len(columns[0]), bool)
    longest = []
    for place in range(len(columns)):
        columns[place] = pc.utf8_trim_whitespace(columns[place].cast(pa.large_string()).combine_chunks())
        lengths = pc.binary_length(columns[place]).to_numpy()
        longest.append(lengths.max(initial=0))
        if longest[-1] > limits.MAX_CELL_BYTES:
            raise InputError(
                f"{path}, row {grid.skipped + lengths.argmax() + 1}, column {names[place] or place + 1!r}: "
                f"the cell is longer than the limit of {limits.MAX_CELL_BYTES:,} bytes"
            )
        filled |= lengths > 0
    if not filled.any() and not is_piece:
        raise InputError(f"{path} has a header but no rows of data")
    if grid.units and not reading.labelled:
        notes.append(f"row {grid.skipped} of {path} is taken for units, and gets no prediction")
    if not reading.labelled and getattr(reading.meter, "kind", None) == "table" and not filled.all():
        notes.append(
            f"{counted(int((~filled).sum()), 'empty row')} of {path}, from row "
            f"{grid.skipped + filled.argmin() + 1} on: each is predicted as if all its values were missing"
        )
        filled[:] = True
    wanted = [place for place, name in enumerate(names) if name or longest[place]]
    if grid.names is None:
        wanted = list(range(max(wanted, default=0) + 1))
    for place in wanted if not filled.all() else ():
        columns[place] = columns[place].filter(filled)

    kept, strings = clean_names([names[place] for place in wanted]), [columns[place] for place in wanted]
    cells = (
        [StringCells(column, decimal) for column in strings]
        if decimal
        else with_decimal_marks(path, grid.separator, kept, strings, notes)
    )
    numbers = np.flatnonzero(filled) + grid.skipped + 1
    how = grid.how + ["decimal commas"] * any(column.decimal == "," for column in cells)
    how += [f"{counted(int((~filled).sum()), 'empty row')} passed over"] * (not filled.all())
    named = by_name(str(path), kept, cells)
    return Table(
        str(path), named, len(numbers), grid.names is not None, numbers, notes=notes, how="; ".join(how)
    )


def with_decimal_marks(
    path: object, separator: str | None, names: list[str], columns: list[Any], notes: list[str]
) -> list[StringCells]:
    """A column's decimal mark follows from its own cells, else from those of the others."""
    evidence = [_evidence(strings) for strings in columns]
    proven = [mark for mark in MARKS if any(proofs[mark] for proofs, _ in evidence)]
    usual = proven[0] if len(proven) == 1 else "."
    # Semicolons come from countries that write 1.234,5.
    continental = separator == ";"
    if continental and not proven and any("," in doubtful for _, doubtful in evidence):
        usual = ","

    cells, questions = [], []
    for name, strings, (proofs, doubtful) in zip(names, columns, evidence, strict=True):
        mark, doubt = max(MARKS, key=proofs.__getitem__) if any(proofs.values()) else usual, None
        if doubtful and len(proven) != 1:
            seen = min(doubtful)
            question = (
                f"{path}, column {name!r}: the {MARK_NAMES[seen]} in {doubtful[seen]!r} "
                "could mark decimals or thousands"
            )
            if seen == "," != usual:
                doubt = f"{question}; say which with --set data.decimal=, or --set data.decimal=."
            elif continental:
                meaning = "decimals" if seen == usual else "thousands"
                questions.append(f"{question}; it was read as {meaning} (see data.decimal)")
        cells.append(StringCells(strings, mark, doubt))
    notes += questions[:1]
    return cells


def _evidence(strings: Any) -> tuple[dict[str, int], dict[str, str]]:
    """For each decimal mark, the cells that prove it; if none does, a cell such as 1,234 that holds it."""
    sample = strings.take(np.arange(0, len(strings), max(1, len(strings) // MARK_SAMPLE)))
    sample = bare_numbers(sample)
    reads = {
        mark: flags(pc.match_substring_regex(sample, rf"^-?\d*[{mark}]?\d+([eE].*)?$|{grouped_number(mark)}"))
        for mark in MARKS
    }
    numeric = 2 * (reads["."] | reads[","]).sum() > flags(pc.match_substring_regex(sample, r"\d")).sum()
    proofs = {mark: numeric * int((reads[mark] & ~reads[MARKS.strip(mark)]).sum()) for mark in MARKS}
    if not numeric or any(proofs.values()):
        return proofs, {}
    holds = {mark: reads[mark] & flags(pc.match_substring(sample, mark)) for mark in MARKS}
    return proofs, {mark: sample[int(held.argmax())].as_py() for mark, held in holds.items() if held.any()}
