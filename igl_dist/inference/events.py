"""Scans recordings for events, as the C export's listener does."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from igl_dist import inference
from igl_dist.errors import InputError
from igl_dist.inference.predictor import Predictor
from igl_dist.model.confidence import CERTAIN
from igl_dist.model.encoders import sound_map
from igl_dist.model.encoders.signal import SignalMeter
from igl_dist.model.events import SMOOTHED, Detection, Windows, background_classes, detect, least_confidence

if TYPE_CHECKING:
    from igl_dist.data.dataset import Dataset
    from igl_dist.data.signals.recordings import Recording

STEPS_PER_PASS = 1 << 22
NO_BACKGROUND = (
    "the model has no background class, so it takes any noise for one of its classes. "
    "Train it with a folder `_background_` of such recordings"
)


class Event(NamedTuple):
    """`start` and `end`, in time steps, are those of the window in which it was recognised."""

    file: str
    start: int
    end: int
    prediction: Any
    confidence: float


def scanning_meter(model: Predictor) -> SignalMeter:
    meter = model.encoder.meter
    if meter.kind != "signal" or model.task != "classify":
        raise InputError("events need a model of classes that reads sound, a sensor log or IQ samples")
    if not meter.hop:
        raise InputError(
            "the model does not store the length of its clips, so it cannot scan. Train it again"
        )
    return meter


def warning_of(model: Predictor) -> str | None:
    has_clips = scanning_meter(model).clip is not None
    return NO_BACKGROUND if has_clips and not background_classes(model.labels).any() else None


def find_events(model: Predictor, opened: "Dataset", confidence: float | None, device: str) -> list[Event]:
    labels = model.target.predictions(np.eye(len(model.labels), dtype=np.int32)).tolist()
    events = []
    for recording, found in scan(model, opened, least_confidence(confidence), device):
        for start, end, prediction, sureness in found:
            if (rows := recording.positions) is not None:
                start, end = int(rows[start]), int(rows[end - 1]) + 1
            events.append(Event(recording.name, start, end, labels[prediction], round(sureness / CERTAIN, 5)))
    return events


def scan(
    model: Predictor, opened: "Dataset", least: int, device: str = "cpu"
) -> Iterator[tuple["Recording", list[Detection]]]:
    from igl_dist.data.signals.recordings import Recordings

    meter = scanning_meter(model)
    assert isinstance(opened, Recordings)
    if meter.mapped and opened.asked_hop not in (None, meter.hop):
        raise InputError(f"this model's events are found at its own hop of {meter.hop}; leave data.hop unset")
    for recording, samples in opened.streams(meter):
        if meter.mapped:
            yield recording, listen(model, samples, least, device)
        else:
            windows = _separate_windows(model, samples, opened.asked_hop or meter.hop or 1, device)
            yield recording, list(detect(windows, model.target, least, min(SMOOTHED, len(windows.scores))))


def listen(model: Predictor, samples: NDArray[np.int32], least: int, device: str = "cpu") -> list[Detection]:
    """What the C export reports for a stream of mapped sound."""
    return list(detect(mapped_windows(model, samples, device), model.target, least))


def mapped_windows(model: Predictor, samples: NDArray[np.int32], device: str = "cpu") -> Windows:
    """They share their transforms. The first and the last segment stand in for all before and after."""
    meter = scanning_meter(model)
    length, stride = meter.segments, meter.hop_segments
    logs = meter.stream_logs(samples)
    # In segments, like the first window's end: one window then begins with the stream.
    ends = np.arange(
        (length - 1) % stride + 1, len(logs) + meter.tail_segments + 1 if len(logs) else 0, stride
    )
    scores, counted = np.zeros((len(ends), model.target.scores), np.int32), np.zeros(len(ends), np.bool_)
    channels, step = model.encoder.channel_map(), max(1, STEPS_PER_PASS // meter.least_steps)
    for first in range(0, len(ends), step):
        maps = logs.take(ends[first : first + step, None] - length + np.arange(length), axis=0, mode="clip")
        central = np.flatnonzero(np.abs(sound_map.offsets(sound_map.levels(maps))) <= meter.central_segments)
        if len(central):
            measurements = meter.quantiles(meter.map_features(maps[central]))
            scores[first + central] = inference.scores(model.network, measurements, device, channels)
            counted[first + central] = True
    starts = np.maximum(ends - length, 0) * meter.segment_steps
    return Windows(
        starts, np.minimum(ends, len(logs)) * meter.segment_steps + meter.steps_of(0), scores, counted
    )


def _separate_windows(model: Predictor, samples: NDArray[np.int32], hop: int, device: str) -> Windows:
    meter = scanning_meter(model)
    length, channels = meter.window or meter.clip or 1, model.encoder.channel_map()
    starts = np.arange(0, max(len(samples) - length, 0) + 1, hop)
    ends = np.minimum(starts + length, len(samples))
    samples = np.pad(samples, ((0, max((meter.window or 0) - len(samples), 0)), (0, 0)))
    scores = []
    for part in np.array_split(starts, min(len(starts), 1 + len(starts) * length // STEPS_PER_PASS)):
        measurements = meter.measure([samples[start : start + length] for start in part])
        scores.append(inference.scores(model.network, measurements, device, channels))
    return Windows(starts, ends, np.concatenate(scores), np.ones(len(starts), np.bool_))
