"""Runs the branches of a stack over many images."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array, Backend
from igl_dist.backends.cuda.backend import CudaBackend
from igl_dist.backends.resident import Resident
from igl_dist.families.stack.maps.contract import Maps, Views, plain_views
from igl_dist.families.stack.maps.cuda import CudaMaps
from igl_dist.families.stack.maps.reference import ReferenceMaps
from igl_dist.model.stack import Stack

# A request to stop is looked for after so many views.
VIEWS_PER_PASS = 1 << 14


def maps_on(backend: Backend) -> type[Maps]:
    if backend.name == "cpu":
        from igl_dist.families.stack.maps.cpu import CpuMaps

        return CpuMaps
    return CudaMaps if backend.name == "cuda" else ReferenceMaps


def stack_rows(
    backend: Backend,
    stack: Stack,
    images: Array,
    views: Views | None = None,
    is_stopped: Callable[[], object] = bool,
) -> Resident | NDArray[np.uint8]:
    """[views, features], on a GPU if they leave room for a pool. Without `views`, of the plain images."""
    views = plain_views(np.arange(len(images))) if views is None else views
    shape = len(views), stack.features
    fits = not isinstance(backend, CudaBackend) or 2 * shape[0] * shape[1] <= backend.free_bytes()
    rows = backend.zeros(shape, np.uint8) if fits else np.empty(shape, np.uint8)
    branches = [maps_on(backend)(backend, branch) for branch in stack.branches]
    for start in range(0, len(views), VIEWS_PER_PASS):
        if is_stopped():
            break
        part, first = slice(start, start + VIEWS_PER_PASS), 0
        target = rows[part] if fits else backend.zeros(rows[part].shape, np.uint8)
        for maps in branches:
            maps.run(images, views[part], target, first)
            first += maps.branch.features
        if not fits:
            rows[part] = backend.download(target)
    return Resident(backend, rows) if fits and isinstance(backend, CudaBackend) else rows


def stack_levels(
    backend: Backend, stack: Stack, images: NDArray[np.uint8], views: Views | None = None
) -> NDArray[np.uint8]:
    """The same from the host, and to it."""
    return stack_rows(backend, stack, backend.upload_constant(images), views)[:]
