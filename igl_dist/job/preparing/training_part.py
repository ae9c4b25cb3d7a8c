"""The training part of the data: its task, its validation split, and the encoder and config that suit it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Backend
from igl_dist.config import REGRESSION_METRICS, Config
from igl_dist.config.data import DataOptions
from igl_dist.data import limits, outliers, targets
from igl_dist.data.dataset import Counting, Dataset, Fitting, Selection, as_rows
from igl_dist.data.tables.rows import TableRows
from igl_dist.data.tables.synthetic import CLASSES, Synthetic
from igl_dist.data.weights import read_weights, with_weight
from igl_dist.errors import InputError
from igl_dist.families import family_of, unread_options, usual_topology
from igl_dist.families.defaults import Shape, loss_defaults, rare_class_share, size_defaults, validation_share
from igl_dist.job.preparing import strangers
from igl_dist.job.preparing.base_model import BaseModel, Frozen
from igl_dist.job.preparing.budget import fit_budgets
from igl_dist.job.preparing.splitting import flattering_dates, split
from igl_dist.model.encoders import Encoder, Meter
from igl_dist.model.hashing import Stream, make_key, permutation
from igl_dist.model.target import Target
from igl_dist.settings.loading import flatten, nest, resolve

REGRESSION_OBJECTIVES = ("squared", "absolute")
METER_OPTIONS = ("knots", "words", "stem", "frame", "bands", "segments")


class TrainingPart:
    """Everything here follows from the data and the settings alone, so all ranks agree without talking."""

    training: Selection
    held: Selection
    usable: Selection
    left_out: Selection

    def __init__(
        self,
        data: Dataset,
        settings: Mapping[str, Any],
        splits: bool,
        backend: Backend | None,
        base: BaseModel | None = None,
        fold: int | None = None,
    ) -> None:
        limits.check(data.name, data.rows, limits.MAX_ROWS, "samples")
        self.data, self._backend, self._base = data, backend, base
        self._chosen = flatten(settings)
        self._meters: dict[tuple[Any, ...], Meter] = {}
        self.doubts: list[str] = []  # about the labels
        if (asked := resolve(settings).data).time is not None or asked.folds:
            self._chosen.setdefault("data.refit", True)  # or the model would never see the latest rows
            settings = nest(self._chosen)
        self._early = config = resolve(settings, size_defaults(data.whole_rows))
        self._grid = family_of(config).slides

        share = validation_share(data.rows) if config.data.validation is None else config.data.validation
        regress = self._task() == "regress"
        if config.metric and regress != (config.metric in REGRESSION_METRICS):
            needed, found = ("classify", "values") if regress else ("regress", "classes")
            raise InputError(f"--metric {config.metric} needs --task {needed}; the target is read as {found}")
        if isinstance(data, Synthetic):
            # It may be far larger than memory, so nothing here may have an entry for each row.
            self.target = Target(task="classify", labels=tuple(map(str, range(CLASSES))), integer_labels=True)
            strata = np.zeros(0, np.int32)
        elif regress:
            values = targets.true_values(data)
            strata = targets.quarters(values)
        else:
            self.target = base.classes(data, self.doubts) if base else targets.fit_classes(data)
            strata = targets.encode(data, self.target)
            sizes = np.bincount(strata, minlength=self.target.scores)
            self.doubts += targets.doubts(targets.place_of(data), self.target.labels, sizes)
            if config.loss.class_weights != "none" and config.data.validation is None:
                share = max(share, rare_class_share(int(sizes[sizes > 0].min())))
        self.weights = read_weights(data, config.data.weight)
        self.training, self.held, self.usable, self.left_out = (
            with_weight(rows, self.weights) for rows in split(data, config, share * splits, strata, fold)
        )
        if fold is not None and not len(self.left_out):
            raise InputError(f"every weight in fold {fold + 1} of {data.name} is zero; use fewer --folds")
        if not len(self.training):
            raise InputError(f"every weight in {data.name} is zero, but for the validation rows")
        if regress and config.data.drop_outliers and not data.is_sample:
            self._drop_outliers(values)
        if share * splits and not len(self.held):
            data.notes.append(f"{data.name} has too few samples or groups to hold any out for validation")
        if len(self.held) and data.split_warning:
            data.notes.append(data.split_warning)
        rows = as_rows(self.training[: len(strata)])
        if regress:
            self.target = targets.fit_values(data, rows)
            if crushing := outliers.describe_crushing(data, values, rows, self.target.unit):
                data.notes.append(crushing)
        if base:
            self.target, strength = base.units(self.target)
            self._chosen = base.settle(self._chosen, {"loss.strength": strength})
        self._counting = Counting(
            rows,
            as_rows(self.usable[: len(strata)]) if config.data.refit else rows,
            targets.encode(data, self.target) if regress else strata,
            len(self.target.labels),
            data.groups,
            make_key(config.seed, Stream.ENCODER, 1),
        )
        self._sample = rows[permutation(make_key(config.seed, Stream.ENCODER), len(rows), data.fitting_rows)]
        self._strata = strata[self._sample]
        if isinstance(data, TableRows):
            self._early = resolve(settings, size_defaults(data.whole_rows) | self._likely_knots())

    def _likely_knots(self) -> dict[str, Any]:
        """A table's shape does not depend on its knots, so the meter that tells it may be the last."""
        shape = Shape("table", self.data.whole_rows, self.target.scores, 1, 1, None)
        chosen = usual_topology(shape, self._chosen) | self._chosen
        defaults = family_of(resolve(chosen)).defaults(shape, chosen)
        return {key: value for key, value in defaults.items() if key == "data.knots"}

    def _drop_outliers(self, values: NDArray[np.float64]) -> None:
        far = outliers.find_outliers(values)
        if len(far) and not np.isin(self.training, far).all():
            self.data.notes.append(
                f"{outliers.describe_outliers(self.data, values, far)}. Training and validation leave such "
                "rows out; --set data.drop_outliers=false keeps them"
            )
            parts = (as_rows(rows) for rows in (self.training, self.held, self.usable))
            self.training, self.held, self.usable = (rows[~np.isin(rows, far)] for rows in parts)
            if len(ordinary := np.setdiff1d(self.left_out, far)):
                self.left_out = ordinary

    def date_warnings(self, meter: Meter) -> list[str]:
        if self.data.times is not None or not len(self.held):
            return []
        return list(flattering_dates(self.data, meter, self._sample, self._strata))

    def _task(self) -> str:
        data, config = self.data, self._early
        asked = config.data.task
        if "loss.objective" in self._chosen:
            implied = "regress" if config.loss.objective in REGRESSION_OBJECTIVES else "classify"
            if asked not in ("auto", implied):
                raise InputError(f"loss.objective = {config.loss.objective!r} does not suit --task {asked}")
            asked = implied  # type: ignore[assignment]
        if isinstance(data, Synthetic):
            if asked == "regress":
                raise InputError(f"{data.name} has classes, not values to regress on")
            return "classify"
        if data.truth is None:
            raise InputError(f"{data.name} has no labels to train on")
        return next((task for task in (asked, data.task) if task != "auto"), None) or targets.choose_task(
            data.truth
        )

    def meter(self, options: DataOptions) -> Meter:
        if self._base and not isinstance(self.data, TableRows):
            return self._base.model.encoder.meter
        key = tuple(getattr(options, name) for name in METER_OPTIONS)
        for fitted, meter in list(self._meters.items()):
            # Words and flags come out the same with any number of knots.
            if fitted[1:] == key[1:] and meter.kind == "table" and max(meter.knot_counts()) <= 2 < fitted[0]:
                self._meters.setdefault(key, meter)
        if key not in self._meters:
            max_bytes = self._early.model.max_bytes
            meter = self.data.fit_meter(
                Fitting(
                    self._sample, self._strata, options, self._grid, self._backend, self._counting, max_bytes
                )
            )
            meter = self._base.meter(self.data, meter) if self._base else meter
            limits.check(self.data.name, meter.measurements, limits.MAX_MEASUREMENTS, "inputs in each sample")
            self._meters[key] = meter
        return self._meters[key]

    def encoder(self, config: Config) -> Encoder:
        options, scale = config.data, family_of(config).input_scale or config.model.scale
        meter = family_of(config).meter(self.meter(options))
        return Encoder.build(meter, scale, options.ramps, options.gamma, self._grid, options.shades)

    def shape(self, options: DataOptions) -> Shape:
        meter = self.meter(options)
        sizes = (self.data.whole_rows, self.target.scores, meter.measurements)
        if meter.kind == "image":
            return Shape("image", *sizes, meter.measurements, meter.shape)
        numbers = sum(count > 2 for count in meter.knot_counts())
        if meter.kind == "signal":
            rows = (meter.measurements // meter.averages, 1, meter.averages)
            return Shape("signal", *sizes, numbers, rows, meter.mapped)
        words = sum(len(column.keys) for column in meter.columns if column.type == "text")
        wordy = self.data.is_sparse or (words > meter.measurements / 2 and not numbers)
        return Shape("text" if wordy else "table", *sizes, numbers, None)

    def config(self) -> Config:
        """The user's settings over the shape's defaults, within any budget."""
        self._check_flags(self._early.data)
        self._chosen = usual_topology(self.shape(self._early.data), self._chosen) | self._chosen
        self._unread = unread_options(resolve(self._chosen))
        config = self._resolve(self._chosen, self._early.data)
        self._warn_of_unread(config)
        if config.model.max_bytes is None and config.model.max_ram is None:
            return config
        # Defaults such as the strength and the depth follow the number of trees, which the budget may lower.
        lowered: dict[str, Any] = {}
        while True:
            try:
                fitted = fit_budgets(config, self.target.scores, self.encoder)
            except InputError:
                if config.model.trees == 1:
                    raise
                # The defaults of fewer trees may need less, and only one tree's need is the least.
                lowered["model.trees"] = config.model.trees // 2
                config = self._resolve(self._chosen | lowered, config.data)
                continue
            before, after = (flatten(each.model_dump(mode="json")) for each in (config, fitted))
            if before == after:
                return fitted
            lowered |= {key: value for key, value in after.items() if value != before[key]}
            lowered["model.trees"] = fitted.model.trees
            config = self._resolve(self._chosen | lowered, fitted.data)

    def _resolve(self, chosen: Mapping[str, Any], options: DataOptions) -> Config:
        shape, read = self.shape(options), self._read(chosen)
        family = family_of(resolve(read))
        defaults = (
            size_defaults(self.data.whole_rows) | family.defaults(shape, read) | loss_defaults(shape, read)
        )
        defaults |= strangers.stranger_defaults(defaults, read, self._wants_strangers(options, read))
        return resolve(chosen, defaults | {"data.target": self.data.target_column})

    def _wants_strangers(self, options: DataOptions, chosen: Mapping[str, Any]) -> bool:
        if self._base:
            return self._base.model.target.zero_is_none
        return strangers.suits(self.meter(options), self.target, chosen["model.topology"])

    def make_strangers(
        self, config: Config, meter: Meter, frozen: Frozen | None
    ) -> strangers.Strangers | None:
        if not config.loss.strangers:
            return None
        strangers.check(config, self.target)
        base_scores = frozen.scores if frozen else None
        return strangers.Strangers(self.data, meter, config, self._sample, self.target.scores, base_scores)

    def _read(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in chosen.items() if key not in self._unread}

    def _warn_of_unread(self, config: Config) -> None:
        """A run's own config.toml names every option, so only a changed value counts."""
        without = self._resolve(self._read(self._chosen), self._early.data)
        values, usual = flatten(config.model_dump()), flatten(without.model_dump())
        if keys := [key for key in values if values[key] != usual[key]]:
            model = f"model.topology {config.model.topology} with the {without.search.evaluator} evaluator"
            self.data.notes.append(f"{', '.join(keys)}: no effect on {model}")

    def _check_flags(self, options: DataOptions) -> None:
        """A flag that would have no effect is probably a mistake."""
        meter, name = self.meter(options), self.data.name
        tabular = meter.kind == "table" or bool(getattr(meter, "header", ()))
        if (options.window or options.hop) and meter.kind != "signal":
            raise InputError(
                f"{name} is not read as a signal, so "
                + ("--window does not apply" if options.window else "--hop needs --window")
            )
        if (options.group and self.data.groups is None) or (options.ignore and not tabular):
            raise InputError(f"{name} has no columns for --group or --ignore to name")
        if options.group_pattern is not None and (self.data.groups is None or options.group):
            raise InputError(f"--group-pattern needs a folder of samples and no --group; DATA is {name}")
        if options.target and self.data.target_column is None:
            self.data.notes.append(f"--target is not used: the labels of {name} are not in a column")
