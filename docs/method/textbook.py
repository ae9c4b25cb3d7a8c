"""Chain isolation in plain NumPy, one function a stage. Run it with `python docs/method/textbook.py`.

A *signal* is a numbered input channel or node, with one level from 0 to P for each sample.
The `textbook` preset makes the same commits under `search.wave=1` and `search.readout_rounds=0`, if its
batch holds every row.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from igl_dist.model.node import node_output

Integers = NDArray[np.integer]
Signals = dict[int, Integers]
Loss = Callable[[Integers], Integers]  # from scores [samples, classes] to each sample's loss


@dataclass
class Network:
    sources: dict[int, tuple[int, int]]  # the two signals that each node reads; a node follows its sources
    parameters: dict[int, Integers]  # each node's W1, W2 and B
    readout: dict[int, Integers]  # each output node's weight for each class
    lowest: tuple[int, int, int]  # the range of W1, W2 and B
    highest: tuple[int, int, int]
    scale: int  # P

    def run_node(self, node: int, parameters: Integers, signals: Signals) -> Integers:
        left, right = self.sources[node]
        return node_output(signals[left], signals[right], parameters[:2], parameters[2], self.scale, shift=0)


def reference_forward(network: Network, levels: Integers) -> Signals:
    """Stage 1. Run a batch of levels [samples, channels] through every node, and cache each signal."""
    cache = dict(enumerate(levels.T))
    for node in network.sources:
        cache[node] = network.run_node(node, network.parameters[node], cache)
    return cache


def generate_candidates(network: Network, node: int) -> list[Integers]:
    """Stage 2. Step each parameter down and up by one, within its range."""
    steps = [(-1, 0, 0), (1, 0, 0), (0, -1, 0), (0, 1, 0), (0, 0, -1), (0, 0, 1)]
    return [np.clip(network.parameters[node] + step, network.lowest, network.highest) for step in steps]


def evaluate_chain(network: Network, cache: Signals, node: int, candidate: Integers) -> Signals:
    """Stage 3. Recompute the node and what lies downstream of it. All else comes from the cache."""
    chain = {node: network.run_node(node, candidate, cache)}
    for reader, (left, right) in network.sources.items():
        if left in chain or right in chain:
            chain[reader] = network.run_node(reader, network.parameters[reader], cache | chain)
    return chain


def accumulate_errors(network: Network, signals: Signals, loss: Loss) -> int:
    """Stage 4. Read out each sample's scores, and sum the losses."""
    scores = np.sum([np.outer(signals[node], weights) for node, weights in network.readout.items()], axis=0)
    return int(loss(scores).sum())


def best_candidate(errors: list[int], reference_error: int) -> int | None:
    """Stage 5. The lowest error wins if it beats the reference. Ties go to the earlier candidate."""
    best = int(np.argmin(errors))
    return best if errors[best] < reference_error else None


def commit(network: Network, cache: Signals, node: int, candidate: Integers, chain: Signals) -> None:
    """Stage 6. Adopt the candidate, and refresh the cached signals that it changed."""
    network.parameters[node] = candidate
    cache.update(chain)


def train(network: Network, levels: Integers, loss: Loss, order: Iterable[int]) -> Iterator[int]:
    """Search the nodes in `order`, one a wave, and yield the error after each."""
    cache = reference_forward(network, levels)  # Only once: the batch stays, and commits keep this current.
    error = accumulate_errors(network, cache, loss)
    for node in order:
        candidates = generate_candidates(network, node)
        chains = [evaluate_chain(network, cache, node, candidate) for candidate in candidates]
        errors = [accumulate_errors(network, cache | chain, loss) for chain in chains]
        best = best_candidate(errors, error)
        if best is not None:
            commit(network, cache, node, candidates[best], chains[best])
            error = errors[best]
        yield error


def main() -> None:
    """Fit 16 trees of three nodes to synthetic data: the distance between two of four channels."""
    random = np.random.default_rng(0)
    channels, scale = 4, 3
    levels = random.integers(0, scale + 1, (200, channels))
    targets = 4 * np.abs(levels[:, 0] - levels[:, 1])

    network = Network({}, {}, {}, lowest=(-2, -2, -scale), highest=(2, 2, 3 * scale), scale=scale)
    for tree in range(16):
        left, right, root = range(channels + 3 * tree, channels + 3 * tree + 3)
        network.sources[left] = tuple(random.integers(channels, size=2))
        network.sources[right] = tuple(random.integers(channels, size=2))
        network.sources[root] = (left, right)
        network.readout[root] = np.array([1 if tree % 2 else -1])
    network.parameters = {node: random.integers(-1, 2, 3) for node in network.sources}

    def squared_error(scores: Integers) -> Integers:
        return np.square(scores[:, 0] - targets)

    sweep = list(reversed(network.sources))
    for wave, error in enumerate(train(network, levels, squared_error, order=2 * sweep)):
        if wave % 16 == 0:
            print(f"wave {wave}: loss {error}")


if __name__ == "__main__":
    main()
