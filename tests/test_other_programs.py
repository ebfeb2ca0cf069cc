"""A library call leaves the caller's process alone, and works in its threads and forks."""

import os

import pytest

from tests.support import run_python

FIT = """
import os, sys, threading, time, gpulin
def fit():
    from bench.generated import zipf_text
    X, y = zipf_text(5000, 2000, 100, 3)
    return gpulin.LinearSVC(n_jobs=2).fit(X, y).score(X, y) > 0.7
"""


def test_a_thread_that_outlives_the_main_one_fits():
    late = "threading.Thread(target=lambda: (threading.main_thread().join(), print(fit()))).start()"
    assert run_python(FIT + late).strip() == "True"


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
@pytest.mark.parametrize("moment", ["numba", "gpulin._jit.cache"])
def test_a_child_forked_while_a_thread_loads_a_kernel_fits(moment):
    code = f"""
import signal
(other := threading.Thread(target=fit)).start()
while {moment!r} not in sys.modules and other.is_alive():
    time.sleep(0.001)
if not os.fork():
    signal.alarm(200)
    os._exit(0 if fit() else 1)
print(os.wait()[1])
"""
    assert run_python(FIT + code).strip() == "0"


def test_no_call_sets_a_signal_handler_or_a_filter_or_starts_a_process(tmp_path):
    code = f"""
        import signal, sys, warnings, numpy as np, gpulin, gpulin.text, gpulin._storage
        from concurrent.futures import ThreadPoolExecutor
        from sklearn.pipeline import make_pipeline
        done, filters = [], list(warnings.filters)
        starts = ("subprocess.", "os.fork", "os.posix_spawn", "os.exec")
        sys.addaudithook(lambda event, _: event.startswith(starts) and done.append(event))
        signal.signal = lambda *arguments: done.append(arguments)
        texts = [f"the word{{row % 2}} and word{{row}} " * 9 for row in range(900)]
        y = np.arange(900) % 2
        model = make_pipeline(gpulin.text.TfidfVectorizer(n_jobs=2), gpulin.LinearSVC())
        gpulin.save(model.fit(texts, y), {str(tmp_path / "model")!r})
        gpulin.to_sklearn(gpulin.load({str(tmp_path / "model")!r}))
        X = np.random.default_rng(0).normal(size=(900, 5))
        sys.setswitchinterval(1e-5)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: gpulin.LinearSVCCV([0.1, 1]).fit(X, y), range(16)))
        print(done, [x for x in warnings.filters if x not in filters])
    """
    assert run_python(code).strip() == "[] []"
