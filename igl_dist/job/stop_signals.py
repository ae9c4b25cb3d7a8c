"""Turns SIGUSR1, SIGTERM and Ctrl-C into a request to stop at the next pause."""

import _thread
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

STOP_REASON = "signal"
SIGNALS = [getattr(signal, name) for name in ("SIGUSR1", "SIGTERM", "SIGINT") if hasattr(signal, name)]
# A terminal and a launcher may both deliver one Ctrl-C.
ECHO_SECONDS = 1.0
RETRY_SECONDS = 0.005


class StopSignals:
    """A signal before training waits for it, but Ctrl-C quits at once then, as does a second Ctrl-C."""

    def __init__(self) -> None:
        self._first: float | None = None
        self._stops: dict[int, Callable[[str], None]] = {}  # by the thread that trains
        self._replaced: dict[int, Any] = {}
        self._interrupted = False
        self._retries: list[threading.Timer] = []
        self._report_unraisable = sys.unraisablehook

    def __enter__(self) -> "StopSignals":
        if threading.current_thread() is threading.main_thread():
            self._replaced = {number: signal.signal(number, self._receive) for number in SIGNALS}
            sys.unraisablehook = self._interrupt_again
        return self

    def __exit__(self, *_: object) -> None:
        for retry in self._retries:  # Or it would interrupt Python as it exits.
            retry.cancel()
        if self._replaced:
            sys.unraisablehook = self._report_unraisable
        for number, handler in self._replaced.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @property
    def was_received(self) -> bool:
        return self._first is not None

    def forward_to(self, stop: Callable[[str], None]) -> None:
        self._stops[threading.get_ident()] = stop
        if self._first is not None:
            stop(STOP_REASON)

    @contextmanager
    def compiling(self) -> Iterator[None]:
        """A compiler that Ctrl-C has cut short may fail with an error of its own, which is only an effect."""
        try:
            yield
        except Exception:
            if self._interrupted:
                raise KeyboardInterrupt from None
            raise

    def _interrupt_again(self, unraisable: "sys.UnraisableHookArgs") -> None:
        """Python drops what is raised in a callback from C, where Ctrl-C often lands while Numba compiles."""
        if isinstance(unraisable.exc_value, KeyboardInterrupt):
            self._retries.append(threading.Timer(RETRY_SECONDS, _thread.interrupt_main))
            self._retries[-1].start()
        else:
            self._report_unraisable(unraisable)

    def _receive(self, number: int, _: FrameType | None) -> None:
        now = time.monotonic()
        if self._first is None:
            self._first = now
        if number == signal.SIGINT and (not self._stops or now - self._first > ECHO_SECONDS):
            self._interrupted = True
            raise KeyboardInterrupt
        for stop in list(self._stops.values()):
            stop(STOP_REASON)
