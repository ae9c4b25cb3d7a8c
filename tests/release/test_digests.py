"""Each family under each evaluator still trains the recorded model, on every device and on several ranks.

A digest may change only with ALGORITHM_VERSION; record.py says what to do then. Where Hypothesis is not
installed, run this file with `pytest --noconftest`.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.release.digest_cases import CASES, train_case

ROOT = Path(__file__).parents[2]
# Only a hang may reach this, even while kernels compile. pytest's own limit is 600.
TIMEOUT = 540


def mpirun():
    program = shutil.which("mpirun", path=Path(sys.executable).parent) or "mpirun"
    version = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    return [program, *(["--allow-run-as-root", "--oversubscribe"] if "open-mpi" in version else [])]


def train_on_two_ranks(names, out, job):
    """The summaries, by name."""
    program = [sys.executable, "-m", "tests.release.digest_cases", str(out), json.dumps(job), *names]
    with subprocess.Popen(
        [*mpirun(), "-n", "2", *program],
        cwd=ROOT,
        env=os.environ,  # Without what an MPI that this process has started has added to the real one.
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as launcher:
        try:
            output = launcher.communicate(timeout=TIMEOUT)[0]
        finally:
            launcher.terminate()  # Unlike a kill, this reaches the ranks.
    assert launcher.returncode == 0, output
    return {name: json.loads((out / name / "summary.json").read_text()) for name in names}


def facts(summary):
    return summary["digest"], summary["device"], summary["transport"], summary["shard"]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("device", ["reference", "cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_one_rank_trains_the_recorded_model(device, name, tmp_path):
    summary = train_case(name, tmp_path, {"job.device": device})
    assert (summary["digest"], summary["device"]) == (CASES[name]["digest"], device)


def test_two_mpi_ranks_train_the_recorded_model(tmp_path):
    name, job = "forest-classes", {"job.device": "cpu", "job.shard": "samples", "job.threads": 1}
    summary = train_on_two_ranks([name], tmp_path, job)[name]
    assert facts(summary) == (CASES[name]["digest"], "cpu", "mpi", "2x1")


@pytest.mark.gpu
@pytest.mark.parametrize(("shard", "grid"), [("samples", "2x1"), ("candidates", "1x2")])
def test_two_nccl_ranks_train_the_recorded_models(shard, grid, tmp_path):
    job = {"job.device": "cuda", "job.share_gpu": True, "job.shard": shard}
    found = {name: facts(summary) for name, summary in train_on_two_ranks(CASES, tmp_path, job).items()}
    assert found == {name: (case["digest"], "cuda", "nccl", grid) for name, case in CASES.items()}
