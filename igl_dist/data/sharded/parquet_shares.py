"""Parquet files, whose rows are shared out evenly. A rank opens only the row groups that hold its own."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from igl_dist.data import files, limits
from igl_dist.data.cells import Cells, NumberCells, Unreadable
from igl_dist.data.dataset import Reading
from igl_dist.data.sharded.crew import Crew
from igl_dist.data.sharded.finding import TableFiles
from igl_dist.data.sharded.shares import Shares, check_schema
from igl_dist.data.tables.parsing.declared import declared_in_parquet
from igl_dist.data.tables.parsing.typed import PANDAS_INDEX, parquet_table
from igl_dist.data.tables.table import Table, clean_names
from igl_dist.errors import InputError

PIECE_CELLS, PIECE_ROWS = 1 << 22, 1 << 17
LARGE_BYTES = 1 << 25
HEAD_ROWS = 1000
BUFFER_BYTES = 1 << 16
NUMBERS = "numbers"


class Footer(NamedTuple):
    groups: list[int]  # the rows of each
    kinds: tuple[tuple[str, str], ...]  # of the fields, by name
    declared: frozenset[str]


class ParquetShares(Shares):
    def __init__(self, found: TableFiles, reading: Reading, crew: Crew) -> None:
        self._layouts: dict[Path, Any] = {}
        self._many = len(found.paths) > 1
        super().__init__(found, reading, crew)
        footers = dict(zip(self.paths, crew.deal(self._footer, self.paths), strict=True))
        self._groups = {path: footer.groups for path, footer in footers.items() if any(footer.groups)}
        self._rows = sum(map(sum, self._groups.values()))
        if not self._rows:
            raise InputError(f"{self.name} holds no samples")
        limits.check(self.name, self._rows, limits.MAX_ROWS, "rows")
        kinds = _one_schema({path: footers[path].kinds for path in self._groups})
        self._label_of = dict(zip(kinds, clean_names(list(kinds)), strict=True))
        with crew.world.together():
            self._columns = self._first_columns(next(iter(self._groups)))
        columns = {name: cells for own in self._columns.values() for name, cells in own.items()}
        for name, count in Counter(name for own in self._columns.values() for name in own).items():
            if count > 1:
                raise InputError(f"{self.name} has {count} columns named {name!r}; rename all but one")
        limits.check(self.name, len(columns), limits.MAX_COLUMNS, "columns")
        declared = frozenset().union(*(footer.declared for footer in footers.values()))
        self._set_head(Table(self.name, columns, 0, named=True, declared=declared), "Parquet")
        self.separate = frozenset(self._label_of[field] for field, kind in kinds.items() if kind == NUMBERS)

    def count(self) -> int:
        return self._rows

    def is_large(self) -> bool:
        return self._rows * len(self.head.columns) > PIECE_CELLS or sum(self.sizes) > LARGE_BYTES

    def whole(self) -> Table:
        self.check_whole(self._rows * len(self.head.columns))
        return super().whole()

    def _stored(self, names: list[str]) -> Iterator[Table]:
        wanted = set(names)
        fields = [field for field, own in self._columns.items() if not wanted.isdisjoint(own)]
        step = min(PIECE_ROWS, max(1, PIECE_CELLS // max(sum(len(self._columns[one]) for one in fields), 1)))
        own, first = self.crew.own(self._rows), 0
        for path, groups in self._groups.items():
            rows = range(max(own.start - first, 0), min(own.stop - first, sum(groups)))
            first += sum(groups)
            for above, count, batch in self._batches(path, groups, rows, fields, step) if rows else ():
                columns: dict[str, Cells] = {}
                for field in fields:
                    columns |= self._like_first(path, field, self._cells(path, field, batch), count)
                yield Table(str(path), columns, count, named=True, above=above)

    def _batches(
        self, path: Path, groups: list[int], rows: range, fields: list[str], step: int
    ) -> Iterator[tuple[int, int, Any]]:
        """Each with the file's rows before it, and its own."""
        if not fields:
            yield from ((above, min(step, rows.stop - above), None) for above in rows[::step])
            return
        starts = [0, *accumulate(groups)]
        wanted = [
            group
            for group in range(len(groups))
            if starts[group] < rows.stop and starts[group + 1] > rows.start
        ]
        above = starts[wanted[0]]
        with self._opened(path) as file:
            for batch in file.iter_batches(step, wanted, fields, use_threads=False):
                start, stop = max(rows.start - above, 0), min(rows.stop - above, batch.num_rows)
                if start < stop:
                    yield above + start, stop - start, batch.slice(start, stop - start)
                if (above := above + batch.num_rows) >= rows.stop:
                    return
            raise InputError(f"{path} is damaged: it has fewer rows than it says")

    def _cells(self, path: Path, field: str, batch: Any) -> dict[str, Cells]:
        with files.reading(path, pa.ArrowException):
            column = pa.chunked_array([batch.column(field)])
            return dict(parquet_table(path, [(self._label_of[field], column)], len(column)).columns)

    def _like_first(self, path: Path, field: str, columns: dict[str, Cells], rows: int) -> dict[str, Cells]:
        if columns.keys() == self._columns[field].keys():
            return columns
        fault = f"{path}, column {field!r} holds lists of different lengths; remove it, or --ignore it"
        return dict.fromkeys(self._columns[field], Unreadable(rows, fault))

    def _first_columns(self, path: Path) -> dict[str, dict[str, Cells]]:
        """The columns that each field gives, most of them without rows.

        A nested field has to be read for that, and the cells of a narrow table may be names of files.
        """
        none = NumberCells(np.zeros(0))
        columns: dict[str, dict[str, Cells]] = {field: {name: none} for field, name in self._label_of.items()}
        with self._opened(path) as file:
            nested = [one.name for one in file.schema_arrow if pa.types.is_nested(one.type)]
            if read := nested if len(columns) > 2 else list(columns):
                batch = next(file.iter_batches(HEAD_ROWS, columns=read, use_threads=False))
                columns |= {field: self._cells(path, field, batch) for field in read}
        return columns

    def _footer(self, path: Path) -> Footer:
        with self._opened(path) as file:
            layout, fields = file.metadata, file.metadata.schema.to_arrow_schema()
            limits.check(path, layout.num_columns, limits.MAX_COLUMNS, "columns")
            groups = [layout.row_group(group) for group in range(layout.num_row_groups)]
            unpacked = sum(group.total_byte_size for group in groups)
            limits.check_unpacked(path, unpacked, path.stat().st_size, held_whole=False)
        if twins := [name for name, count in Counter(fields.names).items() if count > 1]:
            raise InputError(f"{path} has several columns named {twins[0]!r}; rename or remove all but one")
        kinds = tuple((one.name, _kind(one.type)) for one in fields if not one.name.startswith(PANDAS_INDEX))
        return Footer([group.num_rows for group in groups], kinds, declared_in_parquet(layout.metadata or {}))

    def _decode(self, path: Path) -> None:
        with self._opened(path) as file:
            step = max(1, PIECE_CELLS // max(file.metadata.num_columns, 1))
            for _ in file.iter_batches(min(step, PIECE_ROWS), use_threads=False):
                pass

    @contextmanager
    def _opened(self, path: Path) -> Iterator[Any]:
        with (
            files.skippable() if self._many else nullcontext(),
            files.reading(path, pa.ArrowException),
            path.open("rb", buffering=0) as file,
        ):
            if path not in self._layouts:
                layout = pyarrow.parquet.read_metadata(file)
                # As dictionaries, repeated strings can be measured before they are spelt out.
                texts = [one.name for one in layout.schema.to_arrow_schema() if _kind(one.type) == "text"]
                self._layouts[path] = layout, texts
            layout, texts = self._layouts[path]
            yield pyarrow.parquet.ParquetFile(
                file,
                metadata=layout,
                read_dictionary=texts,
                buffer_size=BUFFER_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
            )


def _kind(stored: Any) -> str:
    """Writers choose widths and encodings file by file, and pandas makes floats of integers with gaps."""
    types = pa.types
    stored = stored.value_type if types.is_dictionary(stored) else stored
    if types.is_integer(stored) or types.is_floating(stored):
        return NUMBERS
    if types.is_nested(stored):
        return "structures" if types.is_struct(stored) else "lists"
    plain = re.sub(r"^large_|_view$|\d*[\[(].*", "", str(stored))
    return {"null": "", "string": "text", "binary": "text"}.get(plain, f"{plain} values")


def _one_schema(kinds_of: dict[Path, tuple[tuple[str, str], ...]]) -> dict[str, str]:
    """What each field holds, in the first file's order. The commonest schema is taken to be the right one."""
    first_with = {kinds: path for path, kinds in reversed(kinds_of.items())}
    commonest = Counter(kinds_of.values()).most_common(1)[0][0]
    usual = dict(commonest)
    for kinds, path in reversed(first_with.items()):
        check_schema(path, dict(kinds), first_with[commonest], usual)
        usual |= {name: kind for name, kind in kinds if kind}
    return {name: usual[name] for name, _ in next(iter(kinds_of.values()))}
