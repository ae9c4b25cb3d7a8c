"""Drawing a batch, as every backend must do it."""

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array
from igl_dist.model.hashing import draw
from igl_dist.search.batch.contract import (
    END,
    FINE_BITS,
    HEAVIEST,
    KEY_BINS,
    MAX_THRESHOLD,
    PART_END,
    PART_START,
    TOTAL_SAMPLES,
    Batch,
)
from igl_dist.search.loss.contract import LOSS_ONE, MAX_WEIGHT, WEIGHT_ONE
from igl_dist.search.loss.reference import bit_length, hardness, sample_losses
from igl_dist.search.pool.contract import VOID
from igl_dist.search.problem import FULL_WEIGHT_BITS

MIN_HARDNESS = 16


class ReferenceBatch(Batch):
    @property
    def drawn(self) -> slice:
        return slice(0, int(self.sizes[END]))

    @property
    def own(self) -> slice:
        """This rank's part of the drawn samples."""
        return slice(int(self.sizes[PART_START]), int(self.sizes[PART_END]))

    @property
    def heaviest(self) -> int:
        return int(self.sizes[HEAVIEST])

    def take(self, target: Array, source: Array, rows: NDArray[np.int32], slots: NDArray[np.intp]) -> None:
        target[rows, : len(slots)] = source[rows[:, None], slots]

    def _adjust(self, scores: Array, targets: Array, bias: Array) -> None:
        scores += bias[:, None]
        if self.loss.margin:
            scores[targets, np.arange(len(targets))] -= self.loss.margin

    def rate(self, bias: Array) -> None:
        slots = self.slots.start + np.flatnonzero(self.pool.targets[self.slots] != VOID)
        scores, targets = self.pool_scores[:, slots].astype(np.int64), self.pool.targets[slots]
        self._adjust(scores, targets, bias)
        losses = sample_losses(self.loss, scores, targets)
        weighted = hardness(self.loss, scores, targets, losses)
        if self.pool.weights is not None:
            weighted = weighted * self.pool.weights[0, slots] >> FULL_WEIGHT_BITS
        weighted = np.maximum(weighted, MIN_HARDNESS)
        luck = (draw(self.plan.device[1], self.pool.layout.first_slot + slots).astype(np.int64) >> 12) + 1
        keys = (weighted << 20) // luck
        octave = np.maximum(bit_length(keys) - 7, 0)

        self.hardness[slots] = weighted
        self.bins[:] = -1
        self.bins[slots] = 64 * octave + (keys >> octave)
        self.histogram[:] = [*np.bincount(self.bins[slots], minlength=KEY_BINS), losses.sum()]

    def gather(self, bias: Array, channels: Array | None = None) -> None:
        lowest, threshold = self.settle()
        slots = np.flatnonzero(self.bins >= lowest)
        count = len(slots)
        self.resize(count, min(WEIGHT_ONE * max(threshold, LOSS_ONE) // LOSS_ONE, MAX_WEIGHT))
        easy = self.hardness[slots].astype(np.int64)
        luck = draw(self.plan.device[2], self.pool.layout.first_slot + slots)
        raised = np.maximum(easy, min(threshold, MAX_THRESHOLD))
        if self.pool.weights is None:
            weights = WEIGHT_ONE * raised // easy
        else:
            fine = self.pool.weights[0, slots] * raised // easy
            weights = fine + (draw(luck, 0) >> 32 - FINE_BITS) >> FINE_BITS

        rows = np.arange(self.pool.channels, dtype=np.int32) if channels is None else np.unique(channels)
        self.take(self.levels, self.pool.levels, rows, slots)
        self.take(self.scores, self.pool_scores, np.arange(self.loss.scores, dtype=np.int32), slots)
        self.targets[:count] = self.pool.targets[slots]
        self._adjust(self.scores[:, :count], self.targets[:count], bias)
        self.weights[:count] = np.minimum(weights, MAX_WEIGHT)
        self.dither[:count] = luck >> 8

    def settle(self) -> tuple[int, int]:
        """The lowest bin from which on the keys fit the batch, and the least key in it. Updates the tally."""
        from_bin = np.append(self.histogram[:KEY_BINS][::-1].cumsum()[::-1], 0)
        lowest = int((from_bin > self.plan.device[0]).sum())
        samples, self.lowest_bin[0] = from_bin[lowest], lowest
        self.tally[:] = self.tally[TOTAL_SAMPLES] + samples, samples, from_bin[0], self.histogram[KEY_BINS]
        octave = max(lowest // 64 - 1, 0)
        return lowest, (lowest - 64 * octave) << octave

    def resize(self, count: int, heaviest: int) -> None:
        span = self.backend.span
        self.sizes[:] = count, span(count, (0, 1))[1], *span(count, self.part), heaviest
