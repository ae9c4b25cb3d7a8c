"""What a family of models tells the rest of the program."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from igl_dist.backends.base import Backend
from igl_dist.config import Config
from igl_dist.config.section import Table
from igl_dist.families.defaults import Defaults, Shape
from igl_dist.model.encoders import Encoder, Meter
from igl_dist.model.packed.stack import StackBounds
from igl_dist.model.sharing import Sharing
from igl_dist.parallel.ranks import Ranks
from igl_dist.parallel.traffic import Traffic
from igl_dist.search.layer import LayerSearch
from igl_dist.search.problem import Problem
from igl_dist.search.records import TrainingState
from igl_dist.search.trainer import Trainer, Training
from igl_dist.search.workspace import Workspace

# Of a search that changes nodes' weights in waves, and then the readout.
NODE_SEARCH = frozenset(
    {"model.max_weight", "model.weight_step", "model.parameter_bits", "search.wave", "search.commit_rounds"}
    | {"search.readout_rounds", "search.readout_caution"}
)
SEEDED_READOUT = frozenset({"model.seed_readout", "model.final_seed_readout"})


@dataclass(frozen=True)
class Extent:
    """The most that a layer holds once it is trained."""

    nodes: int
    outputs: int
    depth: int | None  # None if it has no bound
    weight_step: int
    # Where nodes have several readers, packing splits the graph into at most this many trees.
    trees_if_split: int = 0
    sharing: Sharing | None = None
    # If the nodes are sure to be decisions: their trees, each with an equal share of the nodes, two to a
    # split. No path adds more than half of `model.max_readout` to a score.
    decision_trees: int = 0
    stack: StackBounds | None = None  # below the layer


def tree_extent(config: Config, trees: int) -> Extent:
    model = config.model
    return Extent(trees * ((1 << model.depth) - 1), trees, model.depth, model.weight_step)


class Family(ABC):
    """One kind of layer, as a config asks for it. What is not overridden describes a layer of trees."""

    topologies: ClassVar[tuple[str, ...]]  # the values of `model.topology` that it may serve
    search: Callable[[Workspace], LayerSearch]
    tables: ClassVar[tuple[type[Table], ...]] = ()  # that it adds to the config
    # The options that it may read and some other family does not. An option that none lists is read by all.
    options: ClassVar[frozenset[str]]
    prunable = True  # whether its trained graph may hold nodes that do nothing
    slides = False  # whether it reads the channels as planes of positions
    input_scale: int | None = None  # of the channels, if it is not `model.scale`
    makes_copies = False  # whether it serves `augment.copies` itself
    grows_by_sums = False  # whether the sizes of its sums over samples decide how much work a wave does
    opening = "Compiling kernels: up to a minute the first time, then from a cache."  # said if `open` is slow

    def __init__(self, config: Config) -> None:
        self.config = config
        self.reads = self.options  # under this config
        # What a budget may lower, if anything, and its value.
        self.size_option: str | None = "model.trees"
        self.size = config.model.trees
        self.files: dict[str, Path] = {}  # that decide the model, beside the data

    @classmethod
    def serves(cls, config: Config) -> bool:
        return config.model.topology in cls.topologies

    @classmethod
    def preferred(cls, shape: Shape, chosen: Mapping[str, Any]) -> bool:
        """Whether it should serve a user who has not named a topology, in place of a forest."""
        return False

    def meter(self, fitted: Meter) -> Meter:
        """The meter whose measurements it reads."""
        return fitted

    def view(self, problem: Problem) -> Problem:
        """The problem as its search reads it."""
        return problem

    def open(self, problem: Problem, backend: Backend, ranks: Ranks, state: TrainingState | None) -> Training:
        return Trainer(self.view(problem), self.config, self.search, backend, ranks, state)

    @abstractmethod
    def defaults(self, shape: Shape, chosen: Mapping[str, Any]) -> Defaults:
        """The settings that suit the data. `chosen` holds the user's, which some of them follow."""

    @abstractmethod
    def check(self, problem: Problem) -> None:
        """Raise InputError for settings that its search cannot run."""

    def traffic(self, problem: Problem) -> Traffic | None:
        """What a wave sends, if `--shard auto` should weigh that."""
        return None

    def extent(self, encoder: Encoder, size: int) -> Extent:
        return tree_extent(self.config, size)

    def describe(self) -> str:
        model = self.config.model
        size = f" of {model.trees:,} trees of depth {model.depth}" if "model.depth" in self.reads else ""
        return f"{model.topology}{size}, P = {model.scale}"
