"""NumPy files and data in memory."""

import struct
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from igl_dist.data import files, limits
from igl_dist.data.cells import Cells, NumberCells
from igl_dist.data.dataset import Dataset, Reading
from igl_dist.data.images.pixel_arrays import PixelArray
from igl_dist.data.stored_arrays import read_npy_header
from igl_dist.data.tables.rows import TableRows
from igl_dist.data.tables.table import Table, by_name, clean_names, column_name
from igl_dist.data.targets import listing, rows_with_targets
from igl_dist.errors import InputError

INPUT_NAMES = ("x", "data", "images", "features", "inputs", "arr_0")
TARGET_NAMES = ("y", "labels", "label", "target", "targets", "arr_1")
PART_NAMES = {
    "train": ("train", "training"),
    "valid": ("valid", "val", "validation"),
    "test": ("test", "testing"),
}
# A three-dimensional array with a side this short holds signals of that many axes, not images.
MAX_SIGNAL_AXES = 4
# What stands before a member of a zip file. It ends in the lengths of the two fields that follow it.
ZIP_HEADER = struct.Struct("<26xHH")


@dataclass(frozen=True, eq=False)
class InMemory:
    """An array, sparse matrix, data frame or list of texts, and perhaps its targets."""

    inputs: Any
    targets: Any = None
    name: str = "the data"
    coded: bool = False  # the targets stand for labels that only the caller knows, so no message names one
    weights: NDArray[np.float64] | None = None
    groups: NDArray[np.int64] | None = None


@dataclass(frozen=True)
class ArchivePart:
    """The arrays of an `.npz` file that make up one part."""

    path: Path
    inputs: str
    targets: str | None

    def open(self, reading: Reading) -> Dataset:
        with files.reading(self.path, RuntimeError, ValueError), zipfile.ZipFile(self.path) as archive:
            member = archive.getinfo(self.inputs)
            mapped = reading.mapped and member.compress_type == zipfile.ZIP_STORED
            inputs = self._map(archive, member, reading) if mapped else self._read(archive, self.inputs)
            targets = self._read(archive, self.targets) if self.targets and reading.labelled else None
        data = open_memory(InMemory(inputs, targets, str(self.path)), reading)
        data.file_checksum = lambda: f"{member.file_size} bytes with the CRC {member.CRC}"
        return data

    def _read(self, archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
        with archive.open(name) as file:
            read_npy_header(self.path, file, archive.getinfo(name).file_size)
            file.seek(0)
            return np.lib.format.read_array(file, allow_pickle=False)

    def _map(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo, reading: Reading) -> NDArray[Any]:
        with archive.open(member) as file:
            stored = read_npy_header(self.path, file, member.file_size)
            # Reading to the end checks the CRC. One shard does that for all.
            while reading.shard[0] == 0 and file.read(files.SMALL_BLOCK_BYTES):
                pass
        with self.path.open("rb") as file:
            file.seek(member.header_offset)
            start = (
                member.header_offset + ZIP_HEADER.size + sum(ZIP_HEADER.unpack(file.read(ZIP_HEADER.size)))
            )
        return replace(stored, offset=start + stored.offset).map()


def archive_parts(path: Path) -> dict[str, ArchivePart]:
    """`x` and `y`, or `x_train`, `y_train`, `x_test` and so on, by part."""
    files.check_archive(path)
    with zipfile.ZipFile(path) as archive:
        members = {name.removesuffix(".npy").lower(): name for name in archive.namelist()}

    if "indptr" in members or {"row", "col", "format"} <= set(members):
        raise InputError(f"{path} is a SciPy sparse matrix; load it in Python, and pass the matrix")

    def find(roles: tuple[str, ...], part: str) -> str | None:
        names = [
            name
            for word in PART_NAMES[part]
            for role in roles
            for name in (f"{role}_{word}", f"{word}_{role}")
        ]
        return next((members[name] for name in (*names, *roles * (part == "train")) if name in members), None)

    parts = {
        part: ArchivePart(path, inputs, find(TARGET_NAMES, part))
        for part in PART_NAMES
        if (inputs := find(INPUT_NAMES, part))
    }
    if not parts:
        raise InputError(
            f"{path} needs arrays named x and y, or x_train and y_train; it has {listing(members)}"
        )
    return parts


def open_memory(data: InMemory, reading: Reading) -> Dataset:
    name, inputs = data.name, data.inputs
    if hasattr(inputs, "tocsc"):
        from igl_dist.data.tables.sparse import SparseRows

        return SparseRows(name, inputs, reading, _truth(data, inputs.shape[0]))
    if hasattr(inputs, "columns"):
        from igl_dist.data.tables.parsing.typed import frame_table

        table = frame_table(name, inputs)
        return open_table(table, reading, _truth(data, table.rows))
    first = inputs[0] if isinstance(inputs, list | tuple) and inputs else inputs
    if isinstance(first, Mapping):
        raise InputError(f"{name} is made of dicts; pass pandas.DataFrame(...) of it")
    if isinstance(first, str):
        inputs = np.array(inputs, object)
    try:
        values = np.asarray(inputs)
    except ValueError:
        raise InputError(f"the samples of {name} differ in length") from None
    if not values.ndim or not values.size:
        raise InputError(f"{name} holds no samples")
    truth = _truth(data, len(values))
    layout = _layout(values, reading)
    if layout == "table":
        return open_table(_array_table(name, values), reading, truth)
    notes: list[str] = []
    if truth is not None and (kept := rows_with_targets(name, truth, reading, notes)) is not None:
        labelled = open_memory(InMemory(values[kept], np.asarray(data.targets)[kept], name), reading)
        labelled.notes += notes
        return labelled
    if values.dtype.kind not in ("biuf" if layout != "iq" else "iufc"):
        raise InputError(f"{name} holds {values.dtype} values, which cannot be read as {layout} data")
    if layout == "image":
        return PixelArray(name, values, truth, reading)
    from igl_dist.data.signals.recordings import array_signals

    return array_signals(name, values, truth, layout == "iq", reading)


def with_extras(opened: Dataset, data: InMemory, reading: Reading) -> Dataset:
    """Each sample gets the weight and the group of the input that it was cut from."""

    def per_sample(values: NDArray[Any]) -> NDArray[Any]:
        kept = rows_with_targets(data.name, _truth(data, len(values)), reading, [])
        return opened.per_sample(values if kept is None else values[kept])

    if data.weights is not None:
        opened.weights = per_sample(data.weights)
    if data.groups is not None:
        opened.groups = per_sample(data.groups)
    return opened


def open_table(table: Table, reading: Reading, truth: Cells | None = None) -> Dataset:
    """A table's rows or, under a window, its stretches of rows."""
    if getattr(reading.meter, "source", None) == "sensor" or (not reading.meter and reading.options.window):
        from igl_dist.data.signals.logs import open_log

        return open_log(table, reading, truth)
    return TableRows(table, reading, truth)


def _layout(values: NDArray[Any], reading: Reading) -> str:
    if values.dtype.kind == "c":
        return "iq"
    if (meter := reading.meter) is not None:
        if meter.kind != "signal":
            return meter.kind if values.ndim <= 2 else "image"
        return "iq" if meter.source == "iq" else "table" if meter.header and values.ndim <= 2 else "signal"
    if reading.options.layout != "auto":
        return reading.options.layout
    if values.ndim == 3 and min(values.shape[1:]) <= MAX_SIGNAL_AXES and max(values.shape[1:]) >= 16:
        return "signal"
    return "table" if values.ndim <= 2 else "image"


def _array_table(name: str, values: NDArray[Any]) -> Table:
    if fields := values.dtype.names:
        if values.ndim != 1 or any(values.dtype[field].shape for field in fields):
            raise InputError(f"{name} has nested fields; a table needs one value in each")
        cells = [array_cells(values[field]) for field in fields]
        return Table(name, by_name(name, clean_names(fields), cells), len(values), named=True)
    values = values.reshape(len(values), -1)
    limits.check(name, values.shape[1], limits.MAX_COLUMNS, "columns")
    columns = {column_name(place): array_cells(values[:, place]) for place in range(values.shape[1])}
    return Table(name, columns, len(values), named=False, from_file=False)


def _truth(data: InMemory, rows: int) -> Cells | None:
    if data.targets is None:
        return None
    targets = np.asarray(data.targets)
    if targets.ndim == 2 and targets.shape[1] > 1 and targets.dtype.kind in "biuf":
        if not (np.isin(targets, (0, 1)).all() and (targets.sum(axis=1) == 1).all()):
            raise InputError(
                f"{data.name} has {targets.shape[1]} targets for each sample; a model predicts one"
            )
        targets = targets.argmax(axis=1)
    if targets.size != rows:
        raise InputError(f"{data.name} has {rows:,} samples but {targets.size:,} targets")
    return array_cells(targets.reshape(rows))


def array_cells(values: NDArray[Any]) -> Cells:
    if values.dtype.kind in "biuf":
        return NumberCells(values)
    from igl_dist.data.strings import StringCells

    return StringCells.of(values)
