"""What a wave of a forest sends and repeats, by which the grid and its exchange are chosen."""

from igl_dist.config import Config
from igl_dist.families.forest.contract import WIRING_GROUP
from igl_dist.families.forest.packed import columns_for, limbs_for
from igl_dist.parallel.traffic import ForestTraffic
from igl_dist.search.dealing.contract import HISTOGRAM_WORDS, SAMPLE_FIELDS
from igl_dist.search.problem import Problem
from igl_dist.search.sampling import pool_layout


def forest_traffic(problem: Problem, config: Config) -> ForestTraffic:
    """Once the trees have grown, when just the leaves try other channels, for each of their inputs."""
    model, search, channels = config.model, config.search, problem.channels.channels
    wave, rewirings = min(search.wave, model.trees), min(search.rewirings, channels)
    cells = limbs_for(search.rounding == "none") * model.scale**2 * (model.scale + 1)
    pool = pool_layout(problem, config, 0, problem.train.total).slots
    leaves = 1 << model.depth - 1
    leaf_steps = leaves * (2 if rewirings else 1)
    steps = leaves - 1 + leaf_steps
    columns = (leaves - 1) * columns_for(0) + leaf_steps * columns_for(rewirings)
    return ForestTraffic(
        trees=wave,
        group=WIRING_GROUP,
        steps=steps,
        table_cells=cells * columns,
        pool=pool,
        batch=min(max(search.batch, search.final_batch), pool),
        scores=problem.scores,
        sample_bytes=4 * (problem.scores + SAMPLE_FIELDS),
        histogram_bytes=4 * HISTOGRAM_WORDS,
        channels=channels,
        tree_channels=2 * leaves,
        group_channels=leaf_steps * rewirings,
        level_bits=model.scale.bit_length(),
        filled_bytes=channels * pool // search.pool_waves,
    )
