"""Faults that users of other linear-model libraries have met, for every estimator and backend."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import load_breast_cancer, load_svmlight_file

import gpulin
from tests.support import (
    CERTIFIED,
    ESTIMATORS,
    assert_same_model,
    blobs,
    each_certified,
    each_estimator,
    each_storage,
    host,
    objective,
    run_python,
)

A = np.array([[2.0, 0, 1], [1, 0, 0], [0, 3, 1], [0, 1, 0]])
y = np.array([0, 0, 1, 1])


def raw_csr(data, indices, indptr, shape=(4, 3), index_type=np.int32):
    """A CSR matrix of exactly these parts, which SciPy has had no chance to check or tidy."""
    X = scipy.sparse.csr_array(shape)
    X.data = np.array(data, float)
    X.indices, X.indptr = np.array(indices, index_type), np.array(indptr, index_type)
    return X


@each_estimator
def test_a_million_columns_stay_sparse(backend, make):
    generator = np.random.default_rng(0)
    columns = generator.integers(10**6, size=10**5)
    X = scipy.sparse.csr_array(
        (np.full(10**5, 0.3, np.float32), columns, np.arange(0, 10**5 + 1, 10)), (10**4, 10**6)
    )
    labels = generator.integers(2, size=10**4)
    model = make(device=backend.device, tol=0.01)
    if hasattr(model, "batch_size"):
        model.set_params(batch_size=1000, max_iter=3, tol=None, fit_intercept=False)
    # A dense copy would take 40 GB.
    assert model.fit(X, labels).score(X, labels) > 0.95


@each_estimator
def test_int64_indices_give_the_int32_model(backend, make):
    narrow = scipy.sparse.csr_array(A)
    wide = raw_csr(narrow.data, narrow.indices, narrow.indptr, index_type=np.int64)
    assert_same_model(*(make(device=backend.device).fit(backend.put(X), y) for X in (narrow, wide)))


@each_estimator
def test_a_model_beyond_32_bit_offsets_is_refused_before_it_is_allocated(backend, make):
    X = raw_csr(np.ones(4000), np.arange(4000) * 2**19, np.arange(4001), (4000, 2**31), np.int64)
    with pytest.raises(MemoryError, match=r"2,147,483,648 features x 4,000 classes.*fewer"):
        make(device=backend.device).fit(X, np.arange(4000))


def test_more_entries_on_a_gpu_than_it_can_index_are_refused(cuda):
    import cupy

    from gpulin._arrays import CsrParts
    from gpulin._arrays.cuda.backend import CudaBackend

    huge = cupy.broadcast_to(cupy.ones(1, np.float32), (2**31 + 5,))
    with pytest.raises(ValueError, match=r'fewer than 2\*\*31.*device="cpu"'):
        CudaBackend(0).matrix(CsrParts(huge, huge, huge, (10, 10)))


@each_estimator
def test_repeated_and_unsorted_entries_are_summed_on_a_copy(backend, make):
    indices, indptr = [2, 0, 0, 0, 1, 2, 1, 1, 1], [0, 3, 4, 8, 9]
    X = raw_csr(np.ones(9), indices, indptr)
    for part in (X.data, X.indices, X.indptr):
        part.flags.writeable = False
    expected = make(device=backend.device).fit(scipy.sparse.csr_array(A), y)
    for given in (X, backend.put(X)):
        model = make(device=backend.device).fit(given, y)
        assert_same_model(model, expected, atol=1e-9)
        np.testing.assert_allclose(host(model.decision_function(given)), model.decision_function(A))
        parts = [host(part).tolist() for part in (given.data, given.indices, given.indptr)]
        assert parts == [[1] * 9, indices, indptr]


@each_estimator
@pytest.mark.parametrize(
    ("indices", "indptr"),
    [
        ([0, 1, 3, 0], [0, 1, 2, 3, 4]),
        ([0, -1, 2, 0], [0, 1, 2, 3, 4]),
        ([0, 1, 2, 0], [0, 3, 2, 3, 4]),
        ([0, 1, 2, 0], [0, 1, 2, 3, 9]),
        ([0, 1, 2, 0], [1, 1, 2, 3, 4]),
    ],
)
def test_malformed_csr_is_refused(backend, make, indices, indptr):
    model = make(device=backend.device).fit(A, y)
    placed = backend.put(raw_csr(np.ones(4), [0, 1, 2, 0], range(5)))
    placed.indices, placed.indptr = (backend.put(np.int32(x)) for x in (indices, indptr))
    for X in (raw_csr(np.ones(4), indices, indptr), placed):
        with pytest.raises(ValueError, match="malformed"):
            model.fit(X, y)
        with pytest.raises(ValueError, match="malformed"):
            model.predict(X)


@each_storage
def test_perceptron_intercept_is_rosenblatts(backend, store):
    model = gpulin.Perceptron(batch_size=1, shuffle=False, max_iter=5, tol=None)
    model.set_params(device=backend.device).fit(store([[1.0], [2], [3], [4]]), y)
    assert (model.coef_.item(), model.intercept_.item()) == (4, -3)


@each_storage
def test_unscaled_features_reach_the_optimum_with_defaults(backend, store):
    X, labels = load_breast_cancer(return_X_y=True)
    model = gpulin.LogisticRegression(device=backend.device).fit(store(X), labels)
    assert objective(model, X, labels) == pytest.approx(53.794611, rel=1e-4)


@pytest.mark.parametrize(
    ("loss", "optimum"),
    [("hinge", 96.498278), ("squared_hinge", 121.134724), ("logistic", 98.2268)],
)
@pytest.mark.parametrize("tol", [0.5, 1e-2, 1e-4, 1e-7])
def test_the_gap_covers_the_true_excess(backend, data_folder, loss, optimum, tol):
    X, labels = load_svmlight_file(data_folder / "heart_scale")
    model = CERTIFIED[loss](fit_intercept=False, tol=tol, device=backend.device).fit(X, labels)
    value = objective(model, X, labels)
    assert model.objective_ == pytest.approx(value, rel=1e-12)
    # The optima are known to six decimals.
    assert -5e-7 <= value - optimum <= model.optimality_gap_ * value + 5e-7
    assert model.optimality_gap_ <= tol


@each_estimator
@each_storage
def test_huge_values_get_a_clear_error(backend, make, store):
    with pytest.raises(ValueError, match=r"too large.*rescale"):
        make(device=backend.device).fit(store([[-1e100], [1e100]]), [0, 1])


@pytest.mark.parametrize(
    "model", [gpulin.SGDClassifier("log_loss"), gpulin.LogisticRegression()], ids=["ovr", "softmax"]
)
def test_extreme_scores_give_finite_probabilities(backend, model):
    row = backend.put(np.zeros((1, 3)))
    model.fit(A, [0, 1, 2, 2]).intercept_ = np.array([-900.0, -901, -902])
    expected = np.exp([0, -1, -2]) / np.exp([0, -1, -2]).sum()
    np.testing.assert_allclose(host(model.predict_proba(row))[0], expected)
    model.fit(A, y).intercept_ = np.array([3000.0])
    np.testing.assert_allclose(host(model.predict_log_proba(row)), [[-3000, 0]])
    np.testing.assert_array_equal(host(model.predict_proba(row)), [[0, 1]])


@each_estimator
def test_concurrent_fits_equal_the_serial_one(backend, make):
    X, labels = blobs(classes=3)
    X = scipy.sparse.csr_array(X)
    serial = make(device=backend.device).fit(X, labels)
    with ThreadPoolExecutor(4) as pool:
        for model in pool.map(lambda _: make(device=backend.device).fit(X, labels), range(4)):
            assert_same_model(model, serial, atol=0 if backend.device == "cpu" else 1e-9)


@each_estimator
@pytest.mark.parametrize("names", [["ham", "spam"], [-7, 40], [False, True]])
def test_any_labels_give_the_same_weights_and_come_back(backend, make, names):
    X, labels = backend.put(A), np.array(names)[y]
    model = make(device=backend.device).fit(X, labels)
    assert_same_model(model, make(device=backend.device).fit(X, y))
    predicted = model.predict(X)
    assert isinstance(predicted, np.ndarray if names[0] == "ham" else type(X))
    assert predicted.dtype == labels.dtype
    np.testing.assert_array_equal(host(predicted), labels)


@each_certified
@each_storage
def test_weights_equal_repeated_rows_and_a_smaller_c(backend, make, store):
    def fit(X, labels, weights=None, C=1):
        return make(C=C, tol=1e-11, device=backend.device).fit(store(X), labels, weights)

    rows = [0, 0, 0, 2, 3, 3]
    assert_same_model(fit(A, y, [3, 0, 1, 2]), fit(A[rows], y[rows]), atol=1e-5)
    assert_same_model(fit(A, y, [0.5] * 4), fit(A, y, C=0.5), atol=1e-5)


@each_storage
@pytest.mark.parametrize("batch_size", [1, 7, 64, 1000])
def test_perceptron_ends_without_a_mistake_on_separable_data(backend, store, batch_size):
    X, _ = blobs(100)
    margins = X @ [1, -2, 0.5, 0, 1] + 0.7
    X, labels = X[abs(margins) > 0.5], margins[abs(margins) > 0.5] > 0
    model = gpulin.Perceptron(batch_size=batch_size, tol=None, device=backend.device)
    assert model.fit(store(X), labels).n_iter_ < 1000
    assert (np.where(labels, 1, -1) * model.decision_function(X) > 0).all()


@each_estimator
def test_one_class_is_named_as_the_cause(backend, make):
    with pytest.raises(ValueError, match="only one class"):
        make(device=backend.device).fit(A, [1, 1, 1, 1])


@each_estimator
@pytest.mark.parametrize("order", ["C", "F"])
def test_float32_input_is_not_copied(make, order):
    X, labels = blobs(40_000, 200, spread=0.1)
    X = np.asarray(X, np.float32, order=order)
    model = make(device="cpu", tol=0.01, n_jobs=2).fit(X[:1000], labels[:1000])
    tracemalloc.start()
    try:
        model.fit(X, labels).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.3 * X.nbytes


def test_models_from_a_gpu_open_without_cupy(cuda, tmp_path):
    X, labels = blobs(classes=3)
    models = [make(device="cuda").fit(cuda.put(X), labels) for make in ESTIMATORS.values()]
    expected = [host(model.predict(cuda.put(X))).tolist() for model in models]
    path = tmp_path / "models.pickle"
    path.write_bytes(pickle.dumps((models, X)))
    assert b"gpulin._" not in path.read_bytes()
    printed = run_python(f"""
        import pickle, sys
        sys.modules["cupy"] = None
        models, X = pickle.load(open({str(path)!r}, "rb"))
        print([model.predict(X).tolist() for model in models])
    """)
    assert printed.strip() == str(expected)
