import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from igl_dist.model.forest import forest_graph, tree_signals
from igl_dist.model.functions import PASS_LEFT, ZERO, node_functions
from igl_dist.model.hashing import Stream, below, draw, make_key
from igl_dist.model.node import activation, node_output


@given(st.integers(1, 255), st.integers(-2000, 2000))
def test_the_activation_follows_its_table(scale, total):
    pieces = [(0, 0), (scale, total), (2 * scale, 2 * scale - total), (3 * scale, total - 2 * scale)]
    assert activation(total, scale) == next((value for end, value in pieces if total <= end), scale)


@pytest.mark.parametrize("scale", [1, 3, 7, 255])
def test_one_node_reaches_all_sixteen_gates(scale):
    left, right = np.array([[0, 0, 1, 1], [0, 1, 0, 1]]) * scale
    gates = {
        tuple(node_output(left, right, weights, bias * scale, scale, shift=0).tolist())
        for weights in itertools.product(range(-2, 3), repeat=2)
        for bias in range(-1, 4)
    }
    assert gates >= set(itertools.product((0, scale), repeat=4))
    assert node_output(left, right, (1, 1), 0, scale, shift=0).tolist() == [0, scale, scale, 0]


@pytest.mark.parametrize(("scale", "count"), [(1, 16), (3, 944), (7, 2606)])
def test_node_functions_are_distinct_and_match_their_parameters(scale, count):
    functions, levels = node_functions(scale, 2, 8, 2, 8), np.arange(scale + 1)
    assert len({table.tobytes() for table in functions.outputs}) == len(functions) == count
    rows = functions.parameters[:, None, None]
    outputs = node_output(levels[:, None], levels, rows[..., :2], rows[..., 2], scale, 2)
    np.testing.assert_array_equal(outputs, functions.outputs)
    assert not functions.outputs[ZERO].any()
    assert (functions.outputs[PASS_LEFT] == levels[:, None]).all()


@given(st.integers(0, 2**32), st.integers(1, 5), st.sampled_from([1, 3, 7]))
def test_a_forest_computes_what_its_graph_does(seed, depth, scale):
    random, functions = np.random.default_rng(seed), node_functions(scale, 2, 8, 2, 8)
    genes = np.hstack([random.integers(0, top, (4, 1 << depth), np.int32) for top in (len(functions), 6)])
    levels = random.integers(0, scale + 1, (6, 50), np.uint8)
    graph = forest_graph(genes, functions, 6)
    np.testing.assert_array_equal(
        graph.forward(levels)[graph.outputs], tree_signals(genes, functions, levels)[:, 1]
    )


def test_draws_are_even_and_differ_by_key():
    keys = {
        make_key(seed, stream, wave) for seed in (0, 1, 1 << 32) for stream in Stream for wave in range(50)
    }
    assert len(keys) == 3 * len(Stream) * 50
    assert np.ptp(np.bincount(below(min(keys), np.arange(70000), 7))) < 500
    assert (draw(1, np.arange(1000)) != draw(2, np.arange(1000))).all()
