"""SVG figures from results: accuracy against time in the races, and the sweeps."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

COLOURS = ("#4f5bd5", "#e8782a", "#0f9d8a", "#d6408b", "#8f5be8", "#c39a00")
# Text stays text, and the same results give the same bytes.
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "igl",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.grid": True,
    "grid.color": "#eef0f4",
}
PANEL_INCHES = (4.6, 3.1)
POINTS_SHOWN_BELOW_TARGET = 6


def panels(count: int) -> tuple[Figure, list[Any]]:
    columns = min(count, 2)
    rows = -(-count // columns)
    figure = Figure((PANEL_INCHES[0] * columns, PANEL_INCHES[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def plain_logarithmic(axis: Any) -> None:
    axis.set_major_locator(LogLocator(subs=(1, 3)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def draw_races(outcome: Mapping[str, Any]) -> Figure:
    races = outcome["details"]
    figure, axes = panels(len(races))
    names = list(dict.fromkeys(name for race in races.values() for name in race["contestants"]))
    for panel, race in zip(axes, races.values(), strict=True):
        target, best = 100 * race["target"], 0.0
        for name, contestant in race["contestants"].items():
            for seed, curve in enumerate(contestant["curves"]):
                seconds, accuracies = zip(*((time, 100 * accuracy) for time, accuracy in curve), strict=True)
                colour = COLOURS[names.index(name) % len(COLOURS)]
                panel.plot(
                    seconds, accuracies, ".-", color=colour, lw=0.9, ms=2, label=None if seed else name
                )
                best = max(best, *accuracies)
        panel.axhline(target, color="#646e82", ls="--", lw=0.8)
        lowest = min(target, best) - min(POINTS_SHOWN_BELOW_TARGET, 2 * (100 - target))
        panel.set(xscale="log", xlabel="training seconds", ylabel="accuracy %", title=race["title"])
        panel.set_ylim(lowest, max(target, best) + 0.3)
        panel.spines["right"].set_visible(False)
        plain_logarithmic(panel.xaxis)
        panel.legend(loc="lower right", framealpha=0.85, edgecolor="none")
    return figure


def draw_sweeps(outcome: Mapping[str, Any]) -> Figure:
    figure, axes = panels(len(outcome["tables"]))
    for panel, rows in zip(axes, outcome["tables"].values(), strict=True):
        quantity, score, seconds = list(rows[0])[:3]
        places = range(len(rows))
        for side, heading, colour in ((panel, score, COLOURS[0]), (panel.twinx(), seconds, COLOURS[1])):
            median, low, high = (
                [float(row[heading][name] or "nan") for row in rows] for name in ("median", "low", "high")
            )
            side.plot(places, median, "o-", color=colour, ms=3)
            side.fill_between(places, low, high, color=colour, alpha=0.15, lw=0)
            side.set_ylabel(heading, color=colour)
        side.set_ylim(bottom=0)
        side.grid(False)
        panel.set_xticks(places, [f"{row[quantity]:,}" for row in rows])
        panel.set_xlabel(quantity)
    return figure


DRAWINGS = {"races": draw_races, "sweeps": draw_sweeps}


def write_figures(results: Mapping[str, Any], folder: Path) -> list[Path]:
    """NAME.svg for each benchmark in `results` that has a figure."""
    written = []
    for name, draw in DRAWINGS.items():
        if (outcome := results["benchmarks"].get(name, {})).get("tables"):
            written.append(folder / f"{name}.svg")
            with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
                draw(outcome).savefig(written[-1], metadata={"Date": None, "Creator": None})
    return written
