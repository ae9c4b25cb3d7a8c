"""Launches `batch.cu`."""

from pathlib import Path

import numpy as np

from igl_dist.backends.base import SAMPLE_TILE, Array
from igl_dist.backends.cuda.backend import CudaBackend, blocks_for
from igl_dist.search.batch import contract
from igl_dist.search.batch.contract import Batch
from igl_dist.search.batch.reference import MIN_HARDNESS
from igl_dist.search.loss import contract as loss_contract
from igl_dist.search.loss.contract import Objective
from igl_dist.search.pool.contract import VOID
from igl_dist.search.pool.cuda import CudaPool
from igl_dist.search.problem import FULL_WEIGHT_BITS

SLOTS_PER_BLOCK = 512
GATHERED_ROWS = 4
SIZES = ("COUNT", "END", "PART_START", "PART_END", "HEAVIEST")
INDICES = ("KEY_BINS", "TOTAL_SAMPLES", "LAST_SAMPLES", "POOL_SAMPLES", "POOL_LOSS")
LIMITS = ("LOSS_ONE", "MAX_LOSS", "MAX_RESIDUAL", "WEIGHT_ONE", "MAX_WEIGHT", "TABLE_BITS", "TABLE_MAX")


def batch_constants(batch: Batch) -> dict[str, int]:
    """For any kernel that reads a batch. Step and reach are arguments, so tuning compiles nothing."""
    return {
        **{f"SIZE_{name}": getattr(contract, name) for name in SIZES},
        **{name: getattr(loss_contract, name) for name in LIMITS},
        **{objective.name: objective.value for objective in Objective},
        "SAMPLE_TILE": SAMPLE_TILE,
        "OBJECTIVE": batch.loss.objective.value,
        "CLASSIFIES": batch.loss.classifies,
        "SCORES": batch.loss.scores,
    }


class CudaBatch(Batch):
    backend: CudaBackend
    pool: CudaPool

    def prepare(self) -> None:
        self.pool.keep_packed()
        constants = {
            **batch_constants(self),
            **{name: getattr(contract, name) for name in INDICES},
            "WEIGHTED": self.pool.weights is not None,
            "FULL_WEIGHT_BITS": FULL_WEIGHT_BITS,
            "FINE_BITS": contract.FINE_BITS,
            "THRESHOLD_BITS": contract.MAX_THRESHOLD.bit_length() - 1,
            "VOID_TARGET": VOID,
            "MIN_HARDNESS": MIN_HARDNESS,
            "SLOTS_PER_BLOCK": SLOTS_PER_BLOCK,
            "GATHERED_ROWS": GATHERED_ROWS,
            "LEVELS_PER_BYTE": self.pool.levels_per_byte,
        }
        self._module = self.backend.compile(Path(__file__).with_name("batch.cu"), constants)
        unread = self.backend.zeros(1, np.int32)
        self._row_weights = unread if self.pool.weights is None else self.pool.weights
        self._blocks = blocks_for(self.pool.pitch, SLOTS_PER_BLOCK)
        self._counts = self.backend.zeros(self._blocks, np.int32)
        self._slots = self.backend.zeros(self.pitch, np.int32)

    def rate(self, bias: Array) -> None:
        pool, loss = self.pool, self.loss
        self.backend.launch(
            self._module, "rate_pool", min(self._blocks, 2 * self.backend.multiprocessors), SLOTS_PER_BLOCK,
            self.hardness, self.bins, self.histogram, self.pool_scores, pool.targets, pool.pitch,
            self.slots.start, self.slots.stop, pool.layout.first_slot, bias, self._row_weights, loss.step,
            loss.reach, loss.margin, self.plan.device,
        )  # fmt: skip

    def hold_levels(self, listed: int | None = None) -> None:
        self.levels = self.backend.zeros((listed or self.pool.channels, self.pitch), np.uint8)
        # For a kernel's `Rows`.
        self.rows = self.backend.zeros(self.pool.channels if listed else 1, np.int32), int(bool(listed))

    def repays_listing(self, channels: int) -> bool:
        """A listed channel's row is read for it alone, though it holds several."""
        return channels * self.pool.levels_per_byte < self.pool.channels

    def gather(self, bias: Array, channels: Array | None = None) -> None:
        launch, pool = self.backend.launch, self.pool
        launch(
            self._module, "count_batch", self._blocks, SLOTS_PER_BLOCK,
            self._counts, self.lowest_bin, self.tally, self.bins, pool.pitch, self.histogram,
            self.plan.device,
        )  # fmt: skip
        launch(
            self._module, "place_batch", self._blocks, SLOTS_PER_BLOCK,
            self._slots, self.scores, self.targets, self.weights, self.dither, self.sizes, self.pitch,
            self.histogram, self._counts, self.lowest_bin, self.bins, self.hardness, self.pool_scores,
            pool.targets, pool.pitch, pool.layout.first_slot, bias, self._row_weights, self.loss.margin,
            self.plan.device, *self.part,
        )  # fmt: skip
        kernel, wanted = (
            ("gather_levels", (pool.channels,))
            if channels is None
            else ("gather_listed", (self.rows[0], channels, len(channels)))
        )
        launch(
            self._module, kernel, 8 * self.backend.multiprocessors, SAMPLE_TILE,
            self.levels, self.pitch, pool.packed, pool.pitch, *wanted, self._slots, self.sizes,
        )  # fmt: skip
