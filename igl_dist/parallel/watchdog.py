"""Ends a job in which a rank has died or stalled, and says which.

Each rank has a thread that sends nothing while its rank moves. Once a rank has waited for half of the
deadline, its thread calls the roll. A rank that does not answer is dead or stopped; one that answers but is
not waiting too is the one that the others wait for.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from igl_dist.errors import JobError
from igl_dist.parallel.failures import name_ranks
from igl_dist.parallel.world import World

if TYPE_CHECKING:
    from igl_dist.parallel.mpi_world import MpiWorld

# The part of the deadline that is left for answers.
ANSWER_SHARE = 0.5
# Reading, compiling and testing are uneven between ranks: one that answers may take this many deadlines.
PATIENCE = 30
CALL, ANSWER = 1, 2


@dataclass(frozen=True)
class Answer:
    waiting: bool
    activity: str
    patient: bool
    line: str  # where its main thread is


def verdict(world: World, answers: Mapping[int, Answer], waited: float, deadline: float) -> str | None:
    """Why the job must end, or None to wait on."""

    def named(ranks: list[int]) -> str:
        return f"{name_ranks(ranks, world.hosts)} (pid {', '.join(str(world.pids[rank]) for rank in ranks)})"

    if silent := [rank for rank in range(world.size) if rank not in answers]:
        return f"no answer from {named(silent)} after {waited:.0f} s: dead, stopped, or cut off"
    busy = [rank for rank in sorted(answers) if not answers[rank].waiting]
    if not busy:
        return (
            f"every rank has waited {waited:.0f} s while {answers[world.rank].activity}: "
            "a link is down, or job.stall_seconds is too short"
        )
    if all(answers[rank].patient for rank in busy) and waited < PATIENCE * deadline:
        return None
    first = answers[busy[0]]
    return (
        f"{named(busy)} stalled for {waited:.0f} s while {first.activity}, at {first.line}. "
        "If it is only slow, raise job.stall_seconds"
    )


class Watchdog:
    """Collective to enter and to leave. It does nothing for a rank on its own."""

    def __init__(self, world: World, deadline: float) -> None:
        self.deadline = deadline
        # With NCCL a rank waits inside its GPU's queue, where MPI does not see it.
        self.device_is_waiting: Callable[[], bool] = lambda: False
        self.hints = ""  # what to try when a link is down
        self.seconds = 0.0  # of processor time that its thread has used
        self._world = cast("MpiWorld", world)
        self._activity, self._patient = "starting", True
        self._main_thread = threading.get_ident()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="igl-watchdog", daemon=True)
        self._sent: list[Any] = []

    def __enter__(self) -> "Watchdog":
        if self._world.size > 1:
            from mpi4py import MPI

            self._mpi, self._comm = MPI, self._world.comm.Dup()
            self._can_call = MPI.Query_thread() == MPI.THREAD_MULTIPLE
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._world.size > 1:
            self._closing.set()
            self._thread.join()
            self._comm.Free()

    @contextmanager
    def during(self, activity: str, patient: bool = True) -> Iterator[None]:
        before = self._activity, self._patient
        self._activity, self._patient = activity, patient
        try:
            yield
        finally:
            self._activity, self._patient = before

    def _watch(self) -> None:
        tick = min(0.5, self.deadline / 20)
        moves, waited, next_call = -1, 0.0, 0.0
        answers: dict[int, Answer] | None = None
        before = time.monotonic()
        while not self._closing.wait(tick):
            now, self.seconds = time.monotonic(), time.thread_time()
            # Time in which this process was itself suspended is no sign of trouble elsewhere.
            waited, before = waited + min(now - before, 4 * tick), now
            if moves != self._world.moves:
                moves, waited, answers = self._world.moves, 0.0, None
                next_call = (1 - ANSWER_SHARE) * self.deadline
            # Outside training a library may hold the interpreter, and so the answer, for longer.
            window = self.deadline * (1 if self._patient else ANSWER_SHARE)
            if self._listen(answers):
                # A lower rank is calling the roll, and one report is enough.
                answers, next_call = None, max(next_call, waited + 2 * window)
            if answers is None and waited >= next_call and (own := self._answer()).waiting:
                answers, next_call = {self._world.rank: own}, waited
                for rank in set(range(self._world.size)) - {self._world.rank}:
                    self._send(None, rank, CALL)
            elif answers is not None and waited >= next_call + window:
                self._judge(answers, waited)
                answers, next_call = None, waited

    def _judge(self, answers: Mapping[int, Answer], waited: float) -> None:
        if self._can_call:
            reason = verdict(self._world, answers, waited, self.deadline)
        elif waited >= self.deadline * (PATIENCE if self._patient else 1):
            reason = f"a rank has stalled for {waited:.0f} s; without MPI_THREAD_MULTIPLE, which is unknown"
        else:
            reason = None
        if reason:
            everyone_waits = len(answers) == self._world.size and all(own.waiting for own in answers.values())
            self._world.abort(JobError(f"watchdog: {reason}. {self.hints if everyone_waits else ''}".strip()))

    def _listen(self, answers: dict[int, Answer] | None) -> bool:
        """Answer calls and collect answers. True if a lower rank has called."""
        outranked, status = False, self._mpi.Status()
        with suppress(self._mpi.Exception):
            while self._can_call and (message := self._comm.improbe(status=status)):
                content = message.recv()
                if status.tag == CALL:
                    self._send(self._answer(), status.source, ANSWER)
                    outranked |= status.source < self._world.rank
                elif answers is not None:
                    answers[status.source] = content
            self._sent = [request for request in self._sent if not request.Test()]
        return outranked

    def _send(self, content: Answer | None, rank: int, tag: int) -> None:
        if self._can_call:
            with suppress(self._mpi.Exception):  # A dead rank shows up as a missing answer.
                self._sent.append(self._comm.isend(content, rank, tag))

    def _answer(self) -> Answer:
        frame = sys._current_frames().get(self._main_thread)
        line = f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}" if frame else "an unknown line"
        return Answer(self._world.waiting or self.device_is_waiting(), self._activity, self._patient, line)
