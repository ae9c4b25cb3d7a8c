"""How sure a classifier is, as an integer that C and ONNX repeat bit for bit.

Every value on the way fits 32 bits without a sign, and no table is needed. See docs/training/confidence.md.
"""

from dataclasses import dataclass
from math import isqrt
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from igl_dist.errors import InputError

CERTAIN = 65535  # the confidence that stands for 1
LN2 = 0.6931471805599453
# A lead is in units of 2^-21 bit, and odds in units of 2^-21. Training's temperatures are whole in the first.
ONE_BITS = 21
MAX_LEAD = (ONE_BITS + 1) << ONE_BITS  # from here on, the odds are 0
# 1 - 2^-x is about x * (a - x * (b - x * c)) for x in [0, 1], all in units of 2^-16.
FALL = (45426, 15261, 2603)
KEPT_PERCENT = 95


@dataclass(frozen=True)
class Softmax:
    """The probability of the class with the highest score, in units of 1 / CERTAIN."""

    step: int  # the lead that one unit of score gives
    zero_is_none: bool  # whether "none of the classes" competes, with the score 0

    @classmethod
    def of(cls, logits_per_score: float, zero_is_none: bool) -> Self:
        return cls(max(1, round(min(logits_per_score / LN2 * (1 << ONE_BITS), MAX_LEAD))), zero_is_none)

    @property
    def reach(self) -> int:
        """A score that is this far behind counts for nothing."""
        return -(-MAX_LEAD // self.step)

    def confidences(self, scores: NDArray[Any]) -> NDArray[np.int32]:
        """[samples] from scores [samples, classes]."""
        classes = np.shape(scores)[1]
        scores = np.pad(np.asarray(scores, np.int64), ((0, 0), (0, int(self.zero_is_none))))
        leads = np.minimum(scores.max(axis=1, keepdims=True) - scores, self.reach) * self.step
        fractions = leads >> (ONE_BITS - 16) & 0xFFFF
        first, second, third = FALL
        falls = fractions * (first - (fractions * (second - (fractions * third >> 16)) >> 16)) >> 16
        odds = (65536 - falls) << (ONE_BITS - 16) >> (leads >> ONE_BITS)
        best, total = (part >> (ONE_BITS - 16) for part in (odds[:, :classes].max(axis=1), odds.sum(axis=1)))
        return (best * CERTAIN // total).astype(np.int32)


def as_integer(probability: float) -> int:
    if not 0 <= probability <= 1:
        raise InputError(f"the confidence is {probability}; it must lie from 0 to 1")
    return round(probability * CERTAIN)


def choose_threshold(confidences: NDArray[np.int32]) -> int:
    """From those of held-out samples: a confidence that KEPT_PERCENT of new samples very likely reach.

    The count that falls below their true quantile is binomial, and the choice lies 2.5 of its standard
    deviations lower. So a small sample gives a more lenient threshold, at most down to its least confidence.
    """
    samples, lost = len(confidences), 100 - KEPT_PERCENT
    rank = (2 * samples * lost - 5 * isqrt(samples * lost * KEPT_PERCENT)) // 200
    return int(np.sort(confidences)[max(rank - 1, 0)])
