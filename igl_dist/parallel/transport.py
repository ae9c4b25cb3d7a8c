"""Connects the ranks, and proves that sums cross the links."""

import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np

from igl_dist.backends.base import Backend
from igl_dist.errors import JobError
from igl_dist.parallel.placement import Placement
from igl_dist.parallel.ranks import Axis, Grid, Ranks
from igl_dist.parallel.world import World

if TYPE_CHECKING:
    from igl_dist.parallel.mpi_world import MpiWorld

PROBE_BYTES = 1 << 20
SLOW_PROBE_SECONDS = 0.25
LEAST_SHARED_MEMORY = 256 << 20


@dataclass(frozen=True)
class LinkSpeed:
    """The best times of an allreduce over all ranks."""

    small_seconds: float  # 8 bytes
    large_seconds: float  # PROBE_BYTES


def connect(world: World, placement: Placement, grid: Grid, backend: Backend) -> Ranks:
    """Collective. Close the backend before the result, or NCCL hangs on the backend's graphs."""
    ranks = Ranks()
    if placement.transport == "nccl":
        from igl_dist.parallel.nccl_ranks import NcclRanks

        ranks = NcclRanks(cast("MpiWorld", world), grid, backend, placement.shared_gpus)
    elif placement.transport == "mpi":
        from igl_dist.parallel.mpi_ranks import MpiRanks

        ranks = MpiRanks(cast("MpiWorld", world), grid, backend)
    ranks.exchange = placement.exchange
    return ranks


def probe(ranks: Ranks, backend: Backend, repeats: int = 2) -> LinkSpeed:
    """Check and time sums along every axis. This is also the eager call that NCCL needs before a capture."""
    for axis in ("samples", "candidates"):
        if 1 < ranks.grid.along(axis) < ranks.grid.size:
            for size in (8, PROBE_BYTES):
                _checked_sum(ranks, backend, axis, size)
    small, large = (
        min(_checked_sum(ranks, backend, "world", size) for _ in range(repeats)) for size in (8, PROBE_BYTES)
    )
    return LinkSpeed(small, large)


def _checked_sum(ranks: Ranks, backend: Backend, axis: Axis, size: int) -> float:
    # Beyond 32 bits, and different in every place and on every rank.
    pattern = (1 << 40) + np.arange(size // 8, dtype=np.int64)
    array = backend.upload(pattern * (ranks.grid.rank + 1))
    expected = pattern * sum(rank + 1 for rank in ranks.grid.peers(axis))
    ranks.gather(None)
    started = time.perf_counter()
    ranks.allreduce(array, axis)
    backend.synchronize()
    seconds = time.perf_counter() - started
    if not np.array_equal(backend.download(array), expected):
        raise JobError(
            f"a test allreduce through {ranks.transport} gave a wrong sum. {link_hints(ranks.transport)}"
        )
    return seconds


def link_hints(transport: str) -> str:
    """The usual causes of a link that is slow, silent or wrong."""
    hints = [
        "Name the interface that joins the hosts in NCCL_SOCKET_IFNAME; NCCL_DEBUG=INFO shows the one in use."
        if transport == "nccl"
        else "Check that ranks do not outnumber cores, and which interface MPI uses between the hosts."
    ]
    with suppress(OSError):
        if (free := shutil.disk_usage("/dev/shm").free) < LEAST_SHARED_MEMORY:
            hints.append(f"/dev/shm has only {free >> 20} MB free; give a container --shm-size=1g.")
    return " ".join(hints)
