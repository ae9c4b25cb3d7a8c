"""Races to a test accuracy. races.toml fixes all settings, and docs/benchmarks.md has the rules."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from igl_dist.bench import sets
from igl_dist.bench.context import Context, Unavailable
from igl_dist.bench.gpu import Load, measure_load
from igl_dist.bench.races.contestant import Contestant
from igl_dist.bench.races.course import Course, map_clips, open_images, split_clips
from igl_dist.bench.races.entrant import Entrant
from igl_dist.bench.races.peers import open_peer
from igl_dist.bench.report import Report, Row, spread
from igl_dist.bench.training import EXACT, megabytes, percent
from igl_dist.config.section import Section
from igl_dist.errors import InputError
from igl_dist.parallel.failures import describe_failure

RACES = Path(__file__).with_name("races.toml")
SEEDS = 5

# (training seconds, accuracy) at each checkpoint
Curve = list[tuple[float, float]]


class Peer(Section):
    kind: str
    recipe: dict[str, Any]
    goal: float | None = None  # IGL's time should be at most this many times the peer's
    lead: float | None = None  # or this many times less; the peer is stopped once that is settled
    seeds: int = SEEDS


class Race(Section):
    data: str
    target: float
    preset: str | None = None
    igl: dict[str, Any] = Field({})
    peers: dict[str, Peer] = Field({})


def read_races(path: Path = RACES) -> dict[str, Race]:
    return {name: Race.model_validate(race) for name, race in tomllib.loads(path.read_text()).items()}


def line_up(context: Context, race: Race) -> tuple[Course, Entrant]:
    source, settings = sets.find_set(context, race.data), context.settings(race.preset, race.igl)
    parts = sets.parts_of(race.data, source)
    if "train" not in parts or (not context.validation and set(parts) != {"train", "test"}):
        raise InputError(f"a race needs just a training and a test part, which {source} does not have")
    if not sets.is_speech(race.data, source):
        course = open_images(context, source, parts, race.target)
        return course, Entrant(context, settings, (course.train.pixels, course.train.labels))
    clips = split_clips(context, source, parts)
    entrant = Entrant(context, settings, clips[0])
    train, judged = (map_clips(context, part, entrant.prepared) for part in clips)
    return Course(train, judged, race.target), entrant


def run_seed(contestant: Contestant, course: Course, seed: int, limit: float | None = None) -> Curve:
    """Under a `limit` in seconds, the run ends there or at the target. Otherwise it runs as planned."""
    contestant.start(seed)
    curve: Curve = []
    for seconds in contestant.train():
        accuracy = float((contestant.predict(course.judged) == course.judged.labels).mean())
        curve.append((seconds, accuracy))
        if limit is not None and (accuracy >= course.target or seconds >= limit):
            break
    return curve


def time_to(target: float, curve: Curve) -> float | None:
    return next((seconds for seconds, accuracy in curve if accuracy >= target), None)


@dataclass(frozen=True)
class Standing:
    curves: list[Curve]
    target: float

    @property
    def times(self) -> list[float | None]:
        return [time_to(self.target, curve) for curve in self.curves]

    @property
    def seconds(self) -> float | None:
        """The median time. None if the median run never reached the target."""
        return spread(self.times)["median"]  # type: ignore[no-any-return]

    @property
    def at_least(self) -> float:
        """A bound on the median time: a run that fell short counts as long as it was watched."""
        watched = [time or curve[-1][0] for time, curve in zip(self.times, self.curves, strict=True)]
        return float(spread(watched)["median"])


def verdict(ours: Standing, theirs: Standing, peer: Peer) -> Row:
    """IGL's median time over the peer's, and whether that meets the goal."""
    allowed = 1 / peer.lead if peer.lead else peer.goal
    ratio: float | str | None = None
    met: bool | None = False
    if ours.seconds is not None:
        bound = ours.seconds / theirs.at_least
        ratio = bound if theirs.seconds is not None else f"under {bound:.2g}"
        # A peer that fell short in less time than the goal allows has settled nothing.
        met = (allowed is not None and bound <= allowed) or (None if theirs.seconds is None else False)
    goal = f"1/{peer.lead:g}" if peer.lead else peer.goal
    return {"IGL's time / peer's": ratio, "goal": goal, "met": None if allowed is None else met}


def compete(
    context: Context, contestant: Contestant, course: Course, seeds: range, limit: float | None = None
) -> tuple[Standing, Row]:
    curves, peaks = [], []
    for seed in seeds:
        curves.append(run_seed(contestant, course, seed, limit))
        peaks.append(contestant.peak_bytes())
    standing, size = Standing(curves, course.target), contestant.model_bytes()
    load = (
        measure_load(contestant.rehearse) if context.device == "cuda" and contestant.can_rehearse else Load()
    )
    return standing, {
        "reached": f"{sum(time is not None for time in standing.times)} of {len(seeds)}",
        "seconds": spread(standing.times),
        "last accuracy %": spread(percent(curve[-1][1]) for curve in curves),
        "joules": load.watts * standing.seconds if load.watts and standing.seconds else None,
        "peak MB": megabytes(peaks),
        "model KB": size / 1e3,
    }


def race_peer(context: Context, peer: Peer, course: Course, ours: Standing) -> tuple[Standing, Row, Row]:
    contestant = open_peer(peer.kind, peer.recipe, course.train, context.device, context.threads)
    limit = peer.lead * ours.at_least if peer.lead else None
    return *compete(context, contestant, course, context.seeds(peer.seeds), limit), contestant.settings()


def run_race(context: Context, name: str, race: Race, report: Report) -> None:
    course, entrant = line_up(context, race)
    judge = "validation" if context.validation else "test"
    title = f"{context.data or race.data}: time to {100 * race.target:.1f}% {judge} accuracy"
    runs: dict[str, Any] = {}
    report.details[name] = {"title": title, "target": race.target, "contestants": runs}

    context.say(f"{name}: IGL")
    ours, row = compete(context, entrant, course, context.seeds(SEEDS))
    report.add(title, {"contestant": "IGL"} | row)
    runs["IGL"] = {"settings": entrant.settings(), "curves": ours.curves}
    context.publish(report)
    report.checks[f"{name}: {EXACT}"] = entrant.is_exact()

    for label, peer in race.peers.items():
        context.say(f"{name}: {label}")
        try:
            theirs, row, settings = race_peer(context, peer, course, ours)
        except Unavailable as reason:
            report.notes.append(f"{name} ran without {label}: {reason}.")
        except Exception as error:  # Another library's fault should not cost the other results.
            report.notes.append(f"{name}: {label} failed. {describe_failure(error)}")
            report.checks[f"{name}: {label} ran"] = False
        else:
            report.add(title, {"contestant": label} | row | verdict(ours, theirs, peer))
            runs[label] = {"settings": settings, "curves": theirs.curves}
            context.publish(report)


def run(context: Context) -> Report:
    races, report = read_races(), Report()
    names = context.choose(races)
    for name in names:
        sets.find_set(context, races[name].data)  # Missing data is refused before anything runs.
    for name in names:
        run_race(context, name, races[name], report)
    return report
