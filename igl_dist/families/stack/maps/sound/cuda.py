"""Launches `sound.cu`."""

from pathlib import Path

import numpy as np

from igl_dist.backends.base import Array
from igl_dist.backends.cuda.backend import CudaBackend, blocks_for
from igl_dist.families.stack.maps.sound.reference import FINE_BITS, MASK_DEPTH, PEAK
from igl_dist.model.stack.branch import Branch


class CudaSound:
    def __init__(self, backend: CudaBackend, branch: Branch, threads: int) -> None:
        self._backend, self._threads, self._size = backend, threads, branch.geometry.size
        geometry, (_, bands, segments) = branch.geometry, branch.geometry.image
        constants = {"BANDS": bands, "SEGMENTS": segments, "SHRINK": geometry.shrink, "SCALE": branch.scale}
        constants |= {"PADDING": geometry.padding, "FILTERS": geometry.filters, "THREADS": threads}
        constants |= {"FINE_BITS": FINE_BITS, "MASK_DEPTH": MASK_DEPTH, "PEAK": PEAK}
        self._module = backend.compile(Path(__file__).with_name("sound.cu"), constants)
        self._cuts = backend.upload(branch.front_cuts.astype(np.int32))

    def fill(self, frame: Array, maps: Array, views: Array) -> None:
        """With levels, or if it is UINT16 with the responses."""
        backend, module, threads, (rows, segments) = self._backend, self._module, self._threads, self._size
        pitch, blocks = frame.shape[-1], blocks_for(len(views), threads)
        tones = backend.zeros((rows, segments + 1, pitch), np.int16)
        backend.launch(module, "view_maps", (rows, blocks), threads, tones, pitch, maps, views, len(views))
        backend.launch(
            module, "fill_sound_frame", (rows * segments, blocks), threads,
            frame, pitch, len(views), int(frame.dtype == np.uint16), tones, self._cuts,
        )  # fmt: skip
