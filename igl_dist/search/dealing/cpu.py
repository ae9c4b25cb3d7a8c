"""Packs the levels of parcels. Bit j of a byte is a sample in the j-th eighth of them, so loops vectorise."""

import numpy as np

from igl_dist.backends.base import Array
from igl_dist.backends.cpu.backend import CpuBackend
from igl_dist.backends.cpu.jit import Value, kernel
from igl_dist.search.dealing.reference import ReferenceDealer


@kernel
def pack(
    thread: Value, start: Value, stop: Value, planes: Value, levels: Value, channels: Value, count: Value
) -> None:
    length = (count + 7) // 8
    for row in range(start, stop):
        for bit in range(len(planes)):
            plane, mask = planes[bit, row], np.uint8(1 << bit)
            plane[:] = 0
            for eighth in range(8):
                source, flag = levels[channels[row], eighth * length :], np.uint8(1 << eighth)
                for at in range(length):
                    plane[at] |= flag if np.uint8(source[at] & mask) else np.uint8(0)


@kernel
def unpack(
    thread: Value, start: Value, stop: Value, planes: Value, levels: Value, channels: Value, first: Value,
    count: Value,
) -> None:  # fmt: skip
    """Writes up to 7 samples too many. A channel may be listed twice, so no thread stores a partial level."""
    length, top = (count + 7) // 8, len(planes) - 1
    second, third = np.uint8(2 * (top > 0)), np.uint8(4 * (top > 1))
    for row in range(start, stop):
        ones, twos, fours = planes[0, row], planes[min(1, top), row], planes[top, row]
        for eighth in range(8):
            target, flag = levels[channels[row], first + eighth * length :], np.uint8(1 << eighth)
            for at in range(length):
                target[at] = (
                    np.uint8(np.uint8(ones[at] & flag) != 0)
                    | (second if np.uint8(twos[at] & flag) else np.uint8(0))
                    | (third if np.uint8(fours[at] & flag) else np.uint8(0))
                )


class CpuDealer(ReferenceDealer):
    backend: CpuBackend

    def pack_levels(self, planes: Array, channels: Array, count: int) -> None:
        self.backend.spread(pack, len(channels), planes, self.batch.levels, channels, count)

    def unpack_levels(self, planes: Array, channels: Array, first: int, count: int) -> None:
        self.backend.spread(unpack, len(channels), planes, self.whole.levels, channels, first, count)
