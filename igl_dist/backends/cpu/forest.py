"""The forest and its tabulated evaluator, on the kernels of `trees`, `tables` and `choosing`."""

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import SAMPLE_TILE, Array
from igl_dist.backends.contracts.batch import END, PART_END, PART_START
from igl_dist.backends.contracts.forest import WIRING_GROUP, Step
from igl_dist.backends.contracts.pool import Pool
from igl_dist.backends.cpu import choosing, tables, trees
from igl_dist.backends.cpu.backend import CpuBackend
from igl_dist.backends.cpu.binning import padded_columns
from igl_dist.backends.cpu.loss import loss_arguments
from igl_dist.backends.reference import forest
from igl_dist.backends.reference.loss import Integers
from igl_dist.model.functions import ZERO


class Forest(forest.Forest):
    backend: CpuBackend

    def prepare(self) -> None:
        self._forest = (self.functions.parameters.astype(np.int16), self.scale, self.functions.shift)
        self._own = slice(self.own.start, self.own.stop)
        self._tables = np.zeros((len(self.own), self.limbs, self.batch.pitch), np.uint64)
        self._word = np.dtype(f"u{1 << self.scale.bit_length()}")  # holds one byte for each output
        outputs = self.scale + 1
        self._function_cells = [
            (
                self.function_outputs(Step(1, port, 0)).reshape(-1, outputs**2)
                + np.arange(0, outputs**3, outputs)
            ).astype(np.uint16, order="C")
            for port in (0, 1)
        ]

    def add_scores(self, pool: Pool, genes: NDArray[np.int32], weights: NDArray[np.int32]) -> None:
        alive = genes[:, 1] != ZERO
        arguments = (pool.own_scores, genes[alive], weights[alive], self._forest, pool.levels)
        self.backend.spread_samples(trees.add_scores, *pool.span, *arguments)

    def tabulate_roots(self) -> None:
        batch, own = self.batch, self._own
        self.backend.spread_samples(
            tables.tabulate_roots,
            0,
            batch.sizes[END],
            self._tables,
            (self.trial[own], self.commit.factors[own], self.table_limits()[own]),
            self._forest,
            (batch.levels, batch.scores, batch.targets, batch.weights, batch.dither),
            loss_arguments(batch.loss),
        )

    def tabulate(self, step: Step) -> None:
        for group, channels in enumerate(self.other_channels(step)):
            start = max(group * WIRING_GROUP, self.own.start) - self.own.start
            stop = min((group + 1) * WIRING_GROUP, self.own.stop) - self.own.start
            for limb in range(self.limbs if start < stop else 0):
                self._tabulate_group(step, slice(start, stop), limb, channels)

    def _tabulate_group(self, step: Step, slots: slice, limb: int, channels: NDArray[np.int32]) -> None:
        genes, threads, outputs = self.trial[self._own][slots], self.backend.threads, self.scale + 1
        word = self._word.itemsize
        width = padded_columns(len(genes) * outputs * word)
        sums = np.zeros((threads, step.rewirings, self.scale, width), np.int32)
        own_sums = np.zeros((threads, len(genes), outputs**2, outputs), np.int32)
        self.backend.spread_samples(
            tables.tabulate,
            0,
            self.batch.sizes[END],
            sums,
            np.empty((threads, SAMPLE_TILE, width // word), self._word),
            own_sums,
            (genes, self._tables[slots], limb),
            self._forest,
            self.batch.levels,
            channels,
            step.replaced,
        )
        self.backend.spread(tables.collect, len(genes), self.sums(step)[slots], limb, sums, own_sums, word)

    def best_candidates(self, step: Step, part: range) -> Integers:
        choices, slots = np.zeros((len(self.own), 3), np.int64), slice(part.start, part.stop)
        present, cells = self.trial[self._own, step.node][slots].copy(), self._function_cells[step.port]
        arguments = (choices[slots], self.sums(step)[slots], step.rewirings, cells, present)
        self.backend.spread(choosing.choose, len(part), *arguments)
        return choices

    def outputs(self, count: int, target: Array) -> None:
        start, stop = self.batch.sizes[PART_START], self.batch.sizes[PART_END]
        arguments = (target, self.wave_genes[:count], self._forest, self.batch.levels)
        self.backend.spread_samples(trees.write_roots, start, stop, *arguments)
