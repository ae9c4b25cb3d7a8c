"""Runs whatever a study still lacks, and keeps its table up to date."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from igl_dist.errors import JobError
from igl_dist.runs import files
from igl_dist.scaling.folder import FIGURE, TABLE, StudyFolder, finished
from igl_dist.scaling.links import Fabric
from igl_dist.scaling.points import Point, Workload
from igl_dist.scaling.report import Report
from igl_dist.scaling.rows import Mode, Row, baseline, measured_row, projected_row, to_csv, with_speedups
from igl_dist.scaling.running import Runner


@dataclass
class Study:
    folder: StudyFolder
    runner: Runner
    points: Sequence[Point]
    mode: Mode
    repeats: int
    fabric: Fabric
    quiet: bool
    _failures: dict[Point, str] = field(default_factory=dict)

    def run(self, workload_of: Callable[[Point], Workload]) -> None:
        """Repeats go round all points in turn, so that a machine's slow spell hits them alike."""
        for repeat in range(self.repeats):
            for point in self.points:
                if point not in self._failures and not finished(self.folder.run_folder(point, repeat)):
                    self._run(point, repeat, workload_of(point))
                    self._write_table()

    def _run(self, point: Point, repeat: int, workload: Workload) -> None:
        run, rows = self.folder.run_folder(point, repeat), self._rows()
        label = f"{_label(point)}, run {repeat + 1} of {self.repeats}"
        try:
            if not point.projected:
                summary = self.runner.measure(workload, point.ranks, run)
            elif rows:
                hosts, waves = self.fabric.hosts(point.ranks), baseline(rows).waves
                copies = min(_busy_cpu_ranks(rows), -(-point.ranks // hosts))
                summary = self.runner.time_share(workload, point.ranks, run, waves, hosts, copies)
            else:
                raise JobError("there is no measured point to compare it with")
        except JobError as error:
            self._failures[point] = str(error)
            self.say(f"{label}: failed")
        else:
            self.say(f"{label}: {summary['train_seconds']:.3f} s")

    def say(self, line: str) -> None:
        if not self.quiet:
            print(line, file=sys.stderr, flush=True)

    def report(self) -> Report:
        """Write the table and the figure, from all the runs that have finished."""
        from igl_dist.scaling.figure import draw

        if rows := self._write_table():
            files.replace(self.folder.path / FIGURE, draw(rows))
        failures = [f"{_label(point)} failed: {cause}" for point, cause in self._failures.items()]
        return Report(self.folder.path, rows, failures + self._disagreements(rows))

    def _write_table(self) -> list[Row]:
        if rows := self._rows():
            files.replace(self.folder.path / TABLE, to_csv(rows))
        return rows

    def _rows(self) -> list[Row]:
        done = {point: runs for point in self.points if (runs := self.folder.summaries(point, self.repeats))}
        rows = [measured_row(point, self.mode, runs) for point, runs in done.items() if not point.projected]
        if not rows:
            return []
        waves = baseline(rows).waves
        for point, shares in done.items():
            if point.projected:
                rows.append(projected_row(point, self.mode, shares, self.fabric, waves))
        return with_speedups(rows)

    def _disagreements(self, rows: Sequence[Row]) -> list[str]:
        found = []
        for point in self.points if rows else ():
            base, runs = baseline(rows), self.folder.summaries(point, self.repeats)
            if other := {run["hardware"] for run in runs} - {base.hardware}:
                found.append(f"{_label(point)} ran on {other.pop()}, but the baseline on {base.hardware}")
            if runs and not point.projected:
                expected = base.digest if self.mode == "strong" else runs[0]["digest"]
                if stray := {run["digest"] for run in runs} - {expected}:
                    found.append(f"{point} gave the digest {stray.pop()[:12]}, not {expected[:12]}")
        return found


def _busy_cpu_ranks(rows: Sequence[Row]) -> int:
    """The most CPU ranks that one host was seen to run, each on cores of its own."""
    measured = (row for row in rows if row.kind == "measured" and row.device != "cuda" and not row.shared)
    return max((row.ranks // row.nodes for row in measured), default=1)


def _label(point: Point) -> str:
    return f"one rank's share of {point}" if point.projected else str(point)
