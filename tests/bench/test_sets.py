import numpy as np
import pytest
from PIL import Image

from igl_dist.bench import presets, sets
from igl_dist.bench.context import Context, Unavailable
from igl_dist.data.dataset import Reading
from igl_dist.data.images import image_files
from igl_dist.data.sources import open_part
from igl_dist.errors import InputError
from tests.bench.speakers import OTHERS, TESTING, VALIDATING, write_speakers

TINY = {"model.trees": 8, "model.depth": 1, "search.wave": 4, "search.rewirings": 7, "stop.sweeps": 1}


def speakers(*parts):
    return [sorted({*map(sets.speaker_of, open_part(part, Reading()).paths)}) for part in parts]


@pytest.mark.parametrize("layout", ["repository", "words", "parts"])
def test_every_layout_gives_the_same_speakers(tmp_path, layout):
    words = write_speakers(tmp_path) / sets.WORDS_FOLDER
    if layout == "parts":
        for path in list(words.glob("*/*")):
            folder = words / ("test" if sets.speaker_of(path) in TESTING else "train") / path.parent.name
            folder.mkdir(parents=True, exist_ok=True)
            path.rename(folder / path.name)
    parts = sets.parts_of(sets.SPEECH, str(tmp_path if layout == "repository" else words))
    assert speakers(*sets.validation_speakers(parts["train"]), parts["test"]) == [OTHERS, VALIDATING, TESTING]


def test_a_clip_of_no_speaker_is_named(tmp_path):
    (tmp_path / "Recording 1.wav").touch()
    with pytest.raises(InputError, match=r"Recording 1\.wav is not of Speech Commands"):
        sets.parts_of(sets.SPEECH, str(tmp_path))


def test_a_folder_with_only_a_note_counts_as_missing(tmp_path, monkeypatch):
    monkeypatch.setenv("IGL_DATA", str(tmp_path))
    (tmp_path / "cifar10").mkdir()
    (tmp_path / "cifar10" / "SOURCE.txt").write_text("Too large to keep here.")
    with pytest.raises(Unavailable, match=r"holds no samples.*CIFAR-10-dataset"):
        sets.find_set(Context(), sets.CIFAR)


@pytest.mark.parametrize("validation", [False, True])
def test_later_seeds_and_runs_decode_nothing_and_each_run_is_published(tmp_path, monkeypatch, validation):
    rng, decoded, published = np.random.default_rng(0), [], []
    for number in range(48):
        folder = tmp_path / ("train" if number < 40 else "test") / "ab"[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(100, size=(8, 8, 3), dtype=np.uint8) + 150 * (number % 2)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    conform = image_files.conform
    monkeypatch.setattr(image_files, "conform", lambda *given: decoded.append(given[2]) or conform(*given))
    context = Context(
        data=str(tmp_path),
        repeats=2,
        overrides=TINY,
        validation=validation,
        parts=("cifar10-defaults", "cifar10-96k"),
        publish=lambda report: published.append(len(report.tables["Stacks"])),
    )
    report = presets.stacks(context)
    assert len(decoded) == len(set(decoded)) == (40 if validation else 48) and published == [1, 2]
    for row in report.tables["Stacks"]:
        assert row["whole seconds"]["low"] > row["read seconds"] + row["train seconds"]["low"]
        assert row[f"{'validation' if validation else 'test'} accuracy %"]["low"] == 100
    assert list(report.checks.values()) == [True, True]
