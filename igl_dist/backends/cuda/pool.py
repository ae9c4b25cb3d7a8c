"""Launches `pool.cu`."""

from dataclasses import astuple

import numpy as np

from igl_dist.backends.contracts import pool
from igl_dist.backends.cuda.backend import CudaBackend
from igl_dist.backends.cuda.constants import COMMON, blocks_for
from igl_dist.backends.reference import pool as definition

THREADS = 128
SLOTS_PER_BLOCK = 32
DRAWS = ("CHOSEN", "MIRRORED", "SHIFT_X", "ROTATION", "STRETCH_X", "NOISE", "ELASTIC")


class Pool(pool.Pool):
    backend: CudaBackend

    def prepare(self) -> None:
        constants = {
            **COMMON,
            **{name: getattr(definition, name) for name in DRAWS},
            "WARP_GRID": pool.WARP_GRID,
            "VOID_TARGET": pool.VOID,
            "THREADS": THREADS,
            "SLOTS_PER_BLOCK": SLOTS_PER_BLOCK,
        }
        self._module = self.backend.compile("pool.cu", constants)
        layout = self.layout
        self._layout = self.backend.upload(
            np.array([*astuple(layout), layout.first_slot, layout.slots], np.int32)
        )
        self._augmentation = self.backend.upload(np.array(astuple(self.augmentation), np.int32))

    def fill(self) -> None:
        self.backend.launch(
            self._module, "fill_pool", blocks_for(self.layout.slots, SLOTS_PER_BLOCK), THREADS,
            self.levels, self.targets, self.pitch, self.channels, self.measurements, self.width, self.row_targets,
            self.source_of, self.table_of, self.tables, self._layout, self._augmentation, self.keys.device,
        )  # fmt: skip
