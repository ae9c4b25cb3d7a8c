"""The front end for LANES pictures at once."""

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.cpu.jit import Value, inlined, kernel
from igl_dist.backends.cpu.vectors import LANES, int16s, int32s, load, maximum, store, where
from igl_dist.families.stack.maps.contract import HOLE_GREY, Views
from igl_dist.model.stack.branch import Branch
from igl_dist.model.stack.front import (
    CONTRAST_EDGES,
    CONTRAST_FLOOR,
    CONTRAST_REACH,
    MIX_BITS,
    RESPONSE_BITS,
    edges,
    mixing,
)


@inlined
def nearest(place: Value, size: Value) -> Value:
    return min(max(place, 0), size - 1)


@inlined
def response(tones: Value, edge: Value, row: Value, column: Value) -> Value:
    _, height, width, _ = tones.shape
    total = int16s(0)
    for place in range(9):
        weight = edge[1 + place]
        if weight != 0:
            down, across = nearest(row + place // 3 - 1, height), nearest(column + place % 3 - 1, width)
            total += load(tones, ((edge[0] * height + down) * width + across) * LANES) * weight
    return total


@inlined
def count_cuts(cuts: Value, value: Value, divisor: Value) -> Value:
    """Multiplying the cuts saves dividing the value."""
    level = int32s(0)
    for cut in cuts:
        level += where(value >= divisor * cut, int32s(1), 0)
    return level


@inlined
def reflected(place: Value, size: Value) -> Value:
    return size - 1 - abs(size - 1 - abs(place))


@kernel
def gather(pixels: Value, images: Value, views: Value) -> None:
    """[planes, rows, columns, LANES]."""
    planes, height, width, _ = pixels.shape
    for lane in range(len(views)):
        image, mirrored, down, across, top, left, side = views[lane]
        for row in range(height):
            for column in range(width):
                turned = width - 1 - column if mirrored else column
                place = reflected(row + down, height) * width + reflected(turned + across, width)
                is_hole = top <= row < top + side and left <= column < left + side
                for plane in range(planes):
                    value = images[image, np.uint64(plane * height * width + place)]
                    pixels[plane, row, column, lane] = HOLE_GREY if is_hole else value


@kernel
def fill_frame(frame: Value, pixels: Value, front: Value) -> None:
    (planes, full_height, full_width, _), (shrink, padding, mix, table, cuts) = pixels.shape, front
    height, width = full_height // shrink, full_width // shrink
    tones, steps = (
        np.empty((planes, height, width, LANES), np.int16),
        np.empty((height, width, LANES), np.int16),
    )
    boxes = np.empty((planes, LANES), np.int32)
    for place in range(height * width):
        corner = place // width * shrink * full_width + place % width * shrink
        for plane in range(planes):
            box = int32s(0)
            for down in range(shrink):
                for across in range(shrink):
                    pixel = (plane * full_height + down) * full_width + across + corner
                    box += int32s(load(pixels, pixel * LANES))
            store(boxes, plane * LANES, box)
            for lane in range(LANES if shrink > 1 else 0):
                boxes[plane, lane] = np.uint32(boxes[plane, lane]) // np.uint32(shrink * shrink)
        for tone in range(planes):
            mixed = int32s(mix[tone, planes])
            for plane in range(planes):
                mixed += load(boxes, plane * LANES) * mix[tone, plane]
            store(tones, (tone * height * width + place) * LANES, mixed >> MIX_BITS)
    for place in range(height * width):
        step = int16s(0)
        for index in range(CONTRAST_EDGES):
            rise = response(tones, table[index], place // width, place % width)
            step += maximum(rise, int16s(0) - rise)
        store(steps, place * LANES, step)
    for place in range(height * width):
        row, column, contrast = place // width, place % width, int16s(CONTRAST_FLOOR)
        for down in range(row - CONTRAST_REACH, row + CONTRAST_REACH + 1):
            for across in range(column - CONTRAST_REACH, column + CONTRAST_REACH + 1):
                contrast += load(steps, (nearest(down, height) * width + nearest(across, width)) * LANES)
        at, length = ((row + padding) * frame.shape[2] + column + padding) * LANES, frame[0].size
        for tone in range(planes):
            value = int32s(load(tones, (tone * height * width + place) * LANES))
            store(frame, at + tone * length, count_cuts(cuts[tone], value, int32s(1)))
        for index in range(len(table)):
            value, first = (
                int32s(response(tones, table[index], row, column)) << RESPONSE_BITS,
                planes + 2 * index,
            )
            store(frame, at + first * length, count_cuts(cuts[first], value, int32s(contrast)))
            store(
                frame,
                at + (first + 1) * length,
                count_cuts(cuts[first + 1], int32s(0) - value, int32s(contrast)),
            )


def fill(frame: NDArray[np.uint8], branch: Branch, images: NDArray[np.uint8], views: Views) -> None:
    geometry, planes = branch.geometry, branch.geometry.image[0]
    pixels = np.zeros((*geometry.image, LANES), np.uint8)
    gather(pixels, images, views)
    tables = mixing(planes), edges(planes), branch.front_cuts.copy()
    fill_frame(frame, pixels, (geometry.shrink, geometry.padding, *tables))
