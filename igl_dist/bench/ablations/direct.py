"""The direct kernel on one synthetic chain: its speed, what chain isolation saves, and its variants."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Backend
from igl_dist.backends.controls import Controls
from igl_dist.bench.context import Context
from igl_dist.bench.report import Report, Row
from igl_dist.config import Config
from igl_dist.config.training import ModelOptions
from igl_dist.families.graph.contract import (
    CANDIDATE_FIELDS,
    REPLACED,
    CachedGraph,
    DirectEvaluator,
    WaveShape,
)
from igl_dist.families.graph.cuda.evaluator import CudaEvaluator
from igl_dist.families.graph.cuda.mappings import MAPPINGS, Variant
from igl_dist.families.graph.moves import random_parameters
from igl_dist.families.graph.search import kernels_on
from igl_dist.model.chains import Chain, Chains
from igl_dist.model.channels import ChannelMap
from igl_dist.model.graph import Graph
from igl_dist.search.batch import batch_on
from igl_dist.search.batch.contract import Batch
from igl_dist.search.loss.contract import WEIGHT_ONE, Loss
from igl_dist.search.loss.objective import make_loss
from igl_dist.search.pool import pool_on
from igl_dist.search.pool.contract import Augmentation, PoolLayout
from igl_dist.search.problem import Problem, Samples

PARTS = ("isolation", "variants", "depth", "candidates")
NODES, INPUTS, OUTPUTS, CLASSES = 20000, 784, 16, 10
CHAIN, CANDIDATES = 300, 32
SAMPLES = {"cuda": 65536, "cpu": 2048}
# Three nodes in four read this far back, which keeps 64 values live.
SPAN = 84
MODELS = {
    "INT8, P = 15": ModelOptions(scale=15),
    "INT16, P = 255": ModelOptions(scale=255, shift=10, parameter_bits=16, max_weight=2048, weight_step=1),
}
BURST_STEPS = 3000  # a timed burst repeats a short chain until it has run about this many steps


def banded_graph(model: ModelOptions) -> Graph:
    """Each node reads the one before it, and an earlier node or an input.

    So the chain of the `n`th node from the end has `n` nodes, and a full pass needs no more slots.
    """
    nodes = np.arange(NODES, dtype=np.int32)
    far = np.where((nodes % 4 > 0) & (nodes >= SPAN), INPUTS + nodes - SPAN, nodes * 97 % INPUTS)
    parameters = random_parameters(model, 0, nodes)
    # Weights of one and a half keep a change alive all the way to the outputs.
    parameters[:, :2] = np.where(parameters[:, :2] < 0, -3, 3) << model.shift - 1
    parameters[:, 2] = 3 * model.scale // 2 - (parameters[:, :2].sum(axis=1) * model.scale >> model.shift + 1)
    narrow = parameters.astype(f"int{model.parameter_bits}")
    sources = np.column_stack([INPUTS + nodes - 1, far])
    return Graph(INPUTS, model.scale, model.shift, sources, nodes, narrow, INPUTS + nodes[-OUTPUTS:])


def synthetic_batch(backend: Backend, graph: Graph, loss: Loss, samples: int, seed: int) -> Batch:
    """Random levels, scores, targets and weights. The scores are not the graph's, which no kernel minds."""
    random, controls = np.random.default_rng(seed), Controls(backend)
    first = np.zeros(graph.inputs, np.int32)
    rows = Samples(np.zeros((samples, 1), np.uint8), np.zeros(samples, np.int32), 0, samples)
    problem = Problem(
        "classify", loss.scores, ChannelMap(first, first, np.zeros((1, 256), np.uint8)), rows, rows
    )
    pool = pool_on(backend)(controls, problem, PoolLayout(0, samples), Augmentation(), (0, 1))
    batch = batch_on(backend)(pool, loss, samples)
    batch.hold_levels()

    weights = random.integers(1, 4 * WEIGHT_ONE, batch.pitch) * (np.arange(batch.pitch) < samples)
    backend.write(batch.weights, weights)
    backend.write(batch.levels, random.integers(graph.scale + 1, size=batch.levels.shape, dtype=np.uint8))
    backend.write(batch.scores, random.integers(-8 * graph.scale, 8 * graph.scale, batch.scores.shape))
    backend.write(batch.targets, random.integers(loss.scores if loss.classifies else 512, size=batch.pitch))
    _, end = backend.span(samples, (0, 1))
    backend.write(batch.sizes, np.array([samples, end, 0, end, WEIGHT_ONE]))
    return batch


def loaded_evaluator(
    cached: CachedGraph, chains: Sequence[Chain], moves: NDArray[np.int32]
) -> DirectEvaluator:
    """An evaluator of one wave, whose candidates may take any INT16 value. Tune it before it runs."""
    shape = WaveShape(
        chains=len(chains),
        candidates=moves.shape[1],
        own=range(len(chains)),
        longest=max(len(chain.steps) for chain in chains),
        most_reached=max(len(chain.outputs) for chain in chains),
        limits=(1 << 15, -(1 << 15), (1 << 15) - 1),
    )
    evaluator = kernels_on(cached.backend)[1](cached, shape)
    evaluator.load(chains, moves)
    return evaluator


@dataclass(frozen=True, eq=False)
class Timing:
    seconds: float
    changes: NDArray[np.int64]
    evaluations: int  # of nodes
    slots: int
    variant: Variant | None

    def row(self) -> Row:
        row = {"milliseconds": self.seconds * 1e3, "node evaluations/s": self.evaluations / self.seconds}
        return row | {"live values": self.slots} | ({"variant": str(self.variant)} if self.variant else {})

    def agrees_with(self, other: "Timing") -> bool:
        return bool(self.changes.any()) and np.array_equal(self.changes, other.changes)


class Rig:
    def __init__(self, backend: Backend, model: ModelOptions, samples: int, repeats: int) -> None:
        self.backend, self.samples, self._model, self._repeats = backend, samples, model, repeats
        graph = banded_graph(model)
        batch = synthetic_batch(backend, graph, make_loss(Config(model=model), CLASSES), samples, seed=0)
        readout = np.random.default_rng(0).integers(-2, 3, (OUTPUTS, CLASSES), dtype=np.int32)
        self._chains = Chains(graph)
        self._cached = kernels_on(backend)[0](batch, graph, readout)
        self._cached.fill_cache()

    def time(
        self,
        length: int = CHAIN,
        candidates: int = CANDIDATES,
        variant: Variant | None = None,
        full: bool = False,
    ) -> Timing:
        """With no variant, the one that training would choose."""
        row = NODES - length
        chain = self._chains.compile(row, range(NODES)) if full else self._chains[row]
        moves = np.zeros((1, candidates, CANDIDATE_FIELDS + 1), np.int32)
        moves[..., :3], moves[..., REPLACED] = random_parameters(self._model, 1, np.arange(candidates)), 0b111
        evaluator = loaded_evaluator(self._cached, [chain], moves)
        if variant and isinstance(evaluator, CudaEvaluator):
            evaluator.use(variant, chain.slots, len(chain.cached))
        else:
            evaluator.tune(chain.slots, len(chain.cached), "auto")
        evaluator.generate()
        return Timing(
            self._seconds(evaluator, max(1, BURST_STEPS // max(len(chain.steps), 100))),
            self.backend.download(evaluator.changes),
            len(chain.steps) * candidates * self.samples,
            chain.slots,
            getattr(evaluator, "variant", None),
        )

    def _seconds(self, evaluator: DirectEvaluator, burst: int) -> float:
        """The median, after a first burst that warms up."""

        def work() -> None:
            for _ in range(burst):
                evaluator.evaluate()

        times = []
        for _ in range(1 + self._repeats):
            started = time.perf_counter()
            self.backend.replay("burst", work)
            self.backend.synchronize()
            times.append((time.perf_counter() - started) / burst)
        self.backend.close()  # Forgets the recording.
        return statistics.median(times[1:])


def isolation(report: Report, name: str, rig: Rig, tuned: Timing) -> None:
    full = rig.time(variant=tuned.variant, full=True)
    for work, timing in ((f"chain of {CHAIN}", tuned), (f"all {NODES} nodes", full)):
        row = {"model": name, "recomputed": work, **timing.row(), "speed-up": full.seconds / timing.seconds}
        report.add("Chain against full recomputation", row)
    report.checks[f"{name}: the chain gives the scores of a full recomputation"] = tuned.agrees_with(full)


def variants(report: Report, rig: Rig, tuned: Timing, best: Variant) -> None:
    """Each differs from the tuned variant in one thing."""
    others = [
        *(replace(best, mapping=mapping) for mapping in MAPPINGS),
        *(replace(best, words=words) for words in (1, 2, 4)),
        replace(best, staged=not best.staged),
        replace(best, table=not best.table),
        replace(best, fused=False),
    ]
    timings = [tuned, *(rig.time(variant=variant) for variant in others if variant != best)]
    for timing in timings:
        report.add("Variants of the kernel", timing.row() | {"time / tuned": timing.seconds / tuned.seconds})
    report.checks["All variants give the same scores"] = all(map(tuned.agrees_with, timings))


def run(context: Context) -> Report:
    report, parts = Report(), context.choose(PARTS)
    open_rig = partial(Rig, context.backend(), samples=SAMPLES[context.device], repeats=context.repeats or 5)
    (first_name, first_model), *other_models = MODELS.items()
    rig = open_rig(first_model)
    tuned = rig.time()
    if "isolation" in parts:
        isolation(report, first_name, rig, tuned)
        for name, model in other_models:
            other = open_rig(model)
            isolation(report, name, other, other.time())
    if "variants" in parts and tuned.variant:
        variants(report, rig, tuned, tuned.variant)
    elif "variants" in parts:
        report.notes.append("The kernel's variants exist on a GPU only.")
    for length in (3, 30, 300, 3000) if "depth" in parts else ():
        report.add("Chain length", {"nodes": length, **rig.time(length=length).row()})
    for count in (6, 32, 128, 512) if "candidates" in parts else ():
        report.add("Candidate count", {"candidates": count, **rig.time(candidates=count).row()})
    report.notes.append(
        f"Synthetic: {CANDIDATES} candidates x {rig.samples} samples, {CLASSES} classes, and a chain of "
        f"{CHAIN} nodes with {OUTPUTS} outputs, unless a row says otherwise. Times include the loss and "
        "its reduction."
    )
    return report
