"""A dealt batch, and a batch of the listed channels alone, give the model of one rank."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from igl_dist.families import open_trainer
from igl_dist.search.batch.contract import Batch
from igl_dist.search.dealing.contract import ROOMS_PER_OCTAVE, SAMPLES_PER_WORD, room_for
from igl_dist.search.problem import Samples
from tests.parallel.thread_ranks import on_grid
from tests.support import make_backend, make_config, make_problem, train

WIDE, NARROW = (1, 20, 25), (1, 4, 5)
CONFIGS = {
    # A wave reads under a quarter of the channels, and its trees are in two wiring groups.
    WIDE: make_config(model={"trees": 18}, search={"wave": 18, "rewirings": 3}),
    NARROW: make_config(model={"trees": 5}),
}


def problem_of(image, edges=(0, 600), shard=0):
    """The rows are sorted by class, so that the shards' shares of a batch differ."""
    problem = make_problem(image=image, valid=0)
    rows = np.argsort(problem.train.targets, kind="stable")[edges[shard] : edges[shard + 1]]
    own = Samples(problem.train.measurements[rows], problem.train.targets[rows], edges[shard], edges[-1])
    return replace(problem, train=own)


@cache
def digest_of_all_channels(image):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Batch, "repays_listing", lambda *_: False)
        return train(problem_of(image), CONFIGS[image])[1].digest


@pytest.mark.parametrize(
    ("backend", "image", "edges", "candidate_shards"),
    [
        ("reference", NARROW, (0, 570, 570, 600), 2),  # Two ranks have no rows, and one no tree.
        ("cpu", WIDE, (0, 100, 600), 2),
        ("emulated", WIDE, (0, 33, 600), 1),
        ("emulated", NARROW, (0, 600), 2),
    ],
)
def test_a_dealt_batch_gives_the_model_of_one_rank(backend, image, edges, candidate_shards):
    def digest(device, ranks):
        ranks.exchange = "batch"
        problem = problem_of(image, edges, ranks.grid.sample_shard)
        trainer = open_trainer(problem, CONFIGS[image], device, ranks)
        assert trainer.waves.search.kernels.searched is not trainer.waves.workspace.batch
        return list(trainer.run())[-1].digest

    digests = on_grid(len(edges) - 1, candidate_shards, lambda: make_backend(backend), digest)
    assert set(digests) == {digest_of_all_channels(image)}


@pytest.mark.parametrize("backend", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_only_the_channels_that_a_wave_reads_are_gathered(backend):
    trainer, last = train(problem_of(WIDE), CONFIGS[WIDE], backend)
    batch = trainer.waves.workspace.batch
    assert 0 < batch.backend.download(batch.levels).any(axis=1).sum() < batch.pool.channels / 2
    assert last.digest == digest_of_all_channels(WIDE)


@given(st.integers(0, 1 << 22))
def test_parcels_have_little_spare_room(count):
    room = room_for(count)
    assert room % SAMPLES_PER_WORD == 0
    assert max(count, 1) <= room <= count + max(SAMPLES_PER_WORD, count // ROOMS_PER_OCTAVE)
