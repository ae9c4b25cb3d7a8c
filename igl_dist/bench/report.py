"""What a benchmark hands back: tables of plain JSON values, and checks that its runs were correct."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

# Cells by column heading. A cell is text, a number, a bool, None (not measured) or a `spread`.
Row = dict[str, Any]


@dataclass
class Report:
    tables: dict[str, list[Row]] = field(default_factory=dict)  # by title
    # Correctness, never speed. One that is False makes the command exit with 1.
    checks: dict[str, bool] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)  # in the JSON only: configs, curves

    def add(self, title: str, row: Row) -> None:
        self.tables.setdefault(title, []).append(row)


def spread(values: Iterable[float | None]) -> dict[str, Any]:
    """The median and range of repeats. None is a run that never got there, and ranks above every number."""
    listed = list(values)
    ranked = [math.inf if value is None else value for value in listed]
    figures = {"median": statistics.median(ranked), "low": min(ranked), "high": max(ranked)}
    return {name: value if math.isfinite(value) else None for name, value in figures.items()} | {
        "values": listed
    }
