"""The batch: the pool's hardest samples and a fair draw of the rest, weighted to stand for the whole pool.

A sample of hardness q gets the key q/u, with u in (0, 1] hashed from its global slot. The batch is every
sample whose key reaches a threshold, at weight max(1, threshold/q). No sharding can change it.

A row's own weight scales its hardness, and its weight in the batch. That is rounded up or down by a hash, so
that rows far lighter than the batch's least weight still count for what they should, on average.
"""

import copy
from abc import abstractmethod
from typing import Self

import numpy as np

from igl_dist.backends.base import Array, Kernels
from igl_dist.search.loss.contract import WEIGHT_ONE, Loss
from igl_dist.search.pool.contract import Pool
from igl_dist.search.problem import FULL_WEIGHT

KEY_BINS = 2304  # 64 to an octave, for keys up to 2^40
# The bits of a row's weight that lie below a batch's unit.
FINE_BITS = (FULL_WEIGHT // WEIGHT_ONE).bit_length() - 1
MAX_THRESHOLD = 1 << 32  # so that a row's weight times this stays within 63 bits

# Indices into `Batch.sizes`. On a tiled backend, samples from COUNT up to END are padding of weight 0.
COUNT, END, PART_START, PART_END, HEAVIEST = range(5)
# Indices into `Batch.tally`, which is the same on every rank.
TOTAL_SAMPLES, LAST_SAMPLES, POOL_SAMPLES, POOL_LOSS = range(4)


class Batch(Kernels):
    def __init__(self, pool: Pool, loss: Loss, largest: int) -> None:
        self.backend = backend = pool.backend
        self.pool, self.loss = pool, loss
        self.part = pool.part  # ranks that hold the same rows each take a part of them in the commit
        self.slots, self.pool_scores = slice(0, pool.layout.slots), pool.scores  # what it is drawn from
        self.plan = pool.controls.reserve(3)  # most samples on all ranks, draw key, dither key

        self.hardness = backend.zeros(pool.pitch, np.int32)
        self.bins = backend.zeros(pool.pitch, np.int32)  # -1 for a void slot
        self.histogram = backend.zeros(KEY_BINS + 1, np.int64)  # keys in each bin, then the pool's total loss

        self.lowest_bin = backend.zeros(1, np.int32)  # of those that were drawn
        self.tally = backend.zeros(4, np.int64)
        self._reserve(min(largest, pool.layout.slots))
        self.prepare()

    def _reserve(self, samples: int) -> None:
        backend, self.pitch = self.backend, self.backend.pitch(samples)
        self.sizes = backend.zeros(5, np.int32)
        self.scores = backend.zeros((self.loss.scores, self.pitch), np.int32)  # with bias and margin
        self.targets = backend.zeros(self.pitch, np.int32)
        self.weights = backend.zeros(self.pitch, np.int32)
        self.dither = backend.zeros(self.pitch, np.int32)  # 24 bits a sample, for rounding tables

    def hold_levels(self, listed: int | None = None) -> None:
        """Make room for all channels, or for lists of this many. A GPU then has just a row for each."""
        self.levels = self.backend.zeros((self.pool.channels, self.pitch), np.uint8)

    def blank(self, samples: int) -> Self:
        """A batch like this one, to be filled with samples that were drawn elsewhere."""
        other = copy.copy(self)
        other._reserve(samples)
        return other

    def unparted(self) -> Self:
        """The same samples, with `sizes` of their own, which the caller sets."""
        other = copy.copy(self)
        other.sizes = self.backend.zeros(len(self.sizes), np.int32)
        return other

    def keep_to_span(self) -> None:
        """Draw only from the slots that this rank scores, so that it needs no other rank's scores."""
        self.slots, self.pool_scores, self.part = self.pool.span, self.pool.own_scores, (0, 1)

    def repays_listing(self, channels: int) -> bool:
        """Whether `gather` is faster with a list of this many channels than with all."""
        return channels < self.pool.channels

    @abstractmethod
    def rate(self, bias: Array) -> None:
        """Set `hardness`, `bins` and `histogram` from the pool's scores."""

    @abstractmethod
    def gather(self, bias: Array, channels: Array | None = None) -> None:
        """Find the threshold in the allreduced histogram, and copy the batch out of the pool in slot order.

        Sets `sizes` and `tally`. HEAVIEST is the weight of a sample of full hardness. Padding has target 0,
        scores 0, and any levels within [0, P]. With a list of `channels`, only those may be read.
        """
