"""The ways in which this backend's functions are compiled."""

from collections.abc import Callable
from typing import Any

from numba import extending, njit

# Numba sees arrays, integers and vectors here; mypy cannot follow it.
Value = Any


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's, typed as kernels call it: without the typing context."""
    return extending.intrinsic(definition)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Called from Python, on any thread. Cached on disk until its own file changes."""
    return njit(nogil=True, cache=True, error_model="numpy")(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Called from kernels only. It cannot allocate, and so pays for no reference counts."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return njit(forceinline=True, error_model="numpy", **options)(function)
