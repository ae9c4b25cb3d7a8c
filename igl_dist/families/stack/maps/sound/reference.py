"""Views of sound maps in NumPy. A level is a quarter of a decibel."""

from enum import IntEnum, auto

import numpy as np
from numpy.typing import NDArray

from igl_dist.families.stack.maps.contract import IMAGE, Views

FINE_BITS = 8  # places between bands and between segments, and all factors, are in 1/256
FINE = 1 << FINE_BITS
MASK_DEPTH = 48
PEAK = 255


class Field(IntEnum):
    """The integers of a view. At 0 they change nothing."""

    CLIP = IMAGE
    SHIFT = auto()  # in time, and in proportion to the distance from the middle
    STRETCH = auto()
    PITCH = auto()  # the same across the bands
    WARP = auto()
    CONTRAST = auto()  # in proportion to the distance from the peak
    TILT = auto()  # levels that the highest band gains and the lowest loses
    MASK_START = auto()
    MASK_WIDTH = auto()
    NOISE = auto()  # another map, which drowns whatever is softer
    NOISE_START = auto()
    NOISE_PEAK = auto()
    NOISE_TILT = auto()


def widened(views: Views) -> Views:
    """A copy with every field, which plain views lack."""
    return np.pad(views, ((0, 0), (0, len(Field) - views.shape[1])))


def _neighbours(size: int, shift: Views, stretch: Views) -> tuple[Views, Views, Views]:
    """[size, views] each: the two places that are read, and the second one's share. The ends repeat."""
    places = np.arange(size, dtype=np.int32)[:, None]
    fine = np.clip(places * FINE + (places - size // 2) * stretch + shift, 0, (size - 1) * FINE)
    return fine >> FINE_BITS, np.minimum((fine >> FINE_BITS) + 1, size - 1), fine & FINE - 1


def viewed(maps: NDArray[np.uint8], views: Views) -> NDArray[np.int32]:
    """[bands, segments, views] from [maps, 1, bands, segments]."""
    clip, shift, stretch, pitch, warp, contrast, tilt, *rest = widened(views).T
    mask_start, mask_width, noise, noise_start, noise_peak, noise_tilt = rest
    _, _, bands, segments = maps.shape
    early, late, lateness = _neighbours(segments, shift, stretch)
    low, high, height = (each[:, None] for each in _neighbours(bands, pitch, warp))
    lower, upper = (
        maps[clip, 0, band, early] * (FINE - lateness) + maps[clip, 0, band, late] * lateness
        for band in (low, high)
    )
    levels = lower * (FINE - height) + upper * height >> 2 * FINE_BITS
    band = np.arange(bands, dtype=np.int32)[:, None, None]
    slope = 2 * FINE * band // bands - FINE
    is_masked = (band >= mask_start) & (band < mask_start + mask_width)
    levels += ((levels - PEAK) * contrast + tilt * slope >> FINE_BITS) - MASK_DEPTH * is_masked
    noises = maps[noise, 0, band, (np.arange(segments)[:, None] + noise_start) % segments]
    floor = np.maximum(noises + (noise_peak - PEAK + (noise_tilt * slope >> FINE_BITS)), 0)
    return np.maximum(levels, floor)  # type: ignore[no-any-return]
