"""Runs waves: keeps the pool and its reference scores current, and calls the search."""

from collections.abc import Hashable

import numpy as np

from igl_dist.model.hashing import Stream
from igl_dist.model.network import Network
from igl_dist.search.layer import Arrays, LayerSearch
from igl_dist.search.schedule import Schedule


class Waves:
    def __init__(self, search: LayerSearch) -> None:
        self.search = search
        self.workspace = workspace = search.workspace
        self.schedule = Schedule(workspace.config.search, self.search.waves_per_sweep)
        self._pool = workspace.batch.pool
        self._filled: int | None = None  # which pool's samples and scores are in memory
        self._planned: tuple[int, Hashable] | None = None  # a wave whose controls were sent, and its kind

    def state(self) -> Arrays:
        return self.search.save() | {"bias": self.workspace.backend.download(self.workspace.bias)}

    def network(self, state: Arrays) -> Network:
        """The model in a host copy of the state: its layer, then the readout."""
        layer = self.search.layer(state)
        bias = (state["bias"] + layer.offsets).astype(np.int32)
        readout = layer.readout.astype(np.int8)
        if self.workspace.problem.hidden:  # Against it, the classes keep their order and their softmax.
            readout, bias = readout[:, :-1] - readout[:, -1:], bias[:-1] - bias[-1]
        return Network(layer.graph, readout, bias, layer.sharing)

    def restore(self, state: Arrays) -> None:
        self.search.load(state)
        self.workspace.backend.write(self.workspace.bias, state["bias"])
        self._filled = self._planned = None

    def warm_up(self) -> None:
        """Compile and record every program by running it on an empty batch. Restore the state afterwards."""
        self._plan(0, 0, 0)
        self.workspace.backend.replay("fill", self._fill)
        for kind in self.search.kinds:
            self.search.queue_wave(kind)
        self.workspace.backend.replay("refresh", self._refresh)
        for tally in (self.workspace.batch.tally, *self.search.tallies):
            self.workspace.backend.clear(tally)
        self.workspace.exchange.settle_waits()  # Waiting for a rank that compiles is not training.

    def run(self, wave: int) -> None:
        """Queue one wave. On a GPU this returns at once, or when a batch to be dealt has been drawn."""
        pool, planned, self._planned = self._pool_number(wave), self._planned, None
        if planned is None or planned[0] != wave:
            planned = wave, self._plan(wave, pool, self.schedule.batch(wave))
        replay = self.workspace.backend.replay
        if pool != self._filled:
            self._pool.request(*self._turn(pool))
            self._pool.receive()
            replay("fill", self._fill)
            self._pool.request(*self._turn(pool + 1))
            self._filled = pool
        self.search.queue_wave(planned[1])
        if self._pool_number(wave + 1) == pool:
            replay("refresh", self._refresh)

    def plan_ahead(self, wave: int) -> None:
        """Plan the wave after a pause while the device is still busy, so that it can start at once."""
        if self.search.plans_by_number:
            self._planned = wave, self._plan(wave, self._pool_number(wave), self.schedule.batch(wave))

    def _pool_number(self, wave: int) -> int:
        varies = self._pool.augmentation.active or self._pool.layout.group > 1
        return wave // self.workspace.config.search.pool_waves if varies else 0

    def _turn(self, pool: int) -> tuple[int, int]:
        return self.workspace.key(Stream.POOL_ROWS), pool % self._pool.layout.group

    def _plan(self, wave: int, pool: int, batch: int) -> Hashable:
        key = self.workspace.key
        self._pool.keys.set(*self._turn(pool), key(Stream.AUGMENT, pool))
        self.workspace.batch.plan.set(batch, key(Stream.BATCH, wave), key(Stream.DITHER, wave))
        kind = self.search.plan(wave)
        self.workspace.controls.send()
        return kind

    def _fill(self) -> None:
        backend = self.workspace.backend
        with backend.stage("pool"):
            self._pool.load()
        with backend.stage("reference forward"):
            self._pool.reset_scores()
            self.search.forward(self._pool)

    def _refresh(self) -> None:
        with self.workspace.backend.stage("reference forward"):
            self.search.refresh(self._pool)
