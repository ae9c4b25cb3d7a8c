"""`mpirun -n N python -m tests.job.gpu_grids FOLDER` trains on every grid of GPU ranks, a run folder each."""

import sys
from pathlib import Path

from igl_dist.job import train
from igl_dist.parallel.joining import join_world
from tests.job.processes import SETTINGS

DATA = "synthetic:1013x5"
# A handful of waves: a call between NCCL ranks that share a GPU takes milliseconds.
SMALL = SETTINGS | {
    "model.scale": 3,
    "model.trees": 5,
    "search.batch": 600,
    "search.final_batch": 600,
    "stop.sweeps": 2,
}
ON_GPU = {"job.device": "cuda", "job.share_gpu": True}
LAYERED = {"model.topology": "layered", "search.evaluator": "direct", "direct.rewirings": 5, "stop.waves": 3}
CONV = {"model.topology": "conv", "search.readout_rounds": 1, "stop.waves": 3}
ABREAST = {
    "model.topology": "cascade",
    "model.scale": 1,
    "cascade.abreast": 3,
    "cascade.levels": 2,
    "stop.waves": 3,
}
STACK = {
    "stack.trees": 3,
    "stack.judges": 3,
    "augment.copies": 2,
    "search.readout_rounds": 1,
    "stop.waves": 3,
}
OTHER_MODELS = {"layered": LAYERED, "conv": CONV, "abreast": ABREAST, "stack": STACK}


def data_of(name):
    return "digits" if name in ("conv", "stack") else DATA


def jobs(ranks):
    """By name, the options that each job adds to SMALL and ON_GPU."""
    grids = [f"{samples}x{ranks // samples}" for samples in range(1, ranks + 1) if ranks % samples == 0]
    return {
        **{grid: {"job.shard": grid, "job.exchange": "tables"} for grid in grids},
        "dealt": {"job.shard": grids[1], "job.exchange": "batch"},
        "through-mpi": {"job.shard": grids[-1], "job.exchange": "tables", "job.transport": "mpi"},
        **{name: {"job.shard": grids[1], **options} for name, options in OTHER_MODELS.items()},
    }


if __name__ == "__main__":
    for name, options in jobs(join_world().size).items():
        train(data_of(name), Path(sys.argv[1]) / name, settings=SMALL | ON_GPU | options)
