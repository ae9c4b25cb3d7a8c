"""IGL as a contestant in the races."""

from collections.abc import Iterator
from contextlib import nullcontext

import numpy as np
from numpy.typing import NDArray

from igl_dist import inference
from igl_dist.bench.context import Context
from igl_dist.bench.gpu import own_pool
from igl_dist.bench.races.contestant import CHECKPOINTS, Contestant, Images
from igl_dist.bench.training import Run, matches_reference, shown
from igl_dist.data.sources import Source
from igl_dist.job.preparing.prepared import prepare
from igl_dist.model.network import Network
from igl_dist.settings.loading import changed, flatten

# A race gives everyone all the training images, and its checkpoints take the place of validation.
NOTHING_HELD_OUT = {"data.validation": 0.0, "data.refit": False}


class Entrant(Contestant):
    def __init__(self, context: Context, settings: dict[str, object], train: Source) -> None:
        self._context, self._train, self._settings = context, train, flatten(settings) | NOTHING_HELD_OUT
        self._prepare(context.seeds(1)[0])
        self._run: Run

    def _prepare(self, seed: int) -> None:
        """For each seed, since the varied copies of sound follow from it."""
        settings, backend = self._settings | {"seed": seed}, self._context.backend()
        self.prepared = prepare(self._train, settings, backend=backend, fingerprinted=False)
        pauses = max(1, CHECKPOINTS // self.prepared.config.stop.sweeps)
        self._config = changed(self.prepared.config, {"search.validations": pauses})
        self._levels: tuple[Images, NDArray[np.uint8]] | None = None

    def start(self, seed: int) -> None:
        if seed != self._config.seed:
            self._prepare(seed)
        self._run = Run(self.prepared.problem, self._config, self._context.backend())

    def train(self) -> Iterator[float]:
        taken, planned, copying = 0, self._run.trainer.planned_waves, self.prepared.copying_seconds
        for progress in self._run.train():
            if self._run.is_scheduled(progress) and progress.wave * CHECKPOINTS // planned > taken:
                taken = progress.wave * CHECKPOINTS // planned
                yield copying + progress.train_seconds
        if progress.wave < planned:  # `stop.max_seconds` ended it.
            yield copying + progress.train_seconds

    def _network(self) -> Network:
        return self._run.trainer.best_network()  # With nothing held out, the latest.

    def _measure(self, images: Images) -> NDArray[np.uint8]:
        if clips := images.clips:
            return clips.measure(self.prepared.encoder.meter, range(clips.rows), self._run.backend)
        return images.pixels.reshape(len(images.pixels), -1)

    def predict(self, images: Images) -> NDArray[np.int64]:
        with own_pool() if self._context.device == "cuda" else nullcontext():
            if self._levels is None or self._levels[0] is not images:
                self._levels = images, self.prepared.problem.channels.levels(self._measure(images))
            return inference.scores(self._network(), self._levels[1], self._context.device).argmax(axis=1)

    @property
    def can_rehearse(self) -> bool:
        return self._run.can_rehearse and not self.prepared.copying_seconds

    def rehearse(self) -> Iterator[None]:
        return self._run.rehearse()

    def peak_bytes(self) -> int | None:
        return self._run.peak_bytes

    def model_bytes(self) -> int:
        return self.prepared.model(self._network()).packed_bytes

    def settings(self) -> dict[str, object]:
        return {key: value for key, value in shown(self._config).items() if key != "seed"}

    def is_exact(self) -> bool:
        return matches_reference(self.prepared.problem, self._config, self._context.backend())
