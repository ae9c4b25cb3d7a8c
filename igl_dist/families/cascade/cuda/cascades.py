"""Launches `samples.cu` and `gates.cu`."""

from pathlib import Path
from typing import Any, Self

import numpy as np

from igl_dist.backends.base import Array
from igl_dist.backends.cuda.backend import CudaBackend, blocks_for
from igl_dist.families.cascade import contract, moves
from igl_dist.families.cascade.contract import CUT_BITS, Cascades
from igl_dist.families.cascade.moves import MOVES
from igl_dist.families.cascade.options import MAX_ABREAST, MAX_INPUTS
from igl_dist.families.cascade.reference import CLASS_DRAW
from igl_dist.search.batch.contract import POOL_LOSS, POOL_SAMPLES
from igl_dist.search.batch.cuda import batch_constants
from igl_dist.search.commit import contract as commit
from igl_dist.search.pool.contract import Pool

HERE = Path(__file__).parent
THREADS, WIDE_THREADS, GATE_THREADS = 256, 1024, 64
QUEUE_THREADS, MAX_STAGES = 256, 2
ROW_BYTES = 4 * len(MOVES)
MAX_STAGED_BYTES = 96 << 10
INDICES = ("CUT_BITS", "KEY", "CASCADE", "GROWN", "SEARCHED", "DEPTHS")
MOVE_NAMES = ("ODDS", "RESIDUALS", "CHANGE_BITS", "BALANCE_BITS", "SMALLEST_UP", "LARGEST_UP", "LARGEST_DOWN")


class CudaCascades(Cascades):
    backend: CudaBackend

    def prepare(self) -> None:
        backend, batch, slots, width = self.backend, self.batch, len(self.slots.host), len(self.masses)
        constants = {
            **batch_constants(batch),
            **{name: getattr(contract, name) for name in INDICES},
            **{name: getattr(moves, name) for name in MOVE_NAMES},
            **{f"TALLY_{name}": getattr(commit, name) for name in ("PROPOSALS", "COMMITS", "GAIN")},
            "POOL_LOSS": POOL_LOSS,
            "POOL_SAMPLES": POOL_SAMPLES,
            "CLASS_DRAW": CLASS_DRAW,
            "TEST_BITS": CUT_BITS + (MAX_INPUTS - 1).bit_length(),
            "THREADS": THREADS,
            "WIDE_THREADS": WIDE_THREADS,
            "GATE_THREADS": GATE_THREADS,
            "QUEUE_THREADS": QUEUE_THREADS,
            "MAX_STAGES": MAX_STAGES,
            "MAX_INPUTS": MAX_INPUTS,
        }
        self._by_sample = backend.compile(HERE / "samples.cu", constants)
        self._by_gate = backend.compile(HERE / "gates.cu", constants)
        if self.options.abreast > 1:
            self._by_trial = backend.compile(HERE / "trials.cu", constants | {"MAX_ABREAST": MAX_ABREAST})
        self._standings = backend.zeros((batch.pitch, batch.loss.scores), np.uint16)
        self._weights = backend.zeros(batch.pitch, np.int32)
        changes = backend.upload(self.moves.changes)
        self._lookup = (changes, self._standings, self._weights, batch.dither, self.moves.top_entry)
        self._prices = backend.upload(np.append(self.moves.move_prices, self.moves.least_support))
        self._words = slots // 8 + 1
        self._listed = backend.zeros((batch.pitch, 8 * self._words), np.uint16)
        # These three are kept for two levels, which take turns.
        self._queues = backend.zeros((2, batch.pitch, 2), np.int32)
        self._stretches = backend.zeros((2, width, 4), np.int32)
        self._ranges = backend.zeros((2, width, slots, 2), np.uint8)
        self._grids = backend.zeros((width, slots), np.int64)
        self._sums = backend.zeros((width, self.bins, len(MOVES)), np.int32)
        self._drawn_scores, self._split, self._tests = (backend.zeros(width, np.int32) for _ in range(3))
        self._splits = backend.zeros((width, 2), np.int32)
        self._gains = backend.zeros(width, np.int64)
        self._staged_rows = min(MAX_STAGED_BYTES, backend.max_shared_bytes) // ROW_BYTES

    def _over_samples(self, kernel: str, *arguments: Any) -> None:
        blocks = min(blocks_for(self.batch.pitch, THREADS), 8 * self.backend.multiprocessors)
        self.backend.launch(self._by_sample, kernel, blocks, THREADS, *arguments)

    def _add_scores(self, pool: Pool, values: Array, every: bool) -> None:
        across = blocks_for(pool.span.stop - pool.span.start, THREADS)
        splits = (
            min(blocks_for(8 * self.backend.multiprocessors, max(across, 1)), len(self.starts) - 1)
            if every
            else 1
        )
        self.backend.launch(
            self._by_sample, "add_cascade_scores", (across, splits), THREADS,
            pool.own_scores, pool.levels, pool.pitch, pool.span.start, pool.span.stop, self.gates, values,
            self.starts, self.plan.device, int(every),
        )  # fmt: skip

    def forward(self, pool: Pool) -> None:
        self._add_scores(pool, self.values, every=True)

    def refresh(self, pool: Pool) -> None:
        self._add_scores(pool, self.steps, every=False)

    def evaluate_moves(self) -> None:
        batch = self.batch
        self._over_samples(
            "find_standings", self._standings, self._weights, batch.scores, batch.targets, batch.weights,
            batch.sizes, batch.pitch, batch.loss.step, batch.loss.reach, self.moves.top_entry,
        )  # fmt: skip

    def plant(self) -> None:
        batch = self.batch
        self._over_samples(
            "plant", self._listed, self._words, self._queues[0], self._stretches[0], self.places, self.gates,
            self.values, self.starts, self.edges, batch.levels, self.slots.device, len(self.slots.host),
            self.plan.device, batch.sizes, batch.pitch,
        )  # fmt: skip

    def descend(self, level: int) -> None:
        batch = self.batch
        weighs = batch.loss.scores > 2 and level < self.options.levels
        if level or weighs:
            self.backend.launch(
                self._by_sample, "descend", batch.pitch // THREADS, THREADS,
                self._queues[level % 2], self._queues[1 - level % 2], self._stretches[level % 2], self.places,
                self.masses, int(weighs), self._splits, self.edges, level, batch.levels, batch.targets,
                batch.sizes, batch.pitch, *self._lookup,
            )  # fmt: skip

    def draw_candidates(self, level: int) -> None:
        self.backend.launch(
            self._by_gate, "draw_candidates", self.options.level_sizes[level], GATE_THREADS,
            self._drawn_scores, self._grids, self._ranges[level % 2], self._sums, self.bins, self.masses,
            self._ranges[1 - level % 2], self._split, self._tests, self.slots.device, len(self.slots.host),
            self.edges, level, self.plan.device, self.options.bins, self.share,
        )  # fmt: skip

    def accumulate_errors(self, level: int) -> None:
        stages = min(MAX_STAGES, self._staged_rows // 2 // self.bins, 1 << level)
        self.backend.launch(
            self._by_sample, "accumulate_bins", blocks_for(self.batch.pitch, QUEUE_THREADS), QUEUE_THREADS,
            self._sums, self.bins, stages, self._grids, len(self.slots.host), self._drawn_scores, self.edges,
            level, self._queues[level % 2], self._listed, self._words, self.batch.sizes, *self._lookup,
            shared=stages * self.bins * ROW_BYTES,
        )  # fmt: skip

    def sums(self, level: int) -> Array:
        return self.used(self._sums, level)

    def choose(self, level: int) -> None:
        launch, options, most = self.backend.launch, self.options, self.options.level_sizes[level]
        launch(
            self._by_gate, "best_tests", most, THREADS,
            self._tests, self._gains, self._ranges[level % 2], self._sums, self.bins, self._grids,
            len(self.slots.host), self.row_slots.device, self.edges, level, self._prices, self.batch.sizes,
            options.bins,
        )  # fmt: skip
        launch(
            self._by_gate, "split_gates", blocks_for(32 * most, THREADS), THREADS,
            self.gates, self.values, self.starts, self.edges, self._split, self._splits,
            self._stretches[1 - level % 2], self._stretches[level % 2], self.effort, self._tests, self._gains,
            self.slots.device, level, options.width // 2, self.batch.tally,
            np.int64(self.moves.gate_price), self.plan.device,
        )  # fmt: skip

    def find_tips(self) -> None:
        batch = self.batch
        model = (self.gates, self.starts)
        self._over_samples(
            "find_tips", self.places, *model, batch.levels, self.plan.device, batch.sizes, batch.pitch
        )

    def tabulate_tips(self) -> None:
        blocks = min(blocks_for(self.batch.pitch * len(MOVES), WIDE_THREADS), self.backend.multiprocessors)
        self.backend.launch(
            self._by_sample, "tabulate_tips", blocks, WIDE_THREADS,
            self.tip_sums, self._staged_rows, self.starts, self.plan.device, self.places, self.batch.sizes,
            *self._lookup, shared=self._staged_rows * ROW_BYTES,
        )  # fmt: skip

    def measure_steps(self) -> None:
        batch = self.batch
        self.backend.launch(
            self._by_gate, "set_steps", blocks_for(self.steps.size, THREADS), THREADS,
            self.steps, self.tip_sums, self.values, self.starts, self.plan.device, self._prices, batch.sizes,
            self.largest_value,
        )  # fmt: skip
        self._over_samples(
            "measure_steps", self.changes, self.steps, self.places, batch.scores, batch.targets,
            batch.weights, batch.sizes, batch.pitch, batch.loss.step, batch.loss.reach,
        )  # fmt: skip

    def adopt(self) -> None:
        self.backend.launch(
            self._by_gate, "adopt_steps", blocks_for(len(self.steps), THREADS), THREADS,
            self.values, self.steps, self.changes, self.tally, self.starts, self.plan.device,
            np.int64(self.min_gain),
        )  # fmt: skip

    def measure_trials(self, trials: Self, changes: Array) -> None:
        batch, count = self.batch, len(changes)
        blocks = min(blocks_for(batch.pitch, THREADS), 8 * self.backend.multiprocessors)
        self.backend.launch(
            self._by_trial, "measure_trials", blocks, THREADS,
            changes, count, len(trials.gates) // count, trials.gates, trials.values, batch.levels,
            batch.scores, batch.targets, batch.weights, batch.sizes, batch.pitch, batch.loss.step,
            batch.loss.reach,
        )  # fmt: skip

    def adopt_trials(self, trials: Self, spans: Array, changes: Array) -> None:
        room = len(trials.gates) // len(changes)
        self.backend.launch(
            self._by_trial, "adopt_trials", (blocks_for(room, THREADS), len(changes)), THREADS,
            self.gates, self.values, self.starts, self.tally, trials.plan.device, trials.gates, trials.values,
            spans, room, changes, self.plan.device, np.int64(self.min_gain),
        )  # fmt: skip
