"""JSON and JSON Lines."""

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from igl_dist.data import limits
from igl_dist.data.cells import spell
from igl_dist.data.dataset import Reading
from igl_dist.data.strings import string_array
from igl_dist.data.tables.parsing.charsets import read_text
from igl_dist.data.tables.parsing.grids import Grid, tabulate
from igl_dist.data.tables.table import Table
from igl_dist.errors import InputError

RECORDS_PER_CHUNK = 8192
SPREAD_OBJECT = re.compile(rb"\{[ \t]*\n")


def read_records(path: Path, reading: Reading) -> Table:
    notes: list[str] = []
    grid = _grid(path, read_text(path, reading.options.encoding, notes))
    if reading.meter is None and len(grid.columns[0]) == 1:
        raise InputError(
            f"{path} holds a single JSON object; a table needs one for each row, "
            "as pandas writes with orient='records'"
        )
    return tabulate(grid, reading, notes)


def _grid(path: Path, content: bytes) -> Grid:
    """JSON objects, one on each line or all in one array. Nested values become columns such as `a.b`."""
    chunks: dict[str, list[Any]] = {}
    records, done = _records(path, content), 0
    while batch := list(itertools.islice(records, RECORDS_PER_CHUNK)):
        names = dict.fromkeys(itertools.chain(chunks, *batch))
        limits.check(path, len(names), limits.MAX_COLUMNS, "columns")
        limits.check(path, len(names) * (done + len(batch)), limits.MAX_CELLS, "cells or more")
        for name in names:
            if name not in chunks:
                chunks[name] = [string_array([""] * done)]
            chunks[name].append(string_array(record.get(name, "") for record in batch))
        done += len(batch)
    if not chunks:
        raise InputError(f"{path} is empty")
    return Grid(path, list(chunks), [pa.chunked_array(column) for column in chunks.values()], 0, how=["JSON"])


def _records(path: Path, content: bytes) -> Iterator[dict[str, str]]:
    # Numbers stay as they were written, like the cells of a CSV file.
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
    start, number = content[:4096].lstrip(), 0
    if SPREAD_OBJECT.match(start):
        start, content = b"[", b"[" + content + b"]"
    in_array = start.startswith(b"[")
    try:
        lines: Iterator[Any] = (
            decoder.decode(line.decode()) if line.strip() else {} for line in content.rstrip().splitlines()
        )
        for record in decoder.decode(content.decode()) if in_array else lines:
            if not isinstance(record, dict):
                raise InputError(f"{path}, row {number + 1} is not a JSON object")
            flat = all(type(value) is str for value in record.values())
            yield record if flat else dict(_flatten(record.items(), ""))
            number += 1
    except (json.JSONDecodeError, RecursionError) as error:
        line = number + getattr(error, "lineno", 1)
        raise InputError(f"{path}, line {line} is not valid JSON: {getattr(error, 'msg', error)}") from None


def _flatten(items: Any, prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in items:
        if isinstance(value, dict | list):
            yield from _flatten(
                value.items() if isinstance(value, dict) else enumerate(value), f"{prefix}{key}."
            )
        else:
            yield f"{prefix}{key}", spell(value)
