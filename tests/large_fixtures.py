"""Fixtures for tests of files and Dask. A conftest.py imports them."""

import warnings

import numpy as np
import pytest

from elmark._data import stored

h5py = pytest.importorskip("h5py")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def small_blocks(monkeypatch):
    """Cut a few hundred rows into many blocks."""
    monkeypatch.setattr(stored, "BLOCK_BYTES", 4000)


@pytest.fixture
def file_of(tmp_path):
    """A function that writes an array to a new file, and returns its path."""

    def write(array, name="values", **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.h5"
        with h5py.File(path, "w") as file:
            file.create_dataset(name, data=array, **options)
        return path

    return write


@pytest.fixture
def dataset_of(tmp_path):
    """A function that returns an array as an open dataset."""
    with h5py.File(tmp_path / "datasets.hdf5", "w") as file:
        yield lambda array: file.create_dataset(str(len(file)), data=array)


@pytest.fixture
def hpelm():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="hpelm|tables|fasteners")
        warnings.filterwarnings("ignore", message=".*pickl")
        yield pytest.importorskip("hpelm")


@pytest.fixture(scope="session")
def cluster():
    with pytest.importorskip("distributed").LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as processes:
        yield processes


@pytest.fixture
def client(cluster):
    """A cluster of two processes, as the scheduler in force."""
    with cluster.get_client() as connection:
        connection.wait_for_workers(2, timeout=120)
        yield connection


@pytest.fixture(params=["hdf5", "dask"])
def large(request, dataset_of, small_blocks):
    """A function that puts an array out of memory, in many blocks."""
    if request.param == "hdf5":
        return dataset_of
    da = pytest.importorskip("dask.array")
    sizes = iter(np.tile([97, 131, 60], 100).tolist())
    return lambda array: da.from_array(array, chunks=(next(sizes), *array.shape[1:]))
