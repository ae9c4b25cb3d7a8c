"""A stack's stages as one run."""

import json
from functools import cache

import numpy as np
import pytest

from igl_dist.errors import InputError
from igl_dist.families import check_settings, open_trainer, usual_topology
from igl_dist.families.defaults import Shape
from igl_dist.job.preparing.prepared import prepare
from igl_dist.parallel.ranks import Ranks
from igl_dist.settings.loading import gather
from tests.families.stack.stacks import stripes
from tests.support import make_backend, train

UPRIGHT, SLANTED = ((0, 1), (1, 0)), ((1, 1), (1, -1))
AUDITION_WAVES = 4
SMALL = {
    "stack.trees": 6,
    "stack.judges": 16,
    "stack.cutout": 3,
    "stack.branches": [{"patch": 3, "grid": 2}, {"shrink": 2, "patch": 2, "grid": 1}],
    "model.trees": 16,
    "augment.copies": 3,
    "search.wave": 4,
    "search.batch": 256,
    "data.refit": False,
}


def prepared(directions=UPRIGHT, **changes):
    settings = SMALL | {key.replace("__", "."): value for key, value in changes.items()}
    return prepare(stripes(300, directions), gather(None, (), settings))


def run(ready, backend="cpu", state=None):
    trainer, last = train(ready.problem, ready.config, backend, state=state)
    return trainer, (ready.model(trainer.result().network).digest, last.digest, last.wave, last.work.commits)


@cache
def straight():
    return run(prepared())


def test_it_learns_textures_in_one_run_that_only_goes_forward():
    ready = prepared()
    trainer = open_trainer(ready.problem, ready.config, make_backend("cpu"))
    pauses = list(trainer.run())
    for counts in ([pause.wave for pause in pauses], [pause.work.samples for pause in pauses]):
        assert counts == sorted(set(counts))
    assert {pause.planned_waves for pause in pauses} == {pauses[-1].wave} == {AUDITION_WAVES + 8}
    model = ready.model(trainer.result().network)
    assert model.evaluate(stripes(200, UPRIGHT, seed=1))["accuracy"] > 0.95
    assert len(model.input_use()) > 100


@pytest.mark.parametrize("backend", ["reference", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_every_backend_trains_the_same_stack(backend):
    changes = {"stop__waves": AUDITION_WAVES + 1, "model__scale": 3}
    assert run(prepared(**changes), backend)[1] == run(prepared(**changes))[1]


@pytest.mark.parametrize("waves", [1, AUDITION_WAVES, AUDITION_WAVES + 3])
def test_a_run_that_is_resumed_in_any_stage_equals_a_straight_one(waves):
    first, _ = run(prepared(stop__waves=waves))
    assert (first.result().waves, first.result().stop_reason) == (waves, "waves")
    state = first.state()
    state.values.update(json.loads(json.dumps(state.values)))
    assert run(prepared(), state=state)[1] == straight()[1]


def test_with_nothing_to_choose_there_is_no_audition():
    plain = {"stack__candidates": 1, "augment__mirror": True, "stack__symmetric": True}
    first, (whole, facts) = run(prepared(**plain, stop__waves=3))[0], run(prepared(**plain))
    assert whole.planned_waves == 8 and whole.result().validation.score > 0.9
    assert run(prepared(**plain), state=first.state())[1] == facts


def test_a_request_between_the_stages_stops_at_once():
    ready = prepared()
    trainer = open_trainer(ready.problem, ready.config, make_backend("cpu"))
    for progress in trainer.run():
        if progress.wave == AUDITION_WAVES:
            trainer.stop("signal")
    assert (trainer.result().waves, trainer.result().stop_reason) == (AUDITION_WAVES, "signal")
    assert run(ready, state=trainer.state())[1] == straight()[1]


def test_it_mirrors_only_pictures_that_keep_their_class():
    trainers = straight()[0], run(prepared(SLANTED, stack__judges=32))[0]
    assert [trainer.state().values["stack"]["verdict"]["mirror"] for trainer in trainers] == [True, False]


@pytest.mark.parametrize("waves", [2, None])
def test_budgets_hold_wherever_it_stops(waves):
    ready = prepared(model__max_bytes=1850, model__max_ram=3400, model__trees=64, stop__waves=waves)
    model = ready.model(run(ready)[0].result().network)
    assert ready.config.model.trees < 64 and model.network.graph.nodes
    assert model.packed_bytes <= 1850 and model.ram_bytes <= 3400


@pytest.mark.parametrize(
    ("image", "rows", "chosen", "topology"),
    [
        ((3, 32, 32), 5000, {}, "stack"),
        ((3, 96, 64), 1000, {"model.max_bytes": 96000, "effort": "low"}, "stack"),
        ((3, 32, 32), 5000, {"model.max_ram": 20000, "augment.mirror": False}, "stack"),
        ((3, 32, 32), 5000, {"model.max_ram": 9000}, "forest"),
        ((1, 28, 28), 100, {"stack.trees": 9}, "stack"),
        ((1, 28, 28), 5000, {}, "forest"),
        ((3, 16, 32), 5000, {}, "forest"),
        ((3, 32, 32), 5000, {"model.trees": 9}, "forest"),
        ((3, 32, 32), 5000, {"model.max_bytes": 4000}, "forest"),
    ],
)
def test_colour_pictures_get_a_stack_unless_a_forest_was_tuned(image, rows, chosen, topology):
    shape = Shape("image", rows, 10, np.prod(image), np.prod(image), image)
    assert usual_topology(shape, chosen) == {"model.topology": topology}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"augment__rotate": 0.1}, "no augment.rotate"),
        ({"data__gamma": 2}, "front end of its own"),
        ({"model__scale": 8}, "up to 7"),
        ({"stack__branches": [{"shrink": 13}]}, "cannot shrink by 13"),
        ({"stack__branches": [{"grid": 16}]}, "too few positions"),
        ({"stack__branches": [{"gird": 2}]}, "stack.branches"),
    ],
)
def test_what_a_stack_cannot_do_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        run(prepared(**changes))


@pytest.mark.parametrize(
    ("side", "chosen"),
    [(96, {}), (32, {"stack.trees": 8}), (32, {"model.max_ram": 16000}), (39, {"model.max_bytes": 16000})],
)
def test_the_defaults_pass_their_own_checks(side, chosen):
    pictures = np.random.default_rng(0).integers(256, size=(1200, side, side, 3), dtype=np.uint8)
    ready = prepare((pictures, np.arange(1200) % 2), gather(None, (), chosen))
    check_settings(ready.problem, ready.config)
    assert ready.config.model.topology == "stack" and ready.config.model.trees > 256


def test_features_that_the_host_cannot_hold_are_refused_at_once(monkeypatch):
    ready, crowded = prepared(), Ranks()
    crowded.on_host = 10
    monkeypatch.setattr("igl_dist.families.stack.spec.host_memory", lambda: 200_000)
    open_trainer(ready.problem, ready.config, make_backend("cpu"))
    for large, ranks in ((prepared(augment__copies=64), Ranks()), (ready, crowded)):
        with pytest.raises(InputError, match=r"features need about .* Lower --effort"):
            open_trainer(large.problem, large.config, make_backend("cpu"), ranks)


def test_a_table_is_refused():
    with pytest.raises(InputError, match="needs images"):
        prepare("synthetic:300x4", {"model": {"topology": "stack"}})
