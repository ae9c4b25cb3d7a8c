"""The direct evaluator, as every backend must do it."""

import numpy as np

from igl_dist.backends.contracts import direct
from igl_dist.backends.contracts.batch import COUNT
from igl_dist.backends.contracts.direct import (
    CACHED_START,
    CANDIDATE_FIELDS,
    FIRST_NODE,
    REACHED_START,
    REPLACED,
    ROW,
    STEP_START,
)
from igl_dist.backends.reference.loss import Integers, sample_losses
from igl_dist.model.node import node_output


def span_of(headers: Integers, chain: int, start: int) -> slice:
    return slice(headers[chain, start], headers[chain + 1, start])


class DirectEvaluator(direct.DirectEvaluator):
    def generate(self) -> None:
        graph, headers = self.graph, self.headers[:-1]
        current = np.hstack([graph.parameters[headers[:, ROW]], graph.sources[headers[:, FIRST_NODE]]])[
            :, None
        ]
        replaced = self.moves[..., REPLACED, None] >> np.arange(CANDIDATE_FIELDS) & 1
        moved = self.moves[..., :REPLACED] + current * (1 - replaced)
        weight, lowest, highest = self.shape.limits
        last = len(graph.signals) - 1
        limited = np.clip(moved, [-weight, -weight, lowest, 0, 0], [weight, weight, highest, last, last])
        self.candidates[:] = np.where(moved == current, current, limited)

    def evaluate(self) -> None:
        self.changes[:] = 0
        for chain in self.shape.own:
            self.changes[chain] = self._changes(chain)

    def _changes(self, chain: int) -> Integers:
        """Slots are [candidates, samples]."""
        graph, batch, candidates = self.graph, self.batch, self.candidates[chain]
        count = batch.sizes[COUNT]
        signals = graph.signals[:, :count]
        cached = self.cached[span_of(self.headers, chain, CACHED_START)]
        slots = {0: signals[candidates[:, 3]], 1: signals[candidates[:, 4]]}
        for *operands, slot, node in self.steps[span_of(self.headers, chain, STEP_START)].tolist():
            left, right = (slots[place] if place >= 0 else signals[cached[~place]] for place in operands)
            row = graph.parameter_rows[node]
            values = candidates[:, None] if row == self.headers[chain, ROW] else graph.parameters[row]
            slots[slot] = node_output(left, right, values[..., :2], values[..., 2], graph.scale, graph.shift)

        scores = np.tile(batch.scores[:, :count].astype(np.int64), (len(candidates), 1, 1))
        for slot, signal, feature in self.reached[span_of(self.headers, chain, REACHED_START)].tolist():
            moves = slots[slot].astype(np.int64) - signals[signal]
            scores += graph.readout[feature, :, None] * moves[..., None, :]
        losses = sample_losses(batch.loss, scores, batch.targets[:count])
        return (losses - graph.losses[:count]) @ batch.weights[:count]  # type: ignore[no-any-return]
