"""Trains a stack as one run: the audition's waves, and then those of the forest on top."""

import gc
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from math import ulp
from typing import Any

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Backend
from igl_dist.config import Config
from igl_dist.families.forest.search import ForestSearch
from igl_dist.families.stack import audition
from igl_dist.families.stack.candidates import draw_candidates, made_symmetric, survey
from igl_dist.families.stack.maps import stack_rows
from igl_dist.families.stack.maps.contract import IMAGE, plain_views
from igl_dist.families.stack.options import StackOptions
from igl_dist.families.stack.rows import feature_channels, holding, own_rows, sources, varied, with_features
from igl_dist.model.file import network_of, network_tensors
from igl_dist.model.network import Network
from igl_dist.model.stack import Stack
from igl_dist.parallel.exchange import Exchange
from igl_dist.parallel.ranks import Ranks
from igl_dist.search.problem import Problem, Samples
from igl_dist.search.records import Progress, Result, TrainingState, Validation, Work, total_work
from igl_dist.search.trainer import Trainer
from igl_dist.search.validation import Standing

JUDGES = "judges/"


@dataclass(frozen=True, eq=False)
class Verdict:
    """What is left of a finished audition."""

    judges: Network | None  # None if none was held
    mirror: bool
    work: Work
    validation: Validation | None
    standing: Standing | None


def count_waves(config: Config) -> int:
    """In one sweep."""
    return -(-config.model.trees // config.search.wave)


class StackTrainer:
    """Like a `Trainer`. Features are not part of its state: a run that is resumed computes them again."""

    def __init__(
        self, problem: Problem, config: Config, backend: Backend, ranks: Ranks, state: TrainingState | None
    ) -> None:
        assert problem.image
        self._problem, self._config = problem, config
        self._backend, self._ranks, self._exchange = backend, ranks, Exchange(ranks, backend)
        self._audition_waves = count_waves(audition.judges_config(config)) * audition.is_held(config)
        whole = self._audition_waves + config.stop.sweeps * count_waves(config)
        self.planned_waves = min(whole, config.stop.waves or whole)
        self.waves_per_sweep = -(-whole // config.stop.sweeps)
        self._requested: str | None = None
        self._reason: str | None = None
        self._verdict: Verdict | None = None
        # All that the present stage's trainer does not count.
        self._seconds = {"train": 0.0, "evaluation": 0.0}
        self._stage_seconds: Counter[str] = Counter()

        started, options = time.perf_counter(), config.table(StackOptions)
        self._survey = backend.upload_constant(survey(problem.train, self._exchange))
        self._sources = backend.upload_constant(sources(problem))
        symmetric = options.symmetric and config.augment.mirror and not options.check_mirror
        geometries = options.geometries(problem.image, problem.noises is not None, symmetric)
        one = draw_candidates(
            backend,
            self._exchange,
            config.changed("stack", trees=1, candidates=1),
            geometries,
            self._survey[:1],
        )
        if options.symmetric and config.augment.mirror:
            made_symmetric(backend, self._exchange, one, self._survey[:1])
        self._compile_seconds = time.perf_counter() - started
        with self._charged("train"):
            self._stack = self._candidates = draw_candidates(
                backend, self._exchange, config, geometries, self._survey
            )
        if not self._audition_waves:
            self._verdict = Verdict(None, config.augment.mirror, Work(), None, None)
            self._begin_top(state)
        elif state and state.values["stack"]["verdict"]:
            self._verdict = self._load_verdict(state)
            self._begin_top(state)
        else:
            self._begin_audition(state)
        if state:
            self._seconds = dict(state.values["stack"]["seconds"])

    def stop(self, reason: str) -> None:
        self._requested = reason

    def end(self, reason: str) -> None:
        self._reason = reason
        self._trainer.end(reason)

    def run(self) -> Iterator[Progress]:
        if not self._verdict:
            yield from self._run_stage()
            self._reason = self._reason or self._reason_to_skip_top()
            if self._reason or not self._close_audition():
                return
        yield from self._run_stage()

    def _run_stage(self) -> Iterator[Progress]:
        self._pass_request_on()
        for progress in self._trainer.run():
            yield self._overall(progress)
            self._pass_request_on()

    def _pass_request_on(self) -> None:
        """Not in `stop`, which may be called while one stage's trainer is gone and the next not made."""
        if self._requested:
            self._trainer.stop(self._requested)

    def _reason_to_skip_top(self) -> str | None:
        result, limit = self._trainer.result(), self._config.stop.max_seconds
        if result.stop_reason != "sweeps":
            return result.stop_reason
        if self.planned_waves == self._audition_waves:
            return "waves"
        return "time" if limit and result.train_seconds + self._seconds["train"] >= limit else None

    @contextmanager
    def _charged(self, account: str) -> Iterator[None]:
        """Collective. Every rank books the slowest one's time, so that all stop alike."""
        with self._ranks.side_by_side():
            started = time.perf_counter()
            yield
            self._backend.synchronize()
        own = time.perf_counter() - started
        self._stage_seconds.update({"pool": own * (account == "train")})
        self._seconds[account] += max(self._exchange.share_reports(own))

    def _open(self, stack: Stack, train: Samples, config: Config, state: TrainingState | None) -> None:
        valid = self._problem.valid
        with self._charged("evaluation"):
            valid = holding(
                valid, stack_rows(self._backend, stack, self._backend.upload_constant(valid.measurements))
            )
        channels = feature_channels(stack.features, stack.scale)
        problem = replace(self._problem, channels=channels, train=train, valid=valid, image=None)
        if limit := config.stop.max_seconds:
            # Even with no time left it runs a wave, so that `stop.waves` can repeat the run.
            spent = state.values["stack"]["seconds"] if state else self._seconds
            config = config.changed("stop", max_seconds=max(limit - spent["train"], ulp(0.0)))
        self._stack = stack
        self._trainer = Trainer(problem, config, ForestSearch, self._backend, self._ranks, state)
        self.waves = self._trainer.waves

    def _begin_audition(self, state: TrainingState | None) -> None:
        train = self._problem.train
        rows = audition.split_rows(train.total)[0]
        own, first = own_rows(train, rows)
        with self._charged("train"):
            features = stack_rows(self._backend, self._candidates, self._sources, plain_views(own))
        train = with_features(train, own, features, first, len(rows))
        self._open(self._candidates, train, audition.judges_config(self._config), state)

    def _close_audition(self) -> bool:
        """False if a rank was asked to stop before the next stage could begin."""
        problem, result, mirror = self._problem, self._trainer.result(), self._config.augment.mirror
        with self._charged("train"):
            if mirror and self._config.table(StackOptions).check_mirror:
                mirror = problem.task == "classify" and audition.mirror_keeps_class(
                    self.waves.search, self._candidates, problem.train, self._sources
                )
            verdict = Verdict(result.network, mirror, result.work, result.validation, self._trainer.standing)
            stack, train = self._copies(verdict, patient=False)
        if reason := next(filter(None, self._exchange.share_reports(self._requested)), None):
            self._reason = reason
            return False
        self._seconds["train"] += result.train_seconds
        self._seconds["evaluation"] += result.evaluation_seconds
        self._compile_seconds += result.compile_seconds
        self._stage_seconds.update(self._backend.stage_seconds())
        self._verdict = verdict
        del self._trainer, self.waves
        gc.collect()  # A device may have no room for the pools of both forests.
        self._open(stack, train, self._top_config(), None)
        return True

    def _begin_top(self, state: TrainingState | None) -> None:
        assert self._verdict
        with self._charged("train"):
            stack, train = self._copies(self._verdict, patient=True)
        self._open(stack, train, self._top_config(), state)

    def _top_config(self) -> Config:
        waves = self._config.stop.waves
        return audition.forest_config(self._config).changed(
            "stop", waves=waves and waves - self._audition_waves
        )

    def _kept(self, judges: Network) -> NDArray[np.bool_]:
        return audition.most_read(judges, self._candidates, self._config.table(StackOptions).trees)

    def _copies(self, verdict: Verdict, patient: bool) -> tuple[Stack, Samples]:
        train, copies = self._problem.train, self._config.augment.copies
        stack = self._candidates.keep(self._kept(verdict.judges)) if verdict.judges else self._candidates
        symmetric = verdict.mirror and self._config.table(StackOptions).symmetric
        if symmetric and not stack.branches[0].geometry.symmetric:
            stack = made_symmetric(self._backend, self._exchange, stack, self._survey)
        views = varied(self._problem, self._config, verdict.mirror and not symmetric)
        features = stack_rows(
            self._backend, stack, self._sources, views, lambda: self._requested and not patient
        )
        return stack, with_features(
            train, views[:, IMAGE], features, train.first * copies, train.total * copies
        )

    @property
    def _has_budget(self) -> bool:
        return bool(self._config.model.max_bytes or self._config.model.max_ram)

    def _better_verdict(self) -> Verdict | None:
        """The audition, while its judges have validated better than the forest on top."""
        verdict, standing = self._verdict, self._trainer.standing
        if not verdict or verdict.standing is None or self._has_budget:
            return None
        return verdict if standing is None or verdict.standing <= standing else None

    def best_network(self) -> Network:
        if (verdict := self._better_verdict()) and verdict.judges:
            return replace(verdict.judges, stack=self._candidates)
        network = self._trainer.best_network()
        if not self._verdict and self._has_budget:
            is_allowed = self._kept(network)[self._candidates.tree_of()]
            network = audition.within(network, is_allowed, self._config.model.trees)
        return replace(network, stack=self._stack)

    def _counted_on(self, record: Progress | Result) -> dict[str, Any]:
        validation = record.validation
        if validation and self._verdict:
            validation = replace(validation, wave=self._audition_waves + validation.wave)
        return {
            "validation": validation,
            "work": total_work([record.work, self._verdict.work if self._verdict else Work()]),
            "train_seconds": record.train_seconds + self._seconds["train"],
            "evaluation_seconds": record.evaluation_seconds + self._seconds["evaluation"],
        }

    def _overall(self, progress: Progress) -> Progress:
        stages = Counter(progress.stage_seconds)
        stages.update(self._stage_seconds)
        return replace(
            progress,
            **self._counted_on(progress),
            wave=progress.wave + self._audition_waves * bool(self._verdict),
            planned_waves=self.planned_waves,
            waves_per_sweep=self.waves_per_sweep,
            stage_seconds=dict(stages),
            improved=progress.improved and not self._better_verdict(),
        )

    def result(self) -> Result:
        result = self._trainer.result()
        result = replace(
            result,
            **self._counted_on(result),
            network=self.best_network(),
            waves=result.waves + self._audition_waves * bool(self._verdict),
            stop_reason=self._reason or result.stop_reason,
            compile_seconds=result.compile_seconds + self._compile_seconds,
        )
        verdict = self._better_verdict()
        return replace(result, validation=verdict.validation) if verdict else result

    def state(self) -> TrainingState:
        state, verdict = self._trainer.state(), self._verdict
        tensors = network_tensors(verdict.judges) if verdict and verdict.judges else {}
        saved = verdict and {
            "mirror": verdict.mirror,
            "work": asdict(verdict.work),
            "validation": verdict.validation and asdict(verdict.validation),
            "standing": verdict.standing,
        }
        return TrainingState(
            state.arrays | {JUDGES + name: tensor for name, tensor in tensors.items()},
            state.values | {"stack": {"seconds": dict(self._seconds), "verdict": saved}},
        )

    def _load_verdict(self, state: TrainingState) -> Verdict:
        saved, model = state.values["stack"]["verdict"], self._config.model
        tensors = {
            name.removeprefix(JUDGES): array
            for name, array in state.arrays.items()
            if name.startswith(JUDGES)
        }
        return Verdict(
            network_of(tensors, self._candidates.features, model.scale, model.shift),
            saved["mirror"],
            Work(**saved["work"]),
            saved["validation"] and Validation(**saved["validation"]),
            saved["standing"] and tuple(saved["standing"]),
        )
