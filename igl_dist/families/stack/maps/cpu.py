"""A branch on LANES images at once. Each thread has one frame: [place, LANES]."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array
from igl_dist.backends.cpu.arithmetic import node_output
from igl_dist.backends.cpu.backend import CpuBackend
from igl_dist.backends.cpu.jit import Value, inlined, kernel
from igl_dist.backends.cpu.vectors import LANES, int16s, load, store, where
from igl_dist.families.stack.maps.contract import Maps, Views, mirror_images
from igl_dist.families.stack.maps.edges import cpu as edges
from igl_dist.families.stack.maps.sound import cpu as sound

# Positions that are computed together; their signals stay in the first-level cache.
RUN = 16
ROW = RUN * LANES


@inlined
def cell_sum(
    signals: Value, frame: Value, taps: Value, nodes: Value, positions: Value, forest: Value
) -> Value:
    scale, shift = forest
    total, inner = int16s(0), len(nodes) // 2
    for begin in range(0, len(positions), RUN):
        count = min(RUN, len(positions) - begin)
        for node in range(len(nodes) - 1, -1, -1):
            first, second, bias = nodes[node, 0], nodes[node, 1], nodes[node, 2]
            if node >= inner:
                one, other = taps[2 * (node - inner)], taps[2 * (node - inner) + 1]
                for index in range(count):
                    place = positions[np.uint64(begin + index)]
                    left, right = int16s(load(frame, place + one)), int16s(load(frame, place + other))
                    output = node_output(left, right, first, second, bias, scale, shift)
                    store(signals, node * ROW + index * LANES, output)
            else:
                for at in range(0, count * LANES, LANES):
                    left, right = (
                        load(signals, (2 * node + 1) * ROW + at),
                        load(signals, (2 * node + 2) * ROW + at),
                    )
                    store(
                        signals, node * ROW + at, node_output(left, right, first, second, bias, scale, shift)
                    )
        for at in range(0, count * LANES, LANES):
            total += load(signals, at)
    return total


@kernel
def pool_trees(
    block: Value, frame: Value, trees: Value, forest: Value, adds: Value, gives_sums: Value
) -> None:
    """It `adds` the sums that `block` holds. Cell by cell, so that what it reads stays in the cache."""
    taps, nodes, cuts, positions = trees
    signals = np.empty((nodes.shape[1], ROW), np.int16)
    for cell in range(len(positions)):
        for tree in range(len(taps)):
            total = cell_sum(signals, frame, taps[tree], nodes[tree], positions[cell], forest)
            at, level = (tree * len(positions) + cell) * LANES, int16s(0)
            if adds:
                total += load(block, at)
            for cut in cuts[tree]:
                level += where(total >= cut, int16s(1), 0)
            store(block, at, total if gives_sums else level)


class CpuMaps(Maps):
    backend: CpuBackend

    def prepare(self) -> None:
        branch, geometry = self.branch, self.branch.geometry
        self._fill = sound.fill if geometry.sound else edges.fill
        taps, positions = geometry.tap_offsets()[branch.taps] * LANES, geometry.cell_positions() * LANES
        self._trees = taps, branch.nodes.astype(np.int16, order="C"), branch.cuts.copy(), positions

    def run(self, images: Array, views: Views, target: Array, first: int = 0) -> None:
        target = target[:, first : first + self.branch.features]
        readable = np.ascontiguousarray(images).view()
        readable.flags.writeable = False  # or Numba would compile a second kernel for images that are so
        self.backend.spread(self._run_share, -(-len(views) // LANES), readable, views, target)

    def _run_share(
        self,
        thread: int,
        start: int,
        stop: int,
        images: NDArray[np.uint8],
        views: Views,
        target: NDArray[Any],
    ) -> None:
        branch, geometry = self.branch, self.branch.geometry
        forest = branch.scale, branch.shift
        frame = np.zeros((*geometry.frame, LANES), np.uint8)
        block = np.empty((branch.features, LANES), np.int16)
        for first in range(start * LANES, stop * LANES, LANES):
            part = views[first : first + LANES]
            if geometry.symmetric:
                self._fill(frame, branch, images, mirror_images(part, geometry.image[2]))
                pool_trees(block, frame, self._trees, forest, False, True)
            self._fill(frame, branch, images, part)
            pool_trees(block, frame, self._trees, forest, geometry.symmetric, target.dtype == np.uint16)
            target[first : first + LANES] = block.T[: len(part)]
