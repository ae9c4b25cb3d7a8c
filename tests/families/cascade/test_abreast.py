"""Cascades that are grown abreast: one model on every backend and grid, and no wave that raises the loss."""

from functools import cache

import numpy as np
import pytest

from igl_dist.families import auto_grid, open_trainer
from igl_dist.parallel.ranks import Grid
from igl_dist.parallel.world import World
from igl_dist.scaling.share import time_rank
from igl_dist.search.batch.reference import ReferenceBatch
from igl_dist.search.loss.reference import sample_losses
from tests.families.cascade.test_search import case, outcome
from tests.parallel.test_messages import messages
from tests.parallel.thread_ranks import on_grid
from tests.support import make_backend, train


def abreast(shard=(0, 1)):
    """Two waves of four cascades, and one of two. So little caution makes a wave's last ones overshoot."""
    problem, config = case("classes", shard)
    config = config.changed("cascade", abreast=4, levels=3, inputs=9, caution=1)
    return problem, config.changed("model", trees=10).changed("loss", strength=0.1)


@cache
def alone():
    return outcome(*train(*abreast()))


@pytest.mark.parametrize(("backend", "grid"), [("reference", (2, 3)), ("cpu", (1, 5)), ("emulated", (1, 2))])
def test_every_backend_and_grid_gives_one_model(backend, grid):
    def run(device, ranks):
        trainer = open_trainer(*abreast((ranks.grid.sample_shard, grid[0])), device, ranks)
        return outcome(trainer, list(trainer.run())[-1])

    assert on_grid(*grid, lambda: make_backend(backend), run) == [alone()] * grid[0] * grid[1]


@pytest.mark.gpu
def test_a_gpu_gives_the_reference_model():
    assert outcome(*train(*abreast(), "cuda")) == alone()


def test_only_the_prefix_that_lowers_the_loss_most_is_kept():
    problem, config = abreast()
    waves = open_trainer(problem, config, make_backend("reference")).waves
    batch, levels = waves.workspace.batch, problem.channels.levels(problem.train.measurements)
    for wave in range(4):
        before = waves.network(waves.state()).scores(levels).T
        waves.run(wave)
        after, drawn = waves.network(waves.state()).scores(levels).T, batch.drawn
        np.testing.assert_array_equal(batch.pool.scores + waves.workspace.bias[:, None], after)
        if wave >= 3:  # A second sweep moves the tips again.
            assert (after != before).any()
            break
        moved = batch.scores[:, drawn] + (after - before)[:, batch.bins >= batch.lowest_bin]
        old, new = (
            sample_losses(batch.loss, each, batch.targets[drawn]) for each in (batch.scores[:, drawn], moved)
        )
        assert (new - old) @ batch.weights[drawn] == waves.search._changes[: 10 - 4 * wave].min() < 0
    work = train(problem, config.changed("stop", sweeps=1))[1].work
    assert 3 < work.commits < work.proposals == 10


def test_a_resumed_run_gives_the_same_model():
    problem, config = abreast()
    state = train(problem, config.changed("stop", waves=1))[0].state()
    assert train(problem, config, state=state)[1].digest == alone()[1]


def test_candidate_shards_make_three_calls_and_auto_takes_them():
    problem, config = abreast()
    assert [calls.total() for calls in messages(config, (1, 4), make=lambda shard: problem)] == [3, 3]
    assert auto_grid(problem, config, 4, "cuda", 1) == (1, 4)


def test_a_share_is_timed_on_the_scores_of_the_whole_job(monkeypatch):
    problem, config = abreast()
    losses, rate = [], ReferenceBatch.rate

    def noting(batch, bias):
        rate(batch, bias)
        losses.append(int(batch.histogram[-1]))

    monkeypatch.setattr(ReferenceBatch, "rate", noting)
    monkeypatch.setattr("igl_dist.scaling.lone_rank.MAX_RESULTS_BYTES", 0)  # These scores are so few.
    config = config.changed("stop", sweeps=1)
    timed = time_rank(problem, config, make_backend("reference"), Grid(1, 2, 1), 1, "auto", World())
    assert losses[-4::2] == losses[-3::2] == losses[2:4] and losses[3] < losses[1]
    assert [message["calls"] for message in timed["messages"]] == [3, 3, 3] and timed["wait_seconds"] > 0
