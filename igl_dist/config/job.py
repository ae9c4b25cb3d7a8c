"""How a job runs. None of these changes the model."""

import re
from typing import Literal

from pydantic import Field, field_validator

from igl_dist.config.section import Section


class JobOptions(Section):
    device: Literal["auto", "cuda", "cpu", "reference"] = Field(
        "auto", description="`auto` takes GPUs if every rank has one. `reference` is plain NumPy, and slow."
    )
    shard: str = Field(
        "auto", description="`auto`, `samples`, `candidates`, or `SxC`: sample shards by candidate shards."
    )
    threads: int | None = Field(
        None, ge=1, le=4096, description="CPU threads of each rank. By default, its share of the cores."
    )
    share_gpu: bool = Field(False, description="Let ranks share a GPU. It gives the same model, slowly.")
    gpu_memory: int | None = Field(
        None, ge=1, description="Most megabytes of arrays on each GPU. Data that does not fit is streamed."
    )
    transport: Literal["auto", "nccl", "mpi"] = Field(
        "auto", description="What sums the scores. `auto` is NCCL for GPU ranks and MPI for CPU ranks."
    )
    exchange: Literal["auto", "batch", "tables"] = Field(
        "auto", description="What a forest's ranks send each other. `auto` takes what it estimates is faster."
    )
    checkpoint_seconds: float = Field(30.0, ge=0, description="Time between checkpoints; 0 is every pause.")
    stall_seconds: float = Field(
        60.0, ge=1, description="The watchdog ends the job when a rank has waited this long for another."
    )

    @property
    def gpu_bytes(self) -> int | None:
        return self.gpu_memory and self.gpu_memory * 10**6

    @field_validator("shard")
    @classmethod
    def _known_sharding(cls, shard: str) -> str:
        if not re.fullmatch(r"auto|samples|candidates|[1-9][0-9]{0,5}x[1-9][0-9]{0,5}", shard):
            raise ValueError("should be auto, samples, candidates, or a grid such as 2x4")
        return shard
