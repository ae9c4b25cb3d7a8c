"""The exact joint commit of candidates whose chains overlap, so that their effects do not add up."""

from abc import ABC, abstractmethod

import numpy as np

from igl_dist.backends.base import Backend
from igl_dist.backends.contracts.direct import DirectEvaluator

# Columns of `ChainCommit.history`. The first two are in units of loss at weight one.
IMPROVEMENT, SENSITIVITY, COST = range(3)
SINGLE_STEPS = 6  # the first candidates of every chain; their effect is its sensitivity


class ChainCommit(ABC):
    """Applies the proposals to the cache one after another, each by running its chain in place.

    A proposal must not rewire a node to one that lies in any of the wave's chains: every chain is then still
    complete, whichever proposals came before it. The cache and the scores are kept right over this rank's
    part of the batch only.
    """

    def __init__(self, backend: Backend, evaluator: DirectEvaluator, min_gain: int) -> None:
        self.backend = backend
        self.evaluator = evaluator
        self.graph = evaluator.graph
        self.batch = evaluator.batch
        self.min_gain = min_gain
        chains, rows = evaluator.shape.chains, len(self.graph.parameters)

        self.winners = backend.zeros(chains, np.int32)  # each chain's best candidate
        self.order = backend.zeros(chains + 1, np.int32)  # the chains to try; their count is last
        self.turns = backend.zeros(rows, np.int32)  # 1 + each row's place in `order`, or 0 if it has none
        self.marginals = backend.zeros(chains, np.int64)  # each one's effect, after those before it
        self.rejected = backend.zeros(chains + 1, np.int32)  # as `order`: tried, and not accepted
        self.history = backend.zeros((rows, 3), np.int64)
        self.tally = backend.zeros(3, np.int64)  # as `Commit.tally`
        self.effort = backend.zeros(2, np.int64)  # chain steps searched; the same times the batch's samples
        self.prepare()

    def prepare(self) -> None:  # noqa: B027
        """A backend's own set-up: scratch memory and compiled code."""

    @abstractmethod
    def choose(self) -> None:
        """From the allreduced changes, set `winners`, and order those that gain more than `min_gain`.

        The best goes first, and ties go to the lowest index. Also updates `history` and `effort`.
        """

    @abstractmethod
    def try_in_order(self) -> None:
        """Apply all of `order` to the cache and the scores, but not to the model. Sets `marginals`."""

    @abstractmethod
    def accept(self) -> None:
        """Adopt the best prefix (the shortest of equals), if it gains more than `min_gain`.

        The rest become `rejected`. Those of them whose marginal gain was over `min_gain` are the new `order`.
        """

    @abstractmethod
    def undo_rejected(self) -> None:
        """Run their chains with the model's own parameters, which makes the cache and the scores right."""
