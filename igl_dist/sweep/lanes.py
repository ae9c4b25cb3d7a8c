"""A GPU has several trials open, each in a thread. While one trains, the host does the others' chores.

They take turns to train, so each has the GPU to itself for as long as its clock runs.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from igl_dist.data import limits
from igl_dist.job.preparing.prepared import Prepared
from igl_dist.parallel.placement import Placement

LANES = 4
# How long the thread that feeds the GPU may wait for the interpreter. Python's own 5 ms are several waves.
SWITCH_SECONDS = 1e-4


def count_lanes(prepared: Prepared, placement: Placement, ranks: int, has_callbacks: bool) -> int:
    """One where the chores are nothing beside the training, or where they must keep their order."""
    if placement.device != "cuda" or placement.shared_gpus or ranks > 1 or has_callbacks:
        return 1
    problem = prepared.problem
    is_long = limits.is_long(problem.train.total + problem.valid.total, problem.train.measurements.shape[1])
    trains_between_waves = prepared.config.model.topology == "stack" or prepared.copying_seconds
    return 1 if is_long or trains_between_waves else LANES


class Lanes:
    """What one rank's lanes share."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.device = threading.Lock()
        self.data = threading.Lock()
        self.warm = threading.Event()  # set once a first trial has imported and compiled what all need
        self.seats = [threading.Lock() for _ in range(count)]  # each held while its lane has a trial open

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Once the open trials have ended, and until this block has, there is no other."""
        with ExitStack() as taken:
            for seat in self.seats:
                taken.enter_context(seat)
            yield

    @contextmanager
    def switching_quickly(self) -> Iterator[None]:
        usual = sys.getswitchinterval()
        sys.setswitchinterval(SWITCH_SECONDS if self.count > 1 else usual)
        try:
            yield
        finally:
            sys.setswitchinterval(usual)
