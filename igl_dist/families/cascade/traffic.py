"""How long a wave of cascades abreast takes on a grid of GPUs, so that `auto` can choose one."""

from dataclasses import dataclass

from igl_dist.parallel.link_times import nccl_seconds
from igl_dist.parallel.ranks import Axis, Grid
from igl_dist.parallel.traffic import GPU

# A level's kernels on an H200, for each sample and at least (docs/benchmarks.md, "Cascade kernels").
SAMPLE_SECONDS, LEVEL_SECONDS = 0.16e-9, 15e-6


@dataclass(frozen=True, kw_only=True)
class AbreastTraffic:
    cascades: int
    levels: int
    level_bytes: int  # the mean of their sums
    batch: int
    score_bytes: int  # of the pool
    drawn_bytes: int

    def gpu_seconds(self, grid: Grid, ranks_per_host: int) -> float:
        def total(axis: Axis, size: float) -> float:
            return nccl_seconds(*grid.spread(axis, ranks_per_host), size)

        shards, own = grid.sample_shards, -(-self.cascades // grid.candidate_shards)
        level = LEVEL_SECONDS + SAMPLE_SECONDS * self.batch / shards + total("samples", self.level_bytes)
        drawing = total("candidates", self.score_bytes / shards) + self.drawn_bytes / shards / GPU.moved_bytes
        return own * self.levels * level + drawing
