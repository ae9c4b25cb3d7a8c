"""The forest and its tabulated evaluator, on the kernels of `trees`, `tables` and `choosing`."""

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import SAMPLE_TILE, Array
from igl_dist.backends.cpu.backend import CpuBackend
from igl_dist.backends.cpu.binning import padded_columns
from igl_dist.families.forest.contract import WIRING_GROUP, Step
from igl_dist.families.forest.cpu import choosing, tables, trees
from igl_dist.families.forest.packed import PackedForest
from igl_dist.families.forest.reference import ReferenceForest
from igl_dist.model.functions import ZERO
from igl_dist.search.loss.cpu import loss_arguments
from igl_dist.search.loss.reference import Integers
from igl_dist.search.pool.contract import Pool


class CpuForest(PackedForest, ReferenceForest):
    backend: CpuBackend

    def prepare(self) -> None:
        super().prepare()
        self._forest = (self.functions.parameters.astype(np.int16), self.scale, self.functions.shift)
        self._own = slice(self.own.start, self.own.stop)
        self._root_tables, self._node_tables = np.zeros(
            (2, len(self.own), self.limbs, self.searched.pitch), np.uint64
        )
        self._inputs = np.zeros((len(self.own), 2, self.searched.pitch), np.uint8)  # replaced, and kept
        self._word = np.dtype(f"u{1 << self.scale.bit_length()}")  # holds one byte for each output
        outputs = self.scale + 1
        self._function_cells = [
            (self.function_outputs(port).reshape(-1, outputs**2) + np.arange(0, outputs**3, outputs)).astype(
                np.uint16, order="C"
            )
            for port in (0, 1)
        ]

    def add_scores(self, pool: Pool, genes: NDArray[np.int32], weights: NDArray[np.int32]) -> None:
        alive = (genes[:, 1] != ZERO) & weights.any(axis=1)
        arguments = (pool.own_scores, genes[alive], weights[alive], self._forest, pool.levels)
        self.backend.spread_samples(trees.add_scores, pool.span, *arguments)

    def tabulate_roots(self) -> None:
        batch, own = self.searched, self._own
        self.backend.spread_samples(
            tables.tabulate_roots,
            batch.drawn,
            self._root_tables,
            (self.own_trial, self.commit.factors[own], self.table_limits()[own]),
            self._forest,
            (batch.levels, batch.scores, batch.targets, batch.weights, batch.dither),
            loss_arguments(batch.loss),
        )

    def evaluate_chains(self, step: Step) -> None:
        targets, sources = (self._node_tables, self._inputs), (self.own_trial, self._root_tables)
        arguments = (targets, sources, self._forest, self.searched.levels, step.replaced)
        self.backend.spread_samples(tables.evaluate_chains, self.searched.drawn, *arguments)

    def accumulate_errors(self, step: Step) -> None:
        for group, channels in enumerate(self.other_channels(step)):
            start = max(group * WIRING_GROUP, self.own.start) - self.own.start
            stop = min((group + 1) * WIRING_GROUP, self.own.stop) - self.own.start
            for limb in range(self.limbs if start < stop else 0):
                self._accumulate_group(step, slice(start, stop), limb, channels)

    def _accumulate_group(self, step: Step, slots: slice, limb: int, channels: NDArray[np.int32]) -> None:
        count, threads, outputs = slots.stop - slots.start, self.backend.threads, self.scale + 1
        word = self._word.itemsize
        width = padded_columns(count * outputs * word)
        sums = np.zeros((threads, step.rewirings, self.scale, width), np.int32)
        own_sums = np.zeros((threads, count, outputs**2, outputs), np.int32)
        self.backend.spread_samples(
            tables.accumulate,
            self.searched.drawn,
            sums,
            np.empty((threads, SAMPLE_TILE, width // word), self._word),
            own_sums,
            (self._node_tables[slots], self._inputs[slots], limb),
            self.searched.levels,
            channels,
        )
        self.backend.spread(tables.collect, count, self.sums(step)[slots], limb, sums, own_sums, word)

    def best_candidates(self, step: Step, part: range) -> Integers:
        choices, slots = np.zeros((len(self.own), 3), np.int64), slice(part.start, part.stop)
        present, cells = self.own_trial[slots, step.node].copy(), self._function_cells[step.port]
        arguments = (choices[slots], self.sums(step)[slots], step.rewirings, cells, present)
        self.backend.spread(choosing.choose, len(part), *arguments)
        return choices

    def features(self, genes: Array, target: Array, whole_batch: bool = False) -> None:
        samples = self.batch.drawn if whole_batch else self.batch.own
        self.backend.spread_samples(
            trees.write_roots, samples, target, genes, self._forest, self.batch.levels
        )
