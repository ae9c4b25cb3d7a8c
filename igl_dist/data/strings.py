"""Cells that hold text, and the numbers and dates that people write in them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from igl_dist.data.cells import Cells, Parsed, Rows, spell
from igl_dist.errors import InputError

MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "nil", "?", "-", "--", ".")
PLAIN_NUMBER = r"^-?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
DECORATION = r"^\+|\s*[$€£¥%]\s*"
ISO_DATE = r"^\d{4}-\d\d?-\d\d?([T ]\d\d?:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?$"
# 2024/01/31 and 31.01.2024. Whether 01/02/2024 is in January depends on the country, so it is not read.
OTHER_DATES = (
    (r"^(\d{4})/(\d\d?)/(\d\d?)", r"\1-\2-\3"),
    (r"^(\d\d?)\.(\d\d?)\.(\d{4})", r"\3-\2-\1"),
    (" UTC$", ""),
)
MICROSECONDS_PER_DAY = 86_400_000_000


def grouped_number(mark: str) -> str:
    """The pattern of a number with its thousands set apart, where `mark` is the decimal mark."""
    return rf"^-?[1-9]\d{{0,2}}([ '{'.' if mark == ',' else ','}]\d{{3}})+([{mark}]\d*)?$"


def string_array(texts: Iterable[str]) -> Any:
    texts = list(texts)
    try:
        return pa.array(texts, pa.large_string())
    except UnicodeEncodeError:  # half of a surrogate pair, which JSON can spell
        return pa.array([text.encode(errors="replace").decode() for text in texts], pa.large_string())


def flags(mask: Any) -> NDArray[np.bool_]:
    return mask.fill_null(False).to_numpy(zero_copy_only=False)


class StringCells(Cells):
    """`strings` is an Arrow array of trimmed text, without nulls. A `doubt` forbids reading numbers."""

    def __init__(self, strings: Any, decimal: str = ".", doubt: str | None = None) -> None:
        self.strings, self.decimal, self.doubt = strings, decimal, doubt

    @classmethod
    def of(cls, values: Iterable[Any]) -> "StringCells":
        return cls(string_array(spell(value).strip() for value in values))

    def __len__(self) -> int:
        return len(self.strings)

    def take(self, rows: Rows) -> Cells:
        return StringCells(self.strings.take(rows), self.decimal, self.doubt)

    def distinct(self) -> tuple[NDArray[np.int64], list[str]]:
        encoded = self.strings.dictionary_encode()
        return encoded.indices.to_numpy().astype(np.int64), encoded.dictionary.to_pylist()

    def content(self) -> bytes:
        whole = pa.LargeListArray.from_arrays([0, len(self)], self.strings)
        return pc.binary_join(whole, pa.scalar("\0", self.strings.type))[0].as_buffer().to_pybytes()

    def numbers(self) -> Parsed:
        if self.doubt:
            raise InputError(self.doubt)
        if self.decimal == ".":
            try:
                return Parsed(self.strings.cast(pa.float64()).to_numpy(), np.zeros(len(self), bool))
            except pa.ArrowInvalid:
                pass
        texts = pc.ascii_lower(self.strings)
        if not pc.all(pc.string_is_ascii(texts)).as_py():
            texts = pc.replace_substring(pc.utf8_normalize(texts, "NFKC"), "\N{MINUS SIGN}", "-")
        missing = flags(pc.is_in(texts, string_array(MISSING_WORDS)))
        values = self._plain_numbers(texts)
        # The rare spellings take the slow road.
        odd = np.flatnonzero(np.isnan(values) & ~missing)
        bare = pc.replace_substring_regex(texts.take(odd), DECORATION, "")
        ungrouped = pc.replace_substring_regex(bare, "[ '.]" if self.decimal == "," else "[ ',]", "")
        grouped = pc.match_substring_regex(bare, grouped_number(self.decimal))
        values[odd] = self._plain_numbers(pc.if_else(grouped, ungrouped, bare))
        return Parsed(values, np.isnan(values) & ~missing)

    def _plain_numbers(self, texts: Any) -> NDArray[np.float64]:
        if self.decimal == ",":
            texts = pc.replace_substring(pc.replace_substring(texts, ".", "_"), ",", ".")
        numbers = pc.if_else(pc.match_substring_regex(texts, PLAIN_NUMBER), texts, None)
        return numbers.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)

    def dates(self) -> Parsed:
        days = np.full(len(self), np.nan)
        texts = self.strings
        for pattern, iso in OTHER_DATES:
            texts = pc.replace_substring_regex(texts, pattern, iso)
        shaped = flags(pc.match_substring_regex(texts, ISO_DATE))
        if shaped.any():
            import pandas

            written = texts.filter(shaped).to_pandas()
            moments = pandas.to_datetime(written, format="ISO8601", utc=True, errors="coerce")
            ticks = moments.dt.tz_localize(None).to_numpy("datetime64[us]")
            days[shaped] = np.where(np.isnat(ticks), np.nan, ticks.astype(np.int64) / MICROSECONDS_PER_DAY)
        missing = flags(pc.is_in(pc.ascii_lower(self.strings), string_array(MISSING_WORDS)))
        return Parsed(days, np.isnan(days) & ~missing)
