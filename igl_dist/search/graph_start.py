"""The untrained graph that a config asks for."""

import numpy as np
from numpy.typing import NDArray

from igl_dist.config import Config
from igl_dist.errors import InputError
from igl_dist.model.description import Description, parse_description, read_description
from igl_dist.model.graph import Graph
from igl_dist.model.hashing import Stream, below, make_key
from igl_dist.model.layouts import forest_sources, layered_sources, sort_by_level
from igl_dist.search.moves import largest_weight, random_parameters


def described_graph(config: Config, channels: int) -> Description:
    options, model = config.graph, config.model
    if bool(options.file) == bool(options.nodes):
        raise InputError("model.topology graph needs either graph.file or graph.nodes")
    if options.file and options.outputs:
        raise InputError("graph.outputs goes with graph.nodes; list the outputs in the graph file")
    nodes, outputs = read_description(options.file) if options.file else (options.nodes, options.outputs)
    return parse_description(
        nodes, outputs, channels=channels, max_weight=model.max_weight, bits=model.parameter_bits
    )


def planned_size(config: Config, channels: int) -> tuple[int, int]:
    """Nodes and outputs."""
    model = config.model
    if model.topology == "graph":
        description = described_graph(config, channels)
        return len(description.sources), len(description.outputs)
    if model.topology == "forest":
        return model.trees * ((1 << model.depth) - 1), model.trees
    width = config.graph.width or model.trees
    return width * config.graph.layers, width


def starting_graph(config: Config, channels: int, lottery: NDArray[np.int32]) -> Graph:
    """Sorted by level. `lottery` holds the channels that a generated graph may read."""
    model = config.model
    layout = (
        described_graph(config, channels)
        if model.topology == "graph"
        else _generate(config, channels, lottery)
    )
    parameters = _starting_parameters(config, channels, layout)
    for row, given in layout.given.items():
        parameters[row] = given
    narrow = parameters.astype(np.int8) if model.parameter_bits == 8 else parameters.astype(np.int16)
    return sort_by_level(
        Graph(
            channels, model.scale, model.shift, layout.sources, layout.parameter_rows, narrow, layout.outputs
        )
    )


def _generate(config: Config, channels: int, lottery: NDArray[np.int32]) -> Description:
    nodes, outputs = planned_size(config, channels)
    forest = config.model.topology == "forest"
    ports = np.arange(outputs << config.model.depth if forest else 2 * outputs).reshape(-1, 2)
    leaves = lottery[below(make_key(config.seed, Stream.TOPOLOGY), ports, len(lottery))]
    if forest:
        sources = forest_sources(channels, leaves, outputs)
    else:
        sources = layered_sources(channels, leaves, config.graph.layers, config.seed)
    every = np.arange(nodes, dtype=np.int32)
    return Description(sources, every, channels + every[-outputs:], given={})


def _starting_parameters(config: Config, channels: int, layout: Description) -> NDArray[np.int64]:
    model, rows = config.model, int(layout.parameter_rows.max()) + 1
    if config.graph.start == "random":
        return random_parameters(model, make_key(config.seed, Stream.TOPOLOGY, 0, 0), np.arange(rows))
    read = layout.sources[layout.sources >= channels] - channels
    unity = -(-(1 << model.shift) // model.weight_step) * model.weight_step
    parameters = np.zeros((rows, 3), np.int64)
    parameters[layout.parameter_rows[read], 0] = min(unity, largest_weight(model))
    return parameters
