"""The settings that follow from the data's shape. Whatever the user chose overrides them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

Defaults = dict[str, Any]


@dataclass(frozen=True)
class Shape:
    kind: Literal["image", "table", "text", "signal"]
    rows: int  # in the training part, validation included
    scores: int  # classes, or 1 for regression
    measurements: int
    numbers: int  # the measurements that have more than two values
    image: tuple[int, int, int] | None


def validation_share(rows: int) -> float:
    return min(0.15, 3000 / rows) if rows <= 300_000 else min(0.01, 20000 / rows)


def size_defaults(rows: int) -> Defaults:
    """What must be known before the encoder is fitted."""
    return {"data.refit": rows <= 20000}


def refit_waves(best: int, last: int, validation_rows: int) -> int:
    return max(1, best)


def shape_defaults(shape: Shape, chosen: Mapping[str, Any]) -> Defaults:
    """Options by dotted key. `chosen` holds the user's, which some of the defaults follow."""
    defaults: Defaults = {"loss.objective": "squared"} if shape.scores == 1 else {}
    if shape.kind == "image" and shape.image:
        pool = min(8 * shape.rows, 60000)
        defaults |= {
            "model.trees": 1024 if shape.rows > 5000 else 256,
            "search.rewirings": 55,
            "augment.shift": min(shape.image[1:]) / 20,
            "stop.sweeps": 4,
        }
    else:
        pool = min(shape.rows, 1 << 18)
        defaults |= {
            "model.trees": min(64 * shape.scores, 1024),
            "model.scale": 7,
            "loss.margin": 1.0,
            "search.wave": 8,
            "search.rewirings": 23,
        }
    batch = min(pool, 16384)
    return defaults | {"search.pool": pool, "search.batch": batch, "search.final_batch": batch}
