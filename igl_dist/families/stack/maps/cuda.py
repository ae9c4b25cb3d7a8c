"""Launches `maps.cu`, on as many views at a time as fit a pass."""

from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array
from igl_dist.backends.cuda.backend import CudaBackend, blocks_for
from igl_dist.families.stack.maps.contract import HOLE_GREY, IMAGE, Maps, Views
from igl_dist.model.stack import front

THREADS = 128
VIEWS_PER_WORD = 4
BYTES_PER_PASS = 1 << 28
MAX_BLOCKS = 1 << 15  # along the views


class CudaMaps(Maps):
    backend: CudaBackend

    def prepare(self) -> None:
        branch, geometry = self.branch, self.branch.geometry
        constants = {
            **front.macros(geometry.image),
            **{name.upper(): getattr(geometry, name) for name in ("shrink", "padding", "cells", "area")},
            **{name.upper(): getattr(branch, name) for name in ("scale", "shift", "leaves")},
            "HOLE_GREY": HOLE_GREY,
            "THREADS": THREADS,
        }
        self._module = self.backend.compile(Path(__file__).with_name("maps.cu"), constants)
        planes, taps = geometry.image[0], geometry.tap_offsets()[branch.taps]
        tables = front.mixing(planes), front.filters(planes), branch.front_cuts
        trees = taps, branch.nodes, branch.cuts, geometry.cell_positions()
        self._mix, self._filters, self._front_cuts, *self._trees = (
            self.backend.upload(table.astype(np.int32)) for table in (*tables, *trees)
        )

    def run(self, images: NDArray[np.uint8], views: Views, target: Array, first: int = 0) -> None:
        backend, module, geometry = self.backend, self._module, self.branch.geometry
        places, features = prod(geometry.size), self.branch.features
        fitting = BYTES_PER_PASS // (2 * prod(geometry.frame)) // THREADS
        pitch = THREADS * max(min(fitting, blocks_for(len(views), THREADS), MAX_BLOCKS), 1)
        tones = backend.zeros((geometry.image[0] * places, pitch), np.int16)
        steps, frame = (
            backend.zeros((places, pitch), np.int16),
            backend.zeros((*geometry.frame, pitch), np.uint8),
        )
        for start in range(0, len(views), pitch):
            part = views[start : start + pitch].copy()
            needed, part[:, IMAGE] = np.unique(part[:, IMAGE], return_inverse=True)
            sent, count = (backend.upload(images[needed]), backend.upload(part)), len(part)
            grid = places, blocks_for(count, THREADS)
            backend.launch(module, "mix_tones", grid, THREADS, tones, pitch, *sent, count, self._mix)
            backend.launch(module, "sum_steps", grid, THREADS, steps, pitch, tones, self._filters)
            backend.launch(
                module,
                "fill_frame",
                grid,
                THREADS,
                frame,
                pitch,
                tones,
                steps,
                self._filters,
                self._front_cuts,
            )
            backend.launch(
                module, "pool_trees", (features, blocks_for(count, THREADS * VIEWS_PER_WORD)), THREADS,
                target[start:], target.shape[1], first, count, int(target.dtype == np.uint16),
                frame, pitch // VIEWS_PER_WORD, *self._trees,
            )  # fmt: skip
