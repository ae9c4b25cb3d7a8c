"""How long ranks would wait for one another, judged from one rank's share.

A sum ends only when its last rank has come. Ranks are late because the machine delays them, and because a
batch does not fall evenly on the sample shards.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from igl_dist.parallel.ranks import Axis, Grid

MEETING = {"samples": 0, "candidates": 1, "world": (0, 1)}  # the axes of [sample shard, candidate shard]


def waiting_for_delays(grid: Grid, axes: Sequence[Axis], *timings: ArrayLike) -> float:
    """A rank's mean wait, from passes over the same stretches of work, each ending in a sum along its axis.

    What a pass took beyond the fastest is a delay. Every rank of the grid draws its own, for each stretch,
    from those of the stretches that are about as long.
    """
    passes = np.array(timings).clip(1e-9)
    least = passes.min(axis=0)
    octaves = np.log2(least).astype(np.int64)
    delays = {octave: (passes / least - 1)[:, octaves == octave].ravel() for octave in set(octaves)}
    random, shape = np.random.default_rng(0), (grid.sample_shards, grid.candidate_shards)
    clocks, waited = np.zeros(shape), 0.0
    for axis, seconds, octave in zip(axes, least, octaves, strict=True):
        arrivals = clocks + seconds * random.choice(delays[octave], shape)
        clocks = arrivals.max(axis=MEETING[axis], keepdims=True)
        waited += float((clocks - arrivals).mean())
    return waited


def waiting_for_draws(shards: int, batch: float, pool: int, seconds: float) -> float:
    """A rank's mean wait for the shard with most of the batch, if hard samples lie anywhere in the pool."""
    spread = math.sqrt((shards - 1) / max(batch, 1) * max(0, 1 - batch / pool))
    furthest = NormalDist().inv_cdf((shards - 0.375) / (shards + 0.25))  # Blom's mean of the largest
    return seconds * spread * furthest
