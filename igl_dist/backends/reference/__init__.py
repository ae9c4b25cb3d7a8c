"""The kernels in plain NumPy: slow, short, and what the other backends are tested against."""
