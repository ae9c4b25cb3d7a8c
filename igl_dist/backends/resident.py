"""Rows that were computed in a backend's memory, and stay there."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array, Backend


@dataclass(frozen=True, eq=False)
class Resident:
    backend: Backend
    rows: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.rows.shape[1]

    def __getitem__(self, picks: NDArray[np.integer] | slice) -> NDArray[np.uint8]:
        """A host copy of these rows."""
        if isinstance(picks, slice):
            return self.backend.download(self.rows[picks])
        picked = self.backend.zeros((len(picks), self.shape[1]), np.uint8)
        self.rows.take(picks, axis=0, out=picked)
        return self.backend.download(picked)
