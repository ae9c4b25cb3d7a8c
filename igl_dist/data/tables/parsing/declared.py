"""The columns that a typed table declares to be categories. Ordered ones are left to what they hold."""

import base64
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa

from igl_dist.data.cells import tidy


def is_categorical(kind: Any) -> bool:
    return bool(pa.types.is_dictionary(kind) and not kind.ordered)


def declared_in_parquet(metadata: Mapping[bytes, bytes]) -> frozenset[str]:
    """Parquet stores any column as a dictionary, so only the writer's own notes tell. They may be absent."""
    names: list[str] = []
    with suppress(KeyError, ValueError, OSError, pa.ArrowException):
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(metadata[b"ARROW:schema"])))
        names += [field.name for field in schema if is_categorical(field.type)]
    with suppress(KeyError, ValueError, TypeError, AttributeError, RecursionError):
        for column in json.loads(metadata[b"pandas"])["columns"]:
            if column["pandas_type"] == "categorical" and not column["metadata"].get("ordered"):
                names.append(str(column["name"]))
    return frozenset(map(tidy, names))
