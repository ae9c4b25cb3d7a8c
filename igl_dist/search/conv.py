"""Waves of shared trees: several are searched at once, each gene by gene from its root to its taps."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.contracts.commit import Commit
from igl_dist.backends.contracts.pool import Pool
from igl_dist.backends.contracts.shared_trees import STRIP, SharedTrees
from igl_dist.config import Config
from igl_dist.errors import InputError
from igl_dist.model.forest import forest_graph
from igl_dist.model.hashing import Stream
from igl_dist.model.network import Network
from igl_dist.model.sharing import Sharing
from igl_dist.search.checks import check_score_range
from igl_dist.search.commit import commit_jointly
from igl_dist.search.conv_choices import make_choices, seedlings
from igl_dist.search.forest import MAX_TABULATED_WEIGHT, functions_of, sweep_order
from igl_dist.search.problem import Problem, share
from igl_dist.search.readout import ReadoutSearch
from igl_dist.search.records import Work
from igl_dist.search.search import Search
from igl_dist.search.workspace import Workspace

MAX_SCALE = 7  # a level must fit half a byte, and a bit for each level one byte
MAX_CELLS = 64
MAX_FUNCTIONS = 8192
MAX_TREE_SCORE = (1 << 15) - 1
MAX_GROUPS = 256
MAX_FEATURE_BYTES = 1 << 34


def sharing_of(problem: Problem, config: Config) -> Sharing:
    if problem.image is None:
        raise InputError("model.topology conv needs images or signals; tables and text have no positions")
    _, height, width = problem.image
    return config.conv.sharing((problem.channels.channels // (height * width), height, width))


def members_of(config: Config) -> int:
    """The trees in a wave's readout search. It runs ahead, since a tree of zero weights can learn nothing."""
    return min(config.search.wave * (1 + config.conv.readout_ahead), config.model.trees)


class ConvSearch(Search):
    plans_by_number = True

    @classmethod
    def check(cls, problem: Problem, config: Config) -> None:
        sharing = sharing_of(problem, config)
        model, cells = config.model, sharing.cells
        if any(padding > side for padding, side in zip(sharing.padding, sharing.size, strict=True)):
            raise InputError(f"conv.padding {sharing.padding} is wider than the {sharing.size} image itself")
        if model.scale > MAX_SCALE:
            raise InputError(f"shared trees take model.scale up to {MAX_SCALE}, not {model.scale}")
        if model.max_weight > MAX_TABULATED_WEIGHT:
            raise InputError(
                f"model.max_weight above {MAX_TABULATED_WEIGHT} could overflow shared trees' sums"
            )
        if cells > MAX_CELLS:
            raise InputError(f"conv.grid gives {cells} cells; the limit is {MAX_CELLS}")
        if cells * model.max_readout * model.scale > MAX_TREE_SCORE:
            raise InputError(
                f"one tree's {cells} cells could overflow 16 bits; lower model.max_readout or conv.grid"
            )
        check_score_range(config, model.trees * cells)
        if not config.search.readout_rounds:
            raise InputError(
                "shared trees start with a readout of zero, so search.readout_rounds cannot be 0"
            )
        if members_of(config) * cells > MAX_GROUPS * config.conv.readout_group:
            raise InputError(
                f"a wave's readout would take over {MAX_GROUPS} groups; "
                "lower search.wave or conv.readout_ahead, or raise conv.readout_group"
            )
        batch = max(config.search.batch, config.search.final_batch)
        if 3 * members_of(config) * cells * min(batch, 2 * config.search.pool) > MAX_FEATURE_BYTES:
            raise InputError("a wave's features would exceed 16 GiB; lower search.wave or conv.readout_ahead")
        functions = len(functions_of(config))
        if functions > MAX_FUNCTIONS:
            raise InputError(
                f"a node has {functions} functions, and shared trees take up to {MAX_FUNCTIONS}; "
                "lower model.max_weight or raise model.weight_step"
            )

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        config, backend, grid = workspace.config, workspace.backend, workspace.ranks.grid
        self._sharing = sharing = sharing_of(workspace.problem, config)
        self._choices = make_choices(functions_of(config), sharing, config.conv.locality)
        self._trees, self._ports = config.model.trees, 1 << config.model.depth
        self._wave = min(config.search.wave, self._trees)
        self._members = members_of(config)
        self.waves_per_sweep = -(-self._trees // self._wave)

        functions, key = self._choices.functions, workspace.key(Stream.TOPOLOGY)
        weights = backend.zeros((self._trees * sharing.cells, workspace.loss.scores), np.int32)
        self.commit = backend.build(Commit, workspace.batch, self._wave, sharing.cells, workspace.min_gain)
        self.kernels = backend.build(
            SharedTrees,
            workspace.controls,
            self.commit,
            sharing,
            self._choices,
            seedlings(key, self._trees, config.model.depth, functions, sharing.taps),
            weights,
            share(self._wave, grid.candidate_shard, grid.candidate_shards),
            self._members,
        )
        # Pooled features are so alike that a joint commit takes only a few of their moves, however many it
        # is offered. So small groups of them take turns.
        rows, size = self._members * sharing.cells, config.conv.readout_group
        self._features = backend.zeros((rows, workspace.batch.pitch), np.uint8)
        self._groups = [slice(start, min(start + size, rows)) for start in range(0, rows, size)]
        self.readouts = [
            ReadoutSearch(workspace, weights, group.stop - group.start) for group in self._groups
        ]
        self.state = {"genes": self.kernels.genes, "readout": weights}
        self.tallies = (self.commit.tally, *(readout.commit.tally for readout in self.readouts))

    def steps(self) -> list[int]:
        """The genes in the order of their search: the inner nodes, then each leaf and its two taps."""
        leaves = range(self._ports // 2, self._ports)
        return [
            *range(1, leaves.start),
            *(gene for leaf in leaves for gene in (leaf, 2 * leaf, 2 * leaf + 1)),
        ]

    def plan(self, wave: int) -> Hashable:
        sweep, place = divmod(wave, self.waves_per_sweep)
        order = sweep_order(self.workspace.key(Stream.ORDER, sweep), self._trees)
        members = order[(place * self._wave + np.arange(self._members)) % self._trees]
        cells = self._sharing.cells
        self.kernels.members.host[:] = members
        self.kernels.plan.set(self.workspace.key(Stream.CANDIDATES, wave))
        rows = np.add.outer(members * cells, np.arange(cells)).ravel()
        for readout, group in zip(self.readouts, self._groups, strict=True):
            readout.plan(rows[group])
        return self.kinds[0]

    def run_wave(self, kind: Hashable) -> None:
        workspace, kernels, stage = self.workspace, self.kernels, self.workspace.backend.stage
        own, cells = kernels.own, self._sharing.cells
        with stage("reference forward"):
            kernels.begin()
            own_rows = self.commit.before[own.start * cells : own.stop * cells]
            kernels.features(kernels.originals[own.start : own.stop], own_rows, whole_batch=True)
        for gene in self.steps():
            with stage("generate candidates"):
                kernels.generate(gene)
            with stage("chain evaluation"):
                kernels.evaluate(gene)
                workspace.allreduce(kernels.losses, "samples")
            with stage("best candidate"):
                kernels.choose(gene)
        with stage("commit"):
            workspace.share_rows(kernels.trial, own)
            if len(own) < self._wave:
                kernels.features(kernels.originals, self.commit.before)
            kernels.features(kernels.trial, self.commit.after)
            commit_jointly(workspace, self.commit, workspace.config.search.commit_rounds)
            kernels.adopt()
        with stage("readout"):
            kernels.features(kernels.wave_genes[: self._members], self._features)
            for readout, group in zip(self.readouts, self._groups, strict=True):
                workspace.backend.copy(readout.features, self._features[group])
                readout.run()

    def forward(self, pool: Pool) -> None:
        self.kernels.forward(pool)

    def refresh(self, pool: Pool) -> None:
        self.kernels.refresh(pool)

    def network(self, state: Mapping[str, NDArray[Any]]) -> Network:
        graph = forest_graph(state["genes"], self._choices.functions, self._sharing.taps)
        return Network(graph, state["readout"].astype(np.int8), state["bias"], self._sharing)

    def count(self, work: Work, waves: range, samples: int) -> None:
        choices, sharing = self._choices, self._sharing
        functions = int(np.count_nonzero(np.diff(choices.function_edges)))
        taps = int(np.count_nonzero(np.diff(choices.strip_edges))) * min(sharing.patch[1], STRIP)
        runs = self._wave * samples * sharing.positions[0] * sharing.positions[1]
        levels = choices.functions.scale + 1
        for gene in self.steps():
            node, candidates = (gene, functions) if gene < self._ports else (gene // 2, taps)
            work.direct_evaluations += self._wave * samples * candidates
            work.searched_nodes += self._wave * len(waves)
            work.chain_nodes += self._wave * len(waves) * node.bit_length()
            # The chain above the gene runs once for each level, and all candidates share it.
            work.node_evaluations += runs * (candidates + levels * (gene.bit_length() - 1))
            work.full_node_evaluations += runs * candidates * self._trees * (self._ports - 1)
