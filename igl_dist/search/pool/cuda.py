"""Launches `pool.cu`."""

from dataclasses import astuple
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import SAMPLE_TILE, Array
from igl_dist.backends.cuda.backend import CudaBackend, blocks_for
from igl_dist.backends.cuda.streaming import MappedRows, RowStream
from igl_dist.search.pool import contract
from igl_dist.search.pool import reference as definition
from igl_dist.search.pool.contract import Pool

THREADS = 128
SLOTS_PER_BLOCK = 32
# Enough reads in flight to fill the bus, from few enough multiprocessors to leave the search most.
FETCH_BLOCKS, FETCH_THREADS = 16, 1024
DRAWS = ("CHOSEN", "MIRRORED", "SHIFT_X", "ROTATION", "STRETCH_X", "NOISE", "ELASTIC")


class CudaPool(Pool):
    backend: CudaBackend
    _stream: MappedRows | RowStream | None = None
    _requested: tuple[int, int] | None = None

    def hold(self, measurements: NDArray[np.uint8]) -> Array:
        # A pool that takes every row is as large as the data, so streaming would save nothing.
        if self.layout.group == 1 or 2 * measurements.nbytes <= self.backend.free_bytes():
            return super().hold(measurements)
        tile = self.backend.zeros((self.layout.slots, self.width), np.uint8)
        self._stream = self.backend.map_rows(measurements) or self.backend.stream_rows(measurements, tile)
        return tile

    def request(self, order_key: int, turn: int) -> None:
        if not self._stream or self._requested == (order_key, turn):
            return
        self._requested = order_key, turn
        if isinstance(self._stream, MappedRows):
            self._stream.start(partial(self._fetch, self._stream.address, order_key, turn))
        else:
            self._stream.start(partial(self.layout.picks, order_key, turn))

    def _fetch(self, rows: Array, order_key: int, turn: int) -> None:
        self.backend.launch(
            self._module, "fetch_rows", min(FETCH_BLOCKS, self.backend.multiprocessors), FETCH_THREADS,
            self.measurements, rows, self.width, self._layout, np.uint32(order_key), np.uint32(turn),
        )  # fmt: skip

    def receive(self) -> None:
        if self._stream:
            self._stream.wait()

    def prepare(self) -> None:
        highest = int(self.backend.download(self.tables).max())
        self.levels_per_byte = 4 if highest < 4 else 2 if highest < 16 else 1
        self.packed = self.levels
        constants = {
            "SAMPLE_TILE": SAMPLE_TILE,
            **{name: getattr(definition, name) for name in DRAWS},
            "WARP_GRID": contract.WARP_GRID,
            "VOID_TARGET": contract.VOID,
            "THREADS": THREADS,
            "FETCH_THREADS": FETCH_THREADS,
            "LEVELS_PER_BYTE": self.levels_per_byte,
            "SLOTS_PER_BLOCK": SLOTS_PER_BLOCK,
        }
        self._module = self.backend.compile(Path(__file__).with_name("pool.cu"), constants)
        layout = self.layout
        fields = [*astuple(layout), layout.first_slot, layout.slots, self._stream is not None]
        self._layout = self.backend.upload(np.array(fields, np.int32))
        self._augmentation = self.backend.upload(np.array(astuple(self.augmentation), np.int32))

    def keep_packed(self) -> None:
        """Have `fill` keep `packed` at `levels_per_byte`: drawing a batch reads most of the pool."""
        if self.levels_per_byte > 1:
            rows = blocks_for(self.channels, self.levels_per_byte)
            self.packed = self.backend.zeros((rows, self.pitch), np.uint8)

    def carry(self, by_slot: Array, by_row: Array, slots: slice) -> None:
        self.backend.launch(
            self._module, "carry_rows", blocks_for(self.pitch, THREADS), THREADS,
            by_slot, self.pitch, by_row, len(by_slot), slots.start, slots.stop, self._layout,
            self.keys.device,
        )  # fmt: skip

    def fill(self) -> None:
        self.backend.launch(
            self._module, "fill_pool", blocks_for(self.layout.slots, SLOTS_PER_BLOCK), THREADS,
            self.levels, self.targets, self.pitch, self.channels, self.measurements, self.width,
            self.row_targets, self.source_of, self.table_of, self.tables, self._layout, self._augmentation,
            self.keys.device,
        )  # fmt: skip
        if self.packed is not self.levels:
            self.backend.launch(
                self._module, "pack_levels", 16 * self.backend.multiprocessors, THREADS,
                self.packed, self.levels, self.pitch, self.channels,
            )  # fmt: skip
