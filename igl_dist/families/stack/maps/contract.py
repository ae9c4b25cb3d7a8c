"""What the kernels of a branch must do. `model/stack` and `reference.py` define the arithmetic."""

from abc import abstractmethod

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array, Backend, Kernels
from igl_dist.model.stack.branch import Branch

# A *view* is one row of integers: which image, how it is moved, and a square hole that is cut into it.
IMAGE, MIRRORED, DOWN, ACROSS, HOLE_TOP, HOLE_LEFT, HOLE_SIDE, VIEW_FIELDS = range(8)
HOLE_GREY = 128

Views = NDArray[np.int32]


def plain_views(images: NDArray[np.integer]) -> Views:
    views = np.zeros((len(images), VIEW_FIELDS), np.int32)
    views[:, IMAGE] = images
    return views


def mirror_images(views: Views, width: int) -> Views:
    mirrored = views.copy()
    mirrored[:, MIRRORED] = 1 - views[:, MIRRORED]
    mirrored[:, HOLE_LEFT] = width - views[:, HOLE_LEFT] - views[:, HOLE_SIDE]
    return mirrored


class Maps(Kernels):
    """Images are rows of pixels, on the backend. Results have a row for each view. No map is stored."""

    def __init__(self, backend: Backend, branch: Branch) -> None:
        self.backend, self.branch = backend, branch
        self.prepare()

    @abstractmethod
    def run(self, images: Array, views: Views, target: Array, first: int = 0) -> None:
        """Set the columns of `target` from `first` on: to levels, or if it is UINT16 to the sums."""
