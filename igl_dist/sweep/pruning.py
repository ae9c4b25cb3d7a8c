"""Ends a trial that trails all of the leading ones, and at its present pace would catch up with none."""

from collections.abc import Iterable
from dataclasses import dataclass

from igl_dist.runs.sweep_folder import Trial, by_score

# The leaders are this share of the known trials, within these bounds.
LEADING_SHARE, LEAST_LEADERS, MOST_LEADERS = 5, 3, 8
# No trial is judged before this share of its waves.
GRACE = 0.25

# The share of the first fit's waves at each validation that was its best so far, and the score.
Curve = list[tuple[float, float]]


@dataclass(frozen=True)
class Bar:
    leaders: list[Curve]
    lower_is_better: bool

    @classmethod
    def set_by(cls, known: Iterable[Trial], lower_is_better: bool) -> "Bar":
        scored = by_score(known, lower_is_better)
        count = min(max(len(scored) // LEADING_SHARE, LEAST_LEADERS), MOST_LEADERS)
        leaders = scored[:count] if len(scored) >= count else []
        return cls([trial.evidence["curve"] for trial in leaders], lower_is_better)

    def prunes(self, share: float, own: Curve) -> bool:
        """Whether a trial with this curve, after this share of its waves, should end."""
        if share < GRACE or not self.leaders or not own:
            return False
        sign = -1 if self.lower_is_better else 1
        score, halfway = sign * own[-1][1], _score_at(own, share / 2)
        rise = 0.0 if halfway is None else max(score - sign * halfway, 0.0)
        hoped = score + rise * (1 - share) / (share / 2)
        for curve in self.leaders:
            theirs = _score_at(curve, share)
            if theirs is None or score >= sign * theirs or hoped >= sign * curve[-1][1]:
                return False
        return True


def _score_at(curve: Curve, share: float) -> float | None:
    return next((score for reached, score in reversed(curve) if reached <= share), None)
