"""A grid of ranks as threads of one process. Unlike MPI, it can also sum the emulator's recorded graphs."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, BrokenBarrierError

import numpy as np

from igl_dist.parallel.ranks import Grid, Ranks


class Group:
    """Like a communicator, it waits for its own members only."""

    def __init__(self, size):
        self.barrier, self._items = Barrier(size, timeout=300), [None] * size

    def gather(self, place, item):
        self._items[place] = item
        self.barrier.wait()
        items = list(self._items)
        self.barrier.wait()
        return items


class ThreadRanks(Ranks):
    def __init__(self, grid, backend, groups):
        self.grid, self._backend = grid, backend
        self._places = {
            "world": (groups["world"][0], grid.rank),
            "samples": (groups["samples"][grid.candidate_shard], grid.sample_shard),
            "candidates": (groups["candidates"][grid.sample_shard], grid.candidate_shard),
        }

    def gather(self, item):
        return Group.gather(*self._places["world"], item)

    def host_sum(self, values, axis):
        return np.sum(Group.gather(*self._places[axis], values.copy()), axis=0)

    def allreduce(self, array, axis):
        def add():
            array[...] = self.host_sum(array, axis)

        getattr(self._backend, "enqueue", lambda work: work())(add)

    def all_to_all(self, sent, received):
        def swap():
            received[...] = [parcels[self.grid.rank] for parcels in self.gather(sent.copy())]

        getattr(self._backend, "enqueue", lambda work: work())(swap)


def on_grid(sample_shards, candidate_shards, open_backend, work):
    """Each rank's result of `work(backend, ranks)`."""
    size = sample_shards * candidate_shards
    groups = {
        "world": [Group(size)],
        "samples": [Group(sample_shards) for _ in range(candidate_shards)],
        "candidates": [Group(candidate_shards) for _ in range(sample_shards)],
    }

    def run(rank):
        try:
            backend = open_backend()
            return work(backend, ThreadRanks(Grid(sample_shards, candidate_shards, rank), backend, groups))
        except BaseException:
            for along_axis in groups.values():
                for group in along_axis:
                    group.barrier.abort()
            raise

    return on_threads(size, run)


def on_threads(size, run):
    """What `run(rank)` returns on each rank."""
    with ThreadPoolExecutor(size) as threads:
        ranks = [threads.submit(run, rank) for rank in range(size)]
    for rank in ranks:
        if not isinstance(rank.exception(), BrokenBarrierError):
            rank.result()  # Raises the cause, which the other ranks only echo.
    return [rank.result() for rank in ranks]
