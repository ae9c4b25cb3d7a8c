"""Shared trees, and the direct evaluator that searches them one gene at a time.

Genes are as in `model/forest.py`, with the taps of a patch in place of channels. A tree has one feature for
each cell, so the readout and the commit have `cells` rows for each tree.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array, Backend
from igl_dist.backends.contracts.commit import Commit
from igl_dist.backends.contracts.pool import Pool
from igl_dist.backends.controls import Controls
from igl_dist.model.functions import NodeFunctions
from igl_dist.model.sharing import Sharing

CANDIDATES = 64  # for each gene
STRIP = 8  # taps side by side in one row of the patch, which are tried together
STRIPS = CANDIDATES // STRIP
NO_CANDIDATE = -1


@dataclass(frozen=True, eq=False)
class Choices:
    """What candidates are drawn from. Draw `i` lies from edge `i` up to edge `i + 1`, if any place does."""

    functions: NodeFunctions
    neighbours: NDArray[np.int16]  # [function, place]: all functions, itself and then the most alike first
    function_edges: NDArray[np.int32]  # [CANDIDATES + 1]; the first draw is always place 0
    strips: NDArray[np.int32]  # the first tap of each
    strip_edges: NDArray[np.int32]  # [STRIPS + 1]


class SharedTrees(ABC):
    def __init__(
        self,
        backend: Backend,
        controls: Controls,
        commit: Commit,
        sharing: Sharing,
        choices: Choices,
        genes: NDArray[np.int32],
        weights: Array,
        own: range,
        members: int,
    ) -> None:
        self.backend = backend
        self.commit = commit
        self.batch = commit.batch
        self.sharing = sharing
        self.choices = choices
        self.functions = choices.functions
        self.ports = genes.shape[1] // 2
        self.wave = commit.proposals
        self.own = own  # the wave's trees that this rank searches

        self.genes = backend.upload(genes)
        self.weights = weights  # the readout, [trees * cells, scores]
        # All different. The first `wave` are searched; of the others, only the readout is.
        self.members = controls.reserve(members)
        self.plan = controls.reserve(1)  # candidate key

        # The members, the searched ones as proposed; then the searched ones as they were.
        self.wave_genes = backend.zeros((members + self.wave, genes.shape[1]), np.int32)
        self.trial, self.originals = self.wave_genes[: self.wave], self.wave_genes[members:]
        # The members' readout as the wave began; `refresh` turns it into what each of `wave_genes` adds.
        rows = len(self.wave_genes) * sharing.cells
        self.wave_weights = backend.zeros((rows, self.batch.loss.scores), np.int32)

        self.candidates = backend.zeros((len(own), CANDIDATES), np.int32)  # values for one gene
        self.losses = backend.zeros((len(own), CANDIDATES), np.int64)  # weighted; 0 for NO_CANDIDATE
        self.least = backend.zeros(len(own), np.int64)  # the loss of each own trial tree
        self.prepare()

    def prepare(self) -> None:  # noqa: B027
        """A backend's own set-up: scratch memory and compiled code."""

    @abstractmethod
    def forward(self, pool: Pool) -> None:
        """Add all trees to the pool's own scores."""

    @abstractmethod
    def refresh(self, pool: Pool) -> None:
        """Add what the last wave changed to the pool's own scores."""

    @abstractmethod
    def begin(self) -> None:
        """Copy the members to `wave_genes`, and their readout to `wave_weights` and the commit."""

    @abstractmethod
    def features(self, genes: Array, target: Array, whole_batch: bool = False) -> None:
        """Write the features of these trees, over this rank's part of the batch or all of it."""

    @abstractmethod
    def generate(self, gene: int) -> None:
        """Draw each own tree's `candidates`: functions for a node, or strips of taps for a leaf's input."""

    @abstractmethod
    def evaluate(self, gene: int) -> None:
        """Set `losses`. The own trees' rows of `commit.before` hold their features over the whole batch."""

    @abstractmethod
    def choose(self, gene: int) -> None:
        """Give each own trial tree its best candidate by the allreduced losses, unless that is worse.

        A tap is compared with `least`, so a wave starts with a node. Ties go to the first candidate from a
        drawn one on: genes that have no effect drift, and offer something new to the next search.
        """

    @abstractmethod
    def adopt(self) -> None:
        """Store the accepted trial trees in `genes`, and put the others back as they were."""
