"""One folder for each class, or loose files to predict: images, sound, radio captures, logs or texts."""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from igl_dist.data import files, limits
from igl_dist.data.arrays import InMemory, open_memory, read_npy
from igl_dist.data.captures import BARE_TYPES, DATA, META, read_capture
from igl_dist.data.cells import Cells, NameCells, Rows
from igl_dist.data.dataset import Dataset, Reading
from igl_dist.data.images import ImageArray
from igl_dist.data.recordings import Recording, Recordings, as_steps, numbered_axes
from igl_dist.data.rows import TableRows
from igl_dist.data.table import Table
from igl_dist.data.targets import listing
from igl_dist.errors import InputError
from igl_dist.model.encoders.image import ImageMeter

SUFFIXES = {
    "image": (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pbm"),
    "sound": (".wav", ".flac", ".ogg", ".aif", ".aiff"),
    "capture": (".npy", META, DATA, ".sigmf", *BARE_TYPES),
    "log": (".csv", ".tsv"),
    "text": (".txt",),
}
KIND_OF = {suffix: kind for kind, suffixes in SUFFIXES.items() for suffix in suffixes}
MAX_DEPTH = 8


def is_sample_file(path: Path) -> bool:
    """Whether a file that is named by itself is one of this module's, not a table."""
    return KIND_OF.get(files.suffix(path)) in ("image", "sound", "capture")


def open_files(path: Path, reading: Reading) -> Dataset:
    name = str(path)
    notes: list[str] = []
    if path.is_dir():
        kind, paths, truth = _list_folder(path, reading.labelled, notes)
    else:
        kind, paths, truth = KIND_OF[files.suffix(path)], [path], None
    if path.suffix.lower() == ".npy" and path.is_file():
        return open_memory(InMemory(read_npy(path), None, name), reading)
    if reading.labelled and truth is None:
        raise InputError(f"{path} has no labels: give a folder that holds one folder for each class")
    opener = {"image": _open_pictures, "text": _open_texts}.get(kind)
    data = (
        opener(name, paths, truth, reading) if opener else _open_recordings(name, kind, paths, truth, reading)
    )
    if not isinstance(data, Recordings):
        data.files = list(map(str, paths))
    data.task = "classify"
    data.notes += notes
    return data


def _walk(folder: Path, depth: int = 0) -> Iterator[Path]:
    if depth > MAX_DEPTH:
        raise InputError(
            f"{folder} lies more than {MAX_DEPTH} folders deep; does a link point at its parent?"
        )
    for path in files.entries(folder):
        if path.is_dir():
            yield from _walk(path, depth + 1)
        else:
            yield path


def _list_folder(folder: Path, labelled: bool, notes: list[str]) -> tuple[str, list[Path], Cells | None]:
    """The commonest kind of file, those files, and the name of the top folder that each lies in."""
    found = list(_walk(folder))
    nested = [path for path in found if path.parent != folder]
    if (
        labelled
        and not nested
        and (packed := [path for path in found if files.suffix(path) in files.ARCHIVES])
    ):
        raise InputError(f"{packed[0]} is an archive; unpack it first")
    counts = Counter(KIND_OF.get(files.suffix(path)) for path in nested or found)
    kinds = [kind for kind in SUFFIXES if counts[kind]]
    if not kinds:
        raise InputError(f"{folder} holds no images, sound, captures, logs or texts")
    # Notes and label lists often lie beside the real samples, one for each.
    kind = max(kinds, key=lambda kind: counts[kind] * (1 if kind in ("log", "text") else 4))
    pool = nested if labelled and nested else found
    paths = [path for path in pool if KIND_OF.get(files.suffix(path)) == kind]
    if skipped := sorted(set(nested) - set(paths)):
        notes.append(f"{len(skipped):,} file(s) of another kind were skipped, such as {skipped[0]}")
    # The two files of a SigMF recording are one sample.
    paths = list(dict.fromkeys(path.with_suffix(DATA) if path.suffix == META else path for path in paths))
    if not nested or not labelled:
        if labelled and kind == "log":
            raise InputError(
                f"{folder} is a folder; name one of its tables: {listing([p.name for p in paths])}"
            )
        return kind, paths, None
    names, codes = np.unique(
        [_label(path.relative_to(folder).parts[0]) for path in paths], return_inverse=True
    )
    empty = [path.name for path in files.entries(folder) if path.is_dir() and _label(path.name) not in names]
    if empty:
        notes.append(f"folders with no samples are not classes: {listing(empty)}")
    return kind, paths, NameCells(codes, names.tolist())


def _label(name: str) -> str:
    """macOS stores accents apart from their letters, and a name need not be valid UTF-8."""
    return unicodedata.normalize("NFC", name.encode(errors="surrogateescape").decode(errors="replace"))


def _open_pictures(name: str, paths: list[Path], truth: Cells | None, reading: Reading) -> Dataset:
    from igl_dist.data.pictures import conform, read_picture, usual_shape

    reading.expect(name, "image")
    meter = reading.meter
    shape = meter.shape if isinstance(meter, ImageMeter) else usual_shape(paths, reading.options.image_side)
    limits.check(name, len(paths) * int(np.prod(shape)), limits.MAX_UNPACKED_BYTES, "bytes of pixels")
    pixels = np.empty((len(paths), *shape), np.uint8)
    for row, path in enumerate(paths):
        pixels[row] = conform(read_picture(path), shape, path)
    return Pictures(name, pixels, truth, ImageMeter(planes=shape[0], height=shape[1], width=shape[2]))


class Pictures(ImageArray):
    """Decoded files always run from 0 to 255, whatever range the model's training arrays had."""

    def __init__(self, name: str, pixels: Any, truth: Cells | None, meter: ImageMeter) -> None:
        super().__init__(name, pixels, truth, Reading(meter=meter))
        self._meter = meter

    def fit_meter(self, fitting: Any) -> ImageMeter:
        return self._meter

    def inputs(self, meter: ImageMeter, rows: Rows) -> Any:
        return self.pixels[rows]


def _open_texts(name: str, paths: list[Path], truth: Cells | None, reading: Reading) -> Dataset:
    from igl_dist.data.charsets import read_text
    from igl_dist.data.strings import StringCells

    texts = []
    for path in paths:
        content = read_text(path, reading.options.encoding, [])
        limits.check(path, len(content), limits.MAX_CELL_BYTES, "bytes")
        texts.append(content.decode())
    return TableRows(Table(name, {"text": StringCells.of(texts)}, len(texts), named=True), reading, truth)


def _open_recordings(
    name: str, kind: str, paths: list[Path], truth: Cells | None, reading: Reading
) -> Dataset:
    if kind == "sound":
        from igl_dist.data.sound import read_sound, usual_rate

        reading.expect(name, "sound")
        rate = getattr(reading.meter, "rate", None) or reading.options.rate or usual_rate(paths)
        sounds = [Recording(str(path), read_sound(path, rate)) for path in paths]
        return Recordings(name, "sound", ["sound"], sounds, truth, reading, rate=rate)
    if kind == "log":
        from igl_dist.data.logs import open_log_files

        return open_log_files(name, paths, truth, reading)

    recordings, owners, sources = [], [], set()
    told_iq = reading.options.layout == "iq" or getattr(reading.meter, "source", None) == "iq"
    for index, path in enumerate(paths):
        values = read_npy(path) if path.suffix.lower() == ".npy" else read_capture(path)
        iq = told_iq or values.dtype.kind == "c" or path.suffix.lower() != ".npy"
        sources.add("iq" if iq else "sensor")
        stacked = values.ndim == (2 if values.dtype.kind == "c" else 3) and values.shape[1] > 1
        for clip in values if stacked else [values]:
            recordings.append(Recording(str(path), as_steps(str(path), clip, iq)))
            owners.append(index)
    if len(sources) > 1:
        raise InputError(f"{name} mixes complex captures with real arrays")
    source = sources.pop()
    truth = truth.take(np.array(owners)) if truth is not None else None
    return Recordings(name, source, numbered_axes(source, recordings[0]), recordings, truth, reading)
