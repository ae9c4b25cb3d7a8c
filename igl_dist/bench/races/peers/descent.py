"""Backpropagation with as few kernels as PyTorch allows: fused Adam, and a CUDA graph for each stretch."""

from abc import abstractmethod
from functools import cache

import numpy as np
import torch
from pydantic import Field

from igl_dist.bench.races.contestant import LabelledImages
from igl_dist.bench.races.peers.base import Recipe, TorchPeer
from igl_dist.bench.races.peers.muon import Muon, MuonRecipe

# Fused Adam gives a tensor one thread block per 65,536 values, which leaves a GPU idle on a small model.
# This many slices of the weights still fit one launch.
ADAM_SLICES = 36
# Cross-entropy is summed, not averaged, over the batch. Adam ignores that scale except in its epsilon.
ADAM_EPSILON = 1e-8


class DescentRecipe(Recipe):
    rate: float = Field(gt=0, description="Adam's largest learning rate.")
    rise: float | None = Field(0.25, gt=0, lt=1, description="Share of a one-cycle run before its peak.")
    betas: tuple[float, float] = (0.9, 0.99)
    weight_decay: float = Field(0.0, ge=0)
    smoothing: float = Field(0.0, ge=0, lt=1, description="Label smoothing.")
    muon: MuonRecipe | None = Field(None, description="For the convolutions' filters, in place of Adam.")
    compiled: bool = Field(False, description="Whether `torch.compile` fuses the model's kernels, on a GPU.")


@cache
def capture_stream() -> torch.cuda.Stream:
    """One for all peers, since cuBLAS keeps a workspace for every stream that it has seen."""
    return torch.cuda.Stream()


def in_memory_order(tensor: torch.Tensor) -> torch.Tensor:
    """Flat, and without a copy if convolution weights are channels-last."""
    return (tensor.permute(0, 2, 3, 1) if tensor.ndim == 4 else tensor).reshape(-1)


class DescentPeer(TorchPeer):
    """The model's weights are views of one flat tensor. The optimisers update a float32 copy."""

    gpu_dtype = torch.bfloat16

    def __init__(self, recipe: DescentRecipe, images: LabelledImages, device: torch.device) -> None:
        super().__init__(recipe, images, device)
        self.dtype = self.gpu_dtype if self.on_gpu else torch.float32
        self.model = self.build().to(device, self.dtype)
        compiles = recipe.compiled and self.on_gpu
        self.forward = torch.compile(self.model, dynamic=False) if compiles else self.model
        trained = [weight for weight in self.model.parameters() if weight.requires_grad]
        filters = [weight for weight in trained if weight.ndim == 4 and recipe.muon]
        self._weights = filters + [weight for weight in trained if weight.ndim != 4 or not recipe.muon]
        self._working = torch.cat([in_memory_order(weight.detach()) for weight in self._weights])
        views = self._working.split([weight.numel() for weight in self._weights])
        for weight, view in zip(self._weights, views, strict=True):
            if weight.ndim == 4:
                outputs, inputs, height, width = weight.shape
                weight.data = view.view(outputs, height, width, inputs).permute(0, 3, 1, 2)
            else:
                weight.data = view.view_as(weight)

        self._master = self._working.to(torch.float32, copy=True)
        self._gradient = torch.zeros_like(self._master)
        first = sum(weight.numel() for weight in filters)
        self._muon = recipe.muon and Muon(
            recipe.muon, filters, self._master[:first], self._gradient[:first], recipe.rate
        )
        size = -(-(len(self._master) - first) // (8 * ADAM_SLICES)) * 8  # aligned, for vector loads
        slices = list(self._master[first:].split(size))
        for part, gradient in zip(slices, self._gradient[first:].split(size), strict=True):
            part.grad = gradient
        self._schedule = torch.tensor(self._rates(recipe), dtype=torch.float32, device=device)
        self._stretch_rates = self._schedule[: self.stretch_steps].clone()
        self._adam = torch.optim.AdamW(
            slices,
            lr=self._stretch_rates[0],
            betas=recipe.betas,
            eps=ADAM_EPSILON * recipe.batch,
            weight_decay=recipe.weight_decay,
            fused=True,
            capturable=self.on_gpu,
        )
        self._smoothing = recipe.smoothing
        self._graph: torch.cuda.CUDAGraph | None = None

    @abstractmethod
    def build(self) -> torch.nn.Module:
        """A freshly initialised model on the CPU."""

    @abstractmethod
    def encode(self, pixels: torch.Tensor) -> torch.Tensor:
        """The model's input, in `dtype`, from bytes."""

    @property
    def outputs(self) -> int:
        return self.classes

    def _rates(self, recipe: DescentRecipe) -> list[float]:
        if recipe.rise is None:
            return [recipe.rate] * self.steps
        progress = (np.arange(self.steps) + 0.5) / self.steps
        return np.interp(progress, [0, recipe.rise, 1], [recipe.rate / 25, recipe.rate, 0]).tolist()

    def reset(self) -> None:
        # Everything changes in place, because the graph holds the addresses.
        self.model.load_state_dict(self.build().state_dict())
        self._master.copy_(self._working)
        for state in self._adam.state.values():
            for moment in state.values():
                moment.zero_()
        if self._muon:
            self._muon.reset()

    def run_stretch(self, first_step: int) -> None:
        self._stretch_rates.copy_(self._schedule[first_step : first_step + self.stretch_steps])
        if not self.on_gpu:
            self._descend(self.stretch_steps)
            return
        if self._graph is None:
            self._graph = self._capture()
        self._graph.replay()

    def _capture(self) -> torch.cuda.CUDAGraph:
        stream, graph = capture_stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        # Autograd's own thread would start without a CUDA context, and warn of it.
        with torch.autograd.set_multithreading_enabled(False):
            with torch.cuda.stream(stream):
                self._descend(min(2, self.stretch_steps))  # Libraries choose their kernels on first use.
            with torch.cuda.graph(graph, stream=stream):
                self._descend(self.stretch_steps)
        return graph

    def _descend(self, steps: int) -> None:
        pixels, labels = self.draw()
        inputs = self.encode(pixels).split(self.recipe.batch)
        wanted = torch.zeros(len(labels), self.outputs, dtype=self.dtype, device=self.device)
        wanted[:, : self.classes] = self._smoothing / self.classes
        wanted.scatter_(1, labels[:, None], 1 - self._smoothing + self._smoothing / self.classes)
        for step, targets in enumerate(wanted.split(self.recipe.batch)[:steps]):
            logits = self.forward(inputs[step])
            # Cross-entropy's gradient, written out, takes two kernels instead of six.
            gradients = torch.autograd.grad(logits, self._weights, logits.detach().softmax(1) - targets)
            self._gradient.copy_(torch.cat([in_memory_order(gradient) for gradient in gradients]))
            self._adam.param_groups[0]["lr"] = self._stretch_rates[step]
            self._adam.step()
            if self._muon:
                self._muon.step(self._stretch_rates[step])
            self._working.copy_(self._master)

    def scores(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.model(self.encode(pixels))

    def model_bytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.model.state_dict().values())
