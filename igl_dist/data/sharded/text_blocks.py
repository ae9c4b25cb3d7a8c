"""A file of delimited text, of any length, as blocks of whole rows."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, repeat
from pathlib import Path

from igl_dist.data import limits
from igl_dist.data.dataset import Reading
from igl_dist.data.formats import identify
from igl_dist.data.tables.parsing.charsets import text_pieces
from igl_dist.data.tables.parsing.delimited import SEPARATORS, parse_delimited
from igl_dist.data.tables.parsing.grids import Grid, tabulate
from igl_dist.data.tables.parsing.splitting import MAX_LINE_BYTES, stray_quote
from igl_dist.data.tables.table import Table
from igl_dist.errors import InputError

# The first block tells how the file is written, so every rank that reads some of the file parses it.
FIRST_BYTES, BLOCK_BYTES = 1 << 18, 1 << 22
OTHER_TABLES = (".parquet", ".xls", ".xlsx", ".ods", ".json", ".arff", ".svm", ".npy", ".npz")


def first_rows(path: Path, reading: Reading) -> Table | None:
    return next((table for table, _ in read_blocks(path, reading, glance=True)), None)


def read_blocks(
    path: Path, reading: Reading, wanted: range | None = None, glance: bool = False
) -> Iterator[tuple[Table, str | None]]:
    """The tables of the blocks whose middle is among the `wanted` bytes, each with its separator.

    Their decimal mark is only a stand-in, unless the options give one. A `glance` reads small blocks.
    """
    if (content := identify(path)) in OTHER_TABLES:
        raise InputError(f"{path} holds {content} data, not delimited text; such files are read singly")
    options, notes = reading.options, list[str]()
    reading = replace(reading, options=options.model_copy(update={"decimal": options.decimal or "."}))
    first: Grid | None = None
    above = 0
    for text, middle in _blocks(path, reading, notes, FIRST_BYTES if glance else BLOCK_BYTES):
        if wanted is not None and middle >= wanted.stop:
            return
        skipped = wanted is not None and middle < wanted.start
        if not text.strip() or (skipped and first):
            above += text.count(b"\n")
            continue
        grid = parse_delimited(path, text, reading, notes, first, above)
        first, above = first or replace(grid, columns=[]), grid.skipped + len(grid.columns[0])
        if not skipped and (table := tabulate(grid, reading, notes.copy(), is_piece=True)).rows:
            yield table, grid.separator
        notes.clear()


def _blocks(path: Path, reading: Reading, notes: list[str], size: int) -> Iterator[tuple[bytes, int]]:
    """Each with the place in the file of its middle."""
    separators = f"{SEPARATORS} {reading.options.separator or ''}"
    pending, start, reach = b"", 0, 0
    for text, after in text_pieces(path, reading.options.encoding, notes, chain([FIRST_BYTES], repeat(size))):
        # A cut waits for more text, so that a short file is one block.
        if text and (end := _cut(pending, separators)):
            yield pending[:end], (start + reach - 1) // 2
            pending, start = pending[end:], reach
        elif len(pending) > 2 * MAX_LINE_BYTES:
            raise InputError(f"{path} has a line of over {MAX_LINE_BYTES >> 20} MB, the limit")
        pending, reach = pending + text, after
    yield pending, (start + reach - 1) // 2


def _cut(text: bytes, separators: str) -> int:
    """The end of a row in the second half of `text`, or 0. No cell's quotes are open there."""
    end = _before_last_line(text)
    while (
        b'"' in text
        and (opened := stray_quote(text[:end], separators)) is not None
        and opened > end - limits.MAX_CELL_BYTES  # Any earlier quote opens no cell.
    ):
        end = _before_last_line(text[: opened + 1])
    return end if 2 * end > len(text) else 0


def _before_last_line(text: bytes) -> int:
    """Blank lines stay with the line after them, since those that end a table are no rows."""
    earlier = text[: text.rstrip().rfind(b"\n") + 1].rstrip()
    return text.index(b"\n", len(earlier)) + 1 if earlier else 0
