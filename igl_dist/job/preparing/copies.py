"""Training on mapped sound reads each clip several times: once as it is, and then varied.

A forest's copies are made here. A stack makes its own, and needs only the noises.
"""

import time
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Backend
from igl_dist.config import Config
from igl_dist.data.cells import Rows
from igl_dist.data.dataset import Dataset, Selection, as_rows
from igl_dist.data.signals import variations
from igl_dist.data.signals.variations import Logs
from igl_dist.families import family_of
from igl_dist.model.encoders import Meter, sound_map
from igl_dist.model.encoders.signal import SignalMeter
from igl_dist.model.hashing import Stream, draw, make_key, permutation
from igl_dist.search.problem import Problem

MAX_NOISES = 256
COPIES_PER_PASS = 256


def _noise_rows(data: Any) -> NDArray[np.bool_]:
    """A short clip of the background may well be another word."""
    return (data.background & data.cut)[data.owners]  # type: ignore[no-any-return]


def _noises(data: Any, meter: SignalMeter, seed: int, training: Rows, backend: Backend | None) -> Logs:
    """Only `training` rows are mixed in as noise."""
    key, rows = make_key(seed, Stream.COPIES, 1), training[_noise_rows(data)[training]]
    if not len(rows):
        return variations.synthetic_noises(key, meter.segments, meter.bands)
    return data.logs(meter, rows[permutation(key, len(rows), MAX_NOISES)], backend)  # type: ignore[no-any-return]


def with_noises(
    problem: Problem,
    data: Dataset,
    meter: Meter,
    config: Config,
    training: Selection,
    backend: Backend | None,
) -> Problem:
    """For a stack on sound. Any other problem stays as it is."""
    if meter.kind != "signal" or not meter.plain:
        return problem
    noises = meter.quantiles(
        meter.map_features(_noises(data, meter, config.seed, as_rows(training), backend))
    )
    return replace(problem, image=(1, meter.bands, meter.segments), noises=noises)


class Copies:
    """A copy follows from the seed, its row and its number."""

    def __init__(
        self, data: Dataset, meter: SignalMeter, config: Config, training: Rows, backend: Backend | None
    ) -> None:
        from igl_dist.data.signals.sound import SoundFiles

        assert isinstance(data, SoundFiles)
        self._data, self._meter, self._backend = data, meter, backend
        self.count, self._pitch = config.augment.copies, config.augment.pitch
        self.seconds = 0.0  # spent on varying, which is training work
        self._key, self._is_noise = make_key(config.seed, Stream.COPIES, 0), _noise_rows(data)
        self._noises = _noises(data, meter, config.seed, training, backend)

    def logs(self, rows: Rows, first: int) -> NDArray[np.int32]:
        """`rows` is a stretch, from place `first` on, of rows that each come `count` times."""
        data, numbers = self._data, (first + np.arange(len(rows))) % self.count
        plain, keys = data.logs(self._meter, rows, self._backend), draw(draw(self._key, rows), numbers)
        varied = variations.vary(plain, keys, self._noises, self._is_noise[rows], self._pitch)
        varied[numbers == 0] = plain[numbers == 0]
        return varied

    def measure(self, rows: Rows, first: int) -> NDArray[np.uint8]:
        for part in self._data.passes(self._meter, np.unique(rows)):  # This reads the files.
            self._data.logs(self._meter, part, self._backend)
        started, measurements = time.perf_counter(), np.empty((len(rows), self._meter.measurements), np.uint8)
        for start in range(0, len(rows), COPIES_PER_PASS):
            logs = self.logs(rows[start : start + COPIES_PER_PASS], first + start)
            measurements[start : start + len(logs)] = self._meter.quantiles(sound_map.features(logs))
        self.seconds += time.perf_counter() - started
        return measurements


def copies_of(
    data: Dataset, meter: Meter, config: Config, training: Selection, backend: Backend | None
) -> Copies | None:
    if config.augment.copies == 1 or family_of(config).makes_copies:
        return None
    if meter.kind != "signal" or not meter.mapped:
        data.notes.append(f"augment.copies has no effect: {data.name} is not read as mapped sound")
        return None
    return Copies(data, meter, config, as_rows(training), backend)
