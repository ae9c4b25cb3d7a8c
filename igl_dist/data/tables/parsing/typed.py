"""Tables whose columns already have types: Parquet files and data frames."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from igl_dist.data import files, limits
from igl_dist.data.cells import Cells, NumberCells, Unreadable, tidy
from igl_dist.data.dataset import Reading
from igl_dist.data.strings import StringCells
from igl_dist.data.tables.parsing.declared import declared_in_parquet, is_categorical
from igl_dist.data.tables.table import Table, by_name, clean_names, column_name
from igl_dist.errors import InputError

# pandas stores a frame's index under this name.
PANDAS_INDEX = "__index_level_"


def read_parquet(path: Path, reading: Reading) -> Table:
    import pyarrow.parquet

    with files.reading(path, pa.ArrowException), path.open("rb") as file:
        layout = pyarrow.parquet.read_metadata(file)
        limits.check(path, layout.num_columns, limits.MAX_COLUMNS, "columns")
        limits.check(path, layout.num_rows * layout.num_columns, limits.MAX_CELLS, "cells")
        unpacked = sum(layout.row_group(group).total_byte_size for group in range(layout.num_row_groups))
        limits.check_unpacked(path, unpacked, path.stat().st_size)
        # As dictionaries, repeated strings can be measured before they are spelt out.
        flat = [field.name for field in layout.schema.to_arrow_schema() if not pa.types.is_nested(field.type)]
        table = pyarrow.parquet.ParquetFile(file, read_dictionary=flat).read()
        named = [(name, table.column(place)) for place, name in enumerate(table.column_names)]
        named = [(name, column) for name, column in named if not name.startswith(PANDAS_INDEX)]
        read = parquet_table(path, named, table.num_rows)
        return replace(read, how="Parquet", declared=declared_in_parquet(layout.metadata or {}))


def parquet_table(path: Path, columns: list[tuple[str, Any]], rows: int) -> Table:
    spelt = sum(_spelt_bytes(chunk) for _, column in columns for chunk in column.chunks)
    limits.check(path, spelt, limits.MAX_UNPACKED_BYTES, "bytes of text")
    return _table(str(path), columns, rows, from_file=True)


def _spelt_bytes(chunk: Any) -> int:
    if not pa.types.is_dictionary(chunk.type) or not _is_text(chunk.type.value_type):
        return 0
    return pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0


def frame_table(name: str, frame: Any) -> Table:
    """A pandas frame, or any other that Arrow can take in."""
    limits.check(name, len(frame.columns), limits.MAX_COLUMNS, "columns")
    if not hasattr(frame, "iloc"):
        table = pa.table(frame)
        return _table(name, list(zip(table.column_names, table.columns, strict=True)), table.num_rows, False)
    named = any(isinstance(label, str) for label in frame.columns)
    columns = []
    for place, (label, series) in enumerate(frame.items()):
        columns.append((str(label) if named else column_name(place), _frame_column(series)))
    return _table(name, columns, len(frame), from_file=False, named=named)


def _frame_column(series: Any) -> Any:
    """Plain numbers stay where they lie. Arrow gives every NaN the same bits, for the fingerprint."""
    kind = series.dtype
    if isinstance(kind, np.dtype) and kind.kind in "iuf" and kind.isnative and kind.itemsize <= 8:
        values = series.to_numpy()
        if kind.kind != "f" or not np.isnan(values).any():
            return values
    return _arrow_column(series.sparse.to_dense() if hasattr(series, "sparse") else series)


def _arrow_column(series: Any) -> Any:
    """Values of several types, and objects such as intervals and UUIDs, are read as they print."""
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        column = pa.array(series, from_pandas=True)
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        if not isinstance(kind, pa.BaseExtensionType) or pa.types.is_integer(kind.storage_type):
            return column
    return StringCells.of(series.astype(object).where(series.notna(), None)).strings


def _table(
    name: str, columns: list[tuple[str, Any]], rows: int, from_file: bool, named: bool = True
) -> Table:
    if not rows or not columns:
        raise InputError(f"{name} holds no samples")
    flat = [part for label, column in columns for part in _cells(name, label, column)]
    limits.check(name, len(flat), limits.MAX_COLUMNS, "columns")
    names = clean_names([label for label, _ in flat])
    typed = ((label, column.type) for label, column in columns if not isinstance(column, np.ndarray))
    declared = frozenset(tidy(label) for label, kind in typed if is_categorical(kind))
    by_names = by_name(name, names, [cells for _, cells in flat])
    return Table(name, by_names, rows, named, from_file=from_file, declared=declared)


def _is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def _plain_numbers(column: Any) -> NDArray[Any]:
    """A column without nulls. Arrow's own `to_numpy` imports pandas, which takes longer than the reading."""
    letter = (
        "f" if pa.types.is_floating(column.type) else "i" if pa.types.is_signed_integer(column.type) else "u"
    )
    kind = np.dtype(f"{letter}{column.type.byte_width}")
    parts = [
        np.frombuffer(chunk.buffers()[1], kind, len(chunk), chunk.offset * kind.itemsize)
        for chunk in getattr(column, "chunks", [column])
        if len(chunk)
    ]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _cells(source: str, name: str, column: Any) -> Iterator[tuple[str, Cells]]:
    """One column, or several from a structure or from lists of one length."""

    def unreadable(what: str) -> Cells:
        return Unreadable(len(column), f"{source}, column {name!r} holds {what}; remove it, or --ignore it")

    if isinstance(column, np.ndarray):
        yield name, NumberCells(column)
        return
    if (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)) and not column.null_count:
        yield name, NumberCells(_plain_numbers(column))
        return
    if pa.types.is_dictionary(column.type):
        chunks = getattr(column, "chunks", [column])
        column = pa.chunked_array([chunk.dictionary_decode() for chunk in chunks], column.type.value_type)
    if _is_text(column.type):
        column = column.cast(pa.large_binary())
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    kind = column.type
    if pa.types.is_struct(kind):
        for field, part in zip(kind, column.flatten(), strict=True):
            yield from _cells(source, f"{name}.{field.name}", part)
    elif pa.types.is_nested(kind):
        lengths = (
            pc.list_value_length(column).fill_null(-1).to_numpy() if hasattr(kind, "value_type") else [-1]
        )
        if not 0 <= np.min(lengths) == np.max(lengths) <= limits.MAX_COLUMNS:
            yield name, unreadable("lists of different lengths, or very long ones")
            return
        for place in range(lengths[0]):
            yield from _cells(source, f"{name}.{place}", pc.list_element(column, place))
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind):
        yield name, NumberCells(column.to_numpy(zero_copy_only=False))
    elif pa.types.is_duration(kind):
        yield name, NumberCells(column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    else:
        if pa.types.is_boolean(kind):
            column = pc.if_else(column, "True", "False")
        try:
            strings = pc.utf8_trim_whitespace(column.cast(pa.large_string()).fill_null(""))
        except pa.ArrowException:
            yield name, unreadable(f"{kind}, which is not text or numbers")
            return
        longest = pc.max(pc.binary_length(strings)).as_py()
        limits.check(f"{source}, column {name!r}", longest, limits.MAX_CELL_BYTES, "bytes in one cell")
        yield name, StringCells(strings)
