"""Every distinct function that a node can compute within given parameter ranges."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from igl_dist.errors import InputError
from igl_dist.model.node import node_output

ZERO, PASS_LEFT = 0, 1  # the first two functions: a constant 0, and the left input unchanged
MAX_TABLE_CELLS = 1 << 25


@dataclass(frozen=True, eq=False)
class NodeFunctions:
    scale: int
    shift: int
    outputs: NDArray[np.uint8]  # [functions, left input, right input]
    parameters: NDArray[np.int8] | NDArray[np.int16]  # [functions, 3]: the smallest W1, W2, B that give each

    def __len__(self) -> int:
        return len(self.outputs)


@cache
def node_functions(scale: int, shift: int, max_weight: int, weight_step: int, bits: int) -> NodeFunctions:
    """Weights are the multiples of `weight_step` up to `max_weight`; the bias is any value of `bits` bits."""
    unit = 1 << shift
    if unit > max_weight or unit % weight_step:
        raise InputError(
            f"a node must be able to pass an input on, which at model.shift {shift} takes the weight {unit}; "
            "change model.max_weight or model.weight_step"
        )
    steps = max_weight // weight_step
    weights = np.arange(-steps, steps + 1) * weight_step
    reach = (2 * max_weight * scale >> shift) + 1  # a bias beyond this makes the node constant
    limit = 1 << (bits - 1)
    biases = np.arange(max(-reach, -limit), min(3 * scale + reach + 1, limit))
    if len(weights) ** 2 * len(biases) * (scale + 1) ** 2 > MAX_TABLE_CELLS:
        raise InputError(
            "there are too many node functions to list; lower model.scale or model.max_weight, "
            "or raise model.weight_step"
        )
    rows = np.stack(np.meshgrid(weights, weights, biases, indexing="ij"), axis=-1).reshape(-1, 3)
    rows = rows[np.lexsort((np.abs(rows[:, 2]), np.abs(rows[:, :2]).sum(axis=1)))]
    rows = np.concatenate([[(0, 0, 0), (unit, 0, 0)], rows])

    levels = np.arange(scale + 1)
    spread = rows[:, None, None]
    outputs = node_output(levels[:, None], levels, spread[..., :2], spread[..., 2], scale, shift)
    flat = outputs.reshape(len(rows), -1)
    first = np.sort(np.unique(flat.view(f"V{flat.shape[1]}"), return_index=True)[1])
    return NodeFunctions(scale, shift, outputs[first], rows[first].astype(f"int{bits}"))
