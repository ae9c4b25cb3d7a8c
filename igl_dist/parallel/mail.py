"""Small messages between single ranks, which any thread may send."""

import queue
import time
from contextlib import suppress
from typing import Any

from igl_dist.errors import InputError
from igl_dist.parallel.failures import shared
from igl_dist.parallel.world import World

NAP_SECONDS = 0.002


class Mail:
    """Each rank has one box, and a message goes to one of the threads that wait there.

    A sender's messages stay in order.
    """

    def __init__(self, world: World) -> None:
        """Collective, as is `close`."""
        self._rank, self._comm = world.rank, None
        self._own: queue.SimpleQueue[Any] = queue.SimpleQueue()
        if world.size > 1:
            from mpi4py import MPI

            if not all(world.gather(MPI.Query_thread() == MPI.THREAD_MULTIPLE)):
                raise shared(
                    InputError("a sweep on several ranks needs MPI started with MPI_THREAD_MULTIPLE")
                )
            self._comm = vars(world)["comm"].Dup()

    def send(self, message: Any, rank: int) -> None:
        if self._comm is None or rank == self._rank:
            self._own.put(message)
        else:
            self._comm.send(message, rank)

    def receive(self, seconds: float = float("inf")) -> Any:
        """The next message, or None once the time has run out. MPI's own wait would keep a core busy."""
        deadline = time.monotonic() + seconds
        while True:
            if self._comm is not None and (message := self._comm.improbe()):
                return message.recv()
            with suppress(queue.Empty):
                return self._own.get(timeout=min(seconds, 1.0 if self._comm is None else NAP_SECONDS))
            if time.monotonic() >= deadline:
                return None

    def close(self) -> None:
        if self._comm is not None:
            self._comm.Free()
