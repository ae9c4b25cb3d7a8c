"""What an allreduce is taken to cost on links that are not there."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from igl_dist.errors import InputError
from igl_dist.parallel.ranks import Axis, Grid


@dataclass(frozen=True)
class Link:
    microseconds: float  # of one hop
    gigabytes_per_second: float  # that each end can send

    def __post_init__(self) -> None:
        if not (0 <= self.microseconds < math.inf and 0 < self.gigabytes_per_second < math.inf):
            raise InputError(f"a link needs a latency of 0 or more and a bandwidth above 0, not {self}")

    def __str__(self) -> str:
        return f"{self.microseconds:g} us a hop and {self.gigabytes_per_second:g} GB/s"

    def ring_seconds(self, members: int, size: int) -> float:
        """A ring passes 1/n of the message on, 2(n - 1) times."""
        hop = self.microseconds * 1e-6 + size / members / (self.gigabytes_per_second * 1e9)
        return 2 * (members - 1) * hop


# Assumptions, well under the makers' peak rates: 450 GB/s for an H100's NVLink, 50 for NDR InfiniBand.
NVLINK = Link(1.5, 200)
SHARED_MEMORY = Link(2, 2)
INFINIBAND = Link(5, 40)


@dataclass(frozen=True)
class Fabric:
    ranks_per_host: int = 8
    within_host: Link | None = None  # by default NVLink between GPUs, and shared memory between CPU ranks
    between_hosts: Link = INFINIBAND

    def __post_init__(self) -> None:
        if self.ranks_per_host < 1:
            raise InputError(f"a host needs at least one rank, not {self.ranks_per_host}")

    def host_link(self, device: str) -> Link:
        return self.within_host or (NVLINK if device == "cuda" else SHARED_MEMORY)

    def hosts(self, ranks: int) -> int:
        return -(-ranks // self.ranks_per_host)

    def allreduce_seconds(self, grid: Grid, axis: Axis, size: int, device: str) -> float:
        """A ring within each host, then one between hosts, whose link all of a host's groups share."""
        peers = grid.peers(axis)
        hosts = len({rank // self.ranks_per_host for rank in peers})
        on_host = -(-len(peers) // hosts)
        groups = max(1, min(self.ranks_per_host, grid.size) // on_host)
        within = self.host_link(device).ring_seconds(on_host, size)
        return within + self.between_hosts.ring_seconds(hosts, size * groups)

    def seconds(self, grid: Grid, messages: Iterable[Mapping[str, Any]], device: str) -> float:
        return sum(
            message["calls"] * self.allreduce_seconds(grid, message["axis"], message["bytes"], device)
            for message in messages
        )

    def describe(self, device: str) -> str:
        return (
            f"{self.ranks_per_host} ranks a host, joined at {self.host_link(device)}; "
            f"hosts joined at {self.between_hosts}"
        )
