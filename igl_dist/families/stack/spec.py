"""A stack's options, limits and size."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean
from typing import Any

from igl_dist.backends.base import Backend
from igl_dist.backends.memory import host_memory
from igl_dist.errors import InputError
from igl_dist.families.defaults import Defaults, Shape
from igl_dist.families.forest.spec import ForestFamily
from igl_dist.families.forest.traffic import forest_traffic
from igl_dist.families.spec import Extent, Family
from igl_dist.families.stack import audition, pictures, speech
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
from igl_dist.search.sampling import pool_layout
from igl_dist.search.trainer import Training

UNSUPPORTED = ("rotate", "stretch", "elastic", "noise", "dropout")


class StackFamily(Family):
    topologies = ("stack",)
    tables = (StackOptions,)
    options = StackOptions.option_keys() | ForestFamily.options - {"search.evaluator", "search.patch"}
    input_scale = MAX_SCALE
    makes_copies = True
    opening = "Compiling kernels, and running the shared trees over the data."

    @classmethod
    def preferred(cls, shape: Shape, chosen: Mapping[str, Any]) -> bool:
        return (speech if shape.mapped else pictures).is_preferred(shape, chosen)

    def defaults(self, shape: Shape, chosen: Mapping[str, Any]) -> Defaults:
        if shape.mapped:
            return speech.speech_defaults(shape, chosen)
        if shape.kind != "image" or not shape.image:
            raise InputError(
                "model.topology stack needs images, or clips of sound with data.clips = 'mapped', "
                f"and this data is read as a {shape.kind}"
            )
        return pictures.picture_defaults(shape.image, shape.rows, shape.scores, chosen)

    def meter(self, fitted: Meter) -> Meter:
        return fitted.model_copy(update={"knots": (), "plain": True}) if fitted.kind == "signal" else fitted

    def open(self, problem: Problem, backend: Backend, ranks: Ranks, state: TrainingState | None) -> Training:
        if backend.name != "cuda":
            self._check_memory(problem, ranks.on_host)
        return StackTrainer(problem, self.config, backend, ranks, state)

    def _top(self, problem: Problem, bounds: StackBounds) -> Problem:
        """The shape of what the forest on top trains on."""
        rows = replace(problem.train, total=problem.train.total * self.config.augment.copies)
        channels = feature_channels(bounds.features, self.config.model.scale)
        return replace(problem, channels=channels, train=rows, image=None)

    def _check_memory(self, problem: Problem, ranks: int) -> None:
        """Or the system would kill the run, perhaps after hours. The judges' pool outlasts the copying."""
        assert problem.image
        config, bounds = self.config, self._bounds(problem.image, problem.noises is not None)
        top, train = self._top(problem, bounds), problem.train
        features = bounds.trees * fmean(geometry.cells for geometry in bounds.geometries)
        pool = pool_layout(top, audition.forest_config(config), 0, top.train.total).slots
        tried = len(audition.split_rows(train.total)[0]) * config.table(StackOptions).candidates
        rows = top.train.total + max(pool, 2 * tried * audition.is_held(config))
        needed = ranks * rows * features * len(train.targets) / train.total
        if needed > (memory := host_memory()):
            raise InputError(
                f"this stack's features need about {needed / 1e9:.1f} GB, and this machine has "
                f"{memory / 1e9:.1f}. Lower --effort, or stack.trees, stack.candidates and augment.copies"
            )

    def _bounds(self, image: tuple[int, int, int], sound: bool) -> StackBounds:
        options = self.config.table(StackOptions)
        geometries = options.geometries(image, sound, options.symmetric and self.config.augment.mirror)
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
        top = self._top(problem, bounds)
        traffic = forest_traffic(top, audition.forest_config(config))
        places = top.train.total * bounds.features * min(geometry.area for geometry in bounds.geometries)
        return replace(
            traffic, filled_bytes=traffic.filled_bytes + places // (config.stop.sweeps * count_waves(config))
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
