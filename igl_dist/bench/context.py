"""What a benchmark is given: the device, the user's choices, and where the data is."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from igl_dist.backends import open_backend
from igl_dist.backends.base import Backend
from igl_dist.bench.report import Report
from igl_dist.errors import InputError
from igl_dist.settings.loading import flatten, gather

DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")


class Unavailable(InputError):
    """This machine lacks what a benchmark needs. In a group, that benchmark is listed as skipped."""


@dataclass(frozen=True)
class Context:
    device: Literal["cuda", "cpu"] = "cpu"
    threads: int = 1
    repeats: int | None = None
    data: str | None = None  # in place of the benchmark's own
    config: str | None = None  # in place of its preset
    overrides: Mapping[str, Any] = field(default_factory=dict)  # by dotted key, over all else
    validation: bool = False  # measure on held-out training data, and never on the test data
    parts: tuple[str, ...] = ()  # from NAME:PART,PART
    say: Callable[[str], None] = lambda message: None  # progress
    publish: Callable[[Report], None] = lambda report: None  # what a long benchmark has so far

    def seeds(self, repeats: int) -> range:
        """`repeats` is the benchmark's own number."""
        first = self.overrides.get("seed", 0)
        return range(first, first + (self.repeats or repeats))

    def choose(self, parts: Iterable[str]) -> list[str]:
        """Those of a benchmark's parts that the user named, or all."""
        known = list(parts)
        for part in self.parts:
            if part not in known:
                hint = f"the parts are {', '.join(known)}" if known else "this benchmark has none"
                raise InputError(f"there is no part {part!r}; {hint}")
        return list(self.parts) or known

    def source(self, name: str) -> str:
        """A DATA argument: the user's, or else the data set `name`."""
        return self.data or (name if name == "digits" else find_data(name))

    def refuse_validation(self) -> None:
        if self.validation:
            raise Unavailable("it always measures on test data, which --validation rules out")

    def settings(self, preset: str | None, fixed: Mapping[str, Any] = {}) -> dict[str, Any]:
        """A preset, then the benchmark's `fixed` options, then the user's."""
        return gather(self.config or preset, (), flatten(fixed) | dict(self.overrides))

    def backend(self) -> Backend:
        return open_backend(self.device, threads=self.threads)


def find_data(name: str) -> str:
    """A folder under $IGL_DATA. Fashion-MNIST may also be where Debian installs it."""
    root = os.environ.get("IGL_DATA")
    places = ([Path(root) / name] if root else []) + ([DEBIAN_FASHION] if name == "fashion" else [])
    for place in places:
        if place.is_dir():
            return str(place)
    raise Unavailable(f"the data set {name} is missing: set IGL_DATA to a folder that holds {name}/")
