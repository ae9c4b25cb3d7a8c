"""Launches `speculation.cu`."""

from typing import Any

import numpy as np

from igl_dist.backends.base import Array
from igl_dist.backends.contracts import commit, speculation
from igl_dist.backends.contracts.batch import LAST_SAMPLES
from igl_dist.backends.cuda.backend import CudaBackend
from igl_dist.backends.cuda.graph import node_constants

THREADS = 128
NAMES = ("IMPROVEMENT", "SENSITIVITY", "COST", "SINGLE_STEPS")


class ChainCommit(speculation.ChainCommit):
    backend: CudaBackend

    def prepare(self) -> None:
        constants = {
            **node_constants(self.graph),
            **{name: getattr(speculation, name) for name in NAMES},
            **{f"TALLY_{name}": getattr(commit, name) for name in ("PROPOSALS", "COMMITS", "GAIN")},
            "THREADS": THREADS,
        }
        self._module = self.backend.compile("speculation.cu", constants)

    def _decide(self, kernel: str, *arguments: Any) -> None:
        shape = self.evaluator.shape
        self.backend.launch(
            self._module, kernel, 1, shape.chains, self.order, self.turns, self.tally,
            self.evaluator.headers, shape.chains, np.int64(self.min_gain), self.winners, shape.candidates,
            *arguments,
        )  # fmt: skip

    def _run_in_place(self, queue: Array, marginals: Array | None) -> None:
        graph, evaluator, batch = self.graph, self.evaluator, self.batch
        self.backend.launch(
            self._module, "run_in_place", batch.pitch // THREADS, THREADS, marginals, queue, self.turns,
            evaluator.headers, evaluator.shape.chains, self.winners, evaluator.shape.candidates,
            evaluator.candidates, evaluator.steps, evaluator.reached, graph.sources, graph.parameter_rows,
            graph.parameters, graph.readout, graph.inputs, graph.signals, batch.scores, batch.targets,
            batch.weights, batch.sizes, batch.pitch, batch.loss.step, batch.loss.reach,
        )  # fmt: skip

    def choose(self) -> None:
        self.backend.clear(self.turns)  # The last wave may have left proposals in `order`.
        samples = self.batch.tally[LAST_SAMPLES:]
        self._decide("choose_candidates", self.evaluator.changes, self.history, self.effort, samples)

    def try_in_order(self) -> None:
        self.backend.clear(self.marginals)
        self._run_in_place(self.order, self.marginals)

    def accept(self) -> None:
        model = (self.graph.parameters, self.graph.sources)
        self._decide("accept_prefix", self.evaluator.candidates, self.marginals, self.rejected, *model)

    def undo_rejected(self) -> None:
        self._run_in_place(self.rejected, None)
