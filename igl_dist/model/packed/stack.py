"""A stack's constants, and the memory in which the C export runs it row by row.

branch = the front end's cuts, then its trees
tree   = for each tap its plane, and a byte of its row and column; its nodes' W1, W2 and B; its cuts
cut    = two bytes, the high one first
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from igl_dist.model.stack import Stack, front
from igl_dist.model.stack.branch import Branch
from igl_dist.model.stack.geometry import MAX_PATCH, Geometry

# All that lie under the contrast of one row and of the row before. It is a power of two.
TONE_ROWS = 2 * front.CONTRAST_REACH + 4


@dataclass(frozen=True)
class StackBounds:
    """Of any stack with up to so many trees in these branches."""

    geometries: tuple[Geometry, ...]
    trees: int
    leaves: int
    scale: int

    @classmethod
    def of(cls, stack: Stack) -> "StackBounds":
        branches = stack.branches
        most, leaves = (max(getattr(each, name) for each in branches) for name in ("trees", "leaves"))
        return cls(tuple(each.geometry for each in branches), most, leaves, stack.scale)

    @property
    def features(self) -> int:
        return self.trees * max(each.cells for each in self.geometries)

    @property
    def flash(self) -> int:
        fixed = sum(map(len, _front_tables(self.geometries[0]).values()))
        cuts = 2 * self.scale * sum(each.filters for each in self.geometries)
        return fixed + cuts + self.trees * tree_bytes(self.leaves, self.scale)

    def buffers(self) -> list[tuple[str, str, int]]:
        """Type, name and length. The branches take turns in them."""
        width = max(each.frame[2] for each in self.geometries)
        planes, sound = self.geometries[0].image[0], self.geometries[0].sound
        edges = [("uint16_t", "tones", planes * TONE_ROWS * width), ("uint16_t", "steps", width)]
        return [
            ("uint16_t", "cell_sums", self.trees * max(each.grid[1] for each in self.geometries)),
            *([] if sound else edges),
            ("uint8_t", "rows", max(each.patch * each.filters * each.frame[2] for each in self.geometries)),
            ("uint8_t", "signals", (self.leaves - 1) * width),
        ]


def tree_bytes(leaves: int, scale: int) -> int:
    return 2 * leaves + 3 * (leaves - 1) + 2 * scale


def stack_tables(stack: Stack) -> dict[str, bytes]:
    branches = {f"branch_{number}": _branch_table(each) for number, each in enumerate(stack.branches)}
    return _front_tables(stack.branches[0].geometry) | branches


def _front_tables(geometry: Geometry) -> dict[str, bytes]:
    if geometry.sound:
        return {}
    planes = geometry.image[0]
    return {
        "mix": front.mixing(planes).astype(">i2").tobytes(),
        "edges": front.edges(planes).astype("i1").tobytes(),
    }


def _bytes(cuts: NDArray[np.uint16]) -> NDArray[np.uint8]:
    return cuts.astype(">u2", order="C").view(np.uint8)


def _branch_table(branch: Branch) -> bytes:
    patch = branch.geometry.patch
    planes, rows, columns = np.unravel_index(branch.taps, (branch.geometry.filters, patch, patch))
    parts = np.stack([planes, rows * MAX_PATCH + columns], axis=2), branch.nodes, _bytes(branch.cuts)
    trees = np.hstack([part.reshape(branch.trees, -1).astype(np.uint8) for part in parts])
    return _bytes(branch.front_cuts).tobytes() + trees.tobytes()
