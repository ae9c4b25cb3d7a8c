"""The joint commit of overlapping chains, as every backend must do it."""

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.contracts import speculation
from igl_dist.backends.contracts.batch import LAST_SAMPLES
from igl_dist.backends.contracts.commit import COMMITS, GAIN, PROPOSALS
from igl_dist.backends.contracts.direct import FIRST_NODE, REACHED_START, ROW, STEP_START
from igl_dist.backends.contracts.loss import WEIGHT_ONE
from igl_dist.backends.contracts.speculation import COST, IMPROVEMENT, SENSITIVITY, SINGLE_STEPS
from igl_dist.backends.reference.commit import own_part
from igl_dist.backends.reference.direct import span_of
from igl_dist.backends.reference.loss import sample_losses
from igl_dist.model.chains import NODE
from igl_dist.model.node import node_output

Chosen = NDArray[np.int32] | NDArray[np.intp]


def listed(queue: NDArray[np.int32]) -> NDArray[np.int32]:
    return queue[: queue[-1]].copy()


def enlist(queue: NDArray[np.int32], chains: Chosen) -> None:
    queue[: len(chains)], queue[-1] = chains, len(chains)


class ChainCommit(speculation.ChainCommit):
    def choose(self) -> None:
        changes, headers = self.evaluator.changes, self.evaluator.headers
        self.winners[:] = changes.argmin(axis=1)
        best = changes.min(axis=1)
        self._set_order(np.argsort(best, kind="stable")[: (best < -self.min_gain).sum()])
        self.tally[PROPOSALS] += self.order[-1]

        rows, steps = headers[:-1, ROW], np.diff(headers[:, STEP_START])
        gains = np.maximum(-best, 0) // WEIGHT_ONE
        self.history[rows, IMPROVEMENT] = (self.history[rows, IMPROVEMENT] + gains) // 2
        self.history[rows, SENSITIVITY] = (np.abs(changes[:, :SINGLE_STEPS]) // WEIGHT_ONE).sum(axis=1)
        self.history[rows, COST] = steps
        self.effort += steps.sum(), steps.sum() * self.batch.tally[LAST_SAMPLES]

    def _set_order(self, chains: Chosen) -> None:
        rows = self.evaluator.headers[:-1, ROW]
        enlist(self.order, chains)
        self.turns[:] = 0
        self.turns[rows[chains]] = 1 + np.arange(len(chains))

    def try_in_order(self) -> None:
        self.marginals[:] = 0
        before = self._loss()
        for place, chain in enumerate(listed(self.order)):
            self._run_in_place(chain, place + 1)
            after = self._loss()
            self.marginals[place], before = after - before, after

    def accept(self) -> None:
        tried, evaluator = listed(self.order), self.evaluator
        marginals = self.marginals[: len(tried)]
        totals = np.append(0, marginals.cumsum())
        length = int(totals.argmin()) if totals.min() < -self.min_gain else 0
        chains = tried[:length]
        adopted = evaluator.candidates[chains, self.winners[chains]]
        self.graph.parameters[evaluator.headers[chains, ROW]] = adopted[:, :3]
        self.graph.sources[evaluator.headers[chains, FIRST_NODE]] = adopted[:, 3:]
        self.tally[COMMITS] += length
        self.tally[GAIN] += -totals[length] // WEIGHT_ONE
        enlist(self.rejected, tried[length:])
        self._set_order(tried[length:][marginals[length:] < -self.min_gain])

    def undo_rejected(self) -> None:
        for chain in listed(self.rejected):
            self._run_in_place(chain, 0)

    def _loss(self) -> int:
        batch, part = self.batch, own_part(self.batch)
        return int(
            sample_losses(batch.loss, batch.scores[:, part], batch.targets[part]) @ batch.weights[part]
        )

    def _run_in_place(self, chain: int, applied: int) -> None:
        """Recompute a chain as if the first `applied` proposals of `order` were in the model."""
        graph, evaluator, part = self.graph, self.evaluator, own_part(self.batch)
        signals, headers = graph.signals[:, part], evaluator.headers
        _, outputs, features = evaluator.reached[span_of(headers, chain, REACHED_START)].T
        before = signals[outputs].astype(np.int32)
        for node in evaluator.steps[span_of(headers, chain, STEP_START), NODE]:
            row = graph.parameter_rows[node]
            values, sources = graph.parameters[row], graph.sources[node]
            if 0 < self.turns[row] <= applied:
                proposer = self.order[self.turns[row] - 1]
                values = evaluator.candidates[proposer, self.winners[proposer]]
                sources = values[3:] if node == headers[proposer, FIRST_NODE] else sources
            left, right = signals[sources]
            signals[graph.inputs + node] = node_output(
                left, right, values[:2], values[2], graph.scale, graph.shift
            )
        self.batch.scores[:, part] += graph.readout[features].T @ (signals[outputs] - before)
