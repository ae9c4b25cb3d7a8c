"""The names in a run folder, and how a file in it is replaced."""

import json
import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

FORMAT = 1

CONFIG = "config.toml"
MODEL = "model.safetensors"
METRICS = "metrics.jsonl"
SUMMARY = "summary.json"
HEARTBEAT = "heartbeat.json"
CHECKPOINT = "checkpoint.safetensors"
PREVIOUS_CHECKPOINT = "checkpoint.previous.safetensors"
LOCK = ".lock"

# A folder with any of these holds a run.
RUN_FILES = (CONFIG, MODEL, METRICS, SUMMARY, CHECKPOINT, PREVIOUS_CHECKPOINT)


def replace(path: Path, content: bytes, *, durable: bool = True, keep_as: Path | None = None) -> None:
    """Readers see the old file or the new, never a part. The old one moves to `keep_as`, if given.

    `durable` also holds across a power cut. Only the owner of the folder's lock may call this.
    """
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if keep_as and path.exists():
            path.replace(keep_as)
        partial.replace(path)
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise
    if durable:
        with suppress(OSError):  # Not every file system can sync a folder.
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


def to_json(value: Any, indent: int | None = None) -> bytes:
    """Strict JSON and a newline. A number that is not finite becomes null."""
    return json.dumps(_plain(value), indent=indent, allow_nan=False).encode() + b"\n"


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value
