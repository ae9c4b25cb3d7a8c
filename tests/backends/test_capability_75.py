"""The kernels as a T4 would get them. Any later GPU can run their PTX."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import pytest

from igl_dist.backends.cuda.backend import CudaBackend
from igl_dist.backends.cuda.source import assemble
from igl_dist.errors import InputError
from igl_dist.families import open_trainer
from tests.emulator import EmulatedCuda
from tests.emulator.test_emulator import PROBES, check_product
from tests.families.cascade.test_search import case as cascade_case
from tests.families.conv.cases import case_config, case_problem
from tests.support import make_config, make_problem, train

SHARED_BYTES = 64 << 10
CASES = {
    "forest": lambda: (make_problem(), make_config()),
    "forest, P = 7": lambda: (make_problem(scale=7), make_config(model={"scale": 7}, stop={"waves": 2})),
    "cascade": lambda: cascade_case("classes"),
    "conv": lambda: (case_problem("colour"), case_config("colour")),
    "direct": lambda: (make_problem(), make_config(search={"evaluator": "direct"}, stop={"waves": 3})),
}


class AsT4(CudaBackend):
    def __init__(self):
        if not shutil.which("nvcc"):
            pytest.skip("needs nvcc")
        super().__init__(0)
        self.max_shared_bytes = SHARED_BYTES

    def compile(self, file, constants):
        with TemporaryDirectory() as folder:
            source, ptx = Path(folder) / "kernels.cu", Path(folder) / "kernels.ptx"
            source.write_text(assemble(file, constants))
            subprocess.run(["nvcc", "-std=c++17", "-arch=compute_75", "-ptx", source, "-o", ptx], check=True)
            module = self._cupy.RawModule(path=str(ptx))
            module.compile()
        return module


@pytest.fixture(params=["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def cuda(request):
    return EmulatedCuda(architecture=750) if request.param == "emulator" else AsT4()


def test_four_small_products_make_the_large_one(cuda):
    check_product(cuda)


def test_shuffles_sum_a_warp_or_any_of_its_lanes(cuda):
    values = np.random.default_rng(2).integers(-(1 << 25), 1 << 25, 32, np.int32)
    sums = cuda.zeros((2, 32), np.int64)
    cuda.launch(cuda.compile(PROBES, {}), "warp_sums", 1, 32, cuda.upload(values), sums)
    alike = (values[:, None] & 3) == (values & 3)
    np.testing.assert_array_equal(cuda.download(sums), [np.full(32, 1000 * values.sum()), alike @ values])


def test_a_kernel_beyond_the_shared_memory_is_refused_by_name():
    backend = object.__new__(CudaBackend)
    backend.description, backend.max_shared_bytes = "T4", SHARED_BYTES
    module = SimpleNamespace(get_function=lambda name: SimpleNamespace(shared_size_bytes=1))
    with pytest.raises(InputError, match="wide needs 65,537 bytes of shared memory, and the T4 has 65,536"):
        backend.launch(module, "wide", 1, 32, shared=SHARED_BYTES)


@pytest.mark.gpu
@pytest.mark.parametrize("case", CASES)
def test_its_ptx_trains_the_reference_model(case):
    problem, config = CASES[case]()
    *_, last = open_trainer(problem, config, AsT4()).run()
    assert last.work.commits and last.digest == train(problem, config)[1].digest
