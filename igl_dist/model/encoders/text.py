"""Text as 24-bit keys of its words, their stems and pairs of neighbouring words."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from igl_dist.model.hashing import mix

KEY_BITS = 24
LETTER_FACTOR = 0x01000193
PAIR_FACTOR = 0x9E3779B1
LETTERS_PER_PASS = 1 << 19


class Role(IntEnum):
    SEPARATOR = 0
    LETTER = 1  # hashed as code point + offset, which folds its case
    ALTERNATING = 2  # a letter among capital-small pairs: hashed as (code point + offset) | 1
    WORD = 3  # a word by itself: scripts written without spaces, and symbols


# (first code point, role, offset). A rule holds up to the next one's first code point.
Rules = tuple[tuple[int, Role, int], ...]

_GAP, _LETTER, _ALTERNATING, _WORD = Role
RULES: Rules = (
    (0x00, _GAP, 0),
    (0x21, _WORD, 0),  # !
    (0x22, _GAP, 0),
    (0x23, _WORD, 0),  # # $ % &
    (0x27, _GAP, 0),
    (0x30, _LETTER, 0),
    (0x3A, _GAP, 0),
    (0x3F, _WORD, 0),  # ? @
    (0x41, _LETTER, 32),
    (0x5B, _GAP, 0),
    (0x61, _LETTER, 0),
    (0x7B, _GAP, 0),
    (0xA2, _WORD, 0),  # currency signs
    (0xA6, _GAP, 0),
    (0xC0, _LETTER, 32),  # Latin
    (0xDF, _LETTER, 0),
    (0x100, _ALTERNATING, 0),
    (0x139, _ALTERNATING, -1),
    (0x14A, _ALTERNATING, 0),
    (0x179, _ALTERNATING, -1),
    (0x17F, _LETTER, 0),
    (0x391, _LETTER, 32),  # Greek
    (0x3AC, _LETTER, 0),
    (0x400, _LETTER, 80),  # Cyrillic
    (0x410, _LETTER, 32),
    (0x430, _LETTER, 0),
    (0x609, _GAP, 0),  # Arabic punctuation
    (0x620, _LETTER, 0),
    (0x964, _GAP, 0),  # danda
    (0x966, _LETTER, 0),
    (0xE00, _WORD, 0),  # Thai, Lao, Tibetan, Myanmar
    (0x10A0, _LETTER, 0),
    (0x1780, _WORD, 0),  # Khmer
    (0x1800, _LETTER, 0),
    (0x1E00, _ALTERNATING, 0),  # Vietnamese
    (0x1F00, _LETTER, 0),
    (0x2000, _GAP, 0),  # punctuation
    (0x2070, _WORD, 0),  # symbols
    (0x3000, _GAP, 0),
    (0x3040, _WORD, 0),  # kana, Han, Hangul
    (0xFB00, _LETTER, 0),
    (0xFE00, _GAP, 0),
    (0xFF10, _WORD, 0),  # full-width forms, emoji, rare Han
)


@dataclass(frozen=True, eq=False)
class Terms:
    """Every word, stem and pair of some texts, and where it stands in `joined`."""

    joined: str
    rows: NDArray[np.int64]
    keys: NDArray[np.uint32]
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]


def find_terms(texts: Sequence[str], rules: Rules, stem: int) -> Terms:
    """A word's hash is `mix(h)`, after `h = h * LETTER_FACTOR + letter` from 0 for each letter, in 32 bits.

    A word longer than `stem` also gives the hash of its first `stem` letters, and each word after a text's
    first gives `mix(previous hash * PAIR_FACTOR + hash)`. A key is the top 24 bits of a hash.
    """
    joined = "\n".join(texts) + "\n"
    points = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), "<u4").astype(np.int64)
    firsts, roles, offsets = np.array(rules, np.int64).T
    rule = np.searchsorted(firsts, points, side="right") - 1
    role = roles[rule]
    letters = ((points + offsets[rule]) | (role == Role.ALTERNATING)).astype(np.uint32)

    in_word = role != Role.SEPARATOR
    joins = in_word & (role != Role.WORD)
    continues = joins & np.roll(joins, 1)
    starts = np.flatnonzero(in_word & ~continues)
    ends = np.flatnonzero(in_word & ~np.roll(continues, -1)) + 1
    rows = np.searchsorted(np.cumsum([len(text) + 1 for text in texts]), starts, side="right")

    hash_spans = _span_hasher(letters)
    words = hash_spans(starts, ends)
    long = np.flatnonzero((ends - starts > stem) & (stem > 0))
    stems = hash_spans(starts[long], starts[long] + stem)
    paired = np.flatnonzero(rows[:-1] == rows[1:])
    pairs = mix(words[paired] * np.uint32(PAIR_FACTOR) + words[paired + 1])
    return Terms(
        joined,
        np.concatenate([rows, rows[long], rows[paired]]),
        np.concatenate([words, stems, pairs]) >> np.uint32(32 - KEY_BITS),
        np.concatenate([starts, starts[long], starts[paired]]),
        np.concatenate([ends, starts[long] + stem, ends[paired + 1]]),
    )


def _span_hasher(letters: NDArray[np.uint32]) -> Callable[[Any, Any], NDArray[np.uint32]]:
    """The hash of any span is a difference of two running sums, since the factor has an inverse."""
    powers, inverses = (
        np.cumprod(np.full(len(letters), factor, np.uint32), dtype=np.uint32)
        for factor in (LETTER_FACTOR, pow(LETTER_FACTOR, -1, 1 << 32))
    )
    sums = np.zeros(len(letters) + 1, np.uint32)
    np.cumsum(letters * inverses, dtype=np.uint32, out=sums[1:])
    return lambda starts, ends: mix((sums[ends] - sums[starts]) * powers[ends - 1])


def terms_in_passes(texts: Sequence[str], rules: Rules, stem: int) -> Iterator[Terms]:
    """`find_terms` of a few texts at a time, with rows numbered across all of them."""
    passes = np.cumsum([len(text) + 1 for text in texts]) // LETTERS_PER_PASS
    edges = [0, *(np.flatnonzero(np.diff(passes)) + 1).tolist(), len(texts)]
    for first, last in pairwise(edges):
        terms = find_terms(texts[first:last], rules, stem)
        yield replace(terms, rows=terms.rows + first)
