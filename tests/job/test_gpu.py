"""Real NCCL ranks. They share one GPU if there are no more."""

import json
import os
import signal

import pytest

from igl_dist.job import train
from igl_dist.runs.checkpoint import CheckpointStore
from tests.job.gpu_grids import DATA, ON_GPU, OTHER_MODELS, SMALL, data_of, jobs
from tests.job.processes import finish, igl, rank_pids, start, summary, tiny, wait_for

pytestmark = pytest.mark.gpu

ENDLESS = SMALL | ON_GPU | {"stop.sweeps": 10**6, "job.checkpoint_seconds": 0}


@pytest.mark.parametrize("ranks", [2, 4])
def test_every_grid_of_gpu_ranks_gives_the_reference_digest(tmp_path, ranks):
    with start(tmp_path, ranks=ranks, module="tests.job.gpu_grids") as job:
        forest = train(DATA, tmp_path / "forest-reference", settings=SMALL)["digest"]
        others = {
            name: train(data_of(name), tmp_path / f"{name}-reference", settings=SMALL | options)["digest"]
            for name, options in OTHER_MODELS.items()
        }
        result = finish(job)
    assert result.returncode == 0, result.stderr
    for name, options in jobs(ranks).items():
        run = summary(tmp_path / name)
        assert run["digest"] == others.get(name, forest), name
        assert (run["device"], run["transport"]) == ("cuda", options.get("job.transport", "nccl"))
    # The same messages, whether they were counted in a graph or one by one.
    in_graphs, eager = summary(tmp_path / f"{ranks}x1"), summary(tmp_path / "through-mpi")
    assert in_graphs["messages"] == eager["messages"] != []
    assert in_graphs["ranks_detail"][0]["memory_bytes"] > 0


def test_a_killed_nccl_rank_ends_the_job_and_cpu_ranks_resume_it(tmp_path):
    folder = tmp_path / "run"
    with start("train", DATA, "--out", folder, *tiny(ENDLESS), ranks=2) as job:
        wait_for(job, folder, "checkpoint")
        os.kill(rank_pids(job, folder)[1], signal.SIGKILL)
        assert finish(job).returncode not in (0, 75)
    # More sweeps than it has done waves, wherever the kill landed.
    budget = SMALL | {"stop.sweeps": CheckpointStore(folder).load(print).wave + 1}
    with start("train", DATA, "--out", folder, "--resume", *tiny(budget), ranks=3) as job:
        expected = train(DATA, tmp_path / "whole", settings=budget)["digest"]
        result = finish(job)
    assert result.returncode == 0, result.stderr
    assert summary(folder)["resumed_at_wave"] and summary(folder)["digest"] == expected


def test_the_watchdog_names_a_stopped_nccl_rank(tmp_path):
    with start("train", DATA, "--out", tmp_path, *tiny(ENDLESS | {"job.stall_seconds": 4}), ranks=2) as job:
        os.kill(rank_pids(job, tmp_path)[1], signal.SIGSTOP)
        result = finish(job)
    assert result.returncode == 1 and "no answer from rank 1" in result.stderr, result.stderr


def test_more_ranks_than_gpus_are_refused(tmp_path):
    one_gpu = {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]}
    result = igl("train", DATA, "--out", tmp_path / "run", ranks=2, environment=one_gpu)
    assert result.returncode == 2 and result.stderr.count("more ranks than GPUs") == 1
    assert not (tmp_path / "run").exists()


def test_the_doctor_sums_through_nccl():
    result = igl("doctor", "--json", "--share-gpu", ranks=2)
    assert result.returncode == 0, result.stdout + result.stderr
    report = json.loads(result.stdout)
    assert "NCCL" in report["versions"] and all(rank["pci"] for rank in report["ranks"])
    assert any("through nccl" in check["detail"] for check in report["checks"])
