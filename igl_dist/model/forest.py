"""A forest of full binary trees, each held as one row of *genes*.

Genes are in heap order: gene 1 is the root, and gene `i` reads genes `2i` and `2i + 1`. The first half of a
row names node functions, the second half the channels that the leaves read. Gene 0 is unused.
"""

import numpy as np
from numpy.typing import NDArray

from igl_dist.model.functions import NodeFunctions
from igl_dist.model.graph import Graph


def tree_signals(
    genes: NDArray[np.int32], functions: NodeFunctions, levels: NDArray[np.uint8]
) -> NDArray[np.uint8]:
    """[trees, genes, samples]: what each gene gives, from levels [channels, samples]."""
    ports, side = genes.shape[1] // 2, functions.scale + 1
    signals = np.zeros((*genes.shape, levels.shape[1]), np.uint8)
    signals[:, ports:] = levels[genes[:, ports:]]
    for node in range(ports - 1, 0, -1):
        # outputs[function, left, right], by a flat index, which NumPy follows much faster.
        rows = genes[:, node, None] * side + signals[:, 2 * node]
        signals[:, node] = functions.outputs.take(rows * side + signals[:, 2 * node + 1])
    return signals


def forest_graph(genes: NDArray[np.int32], functions: NodeFunctions, inputs: int) -> Graph:
    """The same forest as a general graph: tree after tree, each from its leaves to its root."""
    ports = genes.shape[1] // 2
    nodes = np.arange(ports - 1, 0, -1)
    signals = genes.copy()
    signals[:, nodes] = inputs + np.arange(len(genes) * len(nodes)).reshape(len(genes), -1)
    sources = np.stack([signals[:, 2 * nodes], signals[:, 2 * nodes + 1]], axis=-1).reshape(-1, 2)
    return Graph(
        inputs=inputs,
        scale=functions.scale,
        shift=functions.shift,
        sources=sources,
        parameter_rows=np.arange(len(sources), dtype=np.int32),
        parameters=functions.parameters[genes[:, nodes].ravel()],
        outputs=signals[:, 1].copy(),
    )
