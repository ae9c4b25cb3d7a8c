import os
import signal
import sys
import threading
from dataclasses import replace

import pytest

import igl_dist
from igl_dist.backends import open_backend
from igl_dist.errors import InputError, JobError, TrainingStopped
from igl_dist.job.preparing.prepared import prepare
from igl_dist.parallel.placement import Placement
from igl_dist.runs.heartbeat import read_heartbeat
from igl_dist.search.waves import Waves
from igl_dist.settings.loading import gather
from igl_dist.sweep import running
from igl_dist.sweep.lanes import LANES, count_lanes
from igl_dist.sweep.trial import TrialSession
from tests.sweep.tiny import DATA, REQUEST, SETTINGS, table

FEW = REQUEST | {"trials": 7}


def test_only_a_gpu_that_one_rank_has_to_itself_gets_lanes():
    prepared = prepare(DATA, gather(None, (), SETTINGS))
    gpu = Placement("cuda", "", None, 1, "none", shared_gpus=False, shared_cores=False)
    assert count_lanes(prepared, gpu, 1, has_callbacks=False) == LANES
    assert count_lanes(prepared, gpu, 1, has_callbacks=True) == 1
    assert count_lanes(prepared, gpu, 2, has_callbacks=False) == 1
    for other in (replace(gpu, device="cpu"), replace(gpu, shared_gpus=True)):
        assert count_lanes(prepared, other, 1, has_callbacks=False) == 1


def test_lanes_take_turns_to_train_and_give_the_same_trials(tmp_path, monkeypatch):
    """The first trial that opens beside another finds no room, and must not pay for it."""
    igl_dist.sweep(DATA, tmp_path / "one", **FEW)
    monkeypatch.setattr(running, "count_lanes", lambda *_: 3)
    run, begin = Waves.run, TrialSession._begin
    inside, crowds, threads, refused = [], set(), set(), []

    def watched(waves, wave):
        inside.append(wave)
        run(waves, wave)
        crowds.add(len(inside))
        threads.add(threading.get_ident())
        inside.pop()

    def cramped(session, *given):
        is_sound = session.plan.prepared.config.model.weight_step < 9
        if is_sound and threading.current_thread() is not threading.main_thread() and not refused:
            refused.append(session)
            raise InputError("no room")
        return begin(session, *given)

    monkeypatch.setattr(Waves, "run", watched)
    monkeypatch.setattr(TrialSession, "_begin", cramped)
    interval = sys.getswitchinterval()
    igl_dist.sweep(DATA, tmp_path / "three", **FEW)
    assert table(tmp_path / "three") == table(tmp_path / "one")
    assert refused and crowds == {1} and len(threads) > 1
    assert sys.getswitchinterval() == pytest.approx(interval)


def test_a_signal_stops_every_lane_and_a_broken_lane_ends_the_sweep(tmp_path, monkeypatch):
    monkeypatch.setattr(running, "count_lanes", lambda *_: 3)

    def stop(record):
        if record["trial"] == 4 and record["kind"] == "start":
            os.kill(os.getpid(), signal.SIGUSR1)

    sound = REQUEST | {"vary": "model.trees=2..8"}
    with pytest.raises(TrainingStopped):
        igl_dist.sweep(DATA, tmp_path / "a", **sound, callbacks=[stop])
    assert len(table(tmp_path / "a")) < 8

    opened = []

    def open_once(placement):
        if opened:
            raise JobError("the GPU has fallen off the bus")
        opened.append(open_backend("reference"))
        return opened[0]

    monkeypatch.setattr(Placement, "open_backend", open_once)
    with pytest.raises(JobError, match="fallen off"):
        igl_dist.sweep(DATA, tmp_path / "b", **sound)
    assert read_heartbeat(tmp_path / "b")["state"] == "failed"


@pytest.mark.gpu
def test_lanes_on_a_gpu_give_the_trials_of_the_reference(tmp_path):
    for device in ("reference", "cuda"):
        igl_dist.sweep(DATA, tmp_path / device, **REQUEST | {"settings": SETTINGS | {"job.device": device}})
    assert table(tmp_path / "cuda") == table(tmp_path / "reference")
