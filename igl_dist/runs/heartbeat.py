"""heartbeat.json, by which a reader tells a running job from one that crashed."""

import json
import os
import queue
import socket
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from igl_dist.runs import files

BEAT_SECONDS = 1.0
# A job may be failing because its disk hangs, and must still end.
FAILURE_SECONDS = 10.0
Ending = Literal["finished", "stopped", "failed"]


def read_heartbeat(folder: Path) -> dict[str, Any]:
    """The latest beat's state, host, pid and time. Empty if there is none, or it is damaged."""
    try:
        beat = json.loads((folder / files.HEARTBEAT).read_bytes())
        return {
            "state": beat["state"],
            "host": beat["host"],
            "pid": int(beat["pid"]),
            "time": float(beat["time"]),
        }
    except (OSError, ValueError, KeyError, TypeError):
        return {}


class Heartbeat:
    def __init__(self, folder: Path, details: Mapping[str, Any]) -> None:
        self._path = folder / files.HEARTBEAT
        self._content = {"format": files.FORMAT, "host": socket.gethostname(), "pid": os.getpid(), **details}
        self._endings: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()
        self._write(state="running")
        self._thread = threading.Thread(target=self._beat, name="igl-heartbeat", daemon=True)
        self._thread.start()

    def end(self, state: Ending, error: str | None = None) -> None:
        """The first ending stands. Any thread may call this."""
        self._endings.put({"state": state, **({"error": error} if error else {})})
        self._thread.join(FAILURE_SECONDS if state == "failed" else None)

    def _beat(self) -> None:
        while True:
            try:
                return self._write(**self._endings.get(timeout=BEAT_SECONDS))
            except queue.Empty:
                self._write(state="running")

    def _write(self, **state: str) -> None:
        with suppress(OSError):  # The metrics and the checkpoints report a full disk.
            files.replace(
                self._path, files.to_json({**self._content, "time": time.time(), **state}), durable=False
            )
