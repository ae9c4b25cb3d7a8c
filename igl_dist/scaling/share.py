"""Times one rank's share of a job whose other ranks are not there.

`igl scale` runs this as `python -m igl_dist.scaling.share REQUEST.json`, on the device to be projected.
"""

import json
import math
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends import open_backend
from igl_dist.backends.base import Backend
from igl_dist.config import Config
from igl_dist.config.job import JobOptions
from igl_dist.families import auto_grid, open_trainer
from igl_dist.families.stack.candidates import SURVEY_IMAGES
from igl_dist.job.preparing.prepared import prepare
from igl_dist.job.usage import list_messages
from igl_dist.parallel.failures import describe_failure, exit_status
from igl_dist.parallel.placement import place
from igl_dist.parallel.ranks import Axis, Grid, Item, Message, Ranks, share
from igl_dist.parallel.sharding import parse_grid
from igl_dist.parallel.world import World
from igl_dist.runs import files
from igl_dist.scaling.waiting import waiting_for_delays, waiting_for_draws
from igl_dist.search.batch.contract import KEY_BINS
from igl_dist.search.dealing.contract import HISTOGRAM_WORDS
from igl_dist.search.problem import Problem
from igl_dist.search.records import Progress
from igl_dist.settings.loading import gather

# Larger messages are tables and scores, whose values do not decide how much work is done.
MAX_RESULTS_BYTES = 1 << 16


class LoneRank(Ranks):
    """The last rank of a grid, alone. It counts its messages, and takes the absent ranks to be like itself.

    The model that comes of that is worthless, but the work is the same.
    """

    def __init__(self, grid: Grid, backend: Backend, hosts: int = 1, exchange: str = "auto") -> None:
        self.grid, self.hosts, self.exchange = grid, hosts, exchange
        self._backend = backend
        # For each message, its axis and the time spent on work by then. A GPU's graphs hide that.
        self.trace: list[tuple[Axis, float]] = []

    def _send(self, message: Message) -> None:
        self._backend.count(message)
        if self._backend.name != "cuda":
            stages = self._backend.stage_seconds()
            self.trace.append((message.axis, sum(stages.values()) - stages.get("communication", 0)))

    def allreduce(self, array: Any, axis: Axis) -> None:
        self._send(Message(axis, array.nbytes))
        if axis == "samples" and array.shape == (KEY_BINS + 1,):
            # Without the other shards' keys in the histogram, this one would draw the whole batch by itself.
            array *= self.grid.sample_shards
        elif array.shape[1:] == (HISTOGRAM_WORDS,) or (axis != "world" and array.nbytes <= MAX_RESULTS_BYTES):
            self._fill_in(array, axis)

    def allreduce_joined(self, joined: Any, parts: Sequence[Any], axis: Axis) -> None:
        self._send(Message(axis, joined.nbytes))
        for part in parts:
            self._fill_in(part, axis)

    def reduce_scatter(self, array: Any, axis: Axis) -> None:
        self._send(Message(axis, array.nbytes, "reduce-scatter"))

    def all_to_all(self, sent: Any, received: Any) -> None:
        self._send(Message("world", sent.nbytes, "all-to-all"))
        received[:] = sent[-1]

    def gather(self, item: Item) -> list[Item]:
        return [item] * self.grid.size

    def host_sum(self, values: NDArray[np.int64], axis: Axis) -> NDArray[np.int64]:
        """A stack that surveyed mostly blank images would get other features, and so other work."""
        if values.ndim == 2 and len(values) == SURVEY_IMAGES and values.any():
            return np.resize(values[values.any(axis=1)], values.shape)
        return values

    def _fill_in(self, results: Any, axis: Axis) -> None:
        """Ranks set their own trees' results. Blank ones would spare the commit most of its work."""
        shards = self.grid.along(axis)
        results[: share(len(results), shards - 1, shards).start] = results[-1:]


def time_share(
    data: str, valid: str | None, config: str, job: JobOptions, ranks: int, waves: int, hosts: int = 1
) -> dict[str, Any]:
    """The last rank's time, waiting and messages in the first fit, over at most `waves` waves."""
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
        chosen = auto_grid(prepared.problem, prepared.config, ranks, placement.device, hosts)
        shape, prepared = chosen, prepared if chosen == shape else read(chosen)
    grid = Grid(*shape, ranks - 1)
    timed = time_rank(prepared.problem, prepared.config, backend, grid, hosts, job.exchange)
    setting = {"device": placement.device, "hardware": placement.hardware, "threads": placement.threads}
    return {"format": files.FORMAT, **setting, "shard": f"{shape[0]}x{shape[1]}", **timed}


def time_rank(
    problem: Problem, config: Config, backend: Backend, grid: Grid, hosts: int, exchange: str
) -> dict[str, Any]:
    passes = [
        _run(problem, config, backend, LoneRank(grid, backend, hosts, exchange))
        for _ in range(1 if backend.name == "cuda" else 2)
    ]
    last, pool, messages, _ = passes[-1]
    seconds, stages = fmean(each.last.train_seconds for each in passes), last.stage_seconds
    # Work on the pool is the same on every rank, whatever the batch. So is the search of a dealt batch.
    if any(message.kind == "all-to-all" for message in messages):
        drawers, uneven = grid.size, stages.get("commit", 0) + stages.get("readout", 0)
    else:
        drawers, uneven = (
            grid.sample_shards,
            seconds - stages.get("pool", 0) - stages.get("reference forward", 0),
        )
    for_draws = waiting_for_draws(drawers, last.work.samples / last.wave, pool, max(uneven, 0))
    return {
        "waves": last.wave,
        "train_seconds": seconds,
        "wait_seconds": math.hypot(for_draws, _for_delays(grid, [each.stretches for each in passes])),
        "samples": last.work.samples,
        "stage_seconds": stages,
        "messages": list_messages(messages),
    }


class Pass(NamedTuple):
    last: Progress
    pool: int
    messages: Counter[Any]
    stretches: list[tuple[Axis, float]]  # of work, and the axis of the message that ends each


def _run(problem: Problem, config: Config, backend: Backend, alone: LoneRank) -> Pass:
    """A stack has several stages, each of which warms up and then resets the backend's counts."""
    trainer, stages = open_trainer(problem, config, backend, alone), {}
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
        files.replace(out, files.to_json(time_share(job=job, **request), indent=2))
    except Exception as error:
        print(describe_failure(error), file=sys.stderr)
        return exit_status(error)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
