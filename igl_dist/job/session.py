"""One rank's way through a job, from its first wave to the summary."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, partial
from typing import Any

from igl_dist.backends.base import Backend
from igl_dist.config import Config
from igl_dist.errors import JobError, TrainingStopped
from igl_dist.families import family_of, open_trainer
from igl_dist.inference.predictor import Predictor
from igl_dist.job.callbacks import CallingRecorder
from igl_dist.job.display import Display, score_name
from igl_dist.job.fits import (
    BY_CALLBACK,
    combined,
    kept_model,
    last_whole,
    most_fits,
    overall,
    repeatable,
    run_fits,
)
from igl_dist.job.plan import Plan
from igl_dist.job.recorder import Recorder
from igl_dist.job.stop_signals import STOP_REASON, StopSignals
from igl_dist.job.usage import Figures, RankUsage
from igl_dist.job.verdict import model_doubts, validation_scores
from igl_dist.parallel.failures import shared
from igl_dist.parallel.placement import Placement, installed_versions
from igl_dist.parallel.ranks import Ranks
from igl_dist.parallel.watchdog import Watchdog
from igl_dist.parallel.world import World
from igl_dist.runs import files
from igl_dist.runs.checkpoint import Checkpoint, SavedFit
from igl_dist.search.problem import Problem
from igl_dist.search.records import Progress, Result
from igl_dist.search.trainer import Training

Summary = dict[str, Any]


@cache
def _version() -> str:
    return installed_versions(["igl-dist"]).get("igl-dist", "unknown")  # in a source tree


@dataclass
class Session:
    world: World
    placement: Placement
    plan: Plan
    backend: Backend
    ranks: Ranks
    usage: RankUsage
    watchdog: Watchdog
    signals: StopSignals
    display: Display
    recorder: CallingRecorder | None  # on rank 0
    start: Checkpoint
    has_callbacks: bool = False  # on rank 0; every rank knows
    _results: list[Result] = field(default_factory=list)
    _fits: tuple[SavedFit, ...] = ()
    _stage_seconds: dict[str, float] = field(default_factory=dict)
    _fold: int | None = None  # that the present fit leaves out
    _opens_fold: bool = False
    _first_planned: int = 0

    def run(self, warnings: Sequence[str]) -> Summary:
        """Collective. The run folder is made once nothing is left that bad input could fail."""
        prepared = self.plan.prepared
        self._stage_seconds = self.start.stage_seconds
        warnings = [*prepared.warnings, *warnings]
        self.display.say(prepared.summary)
        for warning in warnings:  # Now, since a wrong target should not wait for the compiler.
            self.display.say(f"Warning: {warning}")
        results = run_fits(prepared, partial(self._fit, warnings), on_fold=self._enter_fold)
        self._results = list(results)  # now with the folds' scores
        if (last := last_whole(results)) is not results[0] and last.stop_reason == "time":
            self.display.say("The time ran out in the second fit, so the model is the first fit's.")
        return self._finish()

    def _enter_fold(self, fold: int | None) -> None:
        self._fold, self._opens_fold = fold, fold is not None
        if fold is not None:
            self.display.say(f"Fold {fold + 1} of {self.plan.prepared.config.data.folds}.")

    def _later_waves(self) -> int:
        """At most those of the fits still to come, so that a run with folds never seems to go backwards."""
        prepared = self.plan.prepared
        if not prepared.config.data.folds or (self._results and self._fold is None):
            return 0
        return (most_fits(prepared) - len(self._results) - 1) * self._first_planned

    def _begin(self, warnings: Sequence[str], problem: Problem, config: Config) -> Training:
        saved, done = self.start.fits[len(self._results) :], sum(result.waves for result in self._results)
        if self._results and not self._opens_fold:
            follows_folds = self._fold is None and len(self._results) > 1
            self.display.say(
                "Fitting again, on " + ("all rows." if follows_folds else "the validation rows too.")
            )
        with (
            self.display.if_slow(family_of(config).opening),
            self.watchdog.during("compiling kernels"),
            self.world.taking_turns(),
            self.signals.compiling(),
        ):
            trainer = open_trainer(
                problem, config, self.backend, self.ranks, saved[0].state if saved else None
            )
        self._first_planned = self._first_planned or trainer.planned_waves
        with self.world.together():
            if self.recorder and self._results:
                planned = done + trainer.planned_waves + self._later_waves()
                self.recorder.begin_fit(done + 1, planned, self._fold if self._opens_fold else None)
            elif self.recorder:
                self.recorder.begin(self._header(trainer), warnings, trainer.best_network())
        self._opens_fold = False
        return trainer

    def _fit(self, warnings: Sequence[str], problem: Problem, config: Config) -> Result:
        trainer = self._begin(warnings, problem, config)
        recorder, earlier_fits, earlier_stages = self.recorder, self._fits, self._stage_seconds

        def saved_fits(progress: Progress) -> tuple[SavedFit, ...]:
            return (*earlier_fits, SavedFit(progress.wave, progress.waves_per_sweep, trainer.state()))

        self.signals.forward_to(trainer.stop)
        self.usage.begin_fit()
        try:
            with self.watchdog.during("training", patient=False):
                for progress in trainer.run():
                    total = overall(progress, self._results, earlier_stages, self._later_waves())
                    if self._fold is not None:  # The run's validation records are those of its own model.
                        total = replace(total, validation=None, improved=False)
                    figures = self._measure(progress)
                    if recorder:
                        with self.watchdog.during("writing the run folder", patient=False):
                            self.display.show(
                                progress, config.metric or score_name(problem), config.stop.max_seconds
                            )
                            due = recorder.checkpoint_is_due
                            recorder.record(total, figures, force=due)
                            if due:
                                recorder.save_checkpoint(saved_fits(progress), total.stage_seconds)
                            if not self._results:
                                recorder.refresh_model(
                                    lambda: self.plan.prepared.model(trainer.best_network()),
                                    validated=problem.valid.total > 0,
                                )
                    if reason := self._reason_to_end(progress):
                        trainer.end(reason)
        finally:
            self.display.end_fit()
        self._fits, self._stage_seconds = saved_fits(progress), total.stage_seconds
        self._results.append(trainer.result())
        self.signals.forward_to(lambda _: None)
        if recorder:
            with self.watchdog.during("writing the run folder"):
                recorder.record(total, figures, force=True)
                recorder.save_checkpoint(self._fits, self._stage_seconds)
        return self._results[-1]

    def _reason_to_end(self, progress: Progress) -> str | None:
        """Collective. A later fit that is complete is kept, and any after it ends at its first pause."""
        if not self.has_callbacks or (self._results and progress.wave >= progress.planned_waves):
            return None
        is_asked = bool(self.recorder and self.recorder.is_asked_to_stop)
        return BY_CALLBACK if self.world.gather(is_asked)[0] else None

    def _measure(self, progress: Progress) -> list[Figures]:
        started = time.perf_counter()
        self.usage.update(progress)
        figures = self.usage.gather()
        if self.recorder:
            self.recorder.seconds.update({"publish": time.perf_counter() - started})
        return figures

    def _finish(self) -> Summary:
        result = combined(self._results)
        stopped = result.stop_reason == STOP_REASON
        self.usage.close()
        figures, summary = self.usage.gather(), {}
        with self.watchdog.during("testing and saving the model"), self.world.together():
            if self.recorder:
                summary = self._save(self.recorder, self._kept_model(), result, figures)
        if stopped:
            raise shared(
                TrainingStopped(
                    f"Stopped by a signal, with a checkpoint at wave {result.waves}. "
                    "To continue, repeat the command with --resume."
                )
            )
        return self.world.gather(summary)[0]

    def _kept_model(self) -> Predictor:
        return kept_model(self.plan.prepared, self._results)

    def _save(self, recorder: Recorder, model: Predictor, result: Result, figures: list[Figures]) -> Summary:
        prepared, placement, stopped = self.plan.prepared, self.placement, result.stop_reason == STOP_REASON
        if stopped and recorder.saved_wave < result.waves:
            raise JobError(
                "stopped by a signal, but no checkpoint could be written; "
                f"--resume continues from wave {recorder.saved_wave}"
            )
        recorder.save_model(model, repeatable(prepared.config, self._results))
        started = time.perf_counter()
        device = "cuda" if placement.gpu else "cpu"
        scores = {} if stopped else prepared.test_metrics(model, device, recorder.record_test)
        scores |= validation_scores(prepared, self._results)
        for doubt in () if stopped else model_doubts(prepared, self._results, model):
            recorder.warn(doubt)
        summary = {
            **self._setting(),
            "digest": model.digest,
            **scores,
            "stop_reason": result.stop_reason,
            "nodes": model.network.nodes,
            "packed_bytes": model.packed_bytes,
            "waves": result.waves,
            "resumed_at_wave": self.start.wave or None,
            "train_seconds": result.train_seconds + prepared.copying_seconds,
            "read_seconds": self.plan.read_seconds - prepared.copying_seconds,
            "compile_seconds": result.compile_seconds,
            "evaluation_seconds": result.evaluation_seconds + time.perf_counter() - started,
            "checkpoint_seconds": float(recorder.seconds["checkpoint"]),
            "publish_seconds": float(recorder.seconds["publish"]),
            "watchdog_seconds": self.watchdog.seconds,
            "work": asdict(result.work),
            "stage_seconds": self._stage_seconds,
            "ranks_detail": figures,
            "messages": self.usage.messages(),
        }
        recorder.end(summary, stopped)
        return summary

    def _setting(self) -> Summary:
        placement = self.placement
        return {
            "format": files.FORMAT,
            "version": _version(),
            "task": self.plan.prepared.problem.task,
            "device": placement.device,
            "hardware": placement.hardware,
            "ranks": self.world.size,
            "shard": self.plan.shard,
            "threads": placement.threads,
            "transport": placement.transport,
            "shared_gpus": placement.shared_gpus,
            "shared_cores": placement.shared_cores,
        }

    def _header(self, trainer: Training) -> Summary:
        prepared = self.plan.prepared
        return {
            **self._setting(),
            "data": self.plan.sources.name,
            "labels": prepared.labels,
            "image": prepared.problem.image,
            "planned_waves": trainer.planned_waves + self._later_waves(),
            "waves_per_sweep": trainer.waves_per_sweep,
            "max_seconds": prepared.config.stop.max_seconds,
        }
