"""Launches `dealing.cu`."""

from pathlib import Path

import numpy as np

from igl_dist.backends.base import Array
from igl_dist.backends.cuda.backend import CudaBackend, blocks_for
from igl_dist.search.batch.contract import KEY_BINS
from igl_dist.search.batch.cuda import CudaBatch, batch_constants
from igl_dist.search.dealing.contract import HISTOGRAM_WORDS, SAMPLES_PER_WORD, Dealer, Order

THREADS, COUNT_THREADS = 256, 1024


def arrays_of(batch: CudaBatch) -> tuple[Array | int, ...]:
    return batch.levels, *batch.rows, batch.scores, batch.targets, batch.weights, batch.dither, batch.pitch


class CudaDealer(Dealer):
    backend: CudaBackend
    batch: CudaBatch
    whole: CudaBatch

    def prepare(self) -> None:
        constants = {
            "KEY_BINS": KEY_BINS,
            "HISTOGRAM_WORDS": HISTOGRAM_WORDS,
            "LEVEL_BITS": self.bits,
            "THREADS": THREADS,
            "COUNT_THREADS": COUNT_THREADS,
        }
        self._module = self.backend.compile(
            Path(__file__).with_name("dealing.cu"), batch_constants(self.batch) | constants
        )
        self._starts = self.backend.zeros(self.ranks + 1, np.int32)

    def seat_histogram(self) -> None:
        self.backend.launch(
            self._module, "seat_histogram", (self.ranks, blocks_for(HISTOGRAM_WORDS, THREADS)), THREADS,
            self.histograms, self.batch.histogram, self.rank,
        )  # fmt: skip

    def join_histograms(self) -> None:
        self.backend.launch(
            self._module, "join_histograms", blocks_for(KEY_BINS + 1, THREADS), THREADS,
            self.batch.histogram, self.histograms, self.ranks,
        )  # fmt: skip

    def count(self) -> None:
        self.backend.launch(
            self._module, "count_shares", 1, COUNT_THREADS,
            self.counts, self._starts, self.whole.sizes, self.batch.sizes, self.histograms, self.ranks,
            self.batch.lowest_bin,
        )  # fmt: skip

    def _move(self, kernel: str, parcels: Array, batch: CudaBatch, order: Order, room: int) -> None:
        rows = order.places.shape[1]
        wanted = blocks_for(16 * self.backend.multiprocessors, self.ranks)
        blocks = min(wanted, blocks_for(max(rows * room // SAMPLES_PER_WORD, room), THREADS))
        self.backend.launch(
            self._module, kernel, (self.ranks, blocks), THREADS,
            parcels, np.int64(parcels.shape[1]), room, self.notes, 2 * self.notes.shape[1], order.channels,
            order.places, rows, self._starts, self.rank, *arrays_of(batch),
        )  # fmt: skip

    def pack(self, parcels: Array, order: Order, room: int) -> None:
        self._move("pack_parcels", parcels, self.batch, order, room)

    def unpack(self, parcels: Array, order: Order, room: int) -> None:
        self._move("unpack_parcels", parcels, self.whole, order, room)
