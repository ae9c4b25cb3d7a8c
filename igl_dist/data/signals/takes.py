"""Sensor logs in files of their own: a take in each, several takes in one, or one take in several."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from igl_dist.config.data import DataOptions
from igl_dist.data import files
from igl_dist.data.cells import Cells
from igl_dist.data.dataset import Reading
from igl_dist.data.signals.logs import CLOCK_NAME, axes_of, values_of
from igl_dist.data.signals.recordings import Recording, Recordings
from igl_dist.data.tables.parsing.delimited import read_delimited
from igl_dist.data.tables.table import USUAL_TARGETS, Table
from igl_dist.model.encoders.signal import SignalMeter

# Empty lines that come more often than this are only spacing.
MIN_TAKE_STEPS = 8
# Phone apps write a folder for each take, with a file for each sensor.
SENSOR_NAME = re.compile(
    r"(?i)(total|linear)?[-_ ]?(?P<sensor>acc|gyr|mag|gravity|orientation|barometer|compass)"
    r"(el|elerometer|eleration|o|oscope|netometer)?([-_ ]?(uncalibrated|raw|data))?"
)


def read_log(path: Path, reading: Reading) -> Table:
    with files.skippable():
        return read_delimited(path, replace(reading, labelled=True))  # which drops empty rows


def check_log(path: Path, reading: Reading) -> None:
    table, alone = read_log(path, reading), replace(reading, meter=None)
    values_of(table, axes_of(table, alone, None))


def open_log_files(name: str, paths: Sequence[Path], truth: Cells | None, reading: Reading) -> Recordings:
    reading.expect(name, "sensor")
    meter = reading.meter if isinstance(reading.meter, SignalMeter) else None
    recordings, owners = [], []
    axes, first = [axis.name for axis in meter.axes] if meter else [], None
    for members in _by_take(paths, axes):
        table = _joined([paths[index] for index in members], reading)
        if meter:
            table = table.named_like(meter.header or axes, None, axes)
        first = first or table
        axes = axes or axes_of(table, reading, None)
        values = values_of(table, axes)
        for rows in _takes(table):
            recordings.append(Recording.of(str(paths[members[0]]), values[rows], rows))
            owners.append(members[0])
    assert first is not None
    truth = truth and truth.take(np.array(owners))
    logs = Recordings(name, "sensor", axes, recordings, truth, reading, header=tuple(first.columns))
    logs.notes = first.notes
    return logs


def are_tables(paths: Sequence[Path], reading: Reading) -> bool:
    """Whether loose files are more likely ordinary tables than recordings whose names are their labels."""
    options = reading.options
    if reading.meter or options.layout != "auto" or options.label_pattern is not None:
        return False
    table = read_log(paths[0], Reading(DataOptions(encoding=options.encoding)))
    if options.target or any(name.lower() in set(USUAL_TARGETS) - {"y"} for name in table.columns):
        return True
    has_clock = table.named and any(map(CLOCK_NAME.search, table.columns))
    return not (options.window or has_clock or len(_takes(table)) > 1 or len(paths) >= 4 * MIN_TAKE_STEPS)


def _takes(table: Table) -> list[NDArray[np.int64]]:
    """The rows of each take. An empty line ends one."""
    rows = np.arange(table.rows)
    if table.row_numbers is None:
        return [rows]
    takes = np.split(rows, np.flatnonzero(np.diff(table.row_numbers) > 1) + 1)
    return takes if table.rows >= MIN_TAKE_STEPS * len(takes) else [rows]


def _by_take(paths: Sequence[Path], axes: Sequence[str]) -> list[list[int]]:
    """The files of each recording. A model that was trained on single files reads them singly."""
    joins = not axes or any("/" in axis and SENSOR_NAME.fullmatch(axis.partition("/")[0]) for axis in axes)
    sensors: dict[Path, set[str]] = {}
    for path in paths if joins else ():
        if named := SENSOR_NAME.fullmatch(path.stem):
            sensors.setdefault(path.parent, set()).add(named["sensor"].lower())
    takes: dict[Path, list[int]] = {}
    for index, path in enumerate(paths):
        is_joined = len(sensors.get(path.parent, ())) > 1 and SENSOR_NAME.fullmatch(path.stem)
        takes.setdefault(path.parent if is_joined else path, []).append(index)
    return list(takes.values())


def _joined(paths: Sequence[Path], reading: Reading) -> Table:
    """At each step of the fastest sensor, the latest reading of every sensor."""
    if len(paths) == 1:
        return read_log(paths[0], reading)
    plain = Reading(reading.options.model_copy(update={"ignore": []}))
    tables = [read_log(path, plain) for path in paths]
    fastest = max(tables, key=lambda table: table.rows)
    columns: dict[str, Cells] = {}
    for path, table in zip(paths, tables, strict=True):
        rows = _latest_rows(table, fastest)
        columns |= {
            f"{path.stem}/{name}": cells.take(rows)
            for name, cells in table.columns.items()
            if not CLOCK_NAME.search(name)
        }
    return Table(str(paths[0].parent), columns, fastest.rows, named=True)


def _latest_rows(table: Table, fastest: Table) -> NDArray[np.int64]:
    """By a clock that both have. Without one, the two are taken to last equally long."""
    for name in filter(CLOCK_NAME.search, table.columns):
        if name in fastest.columns:
            own, wanted = table.columns[name].numbers(), fastest.columns[name].numbers()
            if not own.bad.any() and not wanted.bad.any():
                return np.maximum(np.searchsorted(own.values, wanted.values, "right") - 1, 0)
    return np.arange(fastest.rows) * table.rows // fastest.rows
