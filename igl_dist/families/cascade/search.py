"""Waves of cascades. The first sweep grows one a wave, level by level; later ones move its tips again."""

from collections.abc import Callable, Hashable

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array, Backend
from igl_dist.families.cascade.contract import FIRST_BIN, HIGHEST, INPUT, Cascades
from igl_dist.families.cascade.cuda.cascades import CudaCascades
from igl_dist.families.cascade.inputs import InputMap
from igl_dist.families.cascade.moves import MOVES, make_moves
from igl_dist.families.cascade.options import CascadeOptions
from igl_dist.families.cascade.reference import ReferenceCascades
from igl_dist.families.cascade.wiring import wire
from igl_dist.model.hashing import Stream, draw
from igl_dist.search.layer import Arrays, Layer, LayerSearch
from igl_dist.search.pool.contract import Pool
from igl_dist.search.records import Work
from igl_dist.search.workspace import Workspace


def cascades_on(backend: Backend) -> type[Cascades]:
    if backend.name == "cpu":
        from igl_dist.families.cascade.cpu.cascades import CpuCascades

        return CpuCascades
    return CudaCascades if backend.name == "cuda" else ReferenceCascades


def compact_bins(inputs: InputMap, options: CascadeOptions) -> int:
    """The most rows that a gate's sums take: the total, and each slot's bins but its lowest."""
    return 1 + int(np.sort(np.minimum(inputs.highest, options.bins - 1))[-options.inputs :].sum())


class CascadeSearch(LayerSearch):
    plans_by_number = True

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        config, inputs = workspace.config, workspace.problem.channels
        assert isinstance(inputs, InputMap)
        self._inputs, self._options = inputs, config.table(CascadeOptions)
        self._tickets = np.bincount(workspace.lottery, minlength=inputs.channels)
        self.waves_per_sweep = self.count_of_cascades = config.model.trees
        self.kept_by_loss = workspace.problem.scores == 2
        self.kinds = ("grow", "refine")[: config.stop.sweeps]
        self.kernels = kernels = cascades_on(workspace.backend)(
            workspace.batch, self._options, make_moves(config, workspace.loss, workspace.weighing.typical),
            count=config.model.trees,
            slots=min(inputs.channels, self._options.inputs),
            bins=compact_bins(inputs, self._options),
            largest_value=config.model.max_readout // 2,  # A readout weight is the difference of two.
            min_gain=workspace.min_gain,
        )  # fmt: skip
        self.state = {"gates": kernels.gates, "values": kernels.values, "starts": kernels.starts}
        self.tallies = (kernels.tally,)

    def _set_slots(self, kernels: Cascades, inputs: NDArray[np.int64]) -> None:
        slots, highest = kernels.slots.host, self._inputs.highest[inputs]
        bins = np.minimum(highest, self._options.bins - 1)
        slots[:, INPUT], slots[:, HIGHEST], slots[:, FIRST_BIN] = inputs, highest, 1 + bins.cumsum() - bins
        kernels.row_slots.host[1:] = len(slots) - 1  # Spare rows lie past that slot's last bin.
        kernels.row_slots.host[1 : 1 + bins.sum()] = np.repeat(np.arange(len(slots)), bins)

    def _plan_cascade(self, kernels: Cascades, number: int, cascade: int, grown: int) -> None:
        key, slots = self.workspace.key, len(kernels.slots.host)
        kernels.plan.set(key(Stream.CANDIDATES, number), cascade, grown)
        if slots < len(self._tickets):
            luck = draw(key(Stream.WIRING, number), np.arange(len(self._tickets))) // self._tickets
            self._set_slots(kernels, np.sort(np.argsort(luck, kind="stable")[:slots]))
        elif not kernels.slots.host[0, FIRST_BIN]:  # With room for all inputs, once is enough.
            self._set_slots(kernels, np.arange(slots))

    def plan(self, wave: int) -> Hashable:
        count = self.count_of_cascades
        self._plan_cascade(self.kernels, wave, wave % count, min(wave, count))
        return "grow" if wave < count else "refine"

    def run_wave(self, kind: Hashable) -> None:
        self._search(self.kernels, kind, self.workspace.exchange.sum_changes)

    def _search(self, kernels: Cascades, kind: Hashable, add_up: Callable[[Array], None]) -> None:
        """`add_up` sums an array over the ranks that have the other samples."""
        stage = self.workspace.backend.stage
        with stage("chain evaluation"):
            kernels.evaluate_moves()
        if kind == "grow":
            self._grow(kernels, add_up)
        else:
            with stage("reference forward"):
                kernels.find_tips()
        with stage("readout"):
            kernels.tabulate_tips()
            add_up(kernels.used(kernels.tip_sums))
        with stage("commit"):
            kernels.measure_steps()
            add_up(kernels.used(kernels.changes))
            kernels.adopt()

    def _grow(self, kernels: Cascades, add_up: Callable[[Array], None]) -> None:
        stage = self.workspace.backend.stage
        with stage("reference forward"):
            kernels.plant()
            kernels.descend(0)
        for level in range(self._options.levels):
            if not kernels.may_be_open(level):
                break
            with stage("generate candidates"):
                if self.workspace.loss.scores > 2:
                    add_up(kernels.used(kernels.masses, level))
                kernels.draw_candidates(level)
            with stage("error accumulation"):
                kernels.accumulate_errors(level)
                add_up(kernels.sums(level))
            with stage("best candidate"):
                kernels.choose(level)
            with stage("reference forward"):
                kernels.descend(level + 1)

    def forward(self, pool: Pool) -> None:
        self.kernels.forward(pool)

    def refresh(self, pool: Pool) -> None:
        self.kernels.refresh(pool)

    def save(self) -> Arrays:
        """Just the gates that there are; far more have room."""
        download, kernels = self.workspace.backend.download, self.kernels
        starts = download(kernels.starts)
        grown = {name: download(self.state[name][: starts.max()]) for name in ("gates", "values")}
        return grown | {"starts": starts}

    def load(self, saved: Arrays) -> None:
        for name, array in self.state.items():
            if len(saved[name]):
                self.workspace.backend.write(array[: len(saved[name])], saved[name])
        self.workspace.backend.clear(self.kernels.effort)

    def layer(self, saved: Arrays) -> Layer:
        return wire(saved["gates"], saved["values"], saved["starts"], self._inputs)

    def _effort(self, waves: range) -> tuple[int, int, int]:
        """The gates searched since the last call, their depths, and the cascades on each batch."""
        searched, depths = self.workspace.backend.download(self.kernels.effort).tolist()
        self.workspace.backend.clear(self.kernels.effort)
        return searched, depths, 1

    def count(self, work: Work, waves: range, samples: int) -> None:
        """Only what every sample is sure to go through is counted: the moves at its tip."""
        searched, depths, cascades = self._effort(waves)
        evaluations = (
            cascades * samples * (self.workspace.loss.scores - self.kernels.first_score) * len(MOVES)
        )
        work.searched_nodes += searched
        work.chain_nodes += depths
        work.tabulated_evaluations += evaluations
        work.node_evaluations += evaluations
        work.full_node_evaluations += evaluations * self.count_of_cascades
