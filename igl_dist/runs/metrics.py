"""Appends to metrics.jsonl. `reader` reads it back."""

import os
import time
from pathlib import Path
from typing import Any

from igl_dist.runs import files

# What a full disk keeps waiting in memory; later records are dropped.
MAX_BACKLOG_BYTES = 1 << 24
SCAN_BYTES = 1 << 16


class MetricsLog:
    def __init__(self, folder: Path) -> None:
        self._file = (folder / files.METRICS).open("a+b", buffering=0)
        self._backlog = bytearray()
        self._cut_torn_line()

    def add(self, kind: str, **fields: Any) -> None:
        if len(self._backlog) < MAX_BACKLOG_BYTES:
            self._backlog += files.to_json({"kind": kind, "time": round(time.time(), 3), **fields})

    def flush(self) -> None:
        """What an OSError leaves unwritten is written by the next call, so no line stays torn."""
        while self._backlog:
            del self._backlog[: self._file.write(self._backlog)]

    def close(self) -> None:
        self._file.close()

    def _cut_torn_line(self) -> None:
        size = end = self._file.seek(0, os.SEEK_END)
        while end:
            start = self._file.seek(max(0, end - SCAN_BYTES))
            newline = self._file.read(end - start).rfind(b"\n")
            end = start + newline + 1
            if newline >= 0:
                break
        if end < size:
            self._file.truncate(end)
