"""A stack's options, defaults, limits and size."""

from collections.abc import Mapping
from dataclasses import replace
from math import sqrt
from typing import Any

from igl_dist.backends.base import Backend
from igl_dist.errors import InputError
from igl_dist.families.defaults import POOL_BYTES, Defaults, Shape, clamp
from igl_dist.families.forest.spec import ForestFamily
from igl_dist.families.forest.traffic import forest_traffic
from igl_dist.families.spec import Extent, Family
from igl_dist.families.stack import audition, speech
from igl_dist.families.stack.options import StackOptions
from igl_dist.families.stack.rows import feature_channels
from igl_dist.families.stack.trainer import StackTrainer, count_waves
from igl_dist.model.encoders import Encoder, Meter
from igl_dist.model.node import MAX_SCALE
from igl_dist.model.packed.stack import StackBounds
from igl_dist.model.stack.branch import MAX_SHIFT
from igl_dist.parallel.ranks import Ranks
from igl_dist.parallel.traffic import Traffic
from igl_dist.search.checks import MAX_POOL_BYTES, MAX_ROWS, check_score_range
from igl_dist.search.problem import Problem
from igl_dist.search.records import TrainingState
from igl_dist.search.trainer import Training

LEAST_SIDE = 24
LEAST_ROWS = 1000
LEAST_BYTES = 16_000
USUAL_SIDE = 32  # a larger image shrinks to about this
REFIT_ROWS = 2000
SHALLOW_TREES = 1 << 14  # A few thousand trees on top do better as single nodes, and take half the time.
MAX_FEATURE_BYTES = 1 << 32  # of all copies, by default
# Times the trees on top, the shared trees, the batch and the copies.
EFFORTS = {"low": (0.25, 0.5, 0.5, 0.5), "normal": (1, 1, 1, 1), "high": (4, 2, 2, 2)}
# Whoever sets one of these has tuned a forest.
FOREST_TUNING = ("model.", "search.", "augment.", "loss.strength", "data.shades", "data.gamma")
UNSUPPORTED = ("rotate", "stretch", "elastic", "noise", "dropout")


def stack_defaults(
    image: tuple[int, int, int], rows: int, scores: int, chosen: Mapping[str, Any]
) -> Defaults:
    more_trees, more_shared, more_batch, more_copies = EFFORTS[chosen.get("effort", "normal")]
    usual = clamp(64 * sqrt(rows) * more_trees // 64 * 64, 64, 1 << 17)
    trees, side = chosen.get("model.trees", usual), min(image[1:])
    shared = chosen.get(
        "stack.trees", clamp(min(usual / more_trees * more_shared, 2 * trees) / 16, 8, 1 << 12)
    )
    shrink = max((max(image[1:]) + USUAL_SIDE // 4) // USUAL_SIDE, 1)
    shrink = min(shrink, max(side // 16, 1))
    branch = {"shrink": shrink, "patch": min(4, side // shrink), "grid": clamp(side // shrink / 4, 1, 3)}
    features = shared * branch["grid"] ** 2
    copies = clamp(min(16 * more_copies, MAX_FEATURE_BYTES / (rows * features)), 2, 64) // 2 * 2
    batch = chosen.get("search.batch", clamp(more_batch * min(2 * rows, 32768), 1024, 1 << 20))
    return {
        "data.refit": rows <= REFIT_ROWS,
        "model.trees": trees,
        "model.depth": 1 if trees <= SHALLOW_TREES else 2,
        "model.scale": 7,
        "model.max_readout": 7,
        "model.seed_readout": 3,
        "model.final_seed_readout": 1,
        "loss.strength": round(min(1.2 / sqrt(trees), 0.3) * (0.3 if scores == 1 else 1), 4),
        "augment.shift": float(min(round(side / 11), 64)),
        "augment.mirror": True,
        "augment.copies": copies,
        "search.wave": clamp(trees / 64, 1, 128),
        "search.rewirings": 55,
        "search.seeding": "random",
        "search.quick_growth": True,
        "search.readout_caution": 12,
        "search.readout_rounds": 2,
        "search.pool": max(min(4 * batch, 2 * POOL_BYTES // features), 1024),
        "search.pool_waves": 8,
        "search.batch": batch,
        "search.final_batch": batch,
        "stop.sweeps": 2,
        "stack.branches": [branch],
        "stack.trees": shared,
        "stack.judges": 6 * shared,
        "stack.check_mirror": "augment.mirror" not in chosen,
    }


class StackFamily(Family):
    topologies = ("stack",)
    tables = (StackOptions,)
    options = StackOptions.option_keys() | ForestFamily.options - {"search.evaluator", "search.patch"}
    input_scale = MAX_SCALE
    makes_copies = True

    @classmethod
    def preferred(cls, shape: Shape, chosen: Mapping[str, Any]) -> bool:
        """For colour pictures that are large and many enough to have textures worth counting."""
        if shape.mapped:
            return speech.is_preferred(shape, chosen)
        if shape.kind != "image" or not shape.image:
            return False
        budget = chosen.get("model.max_bytes") or LEAST_BYTES
        tuned = any(key.startswith(FOREST_TUNING) for key in chosen.keys() - {"model.max_bytes"})
        large = min(shape.image[1:]) >= LEAST_SIDE and shape.rows >= LEAST_ROWS and budget >= LEAST_BYTES
        return any(key.startswith("stack.") for key in chosen) or (
            shape.image[0] == 3 and large and not tuned
        )

    def defaults(self, shape: Shape, chosen: Mapping[str, Any]) -> Defaults:
        if shape.mapped:
            return speech.speech_defaults(shape, chosen)
        if shape.kind != "image" or not shape.image:
            raise InputError(
                "model.topology stack needs images, or clips of sound with data.clips = 'mapped', "
                f"and this data is read as a {shape.kind}"
            )
        return stack_defaults(shape.image, shape.rows, shape.scores, chosen)

    def meter(self, fitted: Meter) -> Meter:
        return fitted.model_copy(update={"knots": (), "plain": True}) if fitted.kind == "signal" else fitted

    def open(self, problem: Problem, backend: Backend, ranks: Ranks, state: TrainingState | None) -> Training:
        return StackTrainer(problem, self.config, backend, ranks, state)

    def _bounds(self, image: tuple[int, int, int], sound: bool) -> StackBounds:
        options = self.config.table(StackOptions)
        geometries = tuple(branch.geometry(image, sound) for branch in options.branches)
        return StackBounds(geometries, options.trees, 1 << options.depth, self.config.model.scale)

    def extent(self, encoder: Encoder, size: int) -> Extent:
        assert encoder.grid
        return replace(
            super().extent(encoder, size), stack=self._bounds(encoder.grid, encoder.meter.kind == "signal")
        )

    def describe(self) -> str:
        model, options = self.config.model, self.config.table(StackOptions)
        return (
            f"stack of {options.trees:,} shared trees, the best of {options.trees * options.candidates:,}, "
            f"under {model.trees:,} trees of depth {model.depth}, P = {model.scale}"
        )

    def traffic(self, problem: Problem) -> Traffic:
        """That of the forest on top. Each candidate shard also works out all of its features again."""
        assert problem.image
        config, bounds = self.config, self._bounds(problem.image, problem.noises is not None)
        rows = replace(problem.train, total=problem.train.total * config.augment.copies)
        channels = feature_channels(bounds.features, config.model.scale)
        top = forest_traffic(replace(problem, channels=channels, train=rows), audition.forest_config(config))
        places = rows.total * bounds.features * min(geometry.area for geometry in bounds.geometries)
        return replace(
            top, filled_bytes=top.filled_bytes + places // (config.stop.sweeps * count_waves(config))
        )

    def check(self, problem: Problem) -> None:
        config, model, options = self.config, self.config.model, self.config.table(StackOptions)
        if problem.image is None:
            raise InputError("model.topology stack needs images")
        if sound := problem.noises is not None:
            speech.check(config)
        if asked := [name for name in UNSUPPORTED if getattr(config.augment, name)]:
            raise InputError(f"a stack shifts, mirrors and cuts out; it has no augment.{asked[0]}")
        if (config.data.shades, config.data.gamma) != (1, 1):
            raise InputError("a stack has a front end of its own, so leave data.shades and data.gamma unset")
        if model.parameter_bits != 8 or model.shift > MAX_SHIFT:
            raise InputError(f"a stack takes model.parameter_bits 8, and a model.shift up to {MAX_SHIFT}")
        features = self._bounds(problem.image, sound).features
        rows = problem.train.total * config.augment.copies
        tried = features * options.candidates * min(problem.train.total, audition.MAX_ROWS)
        if rows > MAX_ROWS or max(tried, min(rows, 2 * config.search.pool) * features) > MAX_POOL_BYTES:
            raise InputError("a stack's features would exceed 64 GiB; lower stack.trees or augment.copies")
        check_score_range(config, options.judges)
        top = replace(problem, channels=feature_channels(features, model.scale), image=None)
        for forest in (audition.judges_config(config), audition.forest_config(config)):
            ForestFamily(forest.changed("search", patch=None)).check(top)
