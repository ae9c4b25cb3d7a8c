"""A forest in training, and what the kernels of its tabulated evaluator must do."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array
from igl_dist.families.trees.contract import Planting, Trees
from igl_dist.search.batch.contract import Batch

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


@dataclass(frozen=True, eq=False)
class Tabulation:
    lottery: NDArray[np.int32]  # [patches, tickets]: other channels are drawn from these
    rewirings: int  # the most that a step tries
    exact: bool  # or else tables are rounded to 7 bits
    # A classifier's tree that no wave has reached has two readout weights, s and -s, with s up to this.
    seed_size: int
    seeds: Array  # [seat, tree of the wave]: a sample's (dither, class, rival) in fields of SEED_BITS, or 0
    searched: Batch  # what the own trees are searched on. Commits are judged on the planting's


class Forest(Trees):
    # Whether `choose` reads the sums of its `part` alone.
    chooses_in_parts = False

    def __init__(self, planting: Planting, tabulation: Tabulation) -> None:
        super().__init__(planting)
        self.tabulation = tabulation
        self.lottery = self.backend.upload(tabulation.lottery)
        # Each wiring group's row of the lottery.
        self.patches = self.controls.reserve(-(-self.wave // WIRING_GROUP))
        # Wiring key, trees that may be other than zero, size of a new tree's readout weights.
        self.plan = self.controls.reserve(3)
        self.seeds, self.searched = tabulation.seeds, tabulation.searched
        self.prepare()

    @abstractmethod
    def sums(self, step: Step) -> Array:
        """What `accumulate_errors` sets, in the backend's own layout. The ranks add these up."""

    @abstractmethod
    def list_channels(self, listed: Array, replaced: Array) -> None:
        """All that the wave can read: [member, port], then [wiring group, step, rewiring].

        `replaced` has that of each step that tries other channels.
        """

    @abstractmethod
    def draw_seeds(self, seat: int) -> None:
        """Draw a sample for each tree of the wave from this rank's whole batch, into `seeds[seat]`.

        Tree j takes, of the samples whose dither is j modulo the wave's size, the one with the largest entry.
        A rival is the highest score but the true one; of equals, the last from class `dither` on.
        """

    @abstractmethod
    def plant_seeds(self) -> None:
        """Give each member whose root is ZERO the readout that tells its largest seed's class from the rival.

        That changes no score. `seeds` is then cleared.
        """

    @abstractmethod
    def tabulate_roots(self) -> None:
        """For each own tree, sample and root output: the weighted loss above the sample's least."""

    @abstractmethod
    def evaluate_chains(self, step: Step) -> None:
        """Run the node's chain for each of its possible outputs, and look up the root's table."""

    @abstractmethod
    def accumulate_errors(self, step: Step) -> None:
        """Sum those losses by wiring, by the node's two inputs and by its output."""

    @abstractmethod
    def choose(self, step: Step, part: range, share: Callable[[Array], None]) -> None:
        """Give each own trial tree its best candidate, by the ranks' sums.

        The shortlist is the present wiring, then those with the lowest bound (the score of a node free to
        give any output for each input pair). Ties go to the present node, then the earlier wiring and
        function. The change of score, as a weighted loss, is added to the commit's `changes`.

        A backend may work out only `part` of the own trees, and `share` the choices with the other ranks.
        On a GPU that message would take longer than choosing for all.
        """
