"""Draws a batch. `reference.py` defines the arithmetic."""

import numpy as np

from igl_dist.backends.base import Array
from igl_dist.backends.cpu.arithmetic import bit_length, draw
from igl_dist.backends.cpu.backend import CpuBackend
from igl_dist.backends.cpu.jit import Value, kernel
from igl_dist.backends.cpu.vectors import LANES, int32s, load, maximum, minimum, store
from igl_dist.search.batch.contract import KEY_BINS
from igl_dist.search.batch.reference import MIN_HARDNESS, ReferenceBatch
from igl_dist.search.loss.contract import LOSS_ONE
from igl_dist.search.loss.cpu import (
    CROSS_ENTROPY,
    SQUARED,
    loss_arguments,
    residual,
    sample_losses,
)
from igl_dist.search.pool.contract import VOID
from igl_dist.search.problem import FULL_WEIGHT_BITS

NO_WEIGHTS = np.zeros((1, 0), np.int32)


@kernel
def rate(
    thread: Value, start: Value, stop: Value, ratings: Value, pool: Value, bias: Value, weights: Value,
    loss: Value, margin: Value, key: Value,
) -> None:  # fmt: skip
    (hardness, bins, histograms), (pool_scores, pool_targets, first_slot) = ratings, pool
    scores, losses = np.zeros((len(bias), LANES), np.int32), np.zeros(LANES, np.int32)
    for first in range(start, stop, LANES):
        targets = load(pool_targets, first)
        for index in range(len(bias)):
            score = load(pool_scores, index * len(pool_targets) + first) + bias[index]
            store(scores, index * LANES, score - int32s(targets == index) * margin)
        store(losses, 0, sample_losses(loss, scores, targets))
        if loss[0] == CROSS_ENTROPY:
            store(hardness, first, minimum(load(losses, 0), LOSS_ONE))
        elif loss[0] == SQUARED:
            store(hardness, first, minimum(maximum(residual(loss, load(scores, 0), targets), 16), 1024) << 10)
        else:
            store(hardness, first, LOSS_ONE)
        for slot in range(first, first + LANES):
            if pool_targets[slot] == VOID:
                bins[slot] = -1
                continue
            if weights.size:
                hardness[slot] = np.int64(hardness[slot]) * weights[0, slot] >> FULL_WEIGHT_BITS
            hardness[slot] = max(hardness[slot], MIN_HARDNESS)
            priority = (np.int64(hardness[slot]) << 20) // ((draw(key, first_slot + slot) >> 12) + 1)
            octave = max(bit_length(priority) - 7, 0)
            bins[slot] = 64 * octave + (priority >> octave)
            histograms[thread, bins[slot]] += 1
            histograms[thread, KEY_BINS] += losses[slot - first]


@kernel
def take_columns(
    thread: Value, start: Value, stop: Value, target: Value, source: Value, rows: Value, slots: Value
) -> None:
    for row in rows[start:stop]:
        target_row, source_row = target[row], source[row]
        for sample in range(len(slots)):
            target_row[sample] = source_row[slots[sample]]


class CpuBatch(ReferenceBatch):
    backend: CpuBackend

    def prepare(self) -> None:
        self.bins[:] = -1

    def rate(self, bias: Array) -> None:
        histograms = np.zeros((self.backend.threads, KEY_BINS + 1), np.int64)
        self.backend.spread_samples(
            rate,
            self.slots,
            (self.hardness, self.bins, histograms),
            (self.pool_scores, self.pool.targets, self.pool.layout.first_slot),
            bias,
            NO_WEIGHTS if self.pool.weights is None else self.pool.weights,
            loss_arguments(self.loss),
            self.loss.margin,
            self.plan.device[1],
        )
        self.histogram[:] = histograms.sum(axis=0)

    def take(self, target: Array, source: Array, rows: Array, slots: Array) -> None:
        self.backend.spread(take_columns, len(rows), target, source, rows, slots.astype(np.uint32))

    def resize(self, count: int, heaviest: int) -> None:
        super().resize(count, heaviest)
        for array in (self.scores, self.targets, self.weights, self.dither):
            array[..., count : self.drawn.stop] = 0
