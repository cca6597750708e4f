"""The segments under way cross the boundaries of blocks, so memory does not grow with T."""

import subprocess
import sys

import numpy as np
import pytest
from semi_markov import FAMILIES, Chain, random_chain, three_regimes

from elmark import hmm
from elmark._core.engine import Engine
from elmark._core.parameters import Emissions
from elmark._core.sequences import Sequences
from elmark._data import stored
from elmark._data.blocks import Blocks
from elmark.hmm.inference._blocks import BlockEngine

families = pytest.mark.parametrize("family", FAMILIES)


@pytest.fixture
def block_bytes(monkeypatch):
    return lambda count: monkeypatch.setattr(stored, "BLOCK_BYTES", count)


def assert_same_in_blocks(engine, loglik, lengths=None):
    whole, cut, in_blocks = Sequences(loglik, lengths), Blocks(loglik, lengths), BlockEngine(engine)
    assert len(cut.parts(0, may_cut=True)[0]) > 2
    np.testing.assert_allclose(in_blocks.score_sequences(cut), engine.score_sequences(whole), 1e-12)
    for name in ("posteriors", "filter", "viterbi", "map_path"):
        found, expected = getattr(in_blocks, name)(cut), getattr(engine, name)(whole)
        assert found[0] == pytest.approx(expected[0], rel=1e-12)
        np.testing.assert_allclose(found[1], expected[1], atol=1e-11)
    found, expected = in_blocks.expected_counts(cut), engine.expected_counts(whole)
    for name in ("start", "transitions", "durations"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), 1e-10, 1e-10)


@families
@pytest.mark.parametrize("limit", [0, 9])
@pytest.mark.parametrize("size", [1, 900])
def test_blocks_of_any_size(block_bytes, family, limit, size):
    block_bytes(size)
    rng = np.random.default_rng(0)
    loglik = rng.normal(0, 1.5, (150, 3))
    loglik[[7, 8, 60], [0, 1, 2]] = -np.inf
    loglik[[20, 90, 91], [1, 0, 0]] = -1e30
    chain = random_chain(rng, family, scale=8, limit=limit)
    assert_same_in_blocks(chain.engine(151), loglik, [130, 0, 20])


@families
def test_a_state_that_is_never_left(block_bytes, family):
    block_bytes(200)
    rng = np.random.default_rng(1)
    jumps = np.array([[0, 0.7, 0.3], [0, 0, 1], [0, 0, 1]])
    chain = random_chain(rng, family, scale=12)._replace(jumps=jumps)
    assert_same_in_blocks(chain.engine(81), rng.normal(size=(80, 3)))


def test_a_segment_that_outgrows_the_messages_and_the_counts(block_bytes):
    block_bytes(50_000)
    rng, states = np.random.default_rng(2), np.repeat([0, 1, 0], [300, 9000, 700])
    loglik = rng.normal(size=(10_000, 2)) - 3 * (states[:, None] != np.arange(2))
    chain = Chain(np.full(2, 0.5), 1 - np.eye(2), "poisson", np.array([[400.0], [9000]]))
    whole = chain.engine(10_001).expected_counts(Sequences(loglik)).durations
    cut = BlockEngine(chain.engine(5)).expected_counts(Blocks(loglik)).durations
    assert cut[1, 0, 8900:9100].sum() == pytest.approx(1)
    np.testing.assert_allclose(cut[..., :10_001], whole, atol=1e-10)


@families
def test_a_drawn_path_does_not_depend_on_the_blocks(block_bytes, family):
    rng = np.random.default_rng(3)
    engine = BlockEngine(random_chain(rng, family, scale=8).engine())
    data, paths = Blocks(rng.normal(size=(200, 3))), []
    for size in (1, 500, 10**6):
        block_bytes(size)
        paths.append(engine.sample_path(data, 5)[1])
    np.testing.assert_array_equal(paths[:2], [paths[2]] * 2)


@pytest.mark.parametrize("method", ["posteriors", "viterbi", "filter"])
def test_an_impossible_frame_is_named(block_bytes, method):
    block_bytes(100)
    engine = BlockEngine(random_chain(np.random.default_rng(4), "poisson", limit=4).engine())
    data = Blocks(np.zeros((40, 3)), None, np.array([-1] * 14 + [1] * 26))
    assert engine.score(data) == -np.inf
    with pytest.raises(ValueError, match=r"its frame 18 \(row 18"):
        getattr(engine, method)(data)


@pytest.mark.parametrize("kind", ["fixed", "table"])
def test_the_best_path_of_stages_from_dask(block_bytes, kind):
    da = pytest.importorskip("dask.array")
    block_bytes(100)
    X, symbols = three_regimes(0, 400)[0], np.arange(400) % 2 if kind == "table" else None
    model = hmm.GaussianHMM(3, n_stages=4, transitions=kind, n_iter=5, random_state=0)
    expected = model.fit(X, inputs=symbols).decode(X, inputs=symbols)
    found = model.decode(da.from_array(X, chunks=23), inputs=symbols)
    assert float(found[0]) == pytest.approx(expected[0], rel=1e-12)
    np.testing.assert_array_equal(found[1], expected[1])


def test_checkpoints_in_memory_change_no_result():
    """Geometric durations give the plain model. The sums take 8 blocks, and the best path 2."""
    rng, leave = np.random.default_rng(5), np.array([[0.9], [0.8], [0.95]])
    chain = random_chain(rng, "table")._replace(parameters=leave)
    plain = Engine(chain.start, chain.jumps * leave + np.diag(1 - leave[:, 0]), Emissions())
    engine, data = chain.engine(64), Sequences(rng.normal(size=(900_000, 3)))
    found, expected = (each.expected_counts(data, posteriors=True) for each in (engine, plain))
    assert found.log_prob == pytest.approx(expected.log_prob, rel=1e-12)
    assert abs(found.posteriors - expected.posteriors).max() < 1e-11
    np.testing.assert_allclose(found.transitions, expected.transitions * (1 - np.eye(3)), 1e-10)
    covered = found.durations.sum(axis=1) @ np.arange(1, found.durations.shape[-1] + 1)
    np.testing.assert_allclose(covered, expected.posteriors.sum(axis=0), 1e-10)
    found, expected = engine.viterbi(data), plain.viterbi(data)
    assert found[0] == pytest.approx(expected[0], rel=1e-9)
    np.testing.assert_array_equal(found[1], expected[1])


PEAKS = """
import re, numpy as np
from elmark import hmm

model = hmm.CategoricalHMM(4, durations="poisson", init_params="", n_iter=1)
model.startprob_, model.transmat_ = np.full(4, 1 / 4), (1 - np.eye(4)) / 3
model.emissionprob_, model.duration_means_ = 0.1 + 0.6 * np.eye(4), np.full(4, 1.1)
X = np.tile(np.arange(4, dtype=np.uint8), 750_000)[:, None]
for length in (1_000_000, 3_000_000):
    model.fit(X[:length]).score(X[:length])
    model.predict(X[:length])
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_grows_by_little_more_than_the_path():
    """The path takes 8 bytes a frame. All of a lattice takes 380, and all segments over 32."""
    output = subprocess.run([sys.executable, "-c", PEAKS], capture_output=True, check=True).stdout
    short, long = map(int, output.split())
    print(short, long)
    assert (long - short) * 1024 / 2_000_000 < 20
