"""The macros that the shared headers expect, taken from the contracts so that each is defined once."""

from igl_dist.backends.base import SAMPLE_TILE
from igl_dist.backends.contracts import batch, loss
from igl_dist.backends.contracts.loss import Loss, Objective

# What `common.cuh` needs.
COMMON = {
    "SAMPLE_TILE": SAMPLE_TILE,
    **{
        f"SIZE_{name}": getattr(batch, name)
        for name in ("COUNT", "END", "PART_START", "PART_END", "HEAVIEST")
    },
}
LIMITS = ("LOSS_ONE", "MAX_LOSS", "MAX_RESIDUAL", "WEIGHT_ONE", "MAX_WEIGHT", "TABLE_BITS", "TABLE_MAX")


def loss_constants(settings: Loss) -> dict[str, int]:
    """What `loss.cuh` needs. Step and reach are kernel arguments, so that tuning them compiles nothing."""
    return {
        **COMMON,
        **{name: getattr(loss, name) for name in LIMITS},
        **{objective.name: objective for objective in Objective},
        "OBJECTIVE": settings.objective,
        "SCORES": settings.scores,
    }


def blocks_for(items: int, per_block: int) -> int:
    return -(-items // per_block)
