"""From a request to groups of ranks that have read the data and agree on what to search."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from igl_dist.config import FALLING_METRICS
from igl_dist.config.job import JobOptions
from igl_dist.data.kept import KeptPart, KeptSource
from igl_dist.data.sources import find_parts, open_part, whole
from igl_dist.errors import InputError
from igl_dist.families import open_trainer
from igl_dist.job.display import score_name
from igl_dist.job.plan import Plan, Sources, check_alike
from igl_dist.job.stop_signals import StopSignals
from igl_dist.parallel.placement import place
from igl_dist.parallel.world import World
from igl_dist.runs.sweep_folder import Group, Outline
from igl_dist.search.records import ALGORITHM_VERSION
from igl_dist.settings.loading import Settings, flatten, gather
from igl_dist.sweep.default_space import default_space
from igl_dist.sweep.proposals import load_optuna
from igl_dist.sweep.space import Space, Values, Vary, count_points, read_space
from igl_dist.sweep.worker import Worker

MAX_TRIALS = 100_000


@dataclass(frozen=True)
class Request:
    sources: Sources
    trials: int
    vary: Vary
    ranks_per_trial: int
    config: str | Path | None
    assignments: Sequence[str]
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class Setup:
    worker: Worker
    sources: Sources  # that keep what they have read
    plan: Plan  # of the settings alone, as `igl train` would follow it
    settings: Settings  # of every trial
    space: Space
    fixed: dict[str, Any]  # the settings that came with a default space
    first: Values | None
    by_loss: bool  # whether the sampler follows the validation loss
    outline: Outline
    warnings: list[str]

    @property
    def identity(self) -> dict[str, Any]:
        chosen = flatten({name: value for name, value in self.settings.items() if name != "job"})
        return {
            **self.plan.fingerprint,
            "version of the search": ALGORITHM_VERSION,
            **{"seed": 0} | chosen,
            "--vary": [f"{key}={dimension}" for key, dimension in self.space.items()],
        }


def set_up(world: World, request: Request, signals: StopSignals, cleanup: ExitStack) -> Setup:
    """Collective. Whatever a group does by itself stays inside `together`, so all ranks hear of a failure."""
    size = request.ranks_per_trial
    with world.together():
        check_counts(request.trials, size, world.size)
        settings = gather(request.config, request.assignments, request.settings)
        options, space = JobOptions(**settings.get("job", {})), read_space(request.vary, settings)
        if world.rank == 0:
            load_optuna()
        sources = _kept(request.sources)
    placement = place(world, options)  # for all ranks at once, so that no two groups share a GPU or cores
    placement = replace(placement, transport="none") if size == 1 else placement
    group, fixed, first, by_loss = world.split(size), {}, None, False
    with world.together():
        worker = Worker(world.rank // size, group, placement, placement.open_backend(), options, signals)
    cleanup.enter_context(closing(worker))
    splits = sources.valid is None and "valid" not in sources.train.parts
    with world.together(), group.guarded():
        plan = worker.plan(without_test(sources) if worker.number else sources, settings, fingerprinted=True)
        config = plan.prepared.config
        if not plan.prepared.problem.valid.total and not config.data.folds:
            raise InputError("a sweep judges by validation rows, and there are none; use --valid or --folds")
        if not space:
            pinned = flatten(gather(None, request.assignments, request.settings))
            is_tuned = request.config is not None or config.effort == "high"
            usual = default_space(plan.prepared, pinned, splits, is_tuned)
            space, fixed, first, by_loss = usual.space, usual.fixed, usual.usual, usual.by_loss
    check_alike(world, plan)

    warnings = list(plan.prepared.warnings)
    if (points := count_points(space)) < request.trials:
        warnings.append(f"the options have only {points} combination(s), so later trials repeat them")
    if "seed" in space and splits:
        warnings.append("the seed picks the validation rows too, so trials are judged on different rows")
    if config.stop.max_seconds or "stop.max_seconds" in space:
        warnings.append("the clock stops trials, so a repeat of this sweep may differ")
    metric = config.metric or score_name(plan.prepared.problem)
    starts = range(0, world.size, size)
    groups = [Group(list(range(start, start + size)), world.hosts[start : start + size]) for start in starts]
    outline = Outline(
        sources.name,
        metric,
        metric in FALLING_METRICS,
        list(space),
        request.trials,
        groups,
        config.model.max_bytes,
    )
    settings = gather(None, (), flatten(settings) | fixed)
    return Setup(worker, sources, plan, settings, space, fixed, first, by_loss, outline, warnings)


def check_counts(trials: int, ranks_per_trial: int, ranks: int) -> None:
    if type(trials) is not int or not 1 <= trials <= MAX_TRIALS:
        raise InputError(f"--trials takes a whole number from 1 to {MAX_TRIALS:,}, not {trials!r:.80}")
    if type(ranks_per_trial) is not int or ranks_per_trial < 1 or ranks % ranks_per_trial:
        raise InputError(
            f"--ranks-per-trial {ranks_per_trial!r:.80} does not divide the job's {ranks} rank(s)"
        )


def compile_once(world: World, setup: Setup) -> None:
    """Collective. One rank of each host fills the caches. The ranks of a larger group take turns anyway."""
    if setup.worker.group.size == 1 and world.size > 1:
        prepared = setup.plan.prepared
        with world.taking_turns(), setup.worker.signals.compiling(), suppress(InputError):
            if world.local_rank == 0 and world.local_size > 1:
                open_trainer(prepared.problem, prepared.config, setup.worker.backend)


def without_test(sources: Sources) -> Sources:
    parts = {name: part for name, part in sources.train.parts.items() if name != "test"}
    return Sources(KeptSource(sources.name, parts), None, sources.valid)


def _kept(sources: Sources) -> Sources:
    def alone(source: Any, wanted: str) -> KeptSource | None:
        if source is None:
            return None
        return KeptSource(wanted, {wanted: KeptPart(whole(source, wanted), open_part)})

    parts = {name: KeptPart(part, open_part) for name, part in find_parts(sources.train).items()}
    return Sources(
        KeptSource(sources.name, parts), alone(sources.test, "test"), alone(sources.valid, "valid")
    )
