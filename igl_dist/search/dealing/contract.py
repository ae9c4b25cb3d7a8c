"""Each rank draws from its own slots, and sends every rank a *parcel* of what it drew.

All parcels of a wave have *room* for the same number of samples, so the exchange has one size and can be
recorded. The host reads the ranks' counts to choose that size, from few enough that recordings are reused.
"""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array, Kernels
from igl_dist.parallel.exchange import Exchange
from igl_dist.search.batch.contract import KEY_BINS, Batch

SAMPLES_PER_WORD = 32  # A word holds one bit of each of their levels.
ROOMS_PER_OCTAVE = 16
SAMPLE_FIELDS = 3  # beside the scores: target, weight and dither
HISTOGRAM_WORDS = KEY_BINS + 2  # The counts fit one word each; the pool's loss takes two.


def room_for(count: int) -> int:
    step = max(SAMPLES_PER_WORD, (1 << count.bit_length()) // (2 * ROOMS_PER_OCTAVE))
    return max(-(-count // step), 1) * step


@dataclass(frozen=True, eq=False)
class Order:
    """Rank r gets the channels `channels[places[r]]`. Both are INT32 arrays of the backend."""

    channels: Array
    places: Array


class Dealer(Kernels):
    def __init__(self, batch: Batch, exchange: Exchange, largest: int, scale: int, notes: Array) -> None:
        """`largest` is the most samples on all ranks, and `scale` at most 7.

        `notes` [rank, n], INT64, travel with the parcels: each rank sets its own row, and gets the others.
        """
        self.backend = backend = batch.backend
        self.batch, self.exchange, self.notes, self.bits = batch, exchange, notes, scale.bit_length()
        self.rank, self.ranks = exchange.seat, exchange.seats
        self.histograms = backend.zeros((self.ranks, HISTOGRAM_WORDS), np.int32)
        self.counts = backend.zeros(self.ranks, np.int32)
        # Samples of weight 0 may stand between those of two ranks.
        self.whole = batch.blank(largest + self.ranks * SAMPLES_PER_WORD)
        self._mean_count = -(-largest // self.ranks)
        self._buffers: list[Array] = []  # Recordings go on using the outgrown ones.
        self.prepare()

    def draw(self, bias: Array, channels: Array | None) -> None:
        """Draw this rank's samples. Every rank gets each one's histogram, and so knows how many each drew."""
        with self.backend.stage("pool"):
            self.batch.rate(bias)
            self.seat_histogram()
            self.exchange.share_seats(self.histograms)
            self.join_histograms()
            self.batch.gather(bias, channels)
            self.count()

    def deal(self, order: Order) -> None:
        """Set `whole`, after `draw`. This waits for the device, so it cannot be part of a recording."""
        counts: NDArray[np.int32] = self.backend.download(self.counts)
        room = room_for(int(counts.max()))
        sent, received = self._parcels(order, room)

        def work() -> None:
            with self.backend.stage("pool"):
                self.pack(sent, order, room)
                self.exchange.swap_parcels(sent, received)
                self.unpack(received, order, room)

        self.backend.replay(("deal", order, room), work)

    def parcel_words(self, order: Order, room: int) -> int:
        """The notes, the samples' scores and fields, and their levels."""
        levels = order.places.shape[1] * self.bits * room // SAMPLES_PER_WORD
        words: int = 2 * self.notes.shape[1] + (self.batch.loss.scores + SAMPLE_FIELDS) * room + levels
        return -(-words // 4) * 4

    def _parcels(self, order: Order, room: int) -> tuple[Array, Array]:
        size = self.ranks * self.parcel_words(order, room)
        if not self._buffers:
            self.exchange.open_parcel_links()
        if not self._buffers or len(self._buffers[-1]) < 2 * size:
            ample = self.parcel_words(order, room_for(3 * max(room, self._mean_count) // 2))
            self._buffers.append(self.backend.zeros(2 * self.ranks * ample, np.int32))
        both = self._buffers[-1][: 2 * size].reshape(2, self.ranks, -1)
        return both[0], both[1]

    @abstractmethod
    def seat_histogram(self) -> None:
        """Set this rank's row of `histograms` to the batch's histogram, and the others to 0."""

    @abstractmethod
    def join_histograms(self) -> None:
        """Set the batch's histogram to the total of `histograms`."""

    @abstractmethod
    def count(self) -> None:
        """Set `counts` to the samples that each rank has drawn."""

    @abstractmethod
    def pack(self, parcels: Array, order: Order, room: int) -> None:
        """Fill each rank's row of `parcels`, in the backend's own layout."""

    @abstractmethod
    def unpack(self, parcels: Array, order: Order, room: int) -> None:
        """Set `whole` and `notes`. Only the ordered channels may then be read."""
