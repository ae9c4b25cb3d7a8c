"""A model of four words of Speech Commands, on a stream of unseen speakers in synthetic noise."""

import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from igl_dist.bench.commands import train
from igl_dist.bench.context import Context, Unavailable
from igl_dist.bench.data import streams
from igl_dist.bench.report import Report, Row
from igl_dist.errors import InputError
from igl_dist.export.c import cortex
from igl_dist.model.events import USUAL_CONFIDENCE
from igl_dist.settings.loading import flatten
from igl_dist.trained import Model, load

KEYWORDS = ("yes", "no", "stop", "go")
OTHER_WORDS = ("up", "down", "left", "right")
# Whether the training speakers' other words are background classes.
PARTS = {"with-other-words": True, "noise-only": False}
CONFIDENCES = (USUAL_CONFIDENCE, 0.52)
FAST_BYTES = 1 << 23  # room for the fast form of any model
CLIP_NAME = re.compile(r"([0-9a-f]+)_nohash_\d+\.wav")
BACKGROUND_SECONDS, NOISE_SECONDS = 100, 600  # of each kind, to train on; and in all, to listen to


def split_speakers(source: Path) -> dict[str, list[Path]]:
    """A speaker whose id is a multiple of 5 tests, and one in 8 of the others validates."""
    parts: dict[str, list[Path]] = {"train": [], "valid": [], "test": []}
    for path in sorted(source.rglob("*.wav"), key=lambda path: path.parts[-2:]):
        if path.parent.name in KEYWORDS + OTHER_WORDS and (named := CLIP_NAME.fullmatch(path.name)):
            speaker = int(named[1], 16)
            parts["test" if speaker % 5 == 0 else "valid" if speaker % 40 < 5 else "train"].append(
                path.resolve()
            )
    if not all(parts.values()):
        raise Unavailable(f"{source} lacks Speech Commands: a folder of WAV files for each word")
    return parts


def write_training_set(folder: Path, speakers: dict[str, list[Path]], other_words: bool) -> None:
    random = np.random.default_rng(0)
    for part, seconds in (("train", BACKGROUND_SECONDS), ("valid", 10)):
        for path in speakers[part]:
            if (word := path.parent.name) in KEYWORDS or other_words:
                link = folder / part / (word if word in KEYWORDS else f"_{word}") / path.name
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(path)
        for kind in streams.NOISES:
            streams.write_noise(folder / part / "_background_" / f"{kind}.wav", [kind], seconds, random)


def write_recordings(folder: Path, speakers: dict[str, list[Path]], part: str) -> None:
    random = np.random.default_rng(1 + (part == "test"))
    streams.write_stream(folder / "words.wav", speakers[part], random)
    streams.write_noise(folder / "noise.wav", streams.NOISES, NOISE_SECONDS, random)
    opening = soundfile.read(
        folder / "words.wav", (cortex.LISTENED_SECONDS + 1) * streams.RATE, dtype="int16"
    )
    soundfile.write(folder / "opening.wav", *opening)


def run(context: Context) -> Report:
    report, parts = Report(), context.choose(PARTS)
    speakers = split_speakers(Path(context.source("speech_commands")))
    judged = "valid" if context.validation else "test"
    with tempfile.TemporaryDirectory(prefix="igl-bench-") as directory:
        scratch = Path(directory)
        write_recordings(scratch, speakers, judged)
        for part in parts:
            write_training_set(scratch / part, speakers, PARTS[part])
            for seed in context.seeds(1):
                context.say(f"{part}, seed {seed}")
                (folder := scratch / f"{part}-{seed}").mkdir()
                train(
                    context,
                    str(scratch / part),
                    flatten(context.settings(None)) | {"seed": seed},
                    folder,
                    False,
                )
                model, name = load(folder / "run"), {"background": part, "seed": seed}
                for confidence in CONFIDENCES:
                    heard = _heard(model, scratch, confidence)
                    report.add(f"A stream of the {judged} speakers in synthetic noise", name | heard)
                _on_board(model, scratch, folder, name, report)
    return report


def _heard(model: Model, recordings: Path, confidence: float) -> Row:
    words = model.evaluate(recordings / "words.wav", confidence=confidence)
    others, fired = (_total(words["other_sounds"], key) for key in ("events", "fired"))
    return {
        "confidence": confidence,
        "words": words["events"],
        "found %": 100 * words["found"] / words["events"],
        "other words": others,
        "set it off %": 100 * fired / others,
        "false alarms an hour": words["false_alarms_per_hour"],
        f"events in {NOISE_SECONDS // 60} minutes of noise": len(
            model.events(recordings / "noise.wav", confidence=confidence)
        ),
    }


def _total(rows: Iterable[dict[str, Any]], key: str) -> int:
    return sum(row[key] for row in rows)


def _on_board(model: Model, recordings: Path, folder: Path, name: Row, report: Report) -> None:
    try:
        cortex.find_tools()
    except InputError as error:
        report.notes.append(f"The export was not run: {error}")
        return
    # A difference from Python raises. The hop only thins out the clips that are compared beside the events.
    words = model.read(recordings / "words.wav", options={"hop": 100 * streams.RATE})
    events = model.export(folder / "c", verify=words, max_bytes=FAST_BYTES).verified_events
    report.checks[f"{name['background']}, seed {name['seed']}: C gives Python's {events} events"] = bool(
        events
    )
    opening = model.read(recordings / "opening.wav", options={"hop": streams.RATE})
    forms = [] if model.network.stack else [("fast", FAST_BYTES)]
    for form, max_bytes in (*forms, ("small", None)):
        board = model.export(folder / "c", verify=opening, max_bytes=max_bytes, cortex_m0=True).cortex_m0
        assert board
        row = {
            "form": form,
            "flash bytes": board.flash_bytes,
            "state bytes": board.state_bytes,
            "instructions in the busiest second": board.listening_instructions,
        }
        report.add("Listening on a Cortex-M0", name | row)
