"""The direct evaluator and its commit, against full forward passes of the plain model."""

from dataclasses import replace

import numpy as np
import pytest

from igl_dist.bench.ablations.direct import loaded_evaluator, synthetic_batch
from igl_dist.families.graph.contract import REPLACED
from igl_dist.families.graph.cuda import evaluator as cuda_direct
from igl_dist.families.graph.cuda.mappings import MAPPINGS, Variant
from igl_dist.families.graph.search import kernels_on
from igl_dist.model.chains import Chains
from igl_dist.search.loss.contract import Loss, Objective
from igl_dist.search.loss.reference import sample_losses
from tests.families.graph.random_graphs import random_graph, random_parameters
from tests.support import FAST_BACKENDS, make_backend

BACKENDS = ["reference", *FAST_BACKENDS]
CUDA_BACKENDS = FAST_BACKENDS[1:]
CANDIDATES = 7
EXPECTED = {}  # Full forward passes are slow, and every backend needs the same ones.
# P, shift, parameter bits, objective, scores. Each is a compilation, so the emulator gets the first four.
FORMATS = [
    (3, 2, 8, Objective.CROSS_ENTROPY, 3),
    (255, 15, 16, Objective.SQUARED, 1),
    (1, 0, 16, Objective.ERRORS, 2),
    (86, 6, 8, Objective.CROSS_ENTROPY, 35),
    (85, 0, 8, Objective.ABSOLUTE, 1),
    (255, 0, 16, Objective.CROSS_ENTROPY, 10),
]


class Wave:
    """Random candidates for a third of a random graph's rows. Some rewire the row's first node."""

    def __init__(self, backend, form, seed, samples):
        self.key = (form, seed, samples)
        scale, shift, bits, objective, scores = form
        random = np.random.default_rng(seed)
        self.backend, self.graph = backend, random_graph(seed, scale, shift, bits)
        self.loss = Loss(objective, scores, step=40000 // scale, reach=(31 << 16) * scale // 40000, margin=0)
        self.batch = synthetic_batch(backend, self.graph, self.loss, samples, seed)
        # Its values depend on the backend's padding, so take the samples of one backend for all.
        common = synthetic_batch(make_backend("reference"), self.graph, self.loss, samples, seed)
        for name in ("levels", "scores", "targets", "weights"):
            values = backend.download(getattr(self.batch, name))
            values[..., :samples] = getattr(common, name)[..., :samples]
            backend.write(getattr(self.batch, name), values)
        self.readout = random.integers(-3, 4, (len(self.graph.outputs), scores), dtype=np.int32)
        self.levels, scores, self.targets, self.weights = (
            backend.download(array)[..., :samples]
            for array in (self.batch.levels, self.batch.scores, self.batch.targets, self.batch.weights)
        )
        self.other_scores = 0
        self.other_scores = scores - self.scores(self.graph)
        self.cached = kernels_on(backend)[0](self.batch, self.graph, self.readout)
        self.cached.fill_cache()

        chains, rows = Chains(self.graph), random.permutation(len(self.graph.parameters))[::3]
        self.chains = [chains[row] for row in rows.tolist()]
        self.moves = np.zeros((len(rows), CANDIDATES, REPLACED + 1), np.int32)
        self.moves[..., :3] = random_parameters(random, self.moves.shape[:2], scale, shift, bits)
        self.moves[..., REPLACED] = 0b111
        depths = np.append(np.zeros(self.graph.inputs), self.graph.depths())
        touched = self.graph.inputs + np.concatenate([chain.nodes for chain in self.chains])
        for moves, chain in zip(self.moves, self.chains, strict=True):
            allowed = np.setdiff1d(
                np.flatnonzero(depths < depths[self.graph.inputs + chain.first_node]), touched
            )
            for port in (0, 1):
                moves[port::3, 3 + port] = random.choice(allowed, len(moves[port::3]))
                moves[port::3, REPLACED] |= 8 << port
        self.evaluator = loaded_evaluator(self.cached, self.chains, self.moves)
        self.sizes = np.max([(chain.slots, len(chain.cached)) for chain in self.chains], axis=0).tolist()

    def scores(self, graph):
        return self.other_scores + self.readout.T @ graph.forward(self.levels)[graph.outputs]

    def total_loss(self, graph):
        return sample_losses(self.loss, self.scores(graph), self.targets) @ self.weights

    def moved(self, graph, chain, move):
        parameters, sources = graph.parameters.copy(), graph.sources.copy()
        parameters[chain.row] = move[:3]
        for port in (0, 1):
            if move[REPLACED] & 8 << port:
                sources[chain.first_node, port] = move[3 + port]
        return replace(graph, parameters=parameters, sources=sources)

    def expected_changes(self):
        if self.key not in EXPECTED:
            totals = [
                [self.total_loss(self.moved(self.graph, chain, move)) for move in moves]
                for chain, moves in zip(self.chains, self.moves, strict=True)
            ]
            EXPECTED[self.key] = np.array(totals) - self.total_loss(self.graph)
        return EXPECTED[self.key]

    def changes(self):
        self.evaluator.generate()
        self.evaluator.evaluate()
        return self.backend.download(self.evaluator.changes)

    def current_graph(self):
        parameters = self.backend.download(self.cached.parameters).astype(self.graph.parameters.dtype)
        return replace(self.graph, parameters=parameters, sources=self.backend.download(self.cached.sources))


def waves(name, sample_counts):
    backend = make_backend(name)
    for number, form in enumerate(FORMATS[:4] if name == "emulated" else FORMATS):
        for samples in sample_counts:
            wave = Wave(backend, form, seed=1000 * number + samples, samples=samples)
            wave.evaluator.tune(*wave.sizes, "auto")
            yield wave


@pytest.mark.parametrize("name", BACKENDS)
def test_a_chain_evaluation_equals_a_full_forward_pass(name):
    effects = []
    for wave in waves(name, (0, 1, 31, 32, 33, 513)):
        expected = wave.expected_changes()
        np.testing.assert_array_equal(wave.changes(), expected)
        effects.append(np.mean(expected != 0))
    assert np.mean(effects) > 0.3


@pytest.mark.parametrize("name", ["reference", "cpu"])
def test_every_scale_evaluates_exactly(name):
    backend = make_backend(name)
    for scale in range(1, 256, 2 if name == "cpu" else 16):
        wave = Wave(backend, (scale, scale % 7, (8, 16)[scale % 3 == 0], *FORMATS[0][3:]), scale, samples=20)
        chain, move = wave.chains[0], wave.moves[0, 0]
        expected = wave.total_loss(wave.moved(wave.graph, chain, move)) - wave.total_loss(wave.graph)
        assert wave.changes()[0, 0] == expected


@pytest.mark.parametrize("name", CUDA_BACKENDS)
@pytest.mark.parametrize(
    "variant",
    [Variant(), Variant(words=2, staged=True), Variant(words=4, table=True, fused=False)],
    ids=str,
)
def test_every_variant_and_mapping_gives_the_same_changes(name, variant):
    wave = Wave(make_backend(name), FORMATS[0], seed=5, samples=1300)
    expected = wave.expected_changes()
    slots, cached = wave.sizes
    assert slots > 4 and cached > 2
    for mapping in MAPPINGS:
        # With less room, the longer chains run in scratch memory.
        for room in ((slots, cached), (3, cached), (slots, 2), (100000, 100000)):
            wave.evaluator.use(replace(variant, mapping=mapping), *room)
            np.testing.assert_array_equal(wave.changes(), expected)


def test_tuning_picks_the_variant_that_measured_fastest(monkeypatch):
    def seconds(evaluator):
        variant = evaluator.variant
        return (variant.words != 2) + (variant.mapping != "candidates") + (not variant.staged) + variant.table

    wave = Wave(make_backend("emulated"), FORMATS[0], seed=6, samples=100)
    monkeypatch.setattr(cuda_direct, "WORTH_TUNING", 0)
    monkeypatch.setattr(cuda_direct.CudaEvaluator, "_seconds", seconds)
    wave.evaluator.tune(*wave.sizes, "auto")
    assert wave.evaluator.variant == Variant("candidates", words=2, staged=True)
    np.testing.assert_array_equal(wave.changes(), wave.expected_changes())
    wave.evaluator.tune(*wave.sizes, "samples")
    assert wave.evaluator.variant.mapping == "samples"


@pytest.mark.parametrize("name", BACKENDS)
def test_a_commit_lowers_the_loss_by_its_best_prefix_and_leaves_a_fresh_cache(name):
    accepted = rejected = retried = 0
    for wave in waves(name, (1, 40, 90, 300)):
        backend, samples = wave.backend, len(wave.targets)
        commit = kernels_on(backend)[2](wave.evaluator, 0)
        changes = wave.changes()
        backend.write(commit.turns, np.ones(len(commit.turns)))  # An earlier wave may leave some behind.
        commit.choose()
        order = [chain for chain in changes.min(axis=1).argsort(kind="stable") if changes[chain].min() < 0]
        graph = wave.graph
        for round_number in range(3):
            prefixes = [graph]
            for chain in order:
                move = wave.moves[chain, changes[chain].argmin()]
                prefixes.append(wave.moved(prefixes[-1], wave.chains[chain], move))
            totals = np.array([wave.total_loss(prefix) for prefix in prefixes])
            length = totals.argmin()

            commit.try_in_order()
            np.testing.assert_array_equal(backend.download(commit.marginals)[: len(order)], np.diff(totals))
            commit.accept()
            commit.undo_rejected()
            graph = wave.current_graph()
            np.testing.assert_array_equal(graph.parameters, prefixes[length].parameters)
            np.testing.assert_array_equal(graph.sources, prefixes[length].sources)
            np.testing.assert_array_equal(
                backend.download(wave.cached.signals)[:, :samples], graph.forward(wave.levels)
            )
            np.testing.assert_array_equal(
                backend.download(wave.batch.scores)[:, :samples], wave.scores(graph)
            )

            accepted, rejected = accepted + length, rejected + len(order) - length
            retried += length * (round_number > 0)
            order = [order[place] for place in range(length, len(order)) if totals[place + 1] < totals[place]]
    assert accepted and rejected and retried
