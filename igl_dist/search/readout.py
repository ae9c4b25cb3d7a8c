"""The search of the readout weights and biases, which ends every wave."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from igl_dist.backends.base import Array
from igl_dist.backends.contracts.commit import Commit
from igl_dist.backends.contracts.readout import BIAS_MOVES, Readout
from igl_dist.model.hashing import Stream, below
from igl_dist.search.commit import commit_jointly
from igl_dist.search.workspace import Workspace


def initial_readout(workspace: Workspace, features: int) -> NDArray[np.int32]:
    """Each feature starts out telling one class from another. With zero weights it could learn nothing."""
    scores, largest = workspace.loss.scores, workspace.config.model.max_readout
    index = np.arange(features)
    signs = 1 - 2 * (index // scores % 2)
    weights = np.zeros((features, scores), np.int32)
    if scores == 1:
        weights[:, 0] = signs * (1 + below(workspace.key(Stream.READOUT), index, largest))
        return weights
    rivals = (index + 1 + below(workspace.key(Stream.READOUT), index, scores - 1)) % scores
    weights[index, index % scores] = signs * min(2, largest)
    weights[index, rivals] = -signs * min(2, largest)
    return weights


class ReadoutSearch:
    """Before `run`, write the wave's features over this rank's part of the batch to `features`."""

    def __init__(self, workspace: Workspace, weights: Array, features: int) -> None:
        self._workspace = workspace
        backend, model = workspace.backend, workspace.config.model
        self.commit = backend.build(Commit, workspace.batch, features + BIAS_MOVES, 1, workspace.min_gain)
        self.features = self.commit.after[:features]
        self._kernels = backend.build(
            Readout, workspace.controls, self.commit, weights, workspace.bias, model.scale, model.max_readout
        )

    def plan(self, wave: int, rows: ArrayLike) -> None:
        """`rows` are the readout rows of the wave's features. Bias steps of +-2^k take turns."""
        self._kernels.rows.host[:] = rows
        scores, pairs = self._workspace.loss.scores, BIAS_MOVES // 2
        turns = wave * pairs + np.arange(pairs)
        steps = max(1, self._workspace.config.model.scale // 3) << (turns // scores % 4)
        if scores <= 2:
            steps = 1 << np.arange(pairs)
        moves = self._kernels.bias_moves.host
        moves[:pairs, 0] = moves[pairs:, 0] = turns % scores
        moves[:pairs, 1], moves[pairs:, 1] = steps, -steps

    def run(self) -> None:
        workspace = self._workspace
        with workspace.backend.stage("readout"):
            self._kernels.tabulate()
            workspace.allreduce(self._kernels.sums, "world")
            self._kernels.propose()
            commit_jointly(workspace, self.commit, workspace.config.search.readout_rounds)
            self._kernels.adopt()
