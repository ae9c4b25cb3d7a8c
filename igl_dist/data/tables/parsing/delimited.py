"""CSV and its relatives, as columns of strings."""

import io
import itertools
import re
from collections import Counter
from pathlib import Path

from igl_dist.data import files
from igl_dist.data.dataset import Reading
from igl_dist.data.tables.parsing.charsets import read_text
from igl_dist.data.tables.parsing.grids import Grid, find_grid, tabulate
from igl_dist.data.tables.parsing.headers import HEAD_ROWS, NUMERIC, Start
from igl_dist.data.tables.parsing.splitting import row_lengths, split_rows, stray_quote, unpad_quotes
from igl_dist.data.tables.table import Table
from igl_dist.errors import InputError

# In order of preference: where both split every row evenly, the commas are decimal marks.
SEPARATORS = "\t;|,"
NO_SEPARATOR = "\x1f"
EXCEL_HINT = re.compile(rb'"?sep=([^\n])"?\n')
# What Arduino's serial monitor puts before each line.
MONITOR_CLOCK = re.compile(rb"(?m)^\d\d:\d\d:\d\d\.\d+ -> ?")
SNIFF_BYTES = 1 << 20


def read_delimited(path: Path, reading: Reading) -> Table:
    notes: list[str] = []
    grid = parse_delimited(path, read_text(path, reading.options.encoding, notes), reading, notes)
    return tabulate(grid, reading, notes)


def parse_delimited(
    path: Path, content: bytes, reading: Reading, notes: list[str], first: Grid | None = None, above: int = 0
) -> Grid:
    """`content` may be a later part of a file, with `above` rows before it, whose `first` is parsed."""
    separator = (" " if first.spaced else first.separator) if first else reading.options.separator
    if hint := EXCEL_HINT.match(content):
        separator, content = separator or hint[1].decode(), content[hint.end() - 1 :]
    if separator in ('"', "\n", "\r") or not (separator or ",").isascii():
        raise InputError(f"{separator!r} cannot separate cells")
    content = _without_framing(
        path, content if content.endswith(b"\n") else content + b"\n", separator, notes
    )
    if not (lines := _first_lines(content)):
        raise InputError(f"{path} is empty")
    separator = separator or (NO_SEPARATOR if _is_lone_column(lines, reading) else _sniff(path, lines))
    shown = {NO_SEPARATOR: "one column", "\t": "tabs", " ": "spaces"}.get(separator, repr(separator))
    if spaced := separator == " ":
        separator = "\t"
        content = re.sub(rb"[ \t]+", b"\t", re.sub(rb"(?m)^[ \t]+|[ \t]+$", b"", content))
    quoted = b'"' in content
    if quoted:
        unpadded = unpad_quotes(content, separator)
        quoted = _quotes_hold(path, unpadded, separator, above)
        content = unpadded if quoted else content
    usual = Counter(row_lengths(path, _first_lines(content), separator, quoted)).most_common(1)[0][0]
    if usual > 1 and content[-2:-1].isspace():
        # Empty lines at the end are no rows, unless they can be the cells of a lone column.
        content = content[: content.index(b"\n", len(content.rstrip(b" \n"))) + 1]
    blocks = list(split_rows(path, content, separator, quoted, usual))
    del content
    grid = find_grid(path, blocks, reading, separator, above, Start(first.names, 0) if first else None)
    grid.spaced = spaced
    grid.how.insert(0, "text in one column" if separator == NO_SEPARATOR else f"text separated by {shown}")
    return grid


def _first_lines(content: bytes) -> list[bytes]:
    """Without the empty ones."""
    lines = (line for line in io.BytesIO(content) if line.strip())
    first = list(itertools.islice(lines, 2 * HEAD_ROWS))
    starts = itertools.accumulate(map(len, first), initial=0)
    return [line[:-1] for line, start in zip(first, starts, strict=False) if start < SNIFF_BYTES]


def _without_framing(path: Path, content: bytes, separator: str | None, notes: list[str]) -> bytes:
    """Loggers put things around each line that belong to no cell."""
    lines = _first_lines(content)
    if 2 * sum(bool(MONITOR_CLOCK.match(line)) for line in lines) > len(lines):
        notes.append(f"the serial monitor's times before the lines of {path} are left out")
        content = MONITOR_CLOCK.sub(b"", content)
    closed = sum(line.rstrip().endswith(b";") and line.count(b";") == 1 for line in lines)
    # Under a header such as `text;label`, the semicolon stands before an empty cell.
    if separator != ";" and 2 * closed > len(lines) and b";" not in lines[0].rstrip()[:-1]:
        content = re.sub(rb";[ \t]*\n", b"\n", content)
    return content


def _is_lone_column(lines: list[bytes], reading: Reading) -> bool:
    """Whether the header is just the one column that the model reads, so that commas belong to its texts."""
    names = [column.name for column in getattr(reading.meter, "columns", ())]
    header, first = (line.decode().strip() for line in [*lines, b""][:2])
    return names == [header.strip('" ')] and names[0] not in first.split(",")


def _sniff(path: Path, lines: list[bytes]) -> str:
    """The separator that splits the most rows into the same number of cells."""
    sample = b"\n".join(lines)

    def evenness(separator: str) -> float:
        if separator.encode() not in sample:
            return 0
        rows = [row for row in unpad_quotes(sample, separator).split(b"\n") if row.strip(b" \t;|,")]
        widths = row_lengths(path, rows or [b""], separator, quoted=separator != "\t")
        width, count = Counter(widths).most_common(1)[0]
        # Ragged rows still count for something, so that their fault can be named.
        return (count + sum(other > 1 for other in widths)) / (2 * len(widths)) if width > 1 else 0

    scores = {separator: evenness(separator) for separator in SEPARATORS}
    best = max(scores.values())
    if best > 0.3:
        return next(separator for separator in SEPARATORS if scores[separator] >= best - 0.05)
    words = b" ".join(lines[1:]).decode().split()
    numbers = sum(bool(NUMERIC.fullmatch(word)) for word in words)
    if len(words) > 1.5 * len(lines[1:]) and 2 * numbers > len(words):
        return " "
    if b"\t" in lines[0] or files.suffix(path) in (".tsv", ".tab", ".txt"):
        return "\t"
    return next((separator for separator in SEPARATORS if separator.encode() in lines[0]), ",")


def _quotes_hold(path: Path, content: bytes, separator: str, above: int) -> bool:
    """Many programs write tabs without any quoting, so there a quote may be just a character."""
    stray = stray_quote(content, separator)
    if separator == "\t":
        # If every line is a whole row, no cell spans lines.
        tabs = {line.count(b"\t") for line in content.split(b"\n") if line.strip()}
        spanning = re.search(rb'(?:^|[\t\n])"(?:[^"\n]++|"")*+\n', content)
        return stray is None and not (spanning and len(tabs) == 1 and tabs != {0})
    if stray is not None:
        row = above + len(row_lengths(path, [content[:stray]], separator, quoted=True))
        raise InputError(f"{path}, row {row}: a quote is opened and not properly closed")
    return True
