"""A stack's first stage: a forest of single nodes, the *judges*, shows which shared trees to keep."""

from dataclasses import replace
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array
from igl_dist.config import Config
from igl_dist.config.training import AugmentOptions, StopOptions
from igl_dist.families.stack.maps import stack_rows
from igl_dist.families.stack.maps.contract import MIRRORED, plain_views
from igl_dist.families.stack.options import StackOptions
from igl_dist.families.stack.rows import own_rows, with_features
from igl_dist.model.network import Network
from igl_dist.model.node import node_output
from igl_dist.model.stack import Stack
from igl_dist.search.layer import LayerSearch
from igl_dist.search.problem import Samples
from igl_dist.search.validation import pool_scores

MAX_ROWS = 1 << 16
ROWS_PER_PROBE = 8
REWIRINGS = 247
LEAST_WAVE, WAVES = 32, 128
# Mirroring may lose so many standard deviations of the right answers by chance, or else one in so many.
# Even photographs lose a hundredth or so, which is more than chance among thousands of probes.
LEEWAY_IN_ALL, LEEWAY_IN_A_CLASS = (2, 20), (3, 4)


def split_rows(total: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows that the judges train on, and the *probes*, which they never see."""
    count = min(total, MAX_ROWS)
    rows = np.arange(count) * total // count
    is_probe = np.arange(1, count + 1) % ROWS_PER_PROBE == 0
    return rows[~is_probe], rows[is_probe]


def is_held(config: Config) -> bool:
    """Not if every candidate is kept, and nothing is left to check."""
    options = config.table(StackOptions)
    return options.candidates > 1 or (options.check_mirror and config.augment.mirror)


def forest_config(config: Config) -> Config:
    """The forest on top. Its rows are varied already."""
    plain = config.model_copy(update={"augment": AugmentOptions()})
    return plain.changed("model", topology="forest")


def judges_config(config: Config) -> Config:
    judges, search = config.table(StackOptions).judges, config.search
    stop = StopOptions(sweeps=1, waves=config.stop.waves, max_seconds=config.stop.max_seconds)
    batch = max(search.batch // 2, 1)
    changes = {
        "wave": min(search.wave, max(judges // WAVES, LEAST_WAVE)),
        "rewirings": REWIRINGS,
        "quick_growth": False,
        "validations": 1,
    }
    return (
        forest_config(config)
        .model_copy(update={"stop": stop})
        .changed("model", trees=judges, depth=1)
        .changed("loss", strength=min(config.loss.strength * sqrt(config.model.trees / judges), 1.0))
        .changed("search", **changes, batch=batch, final_batch=batch)
    )


def most_read(judges: Network, candidates: Stack, count: int) -> NDArray[np.bool_]:
    """Which of the candidates to keep. A read counts if it can change the judge's scores."""
    graph, levels = judges.graph, np.arange(judges.graph.scale + 1)
    rows = graph.parameters[graph.parameter_rows, None, None]
    tables = node_output(levels[:, None], levels, rows[..., :2], rows[..., 2], graph.scale, graph.shift)
    matters = np.stack([np.diff(tables, axis=side).any(axis=(1, 2)) for side in (1, 2)], axis=1)
    features = graph.sources[matters & judges.readout.any(axis=1, keepdims=True)]
    reads = np.bincount(candidates.tree_of()[features], minlength=candidates.trees)
    is_kept = np.zeros(candidates.trees, np.bool_)
    is_kept[np.argsort(-reads, kind="stable")[:count]] = True
    return is_kept


def within(judges: Network, is_allowed: NDArray[np.bool_], trees: int) -> Network:
    """Of the first `trees` judges, those that read only these features."""
    readout = judges.readout * is_allowed[judges.graph.sources].all(axis=1, keepdims=True)
    readout[trees:] = 0
    return replace(judges, readout=readout)


def mirror_keeps_class(judges: LayerSearch, candidates: Stack, train: Samples, images: Array) -> bool:
    """Collective. Whether the judges, who saw no mirrored image, do about as well on mirrored probes."""
    workspace, probes = judges.workspace, split_rows(train.total)[1]
    (own, first), right = own_rows(train, probes), []
    for mirrored in (0, 1):
        views = plain_views(own)
        views[:, MIRRORED] = mirrored
        features = stack_rows(workspace.backend, candidates, images, views)
        pool = workspace.open_pool(with_features(train, own, features, first, len(probes)))
        pool.load()
        scored, scores = pool_scores(judges, pool, judges.waves_per_sweep)
        classes = train.targets[own[scored]]
        right.append(scores.argmax(axis=0) == classes)
    outcomes = right[0], right[0] > right[1], right[0] < right[1]
    counts = [np.bincount(classes[each], minlength=len(scores)) for each in outcomes]
    return is_harmless(workspace.exchange.sum_validation(counts))


def is_harmless(counts: NDArray[np.int64]) -> bool:
    """From [3, classes]: the right answers, and those that mirroring loses and wins."""

    def harms(counts: NDArray[np.int64], deviations: int, one_in: int) -> bool:
        right, lost, won = counts
        is_certain = (lost - won) ** 2 > deviations**2 * (lost + won)
        return bool((is_certain & (one_in * (lost - won) > right)).any())

    return not (harms(counts.sum(axis=1), *LEEWAY_IN_ALL) or harms(counts, *LEEWAY_IN_A_CLASS))
