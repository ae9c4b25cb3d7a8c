"""What is particular to a stack on mapped sound: its defaults, and how the copies of a clip vary."""

from collections.abc import Mapping
from math import sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
BANDS, CELLS = 40, 5
# Times the trees on top, the shared trees, the batch and the copies.
EFFORTS = {"low": (0.5, 0.5, 0.5, 0.5), "normal": (1, 1, 1, 1), "high": (4, 2, 2, 2)}

DECIBEL = 4
# The most that a copy differs by, either way.
REACHES = {Field.STRETCH: 40, Field.WARP: 12, Field.CONTRAST: 40, Field.TILT: 32, Field.NOISE_TILT: 32}
SHIFTED_SHARE = MASKED_SHARE = 8  # one in so many segments, or bands
NOISE_BELOW = (8 * DECIBEL, 88 * DECIBEL)  # the clip's peak. From 64 dB on, a copy stays clean.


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
    usual = clamp(26 * sqrt(shape.rows) // 64 * 64, 256, 8192)
    trees = chosen.get("model.trees", int(usual * more_trees))
    shared = chosen.get("stack.trees", clamp(min(usual * more_shared, 2 * trees) / 6, 8, 1 << 12))
    copies = clamp(more_copies * min(SAMPLES / shape.rows, 32), 2, 64)
    batch = chosen.get("search.batch", clamp(more_batch * min(3 * shape.rows, 32768), 2048, 1 << 20))
    bands = chosen.get("data.bands", BANDS)
    return {
        "data.refit": shape.rows <= 3000,
        "data.bands": bands,
        "model.trees": trees,
        "model.depth": 1,
        "model.scale": 7,
        "model.max_readout": 7,
        "model.seed_readout": 3,
        "model.final_seed_readout": 1,
        "loss.strength": round(min(1.8 / sqrt(trees), 0.3) * (0.3 if shape.scores == 1 else 1), 4),
        "loss.margin": 2.0,
        "augment.copies": copies,
        "augment.pitch": 1.0,
        "search.wave": clamp(trees / 64, 1, 128),
        "search.rewirings": 55,
        "search.seeding": "random",
        "search.readout_caution": 4,
        "search.readout_rounds": 2,
        "search.pool": max(min(4 * batch, 2 * POOL_BYTES // (shared * CELLS)), 1024),
        "search.pool_waves": 8,
        "search.batch": batch,
        "search.final_batch": batch,
        "stop.sweeps": 2,
        "stack.branches": [{"shrink": max(2 * bands // BANDS, 1), "patch": 5, "grid": CELLS}],
        "stack.trees": shared,
        "stack.judges": 3 * shared,
    }


def varied_clips(
    samples: Samples, noises: NDArray[np.uint8], config: Config, size: tuple[int, int]
) -> tuple[NDArray[np.uint8], Views]:
    """The clips and then the noises, and views of each clip side by side. The first is the clip as it is."""
    (bands, segments), clips, copies = size, len(samples.targets), config.augment.copies
    reaches = {Field.SHIFT: segments * FINE // SHIFTED_SHARE, Field.PITCH: round(config.augment.pitch * FINE)}
    ranges = {field: (-reach, reach) for field, reach in (REACHES | reaches).items()} | {
        Field.MASK_START: (0, bands - 1),
        Field.MASK_WIDTH: (0, bands // MASKED_SHARE),
        Field.NOISE: (clips, clips + len(noises) - 1),
        Field.NOISE_START: (0, segments - 1),
        Field.NOISE_PEAK: (PEAK - NOISE_BELOW[1], PEAK - NOISE_BELOW[0]),
    }
    rows = np.arange(clips)[:, None]
    keys = draw(draw(make_key(config.seed, Stream.COPIES), samples.first + rows), np.arange(1, copies))
    fields = np.zeros((len(Field), clips, copies), np.int32)
    fields[Field.CLIP] = rows
    for field, (least, most) in ranges.items():
        fields[field, :, 1:] = least + below(keys, field, most - least + 1)
    views = np.ascontiguousarray(fields.reshape(len(Field), -1).T)
    return np.concatenate([samples.measurements, noises]), views
