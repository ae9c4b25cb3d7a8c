"""A group of ranks, which trains one trial after another on the data that it has read."""

import gc
import shutil
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from igl_dist.backends.base import Backend
from igl_dist.config.job import JobOptions
from igl_dist.errors import InputError, TrainingStopped
from igl_dist.job import connect_ranks
from igl_dist.job.callbacks import Callback, CallingRecorder
from igl_dist.job.display import Display
from igl_dist.job.fits import LAST_REASONS
from igl_dist.job.plan import Plan, Sources, make_plan
from igl_dist.job.resuming import identify
from igl_dist.job.stop_signals import StopSignals
from igl_dist.job.usage import RankUsage
from igl_dist.parallel.failures import Failure
from igl_dist.parallel.mail import Mail
from igl_dist.parallel.placement import Placement
from igl_dist.parallel.ranks import Grid, Ranks
from igl_dist.parallel.watchdog import Watchdog
from igl_dist.parallel.world import World
from igl_dist.runs.sweep_folder import Trial, trial_folder
from igl_dist.settings.loading import Settings
from igl_dist.sweep.dispatch import Free, Gone, Order
from igl_dist.sweep.lanes import Lanes
from igl_dist.sweep.pruning import Bar
from igl_dist.sweep.space import with_values
from igl_dist.sweep.trial import TrialSession, trial_run_folder


@dataclass(frozen=True)
class Shared:
    """What all trials have in common."""

    out: Path
    sources: Sources  # without test data
    settings: Settings
    callbacks: list[Callback]
    lanes: Lanes


@dataclass
class Worker:
    """Every method is collective within the group."""

    number: int
    group: World
    placement: Placement
    backend: Backend
    options: JobOptions
    signals: StopSignals
    lane: int = 0
    _links: dict[Grid, Ranks] = field(default_factory=dict)

    def plan(self, sources: Sources, settings: Settings, fingerprinted: bool = False) -> Plan:
        return make_plan(
            self.group, sources, settings, self.options, self.placement, self.backend, fingerprinted
        )

    def work(self, shared: Shared, inbox: Mail, orders: Mail) -> None:
        """Until every lane is sent home, or a signal stops it."""
        lanes = shared.lanes

        def work_beside(lane: int) -> None:
            lanes.warm.wait()
            replace(self, lane=lane, _links={})._work_in_lane(shared, inbox, orders)

        try:
            with lanes.switching_quickly(), ThreadPoolExecutor(lanes.count, "igl-lane") as threads:
                others = [threads.submit(work_beside, lane) for lane in range(1, lanes.count)]
                try:
                    self._work_in_lane(shared, inbox, orders)
                finally:
                    lanes.warm.set()
            for other in others:
                other.result()
        finally:
            gc.unfreeze()

    def _work_in_lane(self, shared: Shared, inbox: Mail, orders: Mail) -> None:
        leads, was_sent_home = self.group.rank == 0, False
        saved: Future[None] | None = None
        try:
            if self.lane:  # A backend's stream is current in the thread that opened it.
                self.backend = self.placement.open_backend()
            self.backend.turn = shared.lanes.device
            # The host packs and writes one trial's model while the device trains the next.
            with ThreadPoolExecutor(1, "igl-saving") as saver, suppress(TrainingStopped):
                while (order := self._next_order(inbox, orders)).trial:
                    conclude = self._train(shared, order.trial, order.bar)
                    if not shared.lanes.warm.is_set():
                        gc.freeze()  # so that later collections do not search the libraries' objects
                        shared.lanes.warm.set()
                    if saved:
                        saved.result()
                    saved = saver.submit(_report, conclude, inbox if leads else None)
                was_sent_home = True
            if saved:
                saved.result()
        finally:
            if leads:
                inbox.send(Gone(was_sent_home), 0)

    def close(self) -> None:
        self.backend.close()
        for ranks in self._links.values():
            ranks.close()
        self.group.close()

    def _next_order(self, inbox: Mail, orders: Mail) -> Order:
        order = Order(None)
        with self.group.together():
            if self.group.rank == 0:
                inbox.send(Free(self.number), 0)
                order = orders.receive()
        everyone = self.group.gather((order, self.signals.was_received))
        if everyone[0][0].trial and any(is_stopping for _, is_stopping in everyone):
            raise TrainingStopped
        return everyone[0][0]

    def _train(self, shared: Shared, trial: Trial, bar: Bar | None) -> Callable[[], Trial]:
        """What it returns writes the rest of the run folder, and tells how the trial ended."""
        lanes, cause = shared.lanes, None
        # Other lanes' trials take memory, so only a failure without them is the trial's own.
        for room in (lanes.seats[self.lane], lanes.alone())[: lanes.count]:
            with room:
                outcome = self._attempt(shared, trial, bar)
                gc.collect()  # A trainer's buffers hang in cycles, and the next one needs their room.
            if not isinstance(outcome, str):
                return outcome
            cause = outcome
        return partial(replace, trial, state="failed", error=cause)

    def _attempt(self, shared: Shared, trial: Trial, bar: Bar | None) -> Callable[[], Trial] | str:
        """Or the cause of its failure."""
        writing = ExitStack()
        try:
            with ExitStack() as cleanup, self.group.guarded():
                session = self._open_session(shared, trial, cleanup, writing)
                session.bar = bar
                session.run([])
        except BaseException as error:
            writing.__exit__(type(error), error, None)
            if isinstance(error, TrainingStopped) or not isinstance(error, Exception):
                raise
            self.backend.close()  # A broken device raises here, instead of failing every trial that is left.
            return _cause(error)
        return partial(_conclude, trial, session, writing)

    def _open_session(
        self, shared: Shared, trial: Trial, cleanup: ExitStack, writing: ExitStack
    ) -> TrialSession:
        group, display, recorder = self.group, Display(quiet=True), None
        watchdog = cleanup.enter_context(Watchdog(group, self.options.stall_seconds))
        path = trial_folder(shared.out, trial.number)
        with group.together():
            settings = with_values(shared.settings, trial.values)
            if group.rank == 0 and path.exists():
                shutil.rmtree(path)  # of an attempt that was cut short
        with watchdog.during("encoding the data"), shared.lanes.data:
            plan = self.plan(shared.sources, settings)
        plan.prepared.reading = shared.lanes.data
        if plan.grid not in self._links:
            self._links[plan.grid] = connect_ranks(
                group, self.placement, plan.grid, self.backend, watchdog, []
            )
        ranks, start = self._links[plan.grid], identify(settings, plan.prepared.config, plan.fingerprint)
        watchdog.device_is_waiting = ranks.device_is_waiting
        usage = cleanup.enter_context(closing(RankUsage(group, self.placement, self.backend, ranks)))
        if group.rank == 0:
            folder = writing.enter_context(closing(trial_run_folder(path)))
            callbacks: list[Callback] = [partial(_tell, own, trial.number) for own in shared.callbacks]
            recorder = CallingRecorder(callbacks, folder, None, start, plan.prepared, display)
            writing.callback(recorder.close)
            writing.push(partial(_end_heartbeat, recorder))
        return TrialSession(
            group, self.placement, plan, self.backend, ranks, usage, watchdog, self.signals, display,
            recorder, start, has_callbacks=group.gather(bool(shared.callbacks))[0],
        )  # fmt: skip


def _tell(callback: Callback, number: int, record: dict[str, Any]) -> object:
    return callback(record | {"trial": number})


def _end_heartbeat(recorder: CallingRecorder, _: object, error: BaseException | None, __: object) -> None:
    if error:
        recorder.fail(str(error) or type(error).__name__)


def _report(conclude: Callable[[], Trial], inbox: Mail | None) -> None:
    if inbox:
        inbox.send(conclude(), 0)


def _conclude(trial: Trial, session: TrialSession, writing: ExitStack) -> Trial:
    assert session.save is not None
    try:
        with writing:
            summary = session.save()
        metric = summary.get("metric")
        if summary.get(f"valid_{metric}") is None:
            raise InputError(f"its validation rows give no {metric or 'score'}")
    except Exception as error:
        return replace(trial, state="failed", error=_cause(error))
    return replace(
        trial,
        state="pruned" if summary["stop_reason"] in LAST_REASONS else "finished",
        score=summary[f"valid_{metric}"],
        packed_bytes=summary["packed_bytes"],
        seconds=round(summary["train_seconds"], 4),
        digest=summary["digest"],
        evidence={"curve": session.curve, "loss": session.loss},
    )


def _cause(error: Exception) -> str:
    """One line, for a table."""
    return Failure.of(error).cause.partition("\n")[0]
