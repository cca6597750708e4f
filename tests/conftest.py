import os
from pathlib import Path

import pytest

# Before NumPy loads: idle BLAS and OpenMP workers would spin on the other test process's core.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

import elmark


def runs_here(name):
    previous = elmark.backend()
    try:
        elmark.set_backend(name)
    except ValueError:
        return False
    elmark.set_backend(previous)
    return True


BACKENDS = [name for name in ("generic", "avx2", "avx512", "neon") if runs_here(name)]


def pytest_report_header():
    return f"elmark back ends: {', '.join(BACKENDS)}"


@pytest.fixture(params=BACKENDS)
def backend(request):
    """Run the test on each back end that this processor has."""
    previous = elmark.backend()
    elmark.set_backend(request.param)
    yield request.param
    elmark.set_backend(previous)


@pytest.fixture
def set_threads():
    """`elmark.set_num_threads`, undone after the test."""
    previous = elmark.get_num_threads()
    yield elmark.set_num_threads
    elmark.set_num_threads(previous)


@pytest.fixture(scope="session")
def data_dir():
    if "ELMARK_DATA" not in os.environ:
        pytest.skip("ELMARK_DATA does not name the folder of public data sets")
    return Path(os.environ["ELMARK_DATA"])
