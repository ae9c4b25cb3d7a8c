"""What it costs to stream data that the GPU may not hold."""

import gc
from collections.abc import Mapping
from dataclasses import replace
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from igl_dist.backends import open_backend
from igl_dist.bench.context import Context
from igl_dist.bench.report import Report
from igl_dist.bench.training import Run, open_data
from igl_dist.config import Config
from igl_dist.search.problem import Problem, Samples

COPIES = 40
MEMORY_SHARE = 2
REPEATS = 3


class Work(NamedTuple):
    data: str
    preset: str | None = None
    options: Mapping[str, Any] = {}


def hurried(pool_waves: int) -> Work:
    """Waves so short that they hardly cover the copy of the next pool."""
    search = {"pool": 48000, "batch": 16384, "final_batch": 16384, "pool_waves": pool_waves}
    return Work("mnist", "mnist-fast", {"search": search, "stop.sweeps": 2})


WORK = {
    "mnist": Work("mnist"),
    "covertype": Work("covertype", options={"data.target": "cover"}),
    "hurried-16": hurried(16),
    "hurried-2": hurried(2),
}


def run(context: Context) -> Report:
    """A data set's training rows, repeated, with the GPU's memory free and capped at half their size."""
    report = Report()
    for name in context.choose(WORK):
        prepared = open_data(context, *WORK[name])
        train, config = prepared.problem.train, prepared.config
        rows = np.tile(train.measurements, (COPIES, 1))
        problem = replace(prepared.problem, train=Samples(rows, np.tile(train.targets, COPIES), 0, len(rows)))
        resident, streamed = (
            [_train(problem, config, limit) for _ in context.seeds(REPEATS)]
            for limit in (None, rows.nbytes // MEMORY_SHARE)
        )
        seconds = [median(spent for spent, _ in runs) for runs in (resident, streamed)]
        row = {
            "work": name,
            "data MB": round(rows.nbytes / 1e6),
            "waves a pool": config.search.pool_waves,
            "resident seconds": round(seconds[0], 4),
            "streamed seconds": round(seconds[1], 4),
            "slow-down": round(seconds[1] / seconds[0], 2),
        }
        report.add("Streaming", row)
        digests = {digest for _, digest in resident + streamed}
        report.checks[f"{name}: streaming gives the same digest"] = len(digests) == 1
    return report


def _train(problem: Problem, config: Config, limit: int | None) -> tuple[float, str]:
    gc.collect()  # The last run's arrays would count against the limit.
    training = Run(problem, config, open_backend("cuda", gpu_memory=limit))
    seconds = training.finish().train_seconds
    training.backend.close()
    return seconds, training.pauses[-1].digest
