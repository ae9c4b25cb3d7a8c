"""Runs `igl` in real processes, alone or under mpirun. IGL_TEST_MPIRUN names another launcher."""

import json
import os
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil

from igl_dist.runs.reader import read_records

ROOT = Path(__file__).parents[2]
TIMEOUT = 240

DATA = "synthetic:400x5"
SETTINGS = {
    "model.trees": 6,
    "model.depth": 2,
    "model.scale": 1,
    "search.wave": 3,
    "search.rewirings": 3,
    "search.batch": 200,
    "search.final_batch": 300,
    "search.pool_waves": 3,
    "data.refit": False,
    "stop.sweeps": 3,
    "job.device": "reference",
}


def tiny(changes=None):
    """SETTINGS as command-line arguments."""
    return [f"--set={key}={json.dumps(value)}" for key, value in (SETTINGS | (changes or {})).items()]


def mpirun():
    bundled = Path(sys.executable).with_name("mpirun")
    return shlex.split(os.environ.get("IGL_TEST_MPIRUN", "")) or [
        str(bundled) if bundled.exists() else "mpirun"
    ]


@cache
def is_open_mpi():
    version = subprocess.run([mpirun()[0], "--version"], capture_output=True, text=True).stdout
    return "open-mpi" in version


def launcher(ranks):
    flags = ["--allow-run-as-root", "--oversubscribe"] if is_open_mpi() else []
    return [*mpirun(), *(flag for flag in flags if flag not in mpirun()), "-n", str(ranks)]


@contextmanager
def start(*arguments, ranks=1, module="igl_dist", environment=None, cwd=ROOT):
    """The running job. Whatever is left of it afterwards is killed."""
    command = [*(launcher(ranks) if ranks > 1 else []), sys.executable, "-m", module, *map(str, arguments)]
    job = psutil.Popen(
        command,
        cwd=cwd,
        env=os.environ | (environment or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        yield job
    finally:
        if job.poll() is None:
            for process in [*job.children(recursive=True), job]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            job.communicate()


def finish(job, timeout=TIMEOUT):
    stdout, stderr = job.communicate(timeout=timeout)
    return subprocess.CompletedProcess(job.args, job.returncode, stdout, stderr)


def igl(*arguments, **options):
    with start(*arguments, **options) as job:
        return finish(job)


def wait_for(job, folder, kind):
    """The first record of this kind, as soon as the job has written it."""
    deadline = time.monotonic() + TIMEOUT
    while time.monotonic() < deadline:
        if (folder / "metrics.jsonl").exists() and (records := read_records(folder, kind)):
            return records[0]
        assert job.poll() is None, finish(job).stderr
        time.sleep(0.01)
    raise TimeoutError(f"no {kind} record in {folder}")


def rank_pids(job, folder):
    return [rank["pid"] for rank in wait_for(job, folder, "ranks")["ranks"]]


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def assert_each_step_once(folder):
    for kind in ("progress", "validation"):
        waves = [record["wave"] for record in read_records(folder, kind)]
        assert waves and waves == sorted(set(waves)), (kind, waves)
    assert read_records(folder, "progress")[-1]["wave"] == summary(folder)["waves"]
    for line in (folder / "metrics.jsonl").read_text().splitlines():
        json.loads(line)
