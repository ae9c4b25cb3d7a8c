"""The rows that a stack's forests train on: pooled features of images, and of their varied copies."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.resident import Resident
from igl_dist.config import Config
from igl_dist.families.stack.maps.contract import (
    ACROSS,
    DOWN,
    HOLE_LEFT,
    HOLE_SIDE,
    HOLE_TOP,
    IMAGE,
    MIRRORED,
    VIEW_FIELDS,
    Views,
)
from igl_dist.families.stack.options import StackOptions
from igl_dist.families.stack.speech import varied_clips
from igl_dist.model.channels import ChannelMap
from igl_dist.model.hashing import Stream, below, draw, make_key
from igl_dist.search.problem import Problem, Samples

Features = Resident | NDArray[np.uint8]


def feature_channels(features: int, scale: int) -> ChannelMap:
    table = np.minimum(np.arange(256), scale).astype(np.uint8)
    return ChannelMap(np.arange(features, dtype=np.int32), np.zeros(features, np.int32), table[None])


def own_rows(samples: Samples, rows: NDArray[np.int64]) -> tuple[NDArray[np.int64], int]:
    """Of global `rows` in order: those on this shard, counted from its first, and how many come before."""
    start, stop = np.searchsorted(rows, [samples.first, samples.first + len(samples.targets)]).tolist()
    return rows[start:stop] - samples.first, start


def holding(samples: Samples, features: Features) -> Samples:
    if isinstance(features, Resident):
        return replace(samples, measurements=np.empty((0, features.shape[1]), np.uint8), resident=features)
    return replace(samples, measurements=features)


def with_features(
    samples: Samples, own: NDArray[np.integer], features: Features, first: int, total: int
) -> Samples:
    weights = None if samples.weights is None else samples.weights[own]
    rows = replace(samples, targets=samples.targets[own], first=first, total=total, weights=weights)
    return holding(rows, features)


def sources(problem: Problem) -> NDArray[np.uint8]:
    """The images or maps that views read: the training rows, and then any noises."""
    rows = problem.train.measurements
    return rows if problem.noises is None else np.concatenate([rows, problem.noises])


def varied(problem: Problem, config: Config, mirror: bool) -> Views:
    """The views that are the copies of the training rows."""
    assert problem.image
    if problem.noises is not None:
        return varied_clips(problem.train, len(problem.noises), config, problem.image[1:])
    return varied_views(problem.train, config, problem.image, mirror)


def varied_views(samples: Samples, config: Config, image: tuple[int, int, int], mirror: bool) -> Views:
    """The copies of each image, side by side. The first is the image as it is, and any second its mirror."""
    copies, side = config.augment.copies, config.table(StackOptions).cutout
    images, reach = np.arange(len(samples.targets)), min(round(config.augment.shift), min(image[1:]) - 1)
    views = np.zeros((len(images), copies, VIEW_FIELDS), np.int32)
    views[..., IMAGE], views[:, 1::2, MIRRORED] = images[:, None], mirror
    image_keys = draw(make_key(config.seed, Stream.AUGMENT), samples.first + images)
    keys, moved = draw(image_keys[:, None], np.arange(1 + mirror, copies)), views[:, 1 + mirror :]
    for axis, (shift, hole) in enumerate(((DOWN, HOLE_TOP), (ACROSS, HOLE_LEFT))):
        moved[..., shift] = below(keys, axis, 2 * reach + 1) - reach
        if side:
            moved[..., hole], moved[..., HOLE_SIDE] = below(keys, 2 + axis, image[1 + axis]) - side // 2, side
    return views.reshape(-1, VIEW_FIELDS)
