"""Counter-based randomness: a value depends on its key and index, never on a rank or a call order.

The CPU and CUDA kernels repeat `mix` and `draw` bit for bit.
"""

from enum import IntEnum, unique

import numpy as np
from numpy.typing import ArrayLike, NDArray

MASK = 0xFFFFFFFF
DRAWS_PER_STEP = 1 << 15  # so that the intermediate arrays stay in the cache
# Made once: on a wave's short arrays, making a scalar takes as long as using it.
SHORT_SHIFT, LONG_SHIFT = np.uint32(13), np.uint32(16)
FIRST_FACTOR, SECOND_FACTOR, INDEX_FACTOR = map(np.uint32, (0x85EBCA6B, 0xC2B2AE35, 0x9E3779B9))


@unique
class Stream(IntEnum):
    """What a random value is for. Each use has its own stream, so that none repeats another's values."""

    SPLIT = 1
    ENCODER = 2
    SYNTHETIC = 3
    TOPOLOGY = 4
    READOUT = 5
    POOL_ROWS = 6
    AUGMENT = 7
    BATCH = 8
    DITHER = 9
    ORDER = 10
    WIRING = 11
    CANDIDATES = 12
    SCHEDULE = 13
    SHUFFLE = 14
    COPIES = 20
    TRIALS = 21
    STRANGERS = 27


def mix(values: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """A 32-bit bijection in which every input bit affects every output bit (MurmurHash3's finaliser)."""
    with np.errstate(over="ignore"):
        return _mix(values)


def _mix(values: NDArray[np.uint32]) -> NDArray[np.uint32]:
    values = (values ^ (values >> LONG_SHIFT)) * FIRST_FACTOR
    values = (values ^ (values >> SHORT_SHIFT)) * SECOND_FACTOR
    return values ^ (values >> LONG_SHIFT)


def draw(key: ArrayLike, index: ArrayLike) -> NDArray[np.uint32]:
    """The `index`th 32-bit value under `key`. A drawn value can be the key of further draws."""
    keys, indices = np.asarray(key).astype(np.uint32), np.asarray(index).astype(np.uint32)
    with np.errstate(over="ignore"):
        return _mix(_mix(keys) + indices * INDEX_FACTOR)


def make_key(seed: int, stream: Stream, *counters: int) -> int:
    """One 32-bit key from the seed, a stream and counters such as the wave number."""
    key = 0
    for part in (seed, seed >> 32, stream, *counters):
        # Plain integers: this runs for every wave, and NumPy scalars take ten times as long.
        key = (key + 0x7F4A7C15 + part * 0x9E3779B9) & MASK
        key = ((key ^ (key >> 16)) * 0x85EBCA6B) & MASK
        key = ((key ^ (key >> 13)) * 0xC2B2AE35) & MASK
        key ^= key >> 16
    return key


def below(key: ArrayLike, index: ArrayLike, bound: ArrayLike) -> NDArray[np.int64]:
    """Values in [0, bound), for a bound of at most 2^31."""
    return (draw(key, index).astype(np.int64) * np.asarray(bound, np.int64)) >> 32


def draw_all(key: int, count: int) -> NDArray[np.uint32]:
    """The first `count` values under `key`. No two are equal."""
    values = np.arange(count, dtype=np.uint32)
    for start in range(0, count, DRAWS_PER_STEP):
        values[start : start + DRAWS_PER_STEP] = draw(key, values[start : start + DRAWS_PER_STEP])
    return values


def permutation(key: int, count: int, first: int | None = None) -> NDArray[np.int64]:
    """The numbers below `count` in the order of their drawn values, or just the `first` few of them."""
    values = draw_all(key, count)
    if first is not None and first < count:
        places = np.flatnonzero(values < np.partition(values, first)[first])
    else:
        places = np.arange(count)
    # Sorting the pairs as single integers is several times faster than an argsort.
    return np.sort(values[places].astype(np.int64) << 31 | places) & (MASK >> 1)
