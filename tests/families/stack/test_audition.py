"""What is concluded from a stack's judges."""

import numpy as np
import pytest

from igl_dist.families.stack.audition import is_harmless, most_read
from igl_dist.model.graph import Graph
from igl_dist.model.network import Network
from tests.families.stack.stacks import random_stack

BOTH, LEFT, RIGHT, NEITHER = (2, 2, 0), (4, 0, 0), (0, 4, 0), (1, 1, -9)


def test_only_reads_that_can_change_a_score_keep_a_tree():
    stack = random_stack("colour")[0]
    first_features = np.searchsorted(stack.tree_of(), np.arange(stack.trees)).astype(np.int32)
    sources = first_features[[[1, 7], [3, 0], [0, 8], [0, 2], [2, 0]]]
    rows, parameters = np.arange(5, dtype=np.int32), np.array([BOTH, LEFT, RIGHT, NEITHER, BOTH], np.int8)
    graph = Graph(stack.features, stack.scale, 2, sources, rows, parameters, stack.features + rows)
    judges = Network(graph, np.array([[1, -1]] * 4 + [[0, 0]], np.int8), np.zeros(2, np.int32))
    assert np.flatnonzero(most_read(judges, stack, 4)).tolist() == [1, 3, 7, 8]


@pytest.mark.parametrize(
    ("classes", "harmless"),
    [
        pytest.param([(400, 50, 50)] * 10, True, id="alike"),
        pytest.param([(400, 20, 90)] * 10, True, id="better mirrored"),
        pytest.param([(4000, 500, 400)] * 10, True, id="a slight loss among many probes"),
        pytest.param([(8, 3, 0), (8, 1, 1)], True, id="too few probes to tell"),
        pytest.param([(400, 90, 30)] * 10, False, id="a loss in every class"),
        pytest.param([(4, 3, 0)] * 50, False, id="many small classes"),
        pytest.param([(40, 38, 0)] * 2 + [(40, 3, 3)] * 98, False, id="left and right among many classes"),
    ],
)
def test_mirroring_is_refused_for_a_loss_that_is_both_certain_and_large(classes, harmless):
    assert is_harmless(np.array(classes).T) is harmless
