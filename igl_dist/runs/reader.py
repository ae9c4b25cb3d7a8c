"""Reads a run's metrics.jsonl, whole or as it grows. It takes no lock and writes nothing."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from igl_dist.errors import InputError
from igl_dist.runs import files

Record = dict[str, Any]

LONGEST_LINE = 1 << 24
# Bytes before the read position that are compared on each read, to notice a rewritten file.
WITNESS_BYTES = 256


@dataclass(frozen=True)
class News:
    records: list[Record]
    restarted: bool  # the file was replaced, so all earlier records are void


class MetricsTail:
    """Follows one metrics file. A torn last line waits for its end; a damaged line is counted and skipped."""

    def __init__(self, path: Path, start: int = 0) -> None:
        """Reading begins with the first line that starts at or after the byte `start`."""
        self.path = path
        self.size = 0
        self.damaged_lines = 0
        self.caught_up = False
        self.position = max(start - 1, 0)
        self._inside_line = start > 0
        self._witness = b""

    def read(self, limit: int | None = None) -> News:
        """The records added since the last call: all of them, or about `limit` bytes' worth."""
        with self.path.open("rb") as file:
            self.size = os.fstat(file.fileno()).st_size
            file.seek(self.position - len(self._witness))
            restarted = self.size < self.position or file.read(len(self._witness)) != self._witness
            if restarted:
                self.position, self.damaged_lines, self._inside_line, self._witness = 0, 0, False, b""
                file.seek(0)
            block = file.read(limit)
            if not block.endswith(b"\n"):
                block += file.readline(LONGEST_LINE)
        self.caught_up = self.position + len(block) >= self.size
        records = self._take_lines(block)
        for record in records:
            if record["kind"] in ("start", "resume"):
                check_format(record, self.path)
        return News(records, restarted)

    def _take_lines(self, block: bytes) -> list[Record]:
        *lines, torn = block.split(b"\n")
        if self._inside_line and lines:
            self._inside_line = False
            del lines[0]
        if len(torn) >= LONGEST_LINE:
            self.damaged_lines += not self._inside_line
            self._inside_line, torn = True, b""
        taken = len(block) - len(torn)
        self.position += taken
        self._witness = (self._witness + block[max(taken - WITNESS_BYTES, 0) : taken])[-WITNESS_BYTES:]
        parsed = [parse_object(line) for line in lines if line]
        records = [record for record in parsed if record and isinstance(record.get("kind"), str)]
        self.damaged_lines += len(parsed) - len(records)
        return records


def parse_object(text: bytes) -> Record | None:
    """The JSON object in `text`, or None if it holds anything else."""
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        try:  # Python's own writer also emits NaN and lone surrogates, which orjson refuses.
            value = json.loads(text)
        except (ValueError, RecursionError):
            return None
    return value if isinstance(value, dict) else None


def check_format(record: Record, path: Path) -> None:
    version = record.get("format")
    if isinstance(version, int) and version > files.FORMAT:
        raise InputError(
            f"{path.name} has format {version}, and this igl-dist reads up to {files.FORMAT}: upgrade it"
        )


def rewinds_to(record: Record) -> float | None:
    """The wave after which `record` voids earlier records, as the job will repeat those waves."""
    if record["kind"] == "start":
        return -1
    if record["kind"] == "resume":
        return wave_of(record)
    return None


def wave_of(record: Record) -> float | None:
    wave = record.get("wave")
    return wave if isinstance(wave, int | float) else None


def read_records(folder: str | Path, kind: str | None = None) -> list[Record]:
    """A run's records in order, with each step once however often it was resumed; or just one kind."""
    path = Path(folder) / files.METRICS
    try:
        news = MetricsTail(path).read()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    kept: list[Record] = []
    for record in news.records:
        if (last := rewinds_to(record)) is not None:
            kept = [earlier for earlier in kept if (wave := wave_of(earlier)) is None or wave <= last]
        kept.append(record)
    return [record for record in kept if kind in (None, record["kind"])]
