"""Emulated device memory: NumPy arrays between guard bytes."""

import numpy as np

ALIGNMENT = 256
GUARD = b"\xcd" * 1024


class Allocation(bytearray):
    start = end = 0

    def intact(self):
        return self[self.start - len(GUARD) : self.start] == GUARD == self[self.end : self.end + len(GUARD)]


def allocate(shape, dtype):
    """A zeroed array, aligned as on a GPU."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = Allocation(size + 2 * len(GUARD) + ALIGNMENT)
    address = np.frombuffer(memory, np.uint8).ctypes.data
    memory.start = len(GUARD) + -(address + len(GUARD)) % ALIGNMENT
    memory.end = memory.start + size
    memory[memory.start - len(GUARD) : memory.start] = memory[memory.end : memory.end + len(GUARD)] = GUARD
    return np.ndarray(shape, dtype, memory, memory.start)


def allocation_of(array):
    """Refuses what would not work as a device pointer."""
    owner = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if not isinstance(owner, Allocation):
        raise TypeError("a host array was used as device memory")
    if not array.flags.c_contiguous:
        raise TypeError("a device array is not contiguous")
    return owner
