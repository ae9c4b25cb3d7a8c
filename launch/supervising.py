"""Runs a launcher, and turns Ctrl-C and SIGTERM into a checkpoint.

Left to themselves, launchers answer those signals by killing the ranks within a second. They all pass on
SIGUSR1 and wait.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import IO

PR_SET_PDEATHSIG = 1
STOPPED_STATUS = 75
NOTICE = b"Stopping at the next checkpoint. Another Ctrl-C ends the job at once.\n"


class Signalled(KeyboardInterrupt):
    """This process got a signal, and the job has since ended with `status`."""

    def __init__(self, status: int) -> None:
        super().__init__()
        self.status = status


def supervise(command: Sequence[str], environment: Mapping[str, str], log: IO[bytes] | None) -> int:
    """The launcher's exit status. Raises Signalled instead, if a signal came meanwhile."""
    received: list[int] = []
    launcher = subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        start_new_session=True,  # The terminal's Ctrl-C must not reach it.
        preexec_fn=_ending_with_parent(),
    )

    def pass_on(number: int, _: FrameType | None) -> None:
        insists = number == signal.SIGINT and signal.SIGINT in received
        received.append(number)
        launcher.send_signal(signal.SIGTERM if insists else signal.SIGUSR1)
        if number == signal.SIGINT and not insists:
            os.write(2, NOTICE)  # `print` is not safe in a signal handler.

    replaced = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                replaced[number] = signal.signal(number, pass_on)
    try:
        status = launcher.wait()
    finally:
        for number, handler in replaced.items():
            signal.signal(number, handler)
    if received:
        raise Signalled(status)
    return status


def _ending_with_parent() -> Callable[[], object] | None:
    """In a session of its own, the launcher would otherwise outlive a parent that is killed outright."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
