"""Sums between GPUs through NCCL, on the backend's stream. MPI still carries what the hosts exchange."""

import os
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from igl_dist.backends.base import Backend
from igl_dist.errors import InputError
from igl_dist.parallel.mpi_ranks import MpiRanks
from igl_dist.parallel.mpi_world import MpiWorld
from igl_dist.parallel.ranks import Axis, Grid, Message

if TYPE_CHECKING:
    from igl_dist.backends.cuda.backend import CudaBackend

# NCCL refuses two ranks on one GPU unless they seem to be on different hosts, joined by plain sockets.
SHARED_GPU_SETTINGS = {
    "NCCL_NET": "Socket",
    "NCCL_IB_DISABLE": "1",
    "NCCL_NET_PLUGIN": "none",
    "NCCL_NVLS_ENABLE": "0",
    "NCCL_MNNVL_ENABLE": "0",
    "NCCL_RAS_ENABLE": "0",
}


class NcclRanks(MpiRanks):
    transport = "nccl"

    def __init__(self, world: MpiWorld, grid: Grid, backend: Backend, shared_gpus: bool) -> None:
        super().__init__(world, grid, backend)
        if shared_gpus:
            os.environ.update(SHARED_GPU_SETTINGS, NCCL_HOSTID=f"igl-rank-{world.rank}")
            if len(set(world.nodes)) == 1:
                os.environ["NCCL_SOCKET_IFNAME"] = "lo"
        with world.together():
            self._nccl = _load_nccl()
        self._types = {np.dtype(np.int32): self._nccl.NCCL_INT32, np.dtype(np.int64): self._nccl.NCCL_INT64}
        self._links: dict[Axis, Any] = {"world": self._link("world")}
        for axis in ("samples", "candidates"):
            if 1 < grid.along(axis) < grid.size:
                self._links[axis] = self._link(axis)

    def _link(self, axis: Axis) -> Any:
        comm = self._comms[axis]
        with self._world.together():  # Making the id can fail on one rank alone.
            unique_id = self._nccl.get_unique_id() if comm.rank == 0 else None
        with self._world.collective():
            return self._nccl.NcclCommunicator(comm.size, comm.bcast(unique_id), comm.rank)

    def allreduce(self, array: Any, axis: Axis) -> None:
        if self.grid.along(axis) == 1 or array.size == 0:
            return
        self._backend.count(Message(axis, array.nbytes))
        link, address = self._links.get(axis, self._links["world"]), array.data.ptr
        stream = cast("CudaBackend", self._backend).stream
        # From here on a rank can wait for another inside a graph, so none may be held back for its turn.
        self._world.end_turns()
        with self._world.collective():
            link.allReduce(
                address, address, array.size, self._types[array.dtype], self._nccl.NCCL_SUM, stream.ptr
            )

    def all_to_all(self, sent: Any, received: Any) -> None:
        self._backend.count(Message("world", sent.nbytes, "all-to-all"))
        link, stream = self._links["world"], cast("CudaBackend", self._backend).stream.ptr
        words, kind = sent.shape[1], self._types[sent.dtype]
        self._world.end_turns()
        with self._world.collective():
            self._nccl.groupStart()
            for peer in range(self.grid.size):
                link.send(sent.data.ptr + peer * sent.strides[0], words, kind, peer, stream)
                link.recv(received.data.ptr + peer * sent.strides[0], words, kind, peer, stream)
            self._nccl.groupEnd()

    def device_is_waiting(self) -> bool:
        return cast("CudaBackend", self._backend).is_busy()

    def close(self) -> None:
        with self._world.collective():
            while self._links:
                self._links.popitem()[1].destroy()
        super().close()


def _load_nccl() -> Any:
    from cupy.cuda import nccl

    if not nccl.available:
        raise InputError(
            "CuPy cannot load NCCL. Install igl-dist[cuda13] or [cuda12], or pass --set job.transport=mpi"
        )
    return nccl
