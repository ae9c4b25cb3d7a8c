"""Runs an export on parsed samples, and compares every score with Python's."""

import importlib
import os
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from igl_dist.errors import InputError, JobError
from igl_dist.export.c_source import TEMPLATES, CSource
from igl_dist.export.onnx_encoders import graph_input
from igl_dist.export.vectors import python_scores, split_table
from igl_dist.model.encoders import Meter
from igl_dist.model.encoders.image import ImageMeter
from igl_dist.model.encoders.table import TableMeter
from igl_dist.trained import Model

# The driver's text buffers hold at least this, so it is seldom built again.
TEXT_BYTES = 1 << 16
SIGNALS_PER_ONNX_RUN = 1 << 22


def find_compiler() -> list[str]:
    """The command in the environment variable CC, or else the first usual compiler on the PATH."""
    compiler = _named_compiler()
    with TemporaryDirectory(prefix="igl-verify-") as scratch:
        code, program = Path(scratch, "empty.c"), Path(scratch, "empty")
        code.write_text("void igl_run(void);\nvoid igl_run(void) {}\n")
        try:
            run_tool([*compiler, code, TEMPLATES / "host.c", "-o", program])
            run_tool([program])
        except (JobError, OSError) as error:
            raise InputError(
                f"--verify needs a C compiler whose programs run on this computer, and {compiler[0]!r} is "
                f"not one. Set CC to another.\n{error}"
            ) from None
    return compiler


def _named_compiler() -> list[str]:
    try:
        chosen = shlex.split(os.environ.get("CC", ""))
    except ValueError as error:
        raise InputError(f"the environment variable CC is not a command: {error}") from None
    if chosen:
        if not shutil.which(chosen[0]):
            raise InputError(f"--verify needs a C compiler, and the one in CC, {chosen[0]!r}, was not found")
        return chosen
    for name in ("cc", "gcc", "clang"):
        if shutil.which(name):
            return [name]
    raise InputError("--verify needs a C compiler, and none was found. Install gcc or clang, or set CC")


def find_onnx_runtime() -> ModuleType:
    try:
        return importlib.import_module("onnxruntime")
    except ImportError:
        raise InputError("--verify needs ONNX Runtime for this format: pip install onnxruntime") from None


def run_tool(command: Sequence[str | Path], data: bytes = b"", folder: Path | None = None) -> bytes:
    done = subprocess.run(command, input=data, capture_output=True, cwd=folder, check=False)
    if done.returncode:
        said = done.stderr.decode(errors="replace")[-4000:]
        raise JobError(f"{Path(command[0]).name} ended with status {done.returncode}\n{said}".rstrip())
    return done.stdout


def records(meter: Meter, batch: Any) -> tuple[bytes, int]:
    """The driver's input, and the length of the longest text in it."""
    if isinstance(meter, ImageMeter):
        return np.asarray(batch, np.uint8).tobytes(), 0
    parts, longest = [], 0
    if isinstance(meter, TableMeter):
        for values, texts in zip(*split_table(meter, batch), strict=True):
            parts.append(values.astype("<i4").tobytes())
            for text in texts:
                # A zero byte would end the text in C. Like this one, it only separates words.
                data = text.replace("\0", "\n").encode(errors="surrogatepass") + b"\0"
                parts += [len(data).to_bytes(4, "little"), data]
                longest = max(longest, len(data))
    else:
        for clip in batch:
            parts += [
                len(clip).to_bytes(4, "little"),
                clip.astype("<i2" if meter.source == "sound" else "<i4").tobytes(),
            ]
    return b"".join(parts), longest


def compare(found: NDArray[Any], expected: NDArray[Any], what: str, first_sample: int = 0) -> None:
    if found.shape != expected.shape:
        raise JobError(f"{what} answered {len(found)} of {len(expected)} samples")
    wrong = np.flatnonzero((found != expected).any(axis=1))
    if wrong.size:
        first = wrong[0]
        raise JobError(
            f"{what} differs from Python on {wrong.size} of {len(found)} samples. On sample "
            f"{first_sample + first} it gives {found[first].tolist()}, not {expected[first].tolist()}"
        )


def expected_answers(source: CSource, batch: Any) -> NDArray[np.int64]:
    """Each sample's prediction, then its scores."""
    scores = python_scores(source.model, batch)
    return np.column_stack([source.predictions(scores), scores])


def verify_c(source: CSource, folder: Path, batches: Iterable[Any], compiler: Sequence[str]) -> int:
    """Builds the export in `folder` for this computer. Returns the number of samples, all of which agreed."""
    samples, capacity = 0, 0
    with TemporaryDirectory(prefix="igl-verify-") as scratch:
        driver, program = Path(scratch, "driver.c"), Path(scratch, "driver")
        for batch in batches:
            data, longest = records(source.model.encoder.meter, batch)
            if longest >= capacity:
                capacity = max(TEXT_BYTES, 2 * longest)
                driver.write_text(source.render("driver.c", longest_text=capacity))
                files = (folder.resolve() / f"{source.name}.c", driver, TEMPLATES / "host.c")
                run_tool([*compiler, "-O2", "-std=c99", "-iquote", folder.resolve(), *files, "-o", program])
            expected = expected_answers(source, batch)
            found = np.frombuffer(run_tool([program], data), "<i4").reshape(-1, expected.shape[1])
            compare(found, expected, "the C export", samples)
            samples += len(expected)
    return samples


def verify_onnx(model: Model, path: Path, batches: Iterable[Any], runtime: ModuleType) -> int:
    session = runtime.InferenceSession(path.read_bytes(), providers=["CPUExecutionProvider"])
    name, graph, sharing = session.get_inputs()[0].name, model.network.graph, model.network.sharing
    positions = int(np.prod(sharing.positions)) if sharing else 1
    step = max(1, SIGNALS_PER_ONNX_RUN // (positions * (graph.inputs + graph.nodes)))
    samples = 0
    for batch in batches:
        inputs, expected = graph_input(model.encoder.meter, batch), python_scores(model, batch)
        parts = [
            session.run(["scores"], {name: inputs[start : start + step]})[0]
            for start in range(0, len(inputs), step)
        ]
        compare(np.concatenate(parts), expected, "ONNX Runtime", samples)
        samples += len(expected)
    return samples
