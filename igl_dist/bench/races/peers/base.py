"""What the PyTorch peers share: the clock, the batches and their augmentation."""

import gc
import time
from abc import abstractmethod
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field

from igl_dist.bench.races.contestant import CHECKPOINTS, Contestant, Images, LabelledImages
from igl_dist.config.section import Section

MAX_STRETCH_STEPS = 32
PREDICTION_ROWS = 2000


class Recipe(Section):
    steps: int = Field(ge=1, description="Planned updates; rounded up to fill the checkpoints evenly.")
    batch: int = Field(ge=1)
    shift: int = Field(0, ge=0, description="Largest image shift, in pixels.")
    reflect: bool = Field(False, description="Whether a shift brings in a reflection, or else black.")
    mirror: bool = False


class TorchPeer(Contestant):
    """Trains in stretches: a few steps whose batches are drawn and augmented together."""

    model: torch.nn.Module

    def __init__(self, recipe: Recipe, images: LabelledImages, device: torch.device) -> None:
        self.recipe, self.device, self.classes = recipe, device, images.classes
        self.on_gpu = device.type == "cuda"
        self.shape = images.pixels.shape[1:]
        self._held_before = self._peak = 0
        if self.on_gpu:
            gc.collect()
            torch.cuda.reset_peak_memory_stats()
            self._held_before = torch.cuda.memory_allocated()
        between_checkpoints = -(-recipe.steps // CHECKPOINTS)
        self._stretches = -(-between_checkpoints // MAX_STRETCH_STEPS)
        self.stretch_steps = -(-between_checkpoints // self._stretches)
        self.steps = self.stretch_steps * self._stretches * CHECKPOINTS

        borders = [(0, 0)] * 2 + [(recipe.shift, recipe.shift)] * 2
        padded = np.pad(images.pixels, borders, "reflect" if recipe.reflect else "constant")
        self._pixels = torch.tensor(padded, device=device)
        self._labels = torch.tensor(images.labels, dtype=torch.int64, device=device)
        self._rows = torch.zeros(self.stretch_steps * recipe.batch, dtype=torch.int64, device=device)
        self._order = self._rows[:0]

    @abstractmethod
    def reset(self) -> None:
        """Initialise the model from PyTorch's generator."""

    @abstractmethod
    def run_stretch(self, first_step: int) -> None:
        """Queue `stretch_steps` updates on the batches of `draw`."""

    @abstractmethod
    def scores(self, pixels: torch.Tensor) -> torch.Tensor:
        """[samples, classes or more], from bytes."""

    def draw(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The stretch's images, as bytes, and their labels. A CUDA graph may capture this."""
        rows, shift = self._rows, self.recipe.shift
        if shift:
            down, across = torch.randint(2 * shift + 1, (2, len(rows)), device=self.device)
            windows = self._pixels.unfold(2, self.shape[1], 1).unfold(3, self.shape[2], 1)
            pixels = windows[rows, :, down, across]
        else:
            pixels = self._pixels.index_select(0, rows)
        if self.recipe.mirror:
            mirrored = torch.rand(len(rows), 1, 1, 1, device=self.device) < 0.5
            pixels = torch.where(mirrored, pixels.flip(3), pixels)
        return pixels, self._labels[rows]

    def _shuffle(self) -> None:
        while len(self._order) < len(self._rows):
            self._order = torch.cat([self._order, torch.randperm(len(self._labels), device=self.device)])
        self._rows.copy_(self._order[: len(self._rows)])
        self._order = self._order[len(self._rows) :]

    def _synchronize(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def _note_memory(self) -> None:
        if self.on_gpu:
            self._peak = max(self._peak, torch.cuda.max_memory_allocated() - self._held_before)

    def start(self, seed: int) -> None:
        self._shuffle()
        self.run_stretch(0)
        self._order = self._rows[:0]
        torch.manual_seed(seed)
        self.reset()
        self._synchronize()
        self._note_memory()

    def train(self) -> Iterator[float]:
        seconds = 0.0
        for checkpoint in range(CHECKPOINTS):
            started = time.perf_counter()
            for stretch in range(checkpoint * self._stretches, (checkpoint + 1) * self._stretches):
                self._shuffle()
                self.run_stretch(stretch * self.stretch_steps)
            self._synchronize()
            seconds += time.perf_counter() - started
            self._note_memory()
            yield seconds

    def rehearse(self) -> Iterator[None]:
        for first_step in range(0, self.steps, self.stretch_steps):
            self._shuffle()
            self.run_stretch(first_step)
            self._synchronize()
            yield

    def predict(self, images: Images) -> NDArray[np.int64]:
        self.model.eval()
        with torch.no_grad():
            parts = torch.tensor(images.pixels, device=self.device).split(PREDICTION_ROWS)
            classes = torch.cat([self.scores(part)[:, : self.classes].argmax(1) for part in parts]).cpu()
        self.model.train()
        del parts
        if self.on_gpu:
            torch.cuda.reset_peak_memory_stats()
        return classes.numpy()  # type: ignore[no-any-return]

    def peak_bytes(self) -> int | None:
        return self._peak if self.on_gpu else None

    def settings(self) -> dict[str, object]:
        return self.recipe.model_dump(mode="json") | {"steps": self.steps}
