"""Reproducible bits, bounded memory, Ctrl-C, and what gets imported."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from elm_reference import classification, machine, regression
from numpy.testing import assert_array_equal

import elmark


def run(script):
    return subprocess.run(
        [sys.executable, "-c", script], check=True, capture_output=True, text=True
    ).stdout


@pytest.mark.parametrize(
    ("samples", "neurons", "flags"),
    [(20_000, 30, ()), (900, 700, ()), (2500, 300, ("LOO", "OP", "wc"))],
)
@pytest.mark.parametrize("precision", ["double", "single", "int8"])
def test_same_bits_for_any_number_of_threads(samples, neurons, flags, precision, rng):
    X, T = classification(rng, samples, 12)

    def results(threads):
        with threadpoolctl.threadpool_limits(threads):
            assert elmark.get_num_threads() == threads
            model = machine(12, 3, neurons, precision=precision)
            model.train(X, T, *flags)
            return model.nnet.HH, model.predict(X), model.error_curve

    np.testing.assert_equal([results(2), results(5)], [results(1)] * 2)


def test_several_callers_at_once_leave_blas_as_it_was(rng):
    X, T = regression(rng, 2000)

    def fit(_):
        return elmark.ELMRegressor(80, random_state=0).fit(X, T).predict(X)

    expected, settings = fit(0), threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(fit, range(8))), [expected] * 8)
    assert threadpoolctl.threadpool_info() == settings


@pytest.mark.parametrize("method", ["train", "add_data", "predict"])
def test_ctrl_c_stops_the_call_and_loses_nothing(method, rng):
    X, T = regression(rng, 100, 200)
    model = machine(200, 2, 1000)
    model.train(X, T)
    before = model.nnet.get_corr()
    arguments = [np.broadcast_to(array[0], (5_000_000, array.shape[1])) for array in (X, T)]
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    start = time.thread_time()
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012  # the alarm may come at once
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        getattr(model, method)(*arguments[: 1 if method == "predict" else 2])
    assert time.thread_time() - start < 0.3
    signal.signal(signal.SIGALRM, previous)
    np.testing.assert_equal(model.nnet.get_corr(), before)


def test_denormals_are_back_after_a_call(rng):
    machine(4, 2).train(*regression(rng), "LOO")
    assert np.float64(5e-324) * 2 > 0


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_training_holds_neither_the_hidden_matrix_nor_scikit_learn():
    growth, has_sklearn = run("""
import re, sys, numpy as np, elmark
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
elmark.set_num_threads(2)
X = np.random.default_rng(0).integers(0, 9, (1_000_000, 20), np.uint8)
model = elmark.ELM(20, 1)
model.add_neurons(100, "tanh")
before = peak()
model.train(X, X[:, 0])
print(peak() - before, "sklearn" in sys.modules)
""").split()
    assert float(growth) < 30  # MB; H would take 800, and X as floats 160
    assert has_sklearn == "False"
