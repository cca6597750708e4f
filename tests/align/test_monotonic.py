import itertools

import numpy as np
import pytest
from alignment_reference import reference_monotonic
from numpy.testing import assert_allclose, assert_array_equal

from elmark import align


@pytest.mark.parametrize(("n_frames", "n_tokens"), [(1, 1), (5, 1), (4, 4), (9, 4)])
def test_agrees_with_enumeration(backend, n_frames, n_tokens):
    scores, frames = np.random.default_rng(0).normal(size=(n_frames, n_tokens)), range(n_frames)
    cuts = itertools.combinations(range(1, n_frames), n_tokens - 1)
    paths = [np.searchsorted(cut, frames, "right") for cut in cuts]
    best = max(paths, key=lambda path: scores[frames, path].sum())
    score, tokens = align.monotonic(scores)
    assert_array_equal(tokens, best)
    assert_allclose([score, reference_monotonic(scores)], scores[frames, best].sum())


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(64, 64), (65, 17), (800, 150), (1500, 1490), (9000, 70)])
def test_agrees_with_the_reference(backend, dtype, order, shape):
    scores = (30 * np.random.default_rng(0).normal(size=shape) - 100).astype(dtype, order)
    score, tokens = align.monotonic(scores)
    assert (tokens[0], tokens[-1]) == (0, shape[1] - 1)
    assert set(np.diff(tokens)) <= {0, 1}
    along_path = scores[range(shape[0]), tokens].sum(dtype=np.float64)
    tolerance = 1e-6 if dtype == np.float32 else 1e-12
    assert_allclose([score, along_path], reference_monotonic(scores), rtol=tolerance)


def test_a_padded_batch_is_its_sequences():
    scores = np.random.default_rng(0).normal(size=(4, 40, 100)).swapaxes(1, 2)
    lengths, token_lengths = [100, 33, 1, 0], [40, 33, 1, 0]
    for k in range(4):
        scores[k, lengths[k] :] = scores[k, :, token_lengths[k] :] = np.nan
    best, tokens = align.monotonic(scores, lengths, token_lengths)
    for k, (length, size) in enumerate(zip(lengths, token_lengths, strict=True)):
        score, alone = align.monotonic(scores[k, :length, :size])
        assert (best[k], tokens[k].tolist()) == (score, [*alone, *[-1] * (100 - length)])


@pytest.mark.parametrize(
    ("shape", "lengths", "message"),
    [
        ((3, 4), (), "cannot fit in its 3 frames: it needs 4"),
        ((2, 5, 4), ([5, 3],), "sequence 1 cannot fit"),
        ((2, 5, 4), ([5, 6],), "length of sequence 1 is 6"),
        ((2, 5, 4), ([5],), "1 values for 2 sequences"),
        ((2, 5, 4), (None, [4, 5]), "sequence 1 has 5 tokens"),
        ((5, 0), (), "has 0 tokens"),
        ((5, 4), ([5],), "are for a batch"),
        ((5,), (), "must have shape"),
    ],
)
def test_bad_input_is_named(shape, lengths, message):
    with pytest.raises(ValueError, match=message):
        align.monotonic(np.zeros(shape), *lengths)
