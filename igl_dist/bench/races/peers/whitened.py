"""The peers for photographs and speech: a deeper CNN, after the published recipes for fast CIFAR-10.

From github.com/KellerJordan/cifar10-airbench come a frozen first layer that whitens patches, filters that
start as the identity, pooling before normalisation, normalisation with no scale, and scaled-down scores.
"""

from itertools import pairwise
from typing import Any

import torch
from pydantic import Field
from torch import nn

from igl_dist.bench.races.contestant import LabelledImages
from igl_dist.bench.races.peers.networks import Mlp, MlpRecipe

WHITENING_IMAGES = 256
DECIBEL = 4  # of a map's levels


class WhitenedRecipe(MlpRecipe):
    hidden: tuple[()] = ()
    patch: int = Field(2, ge=1, description="Side of the patches that are whitened.")
    stride: int = Field(1, ge=1, description="Between those patches.")
    floor: float = Field(5e-4, gt=0, description="Added to each variance, so that noise is not blown up.")
    channels: tuple[int, ...] = Field(description="Of each stage, which halves the image.")
    depths: tuple[int, ...] = Field(description="Convolutions in each stage.")
    score_scale: float = Field(0.25, gt=0)


class SoundRecipe(WhitenedRecipe):
    """The most that a map is varied by."""

    delay: float = Field(0, ge=0, description="In segments.")
    stretch: float = Field(0, ge=0, description="A share of the time.")
    pitch: float = Field(0, ge=0, description="In bands.")
    tilt: float = Field(0, ge=0, description="In dB, at the lowest and the highest band.")
    noise: float = Field(0, ge=0, description="The level of a noise floor, in dB above the map's lowest.")
    masked_bands: float = Field(0, ge=0)
    masked_segments: float = Field(0, ge=0)


def convolution(inputs: int, outputs: int, halves: bool) -> list[nn.Module]:
    filters, norm = (
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(outputs, momentum=0.4),
    )
    nn.init.dirac_(filters.weight.data[:inputs])
    norm.weight.requires_grad_(False)
    norm.num_batches_tracked = None  # Nothing reads it, and counting is a kernel.
    return [filters, *[nn.MaxPool2d(2)] * halves, norm, nn.GELU()]


class Head(nn.Linear):
    def __init__(self, inputs: int, outputs: int, scale: float) -> None:
        super().__init__(inputs, outputs, bias=False)
        self.scale = scale

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return super().forward(nn.functional.max_pool2d(maps, maps.shape[2:]).flatten(1)) * self.scale


class WhitenedCnn(Mlp):
    Options: type[WhitenedRecipe] = WhitenedRecipe
    recipe: WhitenedRecipe
    model: nn.Sequential

    def build(self) -> nn.Module:
        torch.backends.cudnn.benchmark = True
        recipe, planes = self.recipe, self.shape[0]
        # Each direction comes with both signs, so that the activation loses nothing.
        width, padding = 2 * planes * recipe.patch**2, max(recipe.patch - recipe.stride, 0) // 2
        whitening = nn.Conv2d(planes, width, recipe.patch, recipe.stride, padding, bias=False)
        layers = [whitening.requires_grad_(False).to(memory_format=torch.channels_last), nn.GELU()]
        for (inputs, outputs), depth in zip(pairwise([width, *recipe.channels]), recipe.depths, strict=True):
            layers += convolution(inputs, outputs, halves=True)
            for _ in range(depth - 1):
                layers += convolution(outputs, outputs, halves=False)
        return nn.Sequential(*layers, Head(recipe.channels[-1], self.outputs, recipe.score_scale))

    def encode(self, pixels: torch.Tensor) -> torch.Tensor:
        return super().encode(pixels).to(memory_format=torch.channels_last)

    def run_stretch(self, first_step: int) -> None:
        if first_step == 0:
            self._fit_whitening()
        super().run_stretch(first_step)

    def _fit_whitening(self) -> None:
        side, filters = self.recipe.patch, self.model[0].weight
        images = self.encode(self._pixels[:: -(-len(self._pixels) // WHITENING_IMAGES)]).float()
        patches = images.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 1, 4, 5)
        patches = patches.flatten(3).flatten(1, 2)
        moments = (patches.mT @ patches).mean(0).cpu() / patches.shape[1]
        variances, directions = torch.linalg.eigh(moments)
        scaled = (directions * (variances.clamp(min=0) + self.recipe.floor).rsqrt()).T
        filters.copy_(torch.cat([scaled, -scaled]).view(filters.shape))


class SoundCnn(WhitenedCnn):
    """Its images are maps [1, time, band]."""

    Options = SoundRecipe
    recipe: SoundRecipe

    def __init__(self, recipe: Any, images: LabelledImages, device: torch.device) -> None:
        super().__init__(recipe, images, device)
        self._times = torch.linspace(-1, 1, self.shape[1], device=device).view(-1, 1)
        self._bands = torch.linspace(-1, 1, self.shape[2], device=device)

    def draw(self) -> tuple[torch.Tensor, torch.Tensor]:
        maps, labels = super().draw()
        recipe, times, bands = self.recipe, self._times, self._bands
        segment, band = 2 / (len(times) - 1), 2 / (len(bands) - 1)
        draws = torch.empty(9, len(maps), 1, 1, device=self.device).uniform_(-1, 1)
        delay, stretch, pitch, tilt, noise, *masks = draws
        places = torch.broadcast_tensors(
            bands + pitch * (recipe.pitch * band),
            times * (1 + stretch * recipe.stretch) + delay * (recipe.delay * segment),
        )
        levels = nn.functional.grid_sample(
            maps.float(), torch.stack(places, 3), padding_mode="border", align_corners=True
        )[:, 0]
        levels += tilt * (recipe.tilt * DECIBEL) * bands
        if recipe.noise:
            ripple = torch.empty_like(levels).normal_(0, 2 * DECIBEL)
            levels = torch.maximum(levels, ripple.add_(noise * (recipe.noise * DECIBEL)))
        masked = (bands - masks[0]).abs() < masks[1] * (recipe.masked_bands * band / 2)
        masked = masked | ((times - masks[2]).abs() < masks[3] * (recipe.masked_segments * segment / 2))
        return levels.masked_fill_(masked, self._mean * 255).clamp_(0, 255)[:, None], labels
