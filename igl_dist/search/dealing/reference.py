"""Dealing a batch, in NumPy."""

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array
from igl_dist.search.batch.contract import KEY_BINS, Batch
from igl_dist.search.batch.reference import ReferenceBatch
from igl_dist.search.dealing.contract import SAMPLE_FIELDS, Dealer, Order


def fields_of(batch: Batch) -> list[NDArray[np.int32]]:
    return [*batch.scores, batch.targets, batch.weights, batch.dither]


class ReferenceDealer(Dealer):
    batch: ReferenceBatch
    whole: ReferenceBatch

    def seat_histogram(self) -> None:
        self.histograms[:] = 0
        own, histogram = self.histograms[self.rank], self.batch.histogram
        own[:KEY_BINS], own[KEY_BINS:] = histogram[:KEY_BINS], histogram[KEY_BINS:].view(np.int32)

    def join_histograms(self) -> None:
        self.batch.histogram[:KEY_BINS] = self.histograms[:, :KEY_BINS].sum(axis=0)
        self.batch.histogram[KEY_BINS] = self.histograms[:, KEY_BINS:].view(np.int64).sum()

    def count(self) -> None:
        self.counts[:] = self.histograms[:, self.batch.lowest_bin[0] : KEY_BINS].sum(axis=1)

    def _sections(self, parcel: Array, channels: int, room: int) -> tuple[Array, Array, Array]:
        """The notes, the fields [field, sample] and the levels [bit, channel, eighth of the samples]."""
        fields = 2 * self.notes.shape[1]
        levels = fields + (self.batch.loss.scores + SAMPLE_FIELDS) * room
        planes = parcel[levels:].view(np.uint8)[: self.bits * channels * room // 8]
        return (
            parcel[:fields].view(np.int64),
            parcel[fields:levels].reshape(-1, room),
            planes.reshape(self.bits, channels, -1),
        )

    def pack(self, parcels: Array, order: Order, room: int) -> None:
        count = int(self.counts[self.rank])
        own_fields = np.stack([field[:count] for field in fields_of(self.batch)])
        for parcel, places in zip(parcels, order.places, strict=True):
            notes, fields, planes = self._sections(parcel, len(places), room)
            notes[:], fields[:, :count] = self.notes[self.rank], own_fields
            self.pack_levels(planes, order.channels[places], count)

    def unpack(self, parcels: Array, order: Order, room: int) -> None:
        channels, start = order.channels[order.places[self.rank]], 0
        for rank, count in enumerate(self.counts.tolist()):
            self.notes[rank], fields, planes = self._sections(parcels[rank], len(channels), room)
            for target, field in zip(fields_of(self.whole), fields, strict=True):
                target[start : start + count] = field[:count]
            self.unpack_levels(planes, channels, start, count)
            start += count
        self.whole.resize(start, self.batch.heaviest)

    def pack_levels(self, planes: Array, channels: Array, count: int) -> None:
        for bit, plane in enumerate(planes):
            plane[:, : -(-count // 8)] = np.packbits(self.batch.levels[channels, :count] & 1 << bit, axis=1)

    def unpack_levels(self, planes: Array, channels: Array, first: int, count: int) -> None:
        bits = (np.unpackbits(plane, axis=1, count=count) << bit for bit, plane in enumerate(planes))
        self.whole.levels[channels, first : first + count] = sum(bits)
