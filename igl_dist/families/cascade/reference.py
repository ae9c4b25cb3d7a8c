"""The search of cascades, as every backend must do it."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array
from igl_dist.families.cascade.contract import (
    CASCADE,
    CHILD,
    CUT_BITS,
    DEPTHS,
    GROWN,
    HIGHEST,
    INPUT,
    KEY,
    SEARCHED,
    TEST,
    Cascades,
)
from igl_dist.families.cascade.moves import (
    BALANCE_BITS,
    CHANGE_BITS,
    LARGEST_DOWN,
    LARGEST_UP,
    MOVES,
    ODDS,
    RESIDUALS,
    SMALLEST_UP,
)
from igl_dist.model.hashing import below, draw
from igl_dist.search.batch.contract import POOL_LOSS, POOL_SAMPLES
from igl_dist.search.batch.reference import ReferenceBatch
from igl_dist.search.commit.contract import COMMITS, GAIN, PROPOSALS
from igl_dist.search.loss.contract import WEIGHT_ONE
from igl_dist.search.loss.reference import Integers, exp2_negative, exponents, log2, sample_losses
from igl_dist.search.pool.contract import Pool

CUT_MASK = (1 << CUT_BITS) - 1
CLASS_DRAW = 1 << 16  # past every slot's


def tips_of(gates: NDArray[np.int32], levels: NDArray[np.uint8]) -> Integers:
    """Where each sample ends in one cascade, from levels [inputs, samples]."""
    places, samples = np.zeros(levels.shape[1], np.int64), np.arange(levels.shape[1])
    while (tests := gates[places, TEST]).any():
        passes = levels[tests >> CUT_BITS, samples] >= tests & CUT_MASK
        places = np.where(tests, gates[places, CHILD] + passes, places)
    return places


class ReferenceCascades(Cascades):
    batch: ReferenceBatch

    def span(self, cascade: int | None = None) -> slice:
        """The gates of a cascade; by default, the wave's."""
        cascade = self.plan.device[CASCADE] if cascade is None else cascade
        return slice(int(self.starts[cascade]), int(self.starts[cascade + 1]))

    def opened(self, level: int) -> int:
        return int(self.edges[level + 1] - self.edges[level])

    def may_be_open(self, level: int) -> bool:
        return self.opened(level) > 0

    def used(self, rows: Array, level: int | None = None) -> Array:
        return rows[: len(self.gates[self.span()]) if level is None else self.opened(level)]

    def add_scores(self, pool: Pool, span: slice, values: NDArray[np.int8]) -> None:
        pool.own_scores[:, pool.span] += values[tips_of(self.gates[span], pool.levels[:, pool.span])].T

    def forward(self, pool: Pool) -> None:
        for span in map(self.span, range(self.plan.device[GROWN])):
            self.add_scores(pool, span, self.values[span])

    def refresh(self, pool: Pool) -> None:
        self.add_scores(pool, self.span(), self.steps)

    def standings(self) -> Integers:
        """[score, sample]."""
        loss, own = self.batch.loss, self.batch.own
        scores, targets = self.batch.scores[:, own].astype(np.int64), self.batch.targets[own]
        if not loss.classifies:
            residuals = (np.clip(scores, -loss.reach, loss.reach) * loss.step >> 8) - targets
            return np.clip((residuals >> 1) + RESIDUALS // 2, 0, RESIDUALS - 1)
        terms = exp2_negative(exponents(loss, scores.max(axis=0) - scores))
        odds = log2(np.maximum(terms, 1)) - log2(np.maximum(terms.sum(axis=0) - terms, 1))
        true = np.arange(loss.scores)[:, None] == targets
        return np.clip((odds >> 16) + ODDS // 2, 0, ODDS - 1) + ODDS * true

    def evaluate_moves(self) -> None:
        batch, top = self.batch, self.moves.top_entry
        weights = (batch.weights[batch.own].astype(np.int64) * top << 32 - CHANGE_BITS) // batch.heaviest
        dither = batch.dither[batch.own].astype(np.int64) << 8
        weighted = self.moves.changes[self.standings()] * weights[:, None]
        self._entries = np.clip(weighted + dither[:, None] >> 32, -top, top)  # [score, sample, move]

    def plant(self) -> None:
        cascade = self.plan.device[CASCADE]
        self.starts[cascade + 1] = self.starts[cascade] + 1
        self.gates[self.span()] = self.values[self.span()] = 0
        self.edges[:2], self.places[:] = (0, 1), 0

    def _open_samples(self, level: int) -> tuple[Integers, Integers]:
        """The samples at open gates, and each one's gate counted from the level's first."""
        gates = self.places[self.batch.own] - self.edges[level]
        return np.flatnonzero(gates >= 0), gates[gates >= 0]

    def descend(self, level: int) -> None:
        self.find_tips()
        self.masses[:] = 0
        if self.batch.loss.scores > 2:
            samples, gates = self._open_samples(level)
            targets = self.batch.targets[self.batch.own][samples]
            np.add.at(self.masses, (gates, targets), np.abs(self._entries[targets, samples, SMALLEST_UP]))

    def _ranges(self, level: int) -> tuple[Integers, Integers]:
        """[open gate, slot]: the lowest and the highest level that its samples are taken to have."""
        if not level:
            highest = self.slots.device[None, :, HIGHEST].astype(np.int64)
            return 0 * highest, highest
        parents = np.repeat(self._split, 2)
        lowest, highest = self._lowest[parents], self._highest[parents]
        pairs, (slots, cuts) = (
            2 * np.arange(len(self._split)),
            np.divmod(self._tests[self._split], CUT_MASK + 1),
        )
        highest[pairs, slots], lowest[pairs + 1, slots] = cuts - 1, cuts
        return lowest, highest

    def draw_candidates(self, level: int) -> None:
        keys = draw(self.plan.device[KEY], np.arange(self.edges[level], self.edges[level + 1]))
        reached = self.masses[: len(keys)].cumsum(axis=1)
        drawn = (reached[:, :-1] <= below(keys, CLASS_DRAW, reached[:, -1])[:, None]).sum(axis=1)
        self._scores = drawn if self.batch.loss.scores > 2 else np.full(len(keys), self.first_score)

        self._lowest, self._highest = lowest, highest = self._ranges(level)
        bits, bins = draw(keys[:, None], np.arange(lowest.shape[1])).astype(np.int64), self.options.bins
        # Bins start at a random place below the range, so that gates of like ranges try different cuts.
        self._widths = np.where(highest - lowest < bins, 1, (highest - lowest + bins - 1) // (bins - 1))
        self._origins = lowest - ((bits & 0xFFFF) * self._widths >> 16)
        self._last_bins = (highest - self._origins) // self._widths * (bits >> 16 < self.share)

    def accumulate_errors(self, level: int) -> None:
        samples, gates = self._open_samples(level)
        levels = self.batch.levels[self.slots.device[:, INPUT], self.batch.own][:, samples].T
        bins = np.clip((levels - self._origins[gates]) // self._widths[gates], 0, self._last_bins[gates])
        self._sums = np.zeros((*self._lowest.shape, self.options.bins, len(MOVES)), np.int64)
        cells = gates[:, None], np.arange(levels.shape[1]), bins
        np.add.at(self._sums, cells, self._entries[self._scores[gates], samples, None])

    def sums(self, level: int) -> Array:
        """[open gate, slot, bin, move]."""
        return self._sums

    def prices(self) -> tuple[Integers, int, int]:
        """Of each move, of a gate's support, and of two new gates."""
        moves, heaviest, tally = self.moves, self.batch.heaviest, self.batch.tally
        gates = int(tally[POOL_LOSS] // max(tally[POOL_SAMPLES], 1)) * moves.gate_price >> CHANGE_BITS
        return moves.move_prices // heaviest, moves.least_support // heaviest, gates

    def best_tests(self, level: int) -> tuple[Integers, Integers]:
        """Each open gate's best `slot << CUT_BITS | cut`, and its gain, which is 0 if there is none."""
        sums, (move_prices, least_support, _) = self._sums, self.prices()
        above = sums[:, :, ::-1].cumsum(axis=2)[:, :, ::-1]  # each bin with all higher ones
        total, held = above[:, :, :1], np.count_nonzero(sums, axis=3) > 0
        allowed, gains = (
            held & (np.arange(sums.shape[2]) > 0),
            (total * np.abs(MOVES) + move_prices).min(axis=3),
        )
        sides = np.stack([above, total - above])
        support = (sides[..., LARGEST_UP] + sides[..., LARGEST_DOWN]).min(axis=0)
        gains = gains - (sides * np.abs(MOVES) + move_prices).min(axis=4).sum(axis=0)
        gains += support >> BALANCE_BITS
        allowed &= support >= least_support
        gains = np.maximum(gains * allowed, 0).reshape(len(sums), sums.shape[1] * sums.shape[2])
        gates, (slots, bins) = np.arange(len(sums)), np.divmod(gains.argmax(axis=1), sums.shape[2])
        cuts = self._origins[gates, slots] + bins * self._widths[gates, slots]

        seen = held.any(axis=2) & (self._last_bins > 0)
        first, end = held.argmax(axis=2), sums.shape[2] - held[..., ::-1].argmax(axis=2)
        self._lowest[seen] = np.maximum(self._lowest, self._origins + first * self._widths)[seen]
        self._highest[seen] = np.minimum(self._highest, self._origins + end * self._widths - 1)[seen]
        return slots << CUT_BITS | cuts, gains.max(axis=1)

    def choose(self, level: int) -> None:
        self._tests, gains = self.best_tests(level)
        count = min(int((gains > self.prices()[2]).sum()), self.options.width // 2)
        self._split = np.argsort(-gains, kind="stable")[:count]
        start, first, end = self.span().start, self.edges[level], self.edges[level + 1]
        tests, split = self._tests[self._split], start + first + self._split
        self.gates[split, TEST] = self.slots.device[tests >> CUT_BITS, INPUT] << CUT_BITS | tests & CUT_MASK
        self.gates[split, CHILD] = end + 2 * np.arange(count)
        children = slice(start + end, start + end + 2 * count)
        self.gates[children] = self.values[children] = 0
        self.edges[level + 2], self.starts[self.plan.device[CASCADE] + 1] = end + 2 * count, children.stop
        self.effort[SEARCHED] += len(gains)
        self.effort[DEPTHS] += len(gains) * (level + 1)

    def find_tips(self) -> None:
        self.places[self.batch.own] = tips_of(self.gates[self.span()], self.batch.levels[:, self.batch.own])

    def tabulate_tips(self) -> None:
        self.tip_sums[:] = 0
        entries = self._entries[self.first_score :].transpose(1, 0, 2)
        np.add.at(self.tip_sums[:, self.first_score :], self.places[self.batch.own], entries)

    def measure_steps(self) -> None:
        losses, values = self.used(self.tip_sums) * np.abs(MOVES) + self.prices()[0], self.values[self.span()]
        moved = values + np.take(MOVES, losses.argmin(axis=2)) * (losses.min(axis=2) < 0)
        self.used(self.steps)[:] = np.clip(moved, -self.largest_value, self.largest_value) - values

        batch, own = self.batch, self.batch.own
        scores, targets, places = batch.scores[:, own], batch.targets[own], self.places[own]
        before = sample_losses(batch.loss, scores, targets)
        after = sample_losses(batch.loss, scores + self.steps[places].T, targets)
        self.changes[:] = 0
        np.add.at(self.changes, places, (after - before) * batch.weights[own])

    def adopt(self) -> None:
        steps, changes = self.used(self.steps), self.used(self.changes)
        accepted = changes < -self.min_gain
        self.tally[PROPOSALS] += steps.any(axis=1).sum()
        self.tally[COMMITS] += accepted.sum()
        self.tally[GAIN] += (-changes[accepted] // WEIGHT_ONE).sum()
        steps[~accepted] = 0
        self.values[self.span()] += steps

    def measure_trials(self, trials: Self, changes: Array) -> None:
        batch, own = self.batch, self.batch.own
        scores, targets = batch.scores[:, own], batch.targets[own]
        before = sample_losses(batch.loss, scores, targets)
        for trial, span in enumerate(map(trials.span, range(len(changes)))):
            scores = scores + trials.values[span][tips_of(trials.gates[span], batch.levels[:, own])].T
            changes[trial] += (sample_losses(batch.loss, scores, targets) - before) @ batch.weights[own]

    def adopt_trials(self, trials: Self, spans: Array, changes: Array) -> None:
        first, end = self.plan.device[[GROWN, CASCADE]]
        prefixes = np.append(-self.min_gain, changes[: end - first])
        trials.plan.device[GROWN] = accepted = prefixes.argmin()
        for trial, cascade in enumerate(range(first, end)):
            kept = trial < accepted
            self.starts[cascade + 1] = self.starts[cascade] + (size := spans[trial, 1] if kept else 1)
            self.gates[self.span(cascade)] = trials.gates[trials.span(trial)][:size] * kept
            self.values[self.span(cascade)] = trials.values[trials.span(trial)][:size] * kept
        self.tally[PROPOSALS] += end - first
        self.tally[COMMITS] += accepted
        self.tally[GAIN] += -prefixes[accepted] // WEIGHT_ONE if accepted else 0
