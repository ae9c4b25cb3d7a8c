"""The config's `stack` table."""

from typing import Annotated

from pydantic import Field

from igl_dist.config.section import Section, Table
from igl_dist.model.stack.branch import MAX_DEPTH
from igl_dist.model.stack.geometry import MAX_PATCH, Geometry

Cells = Annotated[int, Field(ge=1, le=16)]


class BranchOptions(Section):
    shrink: int = Field(1, ge=1, le=256)
    patch: int = Field(4, ge=1, le=MAX_PATCH)
    grid: Cells | tuple[Cells, Cells] = 3

    def geometry(self, image: tuple[int, int, int], sound: bool = False) -> Geometry:
        shrink = min(self.shrink, image[1]) if sound else self.shrink  # A low rate gives fewer bands.
        if isinstance(grid := self.grid, int):
            grid = (min(grid, image[1] // shrink), 1) if sound else (grid, grid)
        return Geometry(image, shrink, self.patch, (self.patch - 1) // 2, grid, sound)


class StackOptions(Table):
    name = "stack"

    branches: list[BranchOptions] = Field(
        [BranchOptions()],
        min_length=1,
        max_length=8,
        description="Each averages `shrink` pixels along a side, slides trees over its edges in patches "
        "`patch` wide, and pools them in `grid` cells along a side, or in `[rows, columns]` of them. "
        "For sound, `shrink` and a single `grid` apply to the bands alone.",
    )
    trees: int = Field(256, ge=1, le=1 << 13, description="Shared trees that are kept, in all branches.")
    depth: int = Field(1, ge=1, le=MAX_DEPTH, description="Levels of nodes in a shared tree.")
    candidates: int = Field(4, ge=1, le=32, description="Shared trees that are tried, for each that is kept.")
    judges: int = Field(2048, ge=1, le=1 << 17, description="Trees of the forest that tries them.")
    cutout: int = Field(0, ge=0, le=256, description="Side of a grey square that hides part of each copy.")
    check_mirror: bool = Field(
        False,
        description="Mirror only if mirrored images keep their class. On unless `augment.mirror` is set.",
    )
