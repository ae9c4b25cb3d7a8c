"""What all parts of a stored encoder have in common."""

from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer

# A measurement of something that is either there or not.
PRESENT = 255

Count = Annotated[int, Field(ge=1)]


class Stored(BaseModel):
    """A part of the model file's JSON. It is checked when it is read."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """An estimator that an earlier version pickled lacks the fields that were added since."""
        fields = type(self).model_fields
        defaults = {name: fields[name].default for name in fields.keys() - state["__dict__"].keys()}
        super().__setstate__(state | {"__dict__": defaults | state["__dict__"]})


class Extended(Stored):
    """A part with fields that format 1 lacks. At their defaults they are not stored, so it stays format 1."""

    format_2_fields: ClassVar[tuple[str, ...]]

    def _defaults(self) -> dict[str, Any]:
        return {name: type(self).model_fields[name].default for name in self.format_2_fields}

    @property
    def needs_format_2(self) -> bool:
        return any(getattr(self, name) != default for name, default in self._defaults().items())

    @model_serializer(mode="wrap")
    def _without_defaults(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        defaults, stored = self._defaults(), serialize(self)
        return {
            name: value for name, value in stored.items() if name not in defaults or value != defaults[name]
        }
