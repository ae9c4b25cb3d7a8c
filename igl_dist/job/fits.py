"""A run is one fit or, for small data, two. Its records count on from the first through the second."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

from igl_dist.search.records import Progress, Result, Work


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
    """The last fit's network, with the first's validation and reason to stop, and the totals of all."""
    return replace(
        results[0],
        network=results[-1].network,
        waves=sum(result.waves for result in results),
        work=total_work([result.work for result in results]),
        train_seconds=sum(result.train_seconds for result in results),
        compile_seconds=sum(result.compile_seconds for result in results),
        evaluation_seconds=sum(result.evaluation_seconds for result in results),
    )
