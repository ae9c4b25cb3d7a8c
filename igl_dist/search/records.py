"""What the training loop hands to its caller."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from numpy.typing import NDArray

from igl_dist.model.network import Network

# Raised whenever the same data, config and seed would give another model.
ALGORITHM_VERSION = 5

# For each class: its samples, the predictions of it, and those of them that are right.
ClassCounts = tuple[list[int], list[int], list[int]]


@dataclass(frozen=True)
class Validation:
    wave: int
    score: float  # accuracy, or R2 for regression
    loss: float  # mean, without margin or class weights: nats, or in standard deviations of the target
    confusion: list[list[int]] | None  # [true class][predicted class]
    residuals: list[tuple[float, float]] | None  # some (target, prediction) pairs, in standard deviations
    # An older checkpoint has none of these.
    judged: float | None = None  # by the config's `metric`, if it has one and these rows define it
    baseline: float | None = None  # the accuracy of always naming the commonest class
    counts: ClassCounts | None = None  # of rows, whatever their weights
    errors: list[list[int]] | None = None  # the commonest, where there are too many classes for `confusion`


@dataclass
class Work:
    """Running totals over all ranks."""

    samples: int = 0  # batch samples, summed over waves
    tabulated_evaluations: int = 0  # candidates x samples scored through tables
    direct_evaluations: int = 0  # candidates x samples scored by running their chain
    chain_nodes: int = 0  # chain lengths, summed over searched nodes
    searched_nodes: int = 0
    node_evaluations: int = 0  # nodes computed in chain evaluations
    full_node_evaluations: int = 0  # what those would have been with a full forward pass each
    proposals: int = 0
    commits: int = 0  # proposals accepted
    gain: float = 0.0  # fall of the mean batch loss, summed over commits


def total_work(parts: Sequence[Work]) -> Work:
    return Work(**{name: sum(getattr(part, name) for part in parts) for name in asdict(Work())})


@dataclass(frozen=True)
class Progress:
    """The run at a pause between waves. Only the times differ between ranks."""

    wave: int
    planned_waves: int
    waves_per_sweep: int
    batch: int  # samples in the last batch
    loss: float  # estimate of the pool's mean training loss, margin included, before the last wave
    work: Work
    digest: str  # of the parameters in training; the ranks have just agreed on it
    train_seconds: float
    evaluation_seconds: float
    stage_seconds: dict[str, float]  # this rank's, since this process started training
    validation: Validation | None  # if this pause had one
    improved: bool  # whether that validation was the best so far


@dataclass(frozen=True)
class TrainingState:
    """All that a run needs to continue. It is the same on every rank, whatever the grid or the device."""

    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)  # JSON values


@dataclass(frozen=True)
class Result:
    network: Network  # the one that validated best, or the last if nothing was held out
    validation: Validation | None
    waves: int
    stop_reason: str  # sweeps, waves, time, target, plateau, or what `Trainer.stop` was given
    work: Work
    train_seconds: float
    compile_seconds: float
    evaluation_seconds: float
    fold: int | None = None  # that this fit left out
    fold_report: dict[str, Any] | None = None  # of a fold's last fit: the scores on the rows left out
