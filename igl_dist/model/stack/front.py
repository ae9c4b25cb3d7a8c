"""The front end of a stack: colour, and edges that are divided by the local contrast. It is fixed-point."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int32]

MIX_BITS = 2
RESPONSE_BITS = 12
CONTRAST_REACH = 2  # pixels to each side
# Added to the contrast, so that the noise of a flat area does not become edges.
CONTRAST_FLOOR = 350
CONTRAST_EDGES = 2  # the first ones

# Weights of 3 x 3 pixels, row by row.
BRIGHTNESS_EDGES = (
    (0, 0, 0, 0, -1, 1, 0, 0, 0),  # steps
    (0, 0, 0, 0, -1, 0, 0, 1, 0),
    (0, 0, 0, 0, -1, 0, 0, 0, 1),
    (0, 0, 0, 0, 0, -1, 0, 1, 0),
    (-1, 0, 1, -2, 0, 2, -1, 0, 1),  # smooth steps
    (-1, -2, -1, 0, 0, 0, 1, 2, 1),
    (-2, -1, 0, -1, 0, 1, 0, 1, 2),
    (0, -1, -2, 1, 0, -1, 2, 1, 0),
    (0, 0, 0, -1, 2, -1, 0, 0, 0),  # ridges
    (0, -1, 0, 0, 2, 0, 0, -1, 0),
    (-1, 0, 0, 0, 2, 0, 0, 0, -1),
    (0, 0, -1, 0, 2, 0, -1, 0, 0),
    (-1, 2, -1, -1, 2, -1, -1, 2, -1),  # lines
    (-1, -1, -1, 2, 2, 2, -1, -1, -1),
    (2, -1, -1, -1, 2, -1, -1, -1, 2),
    (-1, -1, 2, -1, 2, -1, 2, -1, -1),
    (0, 0, 0, 0, 1, -1, 0, -1, 1),  # a saddle and a spot
    (0, -1, 0, -1, 4, -1, 0, -1, 0),
)
COLOUR_EDGES = ((0, 0, 0, -1, 0, 1, 0, 0, 0), (0, -1, 0, 0, 0, 0, 0, 1, 0))


@cache
def mixing(planes: int) -> Integers:
    """[tones, planes + 1]: each tone's weights and offset. Colour gives brightness and two differences."""
    if planes == 3:
        return np.array([[1, 2, 1, 2], [4, -4, 0, 1020], [2, 2, -4, 1020]], np.int32)
    return np.eye(planes, planes + 1, dtype=np.int32) << MIX_BITS


@cache
def edges(planes: int) -> Integers:
    """[edges, 10]: a tone, and its weights. The tones come in order."""
    rows = [(tone, *each) for tone in range(planes) for each in (COLOUR_EDGES if tone else BRIGHTNESS_EDGES)]
    return np.array(rows, np.int32)


def filters(planes: int) -> int:
    """Each tone as it is, and then each edge's rise and its fall."""
    return planes + 2 * len(edges(planes))


def macros(image: tuple[int, int, int]) -> dict[str, int]:
    """The front end's constants, as its C and CUDA code name them."""
    return {
        "MIX_BITS": MIX_BITS,
        "RESPONSE_BITS": RESPONSE_BITS,
        "CONTRAST_REACH": CONTRAST_REACH,
        "CONTRAST_FLOOR": CONTRAST_FLOOR,
        "CONTRAST_EDGES": CONTRAST_EDGES,
        "EDGES": len(edges(image[0])),
        **dict(zip(("PLANES", "FULL_HEIGHT", "FULL_WIDTH"), image, strict=True)),
        "FILTERS": filters(image[0]),
    }


def responses(images: NDArray[np.uint8], shrink: int) -> Integers:
    """[filters, rows, columns, samples] from [planes, rows, columns, samples].

    Beyond the edge of a tone, or of the steps that make up the contrast, the nearest value repeats.
    """
    planes, height, width = len(images), images.shape[1] // shrink, images.shape[2] // shrink
    whole = images[:, : height * shrink, : width * shrink]
    boxes = whole.reshape(planes, height, shrink, width, shrink, -1).sum(axis=(2, 4), dtype=np.int32)
    mix = mixing(planes)
    mixed = np.tensordot(mix[:, :-1], boxes // shrink**2, 1) + mix[:, -1, None, None, None]
    tones = np.pad(mixed >> MIX_BITS, ((0, 0), (1, 1), (1, 1), (0, 0)), "edge")
    signed = np.zeros((len(edges(planes)), *boxes.shape[1:]), np.int32)
    for value, (tone, *weights) in zip(signed, edges(planes).tolist(), strict=True):
        for place in np.flatnonzero(weights):
            value += weights[place] * tones[tone, place // 3 :, place % 3 :][:height, :width]
    sizes, reach, side = np.abs(signed), (CONTRAST_REACH, CONTRAST_REACH), 2 * CONTRAST_REACH + 1
    steps = np.pad(sizes[:CONTRAST_EDGES].sum(axis=0, dtype=np.int32), (reach, reach, (0, 0)), "edge")
    contrast = sum(steps[down:, across:][:height, :width] for down, across in np.ndindex(side, side))
    ratios = (sizes << RESPONSE_BITS) // (contrast + CONTRAST_FLOOR)
    sides = np.stack([ratios * (signed > 0), ratios * (signed < 0)], axis=1)
    return np.concatenate([tones[:, 1:-1, 1:-1], sides.reshape(-1, *boxes.shape[1:])])


def count_cuts(cuts: NDArray[np.uint16], values: NDArray[np.integer]) -> NDArray[np.uint8]:
    """How many of `cuts[i]` are at or below each of `values[i]`."""
    levels = np.zeros(values.shape, np.uint8)
    for cut in cuts.T:
        levels += values >= cut.reshape(-1, *[1] * (values.ndim - 1))
    return levels
