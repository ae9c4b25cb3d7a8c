"""The training loop: stretches of waves, with pauses to validate, compare ranks and decide on stopping."""

import hashlib
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Protocol

from igl_dist.backends.base import Backend
from igl_dist.config import FALLING_METRICS, Config
from igl_dist.errors import JobError
from igl_dist.model.network import Network
from igl_dist.parallel.ranks import Ranks
from igl_dist.search.batch.contract import LAST_SAMPLES, POOL_LOSS, POOL_SAMPLES, TOTAL_SAMPLES
from igl_dist.search.layer import Arrays, LayerSearch
from igl_dist.search.loss.objective import loss_unit
from igl_dist.search.problem import Problem
from igl_dist.search.records import Progress, Result, TrainingState, Validation, Work
from igl_dist.search.validation import Standing, Validator
from igl_dist.search.waves import Waves
from igl_dist.search.workspace import Workspace, open_workspace

PAUSE_SECONDS = 0.2
MAX_STRETCH_GROWTH = 8
BEST = "best/"


@dataclass(frozen=True, eq=False)
class Validated:
    arrays: Arrays
    validation: Validation
    standing: Standing


def digest_of(arrays: Arrays) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(arrays[name].ravel().data)
    return digest.hexdigest()


class Training(Protocol):
    """What a job needs of a `Trainer`, or of several that run one after another."""

    waves: Waves
    planned_waves: int
    waves_per_sweep: int

    def stop(self, reason: str) -> None: ...
    def end(self, reason: str) -> None: ...
    def run(self) -> Iterator[Progress]: ...
    def best_network(self) -> Network: ...
    def result(self) -> Result: ...
    def state(self) -> TrainingState: ...


class Trainer:
    """Every rank builds one and iterates over `run`. Where the pauses fall never changes the model."""

    def __init__(
        self,
        problem: Problem,
        config: Config,
        open_search: Callable[[Workspace], LayerSearch],
        backend: Backend,
        ranks: Ranks,
        state: TrainingState | None,
    ) -> None:
        started = time.perf_counter()
        self._config, self._backend = config, backend
        backend.close()  # An earlier trainer's recordings have the same keys.
        self.waves = Waves(open_search(open_workspace(problem, config, backend, ranks)))
        self._validator = Validator(self.waves.search) if problem.valid.total else None
        self.waves_per_sweep = self.waves.search.waves_per_sweep
        self.planned_waves = config.stop.sweeps * self.waves_per_sweep
        self.planned_waves = min(self.planned_waves, config.stop.waves or self.planned_waves)

        self._arrays = self.waves.state()
        self._wave = 0
        self._work = Work()
        self._train_seconds = self._evaluation_seconds = 0.0
        # `_best` and `_stale` count scheduled validations only, so that a stop leaves no trace on a resume.
        self._best: Validated | None = None
        self._stale = 0
        self._final: Validated | None = None
        self._requested: str | None = None
        self._reason: str | None = None
        if state is not None:
            self._load(state)
        self._digest = digest_of(self._arrays)
        self.waves.warm_up()
        self.waves.restore(self._arrays)
        backend.reset_clock()
        backend.synchronize()
        self._compile_seconds = time.perf_counter() - started

    def stop(self, reason: str) -> None:
        """Ask, from any one rank and at any time, that all ranks end at the next pause."""
        self._requested = reason

    def end(self, reason: str) -> None:
        """Collective, at a pause: run no further wave. The model is the one that `stop.waves` would leave."""
        if self._reason is None and (self._best is None or self._best.validation.wave < self._wave):
            validated = self._validate()
            self._final = validated if self._improves(validated) else None
        self._reason = reason

    def run(self) -> Iterator[Progress]:
        stretch = 1
        self._reason = self._stop_reason()
        if self._reason:
            yield self._pause(0, 0.0, scheduled=False)
        while not self._reason:
            due = self.waves.schedule.next_validation(self._wave)
            waves = range(self._wave, min(self._wave + stretch, due, self.planned_waves))
            with self._backend.turn:
                started = time.perf_counter()
                for wave in waves:
                    self.waves.run(wave)
                self.waves.plan_ahead(waves.stop)
                self._backend.synchronize()
                paused = time.perf_counter()
            self._wave = waves.stop
            batch, loss = self._count(waves)
            self._arrays = self.waves.state()
            seconds = self._agree(paused - started)
            self._train_seconds += seconds
            # Copying the model out serves validation and the reports, not the search.
            self._evaluation_seconds += time.perf_counter() - paused
            stretch = min(stretch * MAX_STRETCH_GROWTH, self._waves_within_pause(seconds / len(waves)))
            yield self._pause(batch, loss, scheduled=self._wave == due)

    def _waves_within_pause(self, wave_seconds: float) -> int:
        limit = self._config.stop.max_seconds
        seconds = PAUSE_SECONDS if limit is None else min(PAUSE_SECONDS, limit - self._train_seconds)
        return max(1, int(seconds / wave_seconds))

    def _count(self, waves: range) -> tuple[int, float]:
        """Move the device's tallies into the totals. Returns the last batch's size and the pool's loss."""
        backend, workspace, work = self._backend, self.waves.workspace, self._work
        drawn = backend.download(workspace.batch.tally).tolist()
        backend.clear(workspace.batch.tally)
        unit = loss_unit(workspace.loss.objective)
        work.samples += drawn[TOTAL_SAMPLES]
        self.waves.search.count(work, waves, drawn[TOTAL_SAMPLES])
        for tally in self.waves.search.tallies:
            proposals, commits, gain = backend.download(tally).tolist()
            backend.clear(tally)
            work.proposals += proposals
            work.commits += commits
            work.gain += gain / unit / workspace.pool_size
        return drawn[LAST_SAMPLES], drawn[POOL_LOSS] / unit / max(drawn[POOL_SAMPLES], 1)

    def _agree(self, seconds: float) -> float:
        """Compare digests and share requests to stop. Returns the slowest rank's time."""
        self._digest = digest_of(self._arrays)
        report = self._digest, self._requested, seconds
        digests, requests, times = zip(*self.waves.workspace.exchange.share_reports(report), strict=True)
        strays = [rank for rank, digest in enumerate(digests) if digest != digests[0]]
        if strays:
            raise JobError(f"after wave {self._wave}, the model on ranks {strays} differs from rank 0's")
        self._reason = next(filter(None, requests), None)
        return float(max(times))

    def _pause(self, batch: int, loss: float, scheduled: bool) -> Progress:
        validated = self._validate() if scheduled else None
        improved = self._improves(validated)
        if validated:
            self._best, self._stale = (validated, 0) if improved else (self._best, self._stale + 1)
        own_reason = self._stop_reason()
        if own_reason and not scheduled:
            validated = self._validate()
            improved = self._improves(validated)
            self._final = validated if improved else None
        self._reason = own_reason or self._reason
        return Progress(
            wave=self._wave,
            planned_waves=self.planned_waves,
            waves_per_sweep=self.waves_per_sweep,
            batch=batch,
            loss=loss,
            work=replace(self._work),
            digest=self._digest,
            train_seconds=self._train_seconds,
            evaluation_seconds=self._evaluation_seconds,
            stage_seconds=self._backend.stage_seconds(),
            validation=validated.validation if validated else None,
            improved=improved,
        )

    def _validate(self) -> Validated | None:
        if self._validator is None:
            return None
        started = time.perf_counter()
        validated = Validated(self._arrays, *self._validator.validate(self._wave))
        self._evaluation_seconds += time.perf_counter() - started
        return validated

    def _improves(self, validated: Validated | None) -> bool:
        return validated is not None and (self._best is None or validated.standing < self._best.standing)

    def _stop_reason(self) -> str | None:
        stop = self._config.stop
        if self._best and stop.target is not None and self._reaches(self._best.validation, stop.target):
            return "target"
        if stop.patience is not None and self._stale >= stop.patience:
            return "plateau"
        if self._wave >= self.planned_waves:
            return "sweeps" if self._wave >= stop.sweeps * self.waves_per_sweep else "waves"
        if stop.max_seconds is not None and self._train_seconds >= stop.max_seconds:
            return "time"
        return None

    def _reaches(self, validation: Validation, target: float) -> bool:
        metric = self._config.metric
        score = validation.judged if metric else validation.score
        return score is not None and (score <= target if metric in FALLING_METRICS else score >= target)

    @property
    def standing(self) -> Standing | None:
        """Of `best_network`."""
        kept = self._final or self._best
        return kept.standing if kept else None

    def best_network(self) -> Network:
        """The model that has validated best so far, or the latest if none has been validated."""
        kept = self._final or self._best
        return self.waves.network(kept.arrays if kept else self._arrays)

    def result(self) -> Result:
        if self._reason is None:
            raise RuntimeError("training has not ended")
        kept = self._final or self._best
        return Result(
            network=self.best_network(),
            validation=kept.validation if kept else None,
            waves=self._wave,
            stop_reason=self._reason,
            work=self._work,
            train_seconds=self._train_seconds,
            compile_seconds=self._compile_seconds,
            evaluation_seconds=self._evaluation_seconds,
        )

    def state(self) -> TrainingState:
        best = self._best
        arrays = self._arrays | {BEST + name: array for name, array in (best.arrays if best else {}).items()}
        values = {
            "wave": self._wave,
            "work": asdict(self._work),
            "train_seconds": self._train_seconds,
            "evaluation_seconds": self._evaluation_seconds,
            "stale": self._stale,
            "best": best and {"validation": asdict(best.validation), "standing": list(best.standing)},
        }
        return TrainingState(arrays, values)

    def _load(self, state: TrainingState) -> None:
        values = state.values
        self._arrays = {name: state.arrays[name] for name in self._arrays}
        self._wave, self._stale, self._work = values["wave"], values["stale"], Work(**values["work"])
        self._train_seconds, self._evaluation_seconds = values["train_seconds"], values["evaluation_seconds"]
        if best := values["best"]:
            arrays = {name: state.arrays[BEST + name] for name in self._arrays}
            self._best = Validated(arrays, Validation(**best["validation"]), tuple(best["standing"]))
