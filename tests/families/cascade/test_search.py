"""Cascades: every backend and sharding gives one model, and that model is the one that was trained."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from igl_dist.families import open_trainer
from igl_dist.model.channels import ChannelMap
from igl_dist.model.encoders import ramp_levels
from igl_dist.search.loss.reference import sample_losses
from tests.parallel.thread_ranks import on_grid
from tests.support import FAST_BACKENDS, make_backend, make_config, make_problem, network_digest, train

MODEL = {"topology": "cascade", "trees": 5, "scale": 1, "shift": 0, "max_readout": 70}
CASES = {
    "classes": (3, {}),
    "two classes, few inputs": (2, {"cascade": {"inputs": 5, "bins": 2, "share": 1.0, "support": 0}}),
    "many classes, narrow": (35, {"cascade": {"width": 5, "bins": 7, "support": 0.05, "gate_cost": 0}}),
    "squared": (1, {"loss": {"objective": "squared"}, "search": {"pool": 300, "pool_waves": 2}}),
    "absolute": (1, {"loss": {"objective": "absolute"}, "search": {"min_gain": 1e-4}}),
    "errors, weighted": (3, {"loss": {"objective": "errors", "margin": 0, "class_weights": [1, 5, 9]}}),
    "wide": (3, {"cascade": {"width": 512, "levels": 11, "support": 0, "gate_cost": 0, "move_cost": 0}}),
}


def case(name, shard=(0, 1), rows=600):
    """Inputs have 1 to 127 thresholds, and some are mostly 0."""
    scores, sections = CASES[name]
    problem = make_problem(rows=rows, scores=scores, shard=shard)
    pairs = [(source, ramp) for source in range(20) for ramp in range(1, 2 << source % 7) if source or ramp]
    pairs = [(source, 7 if source == 7 else ramp) for source, ramp in pairs]
    sources, ramps = np.array(pairs, np.int32).T
    tables = np.stack([ramp_levels(ramp, 1) for ramp in range(1, 128)])
    problem = replace(problem, channels=ChannelMap(sources, ramps - 1, tables), image=None)
    shared = {"model": MODEL, "loss": {"strength": 0.02}, "cascade": {"caution": 3, "gate_cost": 0.2}}
    merged = {key: shared.get(key, {}) | sections.get(key, {}) for key in {*shared, *sections}}
    return problem, make_config(**merged)


def outcome(trainer, last):
    # The gain is summed in floats at each pause, and the clock decides where those fall.
    work = replace(last.work, gain=round(last.work.gain, 9))
    return network_digest(trainer.result().network), last.digest, work, last.validation


@cache
def reference(name):
    return train(*case(name))


@pytest.mark.parametrize("backend", FAST_BACKENDS)
@pytest.mark.parametrize("name", CASES)
def test_a_backend_gives_the_reference_result(name, backend):
    expected = reference(name)
    assert expected[1].work.commits > 10
    assert outcome(*train(*case(name), backend)) == outcome(*expected)


@pytest.mark.parametrize("backend", ["reference", "cpu", "emulated"])
@pytest.mark.parametrize("grid", [(2, 1), (1, 3), (2, 2)])
def test_every_grid_gives_the_model_of_one_rank(grid, backend):
    def digest(device, ranks):
        problem, config = case("classes", (ranks.grid.sample_shard, grid[0]))
        return list(open_trainer(problem, config, device, ranks).run())[-1].digest

    assert set(on_grid(*grid, lambda: make_backend(backend), digest)) == {reference("classes")[1].digest}


@pytest.mark.parametrize("backend", ["reference", *FAST_BACKENDS])
@pytest.mark.parametrize("rows", [1, 31, 32, 33])
def test_tiny_data_trains(rows, backend):
    assert (
        train(*case("wide", rows=rows), backend)[1].digest == train(*case("wide", rows=rows), "cpu")[1].digest
    )


@pytest.mark.parametrize("name", ["classes", "two classes, few inputs", "absolute", "wide"])
def test_each_wave_lowers_its_batchs_loss_and_the_gates_give_the_pools_scores(name):
    problem, config = case(name)
    waves = open_trainer(problem, config, make_backend("reference")).waves
    batch, levels = waves.workspace.batch, problem.channels.levels(problem.train.measurements)
    gains = []
    for wave in range(10):
        before = waves.network(waves.state()).scores(levels).T
        waves.run(wave)
        after = waves.network(waves.state()).scores(levels).T
        np.testing.assert_array_equal(batch.pool.scores + waves.workspace.bias[:, None], after)

        drawn = np.flatnonzero(batch.bins >= batch.settle()[0])
        scores, targets = batch.scores[:, batch.drawn], batch.targets[batch.drawn]
        losses = [
            sample_losses(batch.loss, scores + moves, targets) for moves in (0, (after - before)[:, drawn])
        ]
        gains.append((losses[0] - losses[1]) @ batch.weights[batch.drawn])
    assert min(gains) >= 0 and min(gains[:5]) > 0 and max(gains[5:]) > 0


@pytest.mark.parametrize("backend", FAST_BACKENDS)
@pytest.mark.parametrize("waves", [3, 7])
def test_a_resumed_run_ends_as_an_unbroken_one(waves, backend):
    problem, config = case("classes")
    stopped, _ = train(problem, config.changed("stop", waves=waves), backend)
    assert train(problem, config, backend, state=stopped.state())[1].digest == reference("classes")[1].digest
