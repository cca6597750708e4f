"""`trellis.Graph` on batches as users hold them, and on bad input."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from elmark import trellis
from graph_reference import random_weights
from memory import peak_bytes

START, TRANSITIONS, NEVER = [0, 1], [[0, 2], [-1, 3]], -np.inf
LAYOUTS = {
    "batch first": lambda x: x,
    "time first": lambda x: np.ascontiguousarray(x.swapaxes(0, 1)).swapaxes(0, 1),
    "fortran": np.asfortranarray,
    "sliced": lambda x: np.pad(x, 1)[1:-1, 1:-1, 1:-1],
    "reversed": lambda x: x[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder()),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("count", "longest", "forbidden"), [(1, 9, 0), (3, 900, 0), (70, 40, 0.8)])
def test_a_padded_batch_equals_a_ragged_one(backend, layout, dtype, count, longest, forbidden):
    rng = np.random.default_rng(count)
    graph = trellis.Graph(*random_weights(rng, 6, forbidden=forbidden, n_columns=19))
    lengths = rng.integers(longest + 1, size=count)
    used = np.arange(longest) < lengths[:, None]
    scores = rng.normal(size=(count, longest, 19)).astype(dtype)
    scores[~used] = np.nan
    padded, ragged = LAYOUTS[layout](scores), scores[used]
    assert_array_equal(graph.log_partition(padded, lengths), graph.log_partition(ragged, lengths))
    for method, filler in ((graph.viterbi, -1), (graph.posteriors, 0), (graph.expected_counts, 0)):
        (*sums, frames), (*wanted_sums, wanted) = method(padded, lengths), method(ragged, lengths)
        assert_array_equal(frames[used], wanted)
        assert (frames[~used] == filler).all()
        for one, other in zip(sums, wanted_sums, strict=True):
            assert_array_equal(one, other)


@pytest.mark.parametrize("layout", ["batch first", "time first"])
def test_a_padded_batch_is_read_in_place(layout):
    graph, scores = trellis.Graph(START, TRANSITIONS), LAYOUTS[layout](np.zeros((50, 1000, 2)))
    peak = peak_bytes(lambda: graph.log_partition(scores, np.arange(50)))
    assert peak < scores.nbytes / 20


@pytest.mark.parametrize("dtype", [np.int8, np.float16, bool])
def test_other_types_of_scores(dtype):
    graph, scores = trellis.Graph(START, TRANSITIONS), np.eye(2)[[[0, 1, 1], [1, 0, 0]]]
    wanted = graph.log_partition(scores, [3, 2])
    assert_allclose(graph.log_partition(scores.astype(dtype), [3, 2]), wanted, rtol=1e-6)


@pytest.mark.parametrize("shape", [(0, 2), (0, 4, 2), (3, 0, 2)])
def test_empty_batches(shape):
    graph, scores = trellis.Graph(START, TRANSITIONS), np.zeros(shape)
    assert_array_equal(graph.log_partition(scores), np.zeros(shape[0] if len(shape) == 3 else 1))
    assert graph.viterbi(scores)[1].shape == shape[:-1]
    assert not graph.expected_counts(scores).transitions.any()


def test_a_graph_without_edges_has_paths_of_one_frame():
    graph = trellis.Graph(START, ([], [], []))
    assert_allclose(graph.log_partition(np.zeros((3, 2)), [1, 2]), [np.logaddexp(0, 1), NEVER])


@pytest.mark.parametrize("method", ["viterbi", "posteriors", "expected_counts"])
def test_a_sequence_without_a_path_is_named(method):
    graph = trellis.Graph([0, NEVER, NEVER], ([0, 1, 2], [1, 2, 2], [0, 0, 0]), [NEVER, NEVER, 0])
    scores, lengths = np.zeros((3, 5, 3)), [5, 2, 3]
    assert_allclose(graph.log_partition(scores, lengths), [0, NEVER, 0], atol=1e-12)
    with pytest.raises(ValueError, match=r"sequence 1 has no path.*its frame 1"):
        getattr(graph, method)(scores, lengths)


def test_a_graph_is_a_value():
    transitions, scores = np.array(TRANSITIONS, float), np.ones((4, 2), np.float32)
    graph = trellis.Graph(START, transitions)
    transitions[:] = 0
    wanted = trellis.Graph(START, TRANSITIONS).log_partition(scores)
    assert graph.log_partition(scores) == wanted
    assert pickle.loads(pickle.dumps(graph)).log_partition(scores) == wanted


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], np.zeros((0, 0))), "number of states"),
        (([START], TRANSITIONS), "start must be one-dimensional"),
        (([0, np.nan], TRANSITIONS), r"start\[1\] is nan"),
        ((START, [[0, np.inf], [0, 0]]), "transition from 0 to 1 is inf"),
        ((START, ([1], [0], [np.nan])), "transition from 1 to 0 is nan"),
        ((START, np.zeros((2, 3))), r"shape \(2, 2\)"),
        ((START, scipy.sparse.eye_array(2)), r"\(sources, targets, weights\)"),
        ((START, ([0, 2], [0, 1], [0, 0])), r"sources\[1\] is 2"),
        ((START, ([0, 1], [0, -1], [0, 0])), r"targets\[1\] is -1"),
        ((START, ([0, 1], [0, 1], [0])), "one value for each edge"),
        ((START, ([1, 0, 1], [0, 1, 0], [0, 0, 0])), "from 1 to 0 is listed more than once"),
        ((START, TRANSITIONS, [0]), r"end must have shape \(2,\)"),
        ((START, TRANSITIONS, [np.inf, 0]), r"end\[0\] is inf"),
        ((START, TRANSITIONS, None, [0]), r"columns must have shape \(2,\)"),
        ((START, TRANSITIONS, None, [0, -1]), r"columns\[1\] is -1"),
        ((START, TRANSITIONS, None, [0, 0.5]), "whole number"),
    ],
)
def test_bad_weights(arguments, message):
    with pytest.raises(ValueError, match=message):
        trellis.Graph(*arguments)


@pytest.mark.parametrize(
    ("scores", "lengths", "message"),
    [
        (np.zeros(2), None, "scores must have shape"),
        (np.zeros((4, 3)), None, "3 columns, but the graph reads 2"),
        (np.zeros((4, 2)), [1, 2], "lengths sum to 3"),
        (np.zeros((2, 4, 2)), [4], "1 lengths for 2 sequences"),
        (np.zeros((2, 4, 2)), [4, 5], r"lengths\[1\] is 5"),
        (np.zeros((2, 4, 2)), [-1, 4], r"lengths\[0\] is -1"),
        ([[[0, 0], [np.nan, 0]], [[0, 0], [0, np.inf]]], [1, 2], "sequence 1 at its frame 1 in"),
    ],
)
def test_bad_scores(scores, lengths, message):
    with pytest.raises(ValueError, match=message):
        trellis.Graph(START, TRANSITIONS).log_partition(scores, lengths)
