"""Memory, ordering and timing: what all kernels of a device share."""

import time
from abc import ABC
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

# A C-contiguous array in the backend's memory. Outside a backend, only slice its first axis or pass it on.
Array = Any
Part = tuple[int, int]  # which one, and of how many

SAMPLE_TILE = 256


class Backend:
    """The NumPy reference: plain arrays in host memory, and kernels that run at once."""

    times_stages = True  # A GPU starts sooner without.
    # Held while waves run and are timed. Trainers that share a device in one process share a lock here.
    turn: AbstractContextManager[Any] = nullcontext()

    def __init__(self, name: str, description: str) -> None:
        self.name = name
        self.description = description
        self._stage_seconds: defaultdict[str, float] = defaultdict(float)
        self._stages: list[str] = []
        self._since = 0.0
        self._counts: Counter[Hashable] = Counter()

    def pitch(self, samples: int) -> int:
        """The length of a row that holds this many samples."""
        return samples

    def span(self, samples: int, part: Part) -> tuple[int, int]:
        """Where a part of these samples starts and ends."""
        return samples * part[0] // part[1], samples * (part[0] + 1) // part[1]

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        return np.zeros(shape, dtype)

    def upload(self, values: NDArray[Any]) -> Array:
        """A backend copy of `values`."""
        return np.array(values, order="C")

    def upload_constant(self, values: NDArray[Any]) -> Array:
        """Like `upload`, for large data that nothing writes to; it may share memory with `values`."""
        return np.ascontiguousarray(values)

    def download(self, array: Array) -> NDArray[Any]:
        """A host copy, after all queued work."""
        return np.array(array)

    def write(self, array: Array, values: NDArray[Any]) -> None:
        """Queue a copy from the host without waiting for the device. Not for use inside `replay`."""
        array[...] = values

    def copy(self, target: Array, source: Array) -> None:
        target[...] = source

    def clear(self, array: Array) -> None:
        array[...] = 0

    def synchronize(self) -> None:
        """Wait for all queued work."""

    def record(self, key: Hashable, work: Callable[[], None]) -> None:
        """Get `work` ready for `replay` without running it."""

    def replay(self, key: Hashable, work: Callable[[], None]) -> None:
        """Run `work`. A GPU replays what it recorded under `key`, so `work` may depend on arrays alone."""
        work()

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Charge the enclosed work to a stage. Time in a nested stage goes to the inner one alone."""
        self._charge()
        self._stages.append(name)
        try:
            yield
        finally:
            self._charge()
            self._stages.pop()

    def _charge(self) -> None:
        now = time.perf_counter()
        if self._stages:
            self._stage_seconds[self._stages[-1]] += now - self._since
        self._since = now

    def stage_seconds(self) -> dict[str, float]:
        """Time in each stage so far."""
        return dict(self._stage_seconds)

    def count(self, event: Hashable) -> None:
        """Note that something happened. Inside recorded work it counts once for each replay."""
        self._counts[event] += 1

    def counts(self) -> Counter[Hashable]:
        return self._counts.copy()

    def reset_clock(self) -> None:
        """Forget the stage times and counts so far, such as those of a warm-up."""
        self._stage_seconds.clear()
        self._counts.clear()

    def close(self) -> None:
        """Free recorded work; the backend stays usable. NCCL hangs if it is shut down before this."""


class TiledBackend(Backend):
    """Pads sample axes to whole tiles, so that no kernel has a ragged edge."""

    def pitch(self, samples: int) -> int:
        """An odd number of tiles, so that rows spread over cache sets."""
        return self.span(samples, (0, 1))[1] | SAMPLE_TILE

    def span(self, samples: int, part: Part) -> tuple[int, int]:
        start, end = super().span(-(-samples // SAMPLE_TILE), part)
        return start * SAMPLE_TILE, end * SAMPLE_TILE


class Kernels(ABC):  # noqa: B024
    """A contract: a stage's arrays, and the kernels that each backend's subclass supplies."""

    def prepare(self) -> None:  # noqa: B027
        """A backend's own set-up, once the arrays exist: scratch memory and compiled code."""
