"""From DATA and settings to a training problem, and from the trained network to a model."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from igl_dist.backends.base import Backend
from igl_dist.config import Config
from igl_dist.config.defaults import Shape, shape_defaults, validation_share
from igl_dist.config.loading import flatten, resolve
from igl_dist.data import limits, targets
from igl_dist.data.dataset import Dataset, Fitting, Reading, Selection, as_rows
from igl_dist.data.finishing import CALIBRATION_ROWS, calibrate, compact
from igl_dist.data.plan import describe_plan
from igl_dist.data.sources import Source, find_parts, open_part, whole
from igl_dist.data.synthetic import CLASSES, Synthetic
from igl_dist.errors import InputError
from igl_dist.model.encoders import Encoder, Meter
from igl_dist.model.hashing import Stream, make_key, permutation
from igl_dist.model.network import Network
from igl_dist.model.target import Target
from igl_dist.search.problem import Problem, Samples, share
from igl_dist.search.records import Result
from igl_dist.trained import Model


def prepare(
    source: Source,
    settings: Mapping[str, Any],
    *,
    test: Source = None,
    valid: Source = None,
    shard: tuple[int, int] = (0, 1),
    backend: Backend | None = None,
) -> "Prepared":
    """Read, split and encode. `shard` is (this sample shard, sample shards); it keeps only its own rows.

    With a CUDA `backend`, signals are encoded on the GPU, to the same bytes.
    """
    parts = find_parts(source)
    if "train" not in parts:
        raise InputError(f"{source} has no training part")
    parts |= {
        name: whole(given, name) for name, given in (("test", test), ("valid", valid)) if given is not None
    }
    return Prepared(parts, settings, shard, backend)


class Prepared:
    def __init__(
        self,
        parts: dict[str, Any],
        settings: Mapping[str, Any],
        shard: tuple[int, int],
        backend: Backend | None,
    ) -> None:
        self._parts, self._shard, self._backend = parts, shard, backend
        self._first_fit: Network | None = None
        chosen = resolve(settings)
        self._options = chosen.data
        data = open_part(parts["train"], Reading(chosen.data))
        limits.check(data.name, data.rows, limits.MAX_ROWS, "samples")
        training, held, meter = self._fit(data, chosen)
        self._reading = Reading(chosen.data, meter, self.target)

        shape = _shape(meter, data.rows, self.target.scores)
        defaults = shape_defaults(shape, flatten(settings))
        self.config: Config = resolve(settings, defaults | {"data.target": data.target_column})
        _check_objective(self.config, self.target)
        options, grid = self.config.data, chosen.model.topology == "conv"
        self.encoder = Encoder.build(meter, self.config.model.scale, options.ramps, options.gamma, grid)

        self.fingerprint = {"training data": _fingerprint(data)}
        validation = data
        if "valid" in parts:
            validation = open_part(parts["valid"], self._reading)
            self.fingerprint["validation data"] = _fingerprint(validation)
            held = np.flatnonzero(targets.encode(validation, self.target) != targets.UNKNOWN)
            if self.target.task == "regress":
                held = np.arange(validation.rows)
        self.problem = Problem(
            self.target.task,
            self.target.scores,
            self.encoder.channel_map(),
            self._samples(data, training, shard),
            self._samples(validation, held, shard),
            shape.image if shape.kind == "image" or grid else None,
        )
        spread = as_rows(held[:: max(1, -(-len(held) // CALIBRATION_ROWS))])
        self._calibration = self._samples(validation, spread, (0, 1))
        # The second fit takes in the rows that were split off, never a validation set that the user gave.
        refits = options.refit and validation is data and len(held) > 0
        self._all_rows = self._samples(data, range(data.rows), shard) if refits else None

        test_rows = None
        if "test" in parts and shard[0] == 0:
            test_rows = self._check_test()
        self.warnings: list[str] = data.notes
        self._plan = describe_plan(data, self.target, self.encoder, len(training), len(held), test_rows)

    def _fit(self, data: Dataset, chosen: Config) -> tuple[Selection, Selection, Meter]:
        """Split `data`, and fit the target and the meter on its training side."""
        options = chosen.data
        task = next((task for task in (options.task, data.task) if task != "auto"), None)
        if task is None and chosen.loss.objective in ("squared", "absolute"):
            task = "regress"
        if isinstance(data, Synthetic):
            if task == "regress":
                raise InputError(f"{data.name} has classes, not values to regress on")
            self.target = Target(task="classify", labels=tuple(map(str, range(CLASSES))), integer_labels=True)
            strata = np.zeros(0, np.int32)
        elif data.truth is None:
            raise InputError(f"{data.name} has no labels to train on")
        elif (task or targets.choose_task(data.truth)) == "classify":
            self.target = targets.fit_classes(data)
            strata = targets.encode(data, self.target)
        else:
            task, strata = "regress", targets.quarters(targets.true_values(data))

        held_share = validation_share(data.rows) if options.validation is None else options.validation
        split_key = make_key(chosen.seed, Stream.SPLIT)
        training, held = data.split(0 if "valid" in self._parts else held_share, strata, split_key)
        rows = as_rows(training[:0])
        if not isinstance(data, Synthetic):
            order = permutation(make_key(chosen.seed, Stream.ENCODER), len(training))
            rows = as_rows(training)[order[: data.fitting_rows]]
        if task == "regress":
            self.target = targets.fit_values(data, as_rows(training))
        meter = data.fit_meter(
            Fitting(rows, strata[rows], options, chosen.model.topology == "conv", self._backend)
        )
        limits.check(data.name, meter.measurements, limits.MAX_MEASUREMENTS, "measurements in each sample")
        return training, held, meter

    def _samples(self, data: Dataset, rows: Selection, shard: tuple[int, int]) -> Samples:
        own = share(len(rows), *shard)
        mine = rows[own.start : own.stop]
        measurements = data.measure(self.encoder.meter, mine, self._backend)
        if isinstance(data, Synthetic) and data.truth is None:
            return Samples(measurements, data.classes(mine), own.start, len(rows))
        return Samples(measurements, targets.encode(data, self.target)[as_rows(mine)], own.start, len(rows))

    @cached_property
    def _test(self) -> Dataset:
        return open_part(self._parts["test"], self._reading)

    def _check_test(self) -> int:
        """Read all of the test part now, so that a fault in it does not come to light after training."""
        targets.encode(self._test, self.target)
        for rows in self._test.passes(self.encoder.meter, range(self._test.rows)):
            self._test.inputs(self.encoder.meter, rows)
        return self._test.rows

    @property
    def labels(self) -> list[str]:
        return list(self.target.labels)

    def describe(self) -> str:
        """What was read, each column's type, and the plan."""
        return self._plan(self.config, self._all_rows is not None)

    def refit(self, result: Result) -> tuple[Problem, Config] | None:
        """The second fit of small data: on all training rows, for as many waves as validated best.

        A run that was told to stop early, by the clock, a wave or a target, has none.
        """
        if (
            self._all_rows is None
            or result.validation is None
            or result.stop_reason not in ("sweeps", "plateau")
        ):
            return None
        self._first_fit = result.network
        valid = self.problem.valid
        nothing = Samples(valid.measurements[:0], valid.targets[:0], 0, 0)
        ending = {
            "waves": max(1, result.validation.wave),
            "target": None,
            "patience": None,
            "max_seconds": None,
        }
        config = self.config.model_copy(update={"stop": self.config.stop.model_copy(update=ending)})
        return replace(self.problem, train=self._all_rows, valid=nothing), config

    def model(self, network: Network) -> Model:
        """`network` pruned, with just the part of the encoder that it reads."""
        from igl_dist.search.objective import score_unit

        unit = score_unit(self.config)
        if self.target.task == "regress":
            unit *= self.target.unit
        else:
            # After a second fit, only the first one's network has not seen the validation rows.
            levels = self.problem.channels.levels(self._calibration.measurements)
            unit = calibrate((self._first_fit or network).scores(levels), self._calibration.targets, unit)
        return Model(*compact(network, self.encoder), self.target.model_copy(update={"unit": unit}))

    def test_metrics(self, model: Model, device: str = "cpu") -> dict[str, float]:
        if "test" not in self._parts:
            return {}
        report = model.evaluate(self._test, device=device)
        return {f"test_{name}": report[name] for name in ("accuracy", "r2") if name in report}


def _shape(meter: Meter, rows: int, scores: int) -> Shape:
    if meter.kind == "image":
        return Shape("image", rows, scores, meter.measurements, meter.shape)
    if meter.kind == "signal":
        grid = (meter.measurements // meter.averages, 1, meter.averages)
        return Shape("signal", rows, scores, meter.measurements, grid)
    words = sum(len(column.keys) for column in meter.columns if column.type == "text")
    return Shape(
        "text" if words > 0.9 * meter.measurements else "table", rows, scores, meter.measurements, None
    )


def _check_objective(config: Config, target: Target) -> None:
    if (config.loss.objective in ("squared", "absolute")) != (target.task == "regress"):
        raise InputError(f"loss.objective = {config.loss.objective!r} does not suit the task {target.task!r}")


def _fingerprint(data: Dataset) -> str:
    truth = data.truth.content() if data.truth is not None else b""
    return hashlib.sha256(data.fingerprint().encode() + truth).hexdigest()
