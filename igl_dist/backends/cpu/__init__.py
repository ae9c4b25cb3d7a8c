"""The kernels in Numba, vectorised and threaded."""
