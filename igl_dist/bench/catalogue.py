"""Every benchmark. To add one, write a function from Context to Report and give it a line here."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Benchmark:
    function: str  # "module:name", imported only when it runs
    summary: str
    gpu: bool = False  # whether it needs one
    group: str | None = None  # a name that runs it together with others


BENCHMARKS = {
    "profile": Benchmark("igl_dist.bench.profile:run", "One config: throughput, stages, memory and energy."),
    "kernels": Benchmark("igl_dist.bench.kernels:run", "Each hot kernel against the GPU's limits.", gpu=True),
    "presets": Benchmark("igl_dist.bench.presets:run", "Accuracy, time and size of the image presets."),
    "command": Benchmark("igl_dist.bench.command:run", "Time and memory of whole `igl train` commands."),
    "races": Benchmark("igl_dist.bench.races:run", "Time to a test accuracy, against PyTorch peers."),
    "evaluators": Benchmark(
        "igl_dist.bench.ablations:evaluators", "Direct against tabulated evaluation.", group="ablations"
    ),
    "textbook": Benchmark(
        "igl_dist.bench.ablations:textbook", "The +-1 search against the full one.", group="ablations"
    ),
    "sweeps": Benchmark(
        "igl_dist.bench.sweeps:run", "Batch size, candidate count, depth and data size.", group="ablations"
    ),
    "tables": Benchmark("igl_dist.bench.tables:run", "Tables, against gradient boosting.", group="ablations"),
}
