"""HPELM gives from files what ELM gives from memory."""

import subprocess
import sys
import threading

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import elmark
from elmark._data import stored
from elmark._data.rows import summed
from large_data import contents, network, samples
from memory import peak_bytes

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.mark.parametrize("flag", ["r", "c", "wc", "ml"])
def test_files_agree_with_memory(flag, rng, file_of, tmp_path):
    X, reals, classes = samples(rng)
    T, fY, fH = reals if flag == "r" else classes, tmp_path / "Y.h5", tmp_path / "H.h5"
    fX, fT = str(file_of(X)), file_of(T)
    ours, local = network(outputs=T.shape[1]), network(elmark.ELM, T.shape[1])
    ours.train_async(fX, fT, flag, istart=10, icount=370)
    local.train(X[10:380], T[10:380], flag)
    Y = local.predict(X)
    assert ours.predict_async(fX, fY) is None
    assert_allclose(contents(fY), Y, atol=1e-9)
    assert ours.error(fT, fY) == pytest.approx(local.error(T, Y))
    assert ours.error(fT, fY, 50, 1e6) == pytest.approx(local.error(T[50:], Y[50:]))
    assert ours.error(fT, Y[50:90], 50, 40) == pytest.approx(local.error(T[50:90], Y[50:90]))
    if flag != "r":
        assert_array_equal(ours.confusion(fT, fY), local.confusion(T, Y))
    ours.project(fX, fH, istart=10)
    assert_array_equal(contents(fH), local.project(X[10:]))
    assert_array_equal(ours.project(X, istart=10, icount=5), local.project(X[10:15]))
    room = np.full((50, T.shape[1]), 7.0)
    ours.predict(fX, room, 360)
    assert_allclose(room, np.vstack([Y[360:], np.full((10, T.shape[1]), 7)]), atol=1e-9)


def test_a_program_for_hpelm_runs_on_its_files(hpelm, rng, tmp_path):
    X, T, _ = samples(rng)
    fX, fT, fY = (str(tmp_path / name) for name in "XTY")
    results = []
    for maker, library in ((hpelm, elmark), (elmark, hpelm)):
        maker.make_hdf5(X, fX, comp_level=3)
        maker.make_hdf5(T, fT)
        np.random.seed(0)
        model = library.HPELM(4, 2, norm=0.01)
        model.add_neurons(15, "sigm")
        model.train(fX, fT, istart=5, icount=300)
        model.predict(fX, fY)
        results.append((contents(fY), model.error(fT, fY)))
        del model  # hpelm closes its files only now
    assert_allclose(results[0][0], results[1][0], atol=1e-9)
    assert results[0][1] == pytest.approx(results[1][1])


@pytest.mark.parametrize(
    "options",
    [
        {"name": "deep/in/größe"},
        {"dtype": ">f8"},
        {"dtype": "f2", "compression": "lzf"},
        {"dtype": "i1", "compression": "gzip", "shuffle": True, "chunks": (64, 1)},
        {"chunks": (400, 2), "fletcher32": True},
    ],
    ids=str,
)
def test_files_as_users_hold_them(options, rng, file_of):
    X, t = rng.integers(-3, 4, (400, 4)), rng.random(400) < 0.5
    ours, local = network(outputs=1), network(elmark.ELM, 1)
    fX = file_of(X, **options)
    with h5py.File(fX, "a") as file:
        file.create_dataset("time", data=np.arange(400)).make_scale()
    ours.train(fX, file_of(t))
    local.train(X, t)
    assert_allclose(ours.nnet.B, local.nnet.B, atol=1e-9)


def test_arrays_of_pytables(hpelm, rng, tmp_path):
    import tables

    X, _, T = samples(rng)
    ours, local = network(outputs=3), network(elmark.ELM, 3)
    with tables.open_file(tmp_path / "T.h5", "w") as file:
        file.create_earray("/", "T", obj=T.astype(bool))
    with tables.open_file(tmp_path / "X.h5", "w") as file:
        ours.train(
            file.create_carray("/", "X", obj=X, filters=tables.Filters(5, "blosc")),
            tmp_path / "T.h5",
        )
        Y = file.create_carray("/", "Y", obj=np.zeros((400, 3)))
        ours.predict(file.root.X, Y)
        assert_array_equal(Y[:], ours.predict(X))
        Y.remove()
    local.train(X, T)
    assert_allclose(ours.nnet.B, local.nnet.B, atol=1e-9)
    if not h5py.h5z.filter_avail(32001):
        with pytest.raises(OSError, match="compressed with blosc; import hdf5plugin"):
            ours.predict(tmp_path / "X.h5")


def test_bad_files_are_named_and_change_nothing(rng, file_of, tmp_path):
    X, T, _ = samples(rng)
    fX, fT, fY, two = file_of(X), file_of(T), file_of([[1.0]]), file_of(X, "X")
    with h5py.File(two, "a") as file:
        file["T"] = T
    (tmp_path / "text.h5").write_text("1 2 3 4")
    (tmp_path / "cut.h5").write_bytes(fX.read_bytes()[:5000])
    X[333, 2] = np.nan
    model = network()
    model.train(fX, fT)
    before = model.nnet.B.copy()
    for source, kind, message in [
        (tmp_path / "none.h5", FileNotFoundError, "none.h5"),
        (tmp_path / "text.h5", OSError, "text.h5 is not an HDF5 file"),
        (tmp_path / "cut.h5", OSError, "cut.h5: .*truncated"),
        (two, ValueError, "must hold one array, but holds T, X"),
        (file_of(X.T), ValueError, r"h5 must have the shape \(samples, 4\), not \(4, 400\)"),
        (file_of(np.zeros(400, "f8,f8")), ValueError, "must hold real numbers"),
        (file_of(1.0), ValueError, "no rows"),
        (file_of(X), ValueError, r"X\[333, 2\] is NaN"),
        (X, ValueError, r"X\[333, 2\] is NaN"),
    ]:
        with pytest.raises(kind, match=message):
            model.train(source, fT, istart=20)
        with pytest.raises(kind, match=message):
            model.predict(source, fY, istart=20)
    for call, message in [
        (lambda: model.train(fX, T[1:], icount=5), "numbers of samples differ"),
        (lambda: model.train(fX, fT, istart=-1), "istart"),
        (lambda: model.train(fX, fT, istart=400), "0 samples"),
        (lambda: model.predict(fX, fX), "given twice"),
        (lambda: model.predict(fX, np.zeros((400, 2), int)), "array of floats"),
        (lambda: model.predict(fX, np.zeros((399, 2))), "at least 400 rows"),
        (lambda: model.add_data(fX, fT, fHH=fY), "both fHH and fHT"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert_array_equal(model.nnet.B, before)
    assert contents(fY) == 1
    assert not list(tmp_path.glob(".elmark*"))


def test_a_result_never_replaces_the_file_that_it_comes_from(rng, file_of):
    X, T, _ = samples(rng)
    model, path = network(), file_of(X)
    model.train(X, T)
    with h5py.File(path) as file:
        for write in (model.predict, model.project, elmark.make_hdf5):
            with pytest.raises(ValueError, match="given twice"):
                write(file["values"], path)
    assert_array_equal(contents(path), X)


def test_it_is_saved_as_itself(rng, tmp_path):
    X, T, _ = samples(rng)
    model = network()
    model.train(X, T)
    model.save(tmp_path / "model")
    loaded = elmark.load(tmp_path / "model")
    assert type(loaded) is elmark.HPELM
    assert_array_equal(loaded.predict(X, istart=3), model.predict(X)[3:])


def test_memory_does_not_grow_with_the_file(monkeypatch, tmp_path):
    monkeypatch.setattr(stored, "BLOCK_BYTES", 1 << 18)
    fX, fT = tmp_path / "X.h5", tmp_path / "T.h5"
    with h5py.File(fX, "w") as inputs, h5py.File(fT, "w") as targets:
        inputs.create_dataset("X", (500_000, 4), "f8", fillvalue=1)
        targets.create_dataset("T", (500_000, 2), "f8", fillvalue=1)

    def work():
        model = network(tprint=None)
        model.train(fX, fT, "wc")
        model.predict(fX, tmp_path / "Y.h5")
        model.error(fT, tmp_path / "Y.h5")

    assert peak_bytes(work) < 3e6  # the targets alone are 8e6


def test_the_next_block_is_read_while_one_is_in_use():
    started = {start: threading.Event() for start in (0, 500, 1000)}

    def fetch(rows):
        started[rows.start].set()
        return np.full(rows.stop - rows.start, rows.start)

    def wait_for_the_next(block):
        return int(block[0] == 1000 or started[block[0] + 500].wait(30))

    rows = stored.Stored(fetch, range(1500), range(1500), (), np.dtype(np.int64))
    assert summed(wait_for_the_next, int.__add__, [rows]) == 3


def test_a_missing_extra_is_named():
    program = """
import sys
sys.modules["h5py"] = sys.modules["dask"] = None
import elmark
model = elmark.HPELM(1, 1)
model.add_neurons(1, "lin")
model.train([1, 2], [2, 4], istart=1)
for call in (elmark.make_hdf5, elmark.normalize_hdf5, model.train, model.solve_corr):
    try:
        call(*["X.h5", "T.h5"][: 1 if call is elmark.normalize_hdf5 else 2])
    except ImportError as error:
        print(error)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout.count("elmark[hdf5]") == 4, result.stderr
