from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A table of options. Each field's description is its documentation; unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
