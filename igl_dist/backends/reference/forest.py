"""The tabulated evaluator, as every backend must compute it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array
from igl_dist.backends.contracts import forest
from igl_dist.backends.contracts.batch import COUNT, END, HEAVIEST
from igl_dist.backends.contracts.forest import SEED_BITS, SHORTLIST, WIRING_GROUP, Step
from igl_dist.backends.contracts.loss import TABLE_BITS, TABLE_MAX
from igl_dist.backends.contracts.pool import Pool
from igl_dist.backends.reference.commit import own_part
from igl_dist.backends.reference.loss import Integers, round_to_table, sample_losses, table_range, table_unit
from igl_dist.model.forest import tree_signals
from igl_dist.model.functions import PASS_LEFT, ZERO
from igl_dist.model.hashing import below, draw


class Forest(forest.Forest):
    def add_scores(self, pool: Pool, genes: NDArray[np.int32], weights: NDArray[np.int32]) -> None:
        span = slice(*pool.span)
        for tree, row in zip(genes, weights, strict=True):
            root = tree_signals(tree[None], self.functions, pool.levels[:, span])[0, 1]
            pool.own_scores[:, span] += row[:, None] * root

    def forward(self, pool: Pool) -> None:
        self.add_scores(pool, self.genes[: self.plan.device[1]], self.weights[: self.plan.device[1]])

    def refresh(self, pool: Pool) -> None:
        self.wave_weights[: self.wave] = self.weights[self.members.device]
        self.add_scores(pool, self.wave_genes, self.wave_weights)

    def draw_seeds(self, slot: int) -> None:
        batch, classes = self.batch, self.batch.loss.scores
        samples = np.arange(batch.sizes[COUNT])[own_part(batch)]
        dither = batch.dither[samples].astype(np.int64)
        largest = np.zeros(self.wave, np.int64)
        np.maximum.at(largest, dither % self.wave, dither)
        winners = dither == largest[dither % self.wave]
        samples, dither = samples[winners], dither[winners]

        targets, every = batch.targets[samples].astype(np.int64), np.arange(classes)[:, None]
        standings = batch.scores[:, samples].astype(np.int64) * classes + (every + dither) % classes
        rivals = np.where(every == targets, np.iinfo(np.int64).min, standings).argmax(axis=0)
        entries = (dither << SEED_BITS | targets) << SEED_BITS | rivals
        np.maximum.at(self.seeds[slot], dither % self.wave, entries)

    def begin(self) -> None:
        seeds, field = self.seeds.max(axis=0), (1 << SEED_BITS) - 1
        planted = (seeds > 0) & (self.genes[self.members.device, 1] == ZERO)
        trees, seeds = self.members.device[planted], seeds[planted]
        sizes = np.where(trees % 2, -self.plan.device[2], self.plan.device[2])
        self.weights[trees] = 0
        self.weights[trees, seeds >> SEED_BITS & field], self.weights[trees, seeds & field] = sizes, -sizes
        self.seeds[:] = 0

        self.wave_genes[:] = np.tile(self.genes[self.members.device], (2, 1))
        self.commit.factors[:] = self.weights[self.members.device]
        self.wave_weights[self.wave :] = -self.commit.factors

    def _signals(self, tree: int) -> NDArray[np.uint8]:
        levels = self.batch.levels[:, : self.batch.sizes[END]]
        return tree_signals(self.trial[tree, None], self.functions, levels)[0]

    def table_limits(self) -> Integers:
        """For each tree of the wave, the weighted loss that its rounded table holds as TABLE_MAX."""
        loss, factors = self.batch.loss, self.commit.factors
        spans = np.ptp(factors, axis=1) if loss.classifies else np.abs(factors[:, 0])
        return table_range(loss.objective, loss.step, spans * self.scale, int(self.batch.sizes[HEAVIEST]))

    def tabulate_roots(self) -> None:
        batch, end, limits = self.batch, self.batch.sizes[END], self.table_limits()
        self._root_tables = {}
        for tree in self.own:
            moves = np.arange(self.scale + 1)[:, None, None] - self._signals(tree)[1]
            scores = batch.scores[:, :end] + self.commit.factors[tree, :, None] * moves
            losses = sample_losses(batch.loss, scores, batch.targets[:end])
            table = (losses - losses.min(axis=0)) * batch.weights[:end]
            if self.limbs == 1:
                table = round_to_table(table, limits[tree], batch.dither[:end])
            self._root_tables[tree] = table  # [root output, sample]

    def other_channels(self, step: Step) -> NDArray[np.int32]:
        """[wiring group, rewirings]: the channels that this step tries."""
        groups = np.arange(-(-self.wave // WIRING_GROUP))[:, None]
        keys = draw(draw(self.plan.device[0], step.replaced), groups)
        tickets = below(keys, np.arange(step.rewirings), self.lottery.shape[1])
        return self.lottery[self.patches.device[:, None], tickets]

    def tabulate(self, step: Step) -> None:
        sums, end, values = self.sums(step), self.batch.sizes[END], np.arange(self.scale + 1)
        others = self.other_channels(step)
        for slot, tree in enumerate(self.own):
            signals = self._signals(tree)
            roots, node = np.broadcast_to(values[:, None], (len(values), end)), step.node
            while node > 1:
                pair = (signals[node ^ 1], roots) if node & 1 else (roots, signals[node ^ 1])
                node //= 2
                roots = self.functions.outputs[self.trial[tree, node]][pair]
            table = np.take_along_axis(self._root_tables[tree], roots, axis=0)

            channels = self.batch.levels[others[tree // WIRING_GROUP], :end]
            wirings = np.vstack([channels, signals[step.replaced], np.ones(end, np.uint8)])
            replaced = wirings == values[1:, None, None]  # [a - 1, wiring, sample]
            kept = signals[step.replaced ^ 1] == values[:, None]  # [b, sample]
            for limb in range(self.limbs):
                digits = table >> (TABLE_BITS * limb) & TABLE_MAX
                losses = kept[:, None] * (digits[1:] - digits[0])  # [b, y - 1, sample]
                sums[slot, limb, ..., : len(wirings)] = np.einsum("aws,bys->abyw", replaced, losses)

    def cell_losses(self, step: Step, slot: int) -> Integers:
        """[wiring, a, b, y] for an own tree: the sums, limbs joined, with a = 0 and y = 0 put back."""
        limbs = self.sums(step)[slot].astype(np.int64)
        joined = np.sum([limb << (TABLE_BITS * index) for index, limb in enumerate(limbs)], axis=0)
        joined = np.moveaxis(joined, -1, 0)
        cells = np.pad(joined[: step.rewirings + 1], ((0, 0), (1, 0), (0, 0), (1, 0)))
        cells[:, 0, :, 1:] = joined[step.rewirings + 1, 0] - cells[:, 1:, :, 1:].sum(axis=1)
        return cells

    def function_outputs(self, step: Step) -> NDArray[np.uint8]:
        """[function, replaced input, kept input]."""
        return self.functions.outputs.transpose(0, 2, 1) if step.port else self.functions.outputs

    def best_candidates(self, step: Step, part: range) -> Integers:
        """For each own tree in `part`, its best function and wiring and the change of score; else 0."""
        outputs = self.function_outputs(step)
        replaced, kept = np.indices(outputs.shape[1:])
        choices = np.zeros((len(self.own), 3), np.int64)
        for slot in part:
            cells, present = self.cell_losses(step, slot), self.trial[self.own[slot], step.node]
            bounds = cells[: step.rewirings].min(axis=3).sum(axis=(1, 2))
            shortlist = [step.rewirings, *np.argsort(bounds, kind="stable")[: SHORTLIST - 1]]
            scores = cells[shortlist][:, replaced, kept, outputs].sum(axis=(2, 3))
            place, function = np.unravel_index(scores.argmin(), scores.shape)
            change = scores.min() - scores[0, present]
            choices[slot] = function if change else present, shortlist[place], change
        return choices

    def choose(self, step: Step, part: range, add_up: Callable[[Array], None]) -> None:
        choices = self.best_candidates(step, part)
        add_up(choices)
        functions, wirings, changes = choices.T
        trees = np.array(self.own, np.int64)
        self.trial[trees, step.node] = functions
        self.commit.changes[trees] += changes * (
            table_unit(self.table_limits()[trees]) if self.limbs == 1 else 1
        )
        rewired = wirings < step.rewirings
        trees, gene = trees[rewired], step.replaced
        while gene < self.ports:
            self.trial[trees, gene] = PASS_LEFT
            gene *= 2
        self.trial[trees, gene] = self.other_channels(step)[trees // WIRING_GROUP, wirings[rewired]]

    def outputs(self, count: int, target: Array) -> None:
        part = own_part(self.batch)
        signals = tree_signals(self.wave_genes[:count], self.functions, self.batch.levels[:, part])
        target[:count, part] = signals[:, 1]

    def adopt(self) -> None:
        rejected = self.commit.accepted == 0
        self.trial[rejected] = self.wave_genes[self.wave :][rejected]
        self.genes[self.members.device] = self.trial
