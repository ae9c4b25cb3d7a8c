"""Shared trees, as every backend must compute them. Here a candidate runs its whole tree."""

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array
from igl_dist.backends.contracts import shared_trees
from igl_dist.backends.contracts.batch import END
from igl_dist.backends.contracts.pool import Pool
from igl_dist.backends.contracts.shared_trees import CANDIDATES, NO_CANDIDATE, STRIP
from igl_dist.backends.reference.commit import own_part
from igl_dist.backends.reference.loss import Integers, sample_losses
from igl_dist.model.forest import tree_signals
from igl_dist.model.hashing import below, draw


class SharedTrees(shared_trees.SharedTrees):
    def _pooled(self, tree: NDArray[np.int32], patches: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """[cells, samples]."""
        root = tree_signals(tree[None], self.functions, patches.reshape(len(patches), -1))[:, 1]
        return self.sharing.pool(root.reshape(1, *patches.shape[1:]))

    def by_tree(self, rows: Array) -> Array:
        return rows.reshape(-1, self.sharing.cells, rows.shape[1])

    def add_scores(self, pool: Pool, genes: NDArray[np.int32], weights: NDArray[np.int32]) -> None:
        span = slice(*pool.span)
        patches = self.sharing.patches(pool.levels[:, span])
        for tree, rows in zip(genes, self.by_tree(weights), strict=True):
            pool.own_scores[:, span] += rows.T @ self._pooled(tree, patches)

    def forward(self, pool: Pool) -> None:
        self.add_scores(pool, self.genes, self.weights)

    def refresh(self, pool: Pool) -> None:
        members, weights = self.members.device, self.by_tree(self.wave_weights)
        present, replaced = weights[: len(members)], weights[len(members) :]
        replaced[:] = -present[: self.wave] * self.commit.accepted[:, None, None]
        present[:] = self.by_tree(self.weights)[members] - present
        present[: self.wave] -= replaced
        self.add_scores(pool, self.wave_genes, self.wave_weights)

    def begin(self) -> None:
        members = self.members.device
        self.wave_genes[:] = self.genes[np.append(members, members[: self.wave])]
        self.by_tree(self.wave_weights)[: len(members)] = self.by_tree(self.weights)[members]
        self.commit.factors[:] = self.wave_weights[: len(self.commit.factors)]

    def samples(self, whole_batch: bool) -> slice:
        return slice(0, int(self.batch.sizes[END])) if whole_batch else own_part(self.batch)

    def features(self, genes: Array, target: Array, whole_batch: bool = False) -> None:
        samples = self.samples(whole_batch)
        patches = self.sharing.patches(self.batch.levels[:, samples])
        for tree, rows in zip(genes, self.by_tree(target), strict=True):
            rows[:, samples] = self._pooled(tree, patches)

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
            values = choices.neighbours[self.trial[self.own.start : self.own.stop, gene, None], places]
        else:
            places, usable = self._places(gene, choices.strip_edges)
            values = (choices.strips[places, None] + np.arange(STRIP)).reshape(-1, CANDIDATES)
            usable = (usable[:, None] & (np.arange(STRIP) < self.sharing.patch[1])).ravel()
        self.candidates[:] = np.where(usable, values, NO_CANDIDATE)

    def evaluate(self, gene: int) -> None:
        batch, samples = self.batch, self.samples(whole_batch=True)
        patches = self.sharing.patches(batch.levels[:, samples])
        factors, before = self.by_tree(self.commit.factors), self.by_tree(self.commit.before)
        self.losses[:] = 0
        for slot, index in np.argwhere(self.candidates != NO_CANDIDATE):
            member = self.own[slot]
            tree = self.trial[member].copy()
            tree[gene] = self.candidates[slot, index]
            moves = self._pooled(tree, patches).astype(np.int64) - before[member, :, samples]
            scores = batch.scores[:, samples] + factors[member].T @ moves
            losses = sample_losses(batch.loss, scores, batch.targets[samples])
            self.losses[slot, index] = losses @ batch.weights[samples]

    def choose(self, gene: int) -> None:
        slots = np.arange(len(self.own))
        order = (below(self._keys(gene), CANDIDATES, CANDIDATES) + np.arange(CANDIDATES)) % CANDIDATES
        losses = np.where(self.candidates == NO_CANDIDATE, np.iinfo(np.int64).max, self.losses)
        best = order[slots, np.take_along_axis(losses, order, axis=1).argmin(axis=1)]
        taken = slots[(losses[slots, best] <= self.least) | (gene < self.ports)]
        self.trial[self.own.start + taken, gene] = self.candidates[taken, best[taken]]
        self.least[taken] = losses[taken, best[taken]]

    def adopt(self) -> None:
        rejected = self.commit.accepted == 0
        self.trial[rejected] = self.originals[rejected]
        self.genes[self.members.device[: self.wave]] = self.trial
