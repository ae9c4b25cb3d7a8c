"""How pools are laid out and augmented, and which channels rewiring tries."""

import math

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.contracts.pool import Augmentation, PoolLayout
from igl_dist.config import Config
from igl_dist.model.hashing import Stream, below, make_key
from igl_dist.parallel.ranks import Ranks
from igl_dist.search.problem import Problem

SURVEY_ROWS = 2048
TICKETS_PER_CHANNEL = 16
PATCHES = 256
PATCH_TICKETS = 1024


def augmentation(problem: Problem, config: Config) -> Augmentation:
    options = config.augment
    bends = bool(options.rotate or options.stretch or options.elastic)
    _, height, width = problem.image or (1, 1, 1)
    # Half a pixel more makes the largest whole shift as likely as the others.
    shift = options.shift if bends or not options.shift else round(options.shift) + 127 / 256
    return Augmentation(
        height=height,
        width=width,
        share=round(options.share * 65536) if bends or shift else 0,
        mirror=int(options.mirror),
        shift=round(shift * 256),
        whole_pixels=int(not bends),
        rotate=round(options.rotate * 4096),
        stretch=round(options.stretch * 4096),
        elastic=round(options.elastic * 256),
        noise=options.noise,
        dropout=round(options.dropout * 65536),
    )


def pool_layout(problem: Problem, config: Config, first_row: int, rows: int) -> PoolLayout:
    """Near `search.pool` samples: whole copies of the data if they differ, or a whole fraction of it."""
    wanted, total = config.search.pool, problem.train.total
    if total > wanted:
        return PoolLayout(first_row, rows, group=(2 * total + wanted) // (2 * wanted))
    copies = (2 * wanted + total) // (2 * total) if augmentation(problem, config).active else 1
    return PoolLayout(first_row, rows, copies=copies)


def channel_lottery(problem: Problem, ranks: Ranks) -> NDArray[np.int32]:
    """Each channel, as often as its spread deserves: one that hardly varies is hardly worth a candidate."""
    train = problem.train
    picks = (
        np.arange(train.total)
        if train.total <= SURVEY_ROWS
        else below(0, np.arange(SURVEY_ROWS), train.total)
    )
    own = picks[(picks >= train.first) & (picks < train.first + len(train.targets))] - train.first
    levels = problem.channels.levels(train.measurements[own])
    moments = [
        levels.sum(axis=0, dtype=np.int64),
        np.square(levels, dtype=np.uint16).sum(axis=0, dtype=np.int64),
    ]
    sums, squares = ranks.host_sum(np.stack(moments), "samples")
    spreads = np.array([math.isqrt(value) for value in (len(picks) * squares - sums**2).tolist()])
    tickets = np.maximum(spreads * TICKETS_PER_CHANNEL // max(spreads.max(), 1), 1)
    return np.repeat(np.arange(len(tickets), dtype=np.int32), tickets)


def patch_lottery(problem: Problem, config: Config, lottery: NDArray[np.int32]) -> NDArray[np.int32]:
    """[patches, tickets]: draws from the lottery within squares of the image, or the lottery as one patch."""
    side = config.search.patch
    if side is None or problem.image is None:
        return lottery[None]
    _, height, width = problem.image
    key, places = make_key(config.seed, Stream.WIRING), np.stack([lottery // width % height, lottery % width])
    centres = places[:, below(key, np.arange(PATCHES), len(lottery))]
    corners = np.clip(centres - side // 2, 0, np.maximum([[height - side], [width - side]], 0))
    patches = np.empty((PATCHES, PATCH_TICKETS), np.int32)
    for patch, corner in enumerate(corners.T):
        offsets = places - corner[:, None]
        inside = lottery[((offsets >= 0) & (offsets < side)).all(axis=0)]
        patches[patch] = inside[np.arange(PATCH_TICKETS) * len(inside) // PATCH_TICKETS]
    return patches
