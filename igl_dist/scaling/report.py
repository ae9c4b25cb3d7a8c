"""What a study found, and how it is shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from igl_dist.scaling.folder import FIGURE, TABLE
from igl_dist.scaling.rows import Row, baseline
from igl_dist.wording import counted

COLUMNS = ("ranks", "shard", "hosts", "seconds", "spread", "speed-up", "efficiency", "compute", "comm.")


@dataclass(frozen=True)
class Report:
    folder: Path
    rows: list[Row]
    problems: list[str]  # points that failed, and digests or hardware that differ
    plan: str = ""  # of a dry run, which has no rows

    def __str__(self) -> str:
        if self.plan:
            return self.plan
        measured = [row for row in self.rows if row.kind == "measured"]
        projected = [row for row in self.rows if row.kind == "projected"]
        if not measured:
            return "No point was measured."
        base = baseline(measured)
        lines = [
            f"Measured: {base.mode} scaling on {base.hardware} ({base.device}), "
            f"against {counted(base.ranks, 'rank')}",
            *aligned([(*COLUMNS, "wait", "MB sent", "digest", ""), *map(_measured_cells, measured)]),
        ]
        if base.mode == "strong" and len(measured) > 1 and not self.problems:
            lines.append("All points gave one digest.")
        if base.mode == "strong" and base.score is not None:
            lines.append(f"Each time is that to a validation score of {base.score:.4f}.")
        if projected:
            cells = [_projected_cells(row, measured) for row in projected]
            lines += [
                "",
                "Projected, not measured: one rank's timed share, its modelled waiting, and its messages",
                f"({projected[0].links})",
                *aligned([(*COLUMNS, "wait", "MB sent", ""), *cells]),
            ]
        return "\n".join([*lines, "", f"Wrote {self.folder / TABLE} and {self.folder / FIGURE}"])


def _cells(row: Row) -> list[str]:
    times = (f"{seconds:.3f}" for seconds in (row.seconds, row.spread))
    split = (f"{seconds:.3f}" for seconds in (row.compute, row.communication))
    return [
        str(row.ranks),
        row.shard,
        str(row.nodes),
        *times,
        f"{row.speedup:.2f}",
        f"{row.efficiency:.0%}",
        *split,
    ]


def _measured_cells(row: Row) -> list[str]:
    remark = row.shared and f"shares {row.shared.replace('gpus', 'GPUs').replace(' ', ' and ')}"
    return [*_cells(row), f"{row.wait:.3f}", f"{row.bytes / 1e6:.1f}", row.digest[:12], remark]


def _projected_cells(row: Row, measured: Sequence[Row]) -> list[str]:
    """Where the same grid was measured on processors of its own, the remark checks the projection."""
    twin = next((other for other in measured if other.shard == row.shard and not other.shared), None)
    remark = f"{row.seconds / twin.seconds - 1:+.0%} against the measured time" if twin else ""
    return [*_cells(row), f"{row.wait:.3f}", f"{row.bytes / 1e6:.1f}", remark]


def aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join([*map(str.rjust, line[:-1], widths), line[-1]]).rstrip() for line in table]
