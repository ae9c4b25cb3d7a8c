"""Real jobs under mpirun that fail, stall, or are signalled."""

import json
import os
import signal

import pytest

from igl_dist.job import train
from igl_dist.runs.reader import read_records
from tests.job import kill_trials
from tests.job.processes import (
    DATA,
    SETTINGS,
    assert_each_step_once,
    finish,
    igl,
    is_open_mpi,
    rank_pids,
    start,
    summary,
    tiny,
)

# With no checkpoint but the first, however long it runs.
ENDLESS = {"stop.sweeps": 10**6, "job.checkpoint_seconds": 10**6}
# Half of it is the time that a live rank has to answer in, which must be ample on a loaded machine.
SHORT_DEADLINE = {"job.stall_seconds": 6}


def faulty(fault, folder, changes=None):
    return igl(1, fault, "train", DATA, "--out", folder, *tiny(changes), ranks=2, module="tests.job.faulty")


def heartbeat(folder):
    return json.loads((folder / "heartbeat.json").read_text())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.npz"], "missing.npz"),
        ([DATA, "--shard", "2x2"], "--shard 2x2 needs 4 ranks"),
        ([DATA, "--swepes", "2"], "No such option"),
    ],
)
def test_bad_input_is_reported_once(tmp_path, arguments, message):
    result = igl("train", *tiny(), *arguments, "--out", tmp_path / "run", ranks=3)
    assert result.returncode == 2
    assert result.stderr.count("Error") == 1 and message in result.stderr
    assert "Traceback" not in result.stderr and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("fault", "message"), [("bad_shard", "row 7 is not a number"), ("other_data", "differs from rank 0's")]
)
def test_bad_input_on_one_rank_names_it(tmp_path, fault, message):
    result = faulty(fault, tmp_path / "run")
    assert result.returncode == 2
    assert result.stderr.count(message) == 1 and "rank 1 on" in result.stderr
    assert not (tmp_path / "run").exists()


def test_a_crash_on_one_rank_ends_the_job_with_its_message(tmp_path):
    result = faulty("crash", tmp_path)
    assert result.returncode == 1
    assert "rank 1 on" in result.stderr and "ZeroDivisionError" in result.stderr


def test_diverged_digests_end_the_job(tmp_path):
    result = faulty("diverge", tmp_path)
    assert result.returncode == 1 and result.stderr.count("Error") == 1
    assert "differs from rank 0's" in result.stderr
    assert heartbeat(tmp_path)["state"] == "failed" and not (tmp_path / "summary.json").exists()


def test_the_watchdog_names_a_stalled_rank(tmp_path):
    result = faulty("stall", tmp_path, SHORT_DEADLINE)
    assert result.returncode == 1 and result.stderr.count("watchdog") == 1
    assert "rank 1 on" in result.stderr and "while training, at faulty.py" in result.stderr
    assert "watchdog" in heartbeat(tmp_path)["error"]


def test_the_watchdog_waits_for_a_rank_that_reads_slowly(tmp_path):
    """For longer than the roll call takes, which is one and a half deadlines."""
    result = faulty("slow_reading:7", tmp_path, {"job.stall_seconds": 4, "job.shard": "samples"})
    assert result.returncode == 0, result.stderr


def test_the_watchdog_names_a_stopped_rank(tmp_path):
    with start("train", DATA, "--out", tmp_path, *tiny(ENDLESS | SHORT_DEADLINE), ranks=3) as job:
        stopped = rank_pids(job, tmp_path)[0]
        os.kill(stopped, signal.SIGSTOP)
        result = finish(job)
    assert result.returncode == 1 and result.stderr.count("watchdog") == 1
    assert "no answer from rank 0 on" in result.stderr and f"(pid {stopped})" in result.stderr


@pytest.mark.parametrize(
    ("number", "target"), [(signal.SIGUSR1, "mpirun"), (signal.SIGINT, "mpirun"), (signal.SIGTERM, "rank 1")]
)
def test_a_signal_checkpoints_and_exits_75(tmp_path, number, target):
    if number == signal.SIGINT and is_open_mpi():
        pytest.skip("Open MPI's launcher kills the ranks on Ctrl-C")
    folder = tmp_path / "run"
    with start("train", DATA, "--out", folder, *tiny(ENDLESS), ranks=2) as job:
        pids = rank_pids(job, folder)
        os.kill(job.pid if target == "mpirun" else pids[1], number)
        result = finish(job)
    assert result.returncode == 75 and result.stderr.count("Stopped by a signal") == 1
    wave = summary(folder)["waves"]
    assert read_records(folder, "checkpoint")[-1]["wave"] == wave and heartbeat(folder)["state"] == "stopped"

    budget = SETTINGS | {"stop.sweeps": wave // 2 + 2}
    resumed = train(DATA, folder, settings=budget, resume=True)
    assert resumed["resumed_at_wave"] == wave
    assert resumed["digest"] == train(DATA, tmp_path / "whole", settings=budget)["digest"]
    assert_each_step_once(folder)


def test_a_second_job_is_refused_until_the_first_is_dead(tmp_path):
    arguments = ["train", DATA, "--out", tmp_path, "--resume"]
    with start(*arguments, *tiny(ENDLESS)) as job:
        [pid] = rank_pids(job, tmp_path)
        second = igl(*arguments, *tiny(ENDLESS))
        assert job.poll() is None
    assert second.returncode == 2 and f"another job (pid {pid}" in second.stderr
    assert heartbeat(tmp_path)["state"] == "running"
    assert train(DATA, tmp_path, settings=SETTINGS, resume=True)["stop_reason"] == "sweeps"


def test_killed_jobs_resume_to_the_uninterrupted_digest(tmp_path):
    expected = kill_trials.uninterrupted(tmp_path / "whole")
    moments = [kill_trials.run_trial(seed, tmp_path / str(seed), expected, most_ranks=3) for seed in range(3)]
    assert moments[0] == "inside a checkpoint write"


def test_a_launcher_that_starts_separate_jobs_is_refused(tmp_path):
    """As srun does without PMI: each process would take itself for rank 0."""
    slurm = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "0"}
    result = igl("train", DATA, "--out", tmp_path / "run", environment=slurm)
    assert result.returncode == 2 and "srun --mpi=pmi2" in result.stderr
    assert not (tmp_path / "run").exists()
