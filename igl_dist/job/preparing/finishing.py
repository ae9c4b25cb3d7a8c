"""What happens to a network between training and the model file."""

from bisect import bisect_left
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from igl_dist import inference
from igl_dist.model.channels import ChannelMap
from igl_dist.model.confidence import choose_threshold
from igl_dist.model.encoders import Encoder
from igl_dist.model.network import Network
from igl_dist.model.target import Target
from igl_dist.search.problem import Samples

CALIBRATION_ROWS = 4000
CALIBRATION_WORK = 1_000_000_000
TEMPERATURES = np.arange(8, 97) / 32


def compact(network: Network, encoder: Encoder) -> tuple[Network, Encoder]:
    """Drop the channels that `network` does not read. Images and grids keep theirs."""
    if network.sharing or network.stack or encoder.meter.kind == "image":
        return network, encoder
    graph = network.graph
    used = np.flatnonzero(np.bincount(graph.reads())[: graph.inputs]).tolist() or [0]
    return replace(network, graph=graph.on_inputs(used)), encoder.keep(used)


def calibrate(target: Target, network: Network, held: Samples, channels: ChannelMap, device: str) -> Target:
    """`target` with the temperature and the threshold that suit rows which `network` has not seen."""
    if not held.total:
        return target
    # A shared network is run at every position, so it gets fewer rows for the same work.
    work = 0 if network.decisions else held.total * network.work
    held = held.take(slice(None, None, min(-(-work // CALIBRATION_WORK), held.total // 100) or 1))
    scores = inference.scores(network, held.measurements, device, channels)
    target = target.model_copy(update={"unit": _likeliest_unit(scores, held, target.unit)})
    return target.model_copy(update={"threshold": choose_threshold(target.confidences(scores))})


def _likeliest_unit(scores: NDArray[np.int32], held: Samples, unit: float) -> float:
    """The logits per unit of score, near `unit`, under which the rows' classes are most likely."""
    classes, weights = held.targets, held.weights
    behind = scores.astype(np.float64) - scores.max(axis=1, keepdims=True)
    # Allow for one error more than was seen, or a small, flawless sample would ask for certainty.
    doubt = 1 / (len(classes) + 2)
    expected = (1 - doubt) * behind[np.arange(len(classes)), classes] + doubt * behind.mean(axis=1)

    shares = 1.0 if weights is None else weights / weights.max()

    @cache
    def loss(place: int) -> float:
        tried = unit * TEMPERATURES[place]
        return float(((np.log(np.exp(behind * tried).sum(axis=1)) - expected * tried) * shares).sum())

    # The loss is convex, so its lowest point is the first from which it rises.
    best = bisect_left(range(len(TEMPERATURES) - 1), True, key=lambda place: loss(place + 1) >= loss(place))
    return float(unit * TEMPERATURES[best])
