"""Keeps a second job out of a run folder, and never outlives its owner.

The kernel drops a file lock when its owner dies. Some cluster file systems have no such locks, or keep them
within one host, so a heartbeat that still beats counts as a lock too.
"""

import errno
import socket
import time
from pathlib import Path

import psutil

from igl_dist.errors import InputError
from igl_dist.runs import files
from igl_dist.runs.heartbeat import read_heartbeat

# The ranks of a killed job may outlive its launcher by a moment.
DYING_SECONDS = 1.0
# A heartbeat that stands still for this long has no job behind it.
SILENCE_SECONDS = 10.0
# Clocks on two hosts may differ by this much.
CLOCK_SLACK_SECONDS = 300.0
POLL_SECONDS = 0.1


class FolderLock:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # The file stays for ever: removing it would let two jobs lock two different files.
        self._file = (folder / files.LOCK).open("ab")
        try:
            self._wait_for_silence(has_file_lock=self._lock_file())
        except BaseException:
            self.release()
            raise

    def release(self) -> None:
        self._file.close()

    def _lock_file(self) -> bool:
        """False where the file system has no locks."""
        deadline = time.monotonic() + DYING_SECONDS
        while True:
            try:
                import fcntl

                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            except ImportError:
                return False
            except OSError as error:
                if error.errno not in (errno.EAGAIN, errno.EACCES):
                    return False
                if time.monotonic() > deadline:
                    raise self._in_use() from None
            time.sleep(POLL_SECONDS)

    def _wait_for_silence(self, has_file_lock: bool) -> None:
        beat = read_heartbeat(self._folder)
        if beat.get("state") != "running":
            return
        if beat["host"] == socket.gethostname() and (has_file_lock or not psutil.pid_exists(beat["pid"])):
            return
        if time.time() - beat["time"] > CLOCK_SLACK_SECONDS:
            return
        deadline = time.monotonic() + SILENCE_SECONDS
        while time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            if (latest := read_heartbeat(self._folder)) != beat:
                if latest.get("state") == "running":
                    raise self._in_use()
                return

    def _in_use(self) -> InputError:
        beat = read_heartbeat(self._folder)
        owner = f" (pid {beat['pid']} on {beat['host']})" if beat.get("state") == "running" else ""
        return InputError(f"another job{owner} is writing {self._folder}. Stop it, or choose another --out")
