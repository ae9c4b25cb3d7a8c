"""A forest's options, defaults, limits and size."""

from collections.abc import Mapping
from typing import Any

from igl_dist.config import Config
from igl_dist.errors import InputError
from igl_dist.families.defaults import Defaults, Shape, unshared_defaults
from igl_dist.families.forest.packed import limbs_for
from igl_dist.families.forest.search import ForestSearch
from igl_dist.families.forest.traffic import forest_traffic
from igl_dist.families.spec import NODE_SEARCH, SEEDED_READOUT, Family
from igl_dist.families.trees.search import MAX_SCALE, MAX_WEIGHT, functions_of
from igl_dist.parallel.traffic import Traffic
from igl_dist.search.problem import Problem

MAX_SUMS = 1 << 28
TABULATED = ("evaluator", "rounding", "rewirings", "patch", "quick_growth", "seeding", "grow_sweeps")


class ForestFamily(Family):
    topologies = ("forest",)
    search = ForestSearch
    options = frozenset(
        {"model.depth", *NODE_SEARCH, *SEEDED_READOUT, *(f"search.{name}" for name in TABULATED)}
    )

    @classmethod
    def serves(cls, config: Config) -> bool:
        return super().serves(config) and config.search.evaluator == "tabulated"

    def defaults(self, shape: Shape, chosen: Mapping[str, Any]) -> Defaults:
        return unshared_defaults(shape, chosen)

    def check(self, problem: Problem) -> None:
        model, search = self.config.model, self.config.search
        if problem.image is None and search.patch is not None:
            raise InputError("search.patch needs images")
        if model.scale > MAX_SCALE:
            raise InputError(
                f"the tabulated evaluator serves model.scale up to {MAX_SCALE}, not {model.scale}; "
                "set search.evaluator to direct"
            )
        tables = min(search.wave, model.trees) * min(search.rewirings, problem.channels.channels)
        if tables * limbs_for(search.rounding == "none") * (model.scale + 1) ** 3 > MAX_SUMS:
            raise InputError("a wave's tables would exceed 1 GiB; lower search.wave or search.rewirings")
        if model.max_weight > MAX_WEIGHT:
            raise InputError(
                f"model.max_weight above {MAX_WEIGHT} could overflow the tabulated evaluator's "
                "16-bit sums; set search.evaluator to direct"
            )
        functions_of(self.config)

    def traffic(self, problem: Problem) -> Traffic:
        return forest_traffic(problem, self.config)
