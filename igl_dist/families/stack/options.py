"""The config's `stack` table."""

from dataclasses import replace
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
        shrink, (_, height, width) = self.shrink, image
        if isinstance(grid := self.grid, int):
            grid = (grid, 1 if sound else grid)
        if sound:  # A low rate gives fewer bands, and a short clip fewer segments.
            shrink = min(shrink, height)
            grid = min(grid[0], height // shrink), min(grid[1], (width + 1) // 2)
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
    symmetric: bool = Field(
        False,
        description="Where images are mirrored, each feature sums over an image and its mirror image. "
        "That is more accurate, and doubles the shared trees' work.",
    )
    check_mirror: bool = Field(
        False,
        description="Mirror only if mirrored images keep their class. On unless `augment.mirror` is set.",
    )

    def geometries(self, image: tuple[int, int, int], sound: bool, symmetric: bool) -> tuple[Geometry, ...]:
        return tuple(replace(each.geometry(image, sound), symmetric=symmetric) for each in self.branches)
