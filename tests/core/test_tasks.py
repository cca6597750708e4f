import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from elmark import tasks


@pytest.mark.parametrize("size", [1, 3, 16, 37, 130])
def test_columns_match_numpy(backend, size):
    rng = np.random.default_rng(size)
    # Few distinct values, so that there are ties for the lowest index to win.
    previous, columns = rng.integers(0, 4, size), rng.integers(0, 4, (9, size))
    emission = rng.random(9)
    best, index = tasks.array_mul(previous, columns, emission).result()
    assert_array_equal(best, emission * (previous * columns).max(axis=1))
    assert_array_equal(index, (previous * columns).argmax(axis=1))


def test_one_column_gives_numbers():
    assert tasks.array_mul([0.5, 0.25], [0.25, 1], 0.5).result() == (0.125, 1)


def test_denormal_products_are_kept(backend):
    assert tasks.array_mul([1e-160] * 40, [1e-160] * 40, 1).result() == (1e-160 * 1e-160, 0)


@pytest.mark.parametrize("threads", [1, 3])
def test_viterbi_loop_joined_at_each_step(set_threads, threads):
    set_threads(threads)
    transmat = np.array([[0.9, 0.1], [0.2, 0.8]])
    emission = np.array([[0.7, 0.3], [0.2, 0.8]])
    delta = np.array([0.6, 0.4]) * emission[:, 0]
    for symbol in [1, 1, 0]:
        futures = [tasks.array_mul(delta, transmat[:, j], emission[j, symbol]) for j in range(2)]
        tasks.join_all()
        delta = np.array([future.result()[0] for future in futures])
    assert np.log(delta.max()) == pytest.approx(-3.948203, abs=1e-6)


def test_another_thread_may_take_the_result(set_threads):
    set_threads(1)
    future = tasks.array_mul([1, 2], [3, 4], 1)
    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(future.result).result() == (8, 1)


@pytest.mark.parametrize("where", [0, 39, 66])
def test_nan_is_an_error_on_every_back_end(backend, where):
    column = np.ones(67)
    column[where] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        tasks.array_mul(np.ones(67), column, 1).result()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], [], 1), "delta_prev"),
        (([1, 2], [1, 2, 3], 1), "a_cols"),
        (([1, 2], [[1, 2], [3, 4]], [1]), "e_prob"),
        (([1, 2], [1, 2], np.inf), "e_prob is inf"),
        ((["a"], [1], 1), "delta_prev must hold real numbers"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        tasks.array_mul(*arguments)


def test_tasks_of_a_finished_thread_keep_their_arrays(set_threads):
    set_threads(1)  # so the task waits until it is joined
    futures = []
    for job in (
        lambda: futures.append(weakref.ref(tasks.array_mul([1, 2], [3, 4], 1))),
        tasks.join_all,
    ):
        with ThreadPoolExecutor(1) as executor:
            executor.submit(job).result()
    assert futures[0]().result() == (8, 1)
