"""The pair fHH and fHT: its sums, its writers and their deaths."""

import itertools
import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import elmark
from large_data import contents, network, samples

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture
def pair(tmp_path):
    return str(tmp_path / "HH.h5"), str(tmp_path / "HT.h5")


def solution(X, T, **options):
    model = network(elmark.ELM, T.shape[1], **options)
    model.train(X, T)
    return model


def forked(work, *arguments):
    if pid := os.fork():
        return pid
    status = 1
    try:
        work(*arguments)
        status = 0
    finally:
        os._exit(status)


def exit_code(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


@pytest.mark.parametrize(
    "options", [{}, {"classification": "wc"}, {"classification": "wc", "w": [1, 5, 2]}], ids=str
)
def test_parts_add_up_though_the_first_lacks_a_class(options, pair, rng, file_of):
    X, _, T = samples(rng)
    in_memory, expected = network(outputs=3, **options), solution(X, T, **options)
    for start in range(0, 400, 50):
        files = file_of(X[start : start + 50]), file_of(T[start : start + 50])
        network(outputs=3, **options).add_data_async(*files, fHH=pair[0], fHT=pair[1])
        in_memory.add_data(*files)
    in_memory.nnet.solve()
    model = network(outputs=3, **options)
    model.solve_corr(*pair)
    for result in (model, in_memory):
        assert_allclose(result.nnet.B, expected.nnet.B, atol=1e-9)
        np.testing.assert_equal(result.wc, expected.wc)
    for path, matrix in zip(pair, expected.nnet.get_corr(), strict=True):
        assert_allclose(contents(path), matrix, atol=1e-9)


def test_the_sine_is_fitted_through_files(pair, file_of):
    x = np.linspace(-1, 1, 500)
    fX, fT = file_of(x), file_of(np.sin(3 * x))
    model = elmark.HPELM(1, 1, random_state=0)
    model.add_neurons(40, "sigm")
    model.add_data(fX, fT, 0, 250, *pair)
    model.add_data(fX, fT, 250, 250, *pair)
    model.solve_corr(*pair)
    assert model.error(fT, model.predict(fX)) < 1e-8


def test_hpelm_and_elmark_share_the_files(hpelm, pair, rng):
    X, T, _ = samples(rng)
    ours, theirs = network(), hpelm.HPELM(4, 2, norm=1e-3)
    theirs.add_neurons(*ours.nnet.neurons[0])
    theirs.add_data(X, T, 0, 150, *pair)
    ours.add_data(X, T, 150, np.inf, *pair)
    for model in (ours, theirs):
        model.solve_corr(*pair)
        assert_allclose(model.nnet.get_B(), solution(X, T).nnet.B, atol=1e-9)


@pytest.mark.parametrize("task", ["", "c", "wc"])
def test_validation_equals_refits(task, pair, rng, file_of, small_blocks):
    X, reals, classes = samples(rng)
    T = classes if task else reals
    model = network(outputs=T.shape[1], neurons=60, classification=task)
    _, _, W, B = model.nnet.neurons[0]
    model.add_data(X[::4], T[::4], fHH=pair[0], fHT=pair[1])
    sizes, errors, confusions = model.validation_corr(*pair, file_of(X[1::2]), T[1::2], steps=6)
    assert sizes.tolist() == [3, 6, 10, 19, 33, 60]
    assert len(confusions) == (6 if task else 0)
    for i, size in enumerate(sizes):
        refit = elmark.ELM(4, T.shape[1], task, norm=1e-3)
        refit.add_neurons(size, "tanh", W[:, :size], B[:size])
        refit.train(X[::4], T[::4])
        Y = refit.predict(X[1::2])
        assert errors[i] == pytest.approx(refit.error(T[1::2], Y))
        if task:
            assert_array_equal(confusions[i], refit.confusion(T[1::2], Y))
        if i == errors.argmin():
            assert_allclose(model.predict(X[1::2]), Y, atol=1e-8)
    again = network(outputs=T.shape[1], neurons=60, classification=task)
    assert again.validation_corr(*pair, X, T, steps=[7, 2])[0].tolist() == [2, 7]


def test_what_does_not_belong_together_is_refused(pair, rng, tmp_path):
    X, T, _ = samples(rng)
    network().add_data(X, T, 0, 400, *pair)
    before = [contents(path) for path in pair]
    X[399, 0] = np.inf
    for model, files, kind, message in [
        (network(random_state=2), pair, ValueError, "other neurons"),
        (network(neurons=5), pair, ValueError, r"needs \(5, 5\)"),
        (network(), pair[::-1], ValueError, "matrix of shape"),
        (network(), (pair[0], pair[0]), ValueError, "given twice"),
        (network(), (pair[0], tmp_path / "other"), FileNotFoundError, "other"),
        (network(), (tmp_path / "other", pair[1]), FileNotFoundError, "other"),
        (network(), pair, ValueError, r"X\[399, 0\] is inf"),
    ]:
        with pytest.raises(kind, match=message):
            model.add_data(X, T, 100, 300, *files)
    np.testing.assert_equal([contents(path) for path in pair], before)


def test_changes_by_other_programs_count(pair, rng):
    X, _, T = samples(rng)
    model = network(outputs=3, classification="wc")
    model.add_data(X, T, 0, 400, *pair)
    expected = solution(X, T, classification="wc").nnet.B
    for path, factor in ((pair[1], 2), (pair[0], 1)):
        with h5py.File(path, "a") as file:
            file["data"][...] *= 2
        model.solve_corr(*pair)
        assert_allclose(model.nnet.B, factor * expected, atol=1e-9)


def test_processes_and_threads_add_at_once(pair, rng):
    X, T, _ = samples(rng)

    def add(first):
        with ThreadPoolExecutor(2) as threads:
            starts = range(first, first + 100, 20)
            list(threads.map(lambda start: network().add_data(X, T, start, 20, *pair), starts))

    assert list(map(exit_code, [forked(add, first) for first in range(0, 400, 100)])) == [0] * 4
    model = network()
    model.solve_corr(*pair)
    assert_allclose(model.nnet.B, solution(X, T).nnet.B, atol=1e-9)
    with h5py.File(pair[0]) as file:
        assert sorted(file["_p_elmark/ranges"][...].tolist()) == [
            [i, 20] for i in range(0, 400, 20)
        ]


@pytest.mark.parametrize("earlier", [0, 100])
def test_a_writer_killed_at_any_line_adds_all_or_nothing(earlier, rng, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # the system outlives these deaths
    X, T, _ = samples(rng)
    model, folder, start = network(), tmp_path / "work", tmp_path / "start"
    pair = folder / "HH.h5", folder / "HT.h5"
    start.mkdir()
    if earlier:
        model.add_data(X, T, 0, earlier, start / "HH.h5", start / "HT.h5")

    def add_and_die(line):
        lines = itertools.count()

        def trace(frame, event, _):
            if event == "line" and next(lines) == line:
                os.kill(os.getpid(), signal.SIGKILL)
            return (
                trace if frame.f_code.co_name in ("draft_of", "_write", "_write_matrix") else None
            )

        sys.settrace(trace)
        model.add_data(X, T, 100, 100, *pair)

    outcomes, was_between = [], False
    for line in itertools.count():
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(start, folder)
        if (code := exit_code(forked(add_and_die, line))) == 0:
            break
        assert code == -signal.SIGKILL
        on_disk = contents(pair[1]) if pair[1].exists() else None
        model.add_data(X, T, 200, 200, *pair)
        with h5py.File(pair[0]) as file:
            rows = np.concatenate([np.arange(i, i + n) for i, n in file["_p_elmark/ranges"]])
        outcomes.append(150 in rows)
        HH, HT = solution(X[rows], T[rows]).nnet.get_corr()
        assert_allclose(contents(pair[0]), HH, atol=1e-9)
        assert_allclose(contents(pair[1]), HT, atol=1e-9)
        assert not list(folder.glob(".elmark*"))
        if outcomes[-1]:
            was_between |= np.allclose(on_disk, model.project(X[:earlier]).T @ T[:earlier])
    assert outcomes == sorted(outcomes)
    assert not outcomes[0]
    assert was_between
