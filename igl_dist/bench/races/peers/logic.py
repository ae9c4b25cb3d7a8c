"""torchlogix: a logic gate network that is trained through a differentiable relaxation."""

import math
from itertools import pairwise
from typing import Literal

import torch
from torchlogix.layers import GroupSum, LogicDense

from igl_dist.bench.races.peers.descent import DescentPeer, DescentRecipe

GATE_BITS = 4


class LogicRecipe(DescentRecipe):
    """The defaults are the library's `DlgnMnistSmall`, with the learning rate that its README gives."""

    gates: tuple[int, ...] = (8000,) * 5
    temperature: float = 10.0
    threshold: int = 127
    parametrization: Literal["raw", "warp", "light"] = "raw"
    start: Literal["residual", "random"] = "residual"
    rate: float = 0.01
    rise: float | None = None
    betas: tuple[float, float] = (0.9, 0.999)
    compiled: bool = True


class Torchlogix(DescentPeer):
    Options = LogicRecipe
    recipe: LogicRecipe
    gpu_dtype = torch.float32

    def _widths(self) -> list[tuple[int, int]]:
        return list(pairwise([math.prod(self.shape), *self.recipe.gates]))

    def build(self) -> torch.nn.Module:
        recipe = self.recipe
        kind = {
            "parametrization": recipe.parametrization,
            "parametrization_kwargs": {"weight_init": recipe.start},
        }
        layers = [LogicDense(inputs, gates, **kind) for inputs, gates in self._widths()]
        return torch.nn.Sequential(*layers, GroupSum(self.classes, recipe.temperature))

    def encode(self, pixels: torch.Tensor) -> torch.Tensor:
        return (pixels.flatten(1) > self.recipe.threshold).to(self.dtype)

    def model_bytes(self) -> int:
        """Bit-packed: a truth table and two wires for each gate."""
        bits = sum(gates * (GATE_BITS + 2 * (inputs - 1).bit_length()) for inputs, gates in self._widths())
        return -(-bits // 8)
