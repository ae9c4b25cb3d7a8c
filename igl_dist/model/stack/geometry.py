"""Where a branch of a stack looks."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from igl_dist.errors import InputError
from igl_dist.model.sharing import Pair, Sharing
from igl_dist.model.stack import front, sound

MAX_PLANES = 16
MAX_PATCH = 16
MAX_SCALE = 7
MAX_SUM = (1 << 15) - 1


@dataclass(frozen=True)
class Geometry:
    """The cells are all alike. Positions that this leaves over lie at the edges, and are not visited.

    A map of sound is one plane, with a row for each band. Only its bands shrink, and its ends are left over.
    """

    image: tuple[int, int, int]  # planes, height, width
    shrink: int  # so many pixels along a side are averaged first
    patch: int
    padding: int
    grid: Pair
    sound: bool = False
    symmetric: bool = False  # whether a cell adds its sum on the mirrored image

    def __post_init__(self) -> None:
        planes, height, width = self.image
        if not 1 <= planes <= MAX_PLANES or self.patch > MAX_PATCH:
            raise InputError(f"a stack takes 1 to {MAX_PLANES} planes, and patches up to {MAX_PATCH} wide")
        if self.sound and (planes > 1 or self.symmetric):
            raise InputError("a map of sound has one plane, and is not mirrored")
        if self.shrink < 1 or not min(self.size):
            raise InputError(f"an image of {height} x {width} pixels cannot shrink by {self.shrink}")
        if not self.area:
            raise InputError(f"a branch has too few positions for {self.grid[0]} x {self.grid[1]} cells")
        if self.sides * self.area * MAX_SCALE >= MAX_SUM:
            raise InputError(f"a cell of {self.area:,} positions could overflow 16 bits; shrink the image")

    @property
    def sides(self) -> int:
        return 1 + self.symmetric

    @property
    def box(self) -> Pair:
        """The rows and columns that are averaged."""
        return self.shrink, 1 if self.sound else self.shrink

    @property
    def size(self) -> Pair:
        return self.image[1] // self.box[0], self.image[2] // self.box[1]

    @property
    def filters(self) -> int:
        return len(sound.PLANES) if self.sound else front.filters(self.image[0])

    @property
    def tones(self) -> int:
        """The first so many filters are not rectified."""
        return 0 if self.sound else self.image[0]

    def responses(self, pixels: NDArray[Any]) -> NDArray[np.int32]:
        """[filters, rows, columns, samples] from [pixels, samples]."""
        images = pixels.reshape(*self.image, -1)
        return sound.responses(images[0], self.shrink) if self.sound else front.responses(images, self.shrink)

    @cached_property
    def sharing(self) -> Sharing:
        return Sharing(self.filters, self.size, (self.patch,) * 2, (self.padding,) * 2, (1, 1), self.grid)

    @property
    def cells(self) -> int:
        return self.sharing.cells

    @property
    def window(self) -> Pair:
        """A cell's rows and columns of positions."""
        (rows, columns), (down, across) = self.sharing.positions, self.grid
        return rows // down, (columns - self.sound * 2 * (columns // sound.END_SHARE)) // across

    @property
    def area(self) -> int:
        return self.window[0] * self.window[1]

    @property
    def corner(self) -> Pair:
        """The first cell's first position."""
        (rows, columns), (down, across) = self.sharing.positions, self.grid
        return (rows - down * self.window[0]) // 2, (columns - across * self.window[1]) // 2

    @property
    def frame(self) -> tuple[int, int, int]:
        """The front end's planes with their padding."""
        return self.filters, self.size[0] + 2 * self.padding, self.size[1] + 2 * self.padding

    def tap_offsets(self) -> NDArray[np.int32]:
        """How far into the frame each of the patch's taps lies from the patch's corner."""
        places = np.arange(np.prod(self.frame), dtype=np.int32).reshape(self.frame)
        return places[:, : self.patch, : self.patch].flatten()

    def cell_positions(self) -> NDArray[np.int32]:
        """[cells, positions]: where the patch's corner lies in the frame."""
        (down, across), (height, width) = self.grid, self.window
        rows, columns = np.indices((down * height, across * width), np.int32)
        places = (rows + self.corner[0]) * self.frame[2] + columns + self.corner[1]
        return places.reshape(down, height, across, width).swapaxes(1, 2).reshape(self.cells, -1)

    def cell_pixels(self, cell: int) -> tuple[slice, ...]:
        """The rows and columns of the image under a cell's patches."""
        return tuple(
            slice(max(start, 0) * box, (start + length + self.patch - 1) * box)
            for place, corner, length, box in zip(
                divmod(cell, self.grid[1]), self.corner, self.window, self.box, strict=True
            )
            for start in [corner + place * length - self.padding]
        )
