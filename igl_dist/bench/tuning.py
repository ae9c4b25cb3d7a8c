"""What a sweep gains over the defaults, and what it costs beside its training."""

import tempfile
import time
from pathlib import Path
from typing import Any

from igl_dist.bench.context import Context
from igl_dist.bench.data import target_option
from igl_dist.bench.report import Report
from igl_dist.job import train
from igl_dist.runs import files
from igl_dist.runs.sweep_folder import trial_folder
from igl_dist.settings.loading import flatten
from igl_dist.sweep import sweep
from igl_dist.trained import load

TABLES = ("wine_quality", "california_housing", "adult", "letter")
GAIN_TRIALS, OVERHEAD_TRIALS = 50, 100
REPEAT_EVERY = 20


def run(context: Context) -> Report:
    context.refuse_validation()
    report = Report()
    for part in context.choose((*TABLES, "overhead")):
        for seed in context.seeds(1):
            name = "letter" if part == "overhead" else part
            settings = flatten(context.settings(None, target_option(name)))
            settings |= {"seed": seed, "job.device": context.device, "job.threads": context.threads}
            context.say(f"{part}, seed {seed}")
            with tempfile.TemporaryDirectory(prefix="igl-bench-") as scratch:
                measure = _overhead if part == "overhead" else _gain
                measure(report, name, context.source(name), settings, Path(scratch))
    return report


def _gain(report: Report, name: str, data: str, settings: dict[str, Any], folder: Path) -> None:
    usual = train(data, folder / "defaults", settings=settings, quiet=True)
    outcome = sweep(data, folder / "sweep", GAIN_TRIALS, settings=settings, quiet=True)
    metric, trials, best = outcome["metric"], outcome["trials"], outcome["summary"]
    row = {
        "data": name,
        "seed": settings["seed"],
        "of": metric,
        "defaults": usual[f"test_{metric}"],
        "winner": best[f"test_{metric}"],
        "defaults' bytes": usual["packed_bytes"],
        "winner's bytes": best["packed_bytes"],
        "pruned": sum(trial["state"] == "pruned" for trial in trials),
        "training seconds": sum(trial["seconds"] or 0 for trial in trials),
    }
    report.add(f"Test scores after {GAIN_TRIALS} trials", row)
    report.details[f"{name}, seed {settings['seed']}"] = trials
    report.checks[f"{name}, seed {settings['seed']}: best/ holds the winner"] = (
        load(folder / "sweep" / "best").digest == outcome["best"]["digest"]
    )


def _overhead(report: Report, name: str, data: str, settings: dict[str, Any], folder: Path) -> None:
    """A sweep of one trial pays the start-up: imports, compiled kernels and the device."""

    def timed(trials: int) -> tuple[float, float, list[dict[str, Any]]]:
        started = time.perf_counter()
        ended = sweep(data, folder / str(trials), trials, settings=settings, quiet=True)["trials"]
        return time.perf_counter() - started, sum(trial["seconds"] or 0 for trial in ended), ended

    def repeated(number: int) -> dict[str, Any]:
        config = trial_folder(folder / str(OVERHEAD_TRIALS), number) / files.CONFIG
        return train(data, folder / f"again-{number}", config=config, settings=settings, quiet=True)

    first, first_training, alone = timed(1)
    whole, training, trials = timed(OVERHEAD_TRIALS)
    # Other trials' chores may slow a trial's waves and so flatter the ratio. Some train again, alone.
    sample = trials[1::REPEAT_EVERY]
    repeats = [repeated(trial["trial"]) for trial in sample]
    slowing = sum(trial["seconds"] for trial in sample) / sum(run["train_seconds"] for run in repeats)
    row = {
        "data": name,
        "start-up seconds": first - first_training,
        "sweep seconds": whole,
        "training seconds": training,
        "sweep / training": whole / training,
        "training / the same alone": slowing,
        "sweep / training alone": whole / training * slowing,
    }
    report.add(f"{OVERHEAD_TRIALS} trials, after one start-up", row)
    report.checks["no trial failed"] = all(trial["digest"] for trial in trials)
    report.checks["the first trial repeats"] = trials[0]["digest"] == alone[0]["digest"]
    report.checks["trials give the same models alone"] = all(
        trial["digest"] == run["digest"] for trial, run in zip(sample, repeats, strict=True)
    )
