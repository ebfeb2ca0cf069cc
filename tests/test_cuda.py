"""Which device runs a job, and how much a GPU is asked to do, by the simulator's counters."""

import gc

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone

import gpulin
from bench.data import size_in_bytes
from bench.generated import embeddings, zipf_text
from tests.support import blobs, each_certified, each_estimator, each_online, host, objective

PRODUCTS = ("cusparse.SpMV", "cusparse.SpMM", "cublas.gemv", "cublas.gemm")
each_form = pytest.mark.parametrize("form", ["dense", "csr"])


def problem(form, classes=2, rows=1000):
    return (
        embeddings(rows, 400, classes) if form == "dense" else zipf_text(rows, 2500, 300, classes)
    )


def products(counts):
    return sum(counts.calls[name] for name in PRODUCTS)


def counted_fit(counters, model, X, y):
    gpulin.devices()  # the first probe of a device is not part of a fit
    with counters() as counts:
        model.set_params(device="cuda").fit(X, y)
    return counts


@each_estimator
@pytest.mark.parametrize("form", ["dense", "fortran", "csr", "unsorted"])
def test_x_crosses_once_and_takes_bounded_memory(counters, make, form):
    dense = form in ("dense", "fortran")
    X, y = problem("dense" if dense else "csr", rows=2000)
    if form == "fortran":
        X = np.asfortranarray(X)
    elif form == "unsorted":
        X = X[:, np.random.default_rng(0).permutation(X.shape[1])]
    model = make(tol=0.02)
    counts, size = counted_fit(counters, model, X, y), size_in_bytes(X)
    assert size <= counts.h2d_bytes < 1.1 * size
    assert counts.d2h_bytes < 0.02 * size
    # No allowance is made for the solver's state, which is small here.
    assert counts.peak_extra_bytes < (1.5 if dense else 2.5) * size


@each_estimator
@each_form
def test_device_input_is_never_copied_to_the_host(cuda, counters, make, form):
    X, y = problem(form)
    model, placed = make(tol=0.02), cuda.put(X)
    counts = counted_fit(counters, model, placed, y)
    assert counts.h2d_bytes + counts.d2h_bytes < 0.1 * size_in_bytes(X)
    model.predict(placed)
    for name in ("predict", "decision_function", "predict_proba"):
        if hasattr(model, name):
            with counters() as counts:
                getattr(model, name)(placed)
            assert counts.d2h_bytes <= 4
            assert counts.h2d_bytes <= 32


@each_online
@each_form
@pytest.mark.parametrize("classes", [2, 20])
@pytest.mark.parametrize("early_stopping", [False, True])
def test_the_cost_of_a_minibatch_by_products(counters, make, form, classes, early_stopping):
    X, _ = embeddings(1000, 30, 2) if form == "dense" else zipf_text(1000, 60, 30)
    y = np.arange(1000) % classes
    options = {"average": True, "tol": None, "early_stopping": early_stopping, "batch_size": 20}
    short, long = (counted_fit(counters, make(max_iter=n, **options), X, y) for n in (1, 3))
    batches = 2 * (45 if early_stopping else 50)
    work = long.launches + long.library_calls - short.launches - short.library_calls
    assert 2 * batches <= work <= 15 * batches
    assert long.syncs - short.syncs <= 2 * 2
    assert long.allocations - short.allocations <= 2 * 2


@each_form
def test_large_batches_are_library_products(counters, form):
    X, y = problem(form, classes=3, rows=2200)
    models = (gpulin.Perceptron(batch_size=1100, max_iter=n, tol=None) for n in (2, 3))
    short, long = (counted_fit(counters, model, X, y).calls for model in models)
    name = "cublas.gemm" if form == "dense" else "cusparse.SpMM"
    # Two for each of two batches, and two for the preconditioner, which is dense in either form.
    assert long[name] - short[name] == (8 if form == "dense" else 4)


@pytest.mark.parametrize(
    "model", [gpulin.LogisticRegression(tol=0.1), gpulin.MultinomialNB()], ids=repr
)
def test_predict_downloads_only_the_best_class(counters, model):
    X, y = zipf_text(1000, 200, 10, 100)
    expected = model.set_params(device="cpu").fit(X.astype(float), y).predict(X.astype(float))
    with counters() as counts:
        predicted = model.set_params(device="cuda").predict(X.astype(float))
    np.testing.assert_array_equal(predicted, expected)
    assert products(counts) == 1
    assert counts.d2h_bytes <= 9 * len(y)


def test_auto_uploads_a_matrix_to_score_many_classes_but_not_one(counters, monkeypatch):
    X, y = embeddings(2000, 100, 200)
    few, many = (gpulin.RidgeClassifier(n_jobs=1).fit(X, labels) for labels in (y > 99, y))
    for name in ("START_UP", "SET_UP"):
        monkeypatch.setattr(f"gpulin._arrays.seconds.{name}", 0)
    for model in (few, many):
        with counters() as counts:
            model.predict(X)
        assert (counts.h2d_bytes >= X.nbytes) == (model is many)


@pytest.mark.parametrize(("form", "classes"), [("dense", 1000), ("csr", 150)])
def test_a_softmax_of_many_classes_holds_under_three_arrays_of_scores(counters, form, classes):
    X, y = embeddings(4000, 4, classes)
    X = X if form == "dense" else scipy.sparse.csr_array(X)
    model, cells = gpulin.LogisticRegression(C=0.02, tol=1e-4), 4000 * classes
    counts = counted_fit(counters, model, X, y)
    assert counts.peak_extra_bytes < 3 * 4 * cells
    # The flows between classes cross, once for a certificate, and nothing of rows x classes.
    assert counts.h2d_bytes < 20 * size_in_bytes(X) + 200 * len(y)
    assert counts.d2h_bytes < 8 * classes**2 + 100 * len(y)
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-6)
    assert model.objective_ == pytest.approx(
        clone(model).set_params(device="cpu").fit(X, y).objective_, rel=1e-4
    )


@each_certified
@each_form
@pytest.mark.parametrize("classes", [2, 5])
def test_newton_waits_at_most_once_in_four_products(counters, make, form, classes):
    counts = counted_fit(counters, make(), *problem(form, classes, rows=400))
    assert 4 * (counts.syncs - 2) <= products(counts)  # less the result's own two


@each_certified
@each_form
def test_a_newton_step_allocates_nothing_and_costs_the_same_for_twenty_classes(
    counters, make, form, monkeypatch
):
    from gpulin._solvers.newton.conjugate_gradient import ConjugateGradient

    solve, records = ConjugateGradient.solve, []

    def counted_solve(*arguments):
        with counters() as counts:
            steps = solve(*arguments)
        if steps:  # at zero weights, the preconditioner alone gives the direction
            work = (counts.launches + counts.library_calls) / steps
            records[-1].append((work, counts.allocations))
        return steps

    monkeypatch.setattr(ConjugateGradient, "solve", counted_solve)
    for classes in (3, 20):
        records.append([])
        make(tol=1e-3, device="cuda").fit(*problem(form, classes, rows=200))
    # Set-up is shared among a solve's steps, so whole launches are compared.
    three, twenty = ({int(work) for work, _ in record} for record in records)
    assert max(twenty) <= max(three)
    assert not any(allocations for record in records for _, allocations in record[1:])


def test_auto_sends_only_large_host_jobs_to_the_gpu(request):
    X, y = blobs()
    assert gpulin.LinearSVC().fit(X, y).device_ == "cpu"
    request.getfixturevalue("eager_auto")
    for model in (gpulin.LinearSVC(), gpulin.SGDClassifier(max_iter=1, tol=None)):
        assert model.fit(X, y).device_ == "cuda:0"
        assert isinstance(model.predict(X), np.ndarray)


def test_a_numbered_gpu(cuda):
    count, (X, y) = len(gpulin.devices()) - 1, blobs()
    with pytest.raises(RuntimeError, match=f"has {count} GPU"):
        gpulin.LinearSVC(device=f"cuda:{count}").fit(X, y)
    last = f"cuda:{count - 1}"
    for given in (X, cuda.put(scipy.sparse.csr_array(X))):
        model = gpulin.LinearSVC(device=last).fit(given, y)
        assert model.device_ == last
        np.testing.assert_array_equal(host(model.predict(given)), model.predict(X))


def test_the_device_copy_follows_the_coefficients_and_dies_with_the_model(cuda):
    from gpulin._arrays.room import _copies as _device_weights

    X, y = blobs()
    model, placed = gpulin.LinearSVC().fit(X, y), cuda.put(X)
    names = set(vars(model))
    model.decision_function(placed)
    model.coef_[0, 0] += 1
    model.intercept_ += 1
    expected = X @ model.coef_[0] + model.intercept_
    np.testing.assert_allclose(host(model.decision_function(placed)), expected)
    assert set(vars(model)) == names
    gc.collect()
    kept = len(_device_weights)
    del model
    assert len(_device_weights) == kept - 1


def test_work_goes_to_the_callers_stream(cuda):
    import cupy
    from cupy.cuda import cusparse

    X, y = blobs()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        model = gpulin.LinearSVC().fit(cuda.put(scipy.sparse.csr_array(X)), y)
        assert cusparse.getStream(cupy.cuda.device.get_cusparse_handle()) == stream.ptr
    assert model.objective_ == pytest.approx(gpulin.LinearSVC().fit(X, y).objective_, rel=1e-4)


@pytest.mark.parametrize("batch_size", [1, 7])
def test_cusparse_gets_aligned_arrays(cuda, monkeypatch, batch_size):
    from gpulin._arrays.cuda.cusparse import SparseOperator

    multiply, remainders = SparseOperator.multiply, set()

    def checked(self, *dense, **options):
        remainders.update(x.data.ptr % 16 for x in (self.data, self.indices, self.indptr, *dense))
        multiply(self, *dense, **options)

    monkeypatch.setattr(SparseOperator, "multiply", checked)
    X, y = zipf_text(50, 30, 5)
    gpulin.SGDClassifier(batch_size=batch_size, max_iter=1, tol=None, device="cuda").fit(X, y)
    gpulin.LogisticRegression(device="cuda").fit(X, y)
    assert remainders == {0}


def test_more_dense_columns_than_a_grid_is_high(cuda):
    X = np.eye(2, 2_100_000, dtype=np.float32)
    assert gpulin.Perceptron(device="cuda").fit(X, [0, 1]).score(X, [0, 1]) == 1
