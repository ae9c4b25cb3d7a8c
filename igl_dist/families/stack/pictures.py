"""The defaults of a stack on pictures."""

from collections.abc import Mapping
from math import sqrt
from typing import Any

from igl_dist.families.defaults import Defaults, Shape, clamp
from igl_dist.families.stack import audition
from igl_dist.model.packed.stack import tree_bytes

LEAST_SIDE, LEAST_ROWS, LEAST_BYTES = 24, 1000, 16_000
# Whoever sets one of these has tuned a forest.
FOREST_TUNING = ("model.", "search.", "augment.", "loss.strength", "data.shades", "data.gamma")
BUDGETS, COPYING = ("model.max_bytes", "model.max_ram"), ("augment.mirror", "augment.copies")
FRONT_RAM, SHARED_TREE_RAM = 10_000, 16  # about what the usual branches take, in bytes
USUAL_SIDE = 32  # a larger image shrinks to about this
REFIT_ROWS = 2000
SHALLOW_TREES = 1 << 13  # A few thousand trees on top do better as single nodes, and take half the time.
SHARED_BYTES_SHARE = 0.25  # of a budget
FEATURE_BYTES = 1 << 32  # of all copies, or of all candidates, at normal effort
# Times the trees on top, the shared trees, the batch and the copies.
EFFORTS = {"low": (0.25, 0.5, 0.5, 0.5), "normal": (1, 1, 1, 1), "high": (4, 2, 2, 1)}


def is_preferred(shape: Shape, chosen: Mapping[str, Any]) -> bool:
    """For colour pictures that are large and many enough to have textures worth counting."""
    if shape.kind != "image" or not shape.image:
        return False
    budget = min(chosen.get(key) or LEAST_BYTES for key in BUDGETS)
    tuned = any(key.startswith(FOREST_TUNING) for key in chosen.keys() - {*BUDGETS, *COPYING})
    large = min(shape.image[1:]) >= LEAST_SIDE and shape.rows >= LEAST_ROWS and budget >= LEAST_BYTES
    return any(key.startswith("stack.") for key in chosen) or (shape.image[0] == 3 and large and not tuned)


def usual_branches(height: int, width: int) -> list[dict[str, int]]:
    """Small cells tell where a thing is, and large ones bear its moving."""
    side = min(height, width)
    shrink = min(max((max(height, width) + USUAL_SIDE // 4) // USUAL_SIDE, 1), max(side // 16, 1))
    finest = clamp(side // shrink / 4, 1, 3)
    return [
        {"shrink": shrink, "patch": min(patch, side // shrink), "grid": grid}
        for patch, grid in ((3, finest), (4, finest - 1))
        if grid
    ]


def picture_defaults(
    image: tuple[int, int, int], rows: int, scores: int, chosen: Mapping[str, Any]
) -> Defaults:
    more_trees, more_shared, more_batch, more_copies = EFFORTS[chosen.get("effort", "normal")]
    usual = clamp(80 * sqrt(rows) * more_trees // 64 * 64, 64, 1 << 17)
    shared = min(usual / more_trees * more_shared, 2 * chosen.get("model.trees", usual)) / 16
    if budget := chosen.get("model.max_bytes"):
        # A single node on top takes about half the bytes of a shared tree.
        usual = clamp(2 * budget * (1 - SHARED_BYTES_SHARE) / tree_bytes(2, 7), 1, usual)
        shared = min(shared, budget * SHARED_BYTES_SHARE / tree_bytes(2, 7))
    if ram := chosen.get("model.max_ram"):
        shared = min(shared, (ram - FRONT_RAM) / SHARED_TREE_RAM)
    trees, shared = chosen.get("model.trees", usual), chosen.get("stack.trees", clamp(shared, 8, 1 << 12))
    branches, depth = usual_branches(*image[1:]), 1 if trees <= SHALLOW_TREES else 2
    features = shared * sum(each["grid"] ** 2 for each in branches) // len(branches)
    fitting = int(FEATURE_BYTES * more_shared / features)  # rows
    copies = clamp(min(16 * more_copies, fitting / rows), 2, 64) // 2 * 2
    batch = chosen.get("search.batch", clamp(more_batch * min(3 * rows, 1 << 17), 1024, 1 << 20))
    fineness = 1 if budget else 2  # of the readout's weights
    return {
        "data.refit": rows <= REFIT_ROWS,
        "model.trees": trees,
        "model.depth": depth,
        "model.scale": 7,
        "model.max_readout": 8 * fineness - 1,
        "model.seed_readout": 3 * fineness,
        "model.final_seed_readout": fineness,
        "loss.strength": round(min(1.2 / sqrt(trees), 0.3) / fineness * (0.3 if scores == 1 else 1), 4),
        "augment.shift": float(min(round(min(image[1:]) / 11), 64)),
        "augment.mirror": True,
        "augment.copies": copies,
        "search.wave": clamp(trees / 64, 1, 128),
        "search.rewirings": 55,
        "search.seeding": "random",
        "search.quick_growth": True,
        "search.readout_caution": 12,
        "search.readout_rounds": 2,
        "search.pool": clamp(fitting, 1024, 1 << 25),
        "search.pool_waves": 8,
        "search.batch": batch,
        "search.final_batch": batch,
        "stop.sweeps": 2,
        "stack.branches": branches,
        "stack.trees": shared,
        "stack.candidates": clamp(fitting / min(rows, audition.MAX_ROWS), 2, 8),
        "stack.judges": 4 * shared,
        "stack.symmetric": chosen.get("effort") != "low",
        "stack.check_mirror": "augment.mirror" not in chosen,
    }
