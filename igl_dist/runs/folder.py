"""A job's claim on its run folder. Nothing is created until training is ready to start."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from igl_dist.errors import InputError
from igl_dist.runs import files
from igl_dist.runs.checkpoint import Checkpoint, CheckpointStore
from igl_dist.runs.lock import FolderLock


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = CheckpointStore(path)
        self._lock: FolderLock | None = None

    def open(self, resume: bool, warn: Callable[[str], None]) -> Checkpoint | None:
        """The checkpoint to continue from, with the folder locked; or None, if a new run may start here."""
        try:
            self._check_writable()
            if not (found := self._run_file()):
                return None
            if not resume:
                raise self._occupied(found)
            self._lock = FolderLock(self.path)
        except OSError as error:
            raise InputError(f"cannot write {self.path}: {error.strerror}") from None
        checkpoint = self.checkpoints.load(warn)
        if checkpoint is None:
            raise InputError(f"{self.path} holds {found} but no checkpoint to resume. Choose another --out")
        return checkpoint

    def create(self, first: Checkpoint) -> None:
        """The first file is a checkpoint, so that whatever a crash leaves can be resumed."""
        missing = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = FolderLock(self.path)
            if found := self._run_file():  # Another job may have been quicker.
                raise self._occupied(found)
            self.checkpoints.save(first)
        except OSError as error:
            with suppress(OSError):
                if missing:
                    (self.path / files.LOCK).unlink(missing_ok=True)
                for folder in missing:
                    folder.rmdir()
            raise InputError(f"cannot write {self.path}: {error.strerror}") from None

    def close(self) -> None:
        if self._lock:
            self._lock.release()

    def _run_file(self) -> str | None:
        return next((name for name in files.RUN_FILES if os.path.lexists(self.path / name)), None)

    def _occupied(self, found: str) -> InputError:
        return InputError(
            f"{self.path} already holds a run ({found}). Continue it with --resume, or use another --out"
        )

    def _check_writable(self) -> None:
        existing = next(folder for folder in (self.path, *self.path.parents) if folder.exists())
        if not existing.is_dir():
            raise InputError(f"cannot write {self.path}: {existing} is not a folder")
        if not os.access(existing, os.W_OK | os.X_OK):
            raise InputError(f"cannot write {self.path}: {existing} is read-only")
