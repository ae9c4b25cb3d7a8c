"""The Scaling view: a study's speed-up and efficiency. Projections are never drawn as measurements."""

from collections import defaultdict
from collections.abc import Callable

from dash import html
from dash.development.base_component import Component

from ..downloads import Rows
from ..reading.study import Point, cell_number
from ..reading.values import ratio
from ..theme import Theme
from . import formats, widgets
from .figures import Figure, Trace, axis, blank, figure, literal, split_figure
from .page import Page
from .widgets import Content, cell

LISTED_POINTS = 200


def _chosen(page: Page) -> str | None:
    return (
        page.query.study if page.query.study in page.folder.studies else next(iter(page.folder.studies), None)
    )


def entries(page: Page) -> list[Component]:
    """The studies, for the sidebar."""
    return [widgets.radio(name, {"study": name}, name == _chosen(page)) for name in page.folder.studies]


def body(page: Page) -> Content:
    name = _chosen(page)
    if name is None:
        command = f"igl scale digits --ranks 1,2 --out {page.path_for('scaling')}"
        return widgets.empty("No scaling study here yet", "Run one, and it will show up by itself.", command)
    file = page.folder.studies[name]
    points = file.read()
    if file.problem:
        return widgets.empty("This study cannot be read", formats.words(file.problem))
    if not points:
        return widgets.empty("This study has no points yet", "Each one shows up as igl scale finishes it.")

    def rows() -> Rows:
        return [list(points[0].cells), *([_typed(*item) for item in point.cells.items()] for point in points)]

    theme, listed = page.theme, points[:LISTED_POINTS]
    key = (
        "Solid lines are measured, and dashed ones are projections"
        if points[-1].projected
        else "All points are measured"
    )
    speedups = _against_ranks(theme, points, lambda point: point.speedup, as_share=False)
    efficiencies = _against_ranks(theme, points, lambda point: point.efficiency, as_share=True)
    timed = [point for point in listed if point.split]
    split = split_figure(theme, [_label(point) for point in timed], [point.split for point in timed])
    for part in split["data"]:
        stripes = {"shape": ["/" if point.projected else "" for point in timed], "size": 6, "solidity": 0.25}
        part["marker"]["pattern"] = stripes | {"fillmode": "overlay", "fgcolor": theme.card}
    extent = name if listed == points else f"{name}: the first {len(listed)}. The CSV has all"
    return widgets.grid(
        widgets.chart(page, "speedup", "Speed-up", key, speedups, rows),
        widgets.chart(
            page, "efficiency", "Efficiency", "Speed-up as a share of the ideal", efficiencies, rows
        ),
        widgets.chart(
            page,
            "scaling-split",
            "Compute, communication and waiting",
            _split_note(timed),
            split,
            rows,
            "full",
        ),
        widgets.card(page, "scaling", "Points", extent, widgets.slot("points", _table(listed)), rows, "full"),
    )


def _typed(column: str, written: str) -> object:
    value = None if column == "digest" else cell_number(written)
    return written if value is None else value


def _label(point: Point) -> str:
    return f"{point.ranks} · {point.cells.get('shard', '')}" + (" (projected)" if point.projected else "")


def _split_note(points: list[Point]) -> str:
    return "By ranks and sharding" + (
        ". Striped bars are projections" if points and points[-1].projected else ""
    )


def _against_ranks(
    theme: Theme, points: list[Point], value: Callable[[Point], float | None], as_share: bool
) -> Figure:
    series: dict[tuple[str, bool], list[Point]] = defaultdict(list)
    for point in points:
        if value(point) is not None:
            series[point.series, point.projected].append(point)
    if not series:
        return blank(theme, "Not measured yet")
    counts = sorted({point.ranks for point in points})
    names = list(dict.fromkeys(name for name, _ in series))
    ideal = {
        "type": "scatter",
        "mode": "lines",
        "name": "ideal",
        "x": counts,
        "y": [1 if as_share else count / counts[0] for count in counts],
        "line": {"color": theme.line, "width": 1.2},
        "hoverinfo": "skip",
    }
    traces = [
        _series(
            theme,
            members,
            [value(point) or 0 for point in members],
            theme.colour(names.index(name)),
            as_share,
        )
        for (name, _), members in series.items()
    ]
    across = axis(theme, "Ranks", type="log", tickvals=counts, showgrid=False, showline=True)
    if as_share:
        upward = axis(theme, tickformat=".0%", rangemode="tozero")
    else:
        upward = axis(
            theme, type="log", tickvals=[count / counts[0] for count in counts], ticksuffix=formats.TIMES
        )
    return figure(theme, [ideal, *traces], xaxis=across, yaxis=upward, showlegend=True, hovermode="closest")


def _series(theme: Theme, points: list[Point], values: list[float], colour: str, as_share: bool) -> Trace:
    projected = points[0].projected
    errors = [
        (ratio(point.spread, point.seconds) or 0) * value / 2
        for point, value in zip(points, values, strict=True)
    ]
    shown = "%{y:.0%}" if as_share else "%{y:.2f}" + formats.TIMES
    return {
        "type": "scatter",
        "mode": "lines+markers",
        "name": literal(f"{points[0].series}, {'projected' if projected else 'measured'}".removeprefix(", ")),
        "x": [point.ranks for point in points],
        "y": values,
        "line": {"color": colour, "width": 1.8, "dash": "5px,4px" if projected else "solid"},
        "marker": {
            "size": 7,
            "color": theme.card if projected else colour,
            "line": {"color": colour, "width": 1.5},
        },
        "error_y": {"array": errors, "visible": any(errors), "color": colour, "thickness": 1, "width": 3},
        "hovertemplate": f"%{{fullData.name}}<br>%{{x}} ranks: <b>{shown}</b><extra></extra>",
    }


def _table(points: list[Point]) -> Component:
    numbers = widgets.number_heads(
        "Ranks", "Hosts", "Threads", "Time", "Spread", "Speed-up", "Efficiency", "Sent"
    )
    rows = []
    for point in points:
        measures = (
            *(
                formats.whole(cell_number(point.cells.get(column)))
                for column in ("ranks", "nodes", "threads")
            ),
            formats.duration(point.seconds),
            formats.duration(point.spread),
            formats.multiple(point.speedup),
            formats.percent(point.efficiency),
            formats.size(cell_number(point.cells.get("bytes"))),
        )
        cells = [
            cell(point.cells["kind"]),
            cell(formats.words(point.cells.get("shard"))),
            *(cell(measure, "number") for measure in measures),
            cell(formats.words(point.cells.get("digest"))[:8], "code"),
        ]
        rows.append(html.Tr(cells, className=point.cells["kind"]))
    return widgets.table(["Kind", "Sharding", *numbers, html.Th("Digest", className="digest")], rows)
