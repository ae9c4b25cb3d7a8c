"""Sound files as one channel at a given rate: 16-bit samples, or floats where those would lose the signal."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Backend
from igl_dist.data import files, limits
from igl_dist.data.cells import Cells, Rows
from igl_dist.data.dataset import Fitting, Reading
from igl_dist.data.fitting import HEADROOM
from igl_dist.data.signals import framing
from igl_dist.data.signals.recordings import Recording, Recordings, as_integers, frame_engine
from igl_dist.data.signals.resampling import resample, resample_span, resampled_steps, saturate, usual_rate
from igl_dist.errors import InputError
from igl_dist.model.encoders.numbers import MAX_VALUE
from igl_dist.model.encoders.signal import Axis, SignalMeter

SOUND_SUFFIXES = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au", ".caf", ".w64")
RATES = range(100, 384_001)
SAMPLES_PER_PASS = 1 << 21
# How libsndfile's log tells that a file holds less than its header says. Streams say 2^31 - 1 or more.
SHORTFALL = re.compile(r"^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)", re.MULTILINE)
# Only these hold more than 16 bits do.
DEEP_SUBTYPES = ("PCM_24", "PCM_32", "ALAC_24", "ALAC_32", "FLOAT", "DOUBLE")
SURVEYED_CLIPS = 200
# A little overshoot is clipped without harm. A swing under QUIET has fewer than 8 of the 16 bits.
LOUD, QUIET = 1.05, 2.0**-7
# Channels cancel if their mean swings this many times less than the first.
CANCELLATION = 8


class SoundFiles(Recordings):
    def __init__(self, name: str, paths: Sequence[Path], truth: Cells | None, reading: Reading) -> None:
        reading.expect(name, "sound")
        steps, rates, self._channels, self._deep = zip(*map(read_header, paths), strict=True)
        self.rate = getattr(reading.meter, "rate", None) or reading.options.rate or usual_rate(rates)
        if self.rate not in RATES:
            raise InputError(f"data.rate is {self.rate}, but sound has at most 384,000 Hz")
        self.paths, self._wide, self._mixed = paths, False, True
        self._decoded: dict[int, NDArray[Any]] = {}
        recordings = [
            Recording(str(path), resampled_steps(count, rate, self.rate), 1, partial(self._load, index))
            for index, (path, count, rate) in enumerate(zip(paths, steps, rates, strict=True))
        ]
        for recording in recordings:
            limits.check(recording.name, recording.steps, limits.MAX_STEPS, "samples")
        self.whole = recordings
        recordings, truth = self._parts(truth, reading)
        super().__init__(name, "sound", ["sound"], recordings, truth, reading, rate=self.rate)
        self.file_checksum = lambda: files.checksum(paths)
        self._clipping_noted = False
        # Training asks for a clip's map again and again.
        self._logs: dict[int, NDArray[np.int16]] = {}
        self._logs_of: SignalMeter | None = None
        self._keeps_logs = reading.meter is None or reading.goes_on

    def _parts(self, truth: Cells | None, reading: Reading) -> tuple[list[Recording], Cells | None]:
        """The stretches of the files that have one label each, and those labels."""
        return self.whole, truth

    def _file_of(self, rows: Rows) -> list[int]:
        return self.owners[rows].tolist()

    def _load(self, index: int, span: slice) -> NDArray[Any]:
        if index not in self._decoded:
            values, rate = read_sound(self.paths[index], self._wide or self._deep[index], self._mixed)
            if self._wide:
                values = resample_span(values.__getitem__, len(values), rate, self.rate, slice(None))
            else:
                pcm = self._to_pcm(values, index) if self._deep[index] else values
                values = resample(pcm[:, 0], rate, self.rate)[:, None]
            self._decoded[index] = values
        return self._decoded[index][span]

    def _to_pcm(self, values: NDArray[np.float64], index: int) -> NDArray[np.int16]:
        if (peak := np.abs(values).max()) > LOUD and not self._clipping_noted:
            self._clipping_noted = True
            self.notes.append(f"{self.paths[index]} reaches {peak:.3g}, but the model clips sound at 1")
        return to_pcm(values)

    def fit_axes(self, fitting: Fitting) -> dict[str, Any]:
        pcm = {"axes": (Axis(name="sound", decimals=0),)}
        if not fitting.options.fit_range:
            return pcm
        surveyed = sorted(set(self._file_of(fitting.rows[:SURVEYED_CLIPS])))
        cancelling = sum(_cancels(self.paths[index]) for index in surveyed if self._channels[index] > 1)
        mixed = 10 * cancelling < len(surveyed)
        sounds = (read_sound(self.paths[index], True, mixed)[0] for index in surveyed if self._deep[index])
        peaks, swings = np.reshape([(np.abs(values).max(), np.ptp(values)) for values in sounds], (-1, 2)).T
        quiet = np.count_nonzero((swings > 0) & (swings < QUIET))
        if peaks.max(initial=0) <= LOUD and 10 * quiet < len(surveyed):
            return pcm | {"mixed": mixed}
        peak = peaks.max() if len(peaks) == len(surveyed) else max(peaks.max(), 1)
        decimals = int(f"{MAX_VALUE / HEADROOM / peak:e}".partition("e")[2])
        return {"axes": (Axis(name="sound", decimals=decimals),), "wide": True, "mixed": mixed}

    def lay_out(self, fitting: Fitting) -> SignalMeter:
        averaged, options = super().lay_out(fitting), fitting.options
        is_wanted = options.clips == "mapped" or (
            options.clips == "auto" and self._suits_map(averaged, fitting)
        )
        if not self.clip or not is_wanted:
            return averaged
        fields = dict(averaged) | framing.map_layout(self.clip, self.rate, options)
        return SignalMeter(**fields | {"longest": max(fields["longest"], fields["clip"])})

    def _suits_map(self, meter: SignalMeter, fitting: Fitting) -> bool:
        """Classes of sounds that come and go. Shared trees have their own way with time."""
        if self.window or fitting.grid or not fitting.counting.classes:
            return False
        rows = fitting.rows[~self.background[self.owners[fitting.rows]]][:SURVEYED_CLIPS]
        return 2 * sum(map(framing.swells, self.inputs(meter, rows))) > len(rows)

    def _decode_for(self, meter: SignalMeter) -> None:
        if (meter.wide, meter.mixed) != (self._wide, self._mixed):
            self._wide, self._mixed, self._decoded = meter.wide, meter.mixed, {}

    def inputs(self, meter: SignalMeter, rows: Rows) -> list[NDArray[np.int32]]:
        self._decode_for(meter)
        return super().inputs(meter, rows)

    def streams(self, meter: SignalMeter) -> Iterator[tuple[Recording, NDArray[np.int32]]]:
        self._decode_for(meter)
        for index, recording in enumerate(self.whole):
            yield recording, as_integers(meter, recording.load(slice(None)))
            self._decoded.pop(index, None)

    def logs(self, meter: SignalMeter, rows: Rows, backend: Backend | None) -> NDArray[np.int32]:
        """`meter.logs` of these rows, which may repeat."""
        if (
            bare := meter.model_copy(update={"knots": (), "plain": False})
        ) != self._logs_of or not self._keeps_logs:
            self._logs_of, self._logs = bare, {}
        if new := sorted(set(rows.tolist()) - self._logs.keys()):
            logs = meter.logs(self.inputs(meter, np.array(new)), frame_engine(backend))
            self._logs.update(zip(new, logs.astype(np.int16), strict=True))
        return np.array([self._logs[row] for row in rows.tolist()], np.int32)

    def features(self, meter: SignalMeter, rows: Rows, backend: Backend | None) -> NDArray[np.signedinteger]:
        if meter.mapped:
            return meter.map_features(self.logs(meter, rows, backend))
        return super().features(meter, rows, backend)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import soundfile

    with files.skippable(), files.reading(path), path.open("rb") as file:
        try:
            with soundfile.SoundFile(file.fileno(), closefd=False) as sound:
                shortfall = SHORTFALL.search(sound.extra_info)
                if shortfall and int(shortfall[2]) + 1 < int(shortfall[1]) < 0x7FFF0000:
                    raise InputError(
                        f"{path} is damaged or truncated: {shortfall[2]} of {shortfall[1]} bytes are there"
                    )
                if not sound.frames:
                    raise InputError(f"{path} holds no sound")
                limits.check(path, sound.frames, limits.MAX_STEPS, "samples")
                yield sound
        except soundfile.LibsndfileError as error:
            raise InputError(f"{path} is damaged or is not sound: {error.error_string}") from None


def _blocks(path: Path, sound: Any) -> Iterator[NDArray[np.float64]]:
    """[steps, channels], from -1 to 1 unless the file holds floats."""
    found = 0
    while len(block := sound.read(SAMPLES_PER_PASS // sound.channels, "float64", always_2d=True)):
        if not np.isfinite(block).all():
            raise InputError(f"{path} is damaged: it holds samples that are not numbers")
        found += len(block)
        yield block
    if not found or (found != sound.frames and sound.format != "MP3"):
        raise InputError(f"{path} is damaged or truncated: {found:,} of {sound.frames:,} samples are there")


def read_header(path: Path) -> tuple[int, int, int, bool]:
    """The steps, the rate, the channels, and whether the samples have over 16 bits."""
    with _opened(path) as sound:
        if sound.samplerate not in RATES:
            raise InputError(f"{path} has a rate of {sound.samplerate} Hz, outside 100 to 384,000")
        # An MP3 need not state its length, which is then only estimated.
        steps = sum(map(len, _blocks(path, sound))) if sound.format == "MP3" else sound.frames
        return steps, sound.samplerate, sound.channels, sound.subtype in DEEP_SUBTYPES


def read_sound(path: Path, floats: bool, mixed: bool = True) -> tuple[NDArray[Any], int]:
    """The mean of the channels or the first, [steps, 1], as floats or 16-bit samples; and the rate."""
    with _opened(path) as sound:
        mono = (sum(block.T) / sound.channels if mixed else block[:, 0] for block in _blocks(path, sound))
        return np.concatenate(list(mono if floats else map(to_pcm, mono)))[:, None], sound.samplerate


def read_channels(path: Path) -> tuple[NDArray[np.float64], int]:
    with _opened(path) as sound:
        return np.concatenate(list(_blocks(path, sound))), sound.samplerate


def _cancels(path: Path) -> bool:
    """As the two wires of a balanced microphone do."""
    with _opened(path) as sound:
        block = next(_blocks(path, sound))
    return bool(CANCELLATION * np.ptp(sum(block.T) / block.shape[1]) < np.ptp(block[:, 0]))


def to_pcm(values: NDArray[np.float64]) -> NDArray[np.int16]:
    return saturate(np.rint(values * 32768))
