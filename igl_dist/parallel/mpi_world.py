"""The processes of a job that MPI joins. Import this only once MPI has started."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from mpi4py import MPI

from igl_dist.errors import InputError
from igl_dist.parallel.failures import (
    Failure,
    describe_failure,
    exit_status,
    first_failure,
    is_shared,
    name_ranks,
)
from igl_dist.parallel.world import Item, World

# How long a failed rank waits to learn whether all the others have failed too.
AGREEMENT_SECONDS = 3.0
NAP_SECONDS = 0.0005
# Launchers drop the output that is still in their pipes when a rank aborts.
FLUSH_SECONDS = 0.2


class MpiWorld(World):
    def __init__(self, comm: MPI.Intracomm = MPI.COMM_WORLD) -> None:
        super().__init__()
        self.comm = comm.Dup()
        self._node = self.comm.Split_type(MPI.COMM_TYPE_SHARED, key=self.comm.rank)
        self._failures = self.comm.Dup()
        self.rank, self.size = self.comm.rank, self.comm.size
        self.local_rank, self.local_size = self._node.rank, self._node.size
        self.host_rank, self.host_size = self.local_rank, self.local_size
        everyone = self.comm.allgather((self.hosts[0], self.pids[0], self._node.bcast(self.rank)))
        self.hosts, self.pids, self.nodes = (list(column) for column in zip(*everyone, strict=True))
        # For the watchdog: whether this rank is waiting for others, and how often that has changed.
        self.waiting = False
        self.moves = 0
        self._taking_turns = self._has_turn = self._side_by_side = False
        self._agreed: Exception | None = None

    @contextmanager
    def collective(self, everyone: bool = True) -> Iterator[None]:
        """Encloses every call that needs other ranks: all of them, or a row or column of the grid."""
        self.waiting, self.moves = True, self.moves + 1
        try:
            self._pass_turn()
            yield
            # A row or column with no work skips its calls, so only calls of all ranks can start a turn.
            if everyone and self._taking_turns and not self._side_by_side:
                self._start_turn()
        finally:
            self.waiting, self.moves = False, self.moves + 1

    def gather(self, item: Item) -> list[Item]:
        with self.collective():
            return self.comm.allgather(item)

    def split(self, size: int) -> World:
        if size == 1:
            return World()
        with self.collective():
            comm = self.comm.Split(self.rank // size, self.rank)
            group = MpiWorld(MPI.Intracomm(comm))
            comm.Free()
        return group

    def close(self) -> None:
        for comm in (self._failures, self._node, self.comm):
            comm.Free()

    @contextmanager
    def together(self) -> Iterator[None]:
        failure = None
        try:
            yield
        except Exception as error:
            if error is self._agreed:  # in an inner block, where a rank may have met the others from this one
                raise
            failure = Failure.of(error)
        with self.collective():
            _rest_until(self.comm.Ibarrier())
        if agreed := first_failure(self.gather(failure), self.hosts):
            self._agreed = agreed
            raise agreed

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except (Exception, KeyboardInterrupt) as error:
            if is_shared(error):
                raise
            failure = Failure.of(error)
            # Staggered, so that of several failed ranks the lowest speaks and the rest are cut short.
            patience = AGREEMENT_SECONDS + min(self.rank, 8) * 2 * FLUSH_SECONDS
            agreed = None
            with suppress(MPI.Exception):
                if _rest_until(self._failures.Ibarrier(), patience):
                    agreed = first_failure(self._failures.allgather(failure), self.hosts)
            if agreed is None:
                self.abort(failure.error(name_ranks([self.rank], self.hosts)))
            raise agreed from None

    @contextmanager
    def taking_turns(self) -> Iterator[None]:
        self._taking_turns = self.local_size > 1
        try:
            with self.collective():
                pass
            yield
        finally:
            self.end_turns()
            with self.collective():
                pass

    @contextmanager
    def side_by_side(self) -> Iterator[None]:
        """Collective. For work that compiles nothing. Any turns go on from the next collective after it."""
        self._side_by_side = True
        try:
            with self.collective():
                pass
            yield
        finally:
            self._side_by_side = False

    def end_turns(self) -> None:
        """Hold no rank back after this. Every rank must call it between the same two collectives."""
        self._taking_turns = False

    def _start_turn(self) -> None:
        """The host's first rank goes on, and the rest wait until it needs them."""
        if self.local_rank == 0:
            self._has_turn = True
        else:
            _rest_until(self._node.Ibarrier())

    def _pass_turn(self) -> None:
        if self._has_turn:
            self._has_turn = False
            _rest_until(self._node.Ibarrier())

    def abort(self, error: Exception) -> NoReturn:
        """End every rank, with this error's message and exit status."""
        _abort(error, self.on_abort)


def await_ranks(comm: MPI.Intracomm, seconds: float, message: str) -> None:
    """Abort unless all ranks come in time. An exception would leave this rank hanging in MPI_Finalize."""
    if not _rest_until(comm.Ibarrier(), seconds):
        _abort(InputError(message), None)


def _abort(error: Exception, on_abort: Callable[[str], None] | None) -> NoReturn:
    try:
        print(describe_failure(error), file=sys.stderr, flush=True)
        if on_abort:
            on_abort(str(error))
        time.sleep(FLUSH_SECONDS)
        MPI.COMM_WORLD.Abort(exit_status(error))
    finally:
        os._exit(exit_status(error))


def _rest_until(request: MPI.Request, seconds: float = float("inf")) -> bool:
    """Wait without spinning, for waits that may be long. False if the time ran out."""
    deadline = time.monotonic() + seconds
    while not request.Test():
        if time.monotonic() > deadline:
            return False
        time.sleep(NAP_SECONDS)
    return True
