"""A branch of a stack: a front end, shared trees, and the sum of each tree in each cell of a grid."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from igl_dist.errors import InputError
from igl_dist.model.graph import Graph
from igl_dist.model.node import node_output
from igl_dist.model.stack.front import count_cuts
from igl_dist.model.stack.geometry import MAX_SCALE, MAX_SUM, Geometry

MAX_DEPTH = 3
MAX_SHIFT = 7
TENSORS = ("front_cuts", "taps", "nodes", "cuts")


@dataclass(frozen=True, eq=False)
class Branch:
    """The trees are full. Node `i` of one reads its signals `2i + 1` and `2i + 2`; its taps follow its nodes.

    A level is the number of cuts at or below a value.
    """

    geometry: Geometry
    shift: int
    front_cuts: NDArray[np.uint16]  # [filters, P]: of the front end's responses
    taps: NDArray[np.int32]  # [trees, leaves]: as numbered by `Sharing`
    nodes: NDArray[np.int8]  # [trees, leaves - 1, 3]: W1, W2, B
    cuts: NDArray[np.uint16]  # [trees, P]: of a cell's sum

    def __post_init__(self) -> None:
        if [getattr(self, name).dtype for name in TENSORS] != [np.uint16, np.int32, np.int8, np.uint16]:
            raise InputError("a branch needs UINT16 cuts, INT32 taps and INT8 nodes")
        trees, leaves = self.taps.shape
        if not trees or leaves not in (2 << depth for depth in range(MAX_DEPTH)):
            raise InputError(f"a branch needs full trees of depth 1 to {MAX_DEPTH}")
        shapes = (self.geometry.filters, self.scale), (trees, leaves - 1, 3), (trees, self.scale)
        if (self.front_cuts.shape, self.nodes.shape, self.cuts.shape) != shapes:
            raise InputError(
                "each shared tree needs its nodes, and each tree and filter a cut for each level"
            )
        if not 1 <= self.scale <= MAX_SCALE or not 0 <= self.shift <= MAX_SHIFT:
            raise InputError(f"a stack takes a scale up to {MAX_SCALE} and a shift up to {MAX_SHIFT}")
        if self.taps.min() < 0 or self.taps.max() >= self.geometry.sharing.taps:
            raise InputError("a shared tree reads outside its patch")
        if max(self.cuts.max(), self.front_cuts.max()) > MAX_SUM or not self.front_cuts.all():
            raise InputError(f"a branch's cuts may not exceed {MAX_SUM}, nor those of its front end be 0")

    @property
    def scale(self) -> int:
        return int(self.cuts.shape[-1])

    @property
    def trees(self) -> int:
        return len(self.taps)

    @property
    def leaves(self) -> int:
        return int(self.taps.shape[1])

    @property
    def features(self) -> int:
        return self.trees * self.geometry.cells

    def graph(self) -> Graph:
        """The trees, on the taps of one patch."""
        inputs, count = self.geometry.sharing.taps, self.trees * (self.leaves - 1)
        own = inputs + np.arange(count, dtype=np.int32).reshape(self.trees, -1)[:, ::-1]
        sources = np.hstack([own, self.taps])[:, 1:].reshape(self.trees, -1, 2)[:, ::-1].reshape(-1, 2)
        rows, parameters = np.arange(count, dtype=np.int32), self.nodes[:, ::-1].reshape(-1, 3)
        return Graph(inputs, self.scale, self.shift, sources, rows, parameters, own[:, 0].copy())

    def sums(self, pixels: NDArray[np.integer]) -> NDArray[np.uint16]:
        """[trees, cells, samples] from [pixels, samples]."""
        if not self.geometry.symmetric:
            return self._plain_sums(pixels)
        mirrored = pixels.reshape(*self.geometry.image, -1)[:, :, ::-1].reshape(pixels.shape)
        return self._plain_sums(pixels) + self._plain_sums(mirrored)

    def _plain_sums(self, pixels: NDArray[np.integer]) -> NDArray[np.uint16]:
        geometry, margin = self.geometry, (self.geometry.padding,) * 2
        planes = count_cuts(self.front_cuts, geometry.responses(pixels))
        frame = np.pad(planes, ((0, 0), margin, margin, (0, 0))).reshape(-1, pixels.shape[1])
        offsets, positions = geometry.tap_offsets(), geometry.cell_positions()
        sums = np.empty((self.trees, geometry.cells, pixels.shape[1]), np.uint16)
        for total, taps, nodes in zip(sums, self.taps, self.nodes, strict=True):
            signals = {len(nodes) + leaf: frame[positions + offsets[tap]] for leaf, tap in enumerate(taps)}
            for node in reversed(range(len(nodes))):
                left, right, row = signals[2 * node + 1], signals[2 * node + 2], nodes[node]
                signals[node] = node_output(left, right, row[:2], row[2], self.scale, self.shift)
            total[:] = signals[0].sum(axis=1)
        return sums

    def levels(self, pixels: NDArray[np.integer]) -> NDArray[np.uint8]:
        """[features, samples], tree by tree."""
        return count_cuts(self.cuts, self.sums(pixels)).reshape(self.features, -1)

    def keep(self, trees: NDArray[np.integer]) -> Self:
        return replace(self, taps=self.taps[trees], nodes=self.nodes[trees], cuts=self.cuts[trees])
