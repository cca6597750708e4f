import warnings

import numpy as np
import pytest

import elmark
from elmark._core.blas import one_blas_thread


def gpu_problem():
    try:
        elmark.ELM(1, 1, accelerator="GPU")
    except (ImportError, RuntimeError) as error:
        return str(error)
    return None


@pytest.fixture(params=[None, "basic", "GPU"])
def accelerator(request):
    if request.param == "GPU" and (problem := gpu_problem()):
        pytest.skip(problem)
    with one_blas_thread():  # on small matrices, NumPy's and SciPy's workers only fight
        yield request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def hpelm():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return pytest.importorskip("hpelm")
