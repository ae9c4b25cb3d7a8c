"""One Integer Gate Logic node: `Y = f(((W1*X1 + W2*X2) >> shift) + B)`, with X and Y in [0, P]."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_SCALE = 255
MAX_SHIFT = 15


def activation(total: ArrayLike, scale: int) -> NDArray[np.uint8]:
    """The fold f: 0 up to 0, rising to P, falling to 0 at 2P, rising to P at 3P, then flat."""
    clamped = np.clip(total, 0, 3 * scale)
    return np.minimum(clamped, np.abs(clamped - 2 * scale)).astype(np.uint8)


def node_output(
    left: ArrayLike, right: ArrayLike, weights: ArrayLike, bias: ArrayLike, scale: int, shift: int
) -> NDArray[np.uint8]:
    """Node outputs. `weights` has (W1, W2) on its last axis; all else broadcasts. The shift rounds down."""
    pair = np.asarray(weights, np.int32)
    weighted = pair[..., 0] * np.asarray(left, np.int32) + pair[..., 1] * np.asarray(right, np.int32)
    return activation((weighted >> shift) + np.asarray(bias, np.int32), scale)
