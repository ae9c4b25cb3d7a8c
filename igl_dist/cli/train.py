"""`igl train`."""

import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click

from igl_dist.cli.main import speaks_for_all

Command = TypeVar("Command", bound=Callable[..., Any])

# Flags that are short for one option: (flag, the option's key, click's settings).
OPTION_FLAGS: list[tuple[str, str, dict[str, Any]]] = [
    (
        "--target",
        "data.target",
        {
            "metavar": "COLUMN",
            "help": "The column to predict. By default one named like `label`, or the last.",
        },
    ),
    (
        "--task",
        "data.task",
        {"type": click.Choice(["auto", "classify", "regress"]), "help": "By default, the target decides."},
    ),
    ("--ignore", "data.ignore", {"metavar": "COLUMN", "multiple": True, "help": "Columns to leave out."}),
    ("--group", "data.group", {"metavar": "COLUMN", "help": "Keep each group on one side of the split."}),
    (
        "--window",
        "data.window",
        {"type": int, "metavar": "N", "help": "Time steps in a sample. It makes a table a sensor log."},
    ),
    ("--hop", "data.hop", {"type": int, "metavar": "N", "help": "Time steps between windows."}),
    ("--seed", "seed", {"type": int, "metavar": "N", "help": "Decides every random choice."}),
    ("--sweeps", "stop.sweeps", {"type": int, "metavar": "N", "help": "Passes over the whole model."}),
    (
        "--max-seconds",
        "stop.max_seconds",
        {"type": float, "metavar": "S", "help": "Stop after this much training time."},
    ),
    (
        "--max-bytes",
        "model.max_bytes",
        {"type": int, "metavar": "B", "help": "Most bytes for the packed model."},
    ),
    (
        "--max-ram",
        "model.max_ram",
        {"type": int, "metavar": "B", "help": "Most bytes of RAM for the C export."},
    ),
    (
        "--device",
        "job.device",
        {
            "type": click.Choice(["auto", "cuda", "cpu", "reference"]),
            "help": "`auto` takes GPUs if there are any. `cuda` never falls back.",
        },
    ),
    ("--shard", "job.shard", {"metavar": "auto|samples|candidates|SxC", "help": "How ranks split the work."}),
    ("--threads", "job.threads", {"type": int, "metavar": "N", "help": "CPU threads of each rank."}),
    ("--share-gpu", "job.share_gpu", {"is_flag": True, "help": "Let ranks share a GPU."}),
]
# Listed here because importing the config would slow `--help` down.
PRESETS = ("conv", "fashion", "large", "layered", "mnist", "mnist-fast", "textbook")
LIST_FLAGS = ("--ignore", "--set")


def training_options(command: Command) -> Command:
    """The flags that say what to train. `flag_settings` turns those of OPTION_FLAGS into settings."""
    decorators = [
        click.option("--test", metavar="DATA", help="Data to report on. It never influences training."),
        click.option("--valid", metavar="DATA", help="Validation data, instead of a split of DATA."),
        click.option(
            "--config", metavar="PRESET|FILE.toml", help=f"A config file, or a preset: {', '.join(PRESETS)}."
        ),
        click.option(
            "--set",
            "assignments",
            metavar="KEY=VALUE",
            multiple=True,
            help="Set any option, such as model.trees=512. `train --dry-run` lists them.",
        ),
        *(click.option(flag, **details) for flag, _, details in OPTION_FLAGS),
    ]
    for decorator in reversed(decorators):
        command = decorator(command)
    return command


def flag_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were given, by dotted key."""
    given = {key: values[flag[2:].replace("-", "_")] for flag, key, _ in OPTION_FLAGS}
    return {key: value for key, value in given.items() if value not in (None, ()) and value is not False}


class ListFlagsCommand(click.Command):
    """Reads `--ignore a b` as `--ignore a --ignore b`, once DATA has been given; likewise `--set`."""

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        takes_value = {
            flag
            for parameter in self.params
            if isinstance(parameter, click.Option) and not parameter.is_flag
            for flag in parameter.opts
        }
        spelled: list[str] = []
        flag, is_value, has_data = "", False, False
        for argument in arguments:
            if is_value:
                is_value = False
            elif argument.startswith("-"):
                flag, is_value = argument, argument in takes_value
            elif has_data and flag in LIST_FLAGS:
                spelled.append(flag)
            else:
                flag, has_data = "", True
            spelled.append(argument)
        return super().parse_args(context, spelled)


@click.command("train", cls=ListFlagsCommand)
@click.argument("data")
@click.option("--out", metavar="RUN", help="The run folder to write. Required, unless --dry-run.")
@training_options
@click.option("--resume", is_flag=True, help="Continue RUN, or start it if there is none.")
@click.option("--dry-run", is_flag=True, help="Show how DATA is read and the config, and write nothing.")
@click.option("--dashboard", is_flag=True, help="Serve the dashboard beside the job.")
def command(
    data: str,
    out: str | None,
    test: str | None,
    valid: str | None,
    config: str | None,
    assignments: tuple[str, ...],
    resume: bool,
    dry_run: bool,
    dashboard: bool,
    **flags: Any,
) -> None:
    """Train a model on DATA: `digits`, `synthetic:ROWSxCOLS`, a file or a folder.

    Put `mpirun -n N` in front to use N ranks. The model is the same on any device and any number of ranks.

    \b
    igl train digits --out runs/digits
    igl train sales.csv --target churned --out runs/churn
    igl train log.csv --target state --window 128 --out runs/log
    igl train pictures/ --out runs/pictures    # a folder in it for each class
    """
    from igl_dist.job import preview, train
    from igl_dist.job.display import describe_outcome, suggest_next

    request: dict[str, Any] = {
        "test": test,
        "valid": valid,
        "config": config,
        "assignments": assignments,
        "settings": flag_settings(flags),
    }
    if dry_run:
        report = preview(data, resumed=out if resume else None, **request)
    elif not out:
        raise click.UsageError("Missing option '--out': the run folder to write, such as runs/first.")
    else:
        report = describe_outcome(train(data, out, resume=resume, dashboard=dashboard, **request), out)
    if speaks_for_all():
        click.echo(report)
        if out and not dry_run and sys.stdout.isatty():
            click.echo(suggest_next(out), err=True)
