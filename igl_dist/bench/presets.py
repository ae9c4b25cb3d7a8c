"""The image presets, as `igl train DATA --config PRESET --seed N` trains them."""

from igl_dist.bench.context import Context
from igl_dist.bench.report import Report, spread
from igl_dist.bench.training import EXACT, Run, fit, matches_reference, megabytes, shown, summarise
from igl_dist.config.loading import flatten
from igl_dist.data.preparation import prepare

DATA_OF = {"mnist-fast": "mnist", "mnist": "mnist", "fashion": "fashion"}
SEEDS = 3


def run(context: Context) -> Report:
    report = Report()
    sources = {preset: context.source(DATA_OF[preset]) for preset in context.choose(DATA_OF)}
    for preset, source in sources.items():
        outcomes = []
        for seed in context.seeds(SEEDS):
            context.say(f"{preset}, seed {seed}")
            prepared = prepare(source, flatten(context.settings(preset)) | {"seed": seed})
            outcomes.append(fit(context, prepared, Run(prepared.problem, prepared.config, context.backend())))
        sizes = {
            "nodes": spread(outcome.nodes for outcome in outcomes)["high"],
            "model KB": spread(outcome.packed_bytes / 1e3 for outcome in outcomes)["high"],
            "peak GPU MB": megabytes(outcome.peak_bytes for outcome in outcomes),
        }
        report.add(
            "Presets", {"preset": preset} | summarise(context, outcomes, prepared.problem.task) | sizes
        )
        report.checks[f"{preset}: {EXACT}"] = matches_reference(
            prepared.problem, prepared.config, context.backend()
        )
        report.details[preset] = {"config": shown(prepared.config)}
    return report
