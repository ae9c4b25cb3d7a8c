"""`igl launch` against a real Slurm."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from igl_dist.runs.reader import read_records
from tests.job.processes import DATA, ROOT, assert_each_step_once, summary, tiny, wait_until
from tests.launch.jobs import AWKWARD, IGL, single_rank_digest, write_cluster
from tests.launch.slurm import NAP_SECONDS, running_slurm

ENDED = ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT")

# Stands in for Python, and runs `igl` with ranks that stand in mid-training until Slurm signals them.
HOLDING_PYTHON = f"""#!/bin/bash
while [[ $1 != train ]]; do shift; done
export PYTHONPATH={shlex.quote(str(ROOT))}${{PYTHONPATH:+:$PYTHONPATH}}
exec {shlex.quote(sys.executable)} -m tests.job.faulty all await_signal "$@"
"""


@pytest.fixture(scope="module")
def slurm():
    with running_slurm() as running:
        yield running


def launch(slurm, folder, *arguments, check=True, python=sys.executable, **options):
    cluster = write_cluster(
        folder,
        launcher="slurm",
        hosts={"ranks": 2},
        job={"stall_seconds": 600, "device": "reference"},
        environment={"python": str(python)},
        slurm={"time": "01:00:00", "warning_seconds": 20 * 60, **options},
    )
    return slurm.run(*IGL, "launch", cluster, *arguments, cwd=folder, check=check)


def submit_and_hold(slurm, folder, run):
    """A job's id, once it has begun to train."""
    python = folder / "python"
    python.write_text(HOLDING_PYTHON)
    python.chmod(0o755)
    job = launch(slurm, folder, "--", "train", DATA, "--out", run, *tiny(), python=python).stdout.split()[-1]

    def is_training():
        assert slurm.field(job, "State") not in ENDED, log_of(folder, job)
        return (folder / run / "metrics.jsonl").exists() and read_records(folder / run, "progress")

    wait_until(is_training, "training has begun", NAP_SECONDS)
    return job


def log_of(folder, job):
    return (folder / f"igl-{job}.log").read_text()


def test_a_job_is_warned_of_its_time_limit_requeued_and_finished(slurm, tmp_path):
    job = submit_and_hold(slurm, tmp_path, AWKWARD)
    # The limit now lies within the warning's 20 minutes. Slurm looks at limits every 30 seconds.
    slurm.run("scontrol", "update", f"JobId={job}", "TimeLimit=20")
    slurm.wait_for_state(job, "PENDING", *ENDED)
    assert slurm.field(job, "State") == "PENDING", log_of(tmp_path, job)
    # Shorten the two-minute rest. A restart within the second of the requeue would get a revoked credential.
    slurm.run("scontrol", "update", f"JobId={job}", "TimeLimit=60", "StartTime=now+5")
    slurm.wait_for_state(job, *ENDED)

    run = tmp_path / AWKWARD
    assert (slurm.field(job, "State"), slurm.field(job, "RestartCnt")) == ("COMPLETED", "1"), log_of(
        tmp_path, job
    )
    assert "Stopped by a signal" in log_of(tmp_path, job)
    result = summary(run)
    assert 0 < result["resumed_at_wave"] < result["waves"]
    assert (result["ranks"], result["digest"]) == (2, single_rank_digest())
    assert_each_step_once(run)
    assert not (tmp_path / "ran").exists()


def test_a_cancelled_job_checkpoints_and_stays_cancelled(slurm, tmp_path):
    job = submit_and_hold(slurm, tmp_path, "run")
    slurm.run("scancel", job)
    slurm.wait_for_state(job, "PENDING", *ENDED)
    assert (slurm.field(job, "State"), slurm.field(job, "RestartCnt")) == ("CANCELLED", "0")
    assert read_records(tmp_path / "run", "checkpoint"), log_of(tmp_path, job)
    assert summary(tmp_path / "run")["stop_reason"] == "signal"


def test_the_foreground_waits_and_passes_the_output_on(slurm, tmp_path):
    report = json.loads(launch(slurm, tmp_path, "--foreground", "--", "doctor", "--json").stdout)
    assert report["ok"] and len(report["ranks"]) == 2


def test_slurms_refusal_is_reported(slurm, tmp_path):
    refused = launch(slurm, tmp_path, "--", "doctor", partition="absent", check=False)
    assert refused.returncode == 1
    assert "partition" in refused.stderr and "Traceback" not in refused.stderr


def test_each_task_of_an_array_has_its_own_seed_and_run_folder(slurm, tmp_path):
    arguments = ["--", "train", DATA, "--out", AWKWARD, *tiny()]
    job = launch(slurm, tmp_path, *arguments, options=["--array=0-1"]).stdout.split()[-1]
    wait_until(lambda: set(slurm.field(job, "State").split()) <= {*ENDED}, "the array has ended", NAP_SECONDS)
    first, second = (summary(tmp_path / AWKWARD / task)["digest"] for task in "01")
    assert first == single_rank_digest() != second


@pytest.mark.parametrize("plugin", ["none", "pmi2"])
def test_an_interactive_shell_is_no_rank_but_can_start_some(slurm, tmp_path, plugin):
    size = "from igl_dist.parallel.joining import join_world; print(f'size={join_world().size}')"
    python, mpirun = shlex.join([sys.executable, "-c", size]), Path(sys.executable).with_name("mpirun")
    starters = ["", f"{mpirun} -launcher fork -n 2", "srun --overlap --mpi=pmi2 -n 2"]
    typed = "[[ -t 0 ]] || exit 0; " + "; ".join(f"{starter} {python}" for starter in starters) + "; true"
    shell = shlex.join(["srun", "-n", "3", f"--mpi={plugin}", "--pty", "bash", "-c", typed])
    printed = slurm.run("script", "-qec", shell, tmp_path / "typescript", stdin=subprocess.DEVNULL).stdout
    assert re.findall(r"size=(\d)", printed) == ["1", "2", "2", "2", "2"], printed
