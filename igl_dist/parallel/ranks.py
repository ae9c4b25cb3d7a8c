"""The grid of ranks, and sums along its axes. `Ranks` is the 1x1 grid; transports extend it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

# "samples": the ranks that hold other samples and the same candidates. "candidates": the reverse.
Axis = Literal["samples", "candidates", "world"]
Item = TypeVar("Item")


class Message(NamedTuple):
    """One call among a wave's ranks, as backends count it."""

    axis: Axis
    bytes: int
    kind: Literal["allreduce", "reduce-scatter", "all-to-all"] = "allreduce"


def share(total: int, part: int, parts: int) -> range:
    """The consecutive items that part `part` of `parts` takes."""
    return range(total * part // parts, total * (part + 1) // parts)


@dataclass(frozen=True)
class Grid:
    """One rank's place among sample shards x candidate shards."""

    sample_shards: int = 1
    candidate_shards: int = 1
    rank: int = 0

    @property
    def size(self) -> int:
        return self.sample_shards * self.candidate_shards

    @property
    def sample_shard(self) -> int:
        return self.rank // self.candidate_shards

    @property
    def candidate_shard(self) -> int:
        return self.rank % self.candidate_shards

    def along(self, axis: Axis) -> int:
        return {"samples": self.sample_shards, "candidates": self.candidate_shards, "world": self.size}[axis]

    def peers(self, axis: Axis) -> range:
        """The ranks that a sum along `axis` covers, this one among them."""
        if axis == "samples":
            return range(self.candidate_shard, self.size, self.candidate_shards)
        first = self.rank - self.candidate_shard if axis == "candidates" else 0
        return range(first, first + self.along(axis))

    def spread(self, axis: Axis, ranks_per_host: int) -> tuple[int, int]:
        """How many of the `peers` share a host, and on how many hosts they are."""
        hosts = len({rank // ranks_per_host for rank in self.peers(axis)})
        return -(-self.along(axis) // hosts), hosts


class Ranks:
    grid = Grid()
    transport = "none"
    capturable = True
    hosts = 1
    on_host = 1  # the ranks that really run on this one's host
    exchange = "auto"  # as `job.exchange`
    # Time inside sums before the last rank arrived, up to `settle_waits`. Only MPI keeps it.
    wait_seconds = 0.0

    def allreduce(self, array: Any, axis: Axis) -> None:
        """Sum a contiguous INT32 or INT64 backend array in place, in order with the backend's kernels.

        On a GPU this must be fit for capture in a CUDA graph unless `capturable` is false.
        """

    def allreduce_joined(self, joined: Any, parts: Sequence[Any], axis: Axis) -> None:
        """Likewise, for several arrays that lie one after another in `joined`."""
        self.allreduce(joined, axis)

    def reduce_scatter(self, array: Any, axis: Axis) -> None:
        """Likewise, but only this rank's `share` of the rows need hold the sums afterwards."""
        self.allreduce(array, axis)

    def all_to_all(self, sent: Any, received: Any) -> None:
        """Row r of `sent` goes to rank r, and row r of `received` comes from it. Both are INT32."""
        raise NotImplementedError

    def settle_waits(self) -> None:
        """Collective. Bring `wait_seconds` up to date."""

    def host_sum(self, values: NDArray[np.int64], axis: Axis) -> NDArray[np.int64]:
        return values

    def gather(self, item: Item) -> list[Item]:
        """Every rank's small item, in rank order, on every rank."""
        return [item]

    def side_by_side(self) -> AbstractContextManager[None]:
        """Collective. Ranks that take turns to compile do the enclosed work all at once."""
        return nullcontext()

    def device_is_waiting(self) -> bool:
        """Whether queued work may be waiting for another rank. Any thread may ask."""
        return False

    def close(self) -> None:
        """Collective. Close the backend first."""
