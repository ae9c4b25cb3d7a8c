"""Muon, the optimiser of the CIFAR-10 speed record: momentum, with each layer's step made nearly orthogonal.

The method and its constants are K. Jordan's (github.com/KellerJordan/cifar10-airbench). Here all layers form
one batch of matrices, padded with zeros, so that the number of kernels does not grow with the depth.
"""

from collections.abc import Sequence

import torch
from pydantic import Field

from igl_dist.config.section import Section

# x, x^3 and x^5 of the polynomial that moves singular values toward 1.
LINEAR, CUBIC, QUINTIC = 3.4445, -4.775, 2.0315
TINY = 1e-7


class MuonRecipe(Section):
    rate: float = Field(gt=0, description="The largest; it follows the schedule of Adam's.")
    momentum: float = Field(0.6, ge=0, lt=1)
    rounds: int = Field(3, ge=1, description="Of the polynomial.")


def norms(matrices: torch.Tensor) -> torch.Tensor:
    return torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True)


def orthogonalised(matrices: torch.Tensor, rounds: int) -> torch.Tensor:
    matrices = matrices / (norms(matrices) + TINY)
    for _ in range(rounds):
        gram = matrices @ matrices.mT
        higher = torch.baddbmm(gram, gram, gram, beta=CUBIC, alpha=QUINTIC)
        matrices = torch.baddbmm(matrices, higher, matrices, beta=LINEAR)
    return matrices


class Muon:
    """`master` and `gradient` hold the `filters` end to end. `peak` is the largest rate that `step` gets."""

    def __init__(
        self,
        recipe: MuonRecipe,
        filters: Sequence[torch.Tensor],
        master: torch.Tensor,
        gradient: torch.Tensor,
        peak: float,
    ) -> None:
        self._recipe, self._master, self._gradient, self._share = recipe, master, gradient, recipe.rate / peak
        rows, columns = [len(each) for each in filters], [each[0].numel() for each in filters]
        self._weights = master.new_zeros(len(filters), max(rows), max(columns))
        places = torch.arange(self._weights.numel(), device=master.device).view_as(self._weights)
        self._places = torch.cat(
            [
                layer[:down, :across].flatten()
                for layer, down, across in zip(places, rows, columns, strict=True)
            ]
        )
        self._wanted_norms = master.new_tensor(rows).sqrt().view(-1, 1, 1)
        self._directions = torch.zeros_like(self._weights, dtype=filters[0].dtype)
        self._velocity = torch.zeros_like(master)
        self.reset()

    def reset(self) -> None:
        self._velocity.zero_()
        self._weights.view(-1).index_copy_(0, self._places, self._master)

    def step(self, rate: torch.Tensor) -> None:
        momentum, weights, directions = self._recipe.momentum, self._weights, self._directions
        torch.add(self._gradient, self._velocity, alpha=momentum, out=self._velocity)
        ahead = torch.add(self._gradient, self._velocity, alpha=momentum)
        directions.view(-1).index_copy_(0, self._places, ahead.to(directions.dtype))
        # Batch normalisation hides a filter's length, so fixing it keeps the rate's meaning.
        weights.mul_(self._wanted_norms / norms(weights))
        weights.addcmul_(orthogonalised(directions, self._recipe.rounds), rate, value=-self._share)
        torch.index_select(weights.view(-1), 0, self._places, out=self._master)
