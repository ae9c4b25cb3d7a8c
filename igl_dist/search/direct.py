"""Waves of the direct evaluator, on any graph: many chains are searched at once, and committed jointly."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.contracts.direct import DirectEvaluator, WaveShape
from igl_dist.backends.contracts.graph import CachedGraph
from igl_dist.backends.contracts.pool import Pool
from igl_dist.backends.contracts.speculation import ChainCommit
from igl_dist.config import Config
from igl_dist.errors import InputError
from igl_dist.model.chains import Chain, Chains
from igl_dist.model.hashing import Stream, below, permutation
from igl_dist.model.layouts import level_starts
from igl_dist.model.network import Network
from igl_dist.search.checks import check_score_range
from igl_dist.search.graph_start import planned_size, starting_graph
from igl_dist.search.moves import NO_SOURCE, Moves, bias_limits, candidates_of, largest_weight, rewirings_of
from igl_dist.search.node_order import NodeOrder
from igl_dist.search.problem import Problem
from igl_dist.search.readout import ReadoutSearch, initial_readout
from igl_dist.search.records import Work
from igl_dist.search.search import Search
from igl_dist.search.workspace import Workspace

MAX_NODES = 1 << 20
MAX_CACHE_BYTES = 1 << 35
# A wave has fewer chains than `search.wave` if together they could be longer than this.
MAX_WAVE_STEPS = 1 << 21
# Chains are compiled before training up to this many steps, and the rest when they are first searched.
STEPS_AHEAD = 1 << 17
# Rewiring gives some nodes many readers, so their chains outgrow the first ones by about this.
REWIRED_GROWTH = 8


class DirectSearch(Search):
    @classmethod
    def check(cls, problem: Problem, config: Config) -> None:
        channels = problem.channels.channels
        nodes, outputs = planned_size(config, channels)
        if nodes > MAX_NODES:
            raise InputError(f"the direct evaluator serves up to {MAX_NODES} nodes, not {nodes}")
        check_score_range(config, outputs)
        model = config.model
        if config.graph.start == "silent" and not largest_weight(model) * model.scale >> model.shift:
            raise InputError(
                f"model.shift {model.shift} turns a full input at the largest weight into 0, so no node can "
                "pass one on; lower it, or raise model.max_weight"
            )
        batch = min(max(config.search.batch, config.search.final_batch), 2 * config.search.pool)
        if (channels + nodes) * batch > MAX_CACHE_BYTES:
            raise InputError(
                f"the cache of {channels + nodes} signals x {batch} samples would exceed "
                f"{MAX_CACHE_BYTES >> 30} GiB; lower search.batch and search.final_batch"
            )

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        config, backend = workspace.config, workspace.backend
        self._start = start = starting_graph(config, workspace.problem.channels.channels, workspace.lottery)
        self._rewirings = rewirings_of(config)
        self._moves = Moves(config)
        self.chains = Chains(start)
        self._level_starts = level_starts(start)
        _, first_nodes, self._members = np.unique(start.parameter_rows, return_index=True, return_counts=True)
        self._levels = np.searchsorted(self._level_starts, first_nodes, side="right") - 1

        shape = self._wave_shape()
        self._order = NodeOrder(config, self._levels, shape.chains)
        self.waves_per_sweep = self._order.waves_per_sweep
        readout = initial_readout(workspace, len(start.outputs))
        self.graph = backend.build(CachedGraph, workspace.batch, start, readout)
        self.evaluator = backend.build(DirectEvaluator, self.graph, shape)
        self.commit = backend.build(ChainCommit, self.evaluator, workspace.min_gain)
        self._features = workspace.controls.reserve(min(shape.chains, len(start.outputs)))
        self.readout = ReadoutSearch(workspace, self.graph.readout, len(self._features.host))
        self.state = {
            "parameters": self.graph.parameters,
            "sources": self.graph.sources,
            "readout": self.graph.readout,
            "history": self.commit.history,
        }
        self.tallies = (self.commit.tally, self.readout.commit.tally)
        self._compile_and_tune()

    def _wave_shape(self) -> WaveShape:
        config, grid, start = self.workspace.config, self.workspace.ranks.grid, self._start
        longest, reached = start.nodes, len(start.outputs)
        if config.model.topology == "forest":
            longest, reached = config.model.depth, 1
        chains = min(
            config.search.wave, len(start.parameters), max(1, MAX_WAVE_STEPS // max(longest, reached))
        )
        # Neighbours in a wave have like chains, so dealing them out in turn balances the ranks.
        own = range(chains)[grid.candidate_shard :: grid.candidate_shards]
        limits = (largest_weight(config.model), *bias_limits(config.model))
        return WaveShape(chains, candidates_of(config), own, longest, reached, limits)

    def _compile_and_tune(self) -> None:
        config, size = self.workspace.config, self.evaluator.shape.chains
        compiled: list[Chain] = []
        steps = 0
        for row in permutation(0, len(self._levels)).tolist():
            if steps > STEPS_AHEAD and len(compiled) >= size:
                break
            compiled.append(self.chains[row])
            steps += len(compiled[-1].steps)
        self._load(0, compiled[:size])
        growth = REWIRED_GROWTH if self._rewires_nodes else 1
        slots, cached = np.max([(chain.slots, len(chain.cached)) for chain in compiled], axis=0).tolist()
        self.evaluator.tune(slots * growth, cached * growth, config.direct.mapping)

    @property
    def _rewires_nodes(self) -> bool:
        return bool(self._rewirings) and self.workspace.config.model.topology != "forest"

    def restored(self, wave: int) -> None:
        self.workspace.backend.clear(self.commit.effort)

    def plan(self, wave: int) -> Hashable:
        """Waits for the last wave only where this one depends on it: for its wiring, or for its gains."""
        backend = self.workspace.backend
        if self._rewirings:
            self.chains.rewire(backend.download(self.graph.sources))
        if self._order.adapts(wave):
            rows = self._order.by_merit(wave, backend.download(self.commit.history))
        else:
            rows = self._order.in_turn(wave)
        self._load(wave, [self.chains[row] for row in rows.tolist()])
        features = self._features.host
        features[:] = (wave * len(features) + np.arange(len(features))) % len(self._start.outputs)
        self.readout.plan(features)
        return "wave"

    def _load(self, wave: int, chains: Sequence[Chain]) -> None:
        key, sweep = self.workspace.key(Stream.CANDIDATES, wave), wave // self.waves_per_sweep
        self.evaluator.load(chains, self._moves.draw(key, sweep, self._new_sources(wave, chains)))

    def _new_sources(self, wave: int, chains: Sequence[Chain]) -> NDArray[np.int64]:
        """[chains, rewirings]: signals that each chain's first node could read instead."""
        if not self._rewirings:
            return np.zeros((len(chains), 0), np.int64)
        topology, lottery, inputs = (
            self.workspace.config.model.topology,
            self.workspace.lottery,
            self._start.inputs,
        )
        key = self.workspace.key(Stream.WIRING, wave)
        index = np.arange(len(chains) * self._rewirings).reshape(len(chains), -1)
        rows = np.array([[chain.row] for chain in chains])
        levels = self._levels[rows]
        # Layers stay layers. In a graph of the user's own, any lower level will do.
        first = inputs + self._level_starts[np.maximum(levels - 1, 0)] if topology == "layered" else 0
        lower = first + below(key, index, inputs + self._level_starts[levels] - first)
        sources = np.where(levels == 0, lottery[below(key, index, len(lottery))], lower)

        in_chains = np.zeros(inputs + self._start.nodes, bool)
        in_chains[inputs + np.concatenate([chain.nodes for chain in chains])] = True
        movable = (self._members[rows] == 1) & ((levels == 0) | self._rewires_nodes)
        return np.where(movable & ~in_chains[sources], sources, NO_SOURCE)

    def run_wave(self, kind: Hashable) -> None:
        workspace, stage = self.workspace, self.workspace.backend.stage
        with stage("reference forward"):
            self.graph.fill_cache()
        with stage("generate candidates"):
            self.evaluator.generate()
        with stage("chain evaluation"):
            self.evaluator.evaluate()  # Error accumulation is fused into it.
        workspace.allreduce(self.evaluator.changes, "world")
        with stage("best candidate"):
            self.commit.choose()
        with stage("commit"):
            for _ in range(workspace.config.search.commit_rounds):
                self.commit.try_in_order()
                workspace.allreduce(self.commit.marginals, "world")
                self.commit.accept()
                self.commit.undo_rejected()
            self.graph.copy_features(self._features.device, self.readout.features)
        self.readout.run()

    def forward(self, pool: Pool) -> None:
        self.graph.score_pool(pool)

    def network(self, state: Mapping[str, NDArray[Any]]) -> Network:
        parameters: NDArray[Any] = state["parameters"].astype(self._start.parameters.dtype)
        graph = replace(self._start, sources=state["sources"], parameters=parameters)
        return Network(graph, state["readout"].astype(np.int8), state["bias"])

    def count(self, work: Work, waves: range, samples: int) -> None:
        backend, shape = self.workspace.backend, self.evaluator.shape
        steps, sample_steps = backend.download(self.commit.effort).tolist()
        backend.clear(self.commit.effort)
        evaluations = shape.chains * shape.candidates * samples
        work.direct_evaluations += evaluations
        work.searched_nodes += shape.chains * len(waves)
        work.chain_nodes += steps
        work.node_evaluations += shape.candidates * sample_steps
        work.full_node_evaluations += evaluations * self._start.nodes
