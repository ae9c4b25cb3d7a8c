"""The last step of every input encoding: from byte-sized measurements to levels in [0, P]."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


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
        return self.tables[self.table_of, measurements[:, self.source_of]]
