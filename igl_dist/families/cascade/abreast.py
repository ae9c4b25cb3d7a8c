"""Waves of several cascades, which are grown apart on one batch and committed together.

Candidate shards then need no message while they grow theirs. A single cascade needs two at every level.
"""

import copy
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
        self._refiners = [copy.copy(model) for _ in range(count)]
        for refiner in self._refiners:
            refiner.plan = workspace.controls.reserve(3)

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
        first = min(wave * self._abreast, self.count_of_cascades)
        self.kernels.plan.set(0, min(first + self._abreast, self.count_of_cascades), first)
        for place, grower in self._growers.items():
            self._plan_cascade(grower, first + place, 0, 0)
        for place, refiner in enumerate(self._refiners, wave % self.waves_per_sweep * self._abreast):
            refiner.plan.set(0, place % self.count_of_cascades, first)
        return "grow" if wave < self.waves_per_sweep else "refine"

    def run_wave(self, kind: Hashable) -> None:
        if kind == "grow":
            self._grow_abreast()
        else:
            self._refine_in_turn()

    def _refine_in_turn(self) -> None:
        """Each on a batch of its own, as if it were a wave. That leaves `refresh` no trials to add."""
        workspace = self.workspace
        for place, refiner in enumerate(self._refiners):
            if place:
                workspace.draw_batch()
            self._search(refiner, "refine", workspace.exchange.sum_changes)
            with workspace.backend.stage("reference forward"):
                refiner.refresh(workspace.batch.pool)
        workspace.backend.clear(self._trials.plan.device)

    def _grow_abreast(self) -> None:
        backend, exchange, sizes = self.workspace.backend, self.workspace.exchange, self._whole.sizes
        with backend.stage("pool"):
            backend.copy(sizes, self.workspace.batch.sizes)
            backend.clear(sizes[PART_START:PART_END])
            backend.copy(sizes[PART_END : PART_END + 1], sizes[END : END + 1])
        for grower in self._growers.values():
            self._search(grower, "grow", exchange.sum_tables)
        with backend.stage("commit"):
            self._share_trials()
            backend.clear(self._changes)
            self.kernels.measure_trials(self._trials, self._changes)
            exchange.sum_changes(self._changes)
            self.kernels.adopt_trials(self._trials, self._spans, self._changes)

    def refresh(self, pool: Pool) -> None:
        self._trials.forward(pool)

    def _effort(self, waves: range) -> tuple[int, int, int]:
        searched, depths, _ = super()._effort(waves)
        searched, depths = self.workspace.exchange.sum_candidate_counts([searched, depths]).tolist()
        return searched, depths, self._abreast if waves.start < self.waves_per_sweep else 1
