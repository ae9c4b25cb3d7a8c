"""Batch scores through Numba. Every node runs on a tile of lanes at once, which the compiler vectorises."""

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray

from igl_dist.model.network import Network

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int32]

LANES = 128


def scores(network: Network, levels: Bytes) -> Integers:
    graph, sharing = network.graph, network.sharing
    nodes = np.column_stack([graph.sources, graph.parameters[graph.parameter_rows]]).astype(np.int32)
    outputs, readout = np.array(graph.outputs), np.array(network.readout, order="C")
    levels = np.ascontiguousarray(levels)
    result = np.tile(network.bias, (len(levels), 1))
    if sharing is None:
        _add_plain_scores(levels, nodes, graph.scale, graph.shift, outputs, readout, result)
        return result
    rows, columns = (
        np.repeat(np.arange(sharing.grid[axis]), np.diff(sharing.cell_edges(axis))) for axis in (0, 1)
    )
    cell_of = (rows[:, None] * sharing.grid[1] + columns).astype(np.int32)
    geometry = (*sharing.size, *sharing.patch, *sharing.padding, *sharing.stride, graph.inputs, sharing.cells)
    _add_shared_scores(
        levels, nodes, graph.scale, graph.shift, outputs, readout, np.array(geometry), cell_of, result
    )
    return result


@njit(cache=True, nogil=True)
def _forward(signals: Bytes, nodes: Integers, scale: int, shift: int) -> None:
    """Fills the node rows of signals [inputs + nodes, LANES]. The casts keep the lanes 32 bits wide."""
    inputs = len(signals) - len(nodes)
    zero, twice, thrice, places = np.int32(0), np.int32(2 * scale), np.int32(3 * scale), np.int32(shift & 15)
    for node in range(len(nodes)):
        left, right, target = signals[nodes[node, 0]], signals[nodes[node, 1]], signals[inputs + node]
        first, second, bias = nodes[node, 2], nodes[node, 3], nodes[node, 4]
        for lane in range(len(target)):
            weighted = np.int32(first * np.int32(left[lane]) + second * np.int32(right[lane]))
            total = min(max(np.int32(np.int32(weighted >> places) + bias), zero), thrice)
            target[lane] = min(total, max(np.int32(total - twice), np.int32(twice - total)))


@njit(cache=True, parallel=True)
def _add_plain_scores(
    levels: Bytes,
    nodes: Integers,
    scale: int,
    shift: int,
    outputs: Integers,
    readout: NDArray[np.int8],
    result: Integers,
) -> None:
    """Lanes are samples."""
    samples, inputs = levels.shape
    for tile in prange((samples + LANES - 1) // LANES):
        first = tile * LANES
        lanes = min(LANES, samples - first)
        signals = np.empty((inputs + len(nodes), LANES), np.uint8)
        for channel in range(inputs):
            for lane in range(lanes):
                signals[channel, lane] = levels[first + lane, channel]
        _forward(signals, nodes, scale, shift)
        sums = np.zeros((readout.shape[1], LANES), np.int32)
        for output in range(len(outputs)):
            feature = signals[outputs[output]]
            for score in range(len(sums)):
                weight, target = np.int32(readout[output, score]), sums[score]
                if weight:
                    for lane in range(len(target)):
                        target[lane] += np.int32(weight * np.int32(feature[lane]))
        for lane in range(lanes):
            for score in range(len(sums)):
                result[first + lane, score] += sums[score, lane]


@njit(cache=True, parallel=True)
def _add_shared_scores(
    levels: Bytes,
    nodes: Integers,
    scale: int,
    shift: int,
    outputs: Integers,
    readout: NDArray[np.int8],
    geometry: NDArray[np.int64],
    cell_of: Integers,
    result: Integers,
) -> None:
    """Lanes are samples here too, so that fetching a tap is a copy and pooling is a maximum of two rows."""
    samples, channels = levels.shape
    for tile in prange((samples + LANES - 1) // LANES):
        height, width, patch_height, patch_width, top, side, down, across, taps, cells = geometry
        first = tile * LANES
        lanes = min(LANES, samples - first)
        images = np.zeros((channels + 1, LANES), np.uint8)  # The last row is the padding.
        for channel in range(channels):
            for lane in range(lanes):
                images[channel, lane] = levels[first + lane, channel]
        signals = np.empty((taps + len(nodes), LANES), np.uint8)
        features = np.zeros((len(readout), LANES), np.uint8)
        for row in range(cell_of.shape[0]):
            for column in range(cell_of.shape[1]):
                for tap in range(taps):
                    plane = tap // (patch_height * patch_width)
                    image_row = row * down + tap // patch_width % patch_height - top
                    image_column = column * across + tap % patch_width - side
                    inside = 0 <= image_row < height and 0 <= image_column < width
                    source = images[
                        (plane * height + image_row) * width + image_column if inside else channels
                    ]
                    for lane in range(LANES):
                        signals[tap, lane] = source[lane]
                _forward(signals, nodes, scale, shift)
                for output in range(len(outputs)):
                    values, pooled = signals[outputs[output]], features[output * cells + cell_of[row, column]]
                    for lane in range(len(pooled)):
                        pooled[lane] = max(pooled[lane], values[lane])
        for lane in range(lanes):
            for feature in range(len(readout)):
                for score in range(readout.shape[1]):
                    result[first + lane, score] += readout[feature, score] * np.int32(features[feature, lane])
