"""Device memory, kernel launches and CUDA graphs, through CuPy."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from igl_dist.backends.base import Array, TiledBackend
from igl_dist.backends.caches import settle_cupy_cache
from igl_dist.backends.cuda.source import assemble
from igl_dist.backends.cuda.streaming import MappedRows, RowStream
from igl_dist.errors import InputError

Dimensions = int | tuple[int, ...]
OLDEST_CAPABILITY = (7, 5)
CLOCK_SLOTS = 512
# CUDA takes this much ordinary host memory at once, without waiting. A wave starts sooner after such a copy
# than after one from pinned memory.
MAX_INLINE_BYTES = 1 << 16
SHARED_LIMITS = threading.Lock()


def blocks_for(items: int, per_block: int) -> int:
    return -(-items // per_block)


@dataclass
class Recording:
    """One piece of work as a CUDA graph, plain and with a clock reading after every kernel."""

    plain: Any
    timed: Any
    clock: Array
    slots: dict[tuple[str, str], int]
    counts: Counter[Hashable] = field(default_factory=Counter)
    replays: int = 0
    timed_replays: int = 0


class CudaBackend(TiledBackend):
    # Every this-many-th replay is timed, and stands for the rest. Benchmarks set it to 1.
    timing_interval = 16
    # False where a transport needs the host between kernels; stages are then timed by waiting for them.
    use_graphs = True

    def __init__(self, gpu: int, memory_limit: int | None = None) -> None:
        settle_cupy_cache()
        import cupy

        self._cupy = cupy
        self.gpu = gpu
        cupy.cuda.Device(gpu).use()
        properties = cupy.cuda.runtime.getDeviceProperties(gpu)
        super().__init__("cuda", properties["name"].decode())
        if (properties["major"], properties["minor"]) < OLDEST_CAPABILITY:
            raise InputError(
                f"{self.description} has compute capability {properties['major']}.{properties['minor']}; "
                "the CUDA kernels need 7.5 or later. Use --device cpu"
            )
        self.multiprocessors: int = properties["multiProcessorCount"]
        self.max_shared_bytes: int = properties["sharedMemPerBlockOptin"]
        self._memory = cupy.get_default_memory_pool()
        self._memory_limit = memory_limit
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self.stream.use()
        self._recordings: dict[Hashable, Recording] = {}
        self._modules: dict[Hashable, Any] = {}  # A stack asks for the same ones while it trains.
        self._timing: Recording | None = None
        self._staged: list[Any] = []
        self._read_clock = self.compile(Path(__file__).with_name("clock.cu"), {}).get_function("read_clock")

    def compile(self, file: Path, constants: Mapping[str, int]) -> Any:
        """The module of a `.cu` file, with `constants` as macros. Cached on disk."""
        if (key := (file, *constants.items())) not in self._modules:
            module = self._cupy.RawModule(code=assemble(file, constants), options=("--std=c++17",))
            module.compile()
            self._modules[key] = module
        return self._modules[key]

    def launch(
        self, module: Any, kernel: str, grid: Dimensions, block: Dimensions, *arguments: Any, shared: int = 0
    ) -> None:
        """Queue a kernel. Arrays pass as pointers, Python integers as `int`, NumPy scalars as they are."""
        grid, block = (size if isinstance(size, tuple) else (size,) for size in (grid, block))
        if 0 in grid:
            return
        function = module.get_function(kernel)
        if shared:  # Static and dynamic memory together may pass the default limit.
            if (needed := shared + function.shared_size_bytes) > self.max_shared_bytes:
                raise InputError(
                    f"the kernel {kernel} needs {needed:,} bytes of shared memory, and the "
                    f"{self.description} has {self.max_shared_bytes:,}. "
                    "Lower conv.grid or search.rewirings, or use --device cpu"
                )
            with SHARED_LIMITS:  # It only grows, since other threads launch the same function.
                if shared > function.max_dynamic_shared_size_bytes:
                    function.max_dynamic_shared_size_bytes = shared
        values = tuple(np.int32(value) if isinstance(value, int) else value for value in arguments)
        function(grid, block, values, shared_mem=shared)
        self._mark(kernel)

    def free_bytes(self) -> int:
        """What can still be allocated, within the limit if one was given."""
        free: int = self._cupy.cuda.runtime.memGetInfo()[0] + self._memory.free_bytes()
        if self._memory_limit is None:
            return free
        return min(free, self._memory_limit - int(self._memory.used_bytes()))

    def _allocate(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        needed = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if self._memory_limit is None or needed <= self.free_bytes():
            with suppress(self._cupy.cuda.memory.OutOfMemoryError):
                return self._cupy.empty(shape, dtype)
        raise InputError(
            f"the GPU has no room for another {needed / 1e6:.0f} MB beside "
            f"{self._memory.used_bytes() / 1e6:.0f} MB; lower search.pool, the batch or search.wave, "
            "or shard the samples over more GPUs"
        )

    def map_rows(self, rows: NDArray[np.uint8]) -> MappedRows | None:
        """None for rows that are scattered or read-only, or that the system will not pin."""
        if rows.flags.c_contiguous and rows.flags.writeable:
            with suppress(self._cupy.cuda.runtime.CUDARuntimeError):
                return MappedRows(self.stream, rows)
        return None

    def stream_rows(self, rows: NDArray[np.uint8], tile: Array) -> RowStream:
        return RowStream(self.gpu, self.stream, rows, tile)

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        array = self._allocate(shape, dtype)
        self.clear(array)
        return array

    def upload(self, values: NDArray[Any]) -> Array:
        array = self._allocate(values.shape, values.dtype)
        array.set(np.ascontiguousarray(values), self.stream)
        self.stream.synchronize()
        return array

    def upload_constant(self, values: NDArray[Any]) -> Array:
        return self.upload(values)

    def download(self, array: Array) -> NDArray[Any]:
        return array.get(self.stream)

    def write(self, array: Array, values: NDArray[Any]) -> None:
        if array.nbytes <= MAX_INLINE_BYTES:
            whole = np.ascontiguousarray(np.broadcast_to(values, array.shape), array.dtype)
            array.data.copy_from_host_async(whole.ctypes.data, array.nbytes, self.stream)
            return
        memory = self._cupy.cuda.alloc_pinned_memory(array.nbytes)
        np.frombuffer(memory, array.dtype, array.size).reshape(array.shape)[...] = values
        array.data.copy_from_host_async(memory.ptr, array.nbytes, self.stream)
        self._staged.append(memory)  # The copy reads it later; `synchronize` lets go of it.

    def copy(self, target: Array, source: Array) -> None:
        target.data.copy_from_device_async(source.data, source.nbytes, self.stream)
        self._mark("copy")

    def clear(self, array: Array) -> None:
        if array.size:
            array.data.memset_async(0, array.nbytes, self.stream)
            self._mark("clear")

    def synchronize(self) -> None:
        self.stream.synchronize()
        self._staged.clear()

    def is_busy(self) -> bool:
        """Whether queued work is unfinished. Any thread may ask."""
        self._cupy.cuda.Device(self.gpu).use()  # A new thread would open GPU 0.
        return not (self.stream.is_capturing() or self.stream.done)

    def record(self, key: Hashable, work: Callable[[], None]) -> None:
        if key in self._recordings or not self.use_graphs:
            return
        recording = Recording(None, None, self.zeros(CLOCK_SLOTS, np.int64), {})

        def timed_work() -> None:
            self._timing = recording
            try:
                self._read_clock((1,), (1,), (recording.clock, np.int32(0)))
                work()
            finally:
                self._timing = None

        counted = self._counts.copy()
        recording.plain = self._capture(work)
        recording.counts = self._counts - counted
        recording.timed = self._capture(timed_work) if self.times_stages else None
        self._counts = counted
        self._recordings[key] = recording

    def _capture(self, work: Callable[[], None]) -> Any:
        self.stream.begin_capture()
        try:
            work()
        finally:
            graph = self.stream.end_capture()
        graph.upload(self.stream)
        return graph

    def replay(self, key: Hashable, work: Callable[[], None]) -> None:
        if not self.use_graphs:
            work()
            return
        self.record(key, work)
        recording = self._recordings[key]
        timed = self.times_stages and recording.replays % self.timing_interval == 0
        (recording.timed if timed else recording.plain).launch(self.stream)
        recording.replays += 1
        recording.timed_replays += timed

    def _mark(self, kernel: str) -> None:
        if self._timing is not None:
            slots = self._timing.slots
            stage = self._stages[-1] if self._stages else "other"
            slot = slots.setdefault((stage, kernel), len(slots) + 1)
            self._read_clock((1,), (1,), (self._timing.clock, np.int32(slot)))

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._cupy.cuda.nvtx.RangePush(name)
        try:
            with super().stage(name):
                yield
                if name == "communication":
                    self._mark("allreduce")
        finally:
            self._cupy.cuda.nvtx.RangePop()

    def _charge(self) -> None:
        if not self.use_graphs:
            self.stream.synchronize()
            super()._charge()

    def kernel_seconds(self) -> dict[tuple[str, str], float]:
        """Time so far by (stage, kernel), scaled up from the timed replays. It includes the launch gaps."""
        seconds: defaultdict[tuple[str, str], float] = defaultdict(float)
        for recording in self._recordings.values():
            if recording.timed_replays:
                clock = self.download(recording.clock) * 1e-9 * recording.replays / recording.timed_replays
                for name, slot in recording.slots.items():
                    seconds[name] += float(clock[slot])
        return dict(seconds)

    def stage_seconds(self) -> dict[str, float]:
        seconds: Counter[str] = Counter(super().stage_seconds())
        for (stage, _), spent in self.kernel_seconds().items():
            seconds.update({stage: spent})
        return dict(seconds)

    def counts(self) -> Counter[Hashable]:
        counts = super().counts()
        for recording in self._recordings.values():
            counts.update({event: times * recording.replays for event, times in recording.counts.items()})
        return counts

    def reset_clock(self) -> None:
        super().reset_clock()
        for recording in self._recordings.values():
            self.clear(recording.clock)
            recording.replays = recording.timed_replays = 0

    def close(self) -> None:
        self.synchronize()
        self._recordings.clear()
