"""Chains: the nodes that must be recomputed when one row of parameters changes, as small programs."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from igl_dist.model.graph import Graph

# Columns of `Chain.steps` and of `Chain.outputs`.
LEFT, RIGHT, SLOT, NODE = range(4)
OUTPUT_SLOT, OUTPUT_SIGNAL, OUTPUT_FEATURE = range(3)
# Steps kept for later waves, about 70 MB. A deep graph's chains together grow with the square of its size.
MAX_CACHED_STEPS = 1 << 22


@dataclass(frozen=True, eq=False)
class Chain:
    """Recomputes some nodes, in topological order, in a few reusable *slots*.

    An operand of 0 or more is a slot; `~operand` is otherwise a place in `cached`. Before the first step,
    slots 0 and 1 hold the inputs of the row's first node, as the candidate wires them. A step may write to a
    slot that it reads. The slots of `outputs` keep their values to the end.
    """

    row: int
    first_node: int  # of those that have this row
    steps: NDArray[np.int32]  # [nodes, 4]: left operand, right operand, slot written, node
    cached: NDArray[np.int32]  # the signals read from the reference forward pass
    outputs: NDArray[np.int32]  # [outputs reached, 3]: slot, signal, feature
    slots: int

    @property
    def nodes(self) -> NDArray[np.int32]:
        return self.steps[:, NODE]


class Chains:
    """A graph's chains. Each is compiled once, and again only after a rewiring that touches it."""

    def __init__(self, graph: Graph) -> None:
        self._inputs = graph.inputs
        self._rows: list[int] = graph.parameter_rows.tolist()
        self._wiring = graph.sources.copy()
        # The same in lists, which plain Python walks several times as fast.
        self._sources: list[list[int]] = graph.sources.tolist()
        self._readers: list[list[int]] = [[] for _ in range(graph.inputs + graph.nodes)]
        self._members: list[list[int]] = [[] for _ in graph.parameters]
        for node, row in enumerate(self._rows):
            self._members[row].append(node)
            for source in self._sources[node]:
                self._readers[source].append(node)
        self._features: dict[int, list[int]] = {}
        for feature, signal in enumerate(graph.outputs.tolist()):
            self._features.setdefault(signal, []).append(feature)
        self._compiled: dict[int, Chain] = {}
        self._cached_steps = 0

    def __getitem__(self, row: int) -> Chain:
        if row not in self._compiled:
            chain = self.compile(row, self._downstream(self._members[row]))
            while self._compiled and self._cached_steps + len(chain.steps) > MAX_CACHED_STEPS:
                self._forget(next(iter(self._compiled)))
            self._compiled[row] = chain
            self._cached_steps += len(chain.steps)
        return self._compiled[row]

    def rewire(self, sources: NDArray[np.int32]) -> None:
        """Follow the graph to this wiring."""
        moved = np.argwhere(sources != self._wiring).tolist()
        touched = []
        for node, port in moved:
            old, new = self._sources[node][port], int(sources[node, port])
            self._readers[old].remove(node)
            self._readers[new].append(node)
            self._sources[node][port] = self._wiring[node, port] = new
            touched += [node, old - self._inputs]
        for node in self._upstream(node for node in touched if node >= 0):
            self._forget(self._rows[node])

    def compile(self, row: int, nodes: Iterable[int]) -> Chain:
        """The program that recomputes `nodes`, which must hold all that `row` affects."""
        order = sorted(nodes)
        last_reader = {source: node for node in order for source in self._sources[node]}
        first = self._members[row][0]
        # Where the first node's own inputs are recomputed too, it reads them like any other node.
        rewirable = order[0] == first
        slot_of: dict[int, int] = {}
        cached: dict[int, int] = {}
        free: list[int] = []
        steps: list[tuple[int, ...]] = []
        outputs, slots = [], 2
        for node in order:
            sources, signal = self._sources[node], self._inputs + node
            if rewirable and node == first:
                operands = [0, 1]
            else:
                operands = [
                    slot_of[source] if source in slot_of else ~cached.setdefault(source, len(cached))
                    for source in sources
                ]
            if not steps:
                free += [1, 0]
            for source in sources:
                if last_reader[source] == node and source in slot_of and source not in self._features:
                    free.append(slot_of.pop(source))
            if not free:
                free.append(slots)
                slots += 1
            slot = free[-1]
            if signal in last_reader or signal in self._features:
                slot_of[signal] = free.pop()
            steps.append((*operands, slot, node))
            outputs += [(slot, signal, feature) for feature in self._features.get(signal, ())]
        return Chain(
            row,
            first,
            np.array(steps, np.int32),
            np.array(list(cached), np.int32),
            np.array(outputs, np.int32).reshape(-1, 3),
            slots,
        )

    def _forget(self, row: int) -> None:
        if row in self._compiled:
            self._cached_steps -= len(self._compiled.pop(row).steps)

    def _downstream(self, nodes: Iterable[int]) -> set[int]:
        reached = frontier = set(nodes)
        while frontier:
            frontier = {
                reader for node in frontier for reader in self._readers[self._inputs + node]
            } - reached
            reached |= frontier
        return reached

    def _upstream(self, nodes: Iterable[int]) -> set[int]:
        reached = frontier = set(nodes)
        while frontier:
            signals = (source for node in frontier for source in self._sources[node])
            frontier = {signal - self._inputs for signal in signals if signal >= self._inputs} - reached
            reached |= frontier
        return reached
