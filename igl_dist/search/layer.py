"""What the loop asks of a layer in training.

A layer turns the channels of a `Problem` into features, which are levels too, and a readout turns those into
scores. So a trained layer's features can be the next layer's problem.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array
from igl_dist.model.graph import Graph
from igl_dist.model.sharing import Sharing
from igl_dist.search.pool.contract import Pool
from igl_dist.search.records import Work
from igl_dist.search.workspace import Workspace

Arrays = dict[str, NDArray[Any]]


class Layer(NamedTuple):
    graph: Graph
    readout: NDArray[np.integer]  # [features, scores]
    sharing: Sharing | None = None
    offsets: NDArray[np.int64] | int = 0  # what it adds to the bias


class LayerSearch(ABC):
    """A layer in training, and the waves that improve it.

    `draw`, `run_wave`, `forward` and `refresh` become CUDA graphs: they may only queue kernels and exchanges,
    and must take whatever varies from controls. The loop first runs them on an empty batch, to compile them.
    """

    waves_per_sweep: int
    # The kinds of wave. Each is recorded once.
    kinds: Sequence[Hashable] = ("wave",)
    # Whether `plan` follows from the wave's number alone, and so need not wait for earlier waves.
    plans_by_number = False
    # Whether, without a `metric`, the kept classifier has the lowest validation loss, not the fewest errors.
    kept_by_loss = False
    # Whether it calls the batch's `hold_levels` itself, since its waves may read only some channels.
    lists_channels = False
    # All that changes in training, the bias aside. It is saved, restored, and compared between ranks.
    state: Mapping[str, Array]
    # Each commit's running [proposals, commits, gain]; the loop reads and clears them.
    tallies: Sequence[Array]

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        if not self.lists_channels:
            workspace.batch.hold_levels()

    def save(self) -> Arrays:
        """A host copy of `state`."""
        return {name: self.workspace.backend.download(array) for name, array in self.state.items()}

    def load(self, saved: Arrays) -> None:
        for name, array in self.state.items():
            self.workspace.backend.write(array, saved[name])

    @abstractmethod
    def plan(self, wave: int) -> Hashable:
        """Set the controls for this wave and for a `forward` just before it. Returns the wave's kind.

        The loop may plan a wave more than once.
        """

    def queue_wave(self, kind: Hashable) -> None:
        def work() -> None:
            self.draw(kind)
            self.run_wave(kind)

        self.workspace.backend.replay(("wave", kind), work)

    def draw(self, kind: Hashable) -> None:
        self.workspace.draw_batch()

    @abstractmethod
    def run_wave(self, kind: Hashable) -> None:
        """Search and commit on the batch, which has just been drawn."""

    @abstractmethod
    def forward(self, pool: Pool) -> None:
        """Add the model's scores, without the bias, to the pool's own scores over its span."""

    def refresh(self, pool: Pool) -> None:
        """Bring the pool's own scores up to date, straight after a wave."""
        pool.reset_scores()
        self.forward(pool)

    @abstractmethod
    def layer(self, saved: Arrays) -> Layer:
        """The layer that `save` saw."""

    @abstractmethod
    def count(self, work: Work, waves: range, samples: int) -> None:
        """Add the evaluations of these waves, all in one sweep, whose batches had `samples` in all."""
