"""From `--shard` to a grid of sample shards x candidate shards."""

from igl_dist.config import Config
from igl_dist.errors import InputError
from igl_dist.parallel.ranks import Grid
from igl_dist.parallel.traffic import Traffic

# A batch share below this leaves a rank too little work to pay for summing the tables.
LEAST_BATCH_SHARE = {"cuda": 2048, "cpu": 512, "reference": 512}
# Data above this is always split over all ranks, to save their memory.
LARGE_DATA_BYTES = 1 << 30


def parse_grid(shard: str, ranks: int) -> tuple[int, int]:
    """(sample shards, candidate shards). `auto` starts as `samples`, until the job's shape is known."""
    if shard in ("auto", "samples"):
        return ranks, 1
    if shard == "candidates":
        return 1, ranks
    samples, candidates = map(int, shard.split("x"))
    if samples * candidates != ranks:
        raise InputError(f"--shard {shard} needs {samples * candidates} ranks, but this job has {ranks}")
    return samples, candidates


def choose_grid(
    data_bytes: int, config: Config, ranks: int, device: str, hosts: int = 1, traffic: Traffic | None = None
) -> tuple[int, int]:
    """`--shard auto`: as many sample shards as the batch can feed, and candidate shards for the rest.

    On GPUs, whose messages count, the grid on which `traffic` takes least time.
    """
    if data_bytes > LARGE_DATA_BYTES:
        return ranks, 1
    search = config.search
    batch = min(max(search.batch, search.final_batch), search.pool)
    # A candidate shard needs at least one tree or node of the wave.
    fitting = [count for count in range(1, ranks + 1) if ranks % count == 0 and ranks // count <= search.wave]
    fed = [count for count in fitting if batch // count >= LEAST_BATCH_SHARE[device]]
    samples = max(fed, default=min(fitting))
    if traffic and device == "cuda":
        samples = min(
            reversed(fitting),
            key=lambda count: traffic.gpu_seconds(Grid(count, ranks // count), -(-ranks // hosts)),
        )
    return samples, ranks // samples
