"""Arrays that lie unpacked in a file, so that a rank can map one and load only its own rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
from numpy.typing import NDArray

from igl_dist.data import files, limits
from igl_dist.errors import InputError


@dataclass(frozen=True)
class StoredArray:
    path: Path
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    order: Literal["C", "F"] = "C"

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def read(self) -> NDArray[Any]:
        with files.reading(self.path, ValueError):
            values = np.fromfile(self.path, self.dtype, math.prod(self.shape), offset=self.offset)
            return values.reshape(self.shape, order=self.order)

    def map(self) -> NDArray[Any]:
        if not self.bytes:
            return self.read()
        with files.reading(self.path, ValueError):
            return np.asarray(np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order))

    def opener(self, mapped: bool) -> Callable[[], NDArray[Any]]:
        """A mapping holds its file open, and a folder has too many for that, so none is kept."""
        return self.map if mapped else cache(self.read)


def locate_npy(path: Path) -> StoredArray:
    with files.reading(path), path.open("rb") as file:
        limits.check(path, path.stat().st_size, limits.MAX_UNPACKED_BYTES, "bytes")
        return read_npy_header(path, file, path.stat().st_size)


def read_npy_header(path: Path, file: IO[bytes], size: int) -> StoredArray:
    """It is checked against the `size` of `file`, since it could ask for any amount of memory."""
    npy = np.lib.format
    with files.reading(path, ValueError):
        plain = npy.read_magic(file) == (1, 0)
        shape, fortran, dtype = (npy.read_array_header_1_0 if plain else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise InputError(f"{path} holds pickled Python objects, which are never loaded; save plain arrays")
    stored = StoredArray(path, file.tell(), dtype, shape, "F" if fortran else "C")
    if min(shape, default=0) < 0 or stored.offset + stored.bytes > size:
        raise InputError(f"{path} is damaged or truncated: it is too short for an array of shape {shape}")
    return stored
