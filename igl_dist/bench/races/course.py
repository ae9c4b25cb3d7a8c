"""A race's data, decoded once. Clips of sound become maps, which the peers read as images."""

from dataclasses import dataclass, replace

import numpy as np

from igl_dist.bench import sets
from igl_dist.bench.context import Context
from igl_dist.bench.races.contestant import LabelledImages
from igl_dist.data import targets
from igl_dist.data.dataset import Reading
from igl_dist.data.kept import KeptSource
from igl_dist.data.signals.recordings import frame_engine
from igl_dist.data.sources import Part, open_part, whole
from igl_dist.errors import InputError
from igl_dist.job.preparing.prepared import Prepared, prepare
from igl_dist.search.problem import Samples

HELD_OUT = 0.1


@dataclass(frozen=True, eq=False)
class Course:
    train: LabelledImages
    judged: LabelledImages
    target: float


def open_images(context: Context, source: str, parts: dict[str, Part], target: float) -> Course:
    train = sets.kept(source, {"train": parts["train"]})
    if context.validation:
        problem = prepare(train, {"data.validation": HELD_OUT}, fingerprinted=False).problem
    else:  # As a validation set, only to have its bytes.
        judged = sets.kept(source, {"test": parts["test"]})
        problem = prepare(train, {}, valid=judged, fingerprinted=False).problem
    if problem.image is None or problem.task != "classify":
        raise InputError(f"a race needs images with classes, which {source} does not hold")
    shape = problem.image

    def images(samples: Samples) -> LabelledImages:
        return LabelledImages(samples.measurements.reshape(-1, *shape), samples.targets, problem.scores)

    return Course(images(problem.train), images(problem.valid), target)


def split_clips(context: Context, source: str, parts: dict[str, Part]) -> tuple[KeptSource, KeptSource]:
    """The clips to train on, and those to be judged by."""
    pair = sets.validation_speakers(parts["train"]) if context.validation else (parts["train"], parts["test"])
    return sets.kept(source, {"train": pair[0]}), sets.kept(source, {"test": pair[1]})


def map_clips(context: Context, clips: KeptSource, prepared: Prepared) -> LabelledImages:
    """[clips, 1, time, band], from the front end of IGL's own model."""
    meter, target = prepared.encoder.meter, prepared.target
    if meter.kind != "signal" or not meter.mapped:
        raise InputError(f"a race needs maps of sound, and {clips} is not read as such; set data.clips")
    data = open_part(whole(clips), Reading(prepared.config.data, meter, target))
    engine = frame_engine(context.backend())
    maps = [meter.maps(data.inputs(meter, rows), engine) for rows in data.passes(meter, range(data.rows))]
    images = LabelledImages(np.concatenate(maps)[:, None], targets.encode(data, target), len(target.labels))
    return replace(images, clips=data)
