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
Shares = NDArray[np.int32]  # [rows or 1, P], in thousandths


def plain_views(images: NDArray[np.integer]) -> Views:
    views = np.zeros((len(images), VIEW_FIELDS), np.int32)
    views[:, IMAGE] = images
    return views


def mirror_images(views: Views, width: int) -> Views:
    mirrored = views.copy()
    mirrored[:, MIRRORED] = 1 - views[:, MIRRORED]
    mirrored[:, HOLE_LEFT] = width - views[:, HOLE_LEFT] - views[:, HOLE_SIDE]
    return mirrored


def cuts_at(values: NDArray[np.integer], shares: Shares) -> NDArray[np.uint16]:
    """For each row, cuts that its shares of the values above 0 reach, or fewer where values are equal."""
    ordered = np.sort(values.astype(np.uint16), axis=1)
    reaching = np.count_nonzero(ordered, axis=1, keepdims=True) * shares // 1000
    cuts: NDArray[np.uint16] = np.take_along_axis(ordered, values.shape[1] - 1 - reaching, axis=1) + 1
    return cuts


class Maps(Kernels):
    """Images are rows of pixels, on the backend. Results have a row for each view. No map is stored."""

    def __init__(self, backend: Backend, branch: Branch) -> None:
        self.backend, self.branch = backend, branch
        self.prepare()

    @abstractmethod
    def run(self, images: Array, views: Views, target: Array, first: int = 0) -> None:
        """Set the columns of `target` from `first` on: to levels, or if it is UINT16 to the sums."""

    def sums(self, images: Array) -> Array:
        sums = self.backend.zeros((len(images), self.branch.features), np.uint16)
        self.run(images, plain_views(np.arange(len(images))), sums)
        return sums

    def front_cuts(self, images: Array, shares: Shares) -> NDArray[np.uint16]:
        """Of each filter's responses to these images. The branch's own cuts play no part."""
        geometry = self.branch.geometry
        return cuts_at(geometry.responses(images.T).reshape(geometry.filters, -1), shares)

    def tree_cuts(self, images: Array, shares: Shares) -> NDArray[np.uint16]:
        """Of each tree's sums, in all cells."""
        sums = self.sums(images).reshape(len(images), self.branch.trees, -1)
        return cuts_at(sums.swapaxes(0, 1).reshape(self.branch.trees, -1), shares)
