"""The wait for the compiler: saying so, sharing the work, and doing it ahead."""

import io
import sys
import threading

import pytest

from gpulin._jit import waiting
from gpulin._jit.compiler import kernel
from tests.support import run_python

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and locks on files")


def compile_something():
    names = {"__name__": "gpulin.example"}
    exec("def same(x): return x", names)  # with no file, it has no cache
    assert kernel(names["same"])(1) == 1


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_is_told_of_the_wait_and_only_once(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(waiting, "_said", threading.Lock())
    compile_something()
    compile_something()
    lines = stream.getvalue().splitlines()
    assert ["`gpulin compile`" in line for line in lines] == [True] * is_terminal


def test_the_compile_command_reaches_every_kernel():
    """In a new process, where no other test has called one, and on one thread, so in that one."""
    code = """
        import importlib, pathlib
        from numba.core.dispatcher import Dispatcher
        from gpulin import _ahead as compile
        from gpulin._cli import main
        jobs = [job for job in compile.all_jobs() if job[1:] == ("float32", "int32")]
        compile.all_jobs, kernels = lambda: jobs, set()
        for path in pathlib.Path("gpulin").rglob("*.py"):
            if "@kernel" in path.read_text().splitlines():
                module = importlib.import_module(".".join(path.with_suffix("").parts))
                kernels |= {x for x in vars(module).values() if isinstance(x, Dispatcher)}
        assert main.main(["compile"]) == 0
        assert len(kernels) > 20
        print("missed:", [x.__name__ for x in kernels if not x.signatures])
    """
    printed = run_python(code, OMP_NUM_THREADS="1")
    assert "ready" in printed
    assert "missed: []" in printed


@posix_only
def test_processes_compile_each_signature_once_between_them(tmp_path):
    (tmp_path / "example.py").write_text(
        "from gpulin._jit.compiler import kernel\n@kernel\ndef double(x):\n    return x + x\n"
    )
    code = f"""
        import os, sys
        sys.path.insert(0, {str(tmp_path)!r})
        from example import double
        for x in (1, 1, 0.25):
            if not os.fork():
                double(x)
                sys.stdout.flush()
                os._exit(0)
        assert [os.wait()[1] for _ in range(3)] == [0] * 3
        print("results", double(1), double(0.25))
    """
    printed = run_python(code, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_DEBUG_CACHE="1")
    assert printed.count("data saved") == 2
    assert "results 2 0.5" in printed
