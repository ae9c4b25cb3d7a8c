"""Sends the browser only the parts of the page that have changed.

A view builds its whole page on each refresh. Its *slots* (containers) and *charts* can each be replaced
alone, and the browser keeps a hash of each. So a growing curve disturbs neither a zoom nor a field in use.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

import orjson
from dash.development.base_component import Component

CONTENT = {"slot": "children", "chart": "figure"}


def slot_name(identity: object) -> str | None:
    """ "slot:KEY" or "chart:KEY" for the id of a slot or a chart, else None."""
    if isinstance(identity, dict):
        return next((f"{kind}:{identity[kind]}" for kind in CONTENT if kind in identity), None)
    return None


def changes(root: Component, shown: Mapping[str, str]) -> tuple[dict[str, Any], dict[str, str]]:
    """The new content of the outermost parts that differ from `shown`, and the hashes of all parts."""
    updates: dict[str, Any] = {}
    hashes: dict[str, str] = {}

    def visit(name: str, content: Any, already_sent: bool) -> None:
        inner: dict[str, Any] = {}
        outline = content if name.startswith("chart:") else _outline(content, inner)
        encoded = orjson.dumps(
            outline, option=orjson.OPT_SERIALIZE_NUMPY, default=lambda array: array.tolist()
        )
        hashes[name] = hashlib.blake2b(encoded, digest_size=6).hexdigest()
        differs = hashes[name] != shown.get(name)
        if differs and not already_sent:
            updates[name] = content
        for inner_name, inner_content in inner.items():
            visit(inner_name, inner_content, already_sent or differs)

    outermost: dict[str, Any] = {}
    _outline(root, outermost)
    for name, content in outermost.items():
        visit(name, content, already_sent=False)
    return updates, hashes


def _outline(tree: Any, inner: dict[str, Any]) -> Any:
    """`tree` as plain values, less the content of its slots and charts, which goes into `inner`."""
    if isinstance(tree, list | tuple):
        return [_outline(child, inner) for child in tree]
    if not isinstance(tree, Component):
        return tree
    described = tree.to_plotly_json()
    properties = dict(described["props"])
    properties.pop("value", None)  # a field's value belongs to whoever is typing in it
    if name := slot_name(properties.get("id")):
        inner[name] = properties.pop(CONTENT[name.partition(":")[0]], None)
    return [described["type"], {key: _outline(value, inner) for key, value in properties.items()}]
