"""Launches a front end and `maps.cu`, on as many views at a time as fit a pass."""

from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array
from igl_dist.backends.cuda.backend import CudaBackend, blocks_for
from igl_dist.families.stack.maps.contract import Maps, Views
from igl_dist.families.stack.maps.edges.cuda import CudaEdges
from igl_dist.families.stack.maps.sound.cuda import CudaSound

THREADS = 128
VIEWS_PER_WORD = 4
BYTES_PER_PASS = 1 << 28
MAX_BLOCKS = 1 << 15  # along the views


class CudaMaps(Maps):
    backend: CudaBackend

    def prepare(self) -> None:
        branch, geometry = self.branch, self.branch.geometry
        self._front = (CudaSound if geometry.sound else CudaEdges)(self.backend, branch, THREADS)
        constants = {
            **{name.upper(): getattr(geometry, name) for name in ("cells", "area")},
            **{name.upper(): getattr(branch, name) for name in ("scale", "shift", "leaves")},
            "THREADS": THREADS,
        }
        self._module = self.backend.compile(Path(__file__).with_name("maps.cu"), constants)
        trees = geometry.tap_offsets()[branch.taps], branch.nodes, branch.cuts, geometry.cell_positions()
        self._trees = [self.backend.upload(table.astype(np.int32)) for table in trees]

    def run(self, images: NDArray[np.uint8], views: Views, target: Array, first: int = 0) -> None:
        backend, geometry, features = self.backend, self.branch.geometry, self.branch.features
        fitting = BYTES_PER_PASS // (2 * prod(geometry.frame)) // THREADS
        pitch = THREADS * max(min(fitting, blocks_for(len(views), THREADS), MAX_BLOCKS), 1)
        frame = backend.zeros((*geometry.frame, pitch), np.uint8)
        for start in range(0, len(views), pitch):
            part = views[start : start + pitch]
            self._front.fill(frame, images, part)
            grid = features, blocks_for(len(part), THREADS * VIEWS_PER_WORD)
            backend.launch(
                self._module, "pool_trees", grid, THREADS,
                target[start:], target.shape[1], first, len(part), int(target.dtype == np.uint16),
                frame, pitch // VIEWS_PER_WORD, *self._trees,
            )  # fmt: skip
