"""What every topology's search works with."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array, Backend
from igl_dist.backends.contracts.batch import Batch
from igl_dist.backends.contracts.loss import WEIGHT_ONE, Loss
from igl_dist.backends.controls import Controls
from igl_dist.config import Config
from igl_dist.model.hashing import Stream, make_key
from igl_dist.parallel.ranks import Axis, Ranks
from igl_dist.search.objective import loss_unit
from igl_dist.search.problem import Problem


@dataclass(frozen=True, eq=False)
class Workspace:
    problem: Problem
    config: Config
    backend: Backend
    ranks: Ranks
    controls: Controls
    loss: Loss
    batch: Batch
    bias: Array  # [scores], INT32; part of the model
    lottery: NDArray[np.int32]  # channels, each as often as it is worth trying
    pool_size: int  # slots on all sample shards

    @property
    def min_gain(self) -> int:
        """`search.min_gain` as a weighted loss."""
        mean = self.config.search.min_gain * loss_unit(self.loss.objective)
        return round(mean * WEIGHT_ONE * self.pool_size)

    def key(self, stream: Stream, *counters: int) -> int:
        return make_key(self.config.seed, stream, *counters)

    def allreduce(self, array: Array, axis: Axis) -> None:
        if self.ranks.grid.along(axis) > 1 and array.size:
            with self.backend.stage("communication"):
                self.ranks.allreduce(array, axis)

    def share_rows(self, array: Array, own: range) -> None:
        """Give every candidate shard the rows that each one owns."""
        if self.ranks.grid.candidate_shards > 1:
            self.backend.clear(array[: own.start])
            self.backend.clear(array[own.stop :])
            self.allreduce(array, "candidates")
