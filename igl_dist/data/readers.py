"""The reader of each file format. To add one, write its function in a file and give it a line here."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from igl_dist.data import files
from igl_dist.data.cells import Cells
from igl_dist.data.dataset import Dataset, Reading
from igl_dist.data.formats import identify
from igl_dist.data.images.decoding import IMAGE_SUFFIXES, read_image
from igl_dist.data.images.image_files import ImageFiles
from igl_dist.data.signals.captures import CAPTURE_SUFFIXES, check_capture, open_captures
from igl_dist.data.signals.sound import SOUND_SUFFIXES, SoundFiles, read_header, read_sound
from igl_dist.data.signals.takes import check_log, open_log_files
from igl_dist.data.tables.parsing.arff import read_arff
from igl_dist.data.tables.parsing.charsets import read_text
from igl_dist.data.tables.parsing.delimited import read_delimited
from igl_dist.data.tables.parsing.records import read_records
from igl_dist.data.tables.parsing.texts import TEXT_COLUMN, open_texts
from igl_dist.data.tables.parsing.typed import read_parquet
from igl_dist.data.tables.parsing.workbooks import read_workbook
from igl_dist.data.tables.table import Table
from igl_dist.model.encoders.signal import SignalMeter

# Files that hold a table, by the suffix that suits their content. Any other is taken for delimited text.
TABLE_READERS: dict[tuple[str, ...], Callable[[Path, Reading], Table]] = {
    (".parquet", ".pq"): read_parquet,
    (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"): read_workbook,
    (".jsonl", ".ndjson", ".json"): read_records,
    (".arff",): read_arff,
}


@dataclass(frozen=True)
class SampleReader:
    """Opens files that are a sample or a recording each, given their folder's name and their labels."""

    suffixes: tuple[str, ...]
    open: Callable[[str, Sequence[Path], Cells | None, Reading], Dataset]
    plain_text: bool = False  # Such a file may as well be a table, or notes on the samples beside it.
    signature: bytes = b"(?!)"  # a pattern for the start of a file whose suffix tells nothing
    check: Callable[[Path, Reading], object] | None = None  # a quicker or a deeper test than `open`

    def decode(self, path: Path, reading: Reading) -> None:
        """Raises InputError if the file cannot be read."""
        if self.check:
            self.check(path, reading)
        else:
            self.open(str(path), [path], None, reading)


# By what messages call their files.
SAMPLE_READERS = {
    "images": SampleReader(
        IMAGE_SUFFIXES,
        ImageFiles,
        signature=rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0",
        check=lambda path, _: read_image(path),
    ),
    "sound": SampleReader(
        SOUND_SUFFIXES,
        SoundFiles,
        signature=rb"(RIFF|RF64)....WAVE|FORM....AIF|fLaC|OggS|ID3[\2-\4]|\xff[\xe3\xf3\xfb]|NIST_1A",
        check=lambda path, _: (read_header(path), read_sound(path, False)),
    ),
    "captures": SampleReader(CAPTURE_SUFFIXES, open_captures, check=check_capture),
    "logs": SampleReader((".csv", ".tsv"), open_log_files, plain_text=True, check=check_log),
    "texts": SampleReader(
        (".txt",),
        open_texts,
        plain_text=True,
        check=lambda path, reading: read_text(path, reading.options.encoding, []),
    ),
}
SIGNATURE_BYTES = 16


def read_table(path: Path, reading: Reading) -> Table:
    content = identify(path)
    readers = (read for suffixes, read in TABLE_READERS.items() if content in suffixes)
    return next(readers, read_delimited)(path, reading)


def suffix_kind(path: Path) -> str:
    """A key of SAMPLE_READERS, or "" if none reads files of this name."""
    suffix = files.suffix(path)
    return next((kind for kind, reader in SAMPLE_READERS.items() if suffix in reader.suffixes), "")


def sample_kind(path: Path) -> str:
    """By the suffix, else by the content. A pipe can be read only once."""
    if (kind := suffix_kind(path)) or not path.is_file():
        return kind
    start = files.raw_head(path, SIGNATURE_BYTES)
    return next(
        (kind for kind, each in SAMPLE_READERS.items() if re.match(each.signature, start, re.DOTALL)), ""
    )


def is_sample_file(path: Path, reading: Reading) -> bool:
    """Whether a file that is named by itself is a sample, not a table."""
    kind, meter = sample_kind(path), reading.meter
    if kind and not SAMPLE_READERS[kind].plain_text:
        return True
    if isinstance(meter, SignalMeter) and meter.source == "sensor":
        # A model of whole takes, whose labels were not in their files.
        return bool(kind) and not meter.window and not reading.labelled
    # Only a model that was trained on a folder of texts has no column but theirs.
    return kind == "texts" and getattr(meter, "header", None) == (TEXT_COLUMN,)
