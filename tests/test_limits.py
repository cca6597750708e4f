"""What does not fit is refused before the work starts, with the size that it would need."""

import math
import sys

import numpy as np
import pytest

import elmark
from elmark import hmm

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the limit is known on Linux")
X = np.random.default_rng(0).normal(size=(20, 1))
# Each array of this size could be had alone, and the system would kill us for filling them all.
SIDE = math.isqrt(elmark.ctypes_library().elmark_memory_limit() // 12)


def elm():
    model = elmark.ELM(1, 1)
    model.add_neurons(SIDE, "sigm")
    model.train(X, X)


@pytest.mark.parametrize(
    "request_",
    [
        elm,
        lambda: elmark.ELMRegressor(SIDE).fit(X, X[:, 0]),
        lambda: elmark.NeuralNet((SIDE, SIDE)).fit(X, X[:, 0] > 0),
        lambda: hmm.GaussianHMM(20).fit(X, states=np.arange(20)).stream(lag=2**31 - 1),
        lambda: elmark.trellis.posteriors([1, 0], np.eye(2), np.broadcast_to([0, 1], (10**13, 2))),
    ],
)
def test_a_request_beyond_memory_is_refused_with_its_size(request_):
    with pytest.raises(MemoryError, match=r"needs.* [\d,.]+ GB"):
        request_()
