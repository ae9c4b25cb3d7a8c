"""The front end of a stack for sound: how a map of band by time rises and falls. No gain changes it."""

import numpy as np
from numpy.typing import NDArray

PLANES = ("over the band's mean", "rise in time", "fall in time", "rise with pitch", "fall with pitch")
# The ends of a centred map hold little but the neighbours of its sound. Trees skip this share of each.
END_SHARE = 8


def responses(maps: NDArray[np.integer], shrink: int) -> NDArray[np.int32]:
    """[planes, rows, segments, samples] from [bands, segments, samples]. A row is the mean of `shrink` bands.

    Beyond an edge the nearest value repeats.
    """
    rows, segments = len(maps) // shrink, maps.shape[1]
    tones = maps[: rows * shrink].reshape(rows, shrink, segments, -1).sum(axis=1, dtype=np.int32) // shrink
    around = np.pad(tones, ((1, 1), (1, 1), (0, 0)), "edge")
    over = tones - tones.sum(axis=1, keepdims=True, dtype=np.int32) // segments
    onward, upward = around[1:-1, 2:] - around[1:-1, :-2], around[2:, 1:-1] - around[:-2, 1:-1]
    return np.maximum([over, onward, -onward, upward, -upward], 0)
