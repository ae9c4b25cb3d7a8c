"""Cascades, on the kernels of `samples` and `gates`. Open samples are kept in the order of their gates."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array
from igl_dist.backends.cpu.backend import CpuBackend
from igl_dist.families.cascade.contract import HIGHEST, INPUT, KEY
from igl_dist.families.cascade.cpu import gates, samples
from igl_dist.families.cascade.moves import CHANGE_BITS, MOVES
from igl_dist.families.cascade.reference import ReferenceCascades
from igl_dist.search.loss.cpu import loss_arguments
from igl_dist.search.loss.reference import Integers
from igl_dist.search.pool.contract import Pool

# Waking another thread takes as long as this many inner steps.
WORTH_THREADS = 60_000


class CpuCascades(ReferenceCascades):
    backend: CpuBackend

    def prepare(self) -> None:
        batch, slots, width = self.batch, len(self.slots.host), len(self.masses)
        self._standings = np.zeros((batch.pitch, batch.loss.scores), np.uint16)
        self._weights = np.zeros(batch.pitch, np.int32)
        self._listed = np.zeros((batch.pitch, slots + 2), np.uint16)
        self._orders = np.zeros((2, batch.pitch), np.uint32)
        self._ranges_by_parity = np.zeros((2, width, slots, 2), np.uint8)
        self._drawn_scores, self._grids = np.zeros(width, np.int32), np.zeros((width, slots, 4), np.int32)
        self._rows = np.zeros(
            (width + self.backend.threads, self.bins + samples.SPARE_ROWS, len(MOVES)), np.int32
        )
        self._sizes = np.abs(MOVES).astype(np.int32)
        self._lookup = (
            self.moves.changes,
            self._standings,
            self._weights,
            batch.dither,
            self.moves.top_entry,
        )

    def _spread(self, kernel: Callable[..., None], count: int, work: int, *arguments: Any) -> None:
        if work < WORTH_THREADS:
            kernel(0, 0, count, *arguments)
        else:
            self.backend.spread(kernel, count, *arguments)

    def add_scores(self, pool: Pool, span: slice, values: NDArray[np.int8]) -> None:
        arguments = (pool.own_scores, self.gates[span], values, pool.levels)
        self.backend.spread_samples(samples.add_scores, pool.span, *arguments)

    def evaluate_moves(self) -> None:
        batch, own = self.batch, self.batch.own
        arguments = (self._standings, (batch.scores, batch.targets), loss_arguments(batch.loss))
        self.backend.spread_samples(samples.find_standings, own, *arguments)
        scale = self.moves.top_entry << 32 - CHANGE_BITS
        self._weights[own] = batch.weights[own].astype(np.int64) * scale // batch.heaviest

    def plant(self) -> None:
        super().plant()
        own, inputs = self.batch.own, self.slots.device[:, INPUT].copy()
        self.backend.spread_samples(samples.list_levels, own, self._listed, self.batch.levels, inputs)
        self._bounds = np.array([0, own.stop - own.start])  # where each open gate's samples start
        self._orders[0, : self._bounds[1]] = np.arange(own.start, own.stop)

    def descend(self, level: int) -> None:
        order = self._orders[level % 2]
        if level:
            split, former = self._split, self._bounds
            self._bounds = np.zeros(2 * len(split) + 1, np.int64)
            self._bounds[2::2] = (former[split + 1] - former[split]).cumsum()
            parents = (self._orders[1 - level % 2], former, split, self.edges[level - 1])
            arguments = (
                (order, self._bounds, self.places),
                parents,
                self.gates[self.span()],
                self.batch.levels,
            )
            self._spread(samples.descend, len(split), self._bounds[-1], *arguments)
        if self.batch.loss.scores > 2 and level < self.options.levels:
            weighing = (self.masses, order, self._bounds, self.batch.targets, self._lookup)
            self._spread(samples.weigh_classes, self.opened(level), self._bounds[-1], *weighing)

    def draw_candidates(self, level: int) -> None:
        ranges, slots, count = self._ranges_by_parity[level % 2], self.slots.device, self.opened(level)
        if level:
            gates.inherit_ranges(ranges, self._ranges_by_parity[1 - level % 2], self._split, self._tests)
        else:
            ranges[0, :, 0], ranges[0, :, 1] = 0, slots[:, HIGHEST]
        settings = (self.plan.device[KEY], self.edges[level], self.options.bins, self.share)
        arguments = ((self._drawn_scores, self._grids, self._rows), ranges, self.masses, slots, settings)
        self._spread(gates.draw_candidates, count, count * self.bins, *arguments)

    def accumulate_errors(self, level: int) -> None:
        bounds, threads, count = self._bounds, self.backend.threads, int(self._bounds[-1])
        spare, work = self._rows[-threads:], count * min(len(self.slots.host), 16)
        spare[:] = 0
        opened = (self._orders[level % 2], bounds, self._drawn_scores, self._grids)
        arguments = (self._rows, spare, opened, self.slots.device, self._listed, self._lookup)
        self._spread(samples.accumulate, count, work, *arguments)
        for thread in range(1, threads if work >= WORTH_THREADS else 0):
            self._rows[np.searchsorted(bounds, count * thread // threads, side="right") - 1] += spare[thread]

    def sums(self, level: int) -> Array:
        return self._rows[: self.opened(level)]

    def best_tests(self, level: int) -> tuple[Integers, Integers]:
        count = self.opened(level)
        best = np.zeros(count, np.int64), np.zeros(count, np.int64)
        prices = (self._sizes, *self.prices()[:2])
        arguments = (self._ranges_by_parity[level % 2], self._rows, self._grids, prices)
        self._spread(gates.best_tests, count, 4 * count * self.bins, best, *arguments, self.options.bins)
        return best

    def find_tips(self) -> None:
        arguments = (self.places, self.gates[self.span()], self.batch.levels)
        self.backend.spread_samples(samples.find_tips, self.batch.own, *arguments)

    def tabulate_tips(self) -> None:
        sums = self.used(self.tip_sums)
        parts = np.zeros((self.backend.threads, *sums.shape), np.int32)
        arguments = (parts, self.places, self.first_score, self._lookup)
        self.backend.spread_samples(samples.tabulate_tips, self.batch.own, *arguments)
        parts.sum(axis=0, out=sums)

    def measure_steps(self) -> None:
        batch, changes = self.batch, self.used(self.changes)
        limits = (self._sizes, self.prices()[0], self.largest_value)
        gates.set_steps(self.steps, self.used(self.tip_sums), self.values[self.span()], limits)
        parts = np.zeros((self.backend.threads, len(changes) + 8), np.int64)  # A cache line apart.
        arguments = (self.steps, self.places, (batch.scores, batch.targets, batch.weights))
        self.backend.spread_samples(
            samples.measure_steps, batch.own, parts, *arguments, loss_arguments(batch.loss)
        )
        changes[:] = parts.sum(axis=0)[: len(changes)]

    def measure_trials(self, trials: Self, changes: Array) -> None:
        batch, spread, own = self.batch, self.backend.spread_samples, self.batch.own
        scores, change = batch.scores.copy(), 0
        for trial, span in enumerate(map(trials.span, range(len(changes)))):
            values = trials.values[span]
            parts = np.zeros((self.backend.threads, len(values) + 8), np.int64)
            spread(samples.find_tips, own, self.places, trials.gates[span], batch.levels)
            arguments = (values, self.places, (scores, batch.targets, batch.weights))
            spread(samples.measure_steps, own, parts, *arguments, loss_arguments(batch.loss))
            scores[:, own] += values[self.places[own]].T
            change += parts.sum()
            changes[trial] += change
