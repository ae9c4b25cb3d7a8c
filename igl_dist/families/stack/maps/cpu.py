"""A branch on LANES images at once. Each thread has one frame: [place, LANES]."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array
from igl_dist.backends.cpu.arithmetic import node_output
from igl_dist.backends.cpu.backend import CpuBackend
from igl_dist.backends.cpu.jit import Value, inlined, kernel
from igl_dist.backends.cpu.vectors import LANES, int16s, int32s, load, maximum, store, where
from igl_dist.families.stack.maps.contract import HOLE_GREY, Maps, Views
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

# Positions that are computed together; their signals stay in the first-level cache.
RUN = 16
ROW = RUN * LANES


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


@inlined
def cell_sum(
    signals: Value, frame: Value, taps: Value, nodes: Value, positions: Value, forest: Value
) -> Value:
    scale, shift = forest
    total, inner = int16s(0), len(nodes) // 2
    for begin in range(0, len(positions), RUN):
        count = min(RUN, len(positions) - begin)
        for node in range(len(nodes) - 1, -1, -1):
            first, second, bias = nodes[node, 0], nodes[node, 1], nodes[node, 2]
            if node >= inner:
                one, other = taps[2 * (node - inner)], taps[2 * (node - inner) + 1]
                for index in range(count):
                    place = positions[np.uint64(begin + index)]
                    left, right = int16s(load(frame, place + one)), int16s(load(frame, place + other))
                    output = node_output(left, right, first, second, bias, scale, shift)
                    store(signals, node * ROW + index * LANES, output)
            else:
                for at in range(0, count * LANES, LANES):
                    left, right = (
                        load(signals, (2 * node + 1) * ROW + at),
                        load(signals, (2 * node + 2) * ROW + at),
                    )
                    store(
                        signals, node * ROW + at, node_output(left, right, first, second, bias, scale, shift)
                    )
        for at in range(0, count * LANES, LANES):
            total += load(signals, at)
    return total


@kernel
def pool_trees(block: Value, frame: Value, trees: Value, forest: Value, gives_sums: Value) -> None:
    """Cell by cell, since the part of the frame under one cell fits the second-level cache."""
    taps, nodes, cuts, positions = trees
    signals = np.empty((nodes.shape[1], ROW), np.int16)
    for cell in range(len(positions)):
        for tree in range(len(taps)):
            total = cell_sum(signals, frame, taps[tree], nodes[tree], positions[cell], forest)
            level = int16s(0)
            for cut in cuts[tree]:
                level += where(total >= cut, int16s(1), 0)
            store(block, (tree * len(positions) + cell) * LANES, total if gives_sums else level)


class CpuMaps(Maps):
    backend: CpuBackend

    def prepare(self) -> None:
        branch, geometry = self.branch, self.branch.geometry
        planes = geometry.image[0]
        tables = mixing(planes), filters(planes), branch.front_cuts.copy()
        self._front = (geometry.shrink, geometry.padding, *tables)
        taps, positions = geometry.tap_offsets()[branch.taps] * LANES, geometry.cell_positions() * LANES
        self._trees = taps, branch.nodes.astype(np.int16, order="C"), branch.cuts.copy(), positions

    def run(self, images: NDArray[np.uint8], views: Views, target: Array, first: int = 0) -> None:
        target = target[:, first : first + self.branch.features]
        readable = np.ascontiguousarray(images).view()
        readable.flags.writeable = False  # or Numba would compile a second kernel for images that are so
        self.backend.spread(self._run_share, -(-len(views) // LANES), readable, views, target)

    def _run_share(
        self,
        thread: int,
        start: int,
        stop: int,
        images: NDArray[np.uint8],
        views: Views,
        target: NDArray[Any],
    ) -> None:
        branch = self.branch
        pixels, frame = (
            np.zeros((*shape, LANES), np.uint8) for shape in (branch.geometry.image, branch.geometry.frame)
        )
        block = np.empty((branch.features, LANES), np.int16)
        for first in range(start * LANES, stop * LANES, LANES):
            part = views[first : first + LANES]
            gather(pixels, images, part)
            fill_frame(frame, pixels, self._front)
            pool_trees(block, frame, self._trees, (branch.scale, branch.shift), target.dtype == np.uint16)
            target[first : first + LANES] = block.T[: len(part)]
