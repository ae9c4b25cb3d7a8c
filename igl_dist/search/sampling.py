"""How pools are laid out and augmented, and which channels rewiring tries."""

import math

import numpy as np
from numpy.typing import NDArray

from igl_dist.config import Config
from igl_dist.model.hashing import below
from igl_dist.parallel.exchange import Exchange
from igl_dist.search.pool.contract import Augmentation, PoolLayout
from igl_dist.search.problem import Problem

SURVEY_ROWS = 2048
TICKETS_PER_CHANNEL = 16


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


def channel_lottery(problem: Problem, exchange: Exchange) -> NDArray[np.int32]:
    """Each channel, as often as its spread deserves: one that hardly varies is hardly worth a candidate."""
    train = problem.train
    picks = (
        np.arange(train.total)
        if train.total <= SURVEY_ROWS
        else below(0, np.arange(SURVEY_ROWS), train.total)
    )
    own = picks[(picks >= train.first) & (picks < train.first + len(train.targets))] - train.first
    levels = problem.channels.levels((train.resident or train.measurements)[own])
    moments = [
        levels.sum(axis=0, dtype=np.int64),
        np.square(levels, dtype=np.uint16).sum(axis=0, dtype=np.int64),
    ]
    sums, squares = exchange.sum_row_counts(moments)
    spreads = np.array([math.isqrt(value) for value in (len(picks) * squares - sums**2).tolist()])
    tickets = np.maximum(spreads * TICKETS_PER_CHANNEL // max(spreads.max(), 1), 1)
    return np.repeat(np.arange(len(tickets), dtype=np.int32), tickets)
