"""What all parts of a stored encoder have in common."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

# A measurement of something that is either there or not.
PRESENT = 255

Count = Annotated[int, Field(ge=1)]


class Stored(BaseModel):
    """A part of the model file's JSON. It is checked when it is read."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
