"""Refuses a study that the machine cannot hold, before anything runs."""

from igl_dist.backends.cores import own_threads
from igl_dist.backends.memory import host_memory
from igl_dist.config import Config
from igl_dist.config.job import JobOptions
from igl_dist.errors import InputError
from igl_dist.parallel.placement import find_gpu
from igl_dist.search.problem import Problem
from igl_dist.wording import counted

# Up to here, ranks that share a core still check the digests. Beyond it they only starve each other.
MAX_THREADS_PER_CORE = 4
# Python, Numba or CuPy, and MPI, before any data.
PROCESS_BYTES = 300 << 20


def check_processors(ranks: int, job: JobOptions) -> bool:
    """Whether this machine's ranks will compute on GPUs."""
    gpus = _count_gpus(job)
    if gpus and ranks > gpus and not job.share_gpu:
        raise InputError(
            f"{ranks} ranks are more than this machine's {counted(gpus, 'GPU')}. Ask for fewer, "
            "pass --share-gpu or --device cpu, or estimate the larger counts with --project"
        )
    cores = own_threads()
    threads = ranks * (1 if gpus else job.threads or 1)
    if threads > MAX_THREADS_PER_CORE * cores:
        raise InputError(
            f"{ranks} ranks ({threads} threads) are more than this machine can hold: it has "
            f"{counted(cores, 'core')}, and at most {MAX_THREADS_PER_CORE} threads may share one. "
            "Ask for fewer, name a cluster file with --cluster, or estimate the larger counts with --project"
        )
    return gpus > 0


def _count_gpus(job: JobOptions) -> int:
    if job.device not in ("auto", "cuda"):
        return 0
    gpu, why_not = find_gpu(0)
    if gpu is None:
        if job.device == "cuda":
            raise InputError(f"--device cuda needs a GPU, but {why_not}")
        return 0
    import cupy

    return int(cupy.cuda.runtime.getDeviceCount())


def least_memory(problem: Problem, config: Config, rows: int, grid: tuple[int, int], on_gpus: bool) -> int:
    """A lower bound on the host memory of all ranks together. Each candidate shard repeats the samples."""
    sample_shards, candidate_shards = grid
    samples = rows * problem.train.measurements.shape[1]
    if not on_gpus:
        samples += min(config.search.pool, rows) * problem.channels.channels
    return candidate_shards * (samples + sample_shards * PROCESS_BYTES)


def check_memory(ranks: int, needed: int) -> None:
    if needed > (memory := host_memory()):
        raise InputError(
            f"{ranks} ranks need at least {needed / 1e9:.1f} GB, and this machine has {memory / 1e9:.1f}. "
            "Ask for fewer, or shard by samples"
        )
