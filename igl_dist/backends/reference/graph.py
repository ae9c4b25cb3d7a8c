"""The reference forward pass of a general graph, as every backend must do it."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array
from igl_dist.backends.contracts import graph
from igl_dist.backends.contracts.batch import END
from igl_dist.backends.contracts.pool import Pool
from igl_dist.backends.reference.commit import own_part
from igl_dist.backends.reference.loss import sample_losses
from igl_dist.model.node import node_output


class CachedGraph(graph.CachedGraph):
    def _forward(self, levels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        signals = np.empty((len(self.signals), levels.shape[1]), np.uint8)
        signals[: self.inputs] = levels
        for start, end in pairwise(self.level_starts):
            left, right = signals[self.sources[start:end].T]
            rows = self.parameters[self.parameter_rows[start:end], None]
            signals[self.inputs + start : self.inputs + end] = node_output(
                left, right, rows[..., :2], rows[..., 2], self.scale, self.shift
            )
        return signals

    def fill_cache(self) -> None:
        batch, end = self.batch, self.batch.sizes[END]
        self.signals[:, :end] = self._forward(batch.levels[:, :end])
        self.losses[:end] = sample_losses(batch.loss, batch.scores[:, :end], batch.targets[:end])

    def score_pool(self, pool: Pool) -> None:
        span = slice(*pool.span)
        pool.own_scores[:, span] += self.readout.T @ self._forward(pool.levels[:, span])[self.outputs]

    def copy_features(self, features: Array, target: Array) -> None:
        part = own_part(self.batch)
        target[:, part] = self.signals[self.outputs[features], part]
