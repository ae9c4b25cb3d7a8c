"""The textbook trainer and the worked wave of the docs agree with the real trainer."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from igl_dist.backends import open_backend
from igl_dist.families import open_trainer
from igl_dist.families.graph.moves import bias_limits
from igl_dist.families.graph.node_order import NodeOrder
from igl_dist.search.loss.objective import make_loss
from igl_dist.search.loss.reference import sample_losses
from igl_dist.search.problem import TARGET_ONE, Problem, Samples
from igl_dist.settings.loading import gather, resolve
from tests.support import linear_channels

DOCS = Path(__file__).parents[1] / "docs" / "method"
SCALE = 3
textbook = SimpleNamespace(**runpy.run_path(str(DOCS / "textbook.py")))

# All that must be laid over the preset to make its wave the plain method. The default batch already holds
# every row of these tests, each at the same weight.
PLAIN_WAVE = {
    "search.wave": 1,  # one node, so no joint commit
    "search.readout_rounds": 0,  # the readout stays as it starts
}
# The trainer pauses where a validation is due. That shows the model after each wave, and never changes it.
PAUSE_EVERY_WAVE = {"search.validations": 1000}


class RealRun:
    """The `textbook` preset in the real trainer, in the textbook's terms. Only this uses the package."""

    def __init__(self, levels, targets, scores, options):
        self._config = resolve(gather("textbook", flags=PLAIN_WAVE | PAUSE_EVERY_WAVE | options))
        measurements, targets = (levels * 256 // (SCALE + 1)).astype(np.uint8), targets.astype(np.int32)
        train = Samples(measurements, targets, 0, len(targets))
        nothing = Samples(measurements[:0], targets[:0], 0, 0)
        task, channels = "classify" if scores > 1 else "regress", linear_channels(levels.shape[1], SCALE)
        self._problem = Problem(task, scores, channels, train, nothing)
        self._trainer = open_trainer(self._problem, self._config, open_backend("reference"))
        self._start = self._trainer.best_network()
        self.depths = dict(enumerate(self._start.graph.depths().tolist(), levels.shape[1]))

    def starting_network(self):
        graph, weight = self._start.graph, self._config.model.max_weight
        lowest_bias, highest_bias = bias_limits(self._config.model)
        return textbook.Network(
            sources=dict(enumerate(map(tuple, graph.sources.tolist()), graph.inputs)),
            parameters=dict(enumerate(graph.parameters, graph.inputs)),
            readout=dict(zip(graph.outputs.tolist(), self._start.readout, strict=True)),
            lowest=(-weight, -weight, lowest_bias),
            highest=(weight, weight, highest_bias),
            scale=graph.scale,
        )

    def loss(self, scores):
        loss, targets = make_loss(self._config, self._problem.scores), self._problem.train.targets
        margins = loss.margin * (np.arange(loss.scores) == targets[:, None])
        return sample_losses(loss, (scores + self._start.bias - margins).T, targets)

    def order(self):
        graph = self._start.graph
        schedule = NodeOrder(self._config, graph.depths(), 1)
        return [graph.inputs + int(schedule.in_turn(wave)[0]) for wave in range(self._trainer.planned_waves)]

    def parameters_by_wave(self):
        return [self._trainer.best_network().graph.parameters.tolist() for _ in self._trainer.run()]


def parameters_of(network):
    return [row.tolist() for row in network.parameters.values()]


@pytest.mark.parametrize(("scores", "objective"), [(3, "cross-entropy"), (1, "squared")])
def test_the_textbook_makes_the_presets_commits(scores, objective):
    random = np.random.default_rng(0)
    levels = random.integers(0, SCALE + 1, (300, 8))
    values = (levels - SCALE / 2) @ random.normal(size=(8, scores))
    targets = values.argmax(axis=1) if scores > 1 else np.rint(values[:, 0] / values.std() * TARGET_ONE)
    options = {"model.trees": 8, "loss.objective": objective, "stop.sweeps": 2}
    real = RealRun(levels, targets, scores, options)
    network, order = real.starting_network(), real.order()

    history = [parameters_of(network)]
    history += [parameters_of(network) for _ in textbook.train(network, levels, real.loss, order)]

    assert history[1:] == real.parameters_by_wave()
    committed = [node for wave, node in enumerate(order) if history[wave + 1] != history[wave]]
    assert 30 <= len(committed) < len(order) == 112
    assert {real.depths[node] for node in committed} == {1, 2, 3}


def test_the_textbook_prints_a_falling_loss(capsys):
    runpy.run_path(str(DOCS / "textbook.py"), run_name="__main__")
    losses = [int(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < losses[0] / 2


def tables_of(page):
    """The cells of each Markdown table, without its heading."""
    tables = re.findall(r"(?:^\|.*\n)+", page, re.MULTILINE)
    return [[line.strip("| ").split(" | ") for line in table.splitlines()[2:]] for table in tables]


def spaced(values):
    return " ".join(map(str, values))


def test_the_worked_wave_has_the_numbers_of_a_real_run():
    page = (DOCS / "wave.md").read_text("utf-8")
    node_rows, sample_rows, candidate_rows = tables_of(page)
    samples = np.array(sample_rows, int)
    levels, targets = samples[:, :4], samples[:, 4]
    channels = {f"x{channel}": channel for channel in range(4)}
    nodes = {
        name: {
            "inputs": [channels.get(left, left), channels.get(right, right)],
            "weights": [int(left_weight), int(right_weight)],
            "bias": int(bias),
        }
        for name, left, right, left_weight, right_weight, bias in node_rows
    }
    graph = {"model.topology": "graph", "graph.nodes": nodes, "model.max_readout": 1}
    # At this strength one unit of score is one unit of target, so the loss is the plain squared error.
    squared_error = {"loss.objective": "squared", "loss.strength": SCALE / TARGET_ONE}
    real = RealRun(levels, targets, 1, graph | squared_error | {"stop.waves": 2})
    network = real.starting_network()
    a, b, c = network.sources
    assert real.order() == [c, a]

    cache = textbook.reference_forward(network, levels)
    reference = textbook.accumulate_errors(network, cache, real.loss)
    losses = real.loss(cache[c][:, None])
    np.testing.assert_equal(samples[:, 5:].T, [cache[a], cache[b], cache[c], losses])
    assert f"The losses sum to {reference}." in page

    candidates, errors = textbook.generate_candidates(network, a), []
    for candidate, row in zip(candidates, candidate_rows, strict=True):
        chain = textbook.evaluate_chain(network, cache, a, candidate)
        errors.append(textbook.accumulate_errors(network, cache | chain, real.loss))
        columns = [chain[a], chain[c], real.loss(chain[c][:, None]), errors[-1:]]
        assert list(chain) == [a, c]
        assert row == [str(tuple(candidate.tolist())), *map(spaced, columns)]

    best = textbook.best_candidate(errors, reference)
    winner, start = candidates[best].tolist(), parameters_of(network)
    assert f"The lowest sum is {errors[best]}, which beats the reference's {reference}." in page
    assert f"becomes {tuple(winner)}" in page
    assert real.parameters_by_wave() == [start, [winner, *start[1:]]]
