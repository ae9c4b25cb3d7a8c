"""Waves of several cascades, which are grown apart on one batch and committed together.

Candidate shards then need no message while they grow theirs. A single cascade needs two at every level.
"""

from collections.abc import Hashable

import numpy as np

from igl_dist.backends.controls import Control
from igl_dist.families.cascade.search import CascadeSearch
from igl_dist.search.batch.contract import END, PART_END, PART_START
from igl_dist.search.pool.contract import Pool
from igl_dist.search.workspace import Workspace


class AbreastSearch(CascadeSearch):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        backend, batch, model = workspace.backend, workspace.batch, self.kernels
        self._abreast = count = min(self._options.abreast, self.count_of_cascades)
        self.waves_per_sweep = -(-self.count_of_cascades // count)
        self.kinds = ("grow",)

        room = -(-sum(self._options.level_sizes) // 4) * 4  # so that a cascade's values are whole words
        gates = backend.zeros((count, room, 2), np.int32)
        values = backend.zeros((count, room, batch.loss.scores), np.int8)
        self._spans = backend.zeros((count, 2), np.int32)
        self._changes = backend.zeros(count, np.int64)
        starts = backend.upload(room * np.arange(count + 1, dtype=np.int32))
        self._trials = model.twin(batch, gates.reshape(-1, 2), values.reshape(count * room, -1), starts)
        # The device sets how many were accepted, so the host must not.
        self._trials.plan = Control(np.zeros(3, np.int32), backend.zeros(3, np.int32))

        self._whole = batch.unparted()
        own = workspace.exchange.own_candidates(count)
        self._growers = {
            place: model.twin(self._whole, gates[place], values[place], self._spans[place]) for place in own
        }
        self._share_trials = workspace.exchange.joining_winners((gates, values, self._spans), own)

    def plan(self, wave: int) -> Hashable:
        first = min(wave * self._abreast, self.count_of_cascades)  # It plans one past the last, too.
        self.kernels.plan.set(0, min(first + self._abreast, self.count_of_cascades), first)
        for place, grower in self._growers.items():
            self._plan_cascade(grower, first + place, 0, 0)
        return "grow"

    def run_wave(self, kind: Hashable) -> None:
        backend, exchange, sizes = self.workspace.backend, self.workspace.exchange, self._whole.sizes
        with backend.stage("pool"):
            backend.copy(sizes, self.workspace.batch.sizes)
            backend.clear(sizes[PART_START:PART_END])
            backend.copy(sizes[PART_END : PART_END + 1], sizes[END : END + 1])
        for grower in self._growers.values():
            self._search(grower, kind, exchange.sum_tables)
        with backend.stage("commit"):
            self._share_trials()
            backend.clear(self._changes)
            self.kernels.measure_trials(self._trials, self._changes)
            exchange.sum_changes(self._changes)
            self.kernels.adopt_trials(self._trials, self._spans, self._changes)

    def refresh(self, pool: Pool) -> None:
        self._trials.forward(pool)

    def _effort(self) -> tuple[int, int, int]:
        searched, depths, _ = super()._effort()
        searched, depths = self.workspace.exchange.sum_candidate_counts([searched, depths]).tolist()
        return searched, depths, self._abreast
