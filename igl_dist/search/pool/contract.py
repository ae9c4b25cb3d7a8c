"""The pool: augmented samples, with the model's scores for them kept up to date."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array, Kernels, Part
from igl_dist.backends.controls import Controls
from igl_dist.model.hashing import below
from igl_dist.search.problem import Problem

VOID = -(1 << 31)  # the target of a slot that holds no sample on this rank
WARP_GRID = 4  # an image's displacement is interpolated between WARP_GRID x WARP_GRID points


@dataclass(frozen=True)
class Augmentation:
    """Lengths are in 1/256 pixel, ratios in 1/4096, shares in 1/65536. The defaults change nothing."""

    height: int = 1
    width: int = 1
    share: int = 0
    mirror: int = 0
    shift: int = 0
    whole_pixels: int = 0  # round the shift, so that a plain shift does not blur
    rotate: int = 0
    stretch: int = 0
    elastic: int = 0
    noise: int = 0
    dropout: int = 0

    @property
    def warps(self) -> bool:
        return bool(self.share or self.mirror)

    @property
    def active(self) -> bool:
        return bool(self.warps or self.noise or self.dropout)


@dataclass(frozen=True)
class PoolLayout:
    """Global slot `i` holds one row of group `i // copies`, a group being `group` consecutive rows.

    A large data set has groups of several rows, which take turns. A small one has several copies.
    """

    first_row: int
    rows: int
    copies: int = 1
    group: int = 1

    @property
    def first_slot(self) -> int:
        return self.first_row // self.group * self.copies

    @property
    def slots(self) -> int:
        end = -(-(self.first_row + self.rows) // self.group) * self.copies
        return end - self.first_slot if self.rows else 0

    def picks(self, order_key: int, turn: int, slots: slice = slice(None)) -> NDArray[np.int64]:
        """Each slot's row, counted from `first_row`. At the ends, it may be a row of another shard."""
        groups = (self.first_slot + np.arange(*slots.indices(self.slots))) // self.copies
        return (
            groups * self.group + (below(order_key, groups, self.group) + turn) % self.group - self.first_row
        )


class Pool(Kernels):
    def __init__(
        self, controls: Controls, problem: Problem, layout: PoolLayout, changes: Augmentation, part: Part
    ) -> None:
        """Of the problem's training rows."""
        self.backend = backend = controls.backend
        self.controls, self.layout, self.augmentation, self.part = controls, layout, changes, part
        rows, channels, scores = problem.train, problem.channels, problem.scores
        self.channels, self.width = channels.channels, rows.measurements.shape[1]
        self.pitch = backend.pitch(layout.slots)
        # The slots that this rank scores. Ranks that hold the same rows each take a `part`.
        self.span = slice(*backend.span(layout.slots, part))
        self.keys = controls.reserve(3)  # key of the groups' order, turn within a group, augmentation key

        self.measurements = rows.resident.rows if rows.resident else self.hold(rows.measurements)
        self.row_targets = backend.upload_constant(rows.targets)
        self.source_of = backend.upload(channels.source_of)
        self.table_of = backend.upload(channels.table_of)
        self.tables = backend.upload(channels.tables)

        self.levels = backend.zeros((self.channels, self.pitch), np.uint8)
        self.targets = backend.upload(np.full(self.pitch, VOID, np.int32))
        # Scores leave out the bias. A search adds to `own_scores` over `span`; the loop shares the sums.
        self.own_scores = backend.zeros((scores, self.pitch), np.int32)
        self.scores = self.own_scores if part[1] == 1 else backend.zeros((scores, self.pitch), np.int32)

        self.weights: Array | None = None  # [1, pitch]
        self._offsets: Array | None = None
        # Values by slot, the values by row that they come from, and the slots to set.
        self._carried: list[tuple[Array, Array, slice]] = []
        if rows.weights is not None:
            self.weights = self._reserve(rows.weights[None], slice(0, layout.slots))
        if rows.offsets is not None:
            self._offsets = self._reserve(rows.offsets.T, self.span)
        self.prepare()

    def _reserve(self, by_row: NDArray[np.int32], slots: slice) -> Array:
        by_slot = self.backend.zeros((len(by_row), self.pitch), np.int32)
        self._carried.append((by_slot, self.backend.upload(np.ascontiguousarray(by_row)), slots))
        return by_slot

    def load(self) -> None:
        """`fill`, with the rows' weights and offsets."""
        self.fill()
        for by_slot, by_row, slots in self._carried:
            self.carry(by_slot, by_row, slots)

    def carry(self, by_slot: Array, by_row: Array, slots: slice) -> None:
        """Give each of these slots its row's column. A void slot keeps what it has."""
        rows = self.layout.picks(*self.keys.device.view(np.uint32)[:2].tolist())[slots]
        present = np.flatnonzero((rows >= 0) & (rows < self.layout.rows))
        by_slot[:, slots.start + present] = by_row[:, rows[present]]

    def reset_scores(self) -> None:
        """To what they are before the layer in training adds to them."""
        if self._offsets is None:
            self.backend.clear(self.own_scores)
        else:
            self.backend.copy(self.own_scores, self._offsets)

    def hold(self, measurements: NDArray[np.uint8]) -> Array:
        """Where `fill` reads its rows."""
        return self.backend.upload_constant(measurements)

    def request(self, order_key: int, turn: int) -> None:
        """Start to fetch a pool's rows, if the device does not hold them all."""

    def receive(self) -> None:
        """Wait for the rows last requested."""

    @abstractmethod
    def fill(self) -> None:
        """Set `levels` and `targets`. A void slot has the target VOID, and any levels within [0, P]."""
