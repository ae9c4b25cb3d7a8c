"""Times one rank's share of a job whose other ranks are not there.

`igl scale` runs this as `python -m igl_dist.scaling.share REQUEST.json`, on the device to be projected.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from igl_dist.backends import open_backend
from igl_dist.backends.base import Backend
from igl_dist.config.job import JobOptions
from igl_dist.config.loading import gather
from igl_dist.data.preparation import prepare
from igl_dist.parallel.failures import describe_failure, exit_status
from igl_dist.parallel.placement import place
from igl_dist.parallel.ranks import Axis, Grid, Ranks
from igl_dist.parallel.sharding import choose_grid, parse_grid
from igl_dist.parallel.world import World
from igl_dist.runs import files
from igl_dist.search.trainer import Trainer


class LoneRank(Ranks):
    """Counts the messages that it would send. The model that comes of it is worthless; its time is not."""

    def __init__(self, grid: Grid, backend: Backend) -> None:
        self.grid = grid
        self._backend = backend

    def allreduce(self, array: Any, axis: Axis) -> None:
        self._backend.count((axis, array.nbytes))
        # The absent sample shards are taken to be like this one. Without their keys in the histogram, this
        # rank would draw the whole batch by itself. The INT32 tables do not decide how much work is done.
        if axis == "samples" and array.dtype == np.int64:
            array *= self.grid.sample_shards


def time_share(
    data: str, valid: str | None, config: str, job: JobOptions, ranks: int, waves: int
) -> dict[str, Any]:
    """The last rank's time and messages in the first fit, over at most `waves` waves."""
    placement = place(World(), job)
    backend = open_backend(
        placement.device, threads=placement.threads, gpu=placement.gpu.index if placement.gpu else 0
    )
    settings = gather(config, ["stop.target=none", "stop.patience=none", f"stop.waves={waves}"])

    def read(shape: tuple[int, int]) -> Any:
        return prepare(data, settings, valid=valid, shard=(shape[0] - 1, shape[0]), backend=backend)

    shape = parse_grid(job.shard, ranks)
    prepared = read(shape)
    if job.shard == "auto":
        chosen = choose_grid(prepared.problem, prepared.config, ranks, placement.device)
        shape, prepared = chosen, prepared if chosen == shape else read(chosen)
    trainer = Trainer(prepared.problem, prepared.config, backend, LoneRank(Grid(*shape, ranks - 1), backend))
    *_, last = trainer.run()
    counts: Any = backend.counts()
    return {
        "format": files.FORMAT,
        "device": placement.device,
        "hardware": placement.hardware,
        "threads": placement.threads,
        "shard": f"{shape[0]}x{shape[1]}",
        "waves": last.wave,
        "train_seconds": last.train_seconds,
        "samples": last.work.samples,
        "stage_seconds": last.stage_seconds,
        "messages": [
            {"axis": axis, "bytes": size, "calls": calls} for (axis, size), calls in sorted(counts.items())
        ],
    }


def main(request_file: str) -> int:
    request = json.loads(Path(request_file).read_bytes())
    out, job = Path(request.pop("out")), JobOptions(**request.pop("job"))
    try:
        files.replace(out, files.to_json(time_share(job=job, **request), indent=2))
    except Exception as error:
        print(describe_failure(error), file=sys.stderr)
        return exit_status(error)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
