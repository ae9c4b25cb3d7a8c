"""The joint commit, as every backend must do it."""

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.contracts import batch, commit
from igl_dist.backends.contracts.batch import PART_END, PART_START
from igl_dist.backends.contracts.commit import COMMITS, GAIN, PREFIXES, PROPOSALS, prefix_length
from igl_dist.backends.contracts.loss import WEIGHT_ONE
from igl_dist.backends.reference.loss import Integers, sample_losses


def own_part(samples: batch.Batch) -> slice:
    return slice(int(samples.sizes[PART_START]), int(samples.sizes[PART_END]))


class Commit(commit.Commit):
    def _effect(self, proposals: NDArray[np.int32]) -> Integers:
        """[scores, samples]: what these proposals together add to the scores."""
        part = own_part(self.batch)
        rows = (proposals[:, None] * self.cells + np.arange(self.cells)).ravel()
        moves = self.after[rows, part].astype(np.int64) - self.before[rows, part]
        return self.factors[rows].T @ moves + self.offsets[proposals].sum(axis=0)[:, None]

    def _change(self, proposals: NDArray[np.int32]) -> int:
        part = own_part(self.batch)
        scores, targets = self.batch.scores[:, part], self.batch.targets[part]
        before = sample_losses(self.batch.loss, scores, targets)
        after = sample_losses(self.batch.loss, scores + self._effect(proposals), targets)
        return int((after - before) @ self.batch.weights[part])

    def measure_each(self, first_round: bool) -> None:
        for proposal in range(self.proposals):
            still_open = first_round or not self.accepted[proposal]
            self.changes[proposal] = self._change(np.array([proposal])) if still_open else 0

    def measure_prefixes(self, first_round: bool) -> None:
        count = self.rank_proposals(first_round)
        for index in range(PREFIXES):
            self.prefix_changes[index] = self._change(self.order[: prefix_length(index, count)])

    def accept(self) -> None:
        self.batch.scores[:, own_part(self.batch)] += self._effect(self.mark_best_prefix()).astype(np.int32)

    def rank_proposals(self, first_round: bool) -> int:
        count = int((self.changes < -self.min_gain).sum())
        self.order[:] = [*np.argsort(self.changes, kind="stable"), count]
        if first_round:
            self.accepted[:] = 0
            self.tally[PROPOSALS] += count
        return count

    def mark_best_prefix(self) -> NDArray[np.int32]:
        best = int(self.prefix_changes.argmin())
        self.changes[:] = 0
        if self.prefix_changes[best] >= 0:
            return self.order[:0]
        chosen = self.order[: prefix_length(best, int(self.order[-1]))]
        self.accepted[chosen] = 1
        self.tally[COMMITS] += len(chosen)
        self.tally[GAIN] += -self.prefix_changes[best] // WEIGHT_ONE
        return chosen
