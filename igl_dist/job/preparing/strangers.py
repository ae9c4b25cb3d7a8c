"""Strangers: synthetic training rows that are of no class, and get a hidden class of their own.

Its score is taken off all the others afterwards, so the model has no more scores, and 0 stands for "none".
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from igl_dist.config import Config
from igl_dist.data.cells import Rows
from igl_dist.data.dataset import Dataset
from igl_dist.errors import InputError
from igl_dist.model.encoders import Meter
from igl_dist.model.encoders.signal import SignalMeter
from igl_dist.model.events import background_classes
from igl_dist.model.hashing import Stream, below, draw, make_key
from igl_dist.model.target import Target
from igl_dist.search.loss.contract import MAX_SCORES
from igl_dist.search.problem import Problem, Samples

OPTION = "loss.strangers"
USUAL_SHARE = 0.05
MAX_READOUT = 63  # so that the difference of two weights fits INT8
NOISES = 128
NOISE_STEPS = 1 << 14
NOISE_OCTAVES = 12  # of amplitude, below the loudest sample of the data
# White noise is summed over this many steps, which takes out its treble. A difference takes out its bass.
DIFFERENCE = 0
COLOURS = (1, 1, 1, DIFFERENCE, 2, 4, 16, 64)
BYTES_PER_PASS = 1 << 18


def suits(meter: Meter, target: Target, topology: str) -> bool:
    """Whether strangers are the default. A microphone hears anything, and a background class does as much."""
    is_sound = meter.kind == "signal" and meter.source == "sound"
    has_room = 0 < len(target.labels) < MAX_SCORES
    has_background = background_classes(target.labels).any()
    return is_sound and has_room and topology in ("forest", "stack") and not has_background


def stranger_defaults(usual: Mapping[str, Any], chosen: Mapping[str, Any], wanted: bool) -> dict[str, Any]:
    """Over the `usual` defaults."""
    wanted &= chosen.get("model.max_readout", 0) <= MAX_READOUT and chosen.get("loss.objective") != "errors"
    defaults: dict[str, Any] = {OPTION: USUAL_SHARE} if wanted else {}
    if chosen.get(OPTION, wanted) and usual.get("model.max_readout", 0) > MAX_READOUT:
        defaults["model.max_readout"] = MAX_READOUT
    return defaults


def check(config: Config, target: Target) -> None:
    if target.task == "regress":
        raise InputError(f"{OPTION} needs classes, and the target is read as values")
    if target.scores >= MAX_SCORES:
        raise InputError(f"{OPTION} adds a class, and the limit is {MAX_SCORES:,}")
    if config.model.max_readout > MAX_READOUT:
        raise InputError(f"{OPTION} needs a model.max_readout of at most {MAX_READOUT}")


class Strangers:
    """One follows every few rows, so that all shards get their share. It depends only on its place.

    By turns it is noise, or the row before it with its measurements rolled to other places.
    """

    def __init__(
        self,
        data: Dataset,
        meter: Meter,
        config: Config,
        sample: Rows,
        classes: int,
        base_scores: Callable[[NDArray[np.uint8]], NDArray[np.int32]] | None,
    ) -> None:
        """`sample` holds training rows, the same on every rank."""
        self._spacing, self._classes = round(1 / config.loss.strangers), classes
        self._base_scores = base_scores
        self._key, noise_key = (make_key(config.seed, Stream.STRANGERS, use) for use in range(2))
        self._noises = None
        if meter.kind == "signal":
            real = (clip for rows in data.passes(meter, sample[:NOISES]) for clip in data.inputs(meter, rows))
            lengths, peaks = zip(
                *((len(clip), int(np.abs(clip).max(initial=1))) for clip in real), strict=True
            )
            self._noises = _measure_noises(meter, noise_key, lengths, max(peaks))

    def join(self, problem: Problem) -> Problem:
        valid = replace(problem.valid, offsets=_widened(problem.valid.offsets))
        return replace(
            problem, scores=problem.scores + 1, hidden=1, train=self.among(problem.train), valid=valid
        )

    def among(self, samples: Samples) -> Samples:
        first, spacing = samples.first, self._spacing
        numbers = np.arange(first // spacing, (first + len(samples.targets)) // spacing)
        places = (numbers + 1) * spacing - first
        made = self._make(numbers, samples.measurements[places - 1])
        weights, offsets = samples.weights, samples.offsets
        if offsets is not None and self._base_scores:
            offsets = np.insert(offsets, places, self._base_scores(made), axis=0)
        return Samples(
            np.insert(samples.measurements, places, made, axis=0),
            np.insert(samples.targets, places, self._classes),
            first + first // spacing,
            samples.total + samples.total // spacing,
            None if weights is None else np.insert(weights, places, weights[places - 1]),
            _widened(offsets),
        )

    def _make(self, numbers: NDArray[np.int64], rows: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Overwrites `rows`."""
        width = rows.shape[1]
        columns, step = np.arange(width), max(1, BYTES_PER_PASS // width)
        for start in range(0, len(rows), step):
            part, counted = rows[start : start + step], numbers[start : start + step]
            keys, is_noise = draw(self._key, counted)[:, None], counted % 2 == 0
            turns = width // 8 + 1 + below(keys[~is_noise], 0, width * 3 // 4)
            part[~is_noise] = np.take_along_axis(part[~is_noise], (columns + turns) % width, axis=1)
            if self._noises is None:
                part[is_noise] = draw(keys[is_noise], columns) >> 24
            else:
                part[is_noise] = self._noises[counted[is_noise] // 2 % NOISES]
        return rows


def _widened(offsets: NDArray[np.int32] | None) -> NDArray[np.int32] | None:
    """A continued model's score for "none" is 0."""
    return None if offsets is None else np.pad(offsets, ((0, 0), (0, 1)))


def _measure_noises(meter: SignalMeter, key: int, lengths: tuple[int, ...], peak: int) -> NDArray[np.uint8]:
    """Of noise in many colours and strengths, about as long as the real clips."""
    clips, axes = [], len(meter.axes)
    for number in range(NOISES):
        own, width = int(draw(key, number)), COLOURS[number % len(COLOURS)]
        steps = min(lengths[number % len(lengths)], max(NOISE_STEPS, meter.least_steps))
        white = below(own, 1 + np.arange((steps + max(width, 1)) * axes), 1 << 16).reshape(-1, axes) - 32768
        if width == DIFFERENCE:
            wave = np.diff(white, axis=0)
        else:
            sums = white.cumsum(axis=0)
            wave = sums[width:] - sums[:-width]
        amplitude = max(peak >> int(below(own, 0, NOISE_OCTAVES)), 2)
        clips.append((wave * amplitude // np.abs(wave).max(initial=1)).astype(np.int32))
    return meter.measure(clips)
