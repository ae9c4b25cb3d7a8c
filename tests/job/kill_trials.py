"""SIGKILL to a random rank at a random moment, then a resume on another rank count.

    python -m tests.job.kill_trials --trials 50

Every third trial waits for a checkpoint to be half written, and kills the rank that is writing it.
"""

import random
import signal
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import click
import psutil

from tests.job.processes import DATA, assert_each_step_once, finish, igl, start, summary, tiny

# A pause and a checkpoint after every wave, through two fits.
SETTINGS = {"stop.sweeps": 8, "data.refit": True, "job.checkpoint_seconds": 0}
SHARDINGS = {1: ["auto"], 2: ["2x1", "1x2"], 3: ["3x1", "1x3"], 4: ["4x1", "2x2", "1x4"]}


def train_arguments(folder, *extra):
    return ["train", DATA, "--out", folder, *tiny(SETTINGS), *extra]


def uninterrupted(folder):
    result = igl(*train_arguments(folder))
    assert result.returncode == 0, result.stderr
    return summary(folder)


def find_ranks(job, count):
    """The job's processes, in rank order."""
    found = {0: job} if count == 1 else {}
    while len(found) < count:
        assert job.poll() is None, finish(job).stderr
        for process in job.children(recursive=True):
            with suppress(psutil.Error):
                environment = process.environ()
                if rank := environment.get("PMI_RANK") or environment.get("OMPI_COMM_WORLD_RANK"):
                    found[int(rank)] = process
        time.sleep(0.01)
    return [found[rank] for rank in range(count)]


def lines_written(folder):
    with suppress(FileNotFoundError):
        return (folder / "metrics.jsonl").read_bytes().count(b'"kind": "progress"')
    return 0


def run_trial(seed, folder, expected, most_ranks=4):
    """Returns where the kill fell. Raises if the resumed run is not the uninterrupted one."""
    choices = random.Random(seed)
    before, after = choices.sample(range(1, most_ranks + 1), 2)
    in_checkpoint = seed % 3 == 0
    wave = choices.randrange(-expected["waves"] // 10, expected["waves"] * 9 // 10)
    partial = folder / ".checkpoint.safetensors.partial"
    with start(*train_arguments(folder, "--shard", choices.choice(SHARDINGS[before])), ranks=before) as job:
        victim = find_ranks(job, before)[0 if in_checkpoint else choices.randrange(before)]
        while lines_written(folder) < wave and job.poll() is None:
            time.sleep(0.002)
        time.sleep(choices.uniform(0, 1.0 if wave <= 0 else 0.01))
        while in_checkpoint and not partial.exists() and job.poll() is None:
            pass
        with suppress(psutil.NoSuchProcess):
            victim.send_signal(signal.SIGKILL)
        finish(job)
    moment = (
        "after the last wave"
        if (folder / "summary.json").exists()
        else "inside a checkpoint write"
        if partial.exists()
        else "before the first wave"
        if not lines_written(folder)
        else "in the second fit"
        if b'"refit"' in (folder / "metrics.jsonl").read_bytes()
        else "in the first fit"
    )
    result = igl(
        *train_arguments(folder, "--resume", "--shard", choices.choice(SHARDINGS[after])), ranks=after
    )
    assert result.returncode == 0, result.stderr
    assert summary(folder)["digest"] == expected["digest"]
    assert summary(folder)["work"]["commits"] == expected["work"]["commits"]
    assert_each_step_once(folder)
    return moment


@click.command(help=__doc__)
@click.option("--trials", default=50)
def main(trials):
    with tempfile.TemporaryDirectory() as scratch:
        expected = uninterrupted(Path(scratch) / "whole")
        moments = Counter(run_trial(seed, Path(scratch) / str(seed), expected) for seed in range(trials))
    click.echo(f"{trials} trials ended in the uninterrupted digest. Kills: {dict(moments)}")


if __name__ == "__main__":
    main()
