"""The links' cost model, weak workloads, and the preset `large`."""

import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from igl_dist.backends import open_backend
from igl_dist.errors import InputError
from igl_dist.families import auto_grid, check_settings, open_trainer
from igl_dist.job.preparing.prepared import prepare
from igl_dist.parallel.ranks import Grid
from igl_dist.parallel.world import World
from igl_dist.scaling import Fabric, Link
from igl_dist.scaling.points import Point, grow, weak_sharding
from igl_dist.scaling.share import time_rank
from igl_dist.settings import WholeConfig
from igl_dist.settings.loading import gather
from tests.parallel.thread_ranks import on_grid

FABRIC = Fabric(8, Link(1, 100), Link(10, 10))
MEGABYTE = 1_000_000


@pytest.mark.parametrize(
    ("grid", "axis", "microseconds"),
    [
        ((1, 1), "world", 0),
        ((8, 1), "samples", 14 * (1 + 1.25)),
        ((16, 1), "samples", 14 * (1 + 1.25) + 2 * (10 + 50)),
        ((2, 8), "candidates", 14 * (1 + 1.25)),
        ((2, 8), "samples", 2 * (10 + 8 * 50)),  # Eight pairs share the link between the two hosts.
    ],
)
def test_an_allreduce_costs_a_ring_within_hosts_and_one_between(grid, axis, microseconds):
    assert FABRIC.allreduce_seconds(Grid(*grid), axis, MEGABYTE, "cuda") == pytest.approx(microseconds * 1e-6)


@settings(derandomize=True, max_examples=50)
@given(
    st.integers(1, 64),
    st.integers(1, 16),
    st.sampled_from(["samples", "candidates", "world"]),
    st.integers(1, 10**9),
)
def test_a_slower_link_or_a_larger_message_never_costs_less(samples, candidates, axis, size):
    grid, slower = Grid(samples, candidates), Fabric(8, Link(2, 50), Link(20, 5))
    seconds = FABRIC.allreduce_seconds(grid, axis, size, "cuda")
    assert (seconds > 0) == (grid.along(axis) > 1)
    assert FABRIC.allreduce_seconds(grid, axis, 2 * size, "cuda") >= seconds
    assert slower.allreduce_seconds(grid, axis, size, "cuda") == pytest.approx(2 * seconds)


@pytest.mark.parametrize("link", [(-1, 1), (1, 0), (float("nan"), 1), (1, float("inf"))])
def test_an_impossible_link_is_refused(link):
    with pytest.raises(InputError, match="latency"):
        Link(*link)


def test_each_axis_of_a_weak_grid_grows_its_own_work():
    base = WholeConfig()
    grown = grow("synthetic:1000x4", base, Point(6, "2x3"), False)
    assert grown.data == "synthetic:2000x4"
    search = grown.config.search
    assert (search.pool, search.batch) == (2 * base.search.pool, 2 * base.search.batch)
    assert (grown.config.model.trees, search.wave) == (3 * base.model.trees, 3 * base.search.wave)


def test_fixed_rows_can_grow_only_by_candidates():
    assert weak_sharding("table.csv", WholeConfig(), False, 2) == "candidates"
    with pytest.raises(InputError, match="synthetic or augmented"):
        grow("table.csv", WholeConfig(), Point(2, "samples"), False)


def test_large_grows_cascades_abreast_on_a_large_table_and_gives_each_gpu_one():
    prepared = prepare("synthetic:60000x3", gather("large"))
    check_settings(prepared.problem, prepared.config)
    assert prepared.config.cascade.abreast == 8
    assert auto_grid(prepared.problem, prepared.config, 8, "cuda", 1) == (1, 8)


@pytest.mark.parametrize(
    ("fabric", "ranks", "microseconds"),
    [
        (FABRIC, 8, 14 + 7 * 1.25),
        (FABRIC, 16, 14 + 7 * 0.625 + 20 + 8 * 50),  # A host's ranks send half their bytes over its link.
        (Fabric(), 64, 45 + 875_000 / 46e3),
    ],
)
def test_an_all_to_all_sends_each_byte_once(fabric, ranks, microseconds):
    message = {"axis": "world", "kind": "all-to-all", "bytes": MEGABYTE, "calls": 1}
    assert fabric.seconds(Grid(ranks), [message], "cuda") == pytest.approx(microseconds * 1e-6, rel=0.01)


def test_a_stacks_share_counts_the_messages_of_both_stages():
    stack = {"stack.trees": 4, "stack.judges": 8, "model.trees": 8, "search.wave": 4, "augment.copies": 2}
    prepared = prepare("digits", gather(None, (), stack | {"search.readout_rounds": 1}), shard=(7, 8))
    problem, config = prepared.problem, prepared.config
    timed = time_rank(problem, config, open_backend("cpu", threads=1), Grid(8, 1, 7), 1, "batch", World())
    assert sum(message["calls"] for message in timed["messages"]) == 6 * timed["waves"] == 6 * (2 + 4)
    assert auto_grid(problem, config.changed("augment", copies=64), 8, "cuda", 1) == (8, 1)


@pytest.mark.parametrize("abreast", [1, 4])
@pytest.mark.parametrize("shape", [(4, 1), (2, 2), (1, 4)])
def test_a_lone_ranks_cascades_grow_no_smaller_than_the_whole_jobs(shape, abreast):
    options = {"cascade.abreast": abreast, "cascade.gate_cost": 8, "model.trees": 4, "data.refit": False}

    def shard(grid):
        part = grid.sample_shard, grid.sample_shards
        prepared = prepare("synthetic:40000x8", gather(None, (), options), shard=part)
        return prepared.problem, prepared.config

    def count(backend, ranks):
        sizes, add_up = [], ranks.allreduce
        trainer = open_trainer(*shard(ranks.grid), backend, ranks)
        ranks.allreduce = lambda array, axis: (sizes.append(array.nbytes), add_up(array, axis))
        list(trainer.run())
        return sum(sizes)

    real = on_grid(*shape, lambda: open_backend("cpu", threads=1), count)[-1]
    last = Grid(*shape, 3)
    timed = time_rank(*shard(last), open_backend("cpu", threads=1), last, 1, "auto", World())
    assert 0.9 * real < sum(each["calls"] * each["bytes"] for each in timed["messages"]) < 2 * real


def test_a_sample_shard_holds_only_its_share_of_synthetic_data():
    def held_bytes(shards):
        tracemalloc.start()
        try:
            prepared = prepare("synthetic:200000x16", {}, shard=(shards - 1, shards))
            return tracemalloc.get_traced_memory()[0], prepared
        finally:
            tracemalloc.stop()

    prepare("synthetic:100x16", {})  # Imports must not count.
    assert held_bytes(8)[0] < held_bytes(1)[0] / 4
