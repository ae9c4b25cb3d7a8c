"""The CUDA backend with the GPU replaced: the real launchers and `.cu` files, run on the host."""

import ctypes

import numpy as np

from igl_dist.backends.base import Backend
from igl_dist.backends.cuda.backend import CudaBackend
from igl_dist.backends.cuda.source import assemble
from igl_dist.backends.cuda.streaming import MappedRows
from tests.emulator.build import build_module, runtime
from tests.emulator.memory import allocate, allocation_of

MAX_GRID = ((1 << 31) - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)


class KernelError(RuntimeError):
    """A kernel did something that is an error, or undefined, on a GPU."""


class Argument(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_char_p), ("size", ctypes.c_int), ("is_pointer", ctypes.c_int))


def pack_argument(value):
    if value is None or isinstance(value, np.ndarray):
        return Argument(np.uint64(0 if value is None else value.ctypes.data).tobytes(), 8, True)
    scalar = np.int32(value) if isinstance(value, int) else value
    return Argument(scalar.tobytes(), scalar.nbytes, False)


def three_sizes(sizes, limits):
    sizes = (*(sizes if isinstance(sizes, tuple) else (sizes,)), 1, 1)[:3]
    if not all(0 <= size <= limit for size, limit in zip(sizes, limits, strict=True)):
        raise KernelError(f"the launch shape {sizes} is outside {limits}")
    return sizes


class LateRowStream:
    """Spoils the tile at once and delivers the rows only when they are waited for."""

    def __init__(self, rows, tile):
        self.rows, self.tile = rows, tile

    def start(self, pick):
        self.picks, self.tile[...] = np.append(pick(slice(0, 7)), pick(slice(7, None))), 0xCD

    def wait(self):
        self.tile[...] = self.rows.take(self.picks, axis=0, mode="clip")


class LateMappedRows(MappedRows):
    """Runs the kernel only when it is waited for."""

    def __init__(self, address):
        self.address = address

    def start(self, launch):
        self.wait = launch


class EmulatedCuda(CudaBackend):
    """`architecture` is the value of `__CUDA_ARCH__`. The default limits are an H100's."""

    room = 1 << 36  # free bytes

    def __init__(self, multiprocessors=2, max_shared_bytes=227 * 1024, architecture=900):
        Backend.__init__(self, "cuda", "CUDA emulator")
        self.gpu = 0
        self.multiprocessors = multiprocessors
        self.max_shared_bytes = max_shared_bytes
        self.architecture = architecture
        self._graphs, self._recordings = {}, {}
        self._capturing = None
        self._runs = 0

    def compile(self, file, constants):
        return self.compile_text(assemble(file, constants))

    def compile_text(self, text):
        return build_module(text, self.architecture)

    def enqueue(self, operation):
        """Run `operation` now or, while recording, at every replay."""
        if self._capturing is None:
            operation()
        else:
            self._capturing.append(operation)

    def launch(self, module, kernel, grid, block, *arguments, shared=0):
        grid, block = three_sizes(grid, MAX_GRID), three_sizes(block, MAX_BLOCK)
        if 0 in grid:
            return
        if not 1 <= block[0] * block[1] * block[2] <= 1024 or shared > self.max_shared_bytes:
            raise KernelError(f"{kernel}: no GPU runs blocks of {block} with {shared} shared bytes")
        entry = getattr(module, f"emulate_{kernel}")
        shape = (ctypes.c_uint * 6)(*grid, *block)
        packed = (Argument * len(arguments))(*map(pack_argument, arguments))
        allocations = {
            place: allocation_of(value)
            for place, value in enumerate(arguments)
            if isinstance(value, np.ndarray)
        }

        def run():
            # The parity of a counter's bits has no period, so each kernel of a loop meets both orders.
            self._runs += 1
            backwards = self._runs.bit_count() % 2
            failure = runtime().run_kernel(
                entry, module.find_shared, shape, int(shared), packed, len(packed), backwards
            )
            if failure:
                raise KernelError(f"{kernel}: {failure.decode()}")
            for place, allocation in allocations.items():
                if not allocation.intact():
                    raise KernelError(f"{kernel}: wrote outside argument {place}")

        self.enqueue(run)

    def _refuse_while_recording(self, operation):
        if self._capturing is not None:
            raise KernelError(f"`{operation}` cannot be part of a CUDA graph")

    def free_bytes(self):
        return self.room

    def map_rows(self, rows):
        return LateMappedRows(self.upload(rows)) if rows.flags.writeable else None

    def stream_rows(self, rows, tile):
        return LateRowStream(rows, tile)

    def zeros(self, shape, dtype):
        self._refuse_while_recording("zeros")
        return allocate(shape, dtype)

    def upload(self, values):
        self._refuse_while_recording("upload")
        array = allocate(values.shape, values.dtype)
        array[...] = values
        return array

    def download(self, array):
        self._refuse_while_recording("download")
        allocation_of(array)
        return np.array(array)

    def write(self, array, values):
        self._refuse_while_recording("write")
        allocation_of(array)
        array[...] = values

    def copy(self, target, source):
        allocation_of(target), allocation_of(source)
        if source.nbytes > target.nbytes:
            raise KernelError(f"a copy of {source.nbytes} bytes into {target.nbytes}")
        self.enqueue(lambda: ctypes.memmove(target.ctypes.data, source.ctypes.data, source.nbytes))

    def clear(self, array):
        allocation_of(array)
        self.enqueue(lambda: array.fill(0))

    def synchronize(self):
        self._refuse_while_recording("synchronize")

    def record(self, key, work):
        if key in self._graphs or not self.use_graphs:
            return
        self._refuse_while_recording("record")
        self._capturing = operations = []
        try:
            work()
        finally:
            self._capturing = None
        self._graphs[key] = operations

    def replay(self, key, work):
        if not self.use_graphs:
            work()
            return
        self._refuse_while_recording("replay")
        self.record(key, work)
        for operation in self._graphs[key]:
            operation()

    stage = Backend.stage
    _charge = Backend._charge
    stage_seconds = Backend.stage_seconds

    def kernel_seconds(self):
        return {}

    def close(self):
        self._graphs.clear()
