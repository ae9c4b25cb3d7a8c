"""A sweep from its request to its winner, on one rank or on many."""

import json
import threading
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from igl_dist.errors import InputError, TrainingStopped
from igl_dist.families import family_of
from igl_dist.inference.predictor import Predictor
from igl_dist.job import stall_seconds, start_dashboard
from igl_dist.job.callbacks import Callback, checked
from igl_dist.job.display import Display
from igl_dist.job.plan import Sources
from igl_dist.job.stop_signals import StopSignals
from igl_dist.parallel.failures import shared
from igl_dist.parallel.joining import joined
from igl_dist.parallel.mail import Mail
from igl_dist.parallel.world import World
from igl_dist.runs import files
from igl_dist.runs.sweep_folder import BEST, SweepWriter, Trial, is_sweep, ranked
from igl_dist.sweep.dispatch import Dispatcher
from igl_dist.sweep.lanes import Lanes, count_lanes
from igl_dist.sweep.proposals import Proposer
from igl_dist.sweep.report import Outcome, describe_space, gather_outcome
from igl_dist.sweep.setting_up import Request, Setup, compile_once, set_up, without_test
from igl_dist.sweep.space import Vary, with_values
from igl_dist.sweep.worker import Shared
from igl_dist.wording import counted

# After an interrupt, for the trials that had ended to be written down.
PARTING_SECONDS = 10.0


def sweep(
    data: Any,
    out: str | Path,
    trials: int,
    *,
    vary: Vary = None,
    ranks_per_trial: int = 1,
    test: Any = None,
    valid: Any = None,
    config: str | Path | None = None,
    assignments: Sequence[str] = (),
    settings: Mapping[str, Any] = {},
    dashboard: bool = False,
    quiet: bool = False,
    callbacks: Iterable[Callback] | None = None,
    comm: Any = None,
) -> Outcome:
    """Train `trials` models on `data`, write the folder `out`, and return the best, the front and all trials.

    `vary` is such as {"model.depth": [2, 3], "loss.strength": "0.02..0.3"}; without it, the space follows
    the data. A sweep that `out` holds is continued. The other arguments and the errors are as for `train`.
    """
    request = Request(
        Sources(data, test, valid), trials, vary, ranks_per_trial, config, assignments, settings
    )
    display, path, folder = Display(quiet), Path(out), None
    with (
        StopSignals() as signals,
        joined(comm, stall_seconds(config, assignments, settings)) as world,
        ExitStack() as cleanup,
        world.guarded(),
    ):
        display.quiet |= world.rank > 0
        with world.together():
            listeners = checked(callbacks)
        setup = set_up(world, request, signals, cleanup)
        inbox, orders = (cleanup.enter_context(closing(Mail(world))) for _ in range(2))
        with world.together():
            if world.rank == 0:
                folder = SweepWriter(path, setup.outline, setup.identity)
                cleanup.push(partial(_close, world, folder))
                world.on_abort = partial(folder.close, "failed")
        with world.together():
            if setup.worker.group.rank == 0 and not is_sweep(path):
                raise InputError(f"{path} is not on a file system that this host shares with rank 0's")
        if folder and dashboard:
            start_dashboard(path, display, setup.warnings, cleanup)
        display.say(_describe(world, setup))
        if folder and folder.trials:
            display.say(f"Continuing after {counted(len(folder.trials), 'trial')}.")
        with display.if_slow(family_of(setup.plan.prepared.config).opening):
            compile_once(world, setup)

        worker, group = setup.worker, setup.worker.group
        lanes = Lanes(count_lanes(setup.plan.prepared, worker.placement, group.size, bool(listeners)))
        all_lanes = sum(world.gather(lanes.count if group.rank == 0 else 0))
        with world.together():
            dispatching = folder and _dispatch(folder, setup, all_lanes, inbox, orders, display, cleanup)
            worker.work(
                Shared(path, without_test(setup.sources), setup.settings, listeners, lanes), inbox, orders
            )
            if dispatching:
                dispatching.result()
        ended = world.gather(folder and [folder.trials[number] for number in sorted(folder.trials)])[0]
        return _conclude(world, setup, path, [trial for trial in ended or () if trial.state != "running"])


def preview(
    data: Any,
    trials: int,
    *,
    vary: Vary = None,
    ranks_per_trial: int = 1,
    test: Any = None,
    valid: Any = None,
    config: str | Path | None = None,
    assignments: Sequence[str] = (),
    settings: Mapping[str, Any] = {},
) -> str:
    """`--dry-run`: how `sweep` would read the data, where it would run, and what it would search."""
    request = Request(
        Sources(data, test, valid), trials, vary, ranks_per_trial, config, assignments, settings
    )
    with (
        joined(None, stall_seconds(config, assignments, settings)) as world,
        ExitStack() as cleanup,
        world.guarded(),
    ):
        setup = set_up(world, request, StopSignals(), cleanup)
        return f"{setup.plan.prepared.describe()}\n{_describe(world, setup)}"


def _describe(world: World, setup: Setup) -> str:
    placement, size = setup.worker.placement, setup.worker.group.size
    groups = f", {counted(world.size // size, 'group')} of {counted(size, 'rank')}" * (world.size > 1)
    reason = f". No GPU is used: {placement.reason}" if placement.reason else ""
    lines = [f"Device: {placement.device} ({placement.hardware}){groups}{reason}"]
    lines += [f"Warning: {warning}" for warning in setup.warnings]
    lines += [describe_space(setup.space, setup.fixed)]
    return "\n".join(
        [*lines, f"{counted(setup.outline.trials, 'trial')}, judged by validation {setup.outline.metric}."]
    )


def _dispatch(
    folder: SweepWriter,
    setup: Setup,
    lanes: int,
    inbox: Mail,
    orders: Mail,
    display: Display,
    cleanup: ExitStack,
) -> Future[None]:
    config, done = setup.plan.prepared.config, Future[None]()
    proposer = Proposer(setup.space, config.seed, setup.outline.lower_is_better, setup.first, setup.by_loss)
    # A pruned trial has no folds, and so no score that the others' could be compared with.
    dispatcher = Dispatcher(folder, proposer, not config.data.folds, lanes, inbox, orders, display)

    def run() -> None:
        try:
            dispatcher.run()
            done.set_result(None)
        except BaseException as error:
            dispatcher.dismiss()
            done.set_exception(error)

    thread = threading.Thread(target=run, name="igl-dispatch", daemon=True)
    thread.start()
    cleanup.callback(thread.join, PARTING_SECONDS)
    return done


def _conclude(world: World, setup: Setup, path: Path, trials: list[Trial]) -> Outcome:
    """Collective. Only now, and only the winner, meets the test data."""
    outline, summary = setup.outline, {}
    if len(trials) < outline.trials:
        raise shared(
            TrainingStopped(
                f"Stopped by a signal, after {len(trials)} of {counted(outline.trials, 'trial')}. "
                "To continue, repeat the command."
            )
        )
    if not (leaders := ranked(trials, outline.lower_is_better)):
        raise shared(InputError(f"every trial failed; the first: {trials[0].error}"))
    worker = setup.worker
    with world.together(), worker.group.guarded():
        if worker.number == 0:
            prepared = worker.plan(setup.sources, with_values(setup.settings, leaders[0].values)).prepared
    with world.together():
        if world.rank == 0:
            device = "cuda" if worker.placement.gpu else "cpu"
            summary = json.loads((path / BEST / files.SUMMARY).read_bytes())
            summary |= prepared.test_metrics(Predictor.load(path / BEST), device)
            files.replace(path / BEST / files.SUMMARY, files.to_json(summary, indent=2))
    return gather_outcome(trials, outline, world.gather(summary)[0])


def _close(world: World, folder: SweepWriter, _: object, error: BaseException | None, __: object) -> None:
    world.on_abort = None
    if error is None or isinstance(error, TrainingStopped | KeyboardInterrupt):
        folder.close("stopped" if error else "finished")
    else:
        folder.close("failed", str(error))
