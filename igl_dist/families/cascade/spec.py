"""The options, defaults, limits and size of cascades."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from igl_dist.errors import InputError
from igl_dist.families.cascade.abreast import AbreastSearch
from igl_dist.families.cascade.defaults import cascade_defaults, suits
from igl_dist.families.cascade.inputs import InputMap
from igl_dist.families.cascade.moves import MOVES
from igl_dist.families.cascade.options import CascadeOptions
from igl_dist.families.cascade.search import CascadeSearch, compact_bins
from igl_dist.families.cascade.traffic import AbreastTraffic
from igl_dist.families.defaults import Defaults, Shape
from igl_dist.families.spec import Extent, Family
from igl_dist.model.encoders import Encoder
from igl_dist.parallel.traffic import Traffic
from igl_dist.search.problem import Problem
from igl_dist.search.sampling import pool_layout
from igl_dist.search.workspace import Workspace

MAX_MODEL_BYTES = 1 << 33
MAX_SUMS_BYTES = 1 << 31


def open_search(workspace: Workspace) -> CascadeSearch:
    return (AbreastSearch if workspace.config.table(CascadeOptions).abreast > 1 else CascadeSearch)(workspace)


class CascadeFamily(Family):
    topologies = ("cascade",)
    search = staticmethod(open_search)
    tables = (CascadeOptions,)
    options = CascadeOptions.option_keys()
    prunable = False
    grows_by_sums = True

    @classmethod
    def preferred(cls, shape: Shape, chosen: Mapping[str, Any]) -> bool:
        return suits(shape, chosen)

    def view(self, problem: Problem) -> Problem:
        return replace(problem, channels=InputMap.of(problem.channels))

    def defaults(self, shape: Shape, chosen: Mapping[str, Any]) -> Defaults:
        return cascade_defaults(shape, chosen)

    def extent(self, encoder: Encoder, size: int) -> Extent:
        options = self.config.table(CascadeOptions)
        nodes = size * (sum(options.level_sizes) - 1)
        return Extent(nodes, nodes // 2 + size, options.levels, 1, trees_if_split=nodes, decision_trees=size)

    def describe(self) -> str:
        options = self.config.table(CascadeOptions)
        return f"{self.size:,} cascades of up to {options.levels} levels of {options.width:,} gates"

    def traffic(self, problem: Problem) -> Traffic | None:
        options, search, inputs = self.config.table(CascadeOptions), self.config.search, problem.channels
        if options.abreast == 1:
            return None
        assert isinstance(inputs, InputMap)
        pool = pool_layout(problem, self.config, 0, problem.train.total).slots
        batch, rows = min(max(search.batch, search.final_batch), pool), compact_bins(inputs, options)
        return AbreastTraffic(
            cascades=min(options.abreast, self.config.model.trees),
            levels=options.levels,
            level_bytes=4 * len(MOVES) * rows * sum(options.level_sizes[:-1]) // options.levels,
            batch=batch,
            score_bytes=4 * problem.scores * pool,
            drawn_bytes=(inputs.channels + 4 * problem.scores) * (pool + batch),
        )

    def check(self, problem: Problem) -> None:
        model, options = self.config.model, self.config.table(CascadeOptions)
        if (model.scale, model.shift) != (1, 0):
            raise InputError("a cascade's gates have one bit, so model.scale must be 1 and model.shift 0")
        if model.max_readout < 2:
            raise InputError("a cascade needs a model.max_readout of at least 2")
        inputs, gates = InputMap.of(problem.channels), sum(options.level_sizes)
        if model.trees * gates * (8 + problem.scores) > MAX_MODEL_BYTES:
            raise InputError(
                "the cascades could exceed 8 GiB; lower model.trees, cascade.levels or cascade.width"
            )
        rows = max(options.level_sizes[-1] * compact_bins(inputs, options), gates * problem.scores)
        if rows * len(MOVES) * 4 > MAX_SUMS_BYTES:
            raise InputError("a wave's sums would exceed 2 GiB; lower cascade.width or cascade.inputs")
