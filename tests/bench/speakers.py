"""Synthetic words in the layout of Speech Commands."""

import numpy as np

from tests.sounds import GLIDES, RATE, stream, write

TESTING, VALIDATING, OTHERS = [0x19], [0x3, 0x2A], [0x6, 0xB, 0x1F, 0x24]


def write_speakers(folder):
    rng = np.random.default_rng(0)
    for label in GLIDES:
        for speaker in TESTING + VALIDATING + OTHERS:
            for take in range(2):
                name = f"{speaker:08x}_nohash_{take}.wav"
                write(folder / "mini_speech_commands" / label / name, stream([label], rng, RATE)[0])
    return folder
