"""Stacks on maps of sound."""

import shutil

import numpy as np
import pytest

from igl_dist import load, train
from igl_dist.errors import InputError
from igl_dist.export.c import cortex
from igl_dist.export.c.source import CSource
from igl_dist.export.c.verify import verify_c, verify_events
from igl_dist.families import usual_topology
from igl_dist.families.defaults import Shape
from igl_dist.families.stack.maps import stack_levels
from igl_dist.families.stack.maps.sound.reference import FINE, Field, viewed
from igl_dist.families.stack.rows import sources, varied
from igl_dist.job.preparing.prepared import prepare
from igl_dist.model.stack.sound import responses
from tests import sounds
from tests.export.models import STRICT_FLAGS
from tests.families.stack.stacks import random_stack
from tests.support import make_backend

SMALL = {"stack.trees": 8, "model.trees": 32, "augment.copies": 6, "data.refit": False, "data.segments": 16}


def test_the_planes_tell_rises_from_falls_at_any_gain():
    maps = np.array([[0, 8, 4], [2, 10, 4], [21, 3, 0], [21, 3, 0], [99, 99, 99]])[..., None] + [0, 100]
    planes = responses(maps, 2)
    assert planes[:, 0, :, 0].tolist() == [[0, 5, 0], [8, 3, 0], [0, 0, 5], [20, 0, 0], [0, 6, 4]]
    assert np.array_equal(planes[..., 0], planes[..., 1])


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [[55, 155, 255], [15, 35, 75]]),
        ({"SHIFT": FINE // 2}, [[105, 205, 255], [25, 55, 75]]),
        ({"STRETCH": -FINE // 2}, [[105, 155, 205], [25, 35, 55]]),
        ({"PITCH": FINE // 4}, [[45, 125, 210], [15, 35, 75]]),
        ({"WARP": -FINE // 2}, [[35, 95, 165], [15, 35, 75]]),
        ({"CONTRAST": -FINE // 2}, [[155, 205, 255], [135, 145, 165]]),
        ({"TILT": -8}, [[63, 163, 263], [15, 35, 75]]),
        ({"MASK_START": 1, "MASK_WIDTH": 1}, [[55, 155, 255], [0, 0, 27]]),
        ({"NOISE": 1, "NOISE_START": 1, "NOISE_PEAK": 60, "NOISE_TILT": -5}, [[65, 155, 255], [60, 40, 75]]),
    ],
)
def test_each_field_of_a_view_does_what_it_says(changes, expected):
    maps = np.array([[[55, 155, 255], [15, 35, 75]], [[0, 255, 235]] * 2], np.uint8)[:, None]
    view = np.array([[changes.get(field.name, 0) for field in Field]], np.int32)
    assert viewed(maps, view)[..., 0].tolist() == expected


@pytest.mark.parametrize("backend", ["cpu", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_every_backend_varies_a_map_alike(backend, monkeypatch):
    monkeypatch.setattr("igl_dist.families.stack.maps.cuda.BYTES_PER_PASS", 1)
    stack, maps = random_stack("sound")
    low = 0, -900, -60, -600, -40, -60, -40, 0, 0, 0, 0, 0, -40
    high = len(maps), 900, 60, 600, 40, 60, 40, 13, 4, len(maps), 17, 256, 40
    for views in (np.random.default_rng(0).integers(low, high, (131, len(Field)), dtype=np.int32), None):
        expected = stack_levels(make_backend("reference"), stack, maps, views)
        assert len(np.unique(expected)) > stack.scale
        np.testing.assert_array_equal(stack_levels(make_backend(backend), stack, maps, views), expected)
    np.testing.assert_array_equal(expected.T, stack.levels(maps.T))


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    return sounds.write_words(tmp_path_factory.mktemp("words"), np.random.default_rng(0))


def test_shards_make_the_same_copies_and_mix_in_only_the_training_background(words):
    def copies(shard):
        prepared = prepare(words, SMALL, shard=shard)
        maps, views = sources(prepared.problem), varied(prepared.problem, prepared.config, False)
        return viewed(maps.reshape(-1, *prepared.problem.image), views).reshape(-1, len(views)).T

    whole, problem = copies((0, 1)), prepare(words, SMALL).problem
    train = problem.train
    assert np.array_equal(whole[::6], train.measurements) and len(np.unique(whole, axis=0)) == len(whole)
    assert np.array_equal(np.concatenate([copies((index, 3)) for index in range(3)]), whole)
    assert sorted(problem.noises.tolist()) == sorted(train.measurements[train.targets == 0].tolist())


def test_a_stack_learns_words_within_a_budget_and_finds_them_in_a_stream(words, tmp_path):
    train(words, tmp_path / "run", settings=SMALL | {"model.trees": 256, "model.max_bytes": 1200})
    sound, marks = sounds.stream(["up", "down", "down", "up"], np.random.default_rng(1))
    model = load(tmp_path / "run")
    events = model.events(sounds.write(tmp_path / "take.wav", sound))
    assert model.network.stack.sound and 600 < model.packed_bytes <= 1200
    assert [event.prediction for event in events] == [label for *_, label in marks]
    assert all(name.startswith("band ") for name in model.input_use())


def test_many_clips_get_a_stack_unless_a_forest_was_tuned():
    def topology(rows, chosen):
        return usual_topology(Shape("signal", rows, 8, 1280, 1280, (80, 1, 16), True), chosen)[
            "model.topology"
        ]

    assert topology(6000, {}) == topology(6000, {"augment.pitch": 0}) == topology(9, SMALL) == "stack"
    forests = (600, {}), (6000, {"model.depth": 3}), (6000, {"model.max_bytes": 4000})
    assert {topology(*case) for case in forests} == {"forest"}


def test_what_a_stack_cannot_do_with_sound_is_refused(words, tmp_path):
    with pytest.raises(InputError, match=r"it has no augment\.mirror"):
        train(words, tmp_path / "a", settings=SMALL | {"augment.mirror": True})
    with pytest.raises(InputError, match="'mapped'"):
        prepare(words, {"model.topology": "stack", "data.clips": "averaged"})


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_c_and_onnx_give_pythons_scores_and_c_its_events(tmp_path):
    model, samples = sounds.random_listener(1, random_stack("sound")[0], segments=17, bands=13, frame=32)
    clips = [samples[start : start + 2000] for start in range(0, 9000, 700)]
    model.export(tmp_path)
    source, sanitized = CSource(model, "igl_model"), ["gcc", *STRICT_FLAGS, "-fsanitize=address,undefined"]
    assert verify_c(source, tmp_path, [clips], ["gcc"]) == len(clips)
    assert (
        verify_events(source, tmp_path, [("", samples)], [*sanitized, "-fno-sanitize-recover=all"], 0.4) > 2
    )
    recording = sounds.write(tmp_path / "take.wav", samples.astype("int16"))
    assert model.export(tmp_path / "onnx", "onnx", verify=recording).verified_samples > 5
    if shutil.which(cortex.COMPILER) and shutil.which(cortex.EMULATOR):
        report = cortex.measure(source, tmp_path, clips[:1], ("-O2", *STRICT_FLAGS))
        assert 0 < report.stack_bytes <= source.ram_bytes - source.state_bytes
