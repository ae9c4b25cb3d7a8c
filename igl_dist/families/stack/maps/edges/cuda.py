"""Launches `edges.cu`."""

from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array
from igl_dist.backends.cuda.backend import CudaBackend, blocks_for
from igl_dist.families.stack.maps.contract import HOLE_GREY, IMAGE, Views
from igl_dist.model.stack import front
from igl_dist.model.stack.branch import Branch


class CudaEdges:
    def __init__(self, backend: CudaBackend, branch: Branch, threads: int) -> None:
        self._backend, self._threads, self._geometry = backend, threads, branch.geometry
        geometry, planes = branch.geometry, branch.geometry.image[0]
        constants = front.macros(geometry.image) | {"SHRINK": geometry.shrink, "PADDING": geometry.padding}
        constants |= {"SCALE": branch.scale, "HOLE_GREY": HOLE_GREY, "THREADS": threads}
        self._module = backend.compile(Path(__file__).with_name("edges.cu"), constants)
        tables = front.mixing(planes), front.filters(planes), branch.front_cuts
        self._tables = [backend.upload(table.astype(np.int32)) for table in tables]

    def fill(self, frame: Array, images: NDArray[np.uint8], views: Views) -> None:
        backend, module, threads, (mix, filters, cuts) = (
            self._backend,
            self._module,
            self._threads,
            self._tables,
        )
        places, pitch, views = prod(self._geometry.size), frame.shape[-1], views.copy()
        tones = backend.zeros((self._geometry.image[0] * places, pitch), np.int16)
        steps = backend.zeros((places, pitch), np.int16)
        needed, views[:, IMAGE] = np.unique(views[:, IMAGE], return_inverse=True)
        sent = backend.upload(images[needed]), backend.upload(views)
        grid = places, blocks_for(len(views), threads)
        backend.launch(module, "mix_tones", grid, threads, tones, pitch, *sent, len(views), mix)
        backend.launch(module, "sum_steps", grid, threads, steps, pitch, tones, filters)
        backend.launch(module, "fill_frame", grid, threads, frame, pitch, tones, steps, filters, cuts)
