"""Sound, vibration, sensor logs and radio: features of short frames, averaged over segments of time."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, model_validator

from igl_dist.model.encoders import frames as per_frame
from igl_dist.model.encoders import sound_map
from igl_dist.model.encoders.numbers import Decimals, Knots, increasing, quantile_byte
from igl_dist.model.encoders.spectrum import TURN, Integers
from igl_dist.model.encoders.stored import Count, Extended, Stored
from igl_dist.wording import counted

STEPS_PER_PASS = 1 << 16

# From samples [steps, axes] and the first step of each frame to features [frames, rows].
FrameFeatures = Callable[["SignalMeter", NDArray[np.int32], Integers], Integers]


class Axis(Stored):
    """One input of a signal, as a fixed-point integer."""

    name: str
    decimals: Decimals


class SignalMeter(Extended):
    """Reads a list of clips or windows, each [steps, axes].

    A *row* is one feature of a frame. Frames overlap by half, and frame `f` of `F` counts toward segment
    `f * segments // F`. Each row is averaged over each segment and, if `overall`, over all frames as well.
    Bands are then taken relative to the highest of their axis. Measurements are numbered (row, average).

    Sound with a `step` is *mapped*: its frames begin that far apart, and the averages of its bands form a map
    of time by band. The rows and averages that are measured are then those of `sound_map.features`.
    A `plain` meter, which a stack reads, has no knots and measures the map itself, band by band.
    """

    kind: Literal["signal"] = "signal"
    source: Literal["sound", "sensor", "iq"]
    axes: tuple[Axis, ...] = Field(min_length=1)  # sound has one; IQ has two
    rate: Count | None = None  # of sound, or of captures that declare one, in Hz
    window: Count | None = None  # None where a sample is a whole clip
    hop: Count | None = None  # between windows, or between the clips of a scan
    frame: int = Field(ge=2, le=TURN)
    edges: Annotated[tuple[int, ...], AfterValidator(increasing)] = Field(min_length=3)
    segments: int = Field(ge=1, le=256)
    overall: bool
    knots: tuple[Knots, ...]  # for each measured row
    # Of a sensor log: its columns, the one that tells recordings apart, and which steps label a window.
    header: tuple[str, ...] = ()
    group: str | None = None
    labelled_by: Literal["all", "last"] = "all"
    wide: bool = False  # Sound is a fixed-point number, like any other axis, instead of 16-bit PCM.
    mixed: bool = True  # Sound is the mean of its channels, not the first.
    clip: Count | None = None  # the steps of a clip, where a long recording is scanned
    longest: Count | None = None  # of a recording that is still one clip
    step: Count | None = None
    plain: bool = False

    format_2_fields = ("wide", "mixed", "clip", "longest", "step", "plain")

    @model_validator(mode="after")
    def _check(self) -> Self:
        axes = {"sound": 1, "iq": 2}.get(self.source, len(self.axes))
        if self.frame & self.frame - 1 or self.edges[0] < -1 or self.edges[-1] > self.frame:
            raise ValueError("the frame must be a power of two that holds every band")
        if len(self.axes) != axes or len(self.knots) not in (0, len(self.row_names)):
            raise ValueError("the axes or the knots do not fit the kind of signal")
        if (self.source == "sound" and not self.rate) or bool(self.window or self.clip) != bool(self.hop):
            raise ValueError("sound needs a rate, and a window needs a hop")
        if bool(self.clip) != bool(self.longest) or (self.clip and self.window):
            raise ValueError("a clip needs its longest, and excludes a window")
        if self.step and (self.source != "sound" or self.step > self.frame or self.overall or not self.clip):
            raise ValueError("a map is of clips of sound, with no gaps between frames and no overall average")
        if self.plain and (self.knots or not self.step):
            raise ValueError("only a map is measured plainly, and it has no knots")
        if self.step and not self._is_whole():
            raise ValueError("a map's clip and hop must be whole segments of whole frames")
        return self

    def _is_whole(self) -> bool:
        clip, hop, steps = self.least_steps, self.hop or 0, self.segment_steps
        fills = steps > 0 and steps % self.frame_step == 0 and clip == self.steps_of(self.segments)
        return fills and hop % steps == 0 and hop <= steps * max(1, self.segments // 2)

    @property
    def mapped(self) -> bool:
        return self.step is not None

    @property
    def map_shape(self) -> tuple[int, int] | None:
        """(time, band) of what `maps` gives."""
        return (self.segments, self.bands) if self.mapped else None

    @property
    def frame_step(self) -> int:
        return self.step or self.frame // 2

    @property
    def segment_steps(self) -> int:
        """From one segment of a map to the next."""
        return (self.least_steps - self.frame + self.frame_step) // self.segments

    @property
    def hop_segments(self) -> int:
        return (self.hop or 0) // self.segment_steps

    @property
    def central_segments(self) -> int:
        """How far from its middle a window of a stream may have its sound. It is there for over two hops."""
        return self.hop_segments + self.segments // 16

    @property
    def tail_segments(self) -> int:
        """How far windows reach past the end of a stream."""
        return self.segments * 3 // 4

    def steps_of(self, segments: int) -> int:
        """What that many segments of a map span."""
        return segments * self.segment_steps + self.frame - self.frame_step

    @property
    def bands(self) -> int:
        return len(self.edges) - 2

    @property
    def extras(self) -> tuple[str, ...]:
        """The rows that follow the bands."""
        named = {"sound": per_frame.SOUND_FEATURES, "sensor": per_frame.SENSOR_FEATURES}
        return named.get(self.source, per_frame.IQ_FEATURES)

    @property
    def streams(self) -> int:
        """Sets of rows: one for each axis, or one for I and Q together."""
        return 1 if self.source == "iq" else len(self.axes)

    @property
    def rows(self) -> int:
        return self.streams * (self.bands + len(self.extras))

    @property
    def row_names(self) -> list[str]:
        """Of the rows that are measured."""
        if self.plain:
            return [f"band {band}" for band in range(self.bands)]
        if self.mapped:
            return sound_map.row_names(self.bands)
        features = [*(f"band {band}" for band in range(self.bands)), *self.extras]
        prefixes = [f"{axis.name} " for axis in self.axes] if self.source == "sensor" else [""]
        return [prefix + feature for prefix in prefixes for feature in features]

    @property
    def averages(self) -> int:
        is_in_cells = self.mapped and not self.plain
        return sound_map.time_cells(self.segments) if is_in_cells else self.segments + self.overall

    @property
    def least_steps(self) -> int:
        """Shorter clips are padded with zeros to this, which gives each segment a frame."""
        return self.clip if self.step and self.clip else (self.segments + 1) * self.frame // 2

    @property
    def measurements(self) -> int:
        return len(self.knot_counts())

    def knot_counts(self) -> list[int]:
        if self.plain:  # as if it had its two ends for knots
            return [2] * (self.bands * self.segments)
        return [len(knots) for knots in self.knots if knots for _ in range(self.averages)]

    def names(self) -> list[str]:
        rows = self.row_names if self.plain else compress(self.row_names, self.knots)
        return [row for row in rows for _ in range(self.averages)]

    def frame_features(self, samples: NDArray[np.int32], starts: Integers) -> Integers:
        """[frames, rows] for the frames of `samples` that begin at `starts`."""
        features = np.empty((len(starts), self.streams, self.rows // self.streams), np.int64)
        chunk = max(1, STEPS_PER_PASS // self.frame)
        for first in range(0, len(starts), chunk):
            frames = samples[starts[first : first + chunk, None] + np.arange(self.frame)].astype(np.int64)
            for stream in range(self.streams):
                features[first : first + chunk, stream] = (
                    per_frame.iq_features(frames, self.edges)
                    if self.source == "iq"
                    else per_frame.real_features(frames[..., stream], self.edges)[:, : features.shape[2]]
                )
        return features.reshape(len(starts), self.rows)

    def _means(self, clips: Sequence[NDArray[np.int32]], engine: FrameFeatures | None) -> Integers:
        """[clips, segments and any overall average, rows]."""
        if not clips:
            return np.zeros((0, self.segments + self.overall, self.rows), np.int64)
        lengths = np.maximum([len(clip) for clip in clips], self.least_steps)
        offsets = np.cumsum(lengths) - lengths
        samples = np.zeros((lengths.sum(), len(self.axes)), np.int32)
        for clip, offset in zip(clips, offsets, strict=True):
            samples[offset : offset + len(clip)] = clip

        step = self.frame_step
        counts = (lengths - self.frame) // step + 1
        owner = np.repeat(np.arange(len(clips)), counts)
        place = np.arange(counts.sum()) - (np.cumsum(counts) - counts)[owner]
        values = (engine or SignalMeter.frame_features)(self, samples, offsets[owner] + place * step)

        sizes = np.bincount(owner * self.segments + place * self.segments // counts[owner])
        sums = np.add.reduceat(values, np.cumsum(sizes) - sizes).reshape(len(clips), self.segments, self.rows)
        means = sums // sizes.reshape(len(clips), self.segments, 1)
        if self.overall:
            means = np.concatenate([means, (sums.sum(axis=1) // counts[:, None])[:, None]], axis=1)
        return means

    def logs(
        self, clips: Sequence[NDArray[np.int32]], engine: FrameFeatures | None = None
    ) -> NDArray[np.int32]:
        """Of mapped sound: log band powers [clips, time, band]."""
        return self._means(clips, engine)[..., : self.bands].astype(np.int32)

    def stream_logs(self, samples: NDArray[np.int32]) -> NDArray[np.int32]:
        """[segments, band] for all whole segments of a stream of mapped sound."""
        segments = max(len(samples) - self.steps_of(0), 0) // self.segment_steps
        frames = self.segment_steps // self.frame_step
        values = self.frame_features(samples, np.arange(segments * frames) * self.frame_step)
        sums = values.reshape(segments, frames, self.rows)[..., : self.bands].sum(axis=1)
        return (sums // frames).astype(np.int32)

    def maps(
        self, clips: Sequence[NDArray[np.int32]], engine: FrameFeatures | None = None
    ) -> NDArray[np.uint8]:
        """Of mapped sound: [clips, time, band], centred on the sound. The peak is 255, and a dB is 4."""
        return sound_map.centred(sound_map.levels(self.logs(clips, engine)))

    def map_features(self, logs: NDArray[np.int32]) -> NDArray[np.int16]:
        if self.plain:
            return sound_map.centred(sound_map.levels(logs)).transpose(0, 2, 1).astype(np.int16, order="C")
        return sound_map.features(logs)

    def features(
        self, clips: Sequence[NDArray[np.int32]], engine: FrameFeatures | None = None
    ) -> NDArray[np.signedinteger]:
        """[clips, measured rows, averages]. `engine` stands in for `frame_features`."""
        if self.mapped:
            return self.map_features(self.logs(clips, engine))
        means = self._means(clips, engine)
        by_stream = means.reshape(len(clips), self.averages, self.streams, self.rows // self.streams)
        by_stream[..., : self.bands] -= by_stream[..., : self.bands].max(axis=(1, 3), keepdims=True)
        return means.transpose(0, 2, 1)

    def measure(
        self, clips: Sequence[NDArray[np.int32]], engine: FrameFeatures | None = None
    ) -> NDArray[np.uint8]:
        return self.quantiles(self.features(clips, engine))

    def quantiles(self, features: NDArray[np.signedinteger]) -> NDArray[np.uint8]:
        if self.plain:
            return features.astype(np.uint8).reshape(len(features), self.bands * self.segments)
        return np.hstack(
            [quantile_byte(features[:, row], knots) for row, knots in enumerate(self.knots) if knots]
        )

    def keep(self, used: NDArray[np.bool_]) -> tuple[Self, NDArray[np.bool_]]:
        """A meter without the knots of unused rows, and which of the present measurements it has."""
        wanted = np.logical_or.reduce(used.reshape(-1, self.averages), axis=1)
        verdicts = iter(wanted)
        knots = tuple(knots if knots and next(verdicts) else () for knots in self.knots)
        return self.model_copy(update={"knots": knots}), np.repeat(wanted, self.averages)

    def describe(self) -> str:
        source = {"sound": "32-bit sound" if self.wide else "sound", "iq": "IQ samples"}.get(self.source)
        source = f"{source} at {self.rate} Hz" if self.rate else source
        unit = f"windows of {self.window} steps" if self.window else "whole clips"
        unit = f"maps of {self.clip} steps" if self.mapped else unit
        return (
            f"{source or counted(len(self.axes), 'sensor channel')} in {unit}: frames of {self.frame}, "
            f"{self.bands} bands, {counted(self.segments, 'segment')}"
        )
