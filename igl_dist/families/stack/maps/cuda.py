"""Launches a front end and `maps.cu`, on as many views at a time as fit a pass, and `cuts.cu`."""

from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array
from igl_dist.backends.cuda.backend import CudaBackend, blocks_for
from igl_dist.families.stack.maps.contract import Maps, Shares, Views, mirror_images, plain_views
from igl_dist.families.stack.maps.edges.cuda import CudaEdges
from igl_dist.families.stack.maps.sound.cuda import CudaSound
from igl_dist.families.stack.maps.sound.reference import widened

THREADS = 256
FEATURES_PER_BLOCK, VIEWS_PER_BLOCK = 32, 512
BYTES_PER_PASS = 1 << 28
MAX_BLOCKS = 1 << 14  # along the views


class CudaMaps(Maps):
    backend: CudaBackend

    def prepare(self) -> None:
        branch, geometry = self.branch, self.branch.geometry
        self._front = (CudaSound if geometry.sound else CudaEdges)(self.backend, branch, THREADS)
        constants = {
            **{name.upper(): getattr(geometry, name) for name in ("cells", "area", "sides")},
            **{name.upper(): getattr(branch, name) for name in ("scale", "shift", "leaves")},
            "THREADS": THREADS,
        }
        self._module = self.backend.compile(Path(__file__).with_name("maps.cu"), constants)
        trees = geometry.tap_offsets()[branch.taps], branch.nodes, branch.cuts, geometry.cell_positions()
        self._trees = [self.backend.upload(table.astype(np.int32)) for table in trees]

    def run(self, images: Array, views: Views, target: Array, first: int = 0) -> None:
        backend, geometry, features = self.backend, self.branch.geometry, self.branch.features
        if geometry.symmetric:
            views = np.hstack([views, mirror_images(views, geometry.image[2])]).reshape(2 * len(views), -1)
        elif geometry.sound:
            views = widened(views)
        fitting = BYTES_PER_PASS // prod(geometry.frame) // VIEWS_PER_BLOCK
        pitch = VIEWS_PER_BLOCK * max(min(fitting, blocks_for(len(views), VIEWS_PER_BLOCK), MAX_BLOCKS), 1)
        sent, frame = backend.upload(views), backend.zeros((*geometry.frame, pitch), np.uint8)
        for start in range(0, len(views), pitch):
            part = sent[start : start + pitch]
            self._front.fill(frame, images, part)
            grid = blocks_for(features, FEATURES_PER_BLOCK), blocks_for(len(part), VIEWS_PER_BLOCK)
            backend.launch(
                self._module, "pool_trees", grid, THREADS,
                target[start // geometry.sides :], target.shape[1], first, len(part) // geometry.sides,
                features, int(target.dtype == np.uint16), frame, pitch, *self._trees,
            )  # fmt: skip

    def front_cuts(self, images: Array, shares: Shares) -> NDArray[np.uint16]:
        geometry, views = self.branch.geometry, plain_views(np.arange(len(images)))
        # The frame's padding is 0, which moves no cut.
        responses = self.backend.zeros((*geometry.frame, len(views)), np.uint16)
        self._front.fill(responses, images, self.backend.upload(widened(views) if geometry.sound else views))
        return self._cuts(responses.reshape(1, geometry.filters, -1), shares)

    def tree_cuts(self, images: Array, shares: Shares) -> NDArray[np.uint16]:
        return self._cuts(self.sums(images).reshape(len(images), self.branch.trees, -1), shares)

    def _cuts(self, values: Array, shares: Shares) -> NDArray[np.uint16]:
        """For each index of the middle axis."""
        backend, scale, (runs, rows, length) = self.backend, self.branch.scale, values.shape
        module = backend.compile(Path(__file__).with_name("cuts.cu"), {"SCALE": scale, "THREADS": THREADS})
        cuts = backend.zeros((rows, scale), np.uint16)
        backend.launch(
            module, "find_cuts", rows, THREADS,
            cuts, values, runs, length, rows * length, backend.upload(shares), len(shares),
        )  # fmt: skip
        return backend.download(cuts)
