from pathlib import Path

import numpy as np
import pytest

from igl_dist.backends import open_backend
from tests.emulator import EmulatedCuda, KernelError

PROBES = Path(__file__).with_name("probes.cu")
FAULTS = """
extern "C" __global__ void overrun(int* values) { values[threadIdx.x] = 1; }
extern "C" __global__ void misaligned(int* values) { values[0] = reinterpret_cast<int4*>(values + 1)->x; }
extern "C" __global__ void bad_index(int* values) { __shared__ int few[4]; values[0] = few[threadIdx.x]; }
extern "C" __global__ void shared_overrun(int*) { extern __shared__ int none[]; none[threadIdx.x] = 1; }
extern "C" __global__ void deadlock(int*) { if (threadIdx.x) __syncwarp(); else __syncthreads(); }
extern "C" __global__ void wide(int*, long long) {}
extern "C" __global__ void unset(int* values) { __shared__ int word; values[blockIdx.x] = word; word = 0; }
"""


@pytest.fixture(params=["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def cuda(request):
    return EmulatedCuda() if request.param == "emulator" else open_backend("cuda")


@pytest.mark.parametrize("count", [32, 96, 128])
def test_blocks_share_memory_and_meet_at_barriers_after_some_threads_exit(cuda, count):
    values = np.random.default_rng(0).integers(1000, size=(12, count), dtype=np.int32)
    flipped, total = cuda.zeros(values.shape, np.int32), cuda.zeros(1, np.int64)
    arguments = (cuda.upload(values), count, flipped, total)
    cuda.launch(cuda.compile(PROBES, {}), "reverse_and_sum", (2, 3, 2), (16, 8), *arguments, shared=4 * count)
    np.testing.assert_array_equal(cuda.download(flipped), values[:, ::-1])
    assert cuda.download(total)[0] == values.sum()


def check_product(cuda):
    random = np.random.default_rng(1)
    rows = random.integers(256, size=(16, 32), dtype=np.uint8)
    columns = random.integers(-128, 128, size=(8, 32), dtype=np.int8)
    product = cuda.zeros((16, 8), np.int32)
    cuda.launch(cuda.compile(PROBES, {}), "multiply", 1, 32, cuda.upload(rows), cuda.upload(columns), product)
    np.testing.assert_array_equal(cuda.download(product), 1 + rows.astype(int) @ columns.astype(int).T)


def test_tensor_core_product(cuda):
    check_product(cuda)


def test_intrinsics(cuda):
    operands = np.random.default_rng(2).integers(1 << 32, size=(3, 32), dtype=np.uint32)
    results = cuda.zeros((10, 32), np.uint32)
    cuda.launch(cuda.compile(PROBES, {}), "intrinsics", 1, 32, cuda.upload(operands), results)

    lane = np.arange(32)
    first, second, third = operands.astype(np.int64)
    halves, octets = operands.view(np.int16).reshape(3, 32, 2), operands.view(np.uint8).reshape(3, 32, 4)
    nibbles = third[:, None] >> 4 * np.arange(4) & 15
    picked = np.take_along_axis(np.hstack(octets[:2]), nibbles % 8, axis=1)
    expected = [
        np.full(32, ((first & 1) << lane).sum()),
        first.reshape(2, 16).sum(axis=1).repeat(16),
        first[lane ^ 5],
        first[np.where(lane % 8 >= 3, lane - 3, lane)],
        np.where(nibbles >= 8, picked // 128 * 255, picked).view(np.uint32).ravel(),
        (second << 32 | first) >> third % 32,
        np.minimum(halves[0] + halves[1], halves[2]).clip(0).view(np.uint32).ravel(),
        (octets[:2].max(axis=0) - octets[:2].min(axis=0)).view(np.uint32).ravel(),
        (halves[0].astype(int) * octets[1, :, :2]).sum(axis=1) + third,
        (octets[0].view(np.int8).astype(int) * octets[1]).sum(axis=1) + third,
    ]
    np.testing.assert_array_equal(cuda.download(results), np.array(expected).astype(np.uint32))


def test_a_replay_keeps_the_values_it_was_recorded_with(cuda):
    module, total = cuda.compile(PROBES, {}), cuda.zeros(1, np.int32)
    cuda.record("key", lambda: cuda.launch(module, "add", 1, 1, total, 1))
    for _ in range(3):
        cuda.replay("key", lambda: cuda.launch(module, "add", 1, 1, total, 100))
    assert cuda.download(total)[0] == 3


@pytest.mark.parametrize(
    ("kernel", "extra", "message"),
    [
        ("overrun", (), "outside argument 0"),
        ("misaligned", (), "misaligned"),
        ("bad_index", (), "out of bounds"),
        ("shared_overrun", (), "dynamic shared"),
        ("deadlock", (), "deadlock"),
        ("wide", (), "takes 2"),
        ("wide", (1,), "argument 1 is a value of 4 bytes"),
    ],
)
def test_faults_are_reported(kernel, extra, message):
    emulator = EmulatedCuda()
    with pytest.raises(KernelError, match=message):
        emulator.launch(emulator.compile_text(FAULTS), kernel, 1, 32, emulator.zeros(8, np.int32), *extra)


def test_shared_memory_starts_as_rubbish_in_every_block():
    emulator = EmulatedCuda()
    values = emulator.zeros(3, np.int32)
    emulator.launch(emulator.compile_text(FAULTS), "unset", 3, 1, values)
    assert values.all()


def test_host_memory_and_host_work_in_a_graph_are_refused():
    emulator = EmulatedCuda()
    with pytest.raises(TypeError, match="host array"):
        emulator.launch(emulator.compile_text(FAULTS), "overrun", 1, 1, np.zeros(8, np.int32))
    array = emulator.zeros(1, np.int32)
    with pytest.raises(KernelError, match="cannot be part of a CUDA graph"):
        emulator.record("key", lambda: emulator.download(array))
