"""Threads for long NumPy calls, which release the GIL. They cost a GPU run no import of Numba."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from igl_dist.backends.base import Backend
from igl_dist.backends.cores import own_threads

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# On fewer rows the calls are so short that threads only queue for the GIL.
MIN_ROWS = 1 << 15
MAX_THREADS = 4  # More only queue for the GIL as well.


def threads_for(rows: int, backend: Backend | None) -> int:
    """For work on columns of this length. A CPU backend knows how many the user allows."""
    return 1 if rows < MIN_ROWS else min(getattr(backend, "threads", None) or own_threads(), MAX_THREADS)


def each(work: Callable[[Item], Outcome], items: Iterable[Item], threads: int) -> list[Outcome]:
    """The outcomes in order. If several fail, the first item's error is raised."""
    if threads == 1:
        return list(map(work, items))
    with ThreadPoolExecutor(threads, "igl-data") as workers:
        return list(workers.map(work, items))
