"""The kernels in CUDA C++, each `.cu` file beside its launcher."""
