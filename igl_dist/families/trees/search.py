"""The part of a search that is the same for all trees."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array
from igl_dist.config import Config
from igl_dist.families.trees.contract import Planting, Trees
from igl_dist.model.functions import PASS_LEFT, NodeFunctions, node_functions
from igl_dist.model.hashing import Stream, permutation
from igl_dist.search.layer import LayerSearch
from igl_dist.search.pool.contract import Pool
from igl_dist.search.workspace import Workspace

MAX_SCALE = 7  # a level must fit half a byte, and a bit for each level one byte
MAX_WEIGHT = 1024  # so that a node's sum fits 16 bits

_shuffled = lru_cache(maxsize=1)(permutation)


def functions_of(config: Config) -> NodeFunctions:
    model = config.model
    return node_functions(model.scale, model.shift, model.max_weight, model.weight_step, model.parameter_bits)


def seldom_firing(functions: NodeFunctions) -> NDArray[np.intp]:
    """The functions that reach P, but are 0 for no input and low for most."""
    tables = functions.outputs.reshape(len(functions), -1).astype(np.int64)
    seldom = (tables.max(axis=1) == functions.scale) & (3 * tables.mean(axis=1) <= functions.scale)
    found = np.flatnonzero(seldom & (tables[:, 0] == 0))
    return found if len(found) else np.array([PASS_LEFT])


class TreeSearch(LayerSearch):
    plans_by_number = True
    kernels: Trees

    def __init__(self, workspace: Workspace, cells: int) -> None:
        super().__init__(workspace)
        model = workspace.config.model
        self.trees, self.ports, self.functions = model.trees, 1 << model.depth, functions_of(workspace.config)
        self.wave = min(workspace.config.search.wave, self.trees)
        self.waves_per_sweep = -(-self.trees // self.wave)
        self.exchange = workspace.exchange
        self.commit = workspace.open_commit(self.wave, cells)

    def planting(self, genes: NDArray[np.int32], weights: Array, members: int) -> Planting:
        own = self.exchange.own_candidates(self.wave)
        return Planting(self.functions, genes, weights, self.commit, own, members)

    def sweep_order(self, sweep: int, count: int) -> NDArray[np.int64]:
        return _shuffled(self.workspace.key(Stream.ORDER, sweep), count)

    def forward(self, pool: Pool) -> None:
        self.kernels.forward(pool)

    def refresh(self, pool: Pool) -> None:
        self.kernels.refresh(pool)
