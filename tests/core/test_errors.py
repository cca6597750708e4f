import pickle

import numpy as np
import pytest

from elmark import trellis
from elmark._core.errors import RowError, rows_numbered

START, STEPS = np.full(2, 0.5), np.full((2, 2), 0.5)


def decode_with(value):
    loglik = np.zeros((9, 2))
    loglik[7] = value
    return trellis.viterbi(START, STEPS, loglik)


@pytest.mark.parametrize(
    ("value", "text"), [(np.nan, "loglik[{}, 0] is nan"), (-np.inf, "(row {} of loglik)")]
)
@pytest.mark.parametrize(
    ("numbers", "row"), [(0, 7), (100, 107), (range(10, 40, 2), 24), (np.arange(9)[::-1], 1)]
)
def test_an_error_of_the_core_is_renumbered_and_pickled(value, text, numbers, row):
    with pytest.raises(RowError) as caught, rows_numbered(numbers):
        decode_with(value)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.name, error.row) == ("loglik", row)
        assert text.format(row) in str(error)


def test_the_next_error_has_no_row():
    with pytest.raises(RowError):
        decode_with(np.nan)
    with pytest.raises(ValueError, match="sum to 1") as caught:
        trellis.viterbi(START / 2, STEPS, np.zeros((9, 2)))
    assert not isinstance(caught.value, RowError)
