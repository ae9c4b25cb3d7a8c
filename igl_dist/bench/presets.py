"""Fixed configs on fixed data, as `igl train DATA --config PRESET --seed N` trains them."""

import time
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from igl_dist.bench import sets
from igl_dist.bench.context import Context
from igl_dist.bench.report import Report, spread
from igl_dist.bench.training import SEEDS, Run, check_exact, fit, megabytes, summarise
from igl_dist.job.preparing.prepared import Prepared, prepare
from igl_dist.settings.loading import flatten

DATA_OF = {"mnist-fast": "mnist", "mnist": "mnist", "fashion": "fashion"}


@dataclass(frozen=True)
class PresetRun:
    preset: str | None
    data: str
    options: Mapping[str, Any] = field(default_factory=dict)


def read_recipes(file: str, preset: str | None = None) -> dict[str, PresetRun]:
    runs = tomllib.loads(Path(__file__).with_name(file).read_text())
    return {name: PresetRun(**{"preset": preset} | run) for name, run in runs.items()}


def conv_recipes() -> dict[str, PresetRun]:
    return read_recipes("conv.toml", "conv")


class SharedSet:
    """Its files are decoded once, and every run is charged the time that this took."""

    def __init__(self, context: Context, name: str) -> None:
        self._context = context
        source = sets.find_set(context, name)
        parts = sets.parts_of(name, source)
        self._by_speaker = context.validation and sets.is_speech(name, source)
        if context.validation:
            parts.pop("test", None)
        self._source = sets.kept(source, parts)
        self.read_seconds = 0.0

    def prepare(self, settings: dict[str, Any]) -> Prepared:
        if self._by_speaker:
            settings = {"data.group_pattern": sets.SPEAKER} | settings
        if self._context.validation and settings.get("data.validation") == 0:
            settings = {key: value for key, value in settings.items() if key != "data.validation"}
        backend, started = self._context.backend(), time.perf_counter()
        prepared = prepare(self._source, settings, backend=backend, fingerprinted=False)
        self.read_seconds = self.read_seconds or time.perf_counter() - started - prepared.copying_seconds
        return prepared


def measure(context: Context, title: str, heading: str, recipes: Mapping[str, PresetRun]) -> Report:
    report, chosen = Report(), {name: recipes[name] for name in context.choose(recipes)}
    # Missing data and unknown presets are refused before anything runs.
    shared = {data: SharedSet(context, data) for data in dict.fromkeys(run.data for run in chosen.values())}
    settings = {name: flatten(context.settings(run.preset, run.options)) for name, run in chosen.items()}
    for name, recipe in chosen.items():
        data, outcomes, seconds = shared[recipe.data], [], []
        for seed in context.seeds(SEEDS):
            context.say(f"{name}, seed {seed}")
            prepared = data.prepare(settings[name] | {"seed": seed})
            started = time.perf_counter()
            outcomes.append(fit(context, prepared, Run(prepared.problem, prepared.config, context.backend())))
            seconds.append(data.read_seconds + prepared.copying_seconds + time.perf_counter() - started)
        costs = {
            "whole seconds": spread(seconds),
            "read seconds": data.read_seconds,
            "packed bytes": spread(outcome.packed_bytes for outcome in outcomes),
            "nodes": spread(outcome.nodes for outcome in outcomes)["high"],
            "model KB": spread(outcome.packed_bytes / 1e3 for outcome in outcomes)["high"],
            "peak GPU MB": megabytes(outcome.peak_bytes for outcome in outcomes),
        }
        report.add(title, {heading: name} | summarise(context, outcomes, prepared.problem.task) | costs)
        context.publish(report)
        check_exact(context, report, name, prepared.problem, prepared.config)
    return report


def run(context: Context) -> Report:
    return measure(
        context, "Presets", "preset", {name: PresetRun(name, data) for name, data in DATA_OF.items()}
    )


def conv(context: Context) -> Report:
    return measure(context, "Shared trees", "run", conv_recipes())


def stacks(context: Context) -> Report:
    return measure(context, "Stacks", "run", read_recipes("stacks.toml"))
