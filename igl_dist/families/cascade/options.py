"""The config's `cascade` table."""

from pydantic import Field

from igl_dist.config.section import Table

MAX_BINS = 16
MAX_INPUTS = 512
MAX_ABREAST = 16


class CascadeOptions(Table):
    name = "cascade"

    levels: int = Field(8, ge=1, le=48, description="Most gates between a cascade's top and a tip.")
    width: int = Field(256, ge=2, le=8192, description="Most gates in a level. The most gainful are kept.")
    inputs: int = Field(
        128, ge=1, le=MAX_INPUTS, description="Most inputs that one cascade may test; each draws its own."
    )
    share: float = Field(0.5, gt=0, le=1, description="Share of those inputs that each gate tries.")
    bins: int = Field(
        MAX_BINS, ge=2, le=MAX_BINS, description="A gate tries the cuts that part its range into this many."
    )
    caution: int = Field(
        8, ge=1, le=64, description="A move is judged at this many times the size at which it is made."
    )
    gate_cost: float = Field(
        1.0, ge=0, le=1000, description="What two new gates must gain, in mean losses of one sample."
    )
    move_cost: float = Field(
        0.3, ge=0, le=1000, description="A move of x logits or deviations must gain this times x^2 / 2."
    )
    support: float = Field(
        1.0, ge=0, le=1e5, description="Least samples behind a gate. One counts as p(1 - p) for a class."
    )
    abreast: int = Field(
        1, ge=1, le=MAX_ABREAST, description="Cascades that a wave grows apart, each on one candidate shard."
    )

    @property
    def level_sizes(self) -> list[int]:
        return [min(1 << level, self.width // 2 * 2) for level in range(self.levels + 1)]
