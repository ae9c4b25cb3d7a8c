"""A forest, and the tabulated evaluator that searches its nodes. `model/forest.py` describes the genes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array, Backend
from igl_dist.backends.contracts.commit import Commit
from igl_dist.backends.contracts.pool import Pool
from igl_dist.backends.controls import Controls
from igl_dist.model.functions import NodeFunctions

WIRING_GROUP = 16  # this many trees of a wave try the same channels, which makes their tables one product
SEED_BITS = 16
SHORTLIST = 8  # wirings for which every node function is scored: the present one and the most promising


@dataclass(frozen=True)
class Step:
    """Search one node of every tree in the wave, trying `rewirings` other channels in place of one input."""

    node: int
    port: int
    rewirings: int

    @property
    def replaced(self) -> int:
        return 2 * self.node + self.port

    @property
    def wirings(self) -> int:
        """The rows of this step's sums: the other channels, the present input, the totals, and padding."""
        return -(-(self.rewirings + 2) // 8) * 8


class Forest(ABC):
    def __init__(
        self,
        backend: Backend,
        controls: Controls,
        commit: Commit,
        functions: NodeFunctions,
        genes: NDArray[np.int32],
        weights: Array,
        lottery: NDArray[np.int32],
        own: range,
        seed_slots: int,
        rewirings: int,
        limbs: int,
        seed_size: int,
    ) -> None:
        self.backend = backend
        self.commit = commit
        self.batch = commit.batch
        self.functions = functions
        self.scale = functions.scale
        self.ports = genes.shape[1] // 2
        self.wave = commit.proposals
        self.own = own  # the wave's trees that this rank searches
        # Tables are rounded to one 7-bit limb, or kept exact in several, lowest first.
        self.limbs = limbs
        # A classifier's tree that no wave has reached has two readout weights, s and -s, with s up to this.
        self.seed_size = seed_size

        self.genes = backend.upload(genes)
        self.weights = weights  # the readout, [trees, scores]
        self.lottery = backend.upload(lottery)  # [patches, tickets]: other channels are drawn from these
        self.members = controls.reserve(self.wave)  # the wave's trees, all different
        self.patches = controls.reserve(
            -(-self.wave // WIRING_GROUP)
        )  # each wiring group's row of the lottery
        # Wiring key, trees that may be other than zero, size of a new tree's readout weights.
        self.plan = controls.reserve(3)
        # [rank, tree of the wave]: (dither, class, rival) of a sample, in fields of SEED_BITS; 0 for none.
        self.seeds = backend.zeros((seed_slots, self.wave), np.int64)

        # The wave's trees as proposed, then as they were; their readout as it ends, then as it was, negated.
        self.wave_genes = backend.zeros((2 * self.wave, genes.shape[1]), np.int32)
        self.wave_weights = backend.zeros((2 * self.wave, self.batch.loss.scores), np.int32)
        self.trial = self.wave_genes[: self.wave]
        self._cells = (len(own), limbs, self.scale, self.scale + 1, self.scale)
        self._sums = backend.zeros(int(np.prod(self._cells)) * Step(1, 0, rewirings).wirings, np.int32)
        self.prepare()

    def prepare(self) -> None:  # noqa: B027
        """A backend's own set-up: scratch memory and compiled code."""

    def sums(self, step: Step) -> Array:
        """[own tree, limb, a - 1, b, y - 1, wiring]: the summed loss of output y, less that of output 0.

        It covers the samples whose replaced input is a and whose kept input is b. Those with a = 0 follow
        from the totals over all a, which stand where a wiring that is always 1 would have them.
        """
        return self._sums[: int(np.prod(self._cells)) * step.wirings].reshape(*self._cells, step.wirings)

    @abstractmethod
    def forward(self, pool: Pool) -> None:
        """Add the whole forest to the pool's own scores."""

    @abstractmethod
    def refresh(self, pool: Pool) -> None:
        """Add what the last wave changed to the pool's own scores."""

    @abstractmethod
    def draw_seeds(self, slot: int) -> None:
        """Draw a sample for each tree of the wave from this rank's part of the batch, into `seeds[slot]`.

        Tree j takes, of the samples whose dither is j modulo the wave's size, the one with the largest entry.
        A rival is the highest score but the true one; of equals, the last from class `dither` on.
        """

    @abstractmethod
    def begin(self) -> None:
        """Copy the wave's trees to `wave_genes`, and their readout to `wave_weights` and the commit.

        First, a tree whose root is ZERO and which has a seed on any rank gets the readout that tells the
        largest seed's class from its rival. That changes no score. `seeds` is then cleared.
        """

    @abstractmethod
    def tabulate_roots(self) -> None:
        """For each own tree, sample and root output: the weighted loss above the sample's least."""

    @abstractmethod
    def tabulate(self, step: Step) -> None:
        """Run the node's chain for each of its outputs, look up the root's table, and set `sums(step)`."""

    @abstractmethod
    def choose(self, step: Step, part: range, add_up: Callable[[Array], None]) -> None:
        """Give each own trial tree its best candidate, by the allreduced sums.

        The shortlist is the present wiring, then those with the lowest bound (the score of a node free to
        give any output for each input pair). Ties go to the present node, then the earlier wiring and
        function. The change of score, as a weighted loss, is added to the commit's `changes`.

        A backend may work out only `part` of the own trees, and `add_up` the choices over the sample shards.
        On a GPU that message would take longer than choosing for all.
        """

    @abstractmethod
    def outputs(self, count: int, target: Array) -> None:
        """Write the outputs of the first `count` of `wave_genes`, over this rank's part of the batch."""

    @abstractmethod
    def adopt(self) -> None:
        """Store the accepted trial trees in `genes`, and put the others back as they were."""
