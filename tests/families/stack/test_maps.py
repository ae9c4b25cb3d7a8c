"""A stack's layers: what they compute, on every backend and in both exports."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from igl_dist import inference, load
from igl_dist.errors import InputError
from igl_dist.export.c import cortex
from igl_dist.export.c.source import CSource
from igl_dist.families.stack.candidates import SUM_SHARES, front_cuts, shares_for
from igl_dist.families.stack.maps import maps_on
from igl_dist.families.stack.maps.contract import cuts_at
from igl_dist.families.stack.maps.edges.reference import viewed
from igl_dist.model.pruning import prune
from igl_dist.model.stack.front import responses
from tests.export.models import STRICT_FLAGS
from tests.families.stack.stacks import SHAPES, random_stack, reading_model
from tests.support import make_backend


def test_an_edge_answers_alike_at_any_strong_contrast():
    images = np.zeros((1, 9, 9, 3), np.uint8)
    images[0, :, 5:] = 2, 120, 240
    tone, rising, falling, downward = responses(images, 1)[:4, 4, 4]
    # Five rows of the window hold the step.
    assert rising.tolist() == [4096 * step // (5 * step + 350) for step in (2, 120, 240)] == [22, 517, 634]
    assert not (tone.any() or falling.any() or downward.any())


def test_a_view_mirrors_then_shifts_with_reflection_and_has_its_hole():
    image = np.arange(12, dtype=np.uint8).reshape(1, 1, 3, 4)
    view = np.array([[0, 1, 1, -1, -1, 3, 2]], np.int32)
    assert viewed(image, view)[0, ..., 0].tolist() == [[6, 5, 4, 128], [10, 9, 8, 9], [6, 5, 4, 5]]


@pytest.mark.parametrize(
    ("backend", "name"),
    [
        *(("cpu", name) for name in SHAPES),
        ("emulated", "colour"),
        *(pytest.param("cuda", name, marks=pytest.mark.gpu) for name in SHAPES),
    ],
)
def test_every_backend_gives_the_reference_features(backend, name, monkeypatch):
    monkeypatch.setattr("igl_dist.families.stack.maps.cuda.BYTES_PER_PASS", 1)
    stack, images = random_stack(name)
    low, high = (0, 0, -4, -4, -2, -2, 0), (len(images), 2, 5, 5, 9, 9, 5)
    views = np.random.default_rng(0).integers(low, high, (300, 7), dtype=np.int32)
    for branch in stack.branches:
        maps = [maps_on(opened)(opened, branch) for opened in map(make_backend, ("reference", backend))]
        for kind in (np.uint8, np.uint16):
            expected, found = (each.backend.zeros((len(views), branch.features + 3), kind) for each in maps)
            maps[0].run(images, views, expected, 2)
            maps[1].run(maps[1].backend.upload(images), views, found, 2)
            assert len(np.unique(expected)) > stack.scale
            np.testing.assert_array_equal(maps[1].backend.download(found), expected)


def test_a_cut_is_reached_by_its_share_of_the_values_above_zero():
    values = np.array([[0, 0, 9, 2, 7, 4], [0, 5, 5, 5, 5, 0], [0] * 6])
    assert cuts_at(values, np.array([[750, 500, 250]])).tolist() == [[3, 5, 8], [6, 6, 6], [1, 1, 1]]


@pytest.mark.parametrize(
    ("backend", "name"),
    [
        *((backend, name) for backend in ("cpu", "emulated") for name in ("colour", "sound")),
        *(pytest.param("cuda", name, marks=pytest.mark.gpu) for name in (*SHAPES, "sound")),
    ],
)
def test_every_backend_counts_the_same_cuts(backend, name):
    (stack, images), opened = random_stack(name), make_backend(backend)
    sent, shares = opened.upload(images), shares_for(stack.scale, SUM_SHARES)
    for branch in stack.branches:
        np.testing.assert_array_equal(front_cuts(opened, branch, sent), branch.front_cuts)
        np.testing.assert_array_equal(maps_on(opened)(opened, branch).tree_cuts(sent, shares), branch.cuts)


@pytest.mark.parametrize("name", SHAPES)
def test_a_saved_stack_scores_alike_in_numba_c_and_onnx(name, tmp_path, monkeypatch):
    model, images = reading_model(name)
    rows = images.reshape(len(images), -1)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    monkeypatch.setattr(inference, "SMALL_WORK", 0)
    assert loaded.digest == model.digest
    np.testing.assert_array_equal(inference.scores(loaded.network, rows), model.network.scores(rows))
    for format in ["onnx", *["c"] * bool(shutil.which("cc"))]:
        assert loaded.export(tmp_path / format, format, verify=images).verified_samples == len(images)


@pytest.mark.skipif(
    not (shutil.which(cortex.COMPILER) and shutil.which(cortex.EMULATOR)),
    reason="needs gcc-arm-none-eabi and qemu-system-arm",
)
@pytest.mark.parametrize("optimisation", ["-Os", "-O2"])
def test_a_cortex_m0_runs_a_stack_within_the_stated_sizes(optimisation, tmp_path):
    model, images = reading_model("colour")
    model.export(tmp_path)
    source = CSource(model, "igl_model")
    report = cortex.measure(source, tmp_path, images[:3], (optimisation, *STRICT_FLAGS))
    assert report.samples == 3 and 0 < report.stack_bytes <= source.ram_bytes - source.state_bytes


def test_pruning_drops_the_trees_and_branches_that_nothing_reads():
    model, images = reading_model("colour")
    rows, network = images.reshape(len(images), -1), model.network
    network = replace(network, readout=network.readout * np.isin(network.stack.tree_of(), (6, 9))[:, None])
    pruned = prune(network)
    assert [branch.trees for branch in pruned.stack.branches] == [2]
    np.testing.assert_array_equal(pruned.scores(rows), network.scores(rows))


def test_mirrored_pooling_reads_both_sides_of_a_picture_alike():
    stack = random_stack("colour")[0]
    reads = stack.pixel_reads(np.arange(stack.features) == 0).reshape(stack.image)
    assert reads.any() and np.array_equal(reads, reads[:, :, ::-1])


def test_verilog_refuses_a_stack_by_name(tmp_path):
    with pytest.raises(InputError, match="stack"):
        reading_model("grey")[0].export(tmp_path, "verilog")
