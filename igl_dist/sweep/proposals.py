"""Which values each trial gets. They follow from the seed and from a fixed set of earlier trials."""

from collections.abc import Mapping
from math import inf
from typing import Any

from igl_dist.errors import InputError
from igl_dist.model.hashing import Stream, make_key
from igl_dist.runs.sweep_folder import Trial
from igl_dist.sweep.space import Choices, Range, Space, Values, count_points, list_points

# A trial does not know of the latest ones before it, so that they can run at the same time: this many at
# least, and a third of all later on.
LEAST_UNKNOWN, UNKNOWN_SHARE = 7, 3
RANDOM_UNTIL_KNOWN = 8
MOST_ATTEMPTS = 8


def known_to(number: int) -> range:
    """The trials that must have ended before this one begins. No other has a say in its values or its end."""
    return range(max(0, number - max(LEAST_UNKNOWN, number // UNKNOWN_SHARE)))


def load_optuna() -> Any:
    try:
        import optuna
    except ImportError:
        raise InputError("a sweep needs Optuna: pip install 'igl-dist[sweep]'") from None
    return optuna


class Proposer:
    def __init__(
        self, space: Space, seed: int, lower_is_better: bool, first: Values | None, by_loss: bool = False
    ) -> None:
        """`first` may lie outside the space. `by_loss` steers by the validation loss, not by the score."""
        self._by_loss, lower_is_better = by_loss, lower_is_better or by_loss
        self._optuna = optuna = load_optuna()
        self._space, self._seed, self._first = space, seed, first
        self._distributions = {key: self._distribution(dimension) for key, dimension in space.items()}
        self._worst = inf if lower_is_better else -inf
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(direction="minimize" if lower_is_better else "maximize")
        optuna.logging.set_verbosity(verbosity)
        self._told = 0

    def _distribution(self, dimension: Choices | Range) -> Any:
        kinds = self._optuna.distributions
        if isinstance(dimension, Choices):
            return kinds.CategoricalDistribution(dimension.values)
        kind = kinds.IntDistribution if dimension.is_whole else kinds.FloatDistribution
        return kind(dimension.low, dimension.high, log=dimension.is_logarithmic)

    def propose(self, number: int, earlier: Mapping[int, Trial]) -> Values:
        """Call it with rising numbers. Of the trials not `known_to` this one, only the values are read."""
        if number == 0 and self._first is not None:
            return self._first
        for told in known_to(number)[self._told :]:
            self._tell(earlier[told])
        # No point is tried twice before every point has been tried.
        points = count_points(self._space)
        since = 0 if points > number else number - number % int(points)
        taken = {tuple(earlier[other].values[key] for key in self._space) for other in range(since, number)}
        for attempt in range(MOST_ATTEMPTS):
            values = self._ask(make_key(self._seed, Stream.TRIALS, number, attempt), at_random=attempt > 0)
            if tuple(values.values()) not in taken:
                return values
        return next(
            (point for point in list_points(self._space) if tuple(point.values()) not in taken), values
        )

    def _tell(self, trial: Trial) -> None:
        value = trial.evidence.get("loss") if self._by_loss else trial.score
        ranges = ((own, trial.values[key]) for key, own in self._space.items() if isinstance(own, Range))
        if all(own.low <= float(tried) <= own.high for own, tried in ranges):
            self._study.add_trial(
                self._optuna.trial.create_trial(
                    params=trial.values,
                    distributions=self._distributions,
                    value=self._worst if value is None else value,
                )
            )
        self._told += 1

    def _ask(self, key: int, at_random: bool) -> Values:
        samplers = self._optuna.samplers
        if at_random or self._told < RANDOM_UNTIL_KNOWN:
            self._study.sampler = samplers.RandomSampler(seed=key)
        else:
            self._study.sampler = samplers.TPESampler(n_startup_trials=0, constant_liar=False, seed=key)
        asked = self._study.ask(self._distributions)
        # The sampler passes over it, so that a sweep which was stopped and continued knows no less.
        self._study.tell(asked, state=self._optuna.trial.TrialState.FAIL)
        return {
            name: own.tidy(asked.params[name]) if isinstance(own, Range) else asked.params[name]
            for name, own in self._space.items()
        }
