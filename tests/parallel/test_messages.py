"""How many calls a wave makes, one after another, and which grid `auto` takes."""

from functools import cache

import pytest

from igl_dist.families import auto_grid, family_of, open_trainer
from igl_dist.parallel.link_times import nccl_seconds
from igl_dist.parallel.ranks import Grid
from igl_dist.scaling.lone_rank import LoneRank
from tests.families.cascade.test_search import case
from tests.parallel.thread_ranks import on_grid
from tests.support import make_backend, make_config, make_problem, train

FOREST = make_config(model={"trees": 5})  # One wave grows them, and one refines them.
STEPS = 5  # of a tree of depth 2: its root, and two inputs of each of two leaves


def messages(config, grid, backend="reference", count=2, make=make_problem, exchange="tables"):
    """The calls of each of the first waves, by message."""
    device, grid = make_backend(backend), Grid(*grid, grid[0] * grid[1] - 1)
    device.use_graphs = False
    problem = make(shard=(grid.sample_shard, grid.sample_shards))
    waves = open_trainer(problem, config, device, LoneRank(grid, device, exchange=exchange)).waves
    counts = []
    for wave in range(count):
        device.reset_clock()
        waves.run(wave)
        counts.append(device.counts())
    return counts


@pytest.mark.parametrize(
    ("backend", "grid", "growing", "grown"),
    [
        ("emulated", (1, 1), 0, 0),
        ("emulated", (1, 2), 5, 5),
        ("reference", (1, 2), 5, 5),
        ("emulated", (2, 1), STEPS + 5, STEPS + 4),
        ("emulated", (2, 2), STEPS + 7, STEPS + 6),
        ("reference", (2, 1), 2 * STEPS + 5, 2 * STEPS + 4),
    ],
)
def test_the_calls_of_a_forests_wave(backend, grid, growing, grown):
    assert [calls.total() for calls in messages(FOREST, grid, backend)] == [growing, grown]


@pytest.mark.parametrize("grid", [(2, 1), (1, 2), (3, 2)])
def test_a_dealt_wave_makes_six_calls_on_every_grid(grid):
    assert [calls.total() for calls in messages(FOREST, grid, exchange="batch")] == [6, 6]


def test_the_calls_of_a_cascades_wave():
    config = case("classes")[1].changed("cascade", levels=3).changed("model", trees=1)
    make = lambda shard: case("classes", shard)[0]  # noqa: E731
    assert [calls.total() for calls in messages(config, (2, 1), make=make)] == [2 * 3 + 3, 3]


@cache
def digest_alone():
    return train(make_problem(), FOREST)[1].digest


@pytest.mark.parametrize(("backend", "grid"), [("reference", (1, 6)), ("emulated", (2, 2))])
def test_joined_winners_and_seeds_give_the_model_of_one_rank(backend, grid):
    def digest(device, ranks):
        ranks.exchange = "tables"
        problem = make_problem(shard=(ranks.grid.sample_shard, grid[0]))
        return list(open_trainer(problem, FOREST, device, ranks).run())[-1].digest

    assert set(on_grid(*grid, lambda: make_backend(backend), digest)) == {digest_alone()}


def test_a_forests_stated_traffic_is_what_it_sends(monkeypatch):
    monkeypatch.setattr("igl_dist.parallel.exchange.LEAST_SCATTERED_BYTES", 1)
    traffic = family_of(FOREST).traffic(make_problem())
    tables = {
        message: calls
        for message, calls in messages(FOREST, (2, 1), "cpu")[1].items()
        if message.kind != "allreduce"
    }
    assert sum(tables.values()) == traffic.steps
    sent = sum(message.bytes * calls for message, calls in tables.items())
    assert sent == 4 * traffic.trees * traffic.table_cells
    assert max(message.bytes for message in messages(FOREST, (1, 2))[1]) == 4 * traffic.scores * traffic.pool
    [dealt] = (call for call in messages(FOREST, (2, 1), exchange="batch")[0] if call.kind == "all-to-all")
    assert dealt.bytes == pytest.approx(traffic.dealt_bytes(2), rel=0.25)


def test_auto_weighs_a_gpus_messages_by_the_shape_and_the_hosts():
    def choice(pool, batch, hosts=1, device="cuda", wave=128, scale=3):
        search = {"wave": wave, "pool": pool, "batch": batch, "final_batch": batch, "rewirings": 55}
        model = {"trees": wave, "depth": 3, "scale": scale}
        config = make_config(model=model, search=search, augment={"noise": 1})
        problem = make_problem(rows=10, scores=10, scale=scale, image=(1, 40, 50))
        grid = auto_grid(problem, config, 8, device, hosts)
        return grid, family_of(config).traffic(problem).deals(Grid(*grid), device, 8 // hosts)

    assert choice(1 << 13, 1 << 12) == ((1, 8), False)  # A small pool's scores cost least.
    assert choice(1 << 13, 1 << 12, device="cpu")[0] == (8, 1)
    assert choice(1 << 21, 1 << 20) == ((8, 1), False)  # Tables do not grow with the batch.
    assert choice(1 << 21, 1 << 17, wave=1024, scale=7) == ((8, 1), True)
    assert [choice(1 << 21, 1 << 19, hosts, wave=256, scale=7)[1] for hosts in (1, 8)] == [True, False]


def test_nccls_model_is_near_the_published_measurements():
    """12 to 13 us in a host, 46 to 48 us across InfiniBand, and a bus bandwidth of 370 GB/s."""
    assert nccl_seconds(8, 1, 8) == pytest.approx(12.5e-6, rel=0.25)
    assert nccl_seconds(8, 8, 8) == pytest.approx(47e-6, rel=0.1)
    assert 1e9 * 2 * 7 / 8 / nccl_seconds(8, 1, 1e9) == pytest.approx(370e9, rel=0.05)
