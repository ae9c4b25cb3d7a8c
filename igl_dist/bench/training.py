"""Training runs for the benchmarks: the loop that `igl train` runs, in this process and with no folder."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from igl_dist.backends import open_backend
from igl_dist.backends.base import Backend
from igl_dist.bench.context import Context, Unavailable
from igl_dist.bench.gpu import MemoryPeak
from igl_dist.bench.report import Report, Row, spread
from igl_dist.config import Config
from igl_dist.families import family_of, open_trainer
from igl_dist.families.forest.search import ForestSearch
from igl_dist.inference.predictor import Predictor
from igl_dist.job.fits import combined, kept_model, run_fits
from igl_dist.job.preparing.prepared import Prepared, prepare
from igl_dist.search.problem import Problem, Samples
from igl_dist.search.records import Progress, Result
from igl_dist.search.trainer import digest_of
from igl_dist.settings.loading import changed, flatten

SEEDS = 3
# As much as the NumPy reference does in seconds.
CHECK_WAVES, CHECK_WAVE_SIZE, CHECK_SAMPLES = 3, 8, 384
GPU_FOREST_CHECK_WAVE_SIZE = 128  # Only wide waves take the path in seedlings.cuh.
SHARED_CHECK_WAVE_SIZE, SHARED_CHECK_SAMPLES = 2, 96  # A shared tree runs at every position.
CHECK_SHARED_TREES = 8
EXACT = "a short run gives the reference backend's digest"


def shown(config: Config) -> dict[str, Any]:
    """The options that differ from their declared defaults."""
    return flatten(config.model_dump(mode="json", exclude_defaults=True, exclude={"job"}))


class Run:
    """One fit. Building it uploads, compiles and warms up."""

    def __init__(self, problem: Problem, config: Config, backend: Backend) -> None:
        self._memory = MemoryPeak() if backend.name == "cuda" else None
        self.config, self.backend = config, backend
        self.trainer = open_trainer(problem, config, backend)
        self.pauses: list[Progress] = []
        self._untrained = self.trainer.waves.state()
        self._begin_loop()

    def _begin_loop(self) -> None:
        """A stack runs one loop after another. Each allocates everything before its first wave."""
        self.peak_bytes = self._memory.peak_bytes() if self._memory else None
        self._schedule = self.trainer.waves.schedule
        self._earlier_waves = self.pauses[-1].wave if self.pauses else 0

    def train(self) -> Iterator[Progress]:
        for progress in self.trainer.run():
            if self.trainer.waves.schedule is not self._schedule:
                self._begin_loop()
            self.pauses.append(progress)
            yield progress

    def is_scheduled(self, latest: Progress) -> bool:
        """Whether every run pauses here. The loop also pauses by the clock."""
        wave = latest.wave - self._earlier_waves
        return latest.wave == latest.planned_waves or wave == self._schedule.next_validation(wave - 1)

    @property
    def can_rehearse(self) -> bool:
        return not self._earlier_waves

    def finish(self) -> Result:
        for _ in self.train():
            pass
        return self.trainer.result()

    def rehearse(self) -> Iterator[None]:
        """Run the same waves again from the start, without validation. Yields where training paused."""
        if not self.can_rehearse:
            raise Unavailable("it replays one loop of waves, and a stack has two")
        loop, done = self.trainer.waves, 0
        loop.restore(self._untrained)
        for pause in self.pauses:
            for wave in range(done, pause.wave):
                loop.run(wave)
            loop.plan_ahead(pause.wave)
            self.backend.synchronize()
            done = pause.wave
            yield


@dataclass(frozen=True)
class Outcome:
    score: float | None  # accuracy or R2: on the test data, or under `--validation` on the held-out rows
    train_seconds: float
    nodes: int
    packed_bytes: int
    peak_bytes: int | None
    result: Result  # of the first fit


def all_fits(context: Context, prepared: Prepared, first: Run) -> tuple[Result, ...]:
    """`first` to its end, and the fit on all rows if `igl train` would do one."""
    if context.validation:
        return (first.finish(),)

    def finish(problem: Problem, config: Config) -> Result:
        return (first if problem is prepared.problem else Run(problem, config, context.backend())).finish()

    return run_fits(prepared, finish, first.config)


def train_model(context: Context, prepared: Prepared) -> Predictor:
    first = Run(prepared.problem, prepared.config, context.backend())
    return kept_model(prepared, all_fits(context, prepared, first))


def fit(context: Context, prepared: Prepared, run: Run) -> Outcome:
    """Finish `run` and do the rest of what `igl train` does: any second fit, pruning, and the test."""
    results = all_fits(context, prepared, run)
    first, model = results[0], kept_model(prepared, results)
    seconds = combined(results).train_seconds + prepared.copying_seconds
    if context.validation:
        score = first.validation.score if first.validation else None
    else:
        score = next(iter(prepared.test_metrics(model, context.device).values()), None)
    return Outcome(score, seconds, model.network.graph.nodes, model.packed_bytes, run.peak_bytes, first)


def fit_seeds(context: Context, prepared: Prepared, problem: Problem, config: Config) -> list[Outcome]:
    """On one split of the data. `config` may not differ from the prepared one in the data or its encoding."""
    configs = (changed(config, {"seed": seed}) for seed in context.seeds(SEEDS))
    return [fit(context, prepared, Run(problem, seeded, context.backend())) for seeded in configs]


def summarise(context: Context, outcomes: Sequence[Outcome], task: str = "classify") -> Row:
    data = "validation" if context.validation else "test"
    scores = [percent(outcome.score) if task == "classify" else outcome.score for outcome in outcomes]
    return {
        f"{data} {'accuracy %' if task == 'classify' else 'R2'}": spread(scores),
        "train seconds": spread(outcome.train_seconds for outcome in outcomes),
    }


def evaluation_rate(outcomes: Sequence[Outcome]) -> Row:
    fits = (outcome.result for outcome in outcomes)
    rates = (
        (fit.work.tabulated_evaluations + fit.work.direct_evaluations) / fit.train_seconds for fit in fits
    )
    return {"evaluations a second": spread(rates)["median"]}


def megabytes(peaks: Iterable[int | None]) -> float | None:
    return max((peak / 1e6 for peak in peaks if peak is not None), default=None)


def open_data(context: Context, name: str, preset: str | None, options: Mapping[str, Any] = {}) -> Prepared:
    return prepare(context.source(name), context.settings(preset, options))


def first_rows(samples: Samples, rows: int) -> Samples:
    return Samples(samples.measurements[:rows], samples.targets[:rows], 0, min(rows, samples.total))


def percent(share: float | None) -> float | None:
    return None if share is None else round(100 * share, 4)


def check_exact(context: Context, report: Report, name: str, problem: Problem, config: Config) -> None:
    """Put the config of the runs called `name` in the report, with its check against the reference."""
    report.checks[f"{name}: {EXACT}"] = matches_reference(problem, config, context.backend())
    report.details[name] = {"config": shown(config)}


def matches_reference(problem: Problem, config: Config, backend: Backend) -> bool:
    """Whether a few waves give the NumPy reference's digest.

    The trees and their search keep their shape, so the same kernels run, on fewer trees and samples.
    """
    family = family_of(config)
    stacked = config.model.topology == "stack"
    shared = family.slides or stacked
    rows = min(problem.train.total, SHARED_CHECK_SAMPLES if shared else CHECK_SAMPLES)
    small = replace(problem, train=first_rows(problem.train, rows), valid=first_rows(problem.valid, 0))
    widest = SHARED_CHECK_WAVE_SIZE if shared else CHECK_WAVE_SIZE
    if backend.name == "cuda" and not stacked and family.search is ForestSearch:
        widest = GPU_FOREST_CHECK_WAVE_SIZE
    wave = min(config.search.wave, widest)
    sizes: dict[str, Any] = {
        "model.trees": min(config.model.trees, 2 * wave),
        "search": {"wave": wave, "pool": rows, "batch": rows // 2 + 1, "final_batch": rows // 2 + 1},
        "stop": {"waves": CHECK_WAVES, "sweeps": CHECK_WAVES, "max_seconds": None},
    }
    if stacked:  # One wave of judges, so that the forest on top has the others.
        sizes |= {
            "stack": {"trees": CHECK_SHARED_TREES, "candidates": 2, "judges": wave},
            "augment.copies": 3,
        }
    short = changed(config, sizes)
    digests = []
    for candidate in (backend, open_backend("reference")):
        run = Run(small, short, candidate)
        run.finish()
        digests.append(digest_of(run.trainer.state().arrays))
    return digests[0] == digests[1]
