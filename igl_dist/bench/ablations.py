"""What the tabulated evaluator and the wider search are each worth."""

from dataclasses import replace
from typing import Any

import numpy as np

from igl_dist.backends.contracts.forest import Step
from igl_dist.backends.contracts.loss import TABLE_BITS
from igl_dist.bench.context import Context
from igl_dist.bench.report import Report, spread
from igl_dist.bench.training import (
    EXACT,
    Run,
    changed,
    evaluations_per_second,
    fit_seeds,
    matches_reference,
    open_data,
    shown,
    summarise,
)
from igl_dist.config.loading import flatten, gather
from igl_dist.data.preparation import Prepared
from igl_dist.model.hashing import below
from igl_dist.search.forest import ForestSearch

SEEDS = 3
# The ablations vary this forest. It is apart from the presets, so that tuning those changes nothing here.
BASE: dict[str, Any] = {
    "data.refit": False,
    "model": {"trees": 512, "depth": 3, "scale": 3, "max_readout": 2},
    "loss": {"strength": 0.1, "margin": 2.0},
    "augment.shift": 1,
    "search": {"wave": 32, "rewirings": 55, "pool": 60000, "batch": 8192, "final_batch": 8192},
    "stop.sweeps": 4,
}
EVALUATORS = {
    "tabulated, INT8 tables": {"search.evaluator": "tabulated", "search.rounding": "int8"},
    "tabulated, exact tables": {"search.evaluator": "tabulated", "search.rounding": "none"},
    "direct": {"search.evaluator": "direct"},
}
SECONDS_EACH = {"cuda": 1.0, "cpu": 20.0}
MANY_SWEEPS = 1000


def tables_match_chains(context: Context, prepared: Prepared) -> bool:
    """Whether exact tables score a wave of leaf changes as running their chains on every sample does."""
    exact = {**EVALUATORS["tabulated, exact tables"], "stop.waves": None, "stop.sweeps": 1}
    run = Run(prepared.problem, changed(prepared.config, exact), context.backend())
    run.finish()
    search, backend = run.trainer.waves.search, run.backend
    assert isinstance(search, ForestSearch)
    run.trainer.waves.run(run.trainer.planned_waves)
    kernels, outputs = search.kernels, search.kernels.functions.outputs
    step = Step(node=kernels.ports // 2, port=0, rewirings=0)
    kernels.begin()
    kernels.tabulate_roots()
    kernels.tabulate(step)
    limbs = backend.download(kernels.sums(step)).astype(np.int64)
    sums = np.sum([limbs[:, limb] << (TABLE_BITS * limb) for limb in range(kernels.limbs)], axis=0)
    cells = np.pad(sums[..., 0], ((0, 0), (1, 0), (0, 0), (1, 0)))  # [tree, left, right, output]
    cells[:, 0, :, 1:] = sums[:, 0, :, :, 1] - sums[..., 0].sum(axis=1)

    trial = backend.download(kernels.trial)
    present = trial[:, step.node].copy()
    trial[:, step.node] = below(0, np.arange(len(trial)), len(outputs))
    before, after = (
        np.take_along_axis(cells, outputs[functions][..., None], axis=3).sum(axis=(1, 2, 3))
        for functions in (present, trial[:, step.node])
    )
    backend.write(kernels.trial, trial)
    kernels.outputs(2 * kernels.wave, search.commit.values)
    backend.clear(search.commit.changes)
    search.commit.measure_each(first_round=True)
    measured = backend.download(search.commit.changes)
    return bool(measured.any()) and np.array_equal(after - before, measured)


def compare(context: Context, report: Report, title: str, name: str, prepared: Prepared) -> None:
    context.say(name)
    outcomes = fit_seeds(context, prepared, context.seeds(SEEDS))
    effort = {
        "waves": spread(outcome.result.waves for outcome in outcomes)["median"],
        "evaluations a second": spread(map(evaluations_per_second, outcomes))["median"],
    }
    report.add(title, {"variant": name} | summarise(context, outcomes, prepared.problem.task) | effort)
    report.checks[f"{name}: {EXACT}"] = matches_reference(
        prepared.problem, prepared.config, context.backend()
    )
    report.details[name] = {"config": shown(prepared.config)}


def evaluators(context: Context) -> Report:
    """The same forest and number of sweeps under each evaluator."""
    context.choose([])
    report = Report()
    for name, options in EVALUATORS.items():
        variant = replace(context, overrides={**context.overrides, **options})
        prepared = open_data(variant, "mnist", None, BASE)
        compare(context, report, "Evaluators, for the same sweeps", name, prepared)
    report.checks["exact tables give the chains' own scores"] = tables_match_chains(context, prepared)
    return report


def textbook(context: Context) -> Report:
    """The same forest and training time, with the search widened step by step."""
    context.choose([])
    seconds = context.overrides.get("stop.max_seconds", SECONDS_EACH[context.device])
    budget = flatten(BASE) | {"stop.sweeps": MANY_SWEEPS, "stop.max_seconds": seconds}
    plus_minus = flatten(gather("textbook"))
    variants = {
        "+-1 steps (`textbook`)": plus_minus,
        "and larger steps": {"search.evaluator": "direct", "direct.rewirings": 0},
        "and rewiring": {"search.evaluator": "direct"},
        "and every node function, tabulated": {"search.evaluator": "tabulated"},
    }
    report = Report()
    for name, options in variants.items():
        prepared = open_data(context, "mnist", None, options | budget)
        compare(context, report, f"Searches, for {seconds:g} s each", name, prepared)
    return report
