"""Reproducible, bounded in memory, and a good guest. Exactness has its own file."""

import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_allclose

import elmark
import problems
from elmark import trellis
from elmark._core.engine import Emissions, Engine, Family
from elmark._core.sequences import Sequences

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def run_python(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    result = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=300
    )
    return result.stdout.strip() if result.returncode == 0 else result.stderr


def every_result(problem):
    functions = (trellis.viterbi, trellis.expected_counts, trellis.forward)
    parts = [trellis.log_likelihood(*problem), *(x for f in functions for x in f(*problem))]
    return b"".join(np.asarray(part).tobytes() for part in parts)


@pytest.mark.parametrize(
    "settings",
    [
        (0, 3, 200_000, "sticky", "long_gap"),
        (1, 17, 30_000, "dense", "mild", 20),
        (2, 9, 30_000, "left_to_right", "sharp", 3000),
        (3, 400, 60),
        (4, 150, 160, "dense", "mild", 20),
    ],
    ids=str,
)
def test_any_number_of_threads_gives_the_same_bits(backend, set_threads, settings):
    problem, results = problems.make(*settings), set()
    for threads in (1, 2, 5):
        set_threads(threads)
        results.add(every_result(problem))
    assert len(results) == 1


def test_emission_statistics_have_the_same_bits_too(set_threads):
    rng = np.random.default_rng(0)
    startprob, transmat, _, _ = problems.make(0, 5, 1)
    emissions = Emissions(Family.GAUSSIAN, rng.normal(size=(5, 1, 3)), np.ones((5, 1, 3)))
    data, results = Sequences(rng.normal(size=(100_000, 3))), set()
    for threads in (1, 2, 5):
        set_threads(threads)
        results.add(Engine(startprob, transmat, emissions).expected_counts(data).second.tobytes())
    assert len(results) == 1


def test_a_sequence_longer_than_the_lattice_is_recomputed_from_checkpoints():
    # Under the identity the chain never forgets, and the right answers are plain sums.
    n, frames = 40, 130_000
    loglik = np.random.default_rng(0).normal(0, 0.01, (frames, n))
    loglik[50_000:50_100, 0] -= 30
    loglik[120_000:120_100, 0] += 30.02
    totals = loglik.sum(axis=0, dtype=np.longdouble).astype(float)
    expected = np.exp(totals - np.logaddexp.reduce(totals))
    problem = np.full(n, 1 / n), np.eye(n), loglik
    _, _, transitions, posteriors = trellis.expected_counts(*problem)
    assert np.abs(posteriors - expected).max() < 1e-9
    assert_allclose(transitions, (frames - 1) * np.diag(expected), atol=1e-9 * frames)
    assert np.all(trellis.viterbi(*problem)[1] == totals.argmax())


@on_linux
@pytest.mark.parametrize("chain", ["np.full((8, 8), 1 / 8)", "np.eye(8)"])
def test_memory_does_not_grow_with_the_frames(chain):
    growth = run_python(
        f"""
        import resource, numpy as np
        from elmark._core.engine import Emissions, Engine, Family
        from elmark._core.sequences import Sequences
        table = np.tile([0.3, 0.7], (8, 1))
        engine = Engine(np.full(8, 1 / 8), {chain}, Emissions(Family.CATEGORICAL, table))
        data = Sequences(np.ones((6_000_000, 1), np.uint8))
        for run in (engine.score, engine.expected_counts, engine.viterbi):
            before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            run(data)
            print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024)
        """,
        ELMARK_NUM_THREADS="2",
    )
    score, counts, viterbi = map(float, growth.split())  # in MB; one whole lattice is 384
    assert score < 2
    assert counts < 48
    assert viterbi < 48 + 48  # the path


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "transmat", [np.full((300, 300), 1 / 300), np.eye(300)], ids=["mixing", "not"]
)
def test_a_signal_stops_a_call_that_would_take_days(set_threads, threads, transmat):
    set_threads(threads)
    endless = np.broadcast_to(np.linspace(-1, 0, 300), (10**12, 300))
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            trellis.log_likelihood(transmat[0], transmat, endless)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert trellis.log_likelihood([1], [[1]], [[-2]]) == -2


def test_denormals_work_after_a_call():
    trellis.posteriors(*problems.make(0, 3, 50_000))
    assert np.float64(1e-160) * np.float64(1e-160) > 0


def test_several_threads_may_call_at_once(set_threads):
    set_threads(3)
    batch = [problems.make(seed, 6, 20_000) for seed in range(8)]
    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(every_result, batch)) == [every_result(p) for p in batch]


def test_a_forked_child_has_a_pool_of_its_own():
    answer = run_python(
        """
        import os, numpy as np
        from elmark import trellis
        problem = [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], np.sin(np.arange(4e5)).reshape(-1, 2)
        expected = trellis.log_likelihood(*problem)
        if os.fork() == 0:
            os._exit(7 if trellis.log_likelihood(*problem) == expected else 1)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        """,
        ELMARK_NUM_THREADS="3",
    )
    assert answer == "7"


@on_linux
def test_idle_workers_sleep():
    states = run_python(
        """
        import pathlib, time, numpy as np
        from elmark import trellis
        trellis.log_likelihood([0.5, 0.5], np.full((2, 2), 0.5), np.zeros((10**6, 2)))
        time.sleep(0.5)
        stats = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/stat")]
        print(*sorted(stat.rpartition(")")[2].split()[0] for stat in stats))
        """,
        ELMARK_NUM_THREADS="3",
        OPENBLAS_NUM_THREADS="1",
    )
    assert states == "R S S"


@on_linux
def test_the_default_thread_count_follows_the_affinity():
    code = """
        import os, elmark
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(elmark.get_num_threads())
    """
    assert run_python(code, ELMARK_NUM_THREADS="") == "1"
    assert run_python(code, ELMARK_NUM_THREADS="5") == "5"


def test_a_process_keeps_to_the_share_that_joblib_or_dask_gives_it():
    code = "import elmark; print(elmark.get_num_threads())"
    assert run_python(code, ELMARK_NUM_THREADS="", OMP_NUM_THREADS="1") == "1"
    assert run_python(code, ELMARK_NUM_THREADS="3", OMP_NUM_THREADS="1") == "3"


@on_linux
def test_python_exits_while_a_daemon_thread_is_in_a_call():
    # Python ends a thread that enters it during the exit, though workers still use its stack.
    still_there = run_python(
        """
        import os, sys, threading, time, numpy as np
        from elmark import trellis
        endless = np.broadcast_to(np.zeros(4), (10**13, 4))
        problem = np.full(4, 0.25), np.full((4, 4), 0.25), endless
        caller = threading.Thread(target=trellis.log_likelihood, args=problem, daemon=True)
        caller.start()
        time.sleep(0.1)
        class SlowExit:
            tools = time.sleep, os.write, os.access, f"/proc/self/task/{caller.native_id}"
            def __del__(self):
                sleep, write, exists, thread = self.tools
                sleep(0.2)
                write(1, b"%d" % exists(thread, 0))
        sys.slow_exit = SlowExit()
        """,
        ELMARK_NUM_THREADS="3",
    )
    assert still_there == "1"


def test_threadpoolctl_governs_the_pool(set_threads):
    set_threads(3)
    with threadpoolctl.threadpool_limits(1):
        assert elmark.get_num_threads() == 1
    assert elmark.get_num_threads() == 3
    with pytest.raises(ValueError, match="from 1 to 1024, not 0"):
        set_threads(0)


def test_the_environment_forces_a_back_end():
    code = "import elmark; print(elmark.backend())"
    assert run_python(code, ELMARK_BACKEND="generic") == "generic"
    assert "'sse9' does not run here" in run_python(code, ELMARK_BACKEND="sse9")


def test_inference_loads_neither_scikit_learn_nor_scipy():
    code = "import sys, elmark.trellis; print({'sklearn', 'scipy'} & set(sys.modules))"
    assert run_python(code) == "set()"


@on_linux
@pytest.mark.parametrize("imports", ["elmark, sklearn", "sklearn, elmark"])
@pytest.mark.parametrize("binding", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}])
def test_the_pool_is_not_pinned_with_the_thread_that_loads_openmp(imports, binding):
    code = f"""
        import os
        given = os.sched_getaffinity(0)
        import {imports}
        from elmark import trellis
        default, others = elmark.get_num_threads(), set(os.listdir("/proc/self/task"))
        elmark.set_num_threads(2)
        trellis.log_likelihood([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], [[0.0, -1.0]] * 100_000)
        (worker,) = set(os.listdir("/proc/self/task")) - others
        print(default, os.sched_getaffinity(int(worker)) == given)
        """
    assert run_python(code, **binding) == f"{elmark.get_num_threads()} True"
