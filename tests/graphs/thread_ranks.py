"""A grid of ranks as threads of one process. Unlike MPI, it can also sum the emulator's recorded graphs."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np

from igl_dist.parallel.ranks import Grid, Ranks


class ThreadRanks(Ranks):
    def __init__(self, grid, backend, barrier, items):
        self.grid, self._backend, self._barrier, self._items = grid, backend, barrier, items

    def gather(self, item):
        self._items[self.grid.rank] = item
        self._barrier.wait()
        items = list(self._items)
        self._barrier.wait()
        return items

    def host_sum(self, values, axis):
        group = {"samples": self.grid.candidate_shard, "candidates": self.grid.sample_shard, "world": 0}[axis]
        return np.sum([part for own, part in self.gather((group, values.copy())) if own == group], axis=0)

    def allreduce(self, array, axis):
        def add():
            array[...] = self.host_sum(array, axis)

        getattr(self._backend, "enqueue", lambda work: work())(add)


def on_grid(sample_shards, candidate_shards, open_backend, work):
    """Each rank's result of `work(backend, ranks)`."""
    size = sample_shards * candidate_shards
    barrier, items = Barrier(size, timeout=300), [None] * size

    def run(rank):
        backend = open_backend()
        try:
            return work(
                backend, ThreadRanks(Grid(sample_shards, candidate_shards, rank), backend, barrier, items)
            )
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(size) as threads:
        return list(threads.map(run, range(size)))
