"""Views of pictures in NumPy."""

import numpy as np
from numpy.typing import NDArray

from igl_dist.families.stack.maps.contract import HOLE_GREY, Views


def reflected(places: NDArray[np.integer], size: int) -> NDArray[np.integer]:
    """A border of one colour would be a strong edge that no real image has."""
    return size - 1 - np.abs(size - 1 - np.abs(places))  # type: ignore[no-any-return]


def viewed(images: NDArray[np.uint8], views: Views) -> NDArray[np.uint8]:
    """[planes, rows, columns, views] from [images, planes, rows, columns]."""
    image, mirrored, down, across, top, left, side = views.T
    _, _, height, width = images.shape
    rows, columns = np.arange(height)[:, None, None], np.arange(width)[:, None]
    turned = np.where(mirrored, width - 1 - columns, columns)
    pixels = images[image, :, reflected(rows + down, height), reflected(turned + across, width)]
    hole = (rows >= top) & (rows < top + side) & (columns >= left) & (columns < left + side)
    return np.where(hole, np.uint8(HOLE_GREY), np.moveaxis(pixels, 3, 0))
