"""What is measured in one frame of a signal. Each function returns [frames, features], bands first."""

import numpy as np

from igl_dist.model.encoders.spectrum import (
    FRAME_BITS,
    TURN,
    UNIT_BITS,
    Integers,
    absolute_log,
    band_powers,
    bit_length,
    cosine,
    hann,
    log2,
    power_spectrum,
    scaled,
    sine,
)

# atan(2^-step), in 1/65536 of a turn.
CORDIC_ANGLES = (8192, 4836, 2555, 1297, 651, 326, 163, 81, 41, 20, 10, 5)
# Multiplying the phase by a constellation's symmetry leaves a line in the spectrum; 0 leaves the envelope.
PHASE_MULTIPLES = (0, 1, 2, 4, 8)
PHASE_LAGS = (1, 4, 16)
BINS = 8

SOUND_FEATURES = ("energy",)
SENSOR_FEATURES = ("energy", "mean", "minimum", "maximum")
IQ_FEATURES = (
    "energy",
    "amplitude variance",
    "amplitude kurtosis",
    *(f"spectral line at {multiple} x phase" for multiple in PHASE_MULTIPLES),
    *(f"amplitude bin {place}" for place in range(BINS)),
    *(f"phase step over {lag}, bin {place}" for lag in PHASE_LAGS for place in range(BINS)),
)


def real_features(frames: Integers, edges: tuple[int, ...]) -> Integers:
    """Log band powers of frames [frames, steps], then SENSOR_FEATURES."""
    mean = frames.sum(axis=1, keepdims=True) // frames.shape[1]
    gain = FRAME_BITS - bit_length(np.abs(frames - mean).max(axis=1, keepdims=True))
    centred = scaled(frames - mean, gain)
    bands = band_powers(power_spectrum(hann(centred), np.zeros_like(centred)), edges)
    logs = absolute_log(np.column_stack([bands, (centred * centred).sum(axis=1)]), gain)
    return np.column_stack([logs, mean, frames.min(axis=1), frames.max(axis=1)])


def iq_features(frames: Integers, edges: tuple[int, ...]) -> Integers:
    """Log band powers of frames [frames, steps, 2], from the lowest frequency up, then IQ_FEATURES."""
    size = frames.shape[1]
    gain = FRAME_BITS - bit_length(np.abs(frames).max(axis=(1, 2)))[:, None]
    real, imaginary = scaled(frames[..., 0], gain), scaled(frames[..., 1], gain)
    bands = band_powers(np.roll(power_spectrum(hann(real), hann(imaginary)), size // 2, axis=1), edges)

    amplitude, phase = polar(real, imaginary)
    mean = amplitude.sum(axis=1, keepdims=True) // size
    squares = amplitude * amplitude
    energy = squares.sum(axis=1)
    features = [
        absolute_log(np.column_stack([bands, energy]), gain),
        log2(((amplitude - mean) ** 2).sum(axis=1)) - log2(energy),
        log2(((squares >> 8) ** 2).sum(axis=1)) - log2((energy >> 8) * ((energy >> 8) // size)),
    ]
    for multiple in PHASE_MULTIPLES:
        length = amplitude if multiple else amplitude - mean
        parts = (length * wave(multiple * phase) >> UNIT_BITS for wave in (cosine, sine))
        powers = power_spectrum(*parts)
        features.append(log2(powers.max(axis=1)) - log2(powers.sum(axis=1)))
    features.append(_histogram(np.minimum(amplitude * (BINS // 2) // (mean + 1), BINS - 1)))
    for lag in PHASE_LAGS:
        steps = np.abs(((phase[:, lag:] - phase[:, :-lag] + TURN // 2) & TURN - 1) - TURN // 2)
        features.append(_histogram(np.minimum(steps * BINS // (TURN // 2), BINS - 1)))
    return np.column_stack(features)


def polar(real: Integers, imaginary: Integers) -> tuple[Integers, Integers]:
    """Amplitude (times about 0.82) and phase in [0, TURN), by CORDIC."""
    behind = real < 0
    angle = behind * (1 << 15)
    real, imaginary = np.where(behind, -real, real), np.where(behind, -imaginary, imaginary)
    for step, turn in enumerate(CORDIC_ANGLES):
        sign = np.where(imaginary < 0, -1, 1)
        real, imaginary = real + sign * (imaginary >> step), imaginary - sign * (real >> step)
        angle += sign * turn
    return real >> 1, (angle >> 6) & TURN - 1


def _histogram(bins: Integers) -> Integers:
    """Counts, times 16 so that their mean over frames keeps a fraction."""
    return 16 * np.column_stack([(bins == place).sum(axis=1) for place in range(BINS)])
