"""A stack's front end and pooling in ONNX operators. `model/stack` defines the arithmetic."""

import numpy as np
from numpy.typing import NDArray

from igl_dist.export.onnx.builder import Builder
from igl_dist.model.stack import front
from igl_dist.model.stack.branch import Branch
from igl_dist.model.stack.geometry import Geometry


def add_patches(builder: Builder, branch: Branch, pixels: str) -> str:
    """[samples, taps, positions], cell by cell, from INT32 [samples, pixels]."""
    geometry = branch.geometry
    patches = _patches(builder, branch, pixels)
    if geometry.symmetric:
        mirror = np.arange(np.prod(geometry.image)).reshape(geometry.image)[:, :, ::-1].ravel()
        mirrored = _patches(builder, branch, builder.gather(pixels, mirror, axis=1))
        patches = builder.apply("Concat", patches, mirrored, axis=3)
    return builder.reshape(patches, 0, 0, -1)


def _patches(builder: Builder, branch: Branch, pixels: str) -> str:
    """[samples, taps, cells, positions]."""
    geometry = branch.geometry
    responses = (_sound_responses if geometry.sound else _responses)(builder, geometry, pixels)
    levels = _count_cuts(builder, branch.front_cuts, responses)
    planes = builder.reshape(levels, 0, geometry.filters, *geometry.size)
    margin = builder.constant([0, 0, geometry.padding, geometry.padding] * 2, np.int64)
    frame = builder.reshape(builder.apply("Pad", planes, margin), 0, -1)
    offsets, corners = geometry.tap_offsets()[:, None, None], geometry.cell_positions()
    places = builder.apply("Add", builder.constant(offsets), builder.constant(corners))
    return builder.apply("Gather", frame, places, axis=1)


def add_pooling(builder: Builder, branch: Branch, maps: str) -> str:
    """[samples, features] from [samples, trees, positions]."""
    sums = _sum(builder, builder.reshape(maps, 0, branch.trees, branch.geometry.cells, -1), axis=3)
    return builder.reshape(_count_cuts(builder, branch.cuts, sums), 0, branch.features)


def _sum(builder: Builder, values: str, axis: int) -> str:
    return builder.apply("ReduceSum", values, builder.constant([axis], np.int64), keepdims=0)


def _count_cuts(builder: Builder, cuts: NDArray[np.uint16], values: str) -> str:
    """For values [samples, rows of the cuts, any]."""
    spread = builder.reshape(values, 0, 0, 1, -1)
    reached = builder.apply("GreaterOrEqual", spread, builder.constant(cuts[:, :, None]))
    return _sum(builder, builder.cast(reached, np.int32), axis=2)


def _neighbours(geometry: Geometry, down: int, across: int) -> NDArray[np.intp]:
    rows, columns = np.indices(geometry.size).reshape(2, -1)
    return np.ravel_multi_index((rows + down, columns + across), geometry.size, mode="clip")


def _shrunk(builder: Builder, geometry: Geometry, pixels: str) -> str:
    """[samples, planes, places]. Nothing that is divided in this file is negative, so Div rounds down."""
    (planes, *full), (height, width), (down, across) = geometry.image, geometry.size, geometry.box
    places = np.arange(full[0] * full[1]).reshape(full)[: height * down, : width * across]
    boxes = places.reshape(height, down, width, across).swapaxes(1, 2).reshape(height * width, -1)
    sums = _sum(builder, builder.gather(builder.reshape(pixels, 0, planes, -1), boxes, axis=2), axis=3)
    return builder.apply("Div", sums, builder.constant(down * across))


def _sound_responses(builder: Builder, geometry: Geometry, maps: str) -> str:
    """[samples, filters, places]."""
    tones, (rows, segments) = _shrunk(builder, geometry, maps), geometry.size
    sums = _sum(builder, builder.reshape(tones, 0, 1, rows, segments), axis=3)
    means = builder.apply("Div", sums, builder.constant(segments))
    planes = [builder.apply("Sub", tones, builder.gather(means, np.arange(rows).repeat(segments), axis=2))]
    for down, across in ((0, 1), (0, -1), (1, 0), (-1, 0)):
        ends = (_neighbours(geometry, side * down, side * across) for side in (1, -1))
        planes.append(builder.apply("Sub", *(builder.gather(tones, end, axis=2) for end in ends)))
    return builder.apply("Max", builder.apply("Concat", *planes, axis=1), builder.constant(0))


def _responses(builder: Builder, geometry: Geometry, pixels: str) -> str:
    """[samples, filters, places]."""
    planes = geometry.image[0]
    means, mix = _shrunk(builder, geometry, pixels), front.mixing(planes)
    mixed = builder.apply("MatMul", builder.constant(mix[:, :-1]), means)
    tones = builder.apply("Add", mixed, builder.constant(mix[:, -1:]))
    tones = builder.apply("Div", tones, builder.constant(1 << front.MIX_BITS))

    table, near = front.edges(planes), [_neighbours(geometry, y - 1, x - 1) for y, x in np.ndindex(3, 3)]
    weights = np.zeros((len(table), 2, planes, 9), np.int32)
    weights[np.arange(len(table)), :, table[:, 0]] = table[:, None, 1:] * [[1], [-1]]
    around = builder.reshape(builder.gather(tones, np.array(near), axis=2), 0, 9 * planes, -1)
    filtered = builder.apply("MatMul", builder.constant(weights.reshape(-1, 9 * planes)), around)
    values = builder.apply("Max", filtered, builder.constant(0))

    steps = _sum(builder, builder.gather(values, np.arange(2 * front.CONTRAST_EDGES), axis=1), axis=1)
    reach = range(-front.CONTRAST_REACH, front.CONTRAST_REACH + 1)
    for moves in ([(down, 0) for down in reach], [(0, across) for across in reach]):
        window = np.array([_neighbours(geometry, *move) for move in moves])
        steps = _sum(builder, builder.gather(steps, window, axis=1), axis=1)
    contrast = builder.apply("Add", builder.reshape(steps, 0, 1, -1), builder.constant(front.CONTRAST_FLOOR))
    raised = builder.apply("Mul", values, builder.constant(1 << front.RESPONSE_BITS))
    return builder.apply("Concat", tones, builder.apply("Div", raised, contrast), axis=1)
