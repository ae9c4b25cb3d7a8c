"""A rank's other threads keep to its GPU."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from igl_dist.backends.cuda.backend import CudaBackend
from igl_dist.backends.cuda.streaming import RowStream
from igl_dist.parallel.nccl_ranks import NcclRanks

GPU = 3


@pytest.fixture
def cuda(monkeypatch):
    """As in CUDA, a new thread is on GPU 0, and choosing a GPU or working on it opens it."""
    opened, thread = set(), threading.local()

    def work(*_):
        opened.add(getattr(thread, "gpu", 0))

    class Device:
        def __init__(self, gpu):
            self.gpu = gpu

        def use(self):
            thread.gpu = self.gpu
            work()

        def __enter__(self):
            thread.before = getattr(thread, "gpu", 0)
            self.use()

        def __exit__(self, *_):
            Device(thread.before).use()

    stream = SimpleNamespace(wait_event=work, record=work, synchronize=work, is_capturing=work, done=False)
    cuda = SimpleNamespace(Device=Device, Stream=lambda **_: stream, alloc_pinned_memory=bytearray)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda))
    Device(GPU).use()
    return SimpleNamespace(opened=opened, stream=stream, work=work)


def test_streaming_opens_no_other_gpu(cuda):
    class Tile(np.ndarray):
        data = SimpleNamespace(copy_from_host_async=cuda.work)

    rows = RowStream(GPU, cuda.stream, np.zeros((9, 2), np.uint8), np.zeros((8, 2), np.uint8).view(Tile))
    rows.start(np.arange(8).__getitem__)
    rows.wait()
    assert cuda.opened == {GPU}


def test_the_watchdogs_question_opens_no_other_gpu(cuda):
    backend, ranks = object.__new__(CudaBackend), object.__new__(NcclRanks)
    backend._cupy, backend.gpu, backend.stream = sys.modules["cupy"], GPU, cuda.stream
    ranks._backend = backend
    with ThreadPoolExecutor(1) as watchdog:
        assert watchdog.submit(ranks.device_is_waiting).result()
    assert cuda.opened == {GPU}
