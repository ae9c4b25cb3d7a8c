"""One trial: a job's session that may be pruned, keeps no checkpoint, and can be saved in another thread."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from igl_dist.errors import TrainingStopped
from igl_dist.job.fits import PRUNED, combined
from igl_dist.job.session import Session, Summary
from igl_dist.job.stop_signals import STOP_REASON
from igl_dist.parallel.failures import shared
from igl_dist.runs.checkpoint import Checkpoint, CheckpointStore
from igl_dist.runs.folder import RunFolder
from igl_dist.search.records import Progress
from igl_dist.sweep.pruning import Bar, Curve


class NoCheckpoints(CheckpointStore):
    """A trial that is cut short starts again, which spares every other one their time and room."""

    def save(self, checkpoint: Checkpoint) -> None:
        pass


def trial_run_folder(path: Path) -> RunFolder:
    folder = RunFolder(path)
    folder.checkpoints = NoCheckpoints(path)
    return folder


@dataclass
class TrialSession(Session):
    bar: Bar | None = None
    curve: Curve = field(default_factory=list)
    loss: float | None = None  # at the curve's last point
    save: Callable[[], Summary] | None = None  # on the first rank, after `run`. It needs no device or rank

    def _reason_to_end(self, progress: Progress) -> str | None:
        reason, validation = super()._reason_to_end(progress), progress.validation
        if self._results or validation is None:
            return reason
        share = progress.wave / progress.planned_waves
        score = validation.judged if self.plan.prepared.config.metric else validation.score
        if progress.improved and score is not None:
            self.curve.append((share, score))
            self.loss = validation.loss
        has_more = share < 1 or self.plan.prepared.all_rows is not None
        is_poor = self.bar and self.bar.prunes(share, self.curve)
        return reason or (PRUNED if has_more and is_poor else None)

    def _finish(self) -> Summary:
        result = combined(self._results)
        if result.stop_reason == STOP_REASON:
            raise shared(TrainingStopped())
        self.usage.close()
        figures = self.usage.gather()
        with self.watchdog.during("finishing the model"), self.world.together():
            if self.recorder:
                self.save = partial(self._save, self.recorder, self._kept_model(), result, figures)
        return {}
