import importlib.util

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from igl_dist.bench.context import Context, Unavailable
from igl_dist.bench.races.contestant import CHECKPOINTS, LabelledImages
from igl_dist.bench.races.course import Course
from igl_dist.bench.races.peers import PEERS, open_peer
from igl_dist.bench.races.race import Peer, Race, Standing, line_up, read_races, run_seed, verdict
from igl_dist.bench.report import spread
from igl_dist.bench.text import cell, table
from igl_dist.settings.loading import gather
from tests.bench.speakers import write_speakers

DIGITS = Race(data="digits", target=0.9)
SMALL = {"model.trees": 48, "model.depth": 2, "search.wave": 2, "search.rewirings": 7, "stop.sweeps": 2}
SMALL |= {"search.batch": 256, "search.final_batch": 256, "search.pool": 1500, "loss.strength": 0.3}
STACK = SMALL | {"model.topology": "stack", "model.depth": 1, "search.wave": 8, "augment.copies": 2}
STACK |= {"stack.trees": 16, "stack.candidates": 2, "stack.judges": 24}
WHITENED = {"channels": [16], "depths": [2], "rate": 0.05, "muon": {"rate": 0.2}, "steps": 40}
RECIPES = {
    "whitened-cnn": WHITENED | {"shift": 1, "reflect": True},
    "sound-cnn": WHITENED | {"delay": 1, "stretch": 0.1, "tilt": 1, "noise": 3, "masked_bands": 1},
    "mlp": {"hidden": [32], "rate": 0.02},
    "cnn": {"channels": [8], "hidden": [], "rate": 0.02, "shift": 1, "normalise": True},
    "torchlogix": {"gates": [500], "rate": 0.3, "start": "random", "temperature": 4},
    "torchtsetlin": {"clauses": 20, "margin": 20, "patch": 8, "batch": 8},
}


def standing(*curves):
    return Standing(list(curves), 0.9)


@settings(derandomize=True, max_examples=60)
@given(st.lists(st.none() | st.floats(0, 100), min_size=1, max_size=7))
def test_a_run_that_fell_short_can_only_raise_the_median(times):
    median, reached = spread(times)["median"], [time for time in times if time is not None]
    assert (median is None) == (2 * len(reached) <= len(times))
    assert median is None or median >= np.median(reached)


def test_the_first_checkpoint_at_the_target_counts():
    runs = standing([(1, 0.5), (2, 0.9), (3, 0.8), (4, 0.95)], [(5, 0.91)], [(9, 0.1)])
    assert (runs.times, runs.seconds) == ([2, 5, None], 5)


@pytest.mark.parametrize(
    ("ours", "theirs", "aim", "ratio", "met"),
    [
        ((1, 0.9), (2, 0.9), {"goal": 1}, 0.5, True),
        ((3, 0.9), (2, 0.9), {"goal": 1}, 1.5, False),
        ((1, 0.8), (2, 0.9), {"goal": 1}, None, False),
        ((1, 0.9), (400, 0.8), {"lead": 300}, "under 0.0025", True),
        ((1, 0.9), (100, 0.9), {"lead": 300}, 0.01, False),
        ((1, 0.9), (100, 0.8), {"lead": 300}, "under 0.01", None),
        ((1, 0.9), (2, 0.9), {}, 0.5, None),
    ],
)
def test_verdicts(ours, theirs, aim, ratio, met):
    row = verdict(standing([ours]), standing([theirs]), Peer(kind="mlp", recipe={}, **aim))
    assert (row["IGL's time / peer's"], row["met"]) == (ratio, met)


def test_the_shipped_races_are_valid():
    for race in read_races().values():
        assert gather(race.preset, (), race.igl)
        assert race.peers and {peer.kind for peer in race.peers.values()} <= set(PEERS)


def test_validation_mode_stays_within_the_training_data():
    def rows(*parts):
        return sorted(image.tobytes() for images in parts for image in images.pixels)

    tested, tuned = (line_up(Context(validation=mode), DIGITS)[0] for mode in (False, True))
    assert rows(tuned.train, tuned.judged) == rows(tested.train)
    assert len(tested.judged.labels) == 360 and len(tuned.judged.labels) > 100


def test_igl_has_no_more_checkpoints_than_a_peer_and_stops_under_a_limit():
    course, entrant = line_up(Context(), Race(data="digits", target=0.5, igl=SMALL))
    seconds, accuracies = zip(*run_seed(entrant, course, 3), strict=True)
    assert CHECKPOINTS - 2 <= len(seconds) <= CHECKPOINTS and list(seconds) == sorted(seconds)
    assert accuracies[0] < 0.5 < accuracies[-1]
    cut = [accuracy for _, accuracy in run_seed(entrant, course, 3, limit=1e9)]
    assert cut == list(accuracies[: len(cut)]) and max(cut[:-1]) < 0.5 <= cut[-1]


def test_a_stack_is_judged_in_both_stages_at_the_same_waves_whatever_the_clock(monkeypatch):
    course, entrant = line_up(Context(), Race(data="digits", target=0.5, igl=STACK))
    seconds, accuracies = zip(*run_seed(entrant, course, 1), strict=True)
    assert len(seconds) == 1 + 12 and list(seconds) == sorted(seconds) and accuracies[-1] > 0.5
    monkeypatch.setattr("igl_dist.search.trainer.PAUSE_SECONDS", 0)
    assert [accuracy for _, accuracy in run_seed(entrant, course, 1)] == list(accuracies)
    assert entrant.is_exact() and not entrant.can_rehearse


@pytest.mark.parametrize(("validation", "clips"), [(False, [24, 4]), (True, [16, 8])])
def test_both_sides_get_the_same_clips_and_copies_are_on_the_clock(tmp_path, validation, clips):
    context = Context(data=str(write_speakers(tmp_path)), validation=validation)
    options = SMALL | {"augment.copies": 2, "stop.waves": 6, "loss.strangers": 0}
    race = Race(data="speech_commands", target=0.9, igl=options)
    course, entrant = line_up(context, race)
    meter, train = entrant.prepared.encoder.meter, entrant.prepared.problem.train
    assert [part.pixels.shape for part in (course.train, course.judged)] == [
        (count, 1, *meter.map_shape) for count in clips
    ]
    assert train.targets[: 2 * clips[0] : 2].tolist() == course.train.labels.tolist()
    curve = run_seed(entrant, course, 1)
    assert curve[0][0] > entrant.prepared.copying_seconds > 0 and curve[-1][1] > 0.7


@pytest.mark.parametrize(("name", "shape"), [("cifar10-80", (3, 32, 32)), ("speech-94", (1, 40, 40))])
def test_the_shipped_deep_peers_fit_their_data(name, shape):
    pytest.importorskip("torch", reason="needs the extra `peers`")
    pixels = np.random.default_rng(0).integers(256, size=(4, *shape), dtype=np.uint8)
    images, peer = LabelledImages(pixels, np.arange(4, dtype=np.int32), 4), read_races()[name].peers["CNN"]
    network = open_peer(peer.kind, peer.recipe | {"batch": 4, "steps": 1}, images, "cpu", 1)
    assert run_seed(network, Course(images, images, 1), 0, limit=1e9)[-1][1] == 1


def test_muon_treats_each_layer_as_if_it_were_alone():
    torch = pytest.importorskip("torch", reason="needs the extra `peers`")
    from igl_dist.bench.races.peers.muon import Muon, MuonRecipe

    def step(filters, gradients):
        master, gradient = (torch.cat([each.flatten() for each in part]) for part in (filters, gradients))
        Muon(MuonRecipe(rate=0.2, rounds=6), filters, master, gradient, 0.1).step(torch.tensor(0.1))
        return master

    torch.manual_seed(0)
    filters, gradients = ([torch.randn(4, 8, 3, 3), torch.randn(6, 2, 3, 3)] for _ in range(2))
    alone = [step([weight], [gradient]) for weight, gradient in zip(filters, gradients, strict=True)]
    assert torch.allclose(step(filters, gradients), torch.cat(alone), atol=1e-4)
    change = (alone[0] - 2 * filters[0].flatten() / filters[0].norm()).view(4, -1)
    assert ((torch.linalg.svdvals(change) / 0.2 - 1).abs() < 0.35).all()
    assert change.flatten() @ gradients[0].flatten() < 0


@pytest.mark.parametrize("kind", PEERS)
def test_each_peer_learns_and_starts_afresh(kind):
    if importlib.util.find_spec("torch") is None:
        pytest.skip("needs the extra `peers`")
    course, _ = line_up(Context(), DIGITS)
    try:
        peer = open_peer(kind, {"steps": 100, "batch": 64} | RECIPES[kind], course.train, "cpu", 1)
    except Unavailable as reason:
        pytest.skip(str(reason))
    first, _, again = ([accuracy for _, accuracy in run_seed(peer, course, seed)] for seed in (0, 1, 0))
    assert first == again and len(first) == CHECKPOINTS and first[-1] > 0.4
    assert peer.model_bytes() > 0


def test_cells():
    assert cell(spread([0.01234, None, 0.5]), "seconds") == "0.500 (0.0123 to never)"
    assert cell(spread([98.0, 98.0]), "test accuracy %") == "98.00"
    assert [cell(value) for value in (None, True, 12345.6, 2.5e12, 7)] == [
        "-",
        "yes",
        "12,346",
        "2.50e12",
        "7",
    ]
    assert table([{"a": "x|\ny"}, {"b": 1}]).splitlines()[2:] == ["| x\\| y | -   |", "| -     | 1   |"]
