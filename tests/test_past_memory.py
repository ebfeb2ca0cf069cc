"""Data that does not fit: on a GPU, or in memory."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse

import gpulin
from bench import generated
from tests.support import run_python


@pytest.mark.parametrize("form", ["dense", "csr"])
def test_a_gpu_with_a_quarter_of_the_room_gives_the_same_models(cuda, form):
    code = f"""
        import numpy as np, gpulin
        from gpulin._arrays.cuda.chunked import ChunkedMatrix
        made, make = [], ChunkedMatrix.__init__
        ChunkedMatrix.__init__ = lambda *x, **y: made.append(make(*x, **y))
        from bench.data import size_in_bytes
        from bench.generated import embeddings, zipf_text
        X, y = embeddings(1400, 800, 3) if {form == "dense"} else zipf_text(2600, 800, 400, 3)
        X = np.abs(X) if {form == "dense"} else X
        assert size_in_bytes(X) >= 4 * 2**20
        few = {{"max_iter": 1, "tol": None, "batch_size": 100, "random_state": 0}}
        for model, labels in (
            (gpulin.LogisticRegression(C=0.03, tol=1e-3), y),
            (gpulin.LinearSVC(C=0.003, tol=1e-3), y == 0),
            (gpulin.SGDClassifier("log_loss", **few), y == 0),
            (gpulin.MultinomialNB(), y),
        ):
            expected = model.set_params(device="cpu").fit(X, labels).decision_function(X)
            objective = getattr(model, "objective_", 1)
            made.clear()
            assert model.set_params(device="cuda").fit(X, labels).device_ == "cuda:0" and made
            made.clear()
            found = model.decision_function(X)
            assert made
            assert abs(getattr(model, "objective_", 1) / objective - 1) <= 1e-3
            on_cpu = model.set_params(device="cpu").decision_function(X)
            assert np.allclose(found, on_cpu, 1e-4, 1e-4)
            assert np.abs(found - expected).max() < 0.1
        print("same")
    """
    assert "same" in run_python(code, simulator=True, CUPY_GPU_MEMORY_LIMIT=str(2**20))


def test_running_out_all_the_same_gives_sizes_and_frees_the_memory(cuda):
    code = """
        import cupy, numpy as np, gpulin
        try:
            gpulin.Ridge(device="cuda").fit(np.ones((60_000, 2)), np.arange(540_000).reshape(-1, 9))
        except MemoryError as error:
            print(error, cupy.get_default_memory_pool().total_bytes() < 2**16)
    """
    printed = run_python(code, simulator=True, CUPY_GPU_MEMORY_LIMIT=str(2**24))
    assert "ran out of memory" in printed and "16,777,216 bytes" in printed
    assert printed.split()[-1] == "True"


def mapped(array, path):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


@pytest.mark.parametrize("form", ["dense", "csr"])
@pytest.mark.parametrize(
    "model",
    [
        gpulin.LinearSVC(tol=0.01),
        gpulin.LogisticRegression(l1_ratio=0.5, C=0.01, tol=0.1),
        gpulin.SGDClassifier(max_iter=1, tol=None, random_state=0),
        gpulin.RidgeClassifier(tol=0.01),
        gpulin.MultinomialNB(),
        gpulin.BernoulliNB(),
        gpulin.NBSVM(tol=0.01),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_memory_map_is_never_copied(tmp_path, form, model):
    if form == "dense":
        X, y = generated.embeddings(30_000, 300, 2)
        X = mapped(np.abs(X), tmp_path / "X.npy")
        size = X.nbytes
    else:
        X, y = generated.zipf_text(12_000, 5000, 600)
        parts = [
            mapped(getattr(X, x), tmp_path / f"{x}.npy") for x in ("data", "indices", "indptr")
        ]
        X, size = scipy.sparse.csr_array(tuple(parts), X.shape), 2 * X.data.nbytes
    model.set_params(device="cpu", n_jobs=2).fit(X[:1000], y[:1000]).fit(X, y)
    tracemalloc.start()
    try:
        model.fit(X, y).predict(X)
        assert tracemalloc.get_traced_memory()[1] < 0.4 * size
    finally:
        tracemalloc.stop()
