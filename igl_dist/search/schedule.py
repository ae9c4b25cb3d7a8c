"""What each wave does. It follows from the wave's number alone, so a run can be resumed or extended."""

from bisect import bisect_right
from functools import cache

from igl_dist.config.training import SearchOptions

GROWTH_STEPS = 32


@cache
def geometric_mean(first: int, last: int, step: int) -> int:
    """The size `step` steps of GROWTH_STEPS from `first` to `last`. Powers of floats differ by platform."""
    product = first ** (GROWTH_STEPS - step) * last**step
    return bisect_right(range(max(first, last) + 1), product, key=lambda size: size**GROWTH_STEPS) - 1


class Schedule:
    def __init__(self, options: SearchOptions, waves_per_sweep: int) -> None:
        self._options = options
        self._waves_per_sweep = waves_per_sweep

    def batch(self, wave: int) -> int:
        options = self._options
        step = min(wave * GROWTH_STEPS // (options.batch_sweeps * self._waves_per_sweep), GROWTH_STEPS)
        return geometric_mean(options.batch, options.final_batch, step)

    def next_validation(self, wave: int) -> int:
        """The number of waves done at the first validation after `wave` waves. Every sweep ends with one."""
        per_sweep = min(self._options.validations, self._waves_per_sweep)
        done = wave * per_sweep // self._waves_per_sweep
        return -(-(done + 1) * self._waves_per_sweep // per_sweep)
