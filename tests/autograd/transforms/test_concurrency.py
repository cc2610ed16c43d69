"""Threads, other processes, memory, and a Python without llvmlite."""

import gc
import os
import subprocess
import sys
import textwrap
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier, Event

import numpy as np
import pytest

import autograd as ag
from autograd import Value, jit, value_and_grad, vmap

THREAD_COUNT = 8


@pytest.fixture
def run_in_threads():
    """Runs work(i) in eight threads that start at a barrier, with a short switch interval."""

    def run(work):
        start = Barrier(THREAD_COUNT, timeout=60)
        with ThreadPoolExecutor(THREAD_COUNT) as pool:
            return list(pool.map(lambda i: (start.wait(), work(i))[1], range(THREAD_COUNT)))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield run
    sys.setswitchinterval(interval)


def integrate(x, steps=60):
    for _ in range(steps):
        x = x + 0.01 * ag.sin(x)
    return x


def test_one_function_in_eight_threads_from_its_first_call(run_in_threads):
    f = jit(value_and_grad(integrate))
    for i, results in enumerate(run_in_threads(lambda i: {f(i + 0.5) for _ in range(500)})):
        (result,) = results
        assert result == pytest.approx(value_and_grad(integrate)(i + 0.5), rel=1e-13)


def test_threads_that_pass_different_structures_and_static_arguments(run_in_threads):
    w = Value(2.0)
    f = jit(lambda xs, scale: w * scale * ag.total(xs), 1, detach=True)
    results = run_in_threads(lambda i: {f([i] * (1 + i % 2), i % 3) for _ in range(300)})
    assert results == [{2 * (i % 3) * i * (1 + i % 2)} for i in range(THREAD_COUNT)]


@pytest.mark.parametrize("reduce", [None, "sum"])
def test_one_vmap_in_eight_threads_from_its_first_call(run_in_threads, reduce):
    f = vmap(lambda k, x: k * ag.floor(x + ag.tanh(x) / 2), (None, 0), reduce)
    rows = [np.arange(5000.0 + i) + i for i in range(THREAD_COUNT)]
    for i, results in enumerate(run_in_threads(lambda i: [f(i, rows[i]) for _ in range(10)])):
        np.testing.assert_array_equal(results, [i * rows[i].sum() if reduce else i * rows[i]] * 10)


def test_threads_compile_and_free_functions_concurrently(run_in_threads):
    def work(i):
        return [(jit(lambda x, k=k: x * i + k)(2.0), vmap(lambda x, k=k: x * k + i)([3.0])) for k in range(4)]

    assert run_in_threads(work) == [[(2 * i + k, [3 * k + i]) for k in range(4)] for i in range(THREAD_COUNT)]


def test_tracing_in_one_thread_leaves_the_others_eager():
    w, is_tracing, done = Value(3.0), Event(), Event()

    def block_until_done(x):
        is_tracing.set()
        assert done.wait(60)
        return x * w

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(jit(block_until_done, detach=True), 2.0)
        try:
            assert is_tracing.wait(60)
            max(w * w, w).backward()
            w.data -= w.grad
        finally:
            done.set()
        assert result.result() == -6


def test_a_compiled_function_is_freed_by_reference_counting():
    gc.disable()
    try:
        for transform, argument in (jit, 1.0), (vmap, [1.0]):
            for call_count in range(3):
                f = transform(ag.exp)
                for _ in range(call_count):
                    f(argument)
                reference = weakref.ref(f)
                del f
                assert reference() is None
    finally:
        gc.enable()


def test_a_function_outlives_others_with_the_same_code():
    kept, freed = jit(lambda x: 5 * x), jit(lambda x: 5 * x)
    assert kept(1.0) == freed(1.0) == 5
    del freed
    assert [jit(lambda x, k=k: x + k)(0.0) for k in range(20)] == list(range(20))
    gc.collect()
    assert kept(2.0) == 10


def run_script(script, tmp_path):
    path = tmp_path / "script.py"
    path.write_text(textwrap.dedent(script))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(ag.__file__).parents[1]), *sys.path])}
    process = subprocess.run([sys.executable, path], env=environment, capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stderr
    return process.stdout.splitlines()


@pytest.mark.slow
def test_without_llvmlite_everything_runs_with_one_warning(tmp_path):
    script = """
        import sys, warnings
        sys.modules["llvmlite"] = None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            from autograd import Value, jit, value_and_grad, vmap
            w = Value(2.0)
            print(len(caught))
            print(jit(value_and_grad(lambda p, n: p["x"] ** n), 1)({"x": 3}, 2))
            print(vmap(lambda x: x * x)([1, 2]), vmap(lambda k, x: k * x, (None, 0), "mean")(2, [1, 2]))
            print(jit(lambda x: w * x, detach=True)(3), jit(lambda x: w * x)(3).data)
        print(*[warning.message for warning in caught], sep="\\n")
    """
    *results, warning = run_script(script, tmp_path)
    assert results == ["0", "(9.0, {'x': 6.0})", "[1.0, 4.0] 3.0", "6.0 6.0"]
    assert "llvmlite is not installed" in warning


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform has no fork")
def test_after_fork_both_processes_call_and_compile(tmp_path):
    script = """
        import os
        from autograd import jit, vmap
        f, rows = jit(lambda x: 2 * x), vmap(lambda x: 3 * x, reduce="sum")
        f(1.0), rows([1.0])
        child = os.fork()
        k = 5 if child else 7
        results = {(f(k), rows([k] * 1000)) for _ in range(500)}, jit(lambda x: x + k)(1.0)
        if child:
            assert os.waitpid(child, 0)[1] == 0
        print(results, f(1.0))
    """
    assert run_script(script, tmp_path) == ["({(14.0, 21000.0)}, 8.0) 2.0", "({(10.0, 15000.0)}, 6.0) 2.0"]


@pytest.mark.slow
def test_compiled_functions_can_be_sent_to_spawned_processes(tmp_path):
    script = """
        import multiprocessing
        from autograd import grad, jit, vmap

        @jit
        def cube(x):
            return x**3

        if __name__ == "__main__":
            cube(1.0)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.map(cube, [2, 3]), pool.map(vmap(grad(cube)), [[1, 2]]))
    """
    assert run_script(script, tmp_path) == ["[8.0, 27.0] [[3.0, 12.0]]"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_thousand_compilations_leak_no_memory(tmp_path):
    script = """
        import mmap, pathlib
        from autograd import grad, jit, vmap
        for k in range(1050):
            f = grad(lambda x: (k + 2) * x * x)
            assert (jit(f)(0.5) if k % 4 else vmap(f)([0.5])[0]) == k + 2
            if k in (49, 1049):
                print(int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE)
    """
    before, after = map(int, run_script(script, tmp_path))
    assert after - before < 2_000_000  # a leak of one page per compilation would be twice this
