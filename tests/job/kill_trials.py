"""SIGKILL to a random rank at a random moment, then a resume on another rank count.

    python -m tests.job.kill_trials --trials 50

Every third trial kills the rank that is writing a checkpoint, part of the way through the file.
"""

import random
import tempfile
from collections import Counter
from pathlib import Path

import click

from igl_dist.job import train
from tests.job.processes import DATA, assert_each_step_once, igl, summary, tiny
from tests.job.processes import SETTINGS as TINY

# A pause and a checkpoint after every wave, through two fits.
SETTINGS = {"stop.sweeps": 8, "data.refit": True, "job.checkpoint_seconds": 0}
SHARDINGS = {1: ["auto"], 2: ["2x1", "1x2"], 3: ["3x1", "1x3"], 4: ["4x1", "2x2", "1x4"]}


def train_arguments(folder, *extra):
    return ["train", DATA, "--out", folder, *tiny(SETTINGS), *extra]


def uninterrupted(folder):
    return train(DATA, folder, settings=TINY | SETTINGS, quiet=True)


def moment_of_death(folder):
    metrics = folder / "metrics.jsonl"
    records = metrics.read_text() if metrics.exists() else ""
    if (folder / "summary.json").exists():
        return "after the last wave"
    if (folder / ".checkpoint.safetensors.partial").exists():
        return "inside a checkpoint write"
    if '"progress"' not in records:
        return "before the first wave"
    return "in the second fit" if '"refit"' in records else "in the first fit"


def run_trial(seed, folder, expected, most_ranks=4):
    """Returns where the kill fell. Raises if the resumed run is not the uninterrupted one."""
    choices = random.Random(seed)
    before, after = choices.sample(range(1, most_ranks + 1), 2)
    wave = max(0, choices.randrange(-expected["waves"] // 10, expected["waves"]))
    if seed % 3 == 0:
        victim, fault = 0, f"kill_in_checkpoint:{wave + 1}:{choices.random()}"
    else:
        victim, fault = choices.randrange(before), f"kill:{wave}:{choices.uniform(0, 0.01 if wave else 1)}"
    arguments = train_arguments(folder, "--shard", choices.choice(SHARDINGS[before]))
    killed = igl(victim, fault, *arguments, ranks=before, module="tests.job.faulty")
    assert killed.returncode != 0
    moment = moment_of_death(folder)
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
