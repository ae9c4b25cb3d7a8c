"""Which device each rank computes on."""

import ctypes
import importlib.util
import os
import platform
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from typing import Literal

from igl_dist.backends import BackendName, open_backend
from igl_dist.backends.base import Backend
from igl_dist.backends.caches import settle_cupy_cache
from igl_dist.backends.cores import core_quota, fair_share, usable_cores
from igl_dist.backends.cpu.backend import processor_name
from igl_dist.backends.cuda.backend import OLDEST_CAPABILITY
from igl_dist.config.job import JobOptions
from igl_dist.errors import InputError
from igl_dist.parallel.failures import name_ranks, shared
from igl_dist.parallel.world import World

Transport = Literal["none", "mpi", "nccl"]


@dataclass(frozen=True)
class Gpu:
    index: int  # among those that CUDA_VISIBLE_DEVICES leaves
    name: str
    pci: str


@dataclass(frozen=True)
class Offer:
    """What one rank could compute on."""

    cores: frozenset[int]
    quota: float
    gpu: Gpu | None
    why_no_gpu: str = ""


@dataclass(frozen=True)
class Placement:
    """One rank's device and threads, and what all ranks have agreed on."""

    device: BackendName
    reason: str  # why `--device auto` chose the CPU
    gpu: Gpu | None
    threads: int
    transport: Transport
    shared_gpus: bool
    shared_cores: bool
    gpu_bytes: int | None = None
    exchange: str = "auto"

    @property
    def hardware(self) -> str:
        return self.gpu.name if self.gpu else processor_name()

    def open_backend(self) -> Backend:
        return open_backend(
            self.device,
            threads=self.threads,
            gpu=self.gpu.index if self.gpu else 0,
            gpu_memory=self.gpu_bytes,
        )


def place(world: World, options: JobOptions) -> Placement:
    """Collective."""
    with world.together():
        gpu, why_not = find_gpu(world.host_rank) if options.device in ("auto", "cuda") else (None, "")
    offers = world.gather(Offer(usable_cores(), _quota(world), gpu, why_not))
    try:
        return decide(world, options, offers)
    except InputError as error:
        raise shared(error) from None


def _quota(world: World) -> float:
    """The cores that this world's ranks may use on their host, which leaves its other ranks their share."""
    if world.host_size == world.local_size:
        return core_quota()
    cores = usable_cores() | usable_cores(os.getppid())  # The launcher is not bound, even if its ranks are.
    return min(core_quota(), len(cores)) * world.local_size / world.host_size


def find_gpu(local_rank: int) -> tuple[Gpu | None, str]:
    """The GPU for this rank of its host, or why there is none. One visible GPU suits any rank."""
    settle_cupy_cache()
    try:
        import cupy
    except ImportError as error:
        if importlib.util.find_spec("cupy") is None:
            if not _has_nvidia_driver():
                return None, "there is no NVIDIA driver, nor CuPy"
            return None, "CuPy is not installed; for an NVIDIA GPU, install igl-dist[cuda13] or [cuda12]"
        return None, f"CuPy does not load: {' '.join(str(error).split())[:300]}"
    try:
        count = cupy.cuda.runtime.getDeviceCount()
        if count == 0:
            return None, "CUDA sees no GPU"
        index = local_rank % count
        properties = cupy.cuda.runtime.getDeviceProperties(index)
        pci = cupy.cuda.Device(index).pci_bus_id
    except RuntimeError as error:
        return None, f"CUDA sees no GPU ({error})"
    name = properties["name"].decode()
    if (properties["major"], properties["minor"]) < OLDEST_CAPABILITY:
        return None, f"the {name} is older than compute capability {'.'.join(map(str, OLDEST_CAPABILITY))}"
    return Gpu(index, name, pci), ""


def _has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def decide(world: World, options: JobOptions, offers: Sequence[Offer]) -> Placement:
    """The same decision on every rank, from every rank's offer."""
    lacking = [rank for rank, offer in enumerate(offers) if offer.gpu is None]
    reason = offers[lacking[0]].why_no_gpu if lacking else ""
    if 0 < len(lacking) < world.size:
        reason = f"{name_ranks(lacking, world.hosts)}: {reason}"
    if options.device == "cuda" and lacking:
        raise InputError(f"--device cuda needs a GPU, but {reason}")
    device: BackendName = ("cpu" if lacking else "cuda") if options.device == "auto" else options.device
    if options.transport == "nccl" and device != "cuda":
        raise InputError(f"job.transport = 'nccl' needs GPU ranks, but the device is {device}")
    shared_gpus = device == "cuda" and _check_sharing(world, offers, options.share_gpu)

    on_node: dict[int, list[frozenset[int]]] = {}
    for node, offer in zip(world.nodes, offers, strict=True):
        on_node.setdefault(node, []).append(offer.cores)
    shares = [
        fair_share(offer.cores, on_node[node], offer.quota)
        for node, offer in zip(world.nodes, offers, strict=True)
    ]
    threads = (options.threads or max(1, int(shares[world.rank]))) if device == "cpu" else 1
    transport: Transport = "nccl" if device == "cuda" and options.transport != "mpi" else "mpi"
    return Placement(
        device=device,
        reason=reason,
        gpu_bytes=options.gpu_bytes,
        exchange=options.exchange,
        gpu=offers[world.rank].gpu if device == "cuda" else None,
        threads=threads,
        transport=transport if world.size > 1 else "none",
        shared_gpus=shared_gpus,
        shared_cores=min(shares) < ((options.threads or 1) if device == "cpu" else 1),
    )


def _check_sharing(world: World, offers: Sequence[Offer], allowed: bool) -> bool:
    """Whether ranks share a GPU. PCI ids tell, whatever CUDA_VISIBLE_DEVICES does to the indices."""
    seats = [(node, offer.gpu and offer.gpu.pci) for node, offer in zip(world.nodes, offers, strict=True)]
    seat, takers = Counter(seats).most_common(1)[0]
    if takers > 1 and not allowed:
        node, pci = seat
        ranks = [rank for rank, own in enumerate(seats) if own == seat]
        gpus = len({own for own in seats if own[0] == node})
        raise InputError(
            f"more ranks than GPUs: {name_ranks(ranks, world.hosts)} would share GPU {pci} "
            f"({world.nodes.count(node)} ranks there see {gpus}). "
            "Start fewer ranks, or pass --share-gpu or --device cpu"
        )
    return takers > 1


def installed_versions(packages: Sequence[str]) -> dict[str, str]:
    versions = {"Python": platform.python_version()}
    for package in packages:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def driver_version() -> str:
    import cupy

    driver = cupy.cuda.runtime.driverGetVersion()
    return f"{driver // 1000}.{driver % 1000 // 10}"
