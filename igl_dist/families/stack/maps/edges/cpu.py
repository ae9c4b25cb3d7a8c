"""The front end for LANES pictures at once."""

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.cpu.jit import Value, inlined, kernel
from igl_dist.backends.cpu.vectors import LANES, int16s, int32s, load, maximum, store, where
from igl_dist.families.stack.maps.contract import HOLE_GREY, Views
from igl_dist.model.stack.branch import Branch
from igl_dist.model.stack.front import (
    CONTRAST_FILTERS,
    CONTRAST_FLOOR,
    CONTRAST_REACH,
    MIX_BITS,
    RESPONSE_BITS,
    TERMS,
    filters,
    mixing,
)


@inlined
def nearest(place: Value, size: Value) -> Value:
    return min(max(place, 0), size - 1)


@inlined
def response(tones: Value, terms: Value, row: Value, column: Value) -> Value:
    _, height, width, _ = tones.shape
    total = int16s(0)
    for term in range(TERMS):
        down, across = nearest(row + terms[term, 2], height), nearest(column + terms[term, 3], width)
        total += load(tones, ((terms[term, 0] * height + down) * width + across) * LANES) * terms[term, 1]
    return maximum(total, 0)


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
        for index in range(planes, planes + CONTRAST_FILTERS):
            step += response(tones, table[index], place // width, place % width)
        store(steps, place * LANES, step)
    for place in range(height * width):
        row, column, contrast = place // width, place % width, int16s(CONTRAST_FLOOR)
        for down in range(row - CONTRAST_REACH, row + CONTRAST_REACH + 1):
            for across in range(column - CONTRAST_REACH, column + CONTRAST_REACH + 1):
                contrast += load(steps, (nearest(down, height) * width + nearest(across, width)) * LANES)
        for index in range(len(table)):
            # Multiplying the cuts saves dividing the response.
            value, level = int32s(response(tones, table[index], row, column)) << RESPONSE_BITS, int32s(0)
            divisor = int32s(1 << RESPONSE_BITS) if index < planes else int32s(contrast)
            for cut in cuts[index]:
                level += where(value >= divisor * cut, int32s(1), 0)
            at = (index * frame.shape[1] + row + padding) * frame.shape[2] + column + padding
            store(frame, at * LANES, level)


def fill(frame: NDArray[np.uint8], branch: Branch, images: NDArray[np.uint8], views: Views) -> None:
    geometry, planes = branch.geometry, branch.geometry.image[0]
    pixels = np.zeros((*geometry.image, LANES), np.uint8)
    gather(pixels, images, views)
    tables = mixing(planes), filters(planes), branch.front_cuts.copy()
    fill_frame(frame, pixels, (geometry.shrink, geometry.padding, *tables))
