"""The kinds of model. Each is a folder here, and one entry of FAMILIES."""

from collections.abc import Mapping
from typing import Any

from igl_dist.backends.base import Backend
from igl_dist.config import Config
from igl_dist.families.cascade.spec import CascadeFamily
from igl_dist.families.conv.spec import ConvFamily
from igl_dist.families.defaults import Defaults, Shape
from igl_dist.families.forest.spec import ForestFamily
from igl_dist.families.graph.spec import GraphFamily
from igl_dist.families.spec import Family
from igl_dist.families.stack.spec import StackFamily
from igl_dist.parallel.ranks import Ranks
from igl_dist.parallel.sharding import choose_grid
from igl_dist.search.checks import check_pool, check_shared_settings
from igl_dist.search.problem import Problem
from igl_dist.search.records import TrainingState
from igl_dist.search.trainer import Training

# A config goes to the first that serves it.
FAMILIES: tuple[type[Family], ...] = (ForestFamily, GraphFamily, ConvFamily, CascadeFamily, StackFamily)


def family_of(config: Config) -> Family:
    return next(family for family in FAMILIES if family.serves(config))(config)


def usual_topology(shape: Shape, chosen: Mapping[str, Any]) -> Defaults:
    preferred = (family for family in FAMILIES if family.preferred(shape, chosen))
    return {"model.topology": next(preferred, FAMILIES[0]).topologies[0]}


def unread_options(config: Config) -> frozenset[str]:
    """The options that have no effect on this config's model."""
    return frozenset().union(*(family.options for family in FAMILIES)) - family_of(config).reads


def check_settings(problem: Problem, config: Config) -> None:
    family = family_of(config)
    check_shared_settings(family.view(problem), config)
    if not family.makes_copies:  # whose pools hold features, not these channels
        check_pool(family.view(problem), config)
    family.check(problem)


def auto_grid(problem: Problem, config: Config, ranks: int, device: str, hosts: int) -> tuple[int, int]:
    family = family_of(config)
    traffic = family.traffic(family.view(problem))
    return choose_grid(problem.train.total_bytes, config, ranks, device, hosts, traffic)


def open_trainer(
    problem: Problem,
    config: Config,
    backend: Backend,
    ranks: Ranks | None = None,
    state: TrainingState | None = None,
) -> Training:
    check_settings(problem, config)
    return family_of(config).open(problem, backend, ranks or Ranks(), state)
