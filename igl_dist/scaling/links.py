"""What a message is taken to cost on links that are not there."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from igl_dist.errors import InputError
from igl_dist.parallel.link_times import nccl_all_to_all_seconds, nccl_seconds
from igl_dist.parallel.ranks import Axis, Grid
from igl_dist.scaling.timings import Timings, read_timings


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


# Assumptions for CPU ranks. A host has one NDR InfiniBand adapter, whose peak is 50 GB/s.
SHARED_MEMORY = Link(2, 2)
INFINIBAND = Link(5, 40)
PUBLISHED = "NCCL's figures for H100s"


@dataclass(frozen=True)
class Fabric:
    """A stated link comes first, then the site's timings, then NCCL's figures or those for CPU ranks."""

    ranks_per_host: int = 8
    within_host: Link | None = None
    between_hosts: Link | None = None
    timings: tuple[Timings, ...] = ()

    def __post_init__(self) -> None:
        if self.ranks_per_host < 1:
            raise InputError(f"a host needs at least one rank, not {self.ranks_per_host}")

    @classmethod
    def from_doctor(cls, report: str | Path) -> "Fabric":
        """The links that `igl doctor --json` timed on a site's ranks."""
        timings = read_timings(Path(report))
        return cls(timings[0].on_host, timings=timings)

    def check_device(self, device: str) -> None:
        if any((timed.device == "cuda") != (device == "cuda") for timed in self.timings):
            raise InputError(
                f"the links were timed with the device {self.timings[0].device}, but the study's is {device}"
            )

    def hosts(self, ranks: int) -> int:
        return -(-ranks // self.ranks_per_host)

    def _timed(self, between_hosts: bool) -> Timings | None:
        return next((timed for timed in self.timings if (timed.hosts > 1) == between_hosts), None)

    def _within(self, members: int, size: int, device: str) -> float:
        if not self.within_host and (timed := self._timed(False)):
            return timed.estimate(members, size)
        if self.within_host or device != "cuda":
            return (self.within_host or SHARED_MEMORY).ring_seconds(members, size)
        return nccl_seconds(members, 1, size)

    def _between(self, hosts: int, crossing: int, device: str) -> float | None:
        """What the other hosts add, if each sends `crossing` bytes. None where NCCL's figures apply."""
        if not self.between_hosts and (timed := self._timed(True)):
            return timed.estimate(hosts, crossing, less=self._timed(False))
        if self.between_hosts or device != "cuda":
            return (self.between_hosts or INFINIBAND).ring_seconds(hosts, crossing)
        return None

    def allreduce_seconds(self, grid: Grid, axis: Axis, size: int, device: str) -> float:
        """The time within each host, and what the other hosts add."""
        on_host, hosts = grid.spread(axis, self.ranks_per_host)
        within = self._within(on_host, size, device)
        if hosts == 1:
            return within
        # All of a host's groups send at once, and share its adapters.
        between = self._between(hosts, size * max(1, min(self.ranks_per_host, grid.size) // on_host), device)
        if between is None:
            between = max(0, nccl_seconds(on_host, hosts, size) - nccl_seconds(on_host, 1, size))
        return within + between

    def all_to_all_seconds(self, grid: Grid, size: int, device: str) -> float:
        """The latency of an allreduce, and half of its time for the bytes. Hosts merge nothing."""
        on_host, hosts = grid.spread("world", self.ranks_per_host)
        if device == "cuda" and not (self.within_host or self._timed(False)):
            within = nccl_all_to_all_seconds(on_host, 1, size / hosts)
        else:
            within = fmean(self._within(on_host, each, device) for each in (0, size // hosts))
        if hosts == 1:
            return within
        least, whole = (self._between(hosts, each, device) for each in (0, size * on_host))
        if least is None or whole is None:
            local = nccl_all_to_all_seconds(on_host, 1, size / hosts)
            return within + nccl_all_to_all_seconds(on_host, hosts, size) - local
        return within + (least + whole) / 2

    def seconds(self, grid: Grid, messages: Iterable[Mapping[str, Any]], device: str) -> float:
        """A reduce-scatter is the first half of an allreduce."""

        def each(message: Mapping[str, Any]) -> float:
            if message.get("kind") == "all-to-all":
                return self.all_to_all_seconds(grid, message["bytes"], device)
            whole = self.allreduce_seconds(grid, message["axis"], message["bytes"], device)
            return whole / 2 if message.get("kind") == "reduce-scatter" else whole

        self.check_device(device)
        return sum(message["calls"] * each(message) for message in messages)

    def describe(self, device: str) -> str:
        usual = (
            (PUBLISHED, f"{PUBLISHED}, an adapter each") if device == "cuda" else (SHARED_MEMORY, INFINIBAND)
        )
        within = self.within_host or self._timed(False) or usual[0]
        between = self.between_hosts or self._timed(True) or usual[1]
        return f"{self.ranks_per_host} ranks a host, joined at {within}; hosts joined at {between}"
