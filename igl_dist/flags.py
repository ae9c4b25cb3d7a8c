"""The flags of the commands that run on ranks. The launcher checks a job by them before it starts one."""

from collections.abc import Mapping
from typing import Any

import click
from click import Choice, Option

DEVICES = Choice(["auto", "cuda", "cpu", "reference"])
# Listed here because importing the config would slow `--help` down.
PRESETS = (
    *("cifar10", "conv", "fashion", "fashion-stack", "large", "layered"),
    *("mnist", "mnist-fast", "mnist-fpga", "mnist-small", "textbook"),
)

# Flags that are short for one option, by the option's key.
OPTION_FLAGS = {
    "data.target": Option(
        ["--target"],
        metavar="COLUMN",
        help="The column to predict. By default one named like `label`, or the last.",
    ),
    "data.task": Option(
        ["--task"], type=Choice(["auto", "classify", "regress"]), help="By default, the target decides."
    ),
    "data.ignore": Option(["--ignore"], metavar="COLUMN", multiple=True, help="Columns to leave out."),
    "data.group": Option(["--group"], metavar="COLUMN", help="Keep each group on one side of the split."),
    "data.time": Option(["--time"], metavar="COLUMN", help="Validate on the latest rows by this column."),
    "data.folds": Option(["--folds"], type=int, metavar="K", help="Cross-validate, then fit on all rows."),
    "data.group_pattern": Option(
        ["--group-pattern"], metavar="REGEX", help="A file's group is the first capture of this in its name."
    ),
    "data.weight": Option(["--weight"], metavar="COLUMN", help="A column of sample weights."),
    "data.window": Option(
        ["--window"], type=int, metavar="N", help="Time steps in a sample. It makes a table a sensor log."
    ),
    "data.hop": Option(["--hop"], type=int, metavar="N", help="Time steps between windows."),
    "data.skip_bad": Option(
        ["--skip-bad"], is_flag=True, help="Leave out rows without a target and files that cannot be decoded."
    ),
    "effort": Option(
        ["--effort"],
        type=Choice(["low", "normal", "high"]),
        help="How much work the defaults spend. Each step costs about ten times the last.",
    ),
    "metric": Option(
        ["--metric"],
        type=Choice(["accuracy", "balanced_accuracy", "f1", "auc", "log_loss", "r2", "rmse", "mae"]),
        help="What validation judges by, to keep a model and to stop.",
    ),
    "seed": Option(["--seed"], type=int, metavar="N", help="Decides every random choice."),
    "stop.sweeps": Option(["--sweeps"], type=int, metavar="N", help="Passes over the whole model."),
    "stop.max_seconds": Option(
        ["--max-seconds"], type=float, metavar="S", help="Stop after this much training time."
    ),
    "model.base": Option(
        ["--from", "base"], metavar="MODEL", help="Keep a trained model, and add trees to it."
    ),
    "model.max_bytes": Option(
        ["--max-bytes"], type=int, metavar="B", help="Most bytes for the packed model."
    ),
    "model.max_ram": Option(["--max-ram"], type=int, metavar="B", help="Most bytes of RAM for the C export."),
    "job.device": Option(
        ["--device"], type=DEVICES, help="`auto` takes GPUs if there are any. `cuda` never falls back."
    ),
    "job.shard": Option(["--shard"], metavar="auto|samples|candidates|SxC", help="How ranks split the work."),
    "job.threads": Option(["--threads"], type=int, metavar="N", help="CPU threads of each rank."),
    "job.share_gpu": Option(["--share-gpu"], is_flag=True, help="Let ranks share a GPU."),
}
WHAT_TO_TRAIN = [
    Option(["--test"], metavar="DATA", help="Data to report on. It never influences training."),
    Option(["--valid"], metavar="DATA", help="Validation data, instead of a split of DATA."),
    Option(
        ["--config"], metavar="PRESET|FILE.toml", help=f"A config file, or a preset: {', '.join(PRESETS)}."
    ),
    Option(
        ["--set", "assignments"],
        metavar="KEY=VALUE",
        multiple=True,
        help="Set any option, such as model.trees=512. `train --dry-run` lists them.",
    ),
    *OPTION_FLAGS.values(),
]
PARAMETERS: dict[str, list[click.Parameter]] = {
    "train": [
        click.Argument(["data"]),
        Option(["--out"], metavar="RUN", help="The run folder to write. Required, unless --dry-run."),
        *WHAT_TO_TRAIN,
        Option(["--resume"], is_flag=True, help="Continue RUN, or start it if there is none."),
        Option(["--dry-run"], is_flag=True, help="Show how DATA is read and the config, and write nothing."),
        Option(["--dashboard"], is_flag=True, help="Serve the dashboard beside the job."),
    ],
    "sweep": [
        click.Argument(["data"]),
        Option(["--out"], metavar="DIR", help="The sweep's folder. A sweep in it is continued."),
        Option(["--trials"], type=int, metavar="N", required=True, help="How many models to train in all."),
        Option(
            ["--vary"],
            metavar="KEY=A,B,C|LOW..HIGH",
            multiple=True,
            help="An option to search. By default, those that matter most for this kind of data.",
        ),
        Option(["--ranks-per-trial"], type=int, default=1, metavar="R", help="Ranks that share each trial."),
        *WHAT_TO_TRAIN,
        Option(["--resume"], is_flag=True, help="Implied: a sweep always continues."),
        Option(["--dry-run"], is_flag=True, help="Show how DATA is read and what would be searched."),
        Option(["--dashboard"], is_flag=True, help="Serve the dashboard beside the job."),
    ],
    "doctor": [
        Option(["--json", "as_json"], is_flag=True, help="Print the report as JSON."),
        Option(["--device"], type=DEVICES, default="auto", help="The device to check."),
        Option(
            ["--transport"],
            type=Choice(["auto", "nccl", "mpi"]),
            default="auto",
            help="The library whose allreduce to check.",
        ),
        OPTION_FLAGS["job.share_gpu"],
    ],
}
LIST_FLAGS = ("--ignore", "--set", "--keep", "--vary")


def with_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """A command's `values`, with those of OPTION_FLAGS that were given as its `settings`, by dotted key."""
    rest = dict(values)
    given = {key: rest.pop(str(option.name)) for key, option in OPTION_FLAGS.items()}
    settings = {key: value for key, value in given.items() if value not in (None, ()) and value is not False}
    return rest | {"settings": settings}


class ListFlagsCommand(click.Command):
    """Reads `--ignore a b` as `--ignore a --ignore b`, once DATA has been given; likewise LIST_FLAGS."""

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        takes_value = {
            flag
            for parameter in self.params
            if isinstance(parameter, click.Option) and not parameter.is_flag
            for flag in parameter.opts
        }
        spelled: list[str] = []
        flag, is_value = "", False
        awaited = sum(isinstance(parameter, click.Argument) for parameter in self.params)
        for argument in arguments:
            if is_value:
                is_value = False
            elif argument.startswith("-"):
                flag, is_value = argument, argument in takes_value
            elif awaited <= 0 and flag in LIST_FLAGS:
                spelled.append(flag)
            else:
                flag, awaited = "", awaited - 1
            spelled.append(argument)
        return super().parse_args(context, spelled)
