"""Launches `trees.cu`, `root_tables.cu`, `tables.cu` and `choose.cu`."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from igl_dist.backends.base import SAMPLE_TILE, Array
from igl_dist.backends.cuda.backend import blocks_for
from igl_dist.families.forest.contract import SEED_BITS, SHORTLIST, WIRING_GROUP, Step
from igl_dist.families.forest.packed import PackedForest, columns_for
from igl_dist.families.trees.cuda import CudaTrees
from igl_dist.model.functions import PASS_LEFT, ZERO
from igl_dist.search.batch.cuda import CudaBatch, batch_constants
from igl_dist.search.loss.contract import Objective
from igl_dist.search.pool.contract import Pool

HERE = Path(__file__).parent
THREADS = 256
SAMPLES_PER_BLOCK = 4 * THREADS
PRODUCT_THREADS = 256
CHOOSE_THREADS = 512
MIN_TREE_SPLITS = 8
MAX_SCORES_PER_BLOCK = 28
ROOT_TREES_PER_BLOCK = 4
MAX_SEEDLING_BYTES = 44_000


class CudaForest(PackedForest, CudaTrees):
    batch: CudaBatch
    searched: CudaBatch

    def prepare(self) -> None:
        super().prepare()
        backend, batch, own = self.backend, self.searched, len(self.own)
        levels, stride = self.scale + 1, 4 if self.scale < 4 else 8
        # A warp's sums, 4 registers for each kept value, output and level, must fit its 255 registers.
        self._kept_per_warp, self._outputs_per_warp = min(levels, 4), self.scale if stride == 4 else 1
        # Larger scales have so many tiles that a block's warps gain more by sharing their operands.
        self._warps_per_tile = 4 if stride == 4 else 1
        self._staged_trees = 32 if self.ports <= 16 else 16  # to fit shared memory
        self._tree_room = 256 * (own // 256 + 1)  # rounded up, so that most waves share compiled code
        self._score_blocks = blocks_for(batch.loss.scores, MAX_SCORES_PER_BLOCK)
        shape = batch_constants(batch) | {
            "DEPTH": self.ports.bit_length() - 1,
            "SCALE": self.scale,
            "STRIDE": stride,
            "WIRING_GROUP": WIRING_GROUP,
            "LIMBS": self.limbs,
            "THREADS": THREADS,
        }
        trees = {
            "SCORES_PER_BLOCK": blocks_for(batch.loss.scores, self._score_blocks),
            "STAGED_TREES": self._staged_trees,
            "SEED_BITS": SEED_BITS,
            "ZERO": ZERO,
        }
        tables = {
            "PRODUCT_THREADS": PRODUCT_THREADS,
            "KEPT_PER_WARP": self._kept_per_warp,
            "OUTPUTS_PER_WARP": self._outputs_per_warp,
            "WARPS_PER_TILE": self._warps_per_tile,
            "PASS_LEFT": PASS_LEFT,
        }
        choice = {
            "CHOOSE_THREADS": CHOOSE_THREADS,
            "SHORTLIST": SHORTLIST,
            "PASS_LEFT": PASS_LEFT,
        }
        roots = {
            "TREES_PER_ITEM": ROOT_TREES_PER_BLOCK,
            "TREE_ROOM": self._tree_room,
            "SEED_SIZE": self.tabulation.seed_size if self._seedlings_share_terms() else 0,
        }
        self._trees = backend.compile(HERE / "trees.cu", shape | trees)
        self._root_tables = backend.compile(HERE / "root_tables.cu", shape | roots)
        self._tables = backend.compile(HERE / "tables.cu", shape | tables)
        self._choose = backend.compile(HERE / "choose.cu", shape | choice)

        self._functions = self.function_tables(stride)
        self._roots = backend.zeros((own, batch.pitch), np.uint8)
        self._root_entries = backend.zeros((own * self.limbs, batch.pitch, stride), np.uint8)
        self._planes = backend.zeros((own * self.limbs, self.scale + 2, batch.pitch), np.uint8)
        self._units = backend.zeros(own, np.int64)  # the weighted loss of one step of each tree's table
        self._lottery = (self.lottery, self.lottery.shape[1], self.patches.device)
        self._ones = backend.upload(np.ones(batch.pitch, np.uint8))
        self._changed_trees = backend.upload(np.array([2 * self.wave], np.int32))

    def _seedlings_share_terms(self) -> bool:
        """Whether `seedlings.cuh` fits shared memory, and has enough trees to repay its table."""
        loss, shifts = self.batch.loss, 4 * self.scale * self.tabulation.seed_size + 1
        fits = (shifts * (loss.scores + 1) + loss.scores) * 128 + 4 * self._tree_room <= MAX_SEEDLING_BYTES
        repays = loss.scores > 2 and len(self.own) * self.scale >= 2 * shifts
        return loss.objective == Objective.CROSS_ENTROPY and fits and repays

    def _sample_blocks(self, rows: int, samples_per_block: int, blocks_each: int) -> tuple[int, int]:
        """A grid for `rows` rows over the batch, with about `blocks_each` blocks on each multiprocessor."""
        wanted = max(1, blocks_each * self.backend.multiprocessors // max(rows, 1))
        return min(wanted, blocks_for(self.searched.pitch, samples_per_block)), rows

    def _add_scores(self, pool: Pool, genes: Array, weights: Array, count: Array) -> None:
        start, stop = pool.span.start, pool.span.stop
        across = blocks_for(stop - start, SAMPLES_PER_BLOCK)
        splits = max(blocks_for(8 * self.backend.multiprocessors, max(across, 1)), MIN_TREE_SPLITS)
        splits = min(splits, blocks_for(len(genes), self._staged_trees))
        self.backend.launch(
            self._trees, "add_forest_scores", (across * splits, self._score_blocks), THREADS,
            pool.own_scores, pool.levels, pool.pitch, start, stop, genes, weights, count, self._functions,
            splits,
        )  # fmt: skip

    def forward(self, pool: Pool) -> None:
        self._add_scores(pool, self.genes, self.weights, self.plan.device[1:])

    def add_wave_scores(self, pool: Pool) -> None:
        self._add_scores(pool, self.wave_genes, self.wave_weights, self._changed_trees)

    def list_channels(self, listed: Array, replaced: Array) -> None:
        self.backend.launch(
            self._trees, "list_channels", blocks_for(len(listed), THREADS), THREADS,
            listed, len(listed), self.genes, self.members.device, self.wave, *self._lottery, self.plan.device,
            replaced, len(replaced), self.tabulation.rewirings,
        )  # fmt: skip

    def draw_seeds(self, seat: int) -> None:
        batch = self.batch
        self.backend.launch(
            self._trees, "draw_seeds", self._sample_blocks(1, THREADS, 4), THREADS,
            self.seeds[seat], self.wave, batch.scores, batch.targets, batch.dither, batch.sizes, batch.pitch,
        )  # fmt: skip

    def plant_seeds(self) -> None:
        self.backend.launch(
            self._trees, "plant_seeds", self.wave, 32,
            self.weights, self.genes, self.members.device, self.seeds, len(self.seeds), self.plan.device,
        )  # fmt: skip

    def features(self, genes: Array, target: Array, whole_batch: bool = False) -> None:
        batch = self.searched if whole_batch else self.batch
        self.backend.launch(
            self._trees, "write_roots", self._sample_blocks(len(genes), 8 * THREADS, 8), THREADS,
            target, batch.levels, *batch.rows, batch.pitch, batch.sizes, int(whole_batch), genes,
            self._functions,
        )  # fmt: skip

    def tabulate_roots(self) -> None:
        batch = self.searched
        self.features(self.own_trial, self._roots, whole_batch=True)
        grid = self._sample_blocks(blocks_for(len(self.own), ROOT_TREES_PER_BLOCK), SAMPLE_TILE, 16)
        self.backend.launch(
            self._root_tables, "root_tables", grid, SAMPLE_TILE,
            self._root_entries, self._units, self._roots, self.commit.factors[self.own.start :],
            len(self.own), batch.scores, batch.targets, batch.weights, batch.dither, batch.sizes, batch.pitch,
            batch.loss.step, batch.loss.reach, self.plan.device, len(self.genes) - self.wave,
        )  # fmt: skip

    def evaluate_chains(self, step: Step) -> None:
        batch = self.searched
        grid = self._sample_blocks(len(self._planes), SAMPLES_PER_BLOCK, 4)
        self.backend.launch(
            self._tables, "chain_tables", grid, THREADS,
            self._planes, self._root_entries, batch.levels, *batch.rows, batch.pitch, batch.sizes,
            self.own_trial, self._functions, step.replaced,
        )  # fmt: skip

    def accumulate_errors(self, step: Step) -> None:
        backend, batch, own = self.backend, self.searched, self.own
        if not own:
            return
        covered = own.stop - own.start // WIRING_GROUP * WIRING_GROUP
        row_tiles = blocks_for(step.rewirings + 9, 16)
        slices = blocks_for(self.scale + 1, self._kept_per_warp) * self.scale // self._outputs_per_warp
        warps = blocks_for(covered, WIRING_GROUP) * WIRING_GROUP // 8 * row_tiles * slices * self.limbs
        blocks = blocks_for(warps * self._warps_per_tile, PRODUCT_THREADS // 32)
        backend.launch(
            self._tables, "table_sums", (blocks, self._splits(blocks)), PRODUCT_THREADS,
            self.sums(step), columns_for(step.rewirings), self._planes, batch.levels, *batch.rows, self._ones,
            batch.pitch, batch.sizes, *self._lottery, self.plan.device, step.replaced, step.rewirings,
            own.start, own.stop, blocks_for(covered, 8), row_tiles,
        )  # fmt: skip

    def _splits(self, blocks: int) -> int:
        """Shares of the samples. One block fills a multiprocessor, so whole rounds of blocks are fastest."""
        count = self.backend.multiprocessors

        def duration(splits: int) -> float:
            # Adding a block's sums to memory takes about as long as multiplying this many samples.
            return blocks_for(blocks * splits, count) * (
                self.searched.pitch / splits / self._warps_per_tile + 256
            )

        return min(range(1, count + 1), key=duration)

    def choose(self, step: Step, part: range, share: Callable[[Array], None]) -> None:
        self.backend.launch(
            self._choose, "choose_candidates", len(self.own), CHOOSE_THREADS,
            self.own_trial, self.sums(step), columns_for(step.rewirings), self._functions,
            len(self.functions), *self._lottery, self.commit.changes, self._units, self.plan.device,
            step.replaced, step.rewirings, self.own.start,
            shared=step.rewirings * (4 if self.limbs == 1 else 8),
        )  # fmt: skip
