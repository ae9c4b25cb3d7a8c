"""The shared trees that a stack may choose from. They are drawn by hash, and their cuts are counted."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Backend
from igl_dist.config import Config
from igl_dist.families.stack.maps import maps_on
from igl_dist.families.stack.maps.contract import plain_views
from igl_dist.families.stack.options import StackOptions
from igl_dist.families.trees.search import functions_of, seldom_firing
from igl_dist.model.hashing import Stream, below, make_key
from igl_dist.model.stack import Stack
from igl_dist.model.stack.branch import Branch
from igl_dist.model.stack.geometry import Geometry
from igl_dist.parallel.exchange import Exchange
from igl_dist.search.problem import Samples

SURVEY_IMAGES = 256
FRONT_PLACES = 1 << 16
# Of a thousand pixels, how many reach each level of an edge. Most have no edge, and strong ones tell most.
EDGE_SHARES = (420, 270, 174, 112, 72, 47, 30)


def survey(train: Samples, exchange: Exchange) -> NDArray[np.uint8]:
    """The same few images on every rank."""
    picks = below(make_key(0, Stream.ENCODER), np.arange(SURVEY_IMAGES), train.total) - train.first
    is_own = (picks >= 0) & (picks < len(train.targets))
    images = np.zeros((SURVEY_IMAGES, train.measurements.shape[1]), np.uint8)
    images[is_own] = train.measurements[picks[is_own]]
    return exchange.sum_row_counts(images).astype(np.uint8)


def cuts_at(values: NDArray[np.integer], shares: NDArray[np.integer]) -> NDArray[np.uint16]:
    """For each row, cuts that these thousandths of its values reach, or fewer where values are equal."""
    places = (1000 - shares) * values.shape[1] // 1000
    return (np.sort(values, axis=1)[:, places] + 1).astype(np.uint16)


def even_shares(scale: int) -> NDArray[np.int64]:
    return np.arange(scale, 0, -1) * 1000 // (scale + 1)


def front_cuts(geometry: Geometry, images: NDArray[np.uint8], scale: int) -> NDArray[np.uint16]:
    few = images[: max(FRONT_PLACES // (geometry.size[0] * geometry.size[1]), 16)]
    values = geometry.responses(few.T).reshape(geometry.filters, -1)
    rare = np.take(EDGE_SHARES, np.arange(scale) * (len(EDGE_SHARES) - 1) // max(scale - 1, 1))
    tones = geometry.tones
    return np.vstack([cuts_at(values[:tones], even_shares(scale)), cuts_at(values[tones:], rare)])


def draw_candidates(
    backend: Backend, config: Config, image: tuple[int, int, int], images: NDArray[np.uint8], sound: bool
) -> Stack:
    options, functions = config.table(StackOptions), functions_of(config)
    count, leaves = -(-options.trees * options.candidates // len(options.branches)), 1 << options.depth
    usable, draws = seldom_firing(functions), np.arange(count * leaves).reshape(count, leaves)
    branches = []
    for index, asked in enumerate(options.branches):
        geometry, scale = asked.geometry(image, sound), functions.scale
        tap_key, node_key = (make_key(config.seed, Stream.TOPOLOGY, index, use) for use in range(2))
        branch = Branch(
            geometry,
            functions.shift,
            front_cuts(geometry, images, scale),
            below(tap_key, draws, geometry.sharing.taps).astype(np.int32),
            functions.parameters[usable[below(node_key, draws[:, 1:], len(usable))]].astype(np.int8),
            np.ones((count, scale), np.uint16),
        )
        sums = backend.zeros((len(images), branch.features), np.uint16)
        maps_on(backend)(backend, branch).run(images, plain_views(np.arange(len(images))), sums)
        by_tree = backend.download(sums).T.reshape(count, -1)
        branches.append(replace(branch, cuts=cuts_at(by_tree, even_shares(scale))))
    return Stack(tuple(branches))
