"""What a DATA argument refers to, and the reader for it."""

import glob
import os
import re
from pathlib import Path
from typing import Any

from igl_dist.data import files
from igl_dist.data.arrays import (
    PART_NAMES,
    ArchivePart,
    InMemory,
    archive_parts,
    open_memory,
    open_table,
    with_extras,
)
from igl_dist.data.dataset import Dataset, Reading
from igl_dist.data.folders.split_lists import ListedPart, listed_parts, split_table
from igl_dist.data.formats import identify
from igl_dist.data.images.pixel_arrays import IDX_IMAGES, read_digits, read_idx
from igl_dist.data.kept import KeptPart, KeptSource
from igl_dist.data.stored_arrays import locate_npy
from igl_dist.data.tables import synthetic
from igl_dist.errors import InputError

# A DATA string, a path, an InMemory, a pair (inputs, targets), or inputs alone.
Source = Any
# A path, an InMemory, an ArchivePart, a ListedPart, or (built-in name, part).
Part = Any

PART_OF = {word: part for part, words in PART_NAMES.items() for word in words} | {"t10k": "test"}
NUMBERED_PART = re.compile(rf"(?i)({'|'.join(PART_OF)})[-_]\d+-of-\d+[-\w]*(\.[.\w]+)")
LIBSVM_SUFFIXES = (".svm", ".libsvm", ".svmlight")


def find_parts(source: Source) -> dict[str, Part]:
    """The parts that `source` has, of train, valid and test. Data in one piece is its training part."""
    if isinstance(source, KeptSource):
        return dict(source.parts)
    if isinstance(source, InMemory):
        return {"train": source}
    if not isinstance(source, str | os.PathLike):
        paired = isinstance(source, tuple) and len(source) == 2 and not isinstance(source[0], str)
        return {"train": InMemory(*source) if paired else InMemory(source)}
    if isinstance(source, str) and (source == "digits" or source.startswith(synthetic.PREFIX)):
        return {"train": (source, "train"), "test": (source, "test")}
    path = Path(source)
    if files.is_pattern(path):
        files.matches(pattern := path.expanduser() if path.parts[0] == "~" else path)
        return {"train": pattern}
    with files.reading(path):
        if not os.fspath(source) or not path.exists():
            raise InputError(f"there is no file or folder {os.fspath(source)!r}")
    if path.is_dir():
        return _folder_parts(path)
    return dict(archive_parts(path)) if identify(path) == ".npz" else {"train": path}


def _folder_parts(folder: Path) -> dict[str, Part]:
    parts: dict[str, Part] = {}
    entries = files.entries(folder)
    for path in entries:
        if named := IDX_IMAGES.fullmatch(path.name):
            words = re.split(r"[-_.]", named[1].lower())
            part = next((PART_OF[word] for word in words if word in PART_OF), "train")
            if part in parts and parts[part].name.removesuffix(".gz") != path.name.removesuffix(".gz"):
                raise InputError(
                    f"{folder} has two sets of {part} images: {parts[part].name} and {path.name}"
                )
            parts.setdefault(part, path)
    if parts := parts or dict(listed_parts(folder)) or _numbered_parts(folder, entries):
        return parts
    for path in entries:
        if "idx1-ubyte" in path.name:
            raise InputError(f"{folder} has the labels {path.name}, but no IDX file of images")
        if part := PART_OF.get(path.name.lower().partition(".")[0], ""):
            if part in parts and parts[part].is_dir() == path.is_dir():
                raise InputError(f"{folder} has both {parts[part].name} and {path.name}; name the one to use")
            # A table beside a folder of its name labels that folder's files.
            if part not in parts or path.is_dir():
                parts[part] = path
    # A lone folder called `train` or `test` may be a class.
    if "train" not in parts or (len(parts) == 1 and sum(path.is_dir() for path in entries) > 1):
        if table := split_table(folder):
            from igl_dist.data.folders.split_column import column_parts  # It brings in Arrow and Pillow.

            return dict(column_parts(folder, table)) or {"train": folder}
        return {"train": folder}
    return {part: whole(path) for part, path in parts.items()}


def _numbered_parts(folder: Path, entries: list[Path]) -> dict[str, Part]:
    """Patterns for files such as `train-00000-of-00004.parquet`, if they are of several parts."""
    named = filter(None, (NUMBERED_PART.fullmatch(path.name) for path in entries))
    escaped = Path(glob.escape(str(folder)))
    parts = {PART_OF[name[1].lower()]: escaped / f"{name[1]}[-_][0-9]*{name[2]}" for name in named}
    return dict(parts) if "train" in parts and len(parts) > 1 else {}


def whole(source: Source, wanted: str = "test") -> Part:
    """The part of `source` that is `wanted`, else its test part, else the one it has."""
    parts = find_parts(source)
    return parts.get(wanted) or parts.get("test") or parts.get("train") or parts["valid"]


def open_part(part: Part, reading: Reading) -> Dataset:
    if isinstance(part, tuple):
        name, test = part[0], part[1] == "test"
        return read_digits(test, reading) if name == "digits" else synthetic.Synthetic(name, test, reading)
    if isinstance(part, ArchivePart | KeptPart):
        return part.open(reading)
    if isinstance(part, InMemory):
        return with_extras(open_memory(part, reading), part, reading)
    if isinstance(part, ListedPart):
        from igl_dist.data.folders.opening import open_files

        return open_files(part, reading)
    if IDX_IMAGES.fullmatch(part.name):
        return read_idx(part, reading)
    content = identify(part) if not part.is_dir() else ""
    if content == ".npy" and part.suffix.lower() != content:
        return open_memory(InMemory(locate_npy(part).read(), None, str(part)), reading)
    if content in LIBSVM_SUFFIXES:
        from igl_dist.data.tables.parsing.libsvm import open_libsvm

        return open_libsvm(part, reading)

    from igl_dist.data import readers  # They bring in Arrow and Pillow.
    from igl_dist.data.folders.opening import open_files, open_named_files
    from igl_dist.data.sharded.opening import open_folder

    if shares := open_folder(part, reading):
        return open_table(shares.whole(), reading)
    if part.is_dir() or readers.is_sample_file(part, reading):
        return open_files(part, reading)
    table = readers.read_table(part, reading)
    return open_named_files(part, table, reading) or open_table(table, reading)
