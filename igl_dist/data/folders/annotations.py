"""Tables of the events in sound files: one beside each file, as Audacity exports it, or one for them all."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from igl_dist.config.data import DataOptions
from igl_dist.data import files
from igl_dist.data.cells import Rows
from igl_dist.data.dataset import Reading
from igl_dist.data.folders.label_tables import TABLE_SUFFIXES, find_label_table
from igl_dist.data.readers import read_table
from igl_dist.data.signals.annotated import Annotation
from igl_dist.data.tables.parsing.charsets import read_text
from igl_dist.data.tables.table import Table
from igl_dist.errors import InputError

COLUMNS = {
    "start": re.compile(r"(?i)(start|begin|onset)([ _-]?(time|s|sec|secs|seconds))?( ?\(s\))?"),
    "end": re.compile(r"(?i)(end|stop|offset)([ _-]?(time|s|sec|secs|seconds))?( ?\(s\))?"),
    "label": re.compile(
        r"(?i)(event[ _-]?)?(label|class|name)|event|word|annotation|prediction|target|category"
    ),
}
# Audacity writes no header, and gives a label's frequencies in a further row that starts with a backslash.
HEADLESS = re.compile(rb"\s*\d[\d.,]*[\t ;,]+\d")
FREQUENCIES = "\\"
HOW = "three columns, for the start, the end and the label"


def find_annotations(
    folder: Path, paths: Sequence[Path], found: Sequence[Path], reading: Reading, notes: list[str]
) -> dict[Path, list[Annotation]]:
    """The events of those of `paths` that have a table. Empty if the files are not labelled in that way."""
    beside: dict[tuple[Path, str], list[Path]] = {}
    for path in found:
        if files.suffix(path) in TABLE_SUFFIXES:
            beside.setdefault((path.parent, path.stem.casefold()), []).append(path)
    events, faults = {}, []
    for path in paths:
        tables = [
            table
            for name in (path.stem, path.name)
            for table in beside.get((path.parent, name.casefold()), ())
        ]
        read = {table: _read(table, reading) for table in tables}
        usable = [each for each in read.values() if each is None or _columns(each)]
        if len(usable) > 1:
            raise InputError(f"both {tables[0]} and {tables[1]} could hold the events of {path}; remove one")
        if usable:
            events[path] = _events(usable[0], np.arange(usable[0].rows)) if usable[0] else []
        else:
            faults += tables
    if faults and (events or len(paths) == 1):
        raise InputError(f"{faults[0]} is not a table of events, which has {HOW}")
    events = events or _from_one_table(folder, paths, found, reading)
    if events and (unlisted := [path for path in paths if path not in events]):
        notes.append(
            f"{len(unlisted):,} recording(s) without a table of events are left out, such as {unlisted[0]}. "
            "An empty table says that a recording has none"
        )
    return events


def _read(path: Path, reading: Reading) -> Table | None:
    """None if it is empty. A file that is no table, such as a transcript, has no columns."""
    header, options = None, reading.options
    if files.suffix(path) in (".txt", ".csv", ".tsv"):
        if not (content := read_text(path, options.encoding, []) if path.stat().st_size else b"").strip():
            return None
        header = False if HEADLESS.match(content) else None
    try:
        return read_table(path, Reading(DataOptions(encoding=options.encoding, header=header)))
    except InputError:
        if header is False:
            raise
        return Table(str(path), {}, 0, named=True)


def _columns(table: Table) -> list[str]:
    """Those of the start, the end and the label, or none."""
    names = list(table.columns)
    if not table.named:
        return names if len(names) == 3 else []
    found = [next(filter(pattern.fullmatch, names), "") for pattern in COLUMNS.values()]
    if len(names) == 3 and not found[2]:
        found[2] = next(name for name in names if name not in found)
    return found if all(found) else []


def _events(table: Table, rows: Rows) -> list[Annotation]:
    start, end, label = _columns(table)
    rows = rows[[text != FREQUENCIES for text in table.columns[start].take(rows).texts()]]
    times = []
    for name in (start, end):
        values = table.columns[name].take(rows).numbers().values.astype(np.float64)
        if (bad := ~np.isfinite(values) | (values < 0)).any():
            row = int(rows[bad.argmax()])
            raise InputError(
                f"{table.where(row)}: {table.columns[name].text(row)!r:.60} is not a time in seconds"
            )
        times.append(values.tolist())
    events = list(
        map(Annotation, *times, table.columns[label].take(rows).texts(), map(table.where, rows.tolist()))
    )
    for event in events:
        if event.end < event.start or not event.label:
            fault = "ends before it starts" if event.label else "has no label"
            raise InputError(f"{event.where}: the event {fault}")
    return events


def _from_one_table(
    folder: Path, paths: Sequence[Path], found: Sequence[Path], reading: Reading
) -> dict[Path, list[Annotation]]:
    """It names some file twice. With a row for each, its times may tell where the clips were cut from."""
    match = None
    with suppress(InputError):  # Whoever reads the tables as labels of whole files will say so.
        match = find_label_table(folder, found, paths, reading)
    if not match or not match.table.named or not _columns(match.table):
        return {}
    keys = match.table.columns[match.key].distinct()[0]
    rows = {
        path: np.flatnonzero(keys == keys[row])
        for path, row in zip(paths, match.rows, strict=True)
        if row >= 0
    }
    if max(map(len, rows.values())) < 2 <= len(paths):
        return {}
    return {path: _events(match.table, own) for path, own in rows.items()}
