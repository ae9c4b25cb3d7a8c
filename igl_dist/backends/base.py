"""Memory, ordering and timing: the part of a backend that every kernel family shares."""

import importlib
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

# A C-contiguous array in the backend's memory. Outside a backend, only slice its first axis or pass it on.
Array = Any
Family = TypeVar("Family")

# Sample axes are padded to a multiple of this, so that no kernel has a ragged edge.
SAMPLE_TILE = 256


def padded(samples: int) -> int:
    return -(-samples // SAMPLE_TILE) * SAMPLE_TILE


def pitch(samples: int) -> int:
    """A row length for this many samples: an odd number of tiles, so that rows spread over cache sets."""
    return padded(samples) | SAMPLE_TILE


def tile_share(samples: int, part: int, parts: int) -> tuple[int, int]:
    """Where the whole tiles that part `part` of `parts` takes start and end."""
    tiles = padded(samples) // SAMPLE_TILE
    return tiles * part // parts * SAMPLE_TILE, tiles * (part + 1) // parts * SAMPLE_TILE


class Backend:
    """Arrays in host memory and kernels that run at once. The CUDA backend overrides both."""

    def __init__(self, name: str, description: str) -> None:
        self.name = name
        self.description = description
        self._stage_seconds: defaultdict[str, float] = defaultdict(float)
        self._stages: list[str] = []
        self._since = 0.0
        self._counts: Counter[Hashable] = Counter()

    def build(self, family: Callable[..., Family], *arguments: Any) -> Family:
        """This backend's subclass of a class in `contracts`, found under the same module and class name."""
        module = importlib.import_module(f"igl_dist.backends.{self.name}.{family.__module__.split('.')[-1]}")
        return getattr(module, family.__name__)(self, *arguments)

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
