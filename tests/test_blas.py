import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import threadpoolctl

from elmark._core.blas import OneThread, one_blas_thread


def counts():
    pools = threadpoolctl.threadpool_info()
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}


@pytest.fixture
def elsewhere():
    """Calls a function on another thread, which stays alive, while BLAS has two threads."""
    with threadpoolctl.threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        if counts() != {2} or pool.submit(counts).result() != {2}:
            pytest.skip("BLAS has no limit for the whole process")
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


def test_any_thread_may_set_the_limit_and_another_lift_it(elsewhere):
    first = one_blas_thread()
    elsewhere(first.__enter__)
    assert counts() == {1}
    with one_blas_thread():
        elsewhere(first.__exit__, None, None, None)
        assert counts() == {1}
    assert counts() == {2}


def test_the_user_s_own_limits_go_on_working(elsewhere):
    elsewhere(one_blas_thread()(counts))
    with threadpoolctl.threadpool_limits(1, "blas"):
        assert counts() == {1}


def test_a_child_does_not_inherit_the_limit_of_another_thread(elsewhere):
    held = one_blas_thread()
    elsewhere(held.__enter__)
    with warnings.catch_warnings(action="ignore"):  # of forking among threads
        child = os.fork()
    if child == 0:
        os._exit(counts() != {2})
    elsewhere(held.__exit__, None, None, None)
    assert os.waitpid(child, 0)[1] == 0


def test_a_limit_for_each_thread_is_set_and_lifted_on_each():
    local = threading.local()
    library = SimpleNamespace(
        internal_api="mkl",
        get_num_threads=lambda: getattr(local, "count", 8),
        set_num_threads=lambda count: setattr(local, "count", count),
    )
    one_thread = OneThread(lambda: [library])
    with one_thread(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(one_thread()(library.get_num_threads)).result() == 1
        assert pool.submit(library.get_num_threads).result() == 8
        assert library.get_num_threads() == 1
    assert library.get_num_threads() == 8
