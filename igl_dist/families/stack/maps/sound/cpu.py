"""The front end for LANES maps of sound at once."""

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.cpu.jit import Value, inlined, kernel
from igl_dist.backends.cpu.vectors import LANES, int16s, load, maximum, store, where
from igl_dist.families.stack.maps.contract import Views
from igl_dist.families.stack.maps.sound.reference import FINE, FINE_BITS, MASK_DEPTH, PEAK, widened
from igl_dist.model.stack.branch import Branch


@inlined
def neighbours(place: Value, size: Value, shift: Value, stretch: Value) -> Value:
    fine = min(max(place * FINE + (place - size // 2) * stretch + shift, 0), (size - 1) * FINE)
    return fine >> FINE_BITS, min((fine >> FINE_BITS) + 1, size - 1), fine & FINE - 1


@kernel
def view_maps(tones: Value, maps: Value, views: Value, shrink: Value) -> None:
    """[rows, segments + 1, LANES]. A row ends with its mean."""
    rows, (_, bands, segments) = len(tones), maps.shape
    timed, totals = np.empty((bands, segments), np.int32), np.empty(segments, np.int32)
    for lane in range(len(views)):
        clip, shift, stretch, pitch, warp, contrast, tilt = views[lane, :7]
        mask_start, mask_width, noise, noise_start, noise_peak, noise_tilt = views[lane, 7:]
        source, noises = maps[clip], maps[noise]
        for segment in range(segments):
            early, late, lateness = neighbours(segment, segments, shift, stretch)
            for band in range(bands):
                first, second = source[band, np.uint64(early)], source[band, np.uint64(late)]
                timed[band, segment] = first * (FINE - lateness) + second * lateness
        for row in range(rows):
            totals[:] = 0
            for band in range(row * shrink, (row + 1) * shrink):
                low, high, height = neighbours(band, bands, pitch, warp)
                slope, lower, upper = 2 * FINE * band // bands - FINE, timed[low], timed[high]
                depth = MASK_DEPTH * (mask_start <= band < mask_start + mask_width)
                lift = noise_peak - PEAK + (noise_tilt * slope >> FINE_BITS)
                for segment in range(segments):
                    level = lower[segment] * (FINE - height) + upper[segment] * height >> 2 * FINE_BITS
                    level += ((level - PEAK) * contrast + tilt * slope >> FINE_BITS) - depth
                    turned = segment + noise_start - segments * (segment + noise_start >= segments)
                    totals[segment] += max(level, noises[band, np.uint64(turned)] + lift, 0)
            total = 0
            for segment in range(segments):
                tones[row, segment, lane] = np.uint32(totals[segment]) // np.uint32(shrink)
                total += tones[row, segment, lane]
            tones[row, segments, lane] = total // segments


@kernel
def fill_frame(frame: Value, tones: Value, padding: Value, cuts: Value) -> None:
    rows, length, _ = tones.shape
    for row in range(rows):
        own, below, above = row * length, max(row - 1, 0) * length, min(row + 1, rows - 1) * length
        for segment in range(length - 1):
            before, after = max(segment - 1, 0), min(segment + 1, length - 2)
            over = load(tones, (own + segment) * LANES) - load(tones, (own + length - 1) * LANES)
            onward = load(tones, (own + after) * LANES) - load(tones, (own + before) * LANES)
            upward = load(tones, (above + segment) * LANES) - load(tones, (below + segment) * LANES)
            values = over, onward, int16s(0) - onward, upward, int16s(0) - upward
            for index in range(len(values)):
                value, level = maximum(values[index], 0), int16s(0)
                for cut in cuts[index]:
                    level += where(value >= cut, int16s(1), 0)
                at = (index * frame.shape[1] + row + padding) * frame.shape[2] + segment + padding
                store(frame, at * LANES, level)


def fill(frame: NDArray[np.uint8], branch: Branch, maps: NDArray[np.uint8], views: Views) -> None:
    geometry, (rows, segments) = branch.geometry, branch.geometry.size
    tones = np.zeros((rows, segments + 1, LANES), np.int16)
    view_maps(tones, maps.reshape(-1, *geometry.image[1:]), widened(views), geometry.shrink)
    fill_frame(frame, tones, geometry.padding, branch.front_cuts.copy())
