"""From the runs' summaries to the rows of scaling.csv."""

import csv
import io
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from statistics import fmean, median
from typing import Any, Literal

from igl_dist.parallel.ranks import Grid
from igl_dist.parallel.sharding import parse_grid
from igl_dist.scaling.folder import Summary
from igl_dist.scaling.links import Fabric
from igl_dist.scaling.points import Point

Mode = Literal["strong", "weak"]


@dataclass(frozen=True, kw_only=True)
class Row:
    """One line of scaling.csv, which docs/scaling.md describes. Times are in seconds."""

    ranks: int
    shard: str
    nodes: int  # hosts
    threads: int
    seconds: float
    spread: float
    speedup: float = 1.0
    compute: float
    communication: float
    wait: float | None = None
    bytes: int
    digest: str = ""
    kind: Literal["measured", "projected"]
    mode: Mode
    series: str
    efficiency: float = 1.0
    shared: str = ""
    repeats: int
    messages: int
    waves: int
    memory_bytes: int | None = None
    device: str
    hardware: str
    links: str = ""
    score: float | None = None


def measured_row(point: Point, mode: Mode, summaries: Sequence[Summary]) -> Row:
    times = [summary["train_seconds"] for summary in summaries]
    middle = _middle(summaries)
    ranks = [rank for summary in middle for rank in summary["ranks_detail"]]
    first = middle[0]
    return Row(
        **_common(point, mode, first, times),
        nodes=len({rank["host"] for rank in first["ranks_detail"]}),
        seconds=median(times),
        compute=fmean(rank["compute_seconds"] for rank in ranks),
        communication=fmean(rank["communication_seconds"] for rank in ranks),
        wait=fmean(rank["wait_seconds"] for rank in ranks),
        bytes=max(rank["bytes_sent"] for rank in ranks),
        digest=first["digest"],
        score=first.get("valid_accuracy", first.get("valid_r2")),
        kind="measured",
        shared=" ".join(part for part in ("gpus", "cores") if first[f"shared_{part}"]),
        messages=sum(message["calls"] for message in first["messages"]),
        waves=first["waves"],
        memory_bytes=max(rank["peak_memory_bytes"] or 0 for rank in ranks) or None,
    )


def projected_row(point: Point, mode: Mode, shares: Sequence[Summary], fabric: Fabric, waves: int) -> Row:
    """One rank's work, waiting and messages, none overlapping. `waves` includes any second fit."""
    first = shares[0]
    stretch = waves / first["waves"]
    times = [share["train_seconds"] * stretch for share in shares]
    grid = Grid(*parse_grid(first["shard"], point.ranks), point.ranks - 1)
    communication = fabric.seconds(grid, first["messages"], first["device"]) * stretch
    wait = median(share.get("wait_seconds", 0.0) for share in shares) * stretch
    return Row(
        **_common(point, mode, first, times),
        nodes=fabric.hosts(point.ranks),
        seconds=median(times) + communication + wait,
        compute=median(times),
        communication=communication,
        wait=wait,
        bytes=round(stretch * sum(message["bytes"] * message["calls"] for message in first["messages"])),
        kind="projected",
        messages=round(stretch * sum(message["calls"] for message in first["messages"])),
        waves=waves,
        links=fabric.describe(first["device"]),
    )


def _common(point: Point, mode: Mode, summary: Summary, times: Sequence[float]) -> dict[str, Any]:
    runs = {"mode": mode, "repeats": len(times), "spread": max(times) - min(times)}
    setting = {key: summary[key] for key in ("shard", "threads", "device", "hardware")}
    return {"ranks": point.ranks, "series": point.sharding} | runs | setting


def _middle(summaries: Sequence[Summary]) -> Sequence[Summary]:
    """The one or two runs that give the median."""
    ordered = sorted(summaries, key=lambda summary: summary["train_seconds"])
    return ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1]


def baseline(rows: Sequence[Row]) -> Row:
    """The fastest measured row among those with the fewest ranks."""
    return min((row for row in rows if row.kind == "measured"), key=lambda row: (row.ranks, row.seconds))


def with_speedups(rows: Sequence[Row]) -> list[Row]:
    base = baseline(rows)

    def compared(row: Row) -> Row:
        growth = row.ranks / base.ranks
        speedup = base.seconds / row.seconds * (growth if row.mode == "weak" else 1)
        return replace(row, speedup=speedup, efficiency=speedup / growth)

    return [compared(row) for row in rows]


def to_csv(rows: Sequence[Row]) -> bytes:
    text = io.StringIO()
    table = csv.DictWriter(text, [field.name for field in fields(Row)], lineterminator="\n")
    table.writeheader()
    for row in rows:
        cells = asdict(row).items()
        table.writerow({name: f"{cell:.6g}" if isinstance(cell, float) else cell for name, cell in cells})
    return text.getvalue().encode()
