"""What a search asks of the other ranks, by name. Who holds which samples and candidates is decided here."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from igl_dist.backends.base import Array, Backend
from igl_dist.parallel.ranks import Axis, Grid, Ranks, share
from igl_dist.parallel.traffic import ForestTraffic

# Within a host, MPICH sums a quarter of this faster by an allreduce, and twice this by a reduce-scatter.
LEAST_SCATTERED_BYTES = 1 << 20


class Exchange:
    """Device arrays are summed in place and in order with the kernels, so a CUDA graph can hold the calls."""

    def __init__(self, ranks: Ranks, backend: Backend, dealt: bool = False) -> None:
        """With a `dealt` batch, every rank draws its own samples, and searches its own trees on all."""
        self._ranks, self._backend = ranks, backend
        self._grid = Grid(1, ranks.grid.size, ranks.grid.rank) if dealt else ranks.grid
        self._searchers: Axis = "world" if dealt else "candidates"
        self._drawers: Axis = "world" if dealt else "samples"
        # Ranks that hold the same rows split the work on them that is not a search: (this part, parts).
        self.row_part = self._grid.candidate_shard, self._grid.candidate_shards
        # An array with one row for each rank that draws other samples has this rank's at `seat`.
        drawers = ranks.grid.peers(self._drawers)
        self.seat, self.seats = drawers.index(ranks.grid.rank), len(drawers)

    def for_dealing(self, traffic: ForestTraffic) -> "Exchange | None":
        """The exchange of a search on a dealt batch, if these ranks should deal it."""
        ranks, grid = self._ranks, self._ranks.grid
        faster = traffic.deals(grid, self._backend.name, -(-grid.size // ranks.hosts))
        deals = faster if ranks.exchange == "auto" else ranks.exchange == "batch" and grid.size > 1
        return Exchange(ranks, self._backend, dealt=True) if deals else None

    def own_candidates(self, count: int) -> range:
        """The consecutive trees, of a wave of `count`, that this rank searches."""
        return share(count, *self.row_part)

    def dealt_candidates(self, count: int) -> range:
        """The same, dealt out in turn, for a wave in which neighbours cost alike."""
        return range(count)[self._grid.candidate_shard :: self._grid.candidate_shards]

    def own_choices(self, count: int) -> range:
        """Ranks that have summed the same `count` tables may split the choosing, then `share_choices`."""
        return share(count, self._grid.sample_shard, self._grid.sample_shards)

    def sum_tables(self, tables: Array) -> None:
        """From totals over this rank's rows, to totals over all rows."""
        self._sum(tables, "samples")

    def scatter_tables(self, tables: Array) -> None:
        """The same for just the tables of `own_choices`, which takes half the traffic."""
        if tables.nbytes < LEAST_SCATTERED_BYTES:
            self.sum_tables(tables)
        elif self._grid.sample_shards > 1:
            with self._backend.stage("communication"):
                self._ranks.reduce_scatter(tables, "samples")

    def sum_changes(self, changes: Array) -> None:
        """From totals over work that no other rank has done, to totals over everything."""
        self._sum(changes, "world")

    def share_choices(self, choices: Array) -> None:
        """The choices that this rank did not make must be 0."""
        self._sum(choices, "samples")

    def share_seats(self, rows: Array) -> None:
        """The rows of the other seats must be 0."""
        self._sum(rows, self._drawers)

    def swap_parcels(self, sent: Array, received: Array) -> None:
        """Both have a row for each rank."""
        with self._backend.stage("communication"):
            self._ranks.all_to_all(sent, received)

    def open_parcel_links(self) -> None:
        """NCCL connects two ranks when they first send, which should not be inside a recording."""
        sent, received = (self._backend.zeros((self.seats, 4), np.int32) for _ in range(2))
        self.swap_parcels(sent, received)
        self._backend.synchronize()

    def share_winners(self, rows: Array, own: range) -> None:
        """Give every rank the rows that each has set for its `own_candidates`."""
        if self._grid.candidate_shards > 1:
            self._backend.clear(rows[: own.start])
            self._backend.clear(rows[own.stop :])
            self._sum(rows, self._searchers)

    def joining_winners(self, arrays: Sequence[Array], own: range) -> Callable[[], None]:
        """`share_winners` of several arrays, as one message. Make it before any work is recorded."""
        if self._grid.candidate_shards == 1:
            return lambda: None
        backend = self._backend
        # Only one rank sets each place, so nothing carries, and any integers may travel as 32-bit words.
        words = [array.reshape(len(array), -1).view(np.int32) for array in arrays]
        edges = [0, *accumulate(rows.size for rows in words)]
        joined = backend.zeros(edges[-1], np.int32)
        parts = [joined[start:stop].reshape(len(arrays[0]), -1) for start, stop in pairwise(edges)]

        def share_all() -> None:
            backend.clear(joined)
            for part, rows in zip(parts, words, strict=True):
                if own:
                    backend.copy(part[own.start : own.stop], rows[own.start : own.stop])
            with backend.stage("communication"):
                self._ranks.allreduce_joined(joined, parts, self._searchers)
            for part, rows in zip(parts, words, strict=True):
                backend.copy(rows, part)

        return share_all

    def share_scores(self, scores: Array, own_scores: Array) -> None:
        """Set `scores` to those of every `row_part`."""
        if scores is not own_scores:
            self._backend.copy(scores, own_scores)
            self._sum(scores, "candidates")

    def sum_row_counts(self, counts: ArrayLike) -> NDArray[np.int64]:
        """`sum_tables` on the host."""
        return self._ranks.host_sum(np.array(counts, np.int64), "samples")

    def sum_candidate_counts(self, counts: ArrayLike) -> NDArray[np.int64]:
        """On the host, from totals over `own_candidates` to totals over all."""
        return self._ranks.host_sum(np.array(counts, np.int64), self._searchers)

    def sum_validation(self, totals: ArrayLike) -> NDArray[np.int64]:
        """`sum_changes` on the host."""
        return self._ranks.host_sum(np.array(totals, np.int64), "world")

    def share_reports(self, report: Any) -> list[Any]:
        """Every rank's small report, in rank order."""
        self.settle_waits()
        return self._ranks.gather(report)

    def in_shares(self, count: int, work: Callable[[NDArray[np.int64]], NDArray[Any]]) -> NDArray[Any]:
        """`work(arange(count))`, which gives a row for each index, split among all ranks. Each gets some."""
        grid = self._ranks.grid
        each = -(-count // grid.size)
        own = np.minimum(grid.rank * each + np.arange(each), count - 1)
        return np.concatenate(self._ranks.gather(work(own)))[:count]

    def settle_waits(self) -> None:
        self._ranks.settle_waits()

    def _sum(self, array: Array, axis: Axis) -> None:
        if self._grid.along(axis) > 1 and array.size:
            with self._backend.stage("communication"):
                self._ranks.allreduce(array, axis)
