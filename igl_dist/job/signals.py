"""Turns SIGUSR1, SIGTERM and Ctrl-C into a request to stop at the next pause."""

import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

STOP_REASON = "signal"
SIGNALS = [getattr(signal, name) for name in ("SIGUSR1", "SIGTERM", "SIGINT") if hasattr(signal, name)]
# A terminal and a launcher may both deliver one Ctrl-C.
ECHO_SECONDS = 1.0


class StopSignals:
    """A signal before training waits for it, but Ctrl-C quits at once then, as does a second Ctrl-C."""

    def __init__(self) -> None:
        self._first: float | None = None
        self._stop: Callable[[str], None] | None = None
        self._replaced: dict[int, Any] = {}

    def __enter__(self) -> "StopSignals":
        if threading.current_thread() is threading.main_thread():
            self._replaced = {number: signal.signal(number, self._receive) for number in SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._replaced.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def forward_to(self, stop: Callable[[str], None]) -> None:
        self._stop = stop
        if self._first is not None:
            stop(STOP_REASON)

    def _receive(self, number: int, _: FrameType | None) -> None:
        now = time.monotonic()
        if self._first is None:
            self._first = now
        if number == signal.SIGINT and (self._stop is None or now - self._first > ECHO_SECONDS):
            raise KeyboardInterrupt
        if self._stop:
            self._stop(STOP_REASON)
