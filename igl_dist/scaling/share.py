"""Times one rank's share of a job whose other ranks are not there.

`igl scale` runs this as `python -m igl_dist.scaling.share REQUEST.json`, on the device to be projected.
On a CPU it may start several copies, since ranks slow each other through shared memory and cores.
"""

import json
import math
import sys
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from igl_dist.backends import open_backend
from igl_dist.backends.base import Backend
from igl_dist.config import Config
from igl_dist.config.job import JobOptions
from igl_dist.families import auto_grid, family_of, open_trainer
from igl_dist.job.preparing.prepared import prepare
from igl_dist.job.usage import list_messages
from igl_dist.parallel.failures import describe_failure, exit_status
from igl_dist.parallel.joining import join_world
from igl_dist.parallel.placement import place
from igl_dist.parallel.ranks import Axis, Grid
from igl_dist.parallel.sharding import parse_grid
from igl_dist.parallel.world import World
from igl_dist.runs import files
from igl_dist.scaling import cascade_share
from igl_dist.scaling.lone_rank import LoneRank
from igl_dist.scaling.waiting import waiting_for_delays, waiting_for_draws
from igl_dist.search.problem import Problem
from igl_dist.search.records import Progress
from igl_dist.settings.loading import gather


def time_share(
    data: str, valid: str | None, config: str, job: JobOptions, ranks: int, waves: int, hosts: int = 1
) -> dict[str, Any]:
    """The last rank's time, waiting and messages in the first fit, over at most `waves` waves."""
    world = join_world()
    placement = place(world, job)
    backend = open_backend(
        placement.device, threads=placement.threads, gpu=placement.gpu.index if placement.gpu else 0
    )
    settings = gather(config, ["stop.target=none", "stop.patience=none", f"stop.waves={waves}"])

    def read(shape: tuple[int, int]) -> Any:
        return prepare(data, settings, valid=valid, shard=(shape[0] - 1, shape[0]), backend=backend)

    shape = parse_grid(job.shard, ranks)
    prepared = read(shape)
    if job.shard == "auto":
        chosen = auto_grid(prepared.problem, prepared.config, ranks, placement.device, hosts)
        shape, prepared = chosen, prepared if chosen == shape else read(chosen)
    grid = Grid(*shape, ranks - 1)
    timed = time_rank(prepared.problem, prepared.config, backend, grid, hosts, job.exchange, world)
    setting = {"device": placement.device, "hardware": placement.hardware, "threads": placement.threads}
    return {"format": files.FORMAT, **setting, "shard": f"{shape[0]}x{shape[1]}", **timed}


def time_rank(
    problem: Problem, config: Config, backend: Backend, grid: Grid, hosts: int, exchange: str, world: World
) -> dict[str, Any]:
    """Each process of `world` times the same rank, all at once."""
    if cascade_share.serves(problem, config, grid):
        return cascade_share.time_on_scores(problem, config, backend, grid)
    passes: list[Pass] = []
    while len(passes) < (1 if backend.name == "cuda" else 2):
        alone = LoneRank(grid, backend, hosts, exchange, family_of(config).grows_by_sums)
        passes += world.gather(_run(problem, config, backend, alone, world))
    last, pool, messages, _ = passes[-1]
    seconds, stages = fmean(each.last.train_seconds for each in passes), last.stage_seconds
    # Work on the pool is the same on every rank, whatever the batch. So is the search of a dealt batch.
    if any(message.kind == "all-to-all" for message in messages):
        seconds -= stages["communication"]  # The copy that stands in for the parcels is no rank's work.
        drawers, uneven = grid.size, stages.get("commit", 0) + stages.get("readout", 0)
    else:
        drawers, uneven = (
            grid.sample_shards,
            seconds - stages.get("pool", 0) - stages.get("reference forward", 0),
        )
    excess = waiting_for_draws(drawers, last.work.samples / last.wave, pool, 1.0)
    sent: Counter[Hashable] = Counter()
    for message, calls in messages.items():  # Parcels have room for the most that any rank drew.
        size = round(message.bytes * (1 + excess)) if message.kind == "all-to-all" else message.bytes
        sent[message._replace(bytes=size)] += calls
    for_draws = excess * max(uneven, 0)
    return {
        "waves": last.wave,
        "train_seconds": seconds,
        "wait_seconds": math.hypot(for_draws, _for_delays(grid, [each.stretches for each in passes])),
        "samples": last.work.samples,
        "stage_seconds": stages,
        "messages": list_messages(sent),
    }


class Pass(NamedTuple):
    last: Progress
    pool: int
    messages: Counter[Any]
    stretches: list[tuple[Axis, float]]  # of work, and the axis of the message that ends each


def _run(problem: Problem, config: Config, backend: Backend, alone: LoneRank, world: World) -> Pass:
    """A stack has several stages, each of which warms up and then resets the backend's counts."""
    trainer, stages = open_trainer(problem, config, backend, alone), {}
    world.gather(None)
    for last in trainer.run():  # noqa: B007
        stages[id(trainer.waves)] = backend.counts(), len(alone.trace)
    messages: Counter[Any] = Counter()
    stretches: list[tuple[Axis, float]] = []
    for counts, end in stages.values():
        messages += counts
        if trace := alone.trace[end - counts.total() : end]:
            axes, clocks = zip(*trace, strict=True)
            stretches += zip(axes, np.diff([0, *clocks]), strict=True)
    return Pass(last, trainer.waves.workspace.pool_size, messages, stretches)


def _for_delays(grid: Grid, passes: Sequence[Sequence[tuple[Axis, float]]]) -> float:
    if not (count := min(map(len, passes))):
        return 0.0
    seconds = ([seconds for _, seconds in stretches[:count]] for stretches in passes)
    return waiting_for_delays(grid, [axis for axis, _ in passes[0][:count]], *seconds)


def main(request_file: str) -> int:
    request = json.loads(Path(request_file).read_bytes())
    out, job = Path(request.pop("out")), JobOptions(**request.pop("job"))
    try:
        with (world := join_world()).guarded():
            timed = time_share(job=job, **request)
            if world.rank == 0:
                files.replace(out, files.to_json(timed, indent=2))
    except Exception as error:
        print(describe_failure(error), file=sys.stderr)
        return exit_status(error)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
