"""Runs mpi/ under mpirun, so that plain `pytest` covers it. pytest-mpi would skip this file in there."""

import re

import pytest

from tests.job.processes import igl, is_open_mpi


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_on_ranks(ranks):
    # pytest-mpi starts MPI before igl_dist could choose the library.
    environment = {"MPI4PY_LIBMPI": "libmpi.so.40"} if is_open_mpi() else {}
    arguments = ["-m", "pytest", "-xq", "--only-mpi", "-p", "no:cacheprovider", "tests/parallel/mpi"]
    result = igl(*arguments, ranks=ranks, module="mpi4py", environment=environment)
    assert result.returncode == 0, result.stdout + result.stderr
    passed = re.findall(r"(\d+) passed", result.stdout)
    assert len(passed) == ranks and len(set(passed)) == 1
