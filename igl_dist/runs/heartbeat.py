"""heartbeat.json, by which a reader tells a running job from one that crashed."""

import os
import socket
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from igl_dist.runs import files

BEAT_SECONDS = 1.0
Ending = Literal["finished", "stopped", "failed"]


class Heartbeat:
    def __init__(self, folder: Path, details: Mapping[str, Any]) -> None:
        self._path = folder / files.HEARTBEAT
        self._content = {"format": files.FORMAT, "host": socket.gethostname(), "pid": os.getpid(), **details}
        self._ended = threading.Event()
        self._writing = threading.Lock()
        self._write(state="running")
        threading.Thread(target=self._beat, name="igl-heartbeat", daemon=True).start()

    def end(self, state: Ending, error: str | None = None) -> None:
        """The first ending stands. This never waits long, for it is also called when the disk hangs."""
        if self._writing.acquire(timeout=BEAT_SECONDS):
            try:
                if not self._ended.is_set():
                    self._ended.set()
                    self._write(state=state, **({"error": error} if error else {}))
            finally:
                self._writing.release()

    def _beat(self) -> None:
        while not self._ended.wait(BEAT_SECONDS):
            with self._writing:
                if not self._ended.is_set():
                    self._write(state="running")

    def _write(self, **state: str) -> None:
        with suppress(OSError):  # The metrics and the checkpoints report a full disk.
            files.replace(
                self._path, files.to_json({**self._content, "time": time.time(), **state}), durable=False
            )
