"""Exports: C for microcontrollers, and ONNX. This is what `igl export` and `Model.export` call."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from igl_dist.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from igl_dist.export.cortex import CortexReport
    from igl_dist.trained import Model

__all__ = ["Export", "export", "onnx_input"]

DEFAULT_NAME = "igl_model"
FORMATS = ("c", "onnx")


@dataclass(frozen=True)
class Export:
    files: list[Path]
    notes: list[str]  # what the export takes as input, and what it needs
    verified_samples: int | None = None
    cortex_m0: "CortexReport | None" = None


def export(
    model: "Model",
    out: str | os.PathLike[str],
    format: str = "c",
    *,
    name: str = DEFAULT_NAME,
    verify: Any = None,
    cortex_m0: bool = False,
) -> Export:
    """Write `model` into the folder `out`.

    With `verify`, which is data as for `Model.scores`, run the export on it. With `cortex_m0`, also run it on
    an emulated Cortex-M0 and measure it there. A score that differs from Python's raises `JobError`.
    """
    from igl_dist.export.c_text import check_name

    if format not in FORMATS:
        raise InputError(f"the format is {format!r}; it must be c or onnx")
    if cortex_m0 and format != "c":
        raise InputError("only the C export runs on a Cortex-M0")
    check_name(name)
    if format == "c":
        return _export_c(model, Path(out), name, verify, cortex_m0)
    return _export_onnx(model, Path(out), name, verify)


def onnx_input(model: "Model", data: Any) -> "NDArray[np.uint8] | NDArray[np.float64]":
    """What the model's ONNX graph takes for `data`."""
    import numpy as np

    from igl_dist.export.onnx_encoders import graph_input

    return np.concatenate([graph_input(model.encoder.meter, batch) for batch in model.inputs(data)])


def _export_c(model: "Model", out: Path, name: str, data: Any, on_cortex: bool) -> Export:
    from igl_dist.export import cortex, verify
    from igl_dist.export.c_source import CSource
    from igl_dist.export.folder import write_files
    from igl_dist.export.vectors import sample_vectors

    # What can be refused is refused before anything is written.
    compiler = None if data is None else verify.find_compiler()
    if on_cortex:
        cortex.find_tools()
    opened = None if data is None else model.read(data)
    source = CSource(model, name)
    # An Arduino build would compile the labels that an earlier classifier of this name left behind.
    outdated = [f"{name}_labels.c"] if model.task == "regress" else []
    files = write_files(out, {path: text.encode() for path, text in source.files().items()}, outdated)
    notes = [
        f"{source.packed_bytes} bytes of constants, {source.ram_bytes} bytes of RAM; {name}.h has the inputs"
    ]
    samples = None if compiler is None else verify.verify_c(source, out, model.inputs(opened), compiler)
    if not on_cortex:
        return Export(files, notes, samples)
    batch = sample_vectors(model.encoder.meter) if opened is None else next(model.inputs(opened))
    return Export(files, notes, samples, cortex.measure(source, out, batch))


def _export_onnx(model: "Model", out: Path, name: str, data: Any) -> Export:
    from igl_dist.export import onnx_graph, verify
    from igl_dist.export.folder import write_files
    from igl_dist.export.onnx_encoders import describe_input

    runtime = None if data is None else verify.find_onnx_runtime()
    opened = None if data is None else model.read(data)
    files = write_files(out, {f"{name}.onnx": onnx_graph.build(model, name).SerializeToString()})
    samples = None if runtime is None else verify.verify_onnx(model, files[0], model.inputs(opened), runtime)
    return Export(files, [describe_input(model.encoder.meter)], samples)
