"""`igl export`."""

from pathlib import Path

import click
from click.core import ParameterSource

from igl_dist.cli.model_options import READING_KEYS, open_model, read_data
from igl_dist.errors import InputError
from igl_dist.export import DEFAULT_NAME, FORMATS, export


@click.command("export")
@click.argument("model", type=click.Path(path_type=Path))
@click.option("--format", type=click.Choice(FORMATS), default="c", show_default=True, help="What to write.")
@click.option(
    "--out", required=True, metavar="DIR", type=click.Path(path_type=Path), help="Where to write it."
)
@click.option("--name", default=DEFAULT_NAME, show_default=True, help="Prefix of the files and the C names.")
@click.option(
    "--verify", metavar="DATA", help="Run the export on DATA and compare every score with Python's."
)
@click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    help=f"How to read DATA: {', '.join(READING_KEYS)}.",
)
@click.option("--cortex-m0", is_flag=True, help="Also run and measure the C on a Cortex-M0 in QEMU.")
@click.pass_context
def command(
    context: click.Context,
    model: Path,
    format: str,
    out: Path,
    name: str,
    verify: str | None,
    assignments: tuple[str, ...],
    cortex_m0: bool,
) -> None:
    """Export MODEL, a run folder or a model file, as C99 or as ONNX."""
    if assignments and verify is None:
        raise InputError("--set says how to read the DATA of --verify, which was not given")
    if out.suffix == ".onnx" and context.get_parameter_source("format") == ParameterSource.DEFAULT:
        raise InputError("--out names a folder, and the default format is C. For ONNX, add --format onnx")
    loaded = open_model(model)
    data = None if verify is None else read_data(loaded, verify, assignments, labelled=False)
    result = export(loaded, out, format, name=name, verify=data, cortex_m0=cortex_m0)
    for path in result.files:
        click.echo(f"Wrote {click.format_filename(path)}")
    for note in result.notes:
        click.echo(f"{note[0].upper()}{note[1:]}.")
    if result.verified_samples is not None:
        click.echo(f"Verified: every score equals Python's on {result.verified_samples} samples.")
    if report := result.cortex_m0:
        click.echo(
            f"Cortex-M0 in QEMU, built with -Os: every score equals Python's on {report.samples} samples.\n"
            f"  flash         {report.flash_bytes} bytes, of which {report.constant_bytes} are constants\n"
            f"  RAM           {report.state_bytes + report.stack_bytes} bytes, "
            f"of which {report.stack_bytes} are stack\n"
            f"  instructions  {report.instructions} a prediction"
        )
