"""Waves of the tabulated evaluator: many trees are searched at once, each from its root to its leaves."""

from collections.abc import Hashable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array, Backend
from igl_dist.config import Config
from igl_dist.families.forest.contract import SHORTLIST, WIRING_GROUP, Forest, Step, Tabulation
from igl_dist.families.forest.cuda.forest import CudaForest
from igl_dist.families.forest.reading import Reading
from igl_dist.families.forest.reference import ReferenceForest
from igl_dist.families.forest.traffic import forest_traffic
from igl_dist.families.trees.search import TreeSearch
from igl_dist.model.forest import forest_graph
from igl_dist.model.functions import PASS_LEFT, ZERO
from igl_dist.model.hashing import Stream, below, make_key
from igl_dist.search.dealing import dealer_on
from igl_dist.search.dealing.contract import Dealer
from igl_dist.search.layer import Arrays, Layer
from igl_dist.search.problem import Problem
from igl_dist.search.readout.search import ReadoutSearch, initial_readout, seed_size
from igl_dist.search.records import Work
from igl_dist.search.workspace import Workspace

PATCHES = 256
PATCH_TICKETS = 1024


def forest_on(backend: Backend) -> type[Forest]:
    if backend.name == "cpu":
        from igl_dist.families.forest.cpu.forest import CpuForest

        return CpuForest
    return CudaForest if backend.name == "cuda" else ReferenceForest


def patch_lottery(problem: Problem, config: Config, lottery: NDArray[np.int32]) -> NDArray[np.int32]:
    """[patches, tickets]: draws from the lottery within squares of the image, or the lottery as one patch."""
    side = config.search.patch
    if side is None or problem.image is None:
        return lottery[None]
    _, height, width = problem.image
    key, places = make_key(config.seed, Stream.WIRING), np.stack([lottery // width % height, lottery % width])
    centres = places[:, below(key, np.arange(PATCHES), len(lottery))]
    corners = np.clip(centres - side // 2, 0, np.maximum([[height - side], [width - side]], 0))
    patches = np.empty((PATCHES, PATCH_TICKETS), np.int32)
    for patch, corner in enumerate(corners.T):
        offsets = places - corner[:, None]
        inside = lottery[((offsets >= 0) & (offsets < side)).all(axis=0)]
        patches[patch] = inside[np.arange(PATCH_TICKETS) * len(inside) // PATCH_TICKETS]
    return patches


class ForestSearch(TreeSearch):
    kinds = ("sprout", "grow", "refine")
    lists_channels = True
    kernels: Forest

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, cells=1)
        config, backend = workspace.config, workspace.backend
        self._rewirings = min(config.search.rewirings, workspace.problem.channels.channels)
        self._lottery = patch_lottery(workspace.problem, config, workspace.lottery)
        # A wiring group draws from one patch, so its trees stay together where the sizes allow.
        aligned = len(self._lottery) > 1 and not (self.trees % WIRING_GROUP or self.wave % WIRING_GROUP)
        self._block = WIRING_GROUP if aligned else 1

        weights = backend.upload(initial_readout(workspace, self.trees))
        largest_seed = int(seed_size(config, [0, self.trees], self.trees).max())
        exact = config.search.rounding == "none"
        dealing = workspace.exchange.for_dealing(forest_traffic(workspace.problem, config))
        self.exchange = dealing or workspace.exchange
        seeds = backend.zeros((self.exchange.seats, self.wave), np.int64)
        self._dealer = self._open_dealer(seeds) if dealing else None
        searched = self._dealer.whole if self._dealer else workspace.batch
        self.kernels = forest_on(backend)(
            self.planting(self._seedlings(), weights, self.wave),
            Tabulation(self._lottery, self._rewirings, exact, largest_seed, seeds, searched),
        )
        self._readings: dict[Hashable, Reading] = {
            kind: Reading(self.kernels, self.steps(kind), dealing) for kind in self.kinds
        }
        self._hold_levels()
        winners = (self.kernels.trial, self.commit.changes)
        self._share_winners = self.exchange.joining_winners(winners, self.kernels.own)
        self.readout_search = ReadoutSearch(workspace, weights, self.wave)
        self.state = {"genes": self.kernels.genes, "readout": weights}
        self.tallies = (self.commit.tally, self.readout_search.commit.tally)

    def _open_dealer(self, seeds: Array) -> Dealer:
        workspace, options = self.workspace, self.workspace.config.search
        workspace.batch.keep_to_span()
        largest = min(max(options.batch, options.final_batch), workspace.pool_size)
        notes = seeds if self._seeds("grow") else workspace.backend.zeros((len(seeds), 0), np.int64)
        return dealer_on(workspace.backend)(
            workspace.batch, self.exchange, largest, self.functions.scale, notes
        )

    def _hold_levels(self) -> None:
        batch, readings = self.workspace.batch, self._readings.values()
        longest = max(len(reading.listed) for reading in readings)
        self._gathers_listed = batch.repays_listing(longest)
        batch.hold_levels(longest if self._gathers_listed else None)
        if self._dealer:
            self._dealer.whole.hold_levels(max(each.order.places.shape[1] for each in readings if each.order))

    def _members(self, wave: int) -> NDArray[np.int64]:
        """The first sweep takes the trees in order, so those not yet grown are the last ones."""
        (sweep, place), block = divmod(wave, self.waves_per_sweep), self._block
        members = (place * self.wave + np.arange(self.wave)) % self.trees
        if not sweep:
            return members
        return self.sweep_order(sweep, self.trees // block)[members // block] * block + members % block

    def _seedlings(self) -> NDArray[np.int32]:
        """Trees that pass random channels up to a root that gives zero."""
        index = np.arange(self.trees * 2 * self.ports).reshape(self.trees, -1)
        tickets = below(self.workspace.key(Stream.TOPOLOGY), index, self._lottery.shape[1])
        genes = self._lottery[self._patches(np.arange(self.trees))[:, None], tickets]
        genes[:, : self.ports] = PASS_LEFT
        genes[:, :2] = ZERO
        return genes

    def _patches(self, trees: NDArray[np.int64]) -> NDArray[np.int64]:
        return trees // WIRING_GROUP % len(self._lottery)

    def steps(self, kind: Hashable) -> list[Step]:
        """A leaf may rewire either input. While trees grow, an inner node may swap its right subtree."""
        leaves = self.ports // 2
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
        members = self._members(wave)
        grown = min(wave * self.wave, self.trees)
        kernels.members.host[:] = members
        kernels.patches.host[:] = self._patches(members[::WIRING_GROUP])
        size = int(seed_size(workspace.config, grown, self.trees))
        kernels.plan.set(workspace.key(Stream.WIRING, wave), grown, size)
        self.readout_search.plan(members)
        return self._kind(wave)

    def _seeds(self, kind: Hashable) -> bool:
        by_confusion = self.workspace.config.search.seeding == "confusion"
        return by_confusion and self.workspace.loss.scores > 2 and kind != "refine"

    def queue_wave(self, kind: Hashable) -> None:
        if not self._dealer:
            super().queue_wave(kind)
            return
        replay, order = self.workspace.backend.replay, self._readings[kind].order
        assert order
        replay(("draw", kind), partial(self.draw, kind))
        self._dealer.deal(order)
        replay(("wave", kind), partial(self.run_wave, kind))

    def draw(self, kind: Hashable) -> None:
        workspace, reading, dealer = self.workspace, self._readings[kind], self._dealer
        if dealer or self._gathers_listed:
            with workspace.backend.stage("generate candidates"):
                reading.list_channels()
        gathered = reading.listed if self._gathers_listed else None
        if dealer:
            dealer.draw(workspace.bias, gathered)
        else:
            workspace.draw_batch(gathered)
        if self._seeds(kind):
            with workspace.backend.stage("generate candidates"):
                self.kernels.draw_seeds(self.exchange.seat)
                if not dealer:  # Or else they travel with the batch.
                    self.exchange.share_seats(self.kernels.seeds)

    def run_wave(self, kind: Hashable) -> None:
        workspace, kernels, commit = self.workspace, self.kernels, self.commit
        options, exchange, stage = workspace.config.search, self.exchange, workspace.backend.stage
        sum_tables = exchange.scatter_tables if kernels.chooses_in_parts else exchange.sum_tables
        with stage("generate candidates"):
            if self._seeds(kind):
                kernels.plant_seeds()
            kernels.begin()
        with stage("chain evaluation"):
            kernels.tabulate_roots()
        for step in self.steps(kind):
            with stage("chain evaluation"):
                kernels.evaluate_chains(step)
            with stage("error accumulation"):
                kernels.accumulate_errors(step)
                sum_tables(kernels.sums(step))
            with stage("best candidate"):
                kernels.choose(step, exchange.own_choices(len(kernels.own)), exchange.share_choices)
        with stage("commit"):
            self._share_winners()
            kernels.features(kernels.wave_genes, commit.values)
            commit.run(exchange, options.commit_rounds, tabulated=True)
            kernels.adopt()
            kernels.features(kernels.trial, self.readout_search.features)
        self.readout_search.run()

    def layer(self, saved: Arrays) -> Layer:
        return Layer(
            forest_graph(saved["genes"], self.functions, self.workspace.problem.channels.channels),
            saved["readout"],
        )

    def count(self, work: Work, waves: range, samples: int) -> None:
        levels = self.functions.scale + 1
        for step in self.steps(self._kind(waves.start)):
            wirings, chain = min(step.rewirings + 1, SHORTLIST), step.node.bit_length()
            work.tabulated_evaluations += self.wave * samples * wirings * len(self.functions)
            work.searched_nodes += self.wave * len(waves)
            work.chain_nodes += self.wave * len(waves) * chain
            work.node_evaluations += self.wave * samples * levels * chain
            work.full_node_evaluations += self.wave * samples * levels * self.trees * (self.ports - 1)
