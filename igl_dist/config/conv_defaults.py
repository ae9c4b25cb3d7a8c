"""The settings of shared trees that follow from the data's shape."""

from collections.abc import Mapping
from typing import Any

LARGE_ROWS = 10000


def conv_defaults(
    image: tuple[int, int, int], rows: int, scores: int, chosen: Mapping[str, Any]
) -> dict[str, Any]:
    """Options by dotted key. `chosen` holds the user's, which some of the defaults follow."""
    large = rows >= LARGE_ROWS
    trees = chosen.get("model.trees", 320 if large else 96)
    pool = min(max(2 * rows, 8000), 120_000)
    defaults = {
        "model.trees": trees,
        "model.scale": 3,
        "loss.strength": round(min(1.5 / trees**0.5, 0.5) * (0.5 if scores == 1 else 1), 3),
        "search.wave": 16 if trees > 128 else 4,
        "search.readout_rounds": 4,
        "search.pool": pool,
        "search.pool_waves": 8,
        "search.batch": min(pool // 4, 4096),
        "search.final_batch": pool // 4,
        "search.batch_sweeps": 5,
        "stop.sweeps": 5,
    }
    if image[1] > 1:
        defaults |= {"augment.shift": round(min(image[1:]) / 18, 2), "augment.rotate": 0.12}
    return defaults
