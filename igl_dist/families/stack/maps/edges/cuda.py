"""Launches `edges.cu`."""

from math import prod
from pathlib import Path

import numpy as np

from igl_dist.backends.base import Array
from igl_dist.backends.cuda.backend import CudaBackend, blocks_for
from igl_dist.families.stack.maps.contract import HOLE_GREY
from igl_dist.model.stack import front
from igl_dist.model.stack.branch import Branch

EDGE_WORDS, CUT_WORDS = 12, 8


class CudaEdges:
    def __init__(self, backend: CudaBackend, branch: Branch, threads: int) -> None:
        self._backend, self._threads, self._geometry = backend, threads, branch.geometry
        geometry, planes = branch.geometry, branch.geometry.image[0]
        constants = front.macros(geometry.image) | {"SHRINK": geometry.shrink, "PADDING": geometry.padding}
        constants |= {"SCALE": branch.scale, "HOLE_GREY": HOLE_GREY, "THREADS": threads}
        self._module = backend.compile(Path(__file__).with_name("edges.cu"), constants)
        edges, cuts = (
            np.pad(table, ((0, 0), (0, width - table.shape[1])))
            for table, width in ((front.edges(planes), EDGE_WORDS), (branch.front_cuts, CUT_WORDS))
        )
        tables = front.mixing(planes), edges, cuts
        self._tables = [backend.upload(table.astype(np.int32)) for table in tables]

    def fill(self, frame: Array, images: Array, views: Array) -> None:
        """With levels, or if it is UINT16 with the responses."""
        backend, module, threads = self._backend, self._module, self._threads
        (mix, edges, cuts), places, pitch = self._tables, prod(self._geometry.size), frame.shape[-1]
        tones = backend.zeros((self._geometry.image[0] * places, pitch), np.int16)
        steps = backend.zeros((places, pitch), np.int16)
        grid = places, blocks_for(len(views), threads)
        backend.launch(module, "mix_tones", grid, threads, tones, pitch, images, views, len(views), mix)
        backend.launch(module, "sum_steps", grid, threads, steps, pitch, len(views), tones, edges)
        kernel = "fill_responses" if frame.dtype == np.uint16 else "fill_frame"
        backend.launch(module, kernel, grid, threads, frame, pitch, len(views), tones, steps, edges, cuts)
