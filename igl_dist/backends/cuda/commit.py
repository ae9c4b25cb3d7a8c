"""Launches `commit.cu`."""

from typing import Any

import numpy as np

from igl_dist.backends.base import SAMPLE_TILE
from igl_dist.backends.contracts import commit
from igl_dist.backends.cuda.backend import CudaBackend
from igl_dist.backends.cuda.constants import blocks_for, loss_constants


class Commit(commit.Commit):
    backend: CudaBackend

    def prepare(self) -> None:
        constants = {
            **loss_constants(self.batch.loss),
            **{f"TALLY_{name}": getattr(commit, name) for name in ("PROPOSALS", "COMMITS", "GAIN")},
            "PREFIXES": commit.PREFIXES,
            "PREFIX_SHARES": sum(share << 5 * index for index, share in enumerate(commit.PREFIX_SHARES)),
        }
        self._module = self.backend.compile("commit.cu", constants)

    def _over_samples(self, kernel: str, blocks_each: int, *arguments: Any) -> None:
        batch = self.batch
        self.backend.launch(
            self._module, kernel, blocks_each * self.backend.multiprocessors, SAMPLE_TILE, *arguments,
            batch.scores, batch.targets, batch.weights, batch.sizes, batch.pitch, batch.loss.step,
            batch.loss.reach, self.values, self.factors, self.offsets, self.proposals, self.cells,
        )  # fmt: skip

    def measure_each(self, first_round: bool) -> None:
        self._over_samples("measure_proposals", 8, self.changes, self.accepted, int(first_round))

    def measure_prefixes(self, first_round: bool) -> None:
        self.backend.launch(
            self._module, "rank_proposals", blocks_for(self.proposals, SAMPLE_TILE // 32), SAMPLE_TILE,
            self.order, self.prefix_changes, self.accepted, self.tally, self.changes, self.proposals,
            np.int64(self.min_gain), int(first_round),
        )  # fmt: skip
        self._over_samples("measure_prefixes", 4, self.prefix_changes, self.order)

    def accept(self) -> None:
        arguments = (self.accepted, self.tally, self.changes, self.prefix_changes, self.order)
        self._over_samples("accept_prefix", 4, *arguments)
