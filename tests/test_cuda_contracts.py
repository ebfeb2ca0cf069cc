"""What NVIDIA's libraries, other allocators, streams and other libraries' arrays ask of us."""

import contextlib
import inspect
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning

import gpulin
from bench.generated import zipf_text
from gpulin import _diagnostics
from gpulin._arrays import output_backend, read_features
from gpulin._cli.main import main
from tests.support import ROOT, assert_same_model, blobs, objective, run_python


@pytest.mark.parametrize(("version", "transposed"), [(12801, False), (12802, True)])
def test_transposed_spmv_is_used_only_where_it_is_sound(counters, monkeypatch, version, transposed):
    monkeypatch.setattr("cudasim.settings.CUSPARSE_VERSION", version)
    X, y = zipf_text(200, 50, 5)
    model = gpulin.SGDClassifier("log_loss", max_iter=1, tol=None, random_state=0)
    expected = model.fit(X, y).coef_
    with counters() as counts:
        model.set_params(device="cuda").fit(X, y)
    assert bool(counts.kernels["gpulin_scatter_rows"]) != transposed
    np.testing.assert_allclose(model.coef_, expected, atol=1e-4)


@pytest.mark.parametrize("cells", [40, 100])
def test_dense_operands_past_32_bits_are_taken_a_few_columns_at_a_time(
    counters, monkeypatch, cells
):
    monkeypatch.setattr("gpulin._arrays.cuda.cusparse.MAX_CELLS", cells)
    X, backend = scipy.sparse.csr_array(blobs(40)[0]), output_backend("cuda", 1)
    weights = np.random.default_rng(0).random((5, 7))
    scores, gradient = backend.xp.empty((40, 7)), backend.xp.empty((5, 7))
    batches = backend.matrix(read_features(X).values).batches(np.arange(40), 40)
    with counters() as counts:
        batches.product(0, backend.from_host(weights), scores)
        batches.transposed_product(0, scores, gradient)
    assert counts.calls["cusparse.SpMV"] + counts.calls["cusparse.SpMM"] == 2 * -(
        -7 // (cells // 40)
    )
    np.testing.assert_allclose(gradient.get(), X.T @ (X @ weights))


SMALL_GPU = """
import cupy, numpy as np, scipy.sparse, gpulin
from bench.generated import embeddings, zipf_text
def agrees(model, X, y, given=None):
    best = model.set_params(device="cpu").fit(X, y).objective_
    model.set_params(device="cuda").fit(X if given is None else given, y)
    print(model.device_, abs(model.objective_ / best - 1) <= model.tol)
"""
ALLOCATORS = {
    "a pool's limit": "cupy.get_default_memory_pool().set_limit(2 * 2**20)",
    "an allocator with a limit": """
        pool = cupy.cuda.MemoryPool()
        pool.set_limit(2 * 2**20)
        cupy.cuda.set_allocator(lambda size: pool.malloc(size))""",
    "an allocator that refuses as PyTorch's does": """
        pool = cupy.cuda.MemoryPool()
        def allocate(size):
            if pool.used_bytes() + size > 2 * 2**20:
                raise RuntimeError("CUDA out of memory")
            return pool.malloc(size)
        cupy.cuda.set_allocator(allocate)""",
    "memory that goes missing": """
        cupy.get_default_memory_pool().set_limit(4 * 2**20)
        from gpulin._arrays.cuda.backend import CudaBackend
        CudaBackend.free_bytes = lambda self, wanted: 2**30""",
}


@pytest.mark.parametrize("setting", ALLOCATORS)
def test_less_memory_than_the_driver_reports_leads_to_chunks(cuda, setting):
    fit = "agrees(gpulin.LogisticRegression(C=0.1, tol=1e-3), *zipf_text(1500, 2500, 300))"
    code = "\n".join([SMALL_GPU, inspect.cleandoc(ALLOCATORS[setting]), fit])
    assert run_python(code, simulator=True).split() == ["cuda:0", "True"]


def test_memory_that_another_allocator_holds_counts_as_free(counters):
    code = """
import cudasim
pool = cupy.cuda.MemoryPool()
cupy.cuda.set_allocator(lambda size: pool.malloc(size))
pool.malloc(60 * 2**20)
X, y = embeddings(4000, 500, 2)
with cudasim.counters() as counts:
    agrees(gpulin.LinearSVC(tol=0.01), X, y)
print(counts.h2d_bytes < 1.1 * X.nbytes)
"""
    assert run_python(SMALL_GPU + code, simulator=True, CUDASIM_MEMORY="64M").split() == [
        "cuda:0",
        "True",
        "True",
    ]


def test_a_small_job_leaves_another_allocators_pool_small(cuda):
    code = """
pool = cupy.cuda.MemoryPool()
cupy.cuda.set_allocator(lambda size: pool.malloc(size))
X, y = embeddings(100, 4, 40)
gpulin.LogisticRegressionCV([0.1], cv=[(range(100), range(9))], device="cuda").fit(X, y).predict(X)
print(pool.total_bytes())
"""
    assert int(run_python(SMALL_GPU + code, simulator=True)) < 4 * 2**20


@pytest.mark.parametrize("form", ["dense", "csr"])
def test_dask_blocks_that_overfill_a_gpu_stream(cuda, form):
    pytest.importorskip("dask.array")
    code = f"""
import dask, dask.array
dask.config.set(scheduler="synchronous")
X, y = embeddings(12_000, 500, 2) if {form == "dense"} else zipf_text(8_000, 3000, 560)
blocks = dask.array.from_array(X, (1000, -1), asarray=False)
assert X.data.nbytes * {1 + (form == "csr")} > 22e6
agrees(gpulin.LogisticRegression(C=0.01, tol=0.01), X, y, blocks)
"""
    assert run_python(
        SMALL_GPU + code, simulator=True, CUPY_GPU_MEMORY_LIMIT=str(2**24)
    ).split() == [
        "cuda:0",
        "True",
    ]


@pytest.mark.parametrize("options", ["C=0.3", "l1_ratio=0.5, C=0.05"])
def test_a_softmax_with_no_room_for_its_scores_takes_row_blocks(cuda, options):
    code = f"""
X, y = embeddings(3000, 4, 100)  # its scores take 1.2 MB
model = gpulin.LogisticRegression(tol=0.02, {options})
agrees(model, X, y)
print(np.mean(model.predict(X) == model.set_params(device="cpu").predict(X)) > 0.999)
"""
    assert run_python(
        SMALL_GPU + code, simulator=True, CUPY_GPU_MEMORY_LIMIT="2560000"
    ).split() == [
        "cuda:0",
        "True",
        "True",
    ]


def test_a_softmax_that_cannot_take_row_blocks_is_left_to_the_cpu(cuda):
    pytest.importorskip("dask.array")
    code = """
import dask.array, gpulin._arrays.seconds
dask.config.set(scheduler="synchronous")
gpulin._arrays.seconds.SET_UP = -60
X, y = embeddings(3000, 4, 100)
print(gpulin.LogisticRegressionCV([0.01], cv=2, tol=0.5).fit(X, y).device_)
model = gpulin.LogisticRegression(C=0.01, tol=0.5)
print(model.fit(dask.array.from_array(X, (1500, -1)), y).device_, model.fit(X, y).device_)
"""
    printed = run_python(SMALL_GPU + code, simulator=True, CUPY_GPU_MEMORY_LIMIT="2560000")
    assert printed.split() == ["cuda:0", "cpu", "cuda:0"]  # a search takes blocks too


@pytest.mark.parametrize("form", ["dense", "fortran", "csr"])
def test_row_blocks_pass_through_no_kernel_that_gathers_rows(counters, monkeypatch, form):
    monkeypatch.setattr("gpulin._solvers.newton.blocks._MIN_CELLS", 1)
    X, y = zipf_text(301, 20, 4, 4)
    X = X if form == "csr" else X.toarray(order="F" if form == "fortran" else "C")
    with counters() as counts:
        model = gpulin.LogisticRegression(device="cuda").fit(X, y)
    assert not counts.kernels["gpulin_copy_rows"] + counts.kernels["gpulin_take_rows"]
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-6)


def test_a_caller_may_change_stream_between_calls(cuda):
    import cupy

    X, y = zipf_text(600, 300, 40)
    backend, model = output_backend("cuda", 1), gpulin.LinearSVC(device="cuda")
    backend.allowance = 2**16
    with cupy.cuda.Stream(non_blocking=True):
        chunked, expected = (
            backend.matrix(read_features(X).values),
            model.fit(X, y).decision_function(X),
        )
    assert chunked.min_batches > 1
    for _ in range(3):
        with cupy.cuda.Stream(non_blocking=True):
            scores = cupy.empty((600, 1), np.float32)
            chunked.product(cupy.asarray(model.coef_.T), scores)
            np.testing.assert_allclose(scores.get()[:, 0] + model.intercept_, expected, atol=1e-5)
            np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-5)


class OffersDlpack:
    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


class OffersTheInterface:
    def __init__(self, array):
        self._array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


class LikeCudf:
    def __init__(self, array):
        self._array, self.dtype = array, array.dtype

    def to_cupy(self):
        if self.dtype.kind == "O":
            raise TypeError("String arrays are not supported by cupy")
        return self._array

    def to_pandas(self):
        return self._array

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a host NumPy array is not allowed")


@pytest.mark.parametrize("wrap", [OffersDlpack, OffersTheInterface, LikeCudf])
@pytest.mark.parametrize("gpu", [0, -1])
def test_any_gpu_array_is_used_where_it_is(counters, wrap, gpu):
    import cupy

    (X, y), index = blobs(200, 100, 3), range(len(gpulin.devices()) - 1)[gpu]
    weights = np.arange(200) % 3 + 0.5
    with cupy.cuda.Device(index):
        given = [wrap(cupy.asarray(x)) for x in (X, y, weights)]
    for model in (
        gpulin.LinearSVCCV([0.01, 0.1], cv=2, tol=1e-9),
        gpulin.Ridge(tol=1e-9),
        gpulin.Perceptron(),
    ):
        expected = gpulin.to_sklearn(model.fit(X, y, sample_weight=weights))
        assert_same_model(model.fit(*given[:2], sample_weight=given[2]), expected, atol=1e-4)
        assert model.device_ == f"cuda:{index}"
        assert model.predict(given[0]).device.id == index
        assert model.score(*given) == pytest.approx(expected.score(X, y, weights), abs=1e-4)
    with cupy.cuda.Device(index):  # so many rows that the preconditioner is small beside them
        more = [wrap(cupy.asarray(np.concatenate([x] * 5))) for x in (X, y, weights)]
    with counters() as counts:
        model.set_params(max_iter=2, tol=None).fit(*more[:2], sample_weight=more[2])
    assert counts.d2h_bytes + counts.h2d_bytes < 0.2 * 5 * X.nbytes
    assert gpulin.metrics.accuracy_score(given[1], model.predict(given[0])) == model.score(X, y)


@pytest.mark.parametrize("wrap", [OffersDlpack, OffersTheInterface])
def test_folds_are_cut_from_any_gpu_array(counters, wrap):
    import cupy

    X, y = blobs()
    with cupy.cuda.Device(len(gpulin.devices()) - 2):
        given = wrap(cupy.asarray(X))
    search = gpulin.LinearSVCCV([0.01], cv=2, scoring="jaccard", tol=1e-9)
    assert search.fit(given, y).best_score_ == pytest.approx(search.fit(X, y).best_score_)
    model = gpulin.ThresholdClassifier(gpulin.LinearSVC(tol=1e-9), cv=2)
    assert model.fit(given, y).f1_ == pytest.approx(model.fit(X, y).f1_)


@pytest.mark.parametrize("dtype", [object, "category"])
def test_cudf_labels_that_are_no_numbers(dtype):
    pandas, (X, y) = pytest.importorskip("pandas"), blobs()
    labels = pandas.Series(np.where(y, "yes", "no"), dtype=dtype)
    assert_same_model(
        gpulin.LinearSVC().fit(X, LikeCudf(labels)), gpulin.LinearSVC().fit(X, labels)
    )


@pytest.mark.parametrize("refusal", [BufferError, TypeError, None])
def test_an_array_that_dlpack_cannot_bring_is_read_by_numpy(monkeypatch, refusal):
    class Array(OffersDlpack):
        def __array__(self, dtype=None, copy=None):
            return self._array

        def __dlpack_device__(self):
            if refusal:
                raise refusal
            return 2, 0  # on a GPU

    monkeypatch.setitem(sys.modules, "cupy", None)
    (X, y), model = blobs(), gpulin.LinearSVC(device="cpu")
    assert_same_model(model.fit(Array(X), Array(y)), gpulin.LinearSVC().fit(X, y))


def test_an_array_from_another_stream_is_waited_for(cuda):
    import cupy

    X, y = blobs()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        given = OffersTheInterface(cupy.asarray(X) + 0)
    assert given.__cuda_array_interface__["stream"] == stream.ptr
    assert gpulin.LinearSVC().fit(given, y).objective_ == pytest.approx(
        gpulin.LinearSVC().fit(X, y).objective_, rel=1e-4
    )


def test_dlpack_from_the_host():
    X, y = blobs()
    assert_same_model(
        gpulin.LinearSVC().fit(OffersDlpack(X), OffersDlpack(y)), gpulin.LinearSVC().fit(X, y)
    )


def test_a_sparse_tensor_on_another_gpu_and_stream(counters, monkeypatch):
    """PyTorch has no simulated GPU, so this stands in for as much of it as gpulin calls."""
    import cupy

    index, (X, y) = len(gpulin.devices()) - 2, blobs()
    X = scipy.sparse.csr_array(X)
    with cupy.cuda.Device(index), cupy.cuda.Stream(non_blocking=True) as stream:
        parts = [OffersDlpack(cupy.asarray(x) + 0) for x in (X.data, X.indices, X.indptr)]

    class Tensor:
        is_cuda, dtype, layout, shape, device = (
            True,
            "float64",
            "csr",
            X.shape,
            SimpleNamespace(index=index),
        )
        detach = to_sparse_csr = lambda self: self
        values, col_indices, crow_indices = (lambda self, part=part: part for part in parts)

    kinds = {name: name for name in ("bfloat16", "float64", "strided")}
    devices = SimpleNamespace(device=contextlib.nullcontext, current_stream=lambda: stream)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, cuda=devices, **kinds))
    model = gpulin.LinearSVC().fit(Tensor(), y)
    assert model.device_ == f"cuda:{index}"
    assert model.objective_ == pytest.approx(gpulin.LinearSVC().fit(X, y).objective_, rel=1e-4)


@pytest.mark.parametrize(
    "wait",
    [
        "slot.loaded.synchronize()",
        "copier.wait_event(slot.used)",
        "cupy.cuda.get_current_stream().wait_event(slot.loaded)",
    ],
)
def test_staging_needs_each_wait(counters, wait):
    code = f"""
import cudasim, inspect
from gpulin._arrays import output_backend, read_features
from gpulin._arrays.cuda import chunked, staging
source = inspect.getsource(staging.staged)
exec(source.replace({wait!r}, "pass"), vars(staging))
chunked.staged, backend = staging.staged, output_backend("cuda", 1)
backend.allowance = 2**15
matrix = backend.matrix(np.random.default_rng(0).random((600, 50)))
try:
    matrix.product(cupy.ones((50, 1)), cupy.empty((600, 1)))
except cudasim.StreamHazard:
    print("refused")
"""
    assert run_python(SMALL_GPU + code, simulator=True).strip() == "refused"


def test_the_check_runs_every_kernel(counters, capsys):
    with counters() as counts:
        assert main(["info", "--check"]) == 0
    printed = capsys.readouterr().out
    assert "cuSPARSE" in printed
    assert printed.endswith("All checks passed.\n")
    sources = (x for x in (ROOT / "gpulin").rglob("*.py") if "proximal" not in x.parts)
    written = re.findall(
        r'(?:"gpulin|void gpulin|(?<!host\.)(?<!patches\.)apply\(\s*)_(\w+)',
        "".join(x.read_text() for x in sources),
    )
    assert len(set(written)) > 40
    assert {name for name in written if not counts.kernels[f"gpulin_{name}"]} == set()


def test_the_check_names_a_wrong_kernel(cuda, monkeypatch, capsys):
    from gpulin._arrays.cuda import cells

    monkeypatch.setattr(gpulin, "devices", lambda found=gpulin.devices()[:2]: found)  # noqa: B008
    checks = [x for x in _diagnostics._checks() if x[0] in ("sampled Hessian", "tf-idf")]
    monkeypatch.setattr(_diagnostics, "_checks", lambda: checks)
    monkeypatch.setattr(cells, "_SOURCE", cells._SOURCE.replace("atomicAdd(", "atomicExch("))
    monkeypatch.setattr(cells, "_kernel", cells._kernel.__wrapped__)
    assert main(["info", "--check"]) == 1
    printed = capsys.readouterr()
    assert re.findall(r"FAILED +(.*?)  ", printed.out) == ["sampled Hessian"]
    assert "bug report" in printed.err


def test_the_cpu_cannot_finish_a_check_for_the_gpu(cuda, monkeypatch):
    monkeypatch.setattr(
        "gpulin._solvers.newton.line_search.LineSearch.step",
        lambda _, weights, *__: 0 * weights[:1],
    )
    checks = [x for x in _diagnostics._checks() if x[0] == "Newton's method, softmax"]
    with pytest.warns(ConvergenceWarning):
        checks[0][2]("cuda")


def test_the_check_without_a_gpu():
    code = """
        import sys
        sys.modules["cupy"] = None
        from gpulin._cli.main import main
        main(["info", "--check"])
    """
    assert "nothing to check" in run_python(code)


def test_cubs_reductions_compile_and_give_the_same_predictions(counters):
    """A GPU takes them by default. Under CUDASIM_NVRTC=1 they are checked against CUB itself."""
    code = """
import cudasim
X, y = embeddings(400, 8, 200)
model = gpulin.LogisticRegression(tol=0.1).fit(X, y)
cupy._core.set_reduction_accelerators(["cub"])
with cudasim.counters() as counts:
    assert (model.predict(cupy.asarray(X)).get() == model.predict(X)).all()
print(*counts.kernels)
"""
    printed = run_python(SMALL_GPU + code, simulator=True)
    assert "cupy_cub_argmax" in printed and "cupy_cub_all" in printed


def test_a_gpu_without_cusolver_is_not_available(cuda, monkeypatch):
    def fail(*_):
        raise ImportError("libcusolver is missing")

    monkeypatch.setattr("cupy.cuda.device.get_cusolver_handle", fail)
    gpu = sys.modules["gpulin._arrays.devices"]._probe_gpu.__wrapped__(0)
    assert not gpu.available and "libcusolver" in gpu.detail


def test_the_simulator_cannot_pass_for_a_required_gpu(counters):
    command = [sys.executable, "-m", "pytest", "--collect-only", "tests/test_layers.py"]
    environment = {**os.environ, "GPULIN_REQUIRE_GPU": "1"}
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode and "no real GPU works" in done.stderr
