"""The tabulated evaluator, as every backend must compute it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array
from igl_dist.families.forest.contract import SEED_BITS, SHORTLIST, WIRING_GROUP, Forest, Step
from igl_dist.families.trees.reference import ReferenceTrees
from igl_dist.model.forest import tree_signals
from igl_dist.model.functions import PASS_LEFT, ZERO
from igl_dist.model.hashing import below, draw
from igl_dist.search.batch.contract import COUNT
from igl_dist.search.batch.reference import ReferenceBatch
from igl_dist.search.loss.reference import Integers, round_to_table, sample_losses, table_range, table_unit
from igl_dist.search.pool.contract import Pool


class ReferenceForest(ReferenceTrees, Forest):
    chooses_in_parts = True
    searched: ReferenceBatch

    def run_tree(self, tree: NDArray[np.int32], levels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return tree_signals(tree[None], self.functions, levels)[:, 1]

    def forward(self, pool: Pool) -> None:
        grown = self.plan.device[1]
        self.add_scores(pool, self.genes[:grown], self.weights[:grown])

    def list_channels(self, listed: Array, replaced: Array) -> None:
        ports = self.genes[self.members.device, self.ports :].ravel()
        steps = (Step(gene // 2, gene % 2, self.tabulation.rewirings) for gene in replaced.tolist())
        others = [self.other_channels(step) for step in steps]
        listed[:] = np.append(ports, np.hstack(others)) if others else ports

    def draw_seeds(self, seat: int) -> None:
        batch, classes = self.batch, self.batch.loss.scores
        samples = np.arange(batch.sizes[COUNT])
        dither = batch.dither[samples].astype(np.int64)
        largest = np.zeros(self.wave, np.int64)
        np.maximum.at(largest, dither % self.wave, dither)
        winners = dither == largest[dither % self.wave]
        samples, dither = samples[winners], dither[winners]

        targets, every = batch.targets[samples].astype(np.int64), np.arange(classes)[:, None]
        standings = batch.scores[:, samples].astype(np.int64) * classes + (every + dither) % classes
        rivals = np.where(every == targets, np.iinfo(np.int64).min, standings).argmax(axis=0)
        entries = (dither << SEED_BITS | targets) << SEED_BITS | rivals
        np.maximum.at(self.seeds[seat], dither % self.wave, entries)

    def plant_seeds(self) -> None:
        seeds, field = self.seeds.max(axis=0), (1 << SEED_BITS) - 1
        planted = (seeds > 0) & (self.genes[self.members.device, 1] == ZERO)
        trees, seeds = self.members.device[planted], seeds[planted]
        sizes = np.where(trees % 2, -self.plan.device[2], self.plan.device[2])
        self.weights[trees] = 0
        self.weights[trees, seeds >> SEED_BITS & field], self.weights[trees, seeds & field] = sizes, -sizes
        self.seeds[:] = 0

    def table_limits(self) -> Integers:
        """For each tree of the wave, the weighted loss that its rounded table holds as TABLE_MAX."""
        loss, factors = self.batch.loss, self.commit.factors
        spans = np.ptp(factors, axis=1) if loss.classifies else np.abs(factors[:, 0])
        return table_range(loss.objective, loss.step, spans * self.scale, self.batch.heaviest)

    def _signals(self, tree: int) -> NDArray[np.uint8]:
        """[gene, sample]."""
        batch = self.searched
        return tree_signals(self.trial[tree, None], self.functions, batch.levels[:, batch.drawn])[0]

    def tabulate_roots(self) -> None:
        batch, drawn, limits = self.searched, self.searched.drawn, self.table_limits()
        self._root_losses = {}  # for each tree: [root output, sample]
        for tree in self.own:
            moves = np.arange(self.scale + 1)[:, None, None] - self._signals(tree)[1]
            scores = batch.scores[:, drawn] + self.commit.factors[tree, :, None] * moves
            losses = sample_losses(batch.loss, scores, batch.targets[drawn])
            table = (losses - losses.min(axis=0)) * batch.weights[drawn]
            if not self.tabulation.exact:
                table = round_to_table(table, limits[tree], batch.dither[drawn])
            self._root_losses[tree] = table

    def other_channels(self, step: Step) -> NDArray[np.int32]:
        """[wiring group, rewirings]: the channels that this step tries."""
        groups = np.arange(-(-self.wave // WIRING_GROUP))[:, None]
        keys = draw(draw(self.plan.device[0], step.replaced), groups)
        tickets = below(keys, np.arange(step.rewirings), self.lottery.shape[1])
        return self.lottery[self.patches.device[:, None], tickets]

    def evaluate_chains(self, step: Step) -> None:
        self._node_losses = {}  # for each tree: [node output, sample]
        for tree in self.own:
            signals, node = self._signals(tree), step.node
            values = np.broadcast_to(np.arange(self.scale + 1)[:, None], self._root_losses[tree].shape)
            while node > 1:
                pair = (signals[node ^ 1], values) if node & 1 else (values, signals[node ^ 1])
                node //= 2
                values = self.functions.outputs[self.trial[tree, node]][pair]
            self._node_losses[tree] = np.take_along_axis(self._root_losses[tree], values, axis=0)

    def accumulate_errors(self, step: Step) -> None:
        levels, others = self.scale + 1, self.other_channels(step)
        self._totals = np.zeros((len(self.own), step.rewirings + 1, levels, levels, levels), np.int64)
        for totals, tree in zip(self._totals, self.own, strict=True):
            signals = self._signals(tree)
            channels = self.searched.levels[others[tree // WIRING_GROUP], self.searched.drawn]
            for by_inputs, replaced in zip(totals, [*channels, signals[step.replaced]], strict=True):
                np.add.at(by_inputs, (replaced, signals[step.replaced ^ 1]), self._node_losses[tree].T)

    def sums(self, step: Step) -> Array:
        """[own tree, wiring, replaced input, kept input, output]. The present wiring is the last."""
        return self._totals

    def function_outputs(self, port: int) -> NDArray[np.uint8]:
        """[function, replaced input, kept input]."""
        return self.functions.outputs.transpose(0, 2, 1) if port else self.functions.outputs

    def best_candidates(self, step: Step, part: range) -> Integers:
        """For each own tree in `part`, its best function and wiring and the change of score; else 0."""
        outputs = self.function_outputs(step.port)
        replaced, kept = np.indices(outputs.shape[1:])
        choices = np.zeros((len(self.own), 3), np.int64)
        for slot in part:
            sums, present = self.sums(step)[slot], self.own_trial[slot, step.node]
            bounds = sums[: step.rewirings].min(axis=3).sum(axis=(1, 2))
            shortlist = [step.rewirings, *np.argsort(bounds, kind="stable")[: SHORTLIST - 1]]
            scores = sums[shortlist][:, replaced, kept, outputs].sum(axis=(2, 3))
            place, function = np.unravel_index(scores.argmin(), scores.shape)
            change = scores.min() - scores[0, present]
            choices[slot] = function if change else present, shortlist[place], change
        return choices

    def choose(self, step: Step, part: range, share: Callable[[Array], None]) -> None:
        choices = self.best_candidates(step, part)
        share(choices)
        functions, wirings, changes = choices.T
        trees = np.array(self.own, np.int64)
        self.trial[trees, step.node] = functions
        unit = 1 if self.tabulation.exact else table_unit(self.table_limits()[trees])
        self.commit.changes[trees] += changes * unit
        rewired = wirings < step.rewirings
        trees, gene = trees[rewired], step.replaced
        while gene < self.ports:
            self.trial[trees, gene] = PASS_LEFT
            gene *= 2
        self.trial[trees, gene] = self.other_channels(step)[trees // WIRING_GROUP, wirings[rewired]]
