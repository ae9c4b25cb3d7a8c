"""The settings of cascades that follow from the data's shape."""

from collections.abc import Mapping
from math import sqrt
from typing import Any, NamedTuple

from igl_dist.families.cascade.moves import MOVES
from igl_dist.families.defaults import Defaults, Shape, clamp

LEAST_ROWS = 2000  # below this a forest, whose nodes are smooth, does better
MAX_CLASSES = 256
SMALL_ROWS = 50_000
# Whoever sets one of these has tuned a forest, or wants the most accuracy for each byte.
FOREST_TUNING = ("model.", "search.", "augment.", "loss.strength", "loss.margin", "data.knots", "data.ramps")
POOL_BYTES = 1 << 31
MAX_POOL = 1 << 24
MAX_BATCH = 1 << 20


class Effort(NamedTuple):
    """Times the usual."""

    cascades: float
    caution: float
    width: float
    batch: float
    margin: float  # on a small table, which many cascades would overfit
    abreast: int = 1  # on a large table. Together they go half of the way, at most.


class Habits(NamedTuple):
    cascades: int
    least_width: int
    width_per_root: float  # of the rows
    largest_move: float  # as it is judged: in logits, or in deviations
    gate_cost: float
    move_cost: float
    support: float
    margin: float
    bins: int


EFFORTS = {
    "low": Effort(0.2, 0.375, 0.5, 0.5, 1),
    "normal": Effort(1, 1, 1, 1, 1),
    "high": Effort(4, 2, 3, 2, 3, abreast=8),
}
VALUES = Habits(200, 16, 1 / 6, 0.45, 0.7, 3.0, 3.0, 0.0, 16)
TWO_CLASSES = Habits(200, 14, 1 / 11, 1.0, 2.5, 0.3, 0.3, 0.0, 10)
# A gate is chosen for one class, so more classes need more gates.
MORE_CLASSES = Habits(150, 96, 1 / 4, 1.2, 1.0, 0.3, 0.1, 1.0, 16)
USUAL_CAUTION = 8


def suits(shape: Shape, chosen: Mapping[str, Any]) -> bool:
    if any(key.startswith("cascade.") for key in chosen):
        return shape.kind == "table"
    tuned = any(key.startswith(FOREST_TUNING) for key in chosen)
    return shape.kind == "table" and shape.rows >= LEAST_ROWS and shape.scores <= MAX_CLASSES and not tuned


def cascade_defaults(shape: Shape, chosen: Mapping[str, Any]) -> Defaults:
    rows, effort = shape.rows, EFFORTS[chosen.get("effort", "normal")]
    habits = {1: VALUES, 2: TWO_CLASSES}.get(shape.scores, MORE_CLASSES)
    width = (
        clamp(max(sqrt(rows) * habits.width_per_root, habits.least_width) * effort.width, 2, 4096) // 2 * 2
    )
    caution = chosen.get("cascade.caution", round(USUAL_CAUTION * effort.caution))
    pool = max(min(rows, MAX_POOL, POOL_BYTES // shape.measurements), 1024)
    batch = chosen.get("search.batch", clamp(max(128 * sqrt(rows), rows / 2) * effort.batch, 4096, MAX_BATCH))
    cascades = chosen.get("model.trees", int(habits.cascades * effort.cascades))
    abreast = chosen.get(
        "cascade.abreast", min(effort.abreast, max(caution // 2, 1)) if rows > SMALL_ROWS else 1
    )
    return {
        "data.refit": rows <= SMALL_ROWS,
        "data.knots": 129,
        "data.ramps": 7,
        "model.trees": cascades,
        "model.scale": 1,
        "model.shift": 0,
        "model.max_weight": 1,
        "model.weight_step": 1,
        "model.max_readout": 126,
        "loss.strength": round(habits.largest_move / max(MOVES) / caution, 6),
        "loss.margin": habits.margin * (effort.margin if rows <= SMALL_ROWS else 1),
        "cascade.caution": caution,
        "cascade.levels": 2 * width.bit_length() + {1: 0, 2: -1}.get(shape.scores, 2),
        "cascade.width": width,
        "cascade.bins": habits.bins,
        "cascade.inputs": 128 if shape.numbers > 64 else 512,
        "cascade.share": 0.75 if shape.numbers > 12 else 1.0,
        "cascade.support": habits.support,
        "cascade.gate_cost": habits.gate_cost,
        "cascade.move_cost": habits.move_cost,
        "cascade.abreast": abreast,
        "search.pool": pool,
        "search.pool_waves": max(cascades // abreast // 8, 1),  # A fresh pool runs every cascade again.
        "search.batch": batch,
        "search.final_batch": batch,
        "search.validations": 10,
        "stop.sweeps": 1,
    }
