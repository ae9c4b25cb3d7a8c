"""Delimited text as rows of cells. Arrow parses; rows of another length than the usual are parsed apart."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from igl_dist.data import limits
from igl_dist.data.cells import Rows
from igl_dist.errors import InputError

MAX_LINE_BYTES = 1 << 24


@dataclass(frozen=True, eq=False)
class Block:
    """Rows of one length."""

    rows: Rows  # their places in the file, rising from 0
    columns: list[Any]  # Arrow chunked arrays of strings


def split_rows(path: Path, content: bytes, separator: str, quoted: bool, usual: int) -> Iterator[Block]:
    """`usual` is the likeliest number of cells. An empty line has that many."""
    columns, others = _parse(path, content, separator, quoted, usual)
    apart = np.array([row.number - 1 for row in others], np.int64)
    yield Block(np.delete(np.arange(len(columns[0]) + len(apart)), apart), columns)
    by_length = defaultdict(list)
    for row in others:
        by_length[row.actual_columns].append(row)
    for length, rows in by_length.items():
        text = "".join(f"{row.text}\n" for row in rows).encode()
        places = np.array([row.number - 1 for row in rows])
        yield Block(places, _parse(path, text, separator, quoted, length)[0])


def row_lengths(path: Path, lines: list[bytes], separator: str, quoted: bool) -> list[int]:
    """How many cells each row of these lines has, in no order."""
    columns, others = _parse(path, b"\n".join([*lines, b""]), separator, quoted, 1)
    return [1] * len(columns[0]) + [row.actual_columns for row in others]


def unpad_quotes(content: bytes, separator: str) -> bytes:
    """Arrow sees a quote only at the very start of a cell, and people write `1, "a, b"`."""
    if b' "' not in content:
        return content
    cell = rb'([%b\n]) *+("(?:[^"]++|"")*+")' % re.escape(separator.encode())
    return re.sub(cell, rb"\1\2", b"\n" + content)[1:]


def stray_quote(content: bytes, separator: str) -> int | None:
    """Where a quote would swallow rows. One may be loose within a line, but not across lines."""
    sound = (
        rb"""(?: [^"]++ | (?<=[^%(s)b\n])" | "(?:[^"\n]++|"")*+" | "(?:[^"]++|"")*+"[ ]*(?=[%(s)b\n]) )*+"""
    )
    found = re.match(sound % {b"s": re.escape(separator.encode())}, content, re.VERBOSE)
    return found.end() if found and found.end() < len(content) else None


def _parse(path: Path, text: bytes, separator: str, quoted: bool, length: int) -> tuple[list[Any], list[Any]]:
    """The columns of the rows that have `length` cells, and the other rows."""
    limits.check(path, length, limits.MAX_COLUMNS, "columns")
    names = list(map(str, range(length)))
    others: list[Any] = []

    def set_apart(row: Any) -> str:
        others.append(row)
        return "skip"

    style = pyarrow.csv.ParseOptions(
        delimiter=separator,
        quote_char='"' if quoted else False,
        newlines_in_values=quoted,
        ignore_empty_lines=False,
        invalid_row_handler=set_apart,
    )
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            # Only one thread knows the rows' numbers.
            pyarrow.csv.ReadOptions(column_names=names, block_size=MAX_LINE_BYTES, use_threads=False),
            style,
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        if "straddl" in str(error):
            raise InputError(f"{path} has a line of over {MAX_LINE_BYTES >> 20} MB, the limit") from None
        raise InputError(f"{path} cannot be read as a table: {error}") from None
    return list(table.columns), others
