"""The direct evaluator: runs a chain for every candidate and sample, and sums the change of the loss."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Backend
from igl_dist.backends.contracts.graph import CachedGraph
from igl_dist.model.chains import Chain

# A candidate is W1, W2, B, and the two sources of its row's first node.
CANDIDATE_FIELDS = 5
# A move has a value for each of those, then a bit for each: set to replace the field, clear to add to it.
REPLACED = CANDIDATE_FIELDS
# Columns of `DirectEvaluator.headers`. A START is a place in `steps`, `cached` or `reached`, and the next
# chain's is its end.
ROW, FIRST_NODE, SLOTS, STEP_START, CACHED_START, REACHED_START = range(6)


@dataclass(frozen=True)
class WaveShape:
    chains: int
    candidates: int  # for each chain
    own: range  # the chains that this rank evaluates
    longest: int  # no chain has more steps
    most_reached: int  # no chain reaches more outputs
    limits: tuple[int, int, int]  # the largest size of a weight, the lowest bias and the highest


class DirectEvaluator(ABC):
    def __init__(self, backend: Backend, graph: CachedGraph, shape: WaveShape) -> None:
        self.backend = backend
        self.graph = graph
        self.batch = graph.batch
        self.shape = shape

        self.headers = backend.zeros((shape.chains + 1, 6), np.int32)
        self.steps = backend.zeros((shape.chains * shape.longest, 4), np.int32)
        self.cached = backend.zeros(2 * len(self.steps), np.int32)
        self.reached = backend.zeros((shape.chains * shape.most_reached, 3), np.int32)
        self.moves = backend.zeros((shape.chains, shape.candidates, CANDIDATE_FIELDS + 1), np.int32)
        self.candidates = backend.zeros((shape.chains, shape.candidates, CANDIDATE_FIELDS), np.int32)
        self.changes = backend.zeros((shape.chains, shape.candidates), np.int64)  # of the weighted loss
        self.prepare()

    def prepare(self) -> None:  # noqa: B027
        """A backend's own set-up: scratch memory and compiled code."""

    def load(self, chains: Sequence[Chain], moves: NDArray[np.int32]) -> None:
        """Send a wave's work to the device. The chains' rows must differ."""
        headers = np.zeros(self.headers.shape, np.int32)
        headers[:-1, :STEP_START] = [(chain.row, chain.first_node, chain.slots) for chain in chains]
        headers[1:, STEP_START:] = np.cumsum(
            [(len(chain.steps), len(chain.cached), len(chain.outputs)) for chain in chains], axis=0
        )
        for array, values in (
            (self.headers, headers),
            (self.steps, np.concatenate([chain.steps for chain in chains])),
            (self.cached, np.concatenate([chain.cached for chain in chains])),
            (self.reached, np.concatenate([chain.outputs for chain in chains])),
            (self.moves, moves),
        ):
            if len(values):
                self.backend.write(array[: len(values)], values)

    def tune(self, slots: int, cached: int, mapping: str) -> None:  # noqa: B027
        """Choose how to run chains like the loaded ones, most of which need no more than these sizes."""

    @abstractmethod
    def generate(self) -> None:
        """Set `candidates`: apply each move to the model, and cut a changed parameter off at the limits."""

    @abstractmethod
    def evaluate(self) -> None:
        """Set `changes` over the whole batch for this rank's chains, and to 0 for the others."""
