"""A general graph in training, and its reference forward pass."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from igl_dist.backends.base import Array, Backend
from igl_dist.backends.contracts.batch import Batch
from igl_dist.backends.contracts.pool import Pool
from igl_dist.model.graph import Graph
from igl_dist.model.layouts import level_starts


class CachedGraph(ABC):
    """`graph` must be sorted by level. A node keeps that level, so rewiring may only go to lower ones."""

    def __init__(self, backend: Backend, batch: Batch, graph: Graph, readout: NDArray[np.int32]) -> None:
        self.backend = backend
        self.batch = batch
        self.inputs, self.scale, self.shift = graph.inputs, graph.scale, graph.shift

        self.sources = backend.upload(graph.sources)
        self.parameters = backend.upload(graph.parameters.astype(np.int32))
        self.readout = backend.upload(readout)  # [features, scores]
        self.parameter_rows = backend.upload(graph.parameter_rows)
        self.outputs = backend.upload(graph.outputs)
        self.level_starts = backend.upload(level_starts(graph))

        self.signals = backend.zeros((graph.inputs + graph.nodes, batch.pitch), np.uint8)  # the cache
        self.losses = backend.zeros(batch.pitch, np.int32)  # of each sample, unweighted
        self.prepare()

    def prepare(self) -> None:  # noqa: B027
        """A backend's own set-up: scratch memory and compiled code."""

    @abstractmethod
    def fill_cache(self) -> None:
        """Set `signals` and `losses` for the whole batch."""

    @abstractmethod
    def score_pool(self, pool: Pool) -> None:
        """Add the scores to the pool's own, over its span. This may overwrite the cache."""

    @abstractmethod
    def copy_features(self, features: Array, target: Array) -> None:
        """Copy these features from the cache to the rows of `target`, over this rank's part of the batch."""
