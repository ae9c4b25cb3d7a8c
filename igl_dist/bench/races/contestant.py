"""What a race asks of everyone in it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from igl_dist.data.dataset import Dataset

# Accuracy is measured this often in every planned run. More looks would favour a lucky one.
CHECKPOINTS = 20


@dataclass(frozen=True, eq=False)
class Images:
    pixels: NDArray[np.uint8]  # [samples, planes, height, width]
    clips: Dataset | None = field(default=None, kw_only=True)  # the sounds that they are maps of


@dataclass(frozen=True, eq=False)
class LabelledImages(Images):
    labels: NDArray[np.int32]
    classes: int


class Contestant(ABC):
    """Built from the training images alone. It never sees the labels that it is judged by."""

    @abstractmethod
    def start(self, seed: int) -> None:
        """Off the clock: upload the images as bytes, initialise, compile and warm up."""

    @abstractmethod
    def train(self) -> Iterator[float]:
        """Train as planned. At each checkpoint, with the device idle, yield the training seconds so far."""

    @abstractmethod
    def predict(self, images: Images) -> NDArray[np.int64]:
        """Off the clock: the present model's classes."""

    @property
    def can_rehearse(self) -> bool:
        return True

    @abstractmethod
    def rehearse(self) -> Iterator[None]:
        """Do the work of `train` again, while the power is read, yielding now and then."""

    @abstractmethod
    def peak_bytes(self) -> int | None:
        """The most GPU memory that training has held, data included. None on a CPU."""

    @abstractmethod
    def model_bytes(self) -> int:
        """What inference needs of the present model."""

    @abstractmethod
    def settings(self) -> dict[str, object]:
        """All that it was given and all its defaults, as JSON values."""
