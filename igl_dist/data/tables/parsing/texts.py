"""Text files, each a row of a table with one column."""

from collections.abc import Sequence
from pathlib import Path

from igl_dist.data import limits
from igl_dist.data.cells import Cells
from igl_dist.data.dataset import Reading
from igl_dist.data.strings import StringCells
from igl_dist.data.tables.parsing.charsets import read_text
from igl_dist.data.tables.rows import TableRows
from igl_dist.data.tables.table import Table

TEXT_COLUMN = "text"


def open_texts(name: str, paths: Sequence[Path], truth: Cells | None, reading: Reading) -> TableRows:
    texts = []
    for path in paths:
        content = read_text(path, reading.options.encoding, [])
        limits.check(path, len(content), limits.MAX_CELL_BYTES, "bytes")
        texts.append(content.decode())
    table = Table(name, {TEXT_COLUMN: StringCells.of(texts)}, len(texts), named=True)
    return TableRows(table, reading, truth)
