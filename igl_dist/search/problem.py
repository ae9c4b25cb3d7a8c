"""What the training loop needs to know of the data."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.resident import Resident
from igl_dist.model.channels import ChannelMap

Task = Literal["classify", "regress"]

# A regression target reaches the loop centred, in units of 1/512 of its standard deviation.
TARGET_ONE = 512
# The weight of the heaviest row.
FULL_WEIGHT_BITS = 30
FULL_WEIGHT = 1 << FULL_WEIGHT_BITS


@dataclass(frozen=True, eq=False)
class Samples:
    """One sample shard: the consecutive rows from `first` on, of `total` on all shards. It may be empty."""

    measurements: NDArray[np.uint8]  # [rows, measurements]
    targets: NDArray[np.int32]  # [rows]: a class index, or a value in units of TARGET_ONE
    first: int
    total: int
    weights: NDArray[np.int32] | None = None  # [rows], from 1 to FULL_WEIGHT; None if all are alike
    offsets: NDArray[np.int32] | None = None  # [rows, scores]: the scores of the model that is continued
    resident: Resident | None = None  # holds the rows in place of `measurements`, which then has none

    def take(self, rows: slice) -> "Samples":
        """Some rows of the only shard."""
        weights, offsets = (None if part is None else part[rows] for part in (self.weights, self.offsets))
        targets = self.targets[rows]
        return Samples(self.measurements[rows], targets, 0, len(targets), weights, offsets)

    @property
    def total_bytes(self) -> int:
        return self.total * self.measurements.shape[1]


@dataclass(frozen=True, eq=False)
class Problem:
    task: Task
    scores: int  # classes, or 1 for regression
    channels: ChannelMap
    train: Samples
    valid: Samples  # `total` is 0 when nothing is held out
    # (planes, height, width) where the measurements form an image or, one row high, a signal. The channels
    # then have the same height and width, and a whole number of planes.
    image: tuple[int, int, int] | None = None
    target_unit: float = 1.0  # what 1 of a regression target is in the data's own units
    hidden: int = 0  # 1 if the last score is for "none of the classes", which only training rows have
    noises: NDArray[np.uint8] | None = None  # Where `image` is a map of sound: maps to mix into its copies.

    @property
    def classes(self) -> int:
        """The scores of the trained model."""
        return self.scores - self.hidden
