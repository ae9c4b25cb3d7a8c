"""Files of delimited text, whose bytes are shared out evenly."""

import re
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from igl_dist.data import files, limits
from igl_dist.data.cells import Cells
from igl_dist.data.dataset import Reading
from igl_dist.data.sharded.crew import Crew
from igl_dist.data.sharded.finding import TableFiles
from igl_dist.data.sharded.joining import join_tables
from igl_dist.data.sharded.shares import Shares, check_schema, few
from igl_dist.data.sharded.spool import Spool
from igl_dist.data.sharded.text_blocks import read_blocks
from igl_dist.data.strings import StringCells
from igl_dist.data.tables.parsing.grids import MARK_SAMPLE, with_decimal_marks
from igl_dist.data.tables.table import Table
from igl_dist.errors import InputError

HEAD_CELLS = 1 << 20
LARGE_BYTES, USUAL_EXPANSION = 1 << 24, 5
UNNAMED = re.compile(r"column\d+")


class TextShares(Shares):
    def __init__(self, found: TableFiles, reading: Reading, crew: Crew) -> None:
        self._many = len(found.paths) > 1
        super().__init__(found, reading, crew)
        self._spool: Spool | None = None
        self._first: Table | None = None
        with crew.world.together():
            self._marks_notes: list[str] = []
            self._head = self._with_marks(self._first_rows(), self._marks_notes)
        self._set_head(self._head, self._head.how)
        self.notes += self._marks_notes

    def count(self) -> int:
        """Only parsing tells, so the pieces are kept for the passes that follow."""

        def spool() -> int:
            kept = Spool()
            for piece in self._parsed():
                kept.add(piece)
            self._spool = kept
            return kept.rows

        rows = sum(self.crew.collect(spool))
        limits.check(self.name, rows, limits.MAX_ROWS, "rows")
        assert self._spool
        self.notes += few(note for notes in self.crew.gather(self._spool.notes) for note in notes)
        return rows

    def is_large(self) -> bool:
        return sum(self.sizes) * (USUAL_EXPANSION if files.is_packed(self.paths[0]) else 1) > LARGE_BYTES

    def whole(self) -> Table:
        """All rows have a say in the decimal marks, as they would in one file."""
        table = super().whole()
        table.notes[:] = [note for note in table.notes if note not in self._marks_notes]
        return self._with_marks(table, table.notes)

    def _stored(self, names: list[str]) -> Iterator[Table]:
        for piece in self._spool.pieces(names) if self._spool else self._parsed():
            yield replace(piece, columns={name: self._marked(name, piece.columns[name]) for name in names})

    def _marked(self, name: str, cells: Cells) -> Cells:
        like = self._head.columns[name]
        if isinstance(cells, StringCells) and isinstance(like, StringCells):
            return StringCells(cells.strings, like.decimal, like.doubt)
        return cells

    def _with_marks(self, table: Table, notes: list[str]) -> Table:
        if self.reading.options.decimal:
            return table
        strings = {
            name: cells.strings for name, cells in table.columns.items() if isinstance(cells, StringCells)
        }
        marked = with_decimal_marks(self.name, self._separator, list(strings), list(strings.values()), notes)
        return replace(table, columns={**table.columns, **dict(zip(strings, marked, strict=True))})

    def _first_rows(self) -> Table:
        """The same rows, however they are cut into files."""
        pieces: list[Table] = []
        for piece in (piece for path in self.paths for piece in self._read(path, glance=True)):
            pieces.append(piece)
            wanted = min(MARK_SAMPLE, HEAD_CELLS // len(piece.columns))
            if sum(piece.rows for piece in pieces) >= wanted:
                return join_tables(pieces).take(np.arange(wanted))
        if not pieces:
            raise InputError(f"{self.name} holds no rows of data")
        return join_tables(pieces)

    def _parsed(self) -> Iterator[Table]:
        total = sum(self.sizes)
        own = self.crew.own(total)
        for path, size, end in zip(self.paths, self.sizes, accumulate(self.sizes), strict=True):
            start = end - size
            # To find a row, a file is scanned from its start. So only one that is more than a share is cut.
            if 4 * size * self.crew.size <= 5 * total:
                yield from self._read(path) if size and start + size // 2 in own else ()
            elif start < own.stop and end > own.start:
                stop = own.stop - start if own.stop < end else 2 * size
                yield from self._read(path, range(own.start - start if own.start > start else -1, stop))

    def _read(self, path: Path, wanted: range | None = None, glance: bool = False) -> Iterator[Table]:
        """With the columns of the first file that has rows."""
        reading = self.reading
        if self._first:
            reading = replace(
                reading, options=reading.options.model_copy(update={"header": self._first.named})
            )
        for table, separator in self._blocks(path, reading, wanted, glance):
            if self._first is None:
                self._first, self._separator = table, separator
            # The reader drops a column that has neither a name nor a value.
            empty = StringCells(pa.repeat(pa.scalar("", pa.large_string()), table.rows))
            columns = dict.fromkeys(filter(UNNAMED.fullmatch, self._first.columns), empty) | dict(
                table.columns
            )
            check_schema(
                path, dict.fromkeys(columns, ""), self._first.name, dict.fromkeys(self._first.columns, "")
            )
            yield replace(table, columns=columns)

    def _blocks(self, *arguments: Any) -> Iterator[tuple[Table, str | None]]:
        with files.skippable() if self._many else nullcontext():
            yield from read_blocks(*arguments)

    def _decode(self, path: Path) -> None:
        for _ in read_blocks(path, self.reading):
            pass
