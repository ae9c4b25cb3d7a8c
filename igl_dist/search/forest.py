"""Waves of the tabulated evaluator: many trees are searched at once, each from its root to its leaves."""

from collections.abc import Hashable, Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.contracts.commit import Commit
from igl_dist.backends.contracts.forest import SHORTLIST, WIRING_GROUP, Forest, Step
from igl_dist.backends.contracts.loss import TABLE_BITS, WEIGHTED_LOSS_BITS
from igl_dist.backends.contracts.pool import Pool
from igl_dist.config import Config
from igl_dist.errors import InputError
from igl_dist.model.forest import forest_graph
from igl_dist.model.functions import PASS_LEFT, ZERO, NodeFunctions, node_functions
from igl_dist.model.hashing import Stream, below, permutation
from igl_dist.model.network import Network
from igl_dist.search.commit import commit_jointly
from igl_dist.search.problem import Problem, share
from igl_dist.search.readout import ReadoutSearch, initial_readout, seed_size
from igl_dist.search.records import Work
from igl_dist.search.sampling import patch_lottery
from igl_dist.search.search import Search
from igl_dist.search.workspace import Workspace

MAX_TABULATED_SCALE = 7
MAX_TABULATED_WEIGHT = 1024
MAX_SUMS = 1 << 28

sweep_order = lru_cache(maxsize=1)(permutation)


def functions_of(config: Config) -> NodeFunctions:
    model = config.model
    return node_functions(model.scale, model.shift, model.max_weight, model.weight_step, model.parameter_bits)


def limbs_of(config: Config) -> int:
    return 1 if config.search.rounding == "int8" else WEIGHTED_LOSS_BITS // TABLE_BITS


def wave_members(workspace: Workspace, wave: int, size: int, trees: int, block: int = 1) -> NDArray[np.int64]:
    """The trees of a wave. The first sweep takes them in order, so those not yet grown are the last ones.

    Later sweeps shuffle whole blocks of trees.
    """
    sweep, place = divmod(wave, -(-trees // size))
    members = (place * size + np.arange(size)) % trees
    if not sweep:
        return members
    order = sweep_order(workspace.key(Stream.ORDER, sweep), trees // block)
    return order[members // block] * block + members % block


class ForestSearch(Search):
    kinds = ("sprout", "grow", "refine")
    plans_by_number = True

    @classmethod
    def check(cls, problem: Problem, config: Config) -> None:
        scale = config.model.scale
        if scale > MAX_TABULATED_SCALE:
            raise InputError(
                f"the tabulated evaluator serves model.scale up to {MAX_TABULATED_SCALE}, not {scale}; "
                "set search.evaluator to direct"
            )
        rewirings = min(config.search.rewirings, problem.channels.channels)
        wave = min(config.search.wave, config.model.trees)
        if wave * limbs_of(config) * (scale + 1) ** 3 * rewirings > MAX_SUMS:
            raise InputError("a wave's tables would exceed 1 GiB; lower search.wave or search.rewirings")
        if config.model.max_weight > MAX_TABULATED_WEIGHT:
            raise InputError(
                f"model.max_weight above {MAX_TABULATED_WEIGHT} could overflow the tabulated evaluator's "
                "16-bit sums; set search.evaluator to direct"
            )
        functions_of(config)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        config, backend, grid = workspace.config, workspace.backend, workspace.ranks.grid
        self._trees, self._ports = config.model.trees, 1 << config.model.depth
        self._wave = min(config.search.wave, self._trees)
        self._rewirings = min(config.search.rewirings, workspace.problem.channels.channels)
        self._functions = functions_of(config)
        self.waves_per_sweep = -(-self._trees // self._wave)

        self._lottery = patch_lottery(workspace.problem, config, workspace.lottery)
        # A wiring group draws from one patch, so its trees stay together where the sizes allow.
        aligned = len(self._lottery) > 1 and not (self._trees % WIRING_GROUP or self._wave % WIRING_GROUP)
        self._block = WIRING_GROUP if aligned else 1

        weights = backend.upload(initial_readout(workspace, self._trees))
        self.commit = backend.build(Commit, workspace.batch, self._wave, 1, workspace.min_gain)
        self.kernels = backend.build(
            Forest,
            workspace.controls,
            self.commit,
            self._functions,
            self._seedlings(),
            weights,
            self._lottery,
            share(self._wave, grid.candidate_shard, grid.candidate_shards),
            grid.size,
            self._rewirings,
            limbs_of(config),
            int(seed_size(config, [0, self._trees], self._trees).max()),
        )
        self._chosen_here = share(len(self.kernels.own), grid.sample_shard, grid.sample_shards)
        self.readout = ReadoutSearch(workspace, weights, self._wave)
        self.state = {"genes": self.kernels.genes, "readout": weights}
        self.tallies = (self.commit.tally, self.readout.commit.tally)

    def _seedlings(self) -> NDArray[np.int32]:
        """Trees that pass random channels up to a root that gives zero."""
        index = np.arange(self._trees * 2 * self._ports).reshape(self._trees, -1)
        tickets = below(self.workspace.key(Stream.TOPOLOGY), index, self._lottery.shape[1])
        genes = self._lottery[self._patches(np.arange(self._trees))[:, None], tickets]
        genes[:, : self._ports] = PASS_LEFT
        genes[:, :2] = ZERO
        return genes

    def _patches(self, trees: NDArray[np.int64]) -> NDArray[np.int64]:
        return trees // WIRING_GROUP % len(self._lottery)

    def steps(self, kind: Hashable) -> list[Step]:
        """A leaf may rewire either input. While trees grow, an inner node may swap its right subtree."""
        leaves = self._ports // 2
        inner = [Step(node, 1, self._rewirings if kind != "refine" else 0) for node in range(1, leaves)]
        ports = (0, 1) if self._rewirings and kind != "sprout" else (1,)
        return inner + [
            Step(node, port, self._rewirings) for node in range(leaves, 2 * leaves) for port in ports
        ]

    def _kind(self, wave: int) -> str:
        sweep, options = wave // self.waves_per_sweep, self.workspace.config.search
        if sweep >= options.grow_sweeps:
            return "refine"
        return "sprout" if options.quick_growth and not sweep else "grow"

    def plan(self, wave: int) -> Hashable:
        workspace, kernels = self.workspace, self.kernels
        members = wave_members(workspace, wave, self._wave, self._trees, self._block)
        grown = min(wave * self._wave, self._trees)
        kernels.members.host[:] = members
        kernels.patches.host[:] = self._patches(members[::WIRING_GROUP])
        size = int(seed_size(workspace.config, grown, self._trees))
        kernels.plan.set(workspace.key(Stream.WIRING, wave), grown, size)
        self.readout.plan(members)
        return self._kind(wave)

    def run_wave(self, kind: Hashable) -> None:
        workspace, kernels, stage = self.workspace, self.kernels, self.workspace.backend.stage
        options = workspace.config.search
        with stage("generate candidates"):
            if options.seeding == "confusion" and workspace.loss.scores > 2 and kind != "refine":
                kernels.draw_seeds(workspace.ranks.grid.rank)
                workspace.allreduce(kernels.seeds, "world")
            kernels.begin()
        with stage("chain evaluation"):
            kernels.tabulate_roots()
        for step in self.steps(kind):
            with stage("error accumulation"):
                kernels.tabulate(step)
                workspace.allreduce(kernels.sums(step), "samples")
            with stage("best candidate"):
                kernels.choose(step, self._chosen_here, partial(workspace.allreduce, axis="samples"))
        with stage("commit"):
            workspace.share_rows(kernels.trial, kernels.own)
            workspace.share_rows(self.commit.changes, kernels.own)
            kernels.outputs(2 * self._wave, self.commit.values)
            commit_jointly(workspace, self.commit, options.commit_rounds, tabulated=True)
            kernels.adopt()
            kernels.outputs(self._wave, self.readout.features)
        self.readout.run()

    def forward(self, pool: Pool) -> None:
        self.kernels.forward(pool)

    def refresh(self, pool: Pool) -> None:
        self.kernels.refresh(pool)

    def network(self, state: Mapping[str, NDArray[Any]]) -> Network:
        graph = forest_graph(state["genes"], self._functions, self.workspace.problem.channels.channels)
        return Network(graph, state["readout"].astype(np.int8), state["bias"])

    def count(self, work: Work, waves: range, samples: int) -> None:
        levels = self._functions.scale + 1
        for step in self.steps(self._kind(waves.start)):
            wirings, chain = min(step.rewirings + 1, SHORTLIST), step.node.bit_length()
            work.tabulated_evaluations += self._wave * samples * wirings * len(self._functions)
            work.searched_nodes += self._wave * len(waves)
            work.chain_nodes += self._wave * len(waves) * chain
            work.node_evaluations += self._wave * samples * levels * chain
            work.full_node_evaluations += self._wave * samples * levels * self._trees * (self._ports - 1)
