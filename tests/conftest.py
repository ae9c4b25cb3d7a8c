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

# Begun first, so that no worker ends long after the rest. Of the first three only one needs Numba's kernels,
# so that they are compiled once.
LONGEST = (
    "tests/launch/test_slurm.py",
    "tests/dashboard/test_browser.py",
    "tests/bench/test_command_line.py",
    "tests/job/test_ranks_failing.py",
    "tests/export/c/test_c_export.py",
    "tests/families/forest/test_backends_agree.py",
    "tests/parallel/test_on_ranks.py",
    "tests/test_estimators.py",
    "tests/test_installed.py",
)


def pytest_collection_modifyitems(items):
    places = {file: place for place, file in enumerate(LONGEST)}
    items.sort(key=lambda item: places.get(item.nodeid.partition("::")[0], len(places)))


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
