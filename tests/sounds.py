"""Synthetic words, which are glides in pitch, and random models that map sound."""

from dataclasses import replace

import numpy as np
import soundfile

from igl_dist.config.data import DataOptions
from igl_dist.data.fitting import fit_knots
from igl_dist.data.signals import framing
from igl_dist.model.encoders import Encoder
from igl_dist.model.encoders.signal import Axis, SignalMeter
from igl_dist.model.target import Target
from igl_dist.trained import Model
from tests.export.networks import random_network

RATE = 2000
GLIDES = {"up": (200, 800), "down": (800, 200)}  # in Hz


def word(label, rng):
    steps = int(rng.integers(600, 800))
    hertz = np.linspace(*GLIDES[label], steps) * rng.uniform(0.9, 1.1)
    return np.sin(2 * np.pi * hertz.cumsum() / RATE) * np.hanning(steps) * rng.uniform(0.2, 0.6)


def stream(labels, rng, slot=2 * RATE):
    """A word at any offset in each slot, in noise; and each word's (start, end, label)."""
    sound, marks = rng.normal(0, 0.003, slot * max(len(labels), 1)), []
    for place, label in enumerate(labels):
        spoken = word(label, rng)
        start = place * slot + int(rng.integers(min(slot, RATE) - len(spoken)))
        sound[start : start + len(spoken)] += spoken
        marks.append((start, start + len(spoken), label))
    return sound, marks


def write(path, sound):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, sound, RATE, "PCM_16")
    return path


def audacity(marks):
    return "".join(f"{start / RATE:.6f}\t{end / RATE:.6f}\t{label}\n" for start, end, label in marks)


def write_words(folder, rng, count=8):
    for label in GLIDES:
        for number in range(count):
            write(folder / label / f"{number}.wav", stream([label], rng, RATE)[0])
    write(folder / "_background_noise_" / "room.wav", rng.normal(0, 0.01, 10 * RATE))
    return folder


def pcm(sound):
    return np.rint(sound * 32767).astype(np.int32)[:, None]


def random_listener(seed, stack=None, **options):
    """A model whose scores sum every channel, or every feature of a `stack`, and a stream for it."""
    rng = np.random.default_rng(seed)
    layout = framing.map_layout(RATE, RATE, DataOptions(**options))
    meter = SignalMeter(
        source="sound",
        axes=(Axis(name="sound", decimals=0),),
        rate=RATE,
        longest=2 * RATE,
        knots=(),
        **layout,
    )
    samples = pcm(stream(rng.choice(list(GLIDES), 12), rng, RATE)[0])
    features = meter.features(np.split(samples, 12)).astype(np.int64).swapaxes(0, 1)
    knots = tuple(fit_knots(values, 5) if row % 7 != 3 else () for row, values in enumerate(features))
    encoder = Encoder.build(meter.model_copy(update={"knots": knots}), 255, 2)
    network = random_network(seed, "reader", inputs=encoder.channels, scale=255)
    if stack:
        encoder = Encoder.build(meter.model_copy(update={"plain": True}), 255, 1)
        network = random_network(seed, "reader", inputs=stack.features, scale=stack.scale)
        network = replace(network, graph=replace(network.graph, shift=2), stack=stack)
    readout = rng.integers(-3, 4, (len(network.readout), 4), dtype=np.int8)
    levels = encoder.channel_map().levels(encoder.meter.measure(np.split(samples, 12)))
    unbiased = replace(network, readout=readout, bias=np.zeros(4, np.int32)).scores(levels)
    network = replace(network, readout=readout, bias=-unbiased.mean(axis=0).astype(np.int32))
    target = Target(task="classify", labels=("a", "_b", "c", "d"), unit=2 / unbiased.std(axis=0).mean())
    return Model(network, encoder, target), samples
