"""What every layer's search works with."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array, Backend
from igl_dist.backends.controls import Controls
from igl_dist.config import Config
from igl_dist.model.hashing import Stream, make_key
from igl_dist.parallel.exchange import Exchange
from igl_dist.parallel.ranks import Ranks
from igl_dist.search.batch import batch_on
from igl_dist.search.batch.contract import Batch
from igl_dist.search.commit import commit_on
from igl_dist.search.commit.contract import Commit
from igl_dist.search.loss.contract import WEIGHT_ONE, Loss
from igl_dist.search.loss.objective import loss_unit, make_loss, prior_bias
from igl_dist.search.pool import pool_on
from igl_dist.search.pool.contract import Augmentation, Pool, PoolLayout
from igl_dist.search.problem import Problem, Samples
from igl_dist.search.sampling import augmentation, channel_lottery, pool_layout
from igl_dist.search.weighing import Weighing, weigh


@dataclass(frozen=True, eq=False)
class Workspace:
    problem: Problem
    config: Config
    backend: Backend
    exchange: Exchange
    controls: Controls
    loss: Loss
    batch: Batch
    bias: Array  # [scores], INT32; part of the model
    lottery: NDArray[np.int32]  # channels, each as often as it is worth trying
    pool_size: int  # slots on all sample shards
    weighing: Weighing

    @property
    def min_gain(self) -> int:
        """`search.min_gain` as a weighted loss."""
        mean = self.config.search.min_gain * loss_unit(self.loss.objective)
        return round(mean * WEIGHT_ONE * self.pool_size * self.weighing.mean)

    def key(self, stream: Stream, *counters: int) -> int:
        return make_key(self.config.seed, stream, *counters)

    def draw_batch(self, channels: Array | None = None) -> None:
        batch = self.batch
        with self.backend.stage("pool"):
            self.exchange.share_scores(batch.pool.scores, batch.pool.own_scores)
            batch.rate(self.bias)
            self.exchange.sum_tables(batch.histogram)
            batch.gather(self.bias, channels)

    def open_commit(self, proposals: int, cells: int = 1) -> Commit:
        return commit_on(self.backend)(self.batch, proposals, cells, self.min_gain)

    def open_pool(self, samples: Samples) -> Pool:
        """Each of these samples once, as it is."""
        layout = PoolLayout(samples.first, len(samples.targets))
        problem = replace(self.problem, train=replace(samples, weights=None))
        return pool_on(self.backend)(self.controls, problem, layout, Augmentation(), self.exchange.row_part)


def open_workspace(problem: Problem, config: Config, backend: Backend, ranks: Ranks) -> Workspace:
    train, exchange = problem.train, Exchange(ranks, backend)
    controls, loss = Controls(backend), make_loss(config, problem.scores)
    weighing = weigh(problem, config, exchange)
    weighed = replace(problem, train=replace(train, weights=weighing.rows))

    layout = pool_layout(problem, config, train.first, len(train.targets))
    pool = pool_on(backend)(controls, weighed, layout, augmentation(problem, config), exchange.row_part)
    largest = max(config.search.batch, config.search.final_batch)
    batch = batch_on(backend)(pool, loss, largest)

    slots = pool_layout(problem, config, 0, train.total).slots
    # A model that is continued has its bias in the offsets.
    bias = backend.upload(prior_bias(loss, weighing.masses) * (train.offsets is None))
    lottery = channel_lottery(problem, exchange)
    return Workspace(
        problem, config, backend, exchange, controls, loss, batch, bias, lottery, slots, weighing
    )
