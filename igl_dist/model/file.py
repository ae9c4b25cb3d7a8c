"""The model file: safetensors, whose one metadata key holds sorted JSON. See docs/formats/model-format.md."""

import hashlib
import json
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from igl_dist.errors import InputError
from igl_dist.model.encoders import Encoder
from igl_dist.model.encoders.stored import Extended
from igl_dist.model.graph import Graph
from igl_dist.model.network import Network
from igl_dist.model.sharing import Sharing
from igl_dist.model.stack import Stack, branch
from igl_dist.model.stack.geometry import Geometry
from igl_dist.model.target import LATER_FIELDS, Target

FORMAT = 2  # the newest
METADATA_KEY = "igl"
FILE_NAME = "model.safetensors"
GRAPH_TENSORS = ("sources", "parameter_rows", "parameters", "outputs")


class Description(Extended):
    """All that is not a tensor."""

    shift: int
    sharing: Sharing | None
    encoder: Encoder
    target: Target
    stack: tuple[Geometry, ...] | None = None  # of each branch

    format_2_fields = ("stack",)


def network_tensors(network: Network) -> dict[str, NDArray[Any]]:
    tensors = {name: getattr(network.graph, name) for name in GRAPH_TENSORS}
    tensors |= {"readout": network.readout, "bias": network.bias}
    for number, each in enumerate(network.stack.branches if network.stack else ()):
        tensors |= {f"stack.{number}.{name}": getattr(each, name) for name in branch.TENSORS}
    return {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}


def network_of(
    tensors: Mapping[str, NDArray[Any]],
    inputs: int,
    scale: int,
    shift: int,
    sharing: Sharing | None = None,
    stack: Stack | None = None,
) -> Network:
    graph = Graph(inputs, scale, shift, *(tensors[name] for name in GRAPH_TENSORS))
    return Network(graph, tensors["readout"], tensors["bias"], sharing, stack)


def _stack_of(description: Description, tensors: Mapping[str, NDArray[Any]]) -> Stack:
    stack = Stack(
        tuple(
            branch.Branch(
                geometry, description.shift, *(tensors[f"stack.{number}.{name}"] for name in branch.TENSORS)
            )
            for number, geometry in enumerate(description.stack or ())
        )
    )
    encoder = description.encoder
    if (encoder.grid, encoder.meter.kind == "signal") != (stack.image, stack.sound) or not encoder.is_plain:
        raise ValueError("a stack must read an image's pixels, or a map of sound, as they are")
    return stack


def _describe(network: Network, encoder: Encoder, target: Target) -> dict[str, Any]:
    stack = tuple(each.geometry for each in network.stack.branches) if network.stack else None
    description = Description(
        shift=network.graph.shift, sharing=network.sharing, encoder=encoder, target=target, stack=stack
    )
    return description.model_dump(mode="json")


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def digest(network: Network, encoder: Encoder, target: Target) -> str:
    """SHA-256 of all that determines predictions."""
    return _digest(_describe(network, encoder, target), network_tensors(network))


def _digest(described: dict[str, Any], tensors: dict[str, NDArray[Any]]) -> str:
    described = json.loads(_canonical(described))  # a copy
    meter = described["encoder"]["meter"]
    for key in ("header", "array_columns"):
        meter.pop(key, None)
    if meter.pop("clip", None):  # Where a long recording is cut has no say in the scores of a clip.
        meter["hop"] = None
        meter.pop("longest", None)
    for column in meter.get("columns", ()):
        column.pop("terms", None)
    target = described["target"]
    for key in ("column", "integer_labels", *(["unit"] if target["task"] == "classify" else [])):
        del target[key]
    hasher = hashlib.sha256(_canonical(described).encode())
    for name, tensor in sorted(tensors.items()):
        hasher.update(_canonical([name, tensor.dtype.name, tensor.shape]).encode())
        hasher.update(tensor.astype(tensor.dtype.newbyteorder("<"), copy=False).tobytes())
    return hasher.hexdigest()


def _checksum(described: dict[str, Any], tensors: dict[str, NDArray[Any]]) -> str:
    """Of what is stored, so that a file stays valid when a later version adds a key with a default."""
    return hashlib.sha256((_digest(described, tensors) + _canonical(described)).encode()).hexdigest()


def _sealed(name: str, value: Any, checksum: str) -> dict[str, Any]:
    """An entry that lies beside the model, with a checksum of its own that ties it to the model's."""
    seal = hashlib.sha256(_canonical([checksum, name, value]).encode()).hexdigest()
    return {name: {"value": value, "checksum": seal}}


def _unsealed(metadata: dict[str, Any]) -> dict[str, Any]:
    entries = {name: entry for name, entry in metadata.items() if name not in ("format", "checksum", "model")}
    for name, entry in entries.items():
        if {name: entry} != _sealed(name, entry["value"], metadata["checksum"]):
            raise ValueError(
                f"the checksum of its {name} does not match, so it has changed since it was saved"
            )
    return {name: entry["value"] for name, entry in entries.items()}


def format_of(network: Network, encoder: Encoder) -> int:
    """The oldest format that holds a model, so that earlier versions read all that they can."""
    ranked = any(column.type == "ranked" for column in getattr(encoder.meter, "columns", ()))
    return 2 if ranked or network.stack or getattr(encoder.meter, "needs_format_2", False) else 1


def write(path: Path, network: Network, encoder: Encoder, target: Target) -> None:
    described, tensors = _describe(network, encoder, target), network_tensors(network)
    checksum = _checksum(described, tensors)
    metadata = {"format": format_of(network, encoder), "checksum": checksum, "model": described}
    # Beside the model, where earlier versions pass over it.
    columns = getattr(encoder.meter, "columns", ())
    if usual := {column.name: column.usual for column in columns if getattr(column, "usual", ())}:
        metadata |= _sealed("usual_values", usual, checksum)
    if (later := {name: getattr(target, name) for name in LATER_FIELDS}) != LATER_FIELDS:
        metadata |= _sealed("confidence", later, checksum)
    replace_file(path, save(tensors, {METADATA_KEY: _canonical(metadata)}))


def replace_file(path: Path, content: bytes) -> None:
    replace_files({path: content})


def replace_files(contents: Mapping[Path, bytes]) -> None:
    """Each in one step, and none before all are on the disk, so that a full disk leaves the old ones."""
    drafts = {path: path.with_name(f".{uuid.uuid4().hex}.tmp") for path in contents}
    try:
        for path, draft in drafts.items():
            with draft.open("wb") as file:
                file.write(contents[path])
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def read(path: Path) -> tuple[Network, Encoder, Target]:
    """The model in a file, or in a run folder."""
    hint = ""
    if path.is_dir():
        path /= FILE_NAME
        if not path.is_file() and (inner := min(path.parent.glob(f"*/{FILE_NAME}"), default=None)):
            hint = f"; name one run, such as {inner.parent}"
    if not path.is_file():
        raise InputError(f"there is no model at {path}{hint}")
    try:
        with safe_open(path, "numpy") as file:
            metadata = json.loads((file.metadata() or {}).get(METADATA_KEY, "null"))
            version = metadata.get("format") if isinstance(metadata, dict) else None
            if version in range(1, FORMAT + 1):
                names = file.keys()
                return _assemble(metadata, {name: file.get_tensor(name) for name in names})
    except OSError as error:
        raise InputError(f"cannot read {path}: {error}") from None
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise InputError(f"the model file {path} is damaged: {place}: {problem['msg']}") from None
    except (SafetensorError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        if isinstance(error, SafetensorError) and path.suffix != Path(FILE_NAME).suffix:
            raise InputError(f"{path} is not a model. MODEL is a run folder or its {FILE_NAME}") from None
        raise InputError(f"{path} is damaged or is not a model file: {error}") from None
    if isinstance(version, int) and version > FORMAT:
        raise InputError(
            f"{path} has the newer model format {version}; this igl-dist reads {FORMAT}. Upgrade igl-dist"
        )
    raise InputError(f"{path} is a safetensors file, but not an IGL model")


def _assemble(metadata: dict[str, Any], tensors: dict[str, NDArray[Any]]) -> tuple[Network, Encoder, Target]:
    if metadata["checksum"] != _checksum(metadata["model"], tensors):
        raise ValueError("its checksum does not match, so it has changed since it was saved")
    beside = _unsealed(metadata)
    for column in metadata["model"]["encoder"]["meter"].get("columns", ()):
        if usual := beside.get("usual_values", {}).get(column["name"]):
            column["usual"] = usual
    metadata["model"]["target"] |= beside.get("confidence", {})
    description = Description.model_validate(metadata["model"])
    encoder, target, sharing = description.encoder, description.target, description.sharing
    stack = _stack_of(description, tensors) if description.stack else None
    if not stack and getattr(encoder.meter, "plain", False):
        raise ValueError("only a stack reads a plain map of sound")
    inputs = stack.features if stack else sharing.taps if sharing else encoder.channels
    network = network_of(tensors, inputs, (stack or encoder).scale, description.shift, sharing, stack)
    if network.channels != encoder.channels or len(network.bias) != target.scores:
        raise ValueError("its network does not fit its encoder or its labels")
    return network, encoder, target
