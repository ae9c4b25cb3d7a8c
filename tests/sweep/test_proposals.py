"""The space, the sampler and the pruner, without any training."""

import random
from statistics import median

import pytest

from igl_dist.errors import InputError
from igl_dist.runs.sweep_folder import Trial
from igl_dist.sweep.proposals import Proposer, known_to
from igl_dist.sweep.pruning import Bar
from igl_dist.sweep.space import Choices, Range, read_space, with_values


@pytest.mark.parametrize(
    ("vary", "expected"),
    [
        ("model.trees=8..64", Range(8, 64)),
        (" loss.margin = 0 .. 2 ", Range(0.0, 2.0)),
        ("model.depth=3..3", Choices((3,))),
        ("loss.margin=1, 2.5,1.0", Choices((1.0, 2.5))),
        ("model.topology=forest,conv", Choices(("forest", "conv"))),
        ("augment.mirror=true,false", Choices((True, False))),
        ("conv.patch=[2,3],4,none", Choices(("[2, 3]", 4, "none"))),
        ("graph.file=../a.json,b.json", Choices(("../a.json", "b.json"))),
        ({"model": {"depth": range(2, 4)}}, Choices((2, 3))),
        ({"search.patch": [None, 5]}, Choices(("none", 5))),
    ],
)
def test_vary_is_read_as_set_would_read_it(vary, expected):
    ((key, dimension),) = read_space(vary, {}).items()
    assert repr(dimension) == repr(expected)
    assert read_space([f"{key}={dimension}"], {}) == {key: dimension}


def test_a_value_replaces_the_setting():
    assert with_values({"conv": {"patch": 2, "grid": 1}}, {"conv.patch": "[2, 3]"}) == {
        "conv": {"patch": [2, 3], "grid": 1}
    }


@pytest.mark.parametrize(
    ("vary", "cause"),
    [
        ("model.trees", "--vary takes KEY=A,B,C"),
        ("model.tres=1,2", "did you mean 'model.trees'"),
        ("model.depth=2,9", "less than or equal to 5"),
        ("model.trees=1.5..4", "valid integer"),
        ("model.trees=8..2", "the low end comes first"),
        ("model.trees=1..4,8", "either a list"),
        ("model.trees=1,,2", "an empty value"),
        ({"model.trees": []}, "an empty value"),
        ("data.frame=16..64", "it has no range"),
        ("augment.mirror=false..true", "it has no range"),
        (["seed=1,2", "seed=3"], "names seed twice"),
        ("job.threads=1,2", "never changes the model"),
        ("data.validation=0.1,0.2", "would not measure the same thing"),
        ("model.max_bytes=10..9000", "both a budget"),
    ],
)
def test_a_bad_vary_is_named(vary, cause):
    with pytest.raises(InputError, match=cause):
        read_space(vary, {"model": {"max_bytes": 100}})


def run(proposer, count, score, earlier=()):
    """Each proposal sees only the scores that it may."""
    trials = list(earlier)
    for number in range(len(trials), count):
        seen = {old.number: old if old.number in known_to(number) else Trial(0, old.values) for old in trials}
        values = proposer.propose(number, seen)
        trials.append(Trial(number, values, "finished", score=score(values)))
    return trials


@pytest.mark.parametrize("sign", [1, -1])
def test_the_sampler_closes_in_and_continues_alike(sign):
    space = {"x": Range(0.0, 1.0), "n": Range(1, 1000)}

    def score(values):
        return sign * abs(values["x"] - 0.8)

    trials = run(Proposer(space, 0, sign > 0, None), 36, score)
    early, late = (median(sign * trial.score for trial in part) for part in (trials[:15], trials[24:]))
    assert late < early / 2
    assert run(Proposer(space, 0, sign > 0, None), 36, score, trials[:33]) == trials
    assert run(Proposer(space, 1, sign > 0, None), 2, score) != trials[:2]


def test_the_sampler_can_follow_the_loss_and_passes_over_a_first_trial_outside_the_space():
    proposer, trials = Proposer({"x": Range(0.0, 1.0)}, 0, False, {"x": 2.0}, by_loss=True), {}
    for number in range(30):
        values = proposer.propose(number, trials)
        trials[number] = Trial(number, values, "finished", score=values["x"], evidence={"loss": values["x"]})
    assert trials[0].values == {"x": 2.0}
    assert median(trials[number].values["x"] for number in range(18, 30)) < 0.25


def test_no_point_is_repeated_before_all_are_tried():
    space = {"a": Choices(("x", "y")), "b": Range(1, 4)}
    points = [tuple(own.values.values()) for own in run(Proposer(space, 0, False, None), 16, lambda _: 0.0)]
    assert len(set(points[:8])) == len(set(points[8:])) == 8


def test_tidy_values_stay_in_their_range_and_keep_it_searchable():
    chance = random.Random(0)
    for _ in range(200):
        low = chance.uniform(0, 10) * 10 ** chance.randint(-4, 2)
        own = Range(low, low * (1 + 10 ** chance.uniform(-4, 3)))
        tidied = {own.tidy(chance.uniform(own.low, own.high)) for _ in range(30)}
        assert own.low <= min(tidied) < max(tidied) <= own.high and len(tidied) > 5


def test_a_trial_is_pruned_only_behind_every_leader_and_too_slow_to_catch_one():
    curves = [[(0.2, 0.7), (1, 0.9)], [(0.2, 0.4), (0.6, 0.8)], [(0.2, 0.6), (0.9, 0.75)], [(0.2, 0.1)]]
    for sign in (1, -1):
        signed = [[(share, sign * score) for share, score in curve] for curve in curves]
        known = [Trial(n, {}, score=own[-1][1], evidence={"curve": own}) for n, own in enumerate(signed)]
        bar = Bar.set_by(known, sign < 0)
        cases = [(0.2, 0.0), (0.5, 0.4), (0.5, 0.39), (0.6, 0.59), (1, 0.75), (1, 0.74)]
        assert [bar.prunes(at, [(at, sign * score)]) for at, score in cases] == [0, 0, 1, 1, 0, 1]
        # Both trail at half their waves, but at the second's pace it would end with 0.99.
        paces = [[(0.25, sign * early), (0.5, sign * 0.39)] for early in (0.3, 0.09)]
        assert [bar.prunes(0.5, curve) for curve in paces] == [True, False]
        assert not Bar.set_by(known[:2], sign < 0).prunes(1, [(1, 0)])
