"""Shared trees, as every backend must compute them. Here a candidate runs its whole tree."""

import numpy as np
from numpy.typing import NDArray

from igl_dist.families.conv.contract import CANDIDATES, NO_CANDIDATE, STRIP, SharedTrees
from igl_dist.families.trees.reference import ReferenceTrees
from igl_dist.model.forest import tree_signals
from igl_dist.model.hashing import below, draw
from igl_dist.search.loss.reference import Integers, sample_losses


class ReferenceSharedTrees(ReferenceTrees, SharedTrees):
    def run_tree(self, tree: NDArray[np.int32], levels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return self._run_on_patches(tree, self.sharing.patches(levels))

    def _run_on_patches(self, tree: NDArray[np.int32], patches: NDArray[np.uint8]) -> NDArray[np.uint8]:
        root = tree_signals(tree[None], self.functions, patches.reshape(len(patches), -1))[:, 1]
        return self.sharing.highest_in_cells(root.reshape(1, *patches.shape[1:]))

    def _keys(self, gene: int) -> NDArray[np.uint32]:
        """[own tree, 1]."""
        return draw(draw(self.plan.device[0], gene), np.array(self.own)[:, None])

    def _places(self, gene: int, edges: NDArray[np.int32]) -> tuple[Integers, NDArray[np.bool_]]:
        """[own tree, draw], and which draws have any place to land."""
        widths = np.diff(edges)
        return (edges[:-1] + below(self._keys(gene), np.arange(len(widths)), widths)) * (
            widths > 0
        ), widths > 0

    def generate(self, gene: int) -> None:
        choices = self.choices
        if gene < self.ports:
            places, usable = self._places(gene, choices.function_edges)
            values = choices.neighbours[self.own_trial[:, gene, None], places]
        else:
            places, usable = self._places(gene, choices.strip_edges)
            values = (choices.strips[places, None] + np.arange(STRIP)).reshape(-1, CANDIDATES)
            usable = (usable[:, None] & (np.arange(STRIP) < self.sharing.patch[1])).ravel()
        self.candidates[:] = np.where(usable, values, NO_CANDIDATE)

    def evaluate(self, gene: int) -> None:
        batch, samples = self.batch, self.batch.drawn
        factors, before = self.by_tree(self.commit.factors), self.by_tree(self.commit.before)
        patches = self.sharing.patches(batch.levels[:, samples])
        self.losses[:] = 0
        for slot, index in np.argwhere(self.candidates != NO_CANDIDATE):
            member = self.own[slot]
            tree = self.trial[member].copy()
            tree[gene] = self.candidates[slot, index]
            moves = self._run_on_patches(tree, patches).astype(np.int64) - before[member, :, samples]
            scores = batch.scores[:, samples] + factors[member].T @ moves
            losses = sample_losses(batch.loss, scores, batch.targets[samples])
            self.losses[slot, index] = losses @ batch.weights[samples]

    def choose(self, gene: int) -> None:
        slots = np.arange(len(self.own))
        order = (below(self._keys(gene), CANDIDATES, CANDIDATES) + np.arange(CANDIDATES)) % CANDIDATES
        losses = np.where(self.candidates == NO_CANDIDATE, np.iinfo(np.int64).max, self.losses)
        best = order[slots, np.take_along_axis(losses, order, axis=1).argmin(axis=1)]
        taken = slots[(losses[slots, best] <= self.least) | (gene < self.ports)]
        self.own_trial[taken, gene] = self.candidates[taken, best[taken]]
        self.least[taken] = losses[taken, best[taken]]
