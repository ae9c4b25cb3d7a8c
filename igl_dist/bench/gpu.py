"""The GPU's power and load from NVML, and its memory from CuPy's allocator."""

import gc
import statistics
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

# NVML's energy counter moves about every 0.1 s, so work is repeated until it has moved this often.
COUNTER_STEPS = 7
SETTLING_STEPS = 2  # These still cover the idle time before the work.
POLL_SECONDS = 0.002
MAX_READING_SECONDS = 10.0


@dataclass(frozen=True)
class Load:
    watts: float | None = None  # of the whole card, idle draw included
    utilisation: float | None = None  # share of the time in which a kernel ran


def nvml_handle() -> Any:
    """By PCI id, because NVML's indices ignore CUDA_VISIBLE_DEVICES."""
    import cupy
    import pynvml

    pynvml.nvmlInit()
    return pynvml.nvmlDeviceGetHandleByPciBusId(cupy.cuda.Device().pci_bus_id)


def mean_watts(steps: list[tuple[float, int]]) -> float | None:
    """From the (seconds, millijoules) at which the counter was seen to move."""
    if len(steps) < SETTLING_STEPS + 2:
        return None
    (started, first), (ended, last) = steps[SETTLING_STEPS], steps[-1]
    return (last - first) / 1000 / (ended - started)


def measure_load(work: Callable[[], Iterable[None]]) -> Load:
    """Repeat `work` without a break, between two steps of the energy counter. It yields when it may stop."""
    import pynvml

    try:
        handle = nvml_handle()
        last = pynvml.nvmlDeviceGetTotalEnergyConsumption(handle)
        pynvml.nvmlDeviceGetUtilizationRates(handle)
    except pynvml.NVMLError:
        return Load()
    steps: list[tuple[float, int]] = []
    loads: list[float] = []
    deadline = time.perf_counter() + MAX_READING_SECONDS

    def follow(last: int) -> None:
        while len(steps) <= COUNTER_STEPS and time.perf_counter() < deadline:
            energy = pynvml.nvmlDeviceGetTotalEnergyConsumption(handle)
            if energy != last:
                steps.append((time.perf_counter(), last := energy))
                loads.append(pynvml.nvmlDeviceGetUtilizationRates(handle).gpu / 100)
            time.sleep(POLL_SECONDS)

    follower = threading.Thread(target=follow, args=(last,), name="igl-energy", daemon=True)
    follower.start()
    while follower.is_alive():
        for _ in work():
            if not follower.is_alive():
                break
    settled = loads[SETTLING_STEPS + 1 :]
    return Load(mean_watts(steps), statistics.median(settled) if settled else None)


@contextmanager
def own_pool() -> Iterator[None]:
    """What is allocated within does not count toward a `MemoryPeak`."""
    import cupy

    pool = cupy.cuda.MemoryPool()
    try:
        with cupy.cuda.using_allocator(pool.malloc):
            yield
    finally:
        pool.free_all_blocks()  # Left to the garbage collector, a race's pools fill the GPU.


class MemoryPeak:
    """CuPy's pool keeps every block that it has handed out, so its growth is a high-water mark."""

    def __init__(self) -> None:
        import cupy

        gc.collect()
        self._pool = cupy.get_default_memory_pool()
        self._pool.free_all_blocks()
        self._before: int = self._pool.total_bytes()

    def peak_bytes(self) -> int:
        return int(self._pool.total_bytes()) - self._before
