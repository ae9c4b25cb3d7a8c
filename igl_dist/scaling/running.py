"""Starts a study's runs, one at a time, through the launcher."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from igl_dist.config.job import JobOptions
from igl_dist.errors import JobError
from igl_dist.runs import files
from igl_dist.scaling.folder import Summary, finished, summary_file
from igl_dist.scaling.points import Workload
from igl_dist.settings.loading import to_toml
from igl_launch import Cluster
from igl_launch.program import make_program, python_module
from igl_launch.starting import run_on_ranks

MAX_CAUSE_LENGTH = 400


@dataclass(frozen=True)
class Runner:
    cluster: Cluster
    job: JobOptions
    test: str | None
    valid: str | None

    def measure(self, workload: Workload, ranks: int, run: Path) -> Summary:
        """Train on real ranks. Raises JobError if that fails."""
        sources = {"test": self.test, "valid": self.valid}
        options = {"out": run, "config": _start_afresh(workload, run), **sources}
        arguments = ["train", *(f"--{name}={value}" for name, value in options.items() if value is not None)]
        arguments += ["--", workload.data]
        cluster = self._cluster_for(workload)
        words = make_program(cluster, arguments, ranks).words
        return _attempt(run, lambda log: run_on_ranks(cluster, words, ranks, log))

    def time_share(
        self, workload: Workload, ranks: int, run: Path, waves: int, hosts: int, copies: int = 1
    ) -> Summary:
        """Run one rank's share on each of `copies` ranks. Raises JobError if that fails."""
        cluster = self._cluster_for(workload)
        request = {
            "data": workload.data,
            "valid": self.valid,
            "config": str(_start_afresh(workload, run)),
            "job": cluster.job.model_dump(),
            "ranks": ranks,
            "waves": waves,
            "hosts": hosts,
            "out": str(summary_file(run)),
        }
        run.mkdir()
        (run / "request.json").write_bytes(files.to_json(request, indent=2))
        words = [*python_module(self.cluster, "igl_dist.scaling.share"), str(run / "request.json")]
        return _attempt(run, lambda log: run_on_ranks(cluster, words, copies, log))

    def _cluster_for(self, workload: Workload) -> Cluster:
        return self.cluster.model_copy(update={"job": self.job.model_copy(update={"shard": workload.shard})})


def _start_afresh(workload: Workload, run: Path) -> Path:
    """Returns the run's config file. A run that was cut short starts again, so that its time is whole."""
    if run.exists():
        shutil.rmtree(run)
    run.parent.mkdir(exist_ok=True)
    config = run.with_suffix(".toml")
    config.write_text(to_toml(workload.config), encoding="utf-8")
    return config


def _attempt(run: Path, start: Callable[[IO[bytes]], int]) -> Summary:
    log = run.with_suffix(".log")
    with log.open("wb") as file:
        status = start(file)
    if status == 0 and (summary := finished(run)):
        return summary
    summary_file(run).unlink(missing_ok=True)
    lines = log.read_text(errors="replace").splitlines()
    cause = next((line.removeprefix("Error: ") for line in lines if line.startswith("Error: ")), None)
    raise JobError(f"{(cause or f'exit status {status}')[:MAX_CAUSE_LENGTH]} (see {log})")
