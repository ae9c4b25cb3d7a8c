"""The transports and the world, in real processes."""

import re
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest

from igl_dist.backends import open_backend
from igl_dist.backends.base import Backend
from igl_dist.doctor.links import time_links
from igl_dist.doctor.report import Diagnosis
from igl_dist.errors import InputError, JobError
from igl_dist.job import train
from igl_dist.parallel.joining import join_world
from igl_dist.parallel.ranks import Grid, Message, share
from igl_dist.parallel.transport import probe
from igl_dist.scaling import Fabric
from tests.job.processes import DATA, SETTINGS, TIMEOUT

pytestmark = pytest.mark.mpi


@pytest.fixture
def world(monkeypatch):
    # A loaded machine may bring the ranks to a common failure seconds apart.
    monkeypatch.setattr("igl_dist.parallel.mpi_world.AGREEMENT_SECONDS", TIMEOUT / 2)
    return join_world()


def mpi_ranks(world, backend, samples=None):
    from igl_dist.parallel.mpi_ranks import MpiRanks

    samples = samples or world.size
    return MpiRanks(world, Grid(samples, world.size // samples, world.rank), backend)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_sums_cover_just_their_axis(world, dtype):
    ranks = mpi_ranks(world, open_backend("reference"), samples=2 if world.size == 4 else 1)
    for axis in ("samples", "candidates", "world"):
        values = np.full((2, 3), 1 << world.rank, dtype)
        on_host = ranks.host_sum(values[0].astype(np.int64), axis)
        ranks.allreduce(values, axis)
        assert {*values.flat, *on_host} == {sum(1 << rank for rank in ranks.grid.peers(axis))}
    ranks.close()


def test_waiting_is_charged_to_the_early_ranks_and_bytes_are_counted(world, monkeypatch):
    backend = open_backend("reference")
    ranks = mpi_ranks(world, backend)
    # Rank 0 comes last to the first sum, and first to the second.
    clock = iter([0, 3, 10, 15] if world.rank else [2, 3, 6, 15])
    monkeypatch.setattr("igl_dist.parallel.mpi_ranks.time", SimpleNamespace(perf_counter=clock.__next__))
    ranks.allreduce(np.zeros(5, np.int32), "world")
    ranks.allreduce(np.zeros(5, np.int32), "world")
    ranks.allreduce(np.zeros(7, np.int32), "candidates")
    for _ in range(2):
        ranks.settle_waits()
        assert ranks.wait_seconds == (2 if world.rank else 4)
    assert backend.counts() == {Message("world", 20): 2}


@pytest.mark.parametrize("rows", [1, 7])
def test_a_reduce_scatter_sums_each_ranks_own_rows(world, rows):
    ranks = mpi_ranks(world, open_backend("reference"))
    pattern = np.arange(rows * 6, dtype=np.int32).reshape(rows, 2, 3)
    values, own = pattern << world.rank, list(share(rows, world.rank, world.size))
    ranks.reduce_scatter(values, "samples")
    np.testing.assert_array_equal(values[own], pattern[own] * ((1 << world.size) - 1))


def test_each_rank_gets_its_row_from_every_rank(world):
    backend, everyone = open_backend("reference"), np.arange(world.size, dtype=np.int32)[:, None]
    sent, received = np.tile(10 * world.rank + everyone, 3), np.zeros((world.size, 3), np.int32)
    mpi_ranks(world, backend).all_to_all(sent, received)
    np.testing.assert_array_equal(received, np.tile(10 * everyone + world.rank, 3))
    assert backend.counts() == {Message("world", sent.nbytes, "all-to-all"): 1}


def test_the_doctors_timings_serve_a_projection(world, monkeypatch, tmp_path):
    monkeypatch.setattr("igl_dist.doctor.links.SIZES", (8, 4096))
    monkeypatch.setattr("igl_dist.doctor.links.MOST_CALLS", 2)
    backend = open_backend("reference")
    [timed] = time_links(world, mpi_ranks(world, backend), backend)
    (tmp_path / "doctor.json").write_text(Diagnosis(links=[timed]).as_json())
    fabric = Fabric.from_doctor(tmp_path / "doctor.json")
    assert fabric.allreduce_seconds(Grid(world.size), "world", 4096, "cpu") == pytest.approx(
        timed["seconds"][1]
    )


class DeviceOnly(Backend):
    """Its arrays have no buffer, like CuPy's, which crash MPI."""

    def upload(self, values):
        return SimpleNamespace(hidden=values.copy(), size=values.size, nbytes=values.nbytes)

    def download(self, array):
        return array.hidden.copy()

    def write(self, array, values):
        array.hidden[...] = values


def test_mpi_gets_host_buffers_only(world):
    backend = DeviceOnly("cuda", "a stand-in")
    ranks = mpi_ranks(world, backend)
    assert probe(ranks, backend).large_seconds > 0
    assert not ranks.capturable and backend.use_graphs is False


def test_the_probe_notices_a_wrong_sum(world):
    backend = open_backend("reference")
    ranks = mpi_ranks(world, backend)
    ranks.allreduce = lambda array, axis: None
    with pytest.raises(JobError, match="wrong sum"), world.guarded():
        probe(ranks, backend)


def test_a_slow_link_is_reported_at_the_start_with_hints(world, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr("igl_dist.job.SLOW_PROBE_SECONDS", 0.0)
    monkeypatch.setattr("igl_dist.parallel.placement.fair_share", lambda *arguments: 1.0)
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=64 << 20))
    train(DATA, tmp_path, settings=SETTINGS | {"stop.waves": 1})
    warning = re.search(
        r"an allreduce of 1 MB took .*interface.*/dev/shm has only 64 MB", capsys.readouterr().err
    )
    assert bool(warning) == (world.rank == 0)


def nccl_ranks(world, monkeypatch, get_unique_id=bytes):
    """With a stand-in for NCCL that, like NCCL, returns before anything is summed."""
    from igl_dist.parallel.nccl_ranks import NcclRanks

    nccl = SimpleNamespace(
        available=True, NCCL_INT32=2, NCCL_INT64=4, NCCL_SUM=0, get_unique_id=get_unique_id
    )
    nccl.NcclCommunicator = lambda *arguments: SimpleNamespace(allReduce=lambda *arguments: None)
    monkeypatch.setitem(sys.modules, "cupy.cuda", SimpleNamespace(nccl=nccl))
    backend = Backend("cuda", "a stand-in")
    backend.stream = SimpleNamespace(ptr=0)
    return NcclRanks(world, Grid(world.size, 1, world.rank), backend, shared_gpus=False)


def test_a_failure_to_make_the_nccl_id_reaches_every_rank(world, monkeypatch):
    def get_unique_id():
        raise OSError("no usable interface")

    with pytest.raises(JobError, match=r"rank 0 on .*: no usable interface"):
        nccl_ranks(world, monkeypatch, get_unique_id)


def meet_without_passing_a_turn(world):
    queued, deadline = world.comm.Ibarrier(), time.monotonic() + TIMEOUT / 2
    while not queued.Test():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_no_rank_is_held_back_once_nccl_work_is_queued(world, monkeypatch):
    ranks = nccl_ranks(world, monkeypatch)
    array = SimpleNamespace(size=1, nbytes=8, dtype=np.dtype(np.int64), data=SimpleNamespace(ptr=0))
    with world.taking_turns():
        ranks.allreduce(array, "world")
        meet_without_passing_a_turn(world)  # as when a stream is synchronised


def test_an_error_on_all_ranks_names_none(world):
    with pytest.raises(InputError, match=r"^too few rows$"), world.guarded():
        raise InputError("too few rows")


def test_one_rank_of_a_host_compiles_before_the_rest_but_for_work_side_by_side(world):
    spans = []
    with world.taking_turns():
        with world.side_by_side():
            for _ in range(2):
                meet_without_passing_a_turn(world)
                world.gather(None)
        world.gather(None)
        for _ in range(3):
            began = time.monotonic()
            time.sleep(0.01)
            spans.append((began, time.monotonic()))
            world.gather(None)
    everyone = world.gather(spans)
    for (_, leader_ended), (began, _) in zip(everyone[world.nodes[world.rank]], spans, strict=True):
        assert world.local_rank == 0 or began >= leader_ended
