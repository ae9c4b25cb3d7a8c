"""What is particular to a stack on mapped sound: its defaults, and how the copies of a clip vary."""

from collections.abc import Mapping
from math import sqrt
from typing import Any

import numpy as np

from igl_dist.config import Config
from igl_dist.errors import InputError
from igl_dist.families.defaults import POOL_BYTES, Defaults, Shape, clamp
from igl_dist.families.stack.maps.contract import Views
from igl_dist.families.stack.maps.sound.reference import FINE, PEAK, Field
from igl_dist.families.stack.options import StackOptions
from igl_dist.model.hashing import Stream, below, draw, make_key
from igl_dist.search.problem import Samples

LEAST_CLIPS, LEAST_BYTES = 3000, 16_000
# Whoever sets one of these has tuned a forest.
FOREST_TUNING = ("model.", "search.", "augment.", "loss.strength", "data.knots", "data.ramps")
PICTURE_CHANGES = ("shift", "mirror", "rotate", "stretch", "elastic", "noise", "dropout")
SAMPLES = 150_000  # clips times their copies
BANDS = 40
# Narrow bands over all of the time, and wide ones over parts of it.
GRIDS = ([10, 1], [3, 4])
MOST_CELLS = 12
# Times the trees on top, the shared trees, the batch and the copies.
EFFORTS = {"low": (0.5, 0.5, 0.5, 0.5), "normal": (1, 1, 1, 1), "high": (4, 2, 2, 2)}

DECIBEL = 4
# The most that a copy differs by, either way.
REACHES = {Field.STRETCH: 40, Field.WARP: 12, Field.CONTRAST: 40, Field.TILT: 32, Field.NOISE_TILT: 32}
SHIFTED_SHARE = MASKED_SHARE = 8  # one in so many segments, or bands
NOISE_BELOW = (12 * DECIBEL, 100 * DECIBEL)  # the clip's peak. From 64 dB on, a copy stays clean.


def is_preferred(shape: Shape, chosen: Mapping[str, Any]) -> bool:
    """With few clips, or few bytes, a forest on the map does as well and runs faster."""
    tuned = any(key.startswith(FOREST_TUNING) for key in chosen.keys() - {"model.max_bytes", "augment.pitch"})
    large = shape.rows >= LEAST_CLIPS and (chosen.get("model.max_bytes") or LEAST_BYTES) >= LEAST_BYTES
    return any(key.startswith("stack.") for key in chosen) or (large and shape.scores > 1 and not tuned)


def check(config: Config) -> None:
    asked = [f"augment.{name}" for name in PICTURE_CHANGES if getattr(config.augment, name)]
    if asked := asked + ["stack.cutout"] * bool(config.table(StackOptions).cutout):
        raise InputError(f"a stack varies sound by augment.copies and augment.pitch; it has no {asked[0]}")


def speech_defaults(shape: Shape, chosen: Mapping[str, Any]) -> Defaults:
    more_trees, more_shared, more_batch, more_copies = EFFORTS[chosen.get("effort", "normal")]
    usual = clamp(39 * sqrt(shape.rows) // 64 * 64, 256, 8192)
    trees = chosen.get("model.trees", int(usual * more_trees))
    shared = chosen.get("stack.trees", clamp(min(usual * more_shared, 2 * trees) / 8, 8, 1 << 12))
    copies = clamp(more_copies * min(SAMPLES / shape.rows, 32), 2, 64)
    batch = chosen.get("search.batch", clamp(more_batch * min(5 * shape.rows, 65536), 2048, 1 << 20))
    bands = chosen.get("data.bands", BANDS)
    shrink = max(2 * bands // BANDS, 1)
    return {
        "data.refit": shape.rows <= 3000,
        "data.bands": bands,
        "model.trees": trees,
        "model.depth": 1,
        "model.scale": 7,
        "model.max_readout": 15,
        "model.seed_readout": 6,
        "model.final_seed_readout": 1,
        "loss.strength": round(min(0.9 / sqrt(trees), 0.3) * (0.3 if shape.scores == 1 else 1), 4),
        "loss.margin": 2.0,
        "augment.copies": copies,
        "augment.pitch": 1.0,
        "search.wave": clamp(trees / 64, 1, 128),
        "search.rewirings": 55,
        "search.seeding": "random",
        "search.readout_caution": 12,
        "search.readout_rounds": 2,
        "search.pool": max(min(5 * batch, 2 * POOL_BYTES // (shared * MOST_CELLS)), 1024),
        "search.pool_waves": 8,
        "search.batch": batch,
        "search.final_batch": batch,
        "stop.sweeps": 1,
        "stack.branches": [{"shrink": shrink, "patch": 5, "grid": grid} for grid in GRIDS],
        "stack.trees": shared,
        "stack.candidates": 8,
        "stack.judges": 4 * shared,
    }


def varied_clips(samples: Samples, noises: int, config: Config, size: tuple[int, int]) -> Views:
    """Views of each clip side by side. The first is the clip as it is."""
    (bands, segments), clips, copies = size, len(samples.targets), config.augment.copies
    reaches = {Field.SHIFT: segments * FINE // SHIFTED_SHARE, Field.PITCH: round(config.augment.pitch * FINE)}
    ranges = {field: (-reach, reach) for field, reach in (REACHES | reaches).items()} | {
        Field.MASK_START: (0, bands - 1),
        Field.MASK_WIDTH: (0, bands // MASKED_SHARE),
        Field.NOISE: (clips, clips + noises - 1),
        Field.NOISE_START: (0, segments - 1),
        Field.NOISE_PEAK: (PEAK - NOISE_BELOW[1], PEAK - NOISE_BELOW[0]),
    }
    rows = np.arange(clips)[:, None]
    keys = draw(draw(make_key(config.seed, Stream.COPIES), samples.first + rows), np.arange(1, copies))
    fields = np.zeros((len(Field), clips, copies), np.int32)
    fields[Field.CLIP] = rows
    for field, (least, most) in ranges.items():
        fields[field, :, 1:] = least + below(keys, field, most - least + 1)
    return np.ascontiguousarray(fields.reshape(len(Field), -1).T)
