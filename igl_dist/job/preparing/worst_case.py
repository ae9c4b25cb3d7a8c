"""The most flash and RAM that a model can need once it is trained and pruned, known before training."""

from dataclasses import replace

from igl_dist.config import Config
from igl_dist.families import family_of
from igl_dist.model.encoders import Encoder
from igl_dist.model.encoders.image import ImageMeter
from igl_dist.model.encoders.table import TableMeter, TextColumn
from igl_dist.model.packed import constants, memory
from igl_dist.model.packed.decisions import DecisionLayout
from igl_dist.model.packed.network import BOTH, MAX_DEPTH, Layout
from igl_dist.model.packed.radix import RadixStream

BIAS_BYTES = 4


class WorstCase:
    """Each bound is for a `size`, a value of the family's `size_option`."""

    def __init__(self, config: Config, encoder: Encoder, scores: int) -> None:
        self._config, self._encoder, self._scores = config, encoder, scores
        self._family = family_of(config)
        # A hidden class's weights are taken off the others'.
        self._max_readout = config.model.max_readout * (2 if config.loss.strangers else 1)
        extent = self._family.extent(encoder, 1)
        self._sharing, self._stack = extent.sharing, extent.stack
        self._tables = constants.encoder_tables(encoder, shared=self._sharing is not None)
        columns = encoder.meter.columns if isinstance(encoder.meter, TableMeter) else ()
        self._columns = sorted((len(constants.column_record(column)) for column in columns), reverse=True)
        self._vocabularies = [len(column.keys) for column in columns if isinstance(column, TextColumn)]

    def flash(self, size: int) -> int:
        words = sum(constants.key_table_bytes(min(count, self._leaves(size))) for count in self._vocabularies)
        return self._network_flash(size) + self.encoder_flash(size) + words

    def ram(self, size: int) -> int:
        return memory.ram_bytes(self.layout(size), self._encoder.meter)

    def encoder_ram(self, size: int) -> int:
        """All but the saved values of a graph with fan-out."""
        return memory.ram_bytes(replace(self.layout(size), ring=0), self._encoder.meter)

    def encoder_flash(self, size: int) -> int:
        """All of its tables but the words. Of a table, a model keeps at most one column for each leaf."""
        if self._stack:
            return self._stack.flash + sum(map(len, constants.tables_below_stack(self._encoder).values()))
        sizes = {name: len(table) for name, table in self._tables.items() if not name.startswith("keys")}
        if self._columns:
            leaves = self._leaves(size)
            sizes["columns"] = sum(self._columns[:leaves])
            sizes["ramps"] = min(sizes["ramps"], -(-leaves * max(self._encoder.ramps) // 8))
        return sum(sizes.values())

    def _network_flash(self, size: int) -> int:
        """The shorter form is the one that is packed, so the size of either is a bound."""
        layout, extent = self.layout(size), self._family.extent(self._encoder, size)
        if not (trees := extent.decision_trees):
            return layout.size
        splits, largest_total = extent.nodes // trees // 2, self._max_readout // 2
        return DecisionLayout.largest(
            layout.inputs, self._scores, trees, splits, largest_total, BIAS_BYTES
        ).size

    def _leaves(self, size: int) -> int:
        return self.layout(size).streams["leaves"].count

    def layout(self, size: int) -> Layout:
        """A header none of whose fields a trained model's exceeds in size."""
        model, extent = self._config.model, self._family.extent(self._encoder, size)
        nodes, outputs, step = extent.nodes, extent.outputs, extent.weight_step
        trees, forks, ring, depth = outputs, nodes, 0, min(extent.depth or MAX_DEPTH, MAX_DEPTH)
        if extent.trees_if_split:  # At worst each node is a tree by itself, and is saved for good.
            trees, forks, ring = extent.trees_if_split, 2 * nodes + extent.trees_if_split, nodes
        if extent.decision_trees:  # Only a gate with a split is saved, and no later tree reads it.
            ring = nodes // extent.decision_trees // 2
        leaves, inputs = nodes + trees, self._encoder.channels
        if self._sharing:
            inputs = self._sharing.taps
        elif self._stack:
            inputs = self._stack.features
        elif not isinstance(self._encoder.meter, ImageMeter):
            inputs = min(inputs, leaves)

        steps = model.max_weight // step
        # A node that is not constant has its lowest sum below 3P, and its highest above 0.
        swing = -(-2 * steps * step * model.scale >> model.shift)
        cells = self._sharing.cells if self._sharing else 1
        # Of each lowest value, only the length of its varint matters here.
        streams = {
            "roles": RadixStream(trees, BOTH + 1 if ring else 1),
            "forks": RadixStream(forks, 2),
            "leaves": RadixStream(leaves, inputs + ring),
            "weights": RadixStream(nodes, 2 * steps + 1, -steps),
            "turns": RadixStream(nodes, steps + 1),
            "floors": RadixStream(nodes, max(swing, 1) + 3 * model.scale - 1, max(swing, 3 * model.scale)),
            "readout": RadixStream(
                outputs * cells * self._scores, 2 * self._max_readout + 1, self._max_readout
            ),
        }
        return Layout(
            inputs,
            model.scale,
            model.shift,
            self._scores,
            depth,
            ring,
            model.max_weight,
            BIAS_BYTES,
            self._sharing,
            streams,
            self._stack,
        )
