"""The shared trees that a stack may choose from. They are drawn by hash, and their cuts are counted."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array, Backend
from igl_dist.config import Config
from igl_dist.families.stack.maps import maps_on
from igl_dist.families.stack.maps.contract import Shares
from igl_dist.families.stack.options import StackOptions
from igl_dist.families.trees.search import functions_of, seldom_firing
from igl_dist.model.hashing import Stream, below, make_key
from igl_dist.model.stack import Stack
from igl_dist.model.stack.branch import Branch
from igl_dist.model.stack.geometry import Geometry
from igl_dist.parallel.exchange import Exchange
from igl_dist.search.problem import Samples

SURVEY_IMAGES = 256
FRONT_PLACES, LEAST_FRONT_IMAGES = 1 << 13, 32
# Of a thousand values above 0, how many reach each of seven levels. High sums tell most.
TONE_SHARES = (875, 750, 625, 500, 375, 250, 125)
EDGE_SHARES = (960, 780, 600, 440, 290, 170, 80)
SUM_SHARES = (750, 550, 400, 270, 170, 90, 30)


def survey(train: Samples, exchange: Exchange) -> NDArray[np.uint8]:
    """The same few images on every rank."""
    picks = below(make_key(0, Stream.ENCODER), np.arange(SURVEY_IMAGES), train.total) - train.first
    is_own = (picks >= 0) & (picks < len(train.targets))
    images = np.zeros((SURVEY_IMAGES, train.measurements.shape[1]), np.uint8)
    images[is_own] = train.measurements[picks[is_own]]
    return exchange.sum_row_counts(images).astype(np.uint8)


def shares_for(scale: int, *rows: Sequence[int]) -> Shares:
    """Fewer levels take evenly spaced ones of the seven."""
    shares = np.array(rows, np.int32)
    return shares[:, shares.shape[1] * np.arange(1, scale + 1) // (scale + 1)]


def front_cuts(backend: Backend, branch: Branch, images: Array) -> NDArray[np.uint16]:
    geometry = branch.geometry
    few = images[: max(FRONT_PLACES // (geometry.size[0] * geometry.size[1]), LEAST_FRONT_IMAGES)]
    rows = [TONE_SHARES] * geometry.tones + [EDGE_SHARES] * (geometry.filters - geometry.tones)
    maps = maps_on(backend)(backend, branch.keep(np.arange(1)))
    return maps.front_cuts(few, shares_for(branch.scale, *rows))


def counted(backend: Backend, exchange: Exchange, branch: Branch, images: Array) -> Branch:
    """Collective. With its trees' cuts at the quantiles of their sums."""

    def cuts_of(trees: NDArray[np.int64]) -> NDArray[np.uint16]:
        maps = maps_on(backend)(backend, branch.keep(trees))
        return maps.tree_cuts(images, shares_for(branch.scale, SUM_SHARES))

    return replace(branch, cuts=exchange.in_shares(branch.trees, cuts_of))


def made_symmetric(backend: Backend, exchange: Exchange, stack: Stack, images: Array) -> Stack:
    branches = (replace(each, geometry=replace(each.geometry, symmetric=True)) for each in stack.branches)
    return Stack(tuple(counted(backend, exchange, each, images) for each in branches))


def draw_candidates(
    backend: Backend,
    exchange: Exchange,
    config: Config,
    geometries: Sequence[Geometry],
    images: Array,
) -> Stack:
    options, functions = config.table(StackOptions), functions_of(config)
    count, leaves = -(-options.trees * options.candidates // len(geometries)), 1 << options.depth
    usable, draws = seldom_firing(functions), np.arange(count * leaves).reshape(count, leaves)
    branches, counted_fronts = [], {}
    for index, geometry in enumerate(geometries):
        tap_key, node_key = (make_key(config.seed, Stream.TOPOLOGY, index, use) for use in range(2))
        branch = Branch(
            geometry,
            functions.shift,
            np.ones((geometry.filters, functions.scale), np.uint16),
            below(tap_key, draws, geometry.sharing.taps).astype(np.int32),
            functions.parameters[usable[below(node_key, draws[:, 1:], len(usable))]].astype(np.int8),
            np.ones((count, functions.scale), np.uint16),
        )
        if geometry.shrink not in counted_fronts:
            counted_fronts[geometry.shrink] = front_cuts(backend, branch, images)
        branch = replace(branch, front_cuts=counted_fronts[geometry.shrink])
        branches.append(counted(backend, exchange, branch, images))
    return Stack(tuple(branches))
