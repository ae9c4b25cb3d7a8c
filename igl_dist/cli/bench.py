"""`igl bench`."""

import json
import os
from pathlib import Path
from typing import Any

import click

from igl_dist.bench.catalogue import ALL, BENCHMARKS
from igl_dist.errors import InputError
from igl_dist.parallel.launcher import find_launcher

FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("bench")
@click.argument("names", metavar="[NAME[:PART,...] ...]", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@click.option("--list", "list_only", is_flag=True, help="List the benchmarks and their groups.")
@click.option("--out", type=FILE, metavar="FILE", help="Also write the JSON here, as results come in.")
@click.option("--figures", type=click.Path(file_okay=False, path_type=Path), metavar="DIR", help="Draw SVGs.")
@click.option("--from", "stored", type=FILE, metavar="FILE", help="Show stored results, and run nothing.")
@click.option("--device", type=click.Choice(["auto", "cuda", "cpu"]), default="auto", help="Where to train.")
@click.option("--threads", type=click.IntRange(1, 4096), metavar="N", help="CPU threads; by default all.")
@click.option("--repeats", type=click.IntRange(1, 1000), metavar="N", help="Seeds for each figure.")
@click.option("--data", metavar="DATA", help="Use this in place of a benchmark's own data.")
@click.option("--config", metavar="PRESET|FILE.toml", help="Use this in place of its preset.")
@click.option("--set", "assignments", metavar="KEY=VALUE", multiple=True, help="Set any training option.")
@click.option("--validation", is_flag=True, help="Measure on held-out training data, to choose settings.")
@click.pass_context
def command(
    context: click.Context,
    names: tuple[str, ...],
    as_json: bool,
    list_only: bool,
    out: Path | None,
    figures: Path | None,
    stored: Path | None,
    **choices: Any,
) -> None:
    """Run benchmarks, each with a check that its runs were correct. With no NAME, profile one config.

    Data sets are folders under $IGL_DATA. A failed check makes the exit status 1; a missed goal does not.
    """
    if list_only:
        click.echo(_listing())
        return
    from igl_dist.bench import runner
    from igl_dist.bench.text import describe_results

    if choices["assignments"]:  # As in `igl train`, one --set takes several.
        choices["assignments"] += tuple(name for name in names if "=" in name)
        names = tuple(name for name in names if "=" not in name)
    if stored and (names or out):
        raise click.UsageError("--from takes neither a NAME nor --out.")
    if find_launcher() is not None:
        raise InputError("igl bench runs as one process; igl scale measures several ranks")
    requests = runner.parse_names(names)
    if out:
        _check_writable(out.parent)
    if figures:
        _check_writable(figures)
    results = runner.read_results(stored) if stored else _run(requests, out, **choices)
    try:
        click.echo(_as_json(results) if as_json else describe_results(results))
        if figures:
            from igl_dist.bench.figures import write_figures

            written = ", ".join(map(str, write_figures(results, figures)))
            click.echo(f"wrote {written}" if written else "none of these benchmarks has a figure", err=True)
        status = runner.exit_status(results)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        if stored:
            raise InputError(f"{stored} is damaged: {error!r}") from None
        raise
    context.exit(status)


def _run(
    requests: Any,
    out: Path | None,
    device: str,
    threads: int | None,
    assignments: tuple[str, ...],
    **choices: Any,
) -> dict[str, Any]:
    from igl_dist.bench import runner
    from igl_dist.bench.context import Context
    from igl_dist.bench.text import table
    from igl_dist.model.file import replace_file
    from igl_dist.settings.loading import flatten, gather

    gather(choices["config"])  # Refuse a bad one before anything runs.
    overrides = flatten(gather(None, assignments))
    if job_keys := [key for key in overrides if key.startswith("job.")]:
        raise InputError(f"benchmarks do not read {job_keys[0]}; use --device and --threads")
    placement, host = runner.find_device(device, threads)
    if placement.reason:
        _say(f"using the CPU: {placement.reason}")
    kind: Any = placement.device
    context = Context(kind, host.threads, overrides=overrides, say=_say, **choices)

    def save(results: dict[str, Any]) -> None:
        if out:
            replace_file(out, f"{_as_json(results)}\n".encode())

    def on_part(results: dict[str, Any]) -> None:
        save(results)
        *_, outcome = results["benchmarks"].values()
        *_, rows = outcome["tables"].values()
        _say(table(rows[-1:]))

    for results in runner.run_benchmarks(
        requests, context, runner.describe_machine(placement, host), on_part
    ):
        save(results)
    return results


def _say(message: str) -> None:
    click.echo(message, err=True)


def _as_json(results: dict[str, Any]) -> str:
    return json.dumps(results, indent=1, default=lambda value: value.tolist())


def _check_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write in {folder}")


def _listing() -> str:
    width = max(map(len, BENCHMARKS))
    lines = [
        f"{name:<{width}}  {benchmark.summary}{' Needs a GPU.' * benchmark.gpu}"
        for name, benchmark in BENCHMARKS.items()
    ]
    groups: dict[str, list[str]] = {}
    for name, benchmark in BENCHMARKS.items():
        if benchmark.group:
            groups.setdefault(benchmark.group, []).append(name)
    lines += [
        "",
        "Groups:",
        *(f"{group:<{width}}  {', '.join(members)}" for group, members in groups.items()),
    ]
    return "\n".join([*lines, f"{ALL:<{width}}  every benchmark"])
