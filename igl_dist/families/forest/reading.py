"""Which channels a wave reads. That follows from its trees and from hashes, before its batch is drawn."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from igl_dist.families.forest.contract import WIRING_GROUP, Forest, Step
from igl_dist.parallel.exchange import Exchange
from igl_dist.parallel.ranks import share
from igl_dist.search.dealing.contract import Order


class Reading:
    """Of one kind of wave. A batch needs only the `listed` channels, and a rank only its `order`."""

    def __init__(self, forest: Forest, steps: Sequence[Step], dealing: Exchange | None) -> None:
        backend, channels, self._forest = forest.backend, forest.batch.pool.channels, forest
        replaced = np.array([step.replaced for step in steps if step.rewirings], np.int32)
        self._replaced = backend.upload(replaced)
        self._tried = len(replaced) * forest.tabulation.rewirings
        self.listed = backend.zeros(len(self._places(range(forest.wave))), np.int32)
        self.order: Order | None = None
        if dealing:
            places = [self._places(share(forest.wave, rank, dealing.seats)) for rank in range(dealing.seats)]
            most, listed = max(map(len, places)), self.listed
            if most >= channels:
                every = np.arange(channels, dtype=np.int32)
                most, listed, places = channels, backend.upload(every), [every] * dealing.seats
            self.order = Order(listed, backend.upload(np.stack([np.resize(own, most) for own in places])))

    def _places(self, trees: range) -> NDArray[np.int32]:
        """Where the channels of these trees stand in the list."""
        ports, others = self._forest.ports, self._forest.wave * self._forest.ports
        groups = np.array([trees.start // WIRING_GROUP, -(-trees.stop // WIRING_GROUP)])
        spans = (trees.start * ports, trees.stop * ports), others + groups * self._tried
        return np.concatenate([np.arange(*span, dtype=np.int32) for span in spans])

    def list_channels(self) -> None:
        self._forest.list_channels(self.listed, self._replaced)
