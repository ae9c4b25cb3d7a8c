import gc
import os
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# The tests share the cores, so ranks and threads must sleep while they wait. The jobs inherit this.
os.environ.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Imports and Numba's compiler make millions of objects, which Python would search for cycles again and again.
gc.set_threshold(50_000)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@cache
def has_gpu():
    try:
        import cupy

        return cupy.cuda.runtime.getDeviceCount() > 0
    except (ImportError, RuntimeError):
        return False


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs CuPy and an NVIDIA GPU")


@pytest.fixture
def data_folder():
    if "IGL_DATA" not in os.environ:
        pytest.skip("IGL_DATA does not name the folder of real data sets")
    return Path(os.environ["IGL_DATA"])
