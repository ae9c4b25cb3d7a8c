"""Sums between ranks through MPI. It is only ever given host buffers."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from igl_dist.backends.base import Backend
from igl_dist.parallel.mpi_world import MpiWorld
from igl_dist.parallel.ranks import Axis, Grid, Item, Message, Ranks, share


class MpiRanks(Ranks):
    transport = "mpi"

    def __init__(self, world: MpiWorld, grid: Grid, backend: Backend) -> None:
        self.grid, self.hosts, self.on_host = grid, len(set(world.nodes)), world.local_size
        self._world = world
        with world.collective():
            self._comms: dict[Axis, MPI.Intracomm] = {
                "samples": MPI.Intracomm(world.comm.Split(grid.candidate_shard, grid.rank)),
                "candidates": MPI.Intracomm(world.comm.Split(grid.sample_shard, grid.rank)),
                "world": world.comm.Dup(),
            }
        self._backend = backend
        self._durations: dict[Axis, list[float]] = {axis: [] for axis in self._comms}
        self.capturable = self.transport == "nccl" or backend.name != "cuda"
        if not self.capturable:
            backend.use_graphs = False  # type: ignore[attr-defined]

    def allreduce(self, array: Any, axis: Axis) -> None:
        if self.grid.along(axis) == 1 or array.size == 0:
            return
        backend = self._backend
        on_host = backend.name != "cuda"
        if not on_host:
            backend.synchronize()
        values = array if on_host else backend.download(array)
        with self._sending(Message(axis, array.nbytes)) as comm:
            comm.Allreduce(MPI.IN_PLACE, values)
        if not on_host:
            backend.write(array, values)

    def reduce_scatter(self, array: Any, axis: Axis) -> None:
        if self._backend.name == "cuda" or self.grid.along(axis) == 1 or array.size == 0:
            self.allreduce(array, axis)
            return
        with self._sending(Message(axis, array.nbytes, "reduce-scatter")) as comm:
            parts = [share(len(array), rank, comm.size) for rank in range(comm.size)]
            comm.Reduce_scatter(MPI.IN_PLACE, array, [len(part) * array[0].size for part in parts])
            own = parts[comm.rank]
            array[own.start : own.stop] = array[: len(own)]  # MPI leaves them at the front.

    def all_to_all(self, sent: Any, received: Any) -> None:
        backend = self._backend
        on_host = backend.name != "cuda"
        outgoing = sent if on_host else backend.download(sent)
        incoming = received if on_host else np.empty_like(outgoing)
        with self._sending(Message("world", sent.nbytes, "all-to-all")) as comm:
            comm.Alltoall(outgoing, incoming)
        if not on_host:
            backend.write(received, incoming)

    @contextmanager
    def _sending(self, message: Message) -> Iterator[MPI.Intracomm]:
        self._backend.count(message)
        with self._collective(message.axis):
            arrived = time.perf_counter()
            yield self._comms[message.axis]
            self._durations[message.axis].append(time.perf_counter() - arrived)

    def settle_waits(self) -> None:
        """The rank that spent least in a call came last. What the others spent beyond that, they waited."""
        for axis, durations in self._durations.items():
            if durations:
                least = np.array(durations)
                with self._collective(axis):
                    self._comms[axis].Allreduce(MPI.IN_PLACE, least, MPI.MIN)
                self.wait_seconds += float((durations - least).sum())
                durations.clear()

    def host_sum(self, values: NDArray[np.int64], axis: Axis) -> NDArray[np.int64]:
        total = np.array(values, np.int64, order="C")
        with self._collective(axis):
            self._comms[axis].Allreduce(MPI.IN_PLACE, total)
        return total

    def gather(self, item: Item) -> list[Item]:
        return self._world.gather(item)

    def side_by_side(self) -> AbstractContextManager[None]:
        return self._world.side_by_side()

    def _collective(self, axis: Axis) -> AbstractContextManager[None]:
        return self._world.collective(everyone=self.grid.along(axis) == self.grid.size)

    def close(self) -> None:
        for comm in self._comms.values():
            comm.Free()
        self._comms.clear()
