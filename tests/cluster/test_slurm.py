"""`igl launch` against a real Slurm."""

import json
import os
import signal

import pytest

from igl_dist.runs.reader import read_records
from tests.cluster.jobs import AWKWARD, IGL, single_rank_digest, write_cluster
from tests.cluster.slurm import running_slurm, wait_until
from tests.job.processes import DATA, assert_each_step_once, summary, tiny

SWEEPS = 60
ENDED = ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT")


@pytest.fixture(scope="module")
def slurm():
    with running_slurm() as running:
        yield running


def launch(slurm, folder, *arguments, check=True, **options):
    cluster = write_cluster(
        folder,
        launcher="slurm",
        hosts={"ranks": 2},
        job={"stall_seconds": 300, "device": "reference"},
        slurm={"time": "00:20:00", **options},
    )
    return slurm.run(*IGL, "launch", cluster, *arguments, cwd=folder, check=check)


def submit_and_freeze(slurm, folder, run, sweeps):
    """A job's id. Its ranks stand still in mid-training until the SIGCONT that precedes Slurm's signals."""
    submitted = launch(slurm, folder, "--", "train", DATA, "--out", run, *tiny({"stop.sweeps": sweeps}))
    job = submitted.stdout.split()[-1]

    def ranks_records():
        assert slurm.field(job, "State") not in ENDED, log_of(folder, job)
        return (folder / run / "metrics.jsonl").exists() and read_records(folder / run, "ranks")

    for rank in wait_until(ranks_records, "training has begun")[0]["ranks"]:
        os.kill(rank["pid"], signal.SIGSTOP)
    return job


def log_of(folder, job):
    return (folder / f"igl-{job}.log").read_text()


def test_a_job_is_warned_of_its_time_limit_requeued_and_finished(slurm, tmp_path):
    job = submit_and_freeze(slurm, tmp_path, AWKWARD, SWEEPS)
    # The limit now lies within the warning's 120 seconds. Slurm looks at limits every 30.
    slurm.run("scontrol", "update", f"JobId={job}", "TimeLimit=2")
    wait_until(lambda: slurm.field(job, "State") in ("PENDING", *ENDED), "the job has left its node")
    assert slurm.field(job, "State") == "PENDING", log_of(tmp_path, job)
    # Shorten the two-minute rest. A restart within the second of the requeue would get a revoked credential.
    slurm.run("scontrol", "update", f"JobId={job}", "TimeLimit=20", "StartTime=now+5")
    wait_until(lambda: slurm.field(job, "State") in ENDED, "the job has ended")

    run = tmp_path / AWKWARD
    assert (slurm.field(job, "State"), slurm.field(job, "RestartCnt")) == ("COMPLETED", "1"), log_of(
        tmp_path, job
    )
    assert "Stopped by a signal" in log_of(tmp_path, job)
    result = summary(run)
    assert 0 < result["resumed_at_wave"] < result["waves"]
    assert (result["ranks"], result["digest"]) == (2, single_rank_digest(SWEEPS))
    assert_each_step_once(run)
    assert not (tmp_path / "ran").exists()


def test_a_cancelled_job_checkpoints_and_stays_cancelled(slurm, tmp_path):
    job = submit_and_freeze(slurm, tmp_path, "run", 100_000)
    slurm.run("scancel", job)
    wait_until(lambda: slurm.field(job, "State") in ("PENDING", *ENDED), "the job has left its node")
    assert (slurm.field(job, "State"), slurm.field(job, "RestartCnt")) == ("CANCELLED", "0")
    assert (tmp_path / "run" / "checkpoint.safetensors").exists(), log_of(tmp_path, job)


def test_the_foreground_waits_and_passes_the_output_on(slurm, tmp_path):
    report = json.loads(launch(slurm, tmp_path, "--foreground", "--", "doctor", "--json").stdout)
    assert report["ok"] and len(report["ranks"]) == 2


def test_slurms_refusal_is_reported(slurm, tmp_path):
    refused = launch(slurm, tmp_path, "--", "doctor", partition="absent", check=False)
    assert refused.returncode == 1
    assert "partition" in refused.stderr and "Traceback" not in refused.stderr
