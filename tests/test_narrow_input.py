"""Input that is not a plain float matrix: large integers, half precision, columns of vectors."""

import tracemalloc

import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import scipy.special

import gpulin
from gpulin._arrays import output_backend, read_features

GENERATOR = np.random.default_rng(0)
X = GENERATOR.integers(-8, 8, (60, 5)).astype(np.float32) / 4  # exact in every float type
Y = (X @ GENERATOR.normal(size=(5, 3))).argmax(axis=1)
SECONDS = np.arange(60)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, ">i8"])
@pytest.mark.parametrize("sparse", [False, True])
def test_large_integers_are_not_rounded(backend, dtype, sparse):
    rows = (1_700_000_000 + SECONDS[:, None]).astype(dtype)
    if sparse:
        rows = scipy.sparse.csr_array(rows.astype(rows.dtype.newbyteorder("=")))
    model = gpulin.LogisticRegression(device=backend.device).fit(rows, SECONDS >= 30)
    assert model.score(rows, SECONDS >= 30) >= 0.95


@pytest.mark.parametrize("value", [2**24, 2**24 + 1, -(2**24) - 1, -(2**31)])
def test_integers_are_widened_only_where_float32_would_round_some(backend, value):
    features = read_features(backend.put(np.array([[0, value]], np.int32)))
    assert features.dtype == (np.float32 if value == 2**24 else np.float64)
    assert float(features.values.astype(features.dtype)[0, 1]) == value


def test_large_integers_in_a_sparse_tensor():
    torch = pytest.importorskip("torch")
    values = read_features(torch.tensor([[0, 2**24 + 1]]).to_sparse()).values
    assert values.data.tolist() == [2**24 + 1]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    "name", ["LogisticRegression", "LinearSVC", "RidgeClassifier", "Perceptron", "MultinomialNB"]
)
def test_half_precision_gives_the_model_of_float32(backend, dtype, name):
    model, expected = (getattr(gpulin, name)(device=backend.device) for _ in range(2))
    model.fit((X + 2).astype(dtype), Y)
    expected.fit(X + 2, Y)
    assert model.coef_.dtype == expected.coef_.dtype
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-4)
    assert (model.predict((X + 2).astype(dtype)) == expected.predict(X + 2)).all()


def _frame(library, **columns):
    table = pa.table(columns)
    if library == "polars":
        return pytest.importorskip("polars").from_arrow(table)
    if library == "arrow":
        return table
    return table.to_pandas(types_mapper=pd.ArrowDtype if library == "arrow in pandas" else None)


LIBRARIES = ["pandas", "arrow in pandas", "polars", "arrow"]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("fixed", [False, True])
def test_a_column_of_vectors_is_its_matrix(library, fixed):
    vectors = pa.FixedSizeListArray.from_arrays(X.ravel(), 5) if fixed else pa.array(list(X))
    frame, expected = _frame(library, embedding=vectors), gpulin.LogisticRegression().fit(X, Y)
    for given in (frame, frame["embedding"]):
        model = gpulin.LogisticRegression().fit(given, Y)
        np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-5)
        assert (expected.predict(given) == model.predict(X)).all()


@pytest.mark.parametrize("library", LIBRARIES)
def test_vectors_beside_numbers(library):
    for extra, dtype in ((SECONDS, np.float32), (SECONDS + 1_700_000_000, np.float64)):
        values = read_features(_frame(library, a=extra, b=list(X), c=list(X[:, :2]))).values
        assert values.dtype == dtype
        np.testing.assert_array_equal(values, np.column_stack([extra, X, X[:, :2]]))


@pytest.mark.parametrize("row", [0, 7])
@pytest.mark.parametrize("cell", [None, np.nan, [1.0], [], "text"])
def test_a_missing_or_short_vector_is_refused(row, cell):
    cells = X.tolist()
    cells[row] = cell
    with pytest.raises(ValueError, match=rf"one length.*row {row} has"):
        gpulin.LinearSVC().fit(pd.DataFrame({"embedding": cells}), Y)


HALVES = [np.float16, ml_dtypes.bfloat16]


def _tall(dtype, rows, width=128):
    generator = np.random.default_rng(0)
    wide = generator.standard_normal((rows, width), np.float32)
    return wide.astype(dtype), wide[:, :3].argmax(axis=1)


def test_every_float16_is_widened_as_numpy_does():
    from gpulin._arrays.host.dense_kernels import widen_float16

    bits, out = np.arange(2**16, dtype=np.uint16), np.empty(2**16, np.float32)
    widen_float16(gpulin._jit.read_only(bits), out)
    np.testing.assert_array_equal(out, bits.view(np.float16).astype(np.float32))


@pytest.mark.parametrize("dtype", HALVES)
def test_half_precision_is_not_copied_on_the_cpu(dtype):
    rows, y = _tall(dtype, 40_000, 400)
    model = gpulin.LogisticRegression(tol=0.01, device="cpu", n_jobs=2).fit(rows[:5000], y[:5000])
    tracemalloc.start()
    try:
        assert model.fit(rows, y).score(rows, y) > 0.95
        assert tracemalloc.get_traced_memory()[1] < 0.75 * rows.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray])
def test_a_softmax_certificate_on_the_cpu_takes_the_rows_in_blocks(form):
    rows = _tall(np.float32, 30_000, 30)[0]
    y, weights = rows[:, :20].argmax(axis=1), 1.0 + np.arange(len(rows)) % 3
    given = form(rows)
    model = gpulin.LogisticRegression(C=0.01, device="cpu", n_jobs=2).fit(given, y, weights)
    tracemalloc.start()
    try:
        model.fit(given, y, weights)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    scores = given @ model.coef_.T.astype(float) + model.intercept_
    losses = scipy.special.logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
    expected = 0.01 * weights @ losses + 0.5 * (model.coef_.astype(float) ** 2).sum()
    assert model.objective_ == pytest.approx(expected, rel=1e-6)
    assert model.optimality_gap_ <= model.tol
    assert model.solver_ == "newton"
    assert peak < 8 * 4 * scores.size  # all at once, it takes 13 such float32 arrays


@pytest.mark.parametrize("dtype", HALVES)
def test_half_precision_crosses_the_bus_and_stays_as_it_is(counters, iterative, dtype):
    rows, y = _tall(dtype, 4000)
    gpulin.devices()
    with counters() as counts:
        model = gpulin.LogisticRegression(tol=0.3, device="cuda").fit(rows, y)
    assert counts.h2d_bytes < 1.2 * rows.nbytes
    assert counts.peak_extra_bytes < 2.5 * rows.nbytes
    with counters() as counts:
        assert model.score(rows, y) > 0.9
    assert counts.h2d_bytes < 1.1 * rows.nbytes


@pytest.mark.parametrize("dtype", HALVES)
def test_half_precision_on_a_gpu_or_in_chunks(cuda, iterative, monkeypatch, dtype):
    expected, model = (gpulin.LinearSVC(device=x) for x in ("cpu", "cuda"))
    objective = pytest.approx(expected.fit(X, Y).objective_, rel=2e-4)
    assert model.fit(cuda.put(X.astype(dtype)), Y).objective_ == objective
    monkeypatch.setattr("gpulin._arrays.cuda.backend._resident_bytes", lambda _: np.inf)
    assert model.fit(X.astype(dtype), Y).objective_ == objective


def test_a_bfloat16_tensor_is_read_in_place():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(X, dtype=torch.bfloat16, requires_grad=True)
    values = read_features(tensor).values
    assert values.ctypes.data == tensor.data_ptr()
    np.testing.assert_array_equal(values.astype(np.float32), X)


@pytest.mark.parametrize("size", [0, 1e-20, 1, 1e20])
@pytest.mark.parametrize("outputs", [1, 3])
def test_tensor_cores_read_float16_in_place_at_any_scale(counters, size, outputs):
    device, weights = output_backend("cuda:0", 1), np.float32(size) * X[:5, :outputs] / 3
    matrix, placed = device.matrix(X.astype(np.float16)), device.from_host(weights)
    scores, back = (device.xp.empty((rows, outputs), dtype="f") for rows in X.shape)
    with counters() as counts, device.rounding(True):
        matrix.product(placed, scores)
        matrix.transposed_product(scores, back)
    assert not any("float16_float32" in name for name in counts.kernels)
    np.testing.assert_allclose(back.get(), X.T @ X @ weights, atol=0.1 * size)


@pytest.mark.parametrize("dtype", HALVES)
def test_a_search_on_half_precision_chooses_as_on_float32(backend, dtype):
    search = gpulin.LogisticRegressionCV(Cs=[0.01, 1], cv=2, device=backend.device)
    expected = search.fit(X, Y).validation_scores_
    np.testing.assert_array_equal(search.fit(X.astype(dtype), Y).validation_scores_, expected)
