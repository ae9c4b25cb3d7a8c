"""Unfolds part of a graph into trees, a level at a time, so that a large forest takes few steps."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Unfolded:
    """The places of all trees, tree by tree, and within one in pre-order: a node, its left, its right."""

    signals: Indices  # what stands at each place
    levels: Indices  # below the root
    is_node: NDArray[np.bool_]  # or else a leaf
    sizes: Indices  # the places of the subtree that starts here

    def nodes_bottom_up(self) -> Indices:
        """The places of the nodes in post-order, in which they can be computed."""
        places = np.flatnonzero(self.is_node)
        return places[np.argsort(places + self.sizes[places] - self.levels[places])]

    def children(self, places: Indices) -> Indices:
        """[places, 2]: where the left and right subtrees of these nodes start."""
        return np.stack([places + 1, places + 1 + self.sizes[places + 1]], axis=1)


def unfold(
    sources: NDArray[np.integer], roots: Indices, root_opens: NDArray[np.bool_], opens: NDArray[np.bool_]
) -> Unfolded:
    """One tree for each of `roots`. A signal with several readers is unfolded for each.

    Below a root, `opens` says for each signal whether it is a node or a leaf. The graph's nodes are its last
    signals.
    """
    inputs = len(opens) - len(sources)
    layers = [(roots, root_opens)]
    while layers[-1][1].any():
        signals, is_node = layers[-1]
        below = sources[signals[is_node] - inputs].ravel().astype(np.int64)
        layers.append((below, opens[below]))

    sizes = [np.ones(len(signals), np.int64) for signals, _ in layers]
    for level in reversed(range(len(layers) - 1)):
        sizes[level][layers[level][1]] += sizes[level + 1].reshape(-1, 2).sum(axis=1)

    total = int(sizes[0].sum())
    columns = np.empty((3, total), np.int64)
    trees = Unfolded(columns[0], columns[1], np.empty(total, np.bool_), columns[2])
    places = np.cumsum(sizes[0]) - sizes[0]
    for level, (signals, is_node) in enumerate(layers):
        trees.signals[places], trees.levels[places] = signals, level
        trees.is_node[places], trees.sizes[places] = is_node, sizes[level]
        if is_node.any():
            lefts = places[is_node] + 1
            places = np.stack([lefts, lefts + sizes[level + 1][::2]], axis=1).ravel()
    return trees
