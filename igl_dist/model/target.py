"""What a model's scores mean."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from igl_dist.model.encoders.stored import Stored


class Target(Stored):
    """A class is the label of the highest score; a value is `offset + unit * score`."""

    task: Literal["classify", "regress"]
    column: str | None = None
    labels: tuple[str, ...] = ()
    integer_labels: bool = False  # they came from an array of integers, so Python gets integers back
    offset: float = 0.0
    unit: float = Field(1.0, gt=0)  # for classes, logits per unit of score

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.task == "classify") != bool(self.labels):
            raise ValueError("classes need labels, and values have none")
        if self.integer_labels and not all(label.lstrip("-").isdecimal() for label in self.labels):
            raise ValueError("the labels are not integers")
        return self

    @property
    def scores(self) -> int:
        return len(self.labels) or 1

    def predictions(self, scores: NDArray[np.int32]) -> NDArray[Any]:
        if self.task == "regress":
            return self.offset + self.unit * scores[:, 0]
        labels = [int(label) for label in self.labels] if self.integer_labels else self.labels
        return np.array(labels)[scores.argmax(axis=1)]

    def probabilities(self, scores: NDArray[np.int32]) -> NDArray[np.float64]:
        odds = np.exp((scores.astype(np.float64) - scores.max(axis=1, keepdims=True)) * self.unit)
        return odds / odds.sum(axis=1, keepdims=True)
