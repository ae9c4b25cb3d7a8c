"""A stack: the layers between an image's pixels, or a map of sound, and the channels of a network."""

from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import NDArray

from igl_dist.errors import InputError
from igl_dist.model.stack.branch import Branch


@dataclass(frozen=True, eq=False)
class Stack:
    """Trees and features are numbered on from each branch through the next."""

    branches: tuple[Branch, ...]

    def __post_init__(self) -> None:
        kinds = {(each.geometry.image, each.geometry.sound, each.scale, each.shift) for each in self.branches}
        if len(kinds) != 1:
            raise InputError("a stack needs branches that agree on the image, the scale and the shift")

    @property
    def image(self) -> tuple[int, int, int]:
        return self.branches[0].geometry.image

    @property
    def sound(self) -> bool:
        return self.branches[0].geometry.sound

    @property
    def scale(self) -> int:
        return self.branches[0].scale

    @property
    def trees(self) -> int:
        return sum(branch.trees for branch in self.branches)

    @property
    def nodes(self) -> int:
        return sum(branch.trees * (branch.leaves - 1) for branch in self.branches)

    @property
    def features(self) -> int:
        return sum(branch.features for branch in self.branches)

    @property
    def work(self) -> int:
        """The values that are computed for one image."""
        return sum(
            where.sides * (prod(where.frame) + each.features * where.area * (2 * each.leaves - 1))
            for each in self.branches
            for where in [each.geometry]
        )

    def levels(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """[features, samples] from [pixels, samples]."""
        return np.concatenate([branch.levels(pixels) for branch in self.branches])

    def tree_of(self) -> NDArray[np.int64]:
        """Of each feature."""
        cells = np.concatenate([np.full(branch.trees, branch.geometry.cells) for branch in self.branches])
        return np.repeat(np.arange(len(cells)), cells)

    def keep(self, is_kept: NDArray[np.bool_]) -> "Stack":
        """Just these trees. A branch that has none goes too."""
        parts = np.split(is_kept, np.cumsum([branch.trees for branch in self.branches])[:-1])
        pairs = zip(self.branches, parts, strict=True)
        return Stack(tuple(branch.keep(np.flatnonzero(part)) for branch, part in pairs if part.any()))

    def pixel_reads(self, reads: NDArray[np.integer]) -> NDArray[np.int64]:
        """Each pixel counts the `reads` of all features whose cells cover it."""
        pixels = np.zeros(self.image, np.int64)
        parts = np.split(reads, np.cumsum([branch.features for branch in self.branches])[:-1])
        for branch, part in zip(self.branches, parts, strict=True):
            for cell, count in enumerate(part.reshape(branch.trees, -1).sum(axis=0)):
                for side in (pixels, pixels[:, :, ::-1])[: branch.geometry.sides]:
                    side[:, *branch.geometry.cell_pixels(cell)] += count
        return pixels.ravel()

    def feature_name(self, feature: int) -> str:
        owners = self.tree_of()
        tree = int(owners[feature])
        return f"shared tree {tree}, cell {feature - int(np.searchsorted(owners, tree))}"

    def describe(self) -> str:
        return "; ".join(
            f"{each.trees:,} shared trees on {where.patch} x {where.patch} patches of {where.filters} planes"
            + f" at 1/{where.shrink} {'of the bands' if where.sound else 'size'}" * (where.shrink > 1)
            + f", averaged in {where.grid[0]} x {where.grid[1]} cells"
            + " with the mirror image" * where.symmetric
            for each in self.branches
            for where in [each.geometry]
        )
