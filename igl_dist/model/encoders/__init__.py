"""Input encoders: a *meter* turns a sample's integers into byte measurements, and channels read those."""

from collections.abc import Iterable
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from igl_dist.model.channels import MAX_SHADES, ChannelMap
from igl_dist.model.encoders.image import ImageMeter, gamma_cuts
from igl_dist.model.encoders.signal import SignalMeter
from igl_dist.model.encoders.stored import Stored
from igl_dist.model.encoders.table import TableMeter
from igl_dist.model.node import MAX_SCALE

Meter = ImageMeter | TableMeter | SignalMeter
MAX_RAMP = 127


def ramp_levels(ramp: int, scale: int) -> NDArray[np.uint8]:
    """The level of each measurement. Ramp 1 spans the whole byte, 2 and 3 its halves, 4 to 7 its quarters."""
    depth = ramp.bit_length() - 1
    stretched = (np.arange(256) << depth) - 256 * (ramp - (1 << depth))
    return np.clip(stretched * (scale + 1) >> 8, 0, scale).astype(np.uint8)


class Encoder(Stored):
    """Channel `c` is ramp `ramps[c]` of measurement `sources[c]`.

    Images have neither. Their `cuts` are dealt in turn to one or more *shades*, each with a channel for every
    pixel. A channel's level is the number of its shade's cuts at or below the pixel.
    """

    meter: Meter = Field(discriminator="kind")
    scale: int = Field(ge=1, le=MAX_SCALE)
    sources: tuple[Annotated[int, Field(ge=0)], ...] = ()
    ramps: tuple[Annotated[int, Field(ge=1, le=MAX_RAMP)], ...] = ()
    cuts: tuple[Annotated[int, Field(ge=0, le=255)], ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if isinstance(self.meter, ImageMeter):
            whole = 1 <= self.shades <= MAX_SHADES and len(self.cuts) % self.scale == 0
            if not whole or list(self.cuts) != sorted(self.cuts):
                raise ValueError(
                    f"an image needs, in order, one cut for each level of 1 to {MAX_SHADES} shades"
                )
        elif len(self.sources) != len(self.ramps) or max(self.sources) >= self.meter.measurements:
            raise ValueError("each channel needs a ramp and a measurement")
        return self

    @classmethod
    def build(
        cls, meter: Meter, scale: int, rounds: int, gamma: float = 1.0, grid: bool = False, shades: int = 1
    ) -> Self:
        """Every channel that training may read. `grid` lays them out ramp by ramp, for shared trees."""
        if isinstance(meter, ImageMeter):
            return cls(meter=meter, scale=scale, cuts=gamma_cuts(scale * shades, gamma))
        if grid:
            pairs = [(source, ramp) for ramp in range(1, 1 << rounds) for source in range(meter.measurements)]
        else:
            # Slices finer than the knots would repeat one another.
            pairs = [
                (source, ramp)
                for source, knots in enumerate(meter.knot_counts())
                for ramp in range(1, 1 << min(rounds, max(knots - 1, 1).bit_length()))
            ]
        sources, ramps = zip(*pairs, strict=True)
        return cls(meter=meter, scale=scale, sources=sources, ramps=ramps)

    @property
    def shades(self) -> int:
        return len(self.cuts) // self.scale

    @property
    def channels(self) -> int:
        return (
            self.meter.measurements * self.shades if isinstance(self.meter, ImageMeter) else len(self.sources)
        )

    @property
    def is_plain(self) -> bool:
        """Whether the channels are the bytes of an image, or of a map of sound, as they are."""
        if self.meter.kind == "signal" and self.meter.plain:
            return self == self.build(self.meter, MAX_SCALE, 1)
        return self.meter.kind == "image" and self.cuts == tuple(range(1, 256))

    @property
    def grid(self) -> tuple[int, int, int] | None:
        """The channels as (planes, height, width), if built with `grid`. A table has no positions."""
        meter = self.meter
        if isinstance(meter, ImageMeter):
            return self.shades * meter.planes, meter.height, meter.width
        if meter.kind == "signal" and meter.plain:
            return 1, meter.bands, meter.segments
        return (self.channels // meter.averages, 1, meter.averages) if meter.kind == "signal" else None

    def channel_map(self) -> ChannelMap:
        if isinstance(self.meter, ImageMeter):
            cuts = np.reshape(self.cuts, (self.scale, self.shades, 1))
            shades, pixels = np.divmod(np.arange(self.channels, dtype=np.int32), self.meter.measurements)
            return ChannelMap(pixels, shades, (cuts <= np.arange(256)).sum(axis=0, dtype=np.uint8))
        ramps, table_of = np.unique(self.ramps, return_inverse=True)
        tables = np.stack([ramp_levels(int(ramp), self.scale) for ramp in ramps])
        return ChannelMap(np.array(self.sources, np.int32), table_of.astype(np.int32), tables)

    def keep(self, channels: Iterable[int]) -> Self:
        """An encoder of just these channels, in this order, that stores nothing which they do not need."""
        if isinstance(self.meter, ImageMeter):
            raise TypeError("an image keeps all of its channels")
        chosen = list(channels)
        sources = np.array(self.sources)[chosen]
        meter, kept = self.meter.keep(np.bincount(sources, minlength=self.meter.measurements) > 0)
        renumbered = tuple((np.cumsum(kept) - 1)[sources].tolist())
        ramps = tuple(self.ramps[channel] for channel in chosen)
        return type(self)(meter=meter, scale=self.scale, sources=renumbered, ramps=ramps)
