"""Runs the CUDA kernels without a GPU: g++ compiles them, and a block's threads run as fibers.

It checks logic, not speed. It also reports misaligned accesses, writes just outside an array, indices outside
a fixed-size array, mismatched launch arguments and warp deadlocks, and it fills shared memory with rubbish.
Blocks run one at a time, so a kernel whose blocks wait for each other would hang.
"""

from tests.emulator.backend import EmulatedCuda, KernelError

__all__ = ["EmulatedCuda", "KernelError"]
