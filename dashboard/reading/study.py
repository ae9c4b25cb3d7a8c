"""The scaling.csv that `igl scale` writes."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path

from igl_dist.errors import InputError

from .balance import PARTS
from .files import read_small
from .values import number, ratio

STUDY_FILE = "scaling.csv"
NEEDED_COLUMNS = ("ranks", "kind")


@dataclass(frozen=True)
class Point:
    ranks: int
    series: str
    projected: bool
    seconds: float | None
    spread: float | None
    speedup: float | None
    efficiency: float | None
    split: dict[str, float]  # seconds of those of PARTS that are known
    cells: dict[str, str]  # the row as it was written


def read_study(path: Path) -> list[Point]:
    try:
        table = csv.DictReader(io.StringIO(read_small(path).decode("utf-8-sig")), restval="")
        if missing := [column for column in NEEDED_COLUMNS if column not in (table.fieldnames or ())]:
            raise InputError(f"it has no column {missing[0]!r}")
        rows = [{column: cell for column, cell in row.items() if column is not None} for row in table]
    except csv.Error as error:
        raise InputError(str(error)) from None
    points = [
        _point(row)
        for row in rows
        if row["kind"] in ("measured", "projected") and (cell_number(row["ranks"]) or 0) >= 1
    ]
    return sorted(points, key=lambda point: (point.projected, point.ranks, point.series))


def cell_number(cell: str | None) -> float | None:
    try:
        return number(float(cell or ""))
    except ValueError:
        return None


def _point(row: dict[str, str]) -> Point:
    values = {column: cell_number(cell) for column, cell in row.items()}
    ranks = int(values["ranks"] or 1)
    return Point(
        ranks=ranks,
        series=row.get("series", ""),
        projected=row["kind"] == "projected",
        seconds=values.get("seconds"),
        spread=None if values.get("repeats") == 1 else values.get("spread"),
        speedup=values.get("speedup"),
        efficiency=values.get("efficiency", ratio(values.get("speedup"), ranks)),
        split={part: seconds for part in PARTS if (seconds := values.get(part)) is not None},
        cells=row,
    )
