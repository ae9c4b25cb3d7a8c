"""The last step of every input encoding: from byte-sized measurements to levels in [0, P]."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MAX_SHADES = 8  # channels that one pixel may feed
LEVELS_PER_LOOKUP = 1 << 16  # so that their 8-byte indices stay in the cache


@dataclass(frozen=True, eq=False)
class ChannelMap:
    """Channel `c` has the level `tables[table_of[c], measurements[source_of[c]]]`.

    A *measurement* is one byte about a sample: a pixel, a column's quantile, a category's code, a word's
    presence. Augmentation acts on measurements, and one measurement may feed several channels.
    """

    source_of: NDArray[np.int32]  # [channels]
    table_of: NDArray[np.int32]  # [channels]
    tables: NDArray[np.uint8]  # [tables, 256]

    @property
    def channels(self) -> int:
        return len(self.source_of)

    def levels(self, measurements: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """[samples, channels] from [samples, measurements]."""
        levels = np.empty((len(measurements), self.channels), np.uint8)
        starts, step = 256 * self.table_of.astype(np.intp), max(1, LEVELS_PER_LOOKUP // max(self.channels, 1))
        for first in range(0, len(levels), step):
            rows = measurements[first : first + step]
            levels[first : first + step] = self.tables.take(starts + rows.take(self.source_of, axis=1))
        return levels
