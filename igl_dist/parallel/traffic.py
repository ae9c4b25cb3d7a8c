"""Estimates of a wave's time, by which `auto` chooses the grid and the exchange. No model depends on them."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from igl_dist.parallel.link_times import nccl_all_to_all_seconds, nccl_seconds
from igl_dist.parallel.ranks import Axis, Grid


class Rates(NamedTuple):
    """For each second."""

    products: float  # of one cell of a table with one sample
    table_bytes: float  # that a rank stores and reads back
    moved_bytes: float  # by gathers and packing
    tile: int  # trees, fewer of which take as long


# From the kernels' times in one rank's shares: on an H200, and on one thread of an AMD EPYC.
GPU = Rates(350e12, 150e9, 1.3e12, 16)
CPU = Rates(50e9, 0.7e9, 2.5e9, 4)
# A CPU rank's call, with its wait for the last rank; and the bytes a second that it then sends.
CPU_CALL_SECONDS, CPU_LINK_RATE = 100e-6, 2e9
# What a GPU stands idle while its host reads the counts of a deal.
DEAL_SECONDS = 40e-6


class Traffic(Protocol):
    def gpu_seconds(self, grid: Grid, ranks_per_host: int) -> float:
        """Of one wave, less whatever is the same on all grids."""


@dataclass(frozen=True, kw_only=True)
class ForestTraffic:
    """Either sample shards sum every step's *tables*, or the ranks *deal* the batch, and each searches its
    own trees on all of it. The numbers are those of one wave of the whole job."""

    trees: int
    group: int  # trees that try the same channels
    steps: int
    table_cells: int  # of one tree, in all steps
    pool: int
    batch: int
    scores: int
    sample_bytes: int  # beside its levels
    histogram_bytes: int
    channels: int
    tree_channels: int
    group_channels: int
    level_bits: int
    filled_bytes: int  # that each candidate shard works out again

    def dealt_channels(self, ranks: int) -> int:
        trees = -(-self.trees // ranks)
        groups = -(-trees // self.group)
        return min(trees * self.tree_channels + groups * self.group_channels, self.channels)

    def dealt_bytes(self, ranks: int) -> int:
        """That one rank gets."""
        return self.batch * (8 * self.sample_bytes + self.dealt_channels(ranks) * self.level_bits) // 8

    def gpu_seconds(self, grid: Grid, ranks_per_host: int) -> float:
        return min(self.seconds(grid, "cuda", ranks_per_host, deals) for deals in (False, True))

    def deals(self, grid: Grid, device: str, ranks_per_host: int) -> bool:
        """Whether dealing is the faster."""
        summing, dealing = (self.seconds(grid, device, ranks_per_host, deals) for deals in (False, True))
        return grid.size > 1 and dealing <= summing

    def seconds(self, grid: Grid, device: str, ranks_per_host: int, deals: bool) -> float:
        on_gpu = device == "cuda"
        rates = GPU if on_gpu else CPU

        def total(axis: Axis, size: float) -> float:
            if on_gpu:
                return nccl_seconds(*grid.spread(axis, ranks_per_host), size)
            members = grid.along(axis)
            return CPU_CALL_SECONDS * (members > 1) + 2 * size * (1 - 1 / members) / CPU_LINK_RATE

        searchers, drawers = (grid.size, grid.size) if deals else (grid.candidate_shards, grid.sample_shards)
        trees = -(-self.trees // searchers)
        table_bytes, samples = 4 * trees * self.table_cells, self.batch * searchers / grid.size
        search = -(-trees // rates.tile) * rates.tile * self.table_cells * samples / rates.products
        drawn = self.dealt_channels(1) * self.batch + 4 * self.scores * (self.pool + self.batch)
        moved = drawn / drawers + self.filled_bytes / grid.sample_shards
        if deals:
            size = self.dealt_bytes(grid.size)
            moved += size + self.dealt_channels(grid.size) * self.batch
            swap = (
                DEAL_SECONDS + nccl_all_to_all_seconds(*grid.spread("world", ranks_per_host), size)
                if on_gpu
                else total("world", size / 2)
            )
            messages = total("world", grid.size * self.histogram_bytes) + swap + total("world", 0)
        else:
            # CPU ranks share the choosing, which takes another call.
            step = total("samples", table_bytes / self.steps) + (0 if on_gpu else total("samples", 0))
            scores = total("candidates", 4 * self.scores * self.pool / grid.sample_shards)
            messages = scores + total("samples", 0) + self.steps * step + total("candidates", 0)
        return search + table_bytes / rates.table_bytes + moved / rates.moved_bytes + messages
