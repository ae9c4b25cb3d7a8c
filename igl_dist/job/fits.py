"""A run is one fit or, for small data, two. Its records count on from the first through the second."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from igl_dist.config import Config
from igl_dist.data.preparation import Prepared
from igl_dist.job.signals import STOP_REASON
from igl_dist.search.problem import Problem
from igl_dist.search.records import Progress, Result, Work


def second_fit(prepared: Prepared, first: Result) -> tuple[Problem, Config] | None:
    """The fit on all rows, if one is due. It has what the first has left of `stop.max_seconds`."""
    second, limit = prepared.refit(first), prepared.config.stop.max_seconds
    if second is None or limit is None:
        return second
    problem, config = second
    return problem, _changed(config, "stop", max_seconds=max(limit - first.train_seconds, 0.0))


def was_cut_short(result: Result) -> bool:
    return result.stop_reason in ("time", STOP_REASON)


def total_work(parts: Sequence[Work]) -> Work:
    return Work(**{name: sum(getattr(part, name) for part in parts) for name in asdict(Work())})


def overall(progress: Progress, earlier: Sequence[Result], stage_seconds: Mapping[str, float]) -> Progress:
    """`progress` of one fit, counted on from the `earlier` fits and the stage times spent before it."""
    waves = sum(result.waves for result in earlier)
    stages = Counter(stage_seconds)
    stages.update(progress.stage_seconds)
    return replace(
        progress,
        wave=waves + progress.wave,
        planned_waves=waves + progress.planned_waves,
        work=total_work([progress.work, *(result.work for result in earlier)]),
        train_seconds=progress.train_seconds + sum(result.train_seconds for result in earlier),
        stage_seconds=dict(stages),
    )


def combined(results: Sequence[Result]) -> Result:
    """The last whole fit's network, with the first's validation and the totals of all."""
    first, last = results[0], results[-1]
    return replace(
        first,
        # Half a second fit is worse than the whole first one.
        network=first.network if was_cut_short(last) else last.network,
        stop_reason=last.stop_reason if was_cut_short(last) else first.stop_reason,
        waves=sum(result.waves for result in results),
        work=total_work([result.work for result in results]),
        train_seconds=sum(result.train_seconds for result in results),
        compile_seconds=sum(result.compile_seconds for result in results),
        evaluation_seconds=sum(result.evaluation_seconds for result in results),
    )


def repeatable(config: Config, results: Sequence[Result]) -> Config:
    """The config that trains the same model with no clock."""
    first, last = results[0], results[-1]
    if config.stop.max_seconds is None or last.stop_reason == STOP_REASON:
        return config
    if first.stop_reason == "time":
        config = _changed(config, "stop", waves=first.waves)
    elif last.stop_reason == "time":
        config = _changed(config, "data", refit=False)
    return _changed(config, "stop", max_seconds=None)


def _changed(config: Config, section: str, **values: Any) -> Config:
    return config.model_copy(update={section: getattr(config, section).model_copy(update=values)})
