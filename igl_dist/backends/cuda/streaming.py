"""Brings the rows of the next pool to the GPU while the present pool is searched."""

import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array
from igl_dist.backends.cores import own_threads

Pick = Callable[[slice], NDArray[np.int64]]  # the rows for some of the tile's slots

PORTABLE_AND_MAPPED = 3  # cudaHostRegister's flags
MAX_THREADS = 8
# A thread sends so much at a time, so that the copy of one piece hides behind the gathering of the next.
PIECE_BYTES = 1 << 21


class MappedRows:
    """Rows that are pinned where they lie. A kernel on a stream of its own reads them over the bus."""

    def __init__(self, stream: Any, rows: NDArray[np.uint8]) -> None:
        """Raises CuPy's CUDARuntimeError if they cannot be pinned."""
        import cupy

        runtime, host = cupy.cuda.runtime, rows.ctypes.data
        self._stream, self._fetches = stream, cupy.cuda.Stream(non_blocking=True)
        runtime.hostRegister(host, rows.nbytes, PORTABLE_AND_MAPPED)
        weakref.finalize(self, _unpin, runtime, self._fetches, rows).atexit = False
        self.address: Array = np.uint64(runtime.pointerGetAttributes(host).devicePointer)

    def start(self, launch: Callable[[], None]) -> None:
        """Run its kernel beside the main stream, once the work queued so far is done."""
        self._fetches.wait_event(self._stream.record())
        with self._fetches:
            launch()

    def wait(self) -> None:
        """The main stream does, and the host goes on."""
        self._stream.wait_event(self._fetches.record())


def _unpin(runtime: Any, fetches: Any, rows: NDArray[np.uint8]) -> None:
    fetches.synchronize()
    runtime.hostUnregister(rows.ctypes.data)


class RowStream:
    """For rows that cannot be pinned: host threads gather them, and the copy engine moves them."""

    def __init__(self, gpu: int, stream: Any, rows: NDArray[np.uint8], tile: Array) -> None:
        import cupy

        self._stream, self._rows, self._tile = stream, rows, tile
        self._copies = cupy.cuda.Stream(non_blocking=True)
        memory = cupy.cuda.alloc_pinned_memory(tile.nbytes)
        self._pinned = np.frombuffer(memory, np.uint8, tile.size).reshape(tile.shape)
        self._count = max(min(own_threads() - 1, MAX_THREADS), 1)
        # Not `with device`: on leaving it, a new thread goes back to GPU 0, and so opens that on every rank.
        self._threads = ThreadPoolExecutor(self._count, "igl-stream", cupy.cuda.Device(gpu).use)
        self._parts: list[Future[None]] = []

    def start(self, pick: Pick) -> None:
        """Begin to put the rows in the tile, once the work queued so far has read the old ones."""
        self.wait()
        self._copies.wait_event(self._stream.record())
        edges = np.linspace(0, len(self._tile), self._count + 1, dtype=np.int64).tolist()
        self._parts = [self._threads.submit(self._send, pick, slice(*part)) for part in pairwise(edges)]

    def wait(self) -> None:
        for part in self._parts:
            part.result()

    def _send(self, pick: Pick, part: slice) -> None:
        step = max(PIECE_BYTES // self._tile.shape[1], 1)
        for start in range(part.start, part.stop, step):
            piece = slice(start, min(start + step, part.stop))
            pinned = self._pinned[piece]
            np.take(self._rows, pick(piece), axis=0, out=pinned, mode="clip")
            self._tile[piece].data.copy_from_host_async(pinned.ctypes.data, pinned.nbytes, self._copies)
        self._copies.synchronize()
