"""Cascades in training, and what their kernels must do.

A cascade's gates are numbered level by level, from its top, which lets every sample pass. A gate either has
a *test* and two children, or is a *tip*, whose values are added to the scores of the samples that reach it.
"""

import copy
from abc import abstractmethod
from typing import Self

import numpy as np

from igl_dist.backends.base import Array, Kernels
from igl_dist.families.cascade.moves import MOVES, Moves
from igl_dist.families.cascade.options import CascadeOptions
from igl_dist.search.batch.contract import Batch
from igl_dist.search.pool.contract import Pool

# Columns of `Cascades.gates`. A test is `input << CUT_BITS | cut`, or 0 for a tip. Samples whose input is
# below the cut go to the first child, the others to the gate after it.
TEST, CHILD = range(2)
CUT_BITS = 8
# Columns of `Cascades.slots`: an input, its highest level, and where its bins start in a compact row of sums.
INPUT, HIGHEST, FIRST_BIN = range(3)
# Indices into `Cascades.plan`.
KEY, CASCADE, GROWN = range(3)
# Indices into `Cascades.effort`: the gates that were searched, and their depths.
SEARCHED, DEPTHS = range(2)


class Cascades(Kernels):
    """Kernels cover this rank's part of the batch. `level` is that of the *open* gates, to be searched."""

    def __init__(
        self, batch: Batch, options: CascadeOptions, moves: Moves, *,
        count: int, slots: int, bins: int, largest_value: int, min_gain: int,
    ) -> None:  # fmt: skip
        self.backend = backend = batch.backend
        self.batch, self.options, self.moves = batch, options, moves
        self.largest_value, self.min_gain = largest_value, min_gain
        self.bins = bins  # in a compact row of sums: the total, then each slot's bins but its lowest
        self.share = round(options.share * 65536)
        scores, most = batch.loss.scores, sum(options.level_sizes)
        # Raising one of two classes is lowering the other.
        self.first_score = int(scores == 2)

        self.gates = backend.zeros((count * most, 2), np.int32)
        self.values = backend.zeros((count * most, scores), np.int8)
        self.starts = backend.zeros(count + 1, np.int32)  # each cascade's first gate; 0 past the grown ones
        self._reserve_controls(slots)

        self.edges = backend.zeros(options.levels + 2, np.int32)  # each level's first gate
        self.places = backend.zeros(batch.pitch, np.int32)  # the gate that each sample has reached
        self.masses = backend.zeros((options.level_sizes[-1], scores), np.int32)
        self.tip_sums = backend.zeros((most, scores, len(MOVES)), np.int32)
        self.steps = backend.zeros((most, scores), np.int8)  # what the wave adds to each tip's values
        self.changes = backend.zeros(most, np.int64)  # of the weighted loss at each tip
        self.tally = backend.zeros(3, np.int64)  # as `Commit.tally`
        self.effort = backend.zeros(2, np.int64)
        self.prepare()

    def _reserve_controls(self, slots: int) -> None:
        controls = self.batch.pool.controls
        self.plan = controls.reserve(3)
        self.slots = controls.reserve(slots, 3)  # the inputs that the wave's cascade may test
        self.row_slots = controls.reserve(self.bins)  # the slot of each row of compact sums

    def twin(self, batch: Batch, gates: Array, values: Array, starts: Array) -> Self:
        """Other cascades, with their own controls and tally. They take turns with the scratch memory."""
        other = copy.copy(self)
        other.batch, other.gates, other.values, other.starts = batch, gates, values, starts
        other.tally = self.backend.zeros(3, np.int64)
        other._reserve_controls(len(self.slots.host))
        return other

    @abstractmethod
    def forward(self, pool: Pool) -> None:
        """Add the grown cascades to the pool's own scores."""

    @abstractmethod
    def refresh(self, pool: Pool) -> None:
        """Add the last wave's `steps` to the pool's own scores."""

    @abstractmethod
    def evaluate_moves(self) -> None:
        """Find each sample's standing for each score, and with it the sample's entry for each move."""

    @abstractmethod
    def plant(self) -> None:
        """Start the wave's cascade as one tip, with every sample at it."""

    @abstractmethod
    def descend(self, level: int) -> None:
        """Send the samples on from the gates that were split last.

        With more than two classes, set `masses` to what the smallest rise of each sample's true class gains,
        by open gate and class.
        """

    @abstractmethod
    def draw_candidates(self, level: int) -> None:
        """For each open gate, draw a score by its mass, and bins across each slot's range there."""

    @abstractmethod
    def accumulate_errors(self, level: int) -> None:
        """Sum the samples' entries by open gate, slot, bin and move."""

    @abstractmethod
    def sums(self, level: int) -> Array:
        """What `accumulate_errors` sets, in the backend's own layout. The ranks add these up."""

    @abstractmethod
    def choose(self, level: int) -> None:
        """Split the gates whose best test gains most, and narrow each range to the bins that held samples.

        A test's gain is how much lower the loss is if each side makes its own best move, than if both make
        one. Even the smallest move is too coarse for a large gate, which would then never split, so a share
        of the smaller side's support is added. Ties go to the first slot and the lowest cut. Children are
        numbered in the order of the gains.
        """

    @abstractmethod
    def find_tips(self) -> None:
        """Send each sample through the wave's cascade, which has been grown before."""

    @abstractmethod
    def tabulate_tips(self) -> None:
        """Set `tip_sums` to the samples' entries by tip, score and move."""

    @abstractmethod
    def measure_steps(self) -> None:
        """Set `steps` to each tip's best move of each score if that gains, and `changes` to their effect."""

    @abstractmethod
    def adopt(self) -> None:
        """Add to `values` the steps that lower their tip's loss by more than `min_gain`; clear the others.

        No sample is at two tips, so the changes add up exactly.
        """

    @abstractmethod
    def measure_trials(self, trials: Self, changes: Array) -> None:
        """Add to `changes[j]` the joint effect of the first j + 1 `trials`, which have equal room."""

    @abstractmethod
    def adopt_trials(self, trials: Self, spans: Array, changes: Array) -> None:
        """Make the trials, whose sizes are `spans[:, 1]`, the cascades from GROWN up to CASCADE.

        Those past the best prefix (the shortest of equals, and none unless it gains more than `min_gain`)
        become one tip that adds nothing. The trials' own GROWN is set to the prefix's length.
        """

    def used(self, rows: Array, level: int | None = None) -> Array:
        """The rows of an array by gate that the ranks need to sum. A GPU cannot know how few those are."""
        return rows if level is None else rows[: self.options.level_sizes[level]]

    def may_be_open(self, level: int) -> bool:
        """Whether the level can have gates. Nor can a GPU know that it has none."""
        return True
