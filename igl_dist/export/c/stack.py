"""What `stack.c.j2` needs to know of a stack."""

from igl_dist.model.packed.stack import TONE_ROWS, tree_bytes
from igl_dist.model.stack import Stack, front
from igl_dist.model.stack.geometry import MAX_PATCH


def macros(stack: Stack) -> dict[str, int]:
    edges = {} if stack.sound else front.macros(stack.image) | {"TONE_ROWS": TONE_ROWS}
    return edges | {"FILTERS": stack.branches[0].geometry.filters, "MAX_PATCH": MAX_PATCH}


def branch_fields(stack: Stack, offsets: dict[str, int]) -> list[dict[str, int]]:
    """The members of each `Branch`."""
    branches, first = [], 0
    for number, branch in enumerate(stack.branches):
        geometry = branch.geometry
        pairs = {
            ("height", "width"): geometry.size,
            ("top", "left"): geometry.corner,
            ("cell_height", "cell_width"): geometry.window,
            ("grid_rows", "grid_columns"): geometry.grid,
        }
        branches.append(
            {name: size for names, sizes in pairs.items() for name, size in zip(names, sizes, strict=True)}
            | {"shrink": geometry.shrink, "patch": geometry.patch, "padding": geometry.padding}
            | {
                "trees": branch.trees,
                "leaves": branch.leaves,
                "first_feature": first,
                "sides": geometry.sides,
            }
            | {"at": offsets[f"branch_{number}"], "tree_bytes": tree_bytes(branch.leaves, branch.scale)}
        )
        first += branch.features
    return branches
