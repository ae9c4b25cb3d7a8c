import gc

import pytest

from igl_dist.backends import open_backend
from igl_dist.backends.cuda.streaming import MappedRows
from igl_dist.errors import InputError
from igl_dist.families import open_trainer
from tests.emulator import EmulatedCuda
from tests.support import make_config, make_problem, train

CONFIG = make_config(search={"pool": 500, "pool_waves": 2}, augment={"shift": 1})


def streamed_digest(problem, backend, pinned):
    problem.train.measurements.flags.writeable = pinned
    trainer = open_trainer(problem, CONFIG, backend)
    pool = trainer.waves.workspace.batch.pool
    assert len(pool.measurements) < 600 and isinstance(pool._stream, MappedRows) == pinned
    return list(trainer.run())[-1].digest


@pytest.mark.parametrize("pinned", [True, False])
def test_streamed_rows_give_the_resident_digest(pinned):
    problem, backend = make_problem(rows=5003), EmulatedCuda()
    backend.room = problem.train.measurements.nbytes // 10
    assert streamed_digest(problem, backend, pinned) == train(problem, CONFIG)[1].digest


@pytest.mark.gpu
@pytest.mark.parametrize(("pinned", "width"), [(True, 28), (True, 27), (False, 28)])
def test_a_gpu_capped_at_a_tenth_of_the_data_gives_the_same_digest(pinned, width):
    import cupy

    gc.collect()  # Memory that is freed later would raise the cap.
    problem = make_problem(rows=100_003, image=(1, 29, width))
    limit = problem.train.measurements.nbytes // 10 + cupy.get_default_memory_pool().used_bytes()
    backend = open_backend("cuda", gpu_memory=limit)
    assert streamed_digest(problem, backend, pinned) == train(problem, CONFIG)[1].digest


@pytest.mark.gpu
def test_a_cap_too_small_for_the_pool_is_refused():
    with pytest.raises(InputError, match="no room"):
        open_trainer(make_problem(), CONFIG, open_backend("cuda", gpu_memory=1000))
