"""Every benchmark. To add one, write a function from Context to Report and give it a line here."""

from dataclasses import dataclass

DEFAULT = "default"  # the group that runs when none is named
ALL = "all"


@dataclass(frozen=True)
class Benchmark:
    function: str  # "module:name" in this package, imported only when it runs
    summary: str
    gpu: bool = False  # whether it needs one
    group: str | None = None  # a name that runs it together with others


BENCHMARKS = {
    "profile": Benchmark(
        "profiling.profile:run", "One config's throughput, stages, memory and energy.", group=DEFAULT
    ),
    "kernels": Benchmark(
        "profiling.kernels:run", "Its hot kernels against the GPU's limits.", gpu=True, group=DEFAULT
    ),
    "presets": Benchmark("presets:run", "Accuracy, time and size of the image presets."),
    "conv": Benchmark("presets:conv", "Accuracy, time and size of shared trees."),
    "stacks": Benchmark("presets:stacks", "Accuracy, time and size of stacks, on photographs and speech."),
    "races": Benchmark("races.race:run", "Time to a test accuracy, against PyTorch peers."),
    "command": Benchmark("commands:on_gpu", "A whole `igl train` command.", gpu=True),
    "cpu": Benchmark("commands:on_cpu", "Whole `igl train` commands on two CPU cores."),
    "overhead": Benchmark("overhead:run", "What checkpoints and metrics cost a job."),
    "tuning": Benchmark("tuning:run", "What `igl sweep` gains over the defaults, and its overhead."),
    "streaming": Benchmark("streaming:run", "Data larger than GPU memory.", gpu=True),
    "direct": Benchmark(
        "ablations.direct:run", "Chain isolation, and the direct kernel's variants.", group="ablations"
    ),
    "evaluators": Benchmark(
        "ablations.searches:evaluators", "Direct against tabulated evaluation.", group="ablations"
    ),
    "textbook": Benchmark(
        "ablations.searches:textbook", "The +-1 search against the full one.", group="ablations"
    ),
    "sweeps": Benchmark(
        "ablations.sweeps:run", "Batch size, candidate count, depth and data size.", group="ablations"
    ),
    "passes": Benchmark("ablations.passes:run", "The time of a pass over ever more rows.", group="ablations"),
    "boosting": Benchmark(
        "boosting.parts:run", "Time, size and scores on tables, against XGBoost and LightGBM."
    ),
    "tables": Benchmark(
        "boosting.parts:tables", "Just boosting:defaults, table by table.", group="ablations"
    ),
    "sets": Benchmark("data.defaults:real_sets", "The defaults on real data of every kind.", group="data"),
    "small": Benchmark(
        "data.defaults:small_tables", "Small tables, against gradient boosting.", group="data"
    ),
    "modulations": Benchmark("data.modulations:run", "Synthetic radio modulations in noise.", group="data"),
    "confidence": Benchmark("data.confidence:run", "Input that is of no class.", group="data"),
    "reading": Benchmark("data.defaults:reading", "Reading a long table.", group="data"),
    "listening": Benchmark("data.listening:run", "Keywords in a stream, in Python and on a Cortex-M0."),
    "shards": Benchmark("data.shards:run", "Bytes read and memory on each rank, for a table in many files."),
    "flash": Benchmark("data.flash:run", "Accuracy against Cortex-M0 flash, beside emlearn."),
    "forms": Benchmark("data.forms:run", "The C export's small and fast forms on a Cortex-M0."),
    "fpga": Benchmark("data.fpga:run", "The Verilog export's accuracy, look-up tables and latency."),
}
