"""One rank of a grid whose other ranks are not there."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Backend
from igl_dist.families.stack.candidates import SURVEY_IMAGES
from igl_dist.parallel.ranks import Axis, Grid, Item, Message, Ranks, share
from igl_dist.search.batch.contract import KEY_BINS
from igl_dist.search.dealing.contract import HISTOGRAM_WORDS

# Larger messages are tables and scores; only smaller ones hold the results of single trees.
MAX_RESULTS_BYTES = 1 << 16


class LoneRank(Ranks):
    """The last rank of a grid, alone. It counts its messages, and takes the absent ranks to be like itself.

    The model that comes of that is worthless, but the work is the same.
    """

    def __init__(
        self, grid: Grid, backend: Backend, hosts: int = 1, exchange: str = "auto", scales_sums: bool = False
    ) -> None:
        """`scales_sums` makes each sum as large as all ranks'. That takes time, and few searches need it."""
        self.grid, self.hosts, self.exchange = grid, hosts, exchange
        self._backend, self._scales_sums = backend, scales_sums
        # For each message, its axis and the time spent on work by then. A GPU's graphs hide that.
        self.trace: list[tuple[Axis, float]] = []

    def _send(self, message: Message) -> None:
        self._backend.count(message)
        if self._backend.name != "cuda":
            stages = self._backend.stage_seconds()
            self.trace.append((message.axis, sum(stages.values()) - stages.get("communication", 0)))

    def allreduce(self, array: Any, axis: Axis) -> None:
        self._send(Message(axis, array.nbytes))
        # Without the other shards' keys in the histogram, this one would draw the whole batch by itself.
        is_histogram = axis == "samples" and array.shape == (KEY_BINS + 1,)
        if is_histogram or self._scales_sums:
            if axis != "candidates":  # Those are scores, which other ranks set for other samples.
                array *= self.grid.along(axis)
        elif array.shape[1:] == (HISTOGRAM_WORDS,) or (axis != "world" and array.nbytes <= MAX_RESULTS_BYTES):
            self._fill_in(array, axis)

    def allreduce_joined(self, joined: Any, parts: Sequence[Any], axis: Axis) -> None:
        self._send(Message(axis, joined.nbytes))
        for part in parts:
            self._fill_in(part, axis)

    def reduce_scatter(self, array: Any, axis: Axis) -> None:
        self._send(Message(axis, array.nbytes, "reduce-scatter"))

    def all_to_all(self, sent: Any, received: Any) -> None:
        self._send(Message("world", sent.nbytes, "all-to-all"))
        received[:] = sent[-1]

    def gather(self, item: Item) -> list[Item]:
        return [item] * self.grid.size

    def host_sum(self, values: NDArray[np.int64], axis: Axis) -> NDArray[np.int64]:
        """A stack that surveyed mostly blank images would get other features, and so other work."""
        if values.ndim == 2 and len(values) == SURVEY_IMAGES and values.any():
            return np.resize(values[values.any(axis=1)], values.shape)
        return values

    def _fill_in(self, results: Any, axis: Axis) -> None:
        """Ranks set their own trees' results. Blank ones would spare the commit most of its work."""
        shards = self.grid.along(axis)
        results[: share(len(results), shards - 1, shards).start] = results[-1:]
