"""Times a candidate shard's share of cascades.

Their work falls as the samples come to be fitted, and a lone rank would score few of them. So its whole
sample shard trains first, and the share is timed on those scores.
"""

import time
from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np

from igl_dist.backends.base import Backend
from igl_dist.config import Config
from igl_dist.families import family_of, open_trainer
from igl_dist.families.cascade.traffic import AbreastTraffic
from igl_dist.job.usage import list_messages
from igl_dist.parallel.ranks import Grid
from igl_dist.scaling.lone_rank import LoneRank
from igl_dist.search.problem import Problem
from igl_dist.search.sampling import augmentation, pool_layout

TIMED_WAVES = 16


def serves(problem: Problem, config: Config, grid: Grid) -> bool:
    """Only while the pool stays the same, so that one set of scores fits any wave, and all waves grow."""
    if grid.candidate_shards == 1 or config.stop.sweeps > 1:
        return False
    varies = (
        augmentation(problem, config).active or pool_layout(problem, config, 0, problem.train.total).group > 1
    )
    return family_of(config).grows_by_sums and not varies


def time_on_scores(problem: Problem, config: Config, backend: Backend, grid: Grid) -> dict[str, Any]:
    """Ranks that grow cascades abreast are each timed with other draws, and all wait for the slowest."""
    family, column = family_of(config), Grid(grid.sample_shards, 1, grid.sample_shard)
    is_abreast = isinstance(family.traffic(family.view(problem)), AbreastTraffic)
    whole = open_trainer(problem, config, backend, LoneRank(column, backend, scales_sums=True))
    waves, count = whole.planned_waves, min(TIMED_WAVES, whole.planned_waves)
    timed, scores = {(2 * index + 1) * waves // (2 * count) for index in range(count)}, {}
    for wave in range(waves):
        if wave in timed:
            scores[wave] = backend.download(whole.waves.workspace.batch.pool.scores)
        whole.waves.run(wave)
    del whole

    backend.times_stages = False  # A turn that read the clock would always be the slowest.
    alone = open_trainer(problem, config, backend, LoneRank(grid, backend, scales_sums=True)).waves
    alone.run(0)
    backend.reset_clock()
    seconds = np.zeros((count, grid.candidate_shards if is_abreast else 1))
    for turns, (wave, saved) in zip(seconds, scores.items(), strict=True):
        for turn in range(len(turns)):
            drawn = (wave + turn) % waves
            backend.write(alone.workspace.batch.pool.own_scores, saved)
            alone.plan_ahead(drawn)
            backend.synchronize()
            started = time.perf_counter()
            alone.run(drawn)
            backend.synchronize()
            turns[turn] = time.perf_counter() - started
    calls: Counter[Hashable] = Counter(
        {message: total * waves // seconds.size for message, total in backend.counts().items()}
    )
    return {
        "waves": waves,
        "train_seconds": waves * float(seconds.mean()),
        "wait_seconds": waves * float(seconds.max(axis=1).mean() - seconds.mean()),
        "messages": list_messages(calls),
    }
