"""How a failure is worded, and how it travels between ranks."""

import traceback
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from igl_dist.errors import InputError, JobError, TrainingStopped

Error = TypeVar("Error", bound=BaseException)
EXPECTED = (InputError, JobError, TrainingStopped, OSError, MemoryError, KeyboardInterrupt)


def exit_status(error: BaseException) -> int:
    if isinstance(error, InputError):
        return 2
    return 75 if isinstance(error, TrainingStopped) else 1


def describe_failure(error: BaseException) -> str:
    """What a command prints as it ends."""
    return str(error) if isinstance(error, TrainingStopped) else f"Error: {_cause(error)}"


def _cause(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        detail = str(error) or "on the host"
        return f"out of memory ({detail}). Lower search.pool, or shard by samples on more ranks"
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    if isinstance(error, EXPECTED):
        return str(error)
    return f"{type(error).__name__}: {error}\n" + "".join(traceback.format_exception(error)).rstrip()


def shared(error: Error) -> Error:
    """Mark an error that every rank is raising, so that one of them reports it and none has to abort."""
    vars(error)["on_every_rank"] = True
    return error


def is_shared(error: BaseException) -> bool:
    return "on_every_rank" in vars(error)


def name_ranks(ranks: Iterable[int], hosts: Sequence[str]) -> str:
    """Such as "ranks 0, 1 on alpha and rank 4 on beta"."""
    by_host: dict[str, list[str]] = {}
    for rank in ranks:
        by_host.setdefault(hosts[rank], []).append(str(rank))
    return " and ".join(
        f"rank{'s' * (len(names) > 1)} {', '.join(names)} on {host}" for host, names in by_host.items()
    )


@dataclass(frozen=True)
class Failure:
    """An exception as text, since not every exception can be pickled."""

    cause: str
    blames_input: bool

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        return cls(_cause(error), isinstance(error, InputError))

    def error(self, culprits: str = "") -> Exception:
        message = f"{culprits}: {self.cause}" if culprits else self.cause
        return InputError(message) if self.blames_input else JobError(message)


def first_failure(failures: Sequence[Failure | None], hosts: Sequence[str]) -> Exception | None:
    """The lowest failing rank's error. It names the ranks that met it, unless all did."""
    first = next((failure for failure in failures if failure), None)
    if first is None:
        return None
    culprits = [rank for rank, failure in enumerate(failures) if failure == first]
    return shared(first.error(name_ranks(culprits, hosts) if len(culprits) < len(failures) else ""))
