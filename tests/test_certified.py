"""`LinearSVC` and `LogisticRegression`, against optima that other solvers find."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model, svm
from sklearn.exceptions import ConvergenceWarning

import gpulin
from bench.generated import zipf_text
from tests.support import (
    CERTIFIED,
    assert_same_model,
    blobs,
    each_certified,
    each_storage,
    objective,
)


def reference_optimum(model, X, y, weights):
    """An objective that scikit-learn's solvers reach, which is at least the true optimum."""
    rival = type(model)(**model.get_params())
    options = {"C": model.C, "fit_intercept": model.fit_intercept, "max_iter": 10**6}
    if isinstance(model, gpulin.LinearSVC):
        options.update(loss=model.loss, intercept_scaling=model.intercept_scaling_)
        solver = svm.LinearSVC(tol=1e-9, random_state=0, **options)
    else:
        solver = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10, **options)
    solver.fit(X, y, sample_weight=weights)
    rival.coef_, rival.classes_ = solver.coef_, solver.classes_
    rival.intercept_ = np.zeros(len(solver.coef_)) + solver.intercept_
    return objective(rival, X, y, weights[:, None])


@each_certified
@each_storage
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(("dtype", "tol"), [("f", 0.3), ("f", 1e-4), ("d", 1e-8)])
def test_the_gap_is_a_true_bound(backend, make, store, classes, dtype, tol):
    X, y = blobs(classes=classes)
    X, weights = (X + 0.5 * (X != 0)).astype(dtype), np.random.default_rng(0).random(len(y)) + y
    model = make(tol=tol, device=backend.device).fit(backend.put(store(X)), y, weights)
    value = objective(model, X, y, weights[:, None])
    optimum = reference_optimum(model, X.astype(float), y, weights)
    assert model.objective_ == pytest.approx(value, rel=1e-12)
    assert 0 <= model.optimality_gap_ <= tol
    assert value - optimum <= (model.optimality_gap_ + 1e-13) * value
    assert value >= optimum * (1 - 1e-8)


@each_certified
@given(
    seed=st.integers(0, 10**6),
    rows=st.integers(6, 300),
    features=st.integers(1, 40),
    classes=st.integers(2, 5),
    C=st.sampled_from([1e-4, 0.1, 1, 100]),
    scale=st.sampled_from([0, 1, 2]),
    dtype=st.sampled_from("fd"),
    intercept=st.booleans(),
)
def test_random_problems_converge(make, seed, rows, features, classes, C, scale, dtype, intercept):
    X, y = blobs(rows, features, classes, seed)
    X = (X * 10 ** np.random.default_rng(seed).uniform(-scale, scale, features)).astype(dtype)
    loose, tight = (make(C=C, tol=tol, fit_intercept=intercept).fit(X, y) for tol in (0.1, 1e-5))
    assert tight.optimality_gap_ <= 1e-5
    value = objective(loose, X, y)
    assert value - objective(tight, X, y) <= (loose.optimality_gap_ + 1e-12) * value


@pytest.mark.parametrize("classes", [2, 5])
def test_an_unbalanced_free_intercept_cannot_fake_a_small_gap(backend, classes):
    y = np.maximum(np.arange(100) - 100 + classes, 0)
    X = np.zeros((100, 1))
    model = gpulin.LogisticRegression(tol=0.999, device=backend.device).fit(X, y)
    counts = np.bincount(y)
    optimum = -np.sum(counts * np.log(counts / 100))
    assert model.objective_ - optimum <= (model.optimality_gap_ + 1e-12) * model.objective_
    assert model.set_params(tol=1e-9).fit(X, y).objective_ == pytest.approx(optimum, rel=1e-9)


def test_the_hinge_optimum_equals_that_of_its_quadratic_program(backend):
    X, y = blobs(30, 3)
    signed = np.column_stack([X, np.full(30, 5.0)]) * (2 * y - 1)[:, None]
    kernel = signed @ signed.T
    dual = scipy.optimize.minimize(
        lambda alpha: (0.5 * alpha @ kernel @ alpha - alpha.sum(), kernel @ alpha - 1),
        np.zeros(30),
        jac=True,
        method="SLSQP",
        bounds=[(0, 2)] * 30,
        options={"ftol": 1e-14, "maxiter": 1000},
    )
    model = gpulin.LinearSVC(
        loss="hinge", C=2, intercept_scaling=5, tol=1e-9, device=backend.device
    )
    model.fit(scipy.sparse.csr_array(X), y)
    assert objective(model, X, y) == pytest.approx(-dual.fun, rel=1e-7)


@each_certified
def test_a_float32_fit_finishes_in_float64_when_it_must(backend, iterative, make):
    X, y = blobs()
    X = scipy.sparse.csr_array(100 * X, dtype=np.float32)
    model = make(tol=1e-13 if make is not CERTIFIED["hinge"] else 1e-10, device=backend.device)
    assert model.fit(X, y).optimality_gap_ <= model.tol
    assert model.coef_.dtype == np.float64
    assert model.decision_function(X).dtype == np.float32


@each_certified
def test_stopping_short_warns_with_the_gap_and_a_remedy(backend, make):
    X, y = blobs()
    model = make(max_iter=1, tol=1e-9, device=backend.device)
    with pytest.warns(ConvergenceWarning, match=r"gap of .*Raise max_iter"):
        model.fit(scipy.sparse.csr_array(X), y)
    assert model.n_iter_ == 1
    assert model.optimality_gap_ > 1e-9


@each_certified
def test_a_warm_start_begins_at_the_fitted_model(backend, make):
    X, y = zipf_text(200, 300, 10)
    model = make(warm_start=True, tol=1e-6, device=backend.device).fit(X, y)
    cold, optimum = np.max(model.n_iter_), model.objective_
    assert np.max(model.set_params(tol=1e-3).fit(X, y).n_iter_) < cold / 2
    assert model.objective_ == pytest.approx(optimum, rel=1e-3)
    fresh = make(C=3, device=backend.device).fit(X, y)
    assert model.set_params(C=3).fit(X, y).objective_ == pytest.approx(fresh.objective_, rel=1e-3)


@each_certified
def test_multilabel_columns_equal_separate_fits(backend, make):
    X, _ = blobs()
    Y = (X[:, :3] + np.random.default_rng(0).normal(size=(60, 3)) > [0, 1, -1]).astype(int)
    tables = [{0: 1, 1: 2}, {1: 5}, {0: 3}]
    options = {"tol": 1e-10, "device": backend.device}
    X = scipy.sparse.csr_array(X)
    model = make(class_weight=tables, **options).fit(X, scipy.sparse.csr_array(Y))
    for label, table in enumerate(tables):
        single = make(class_weight=table, **options).fit(X, Y[:, label])
        np.testing.assert_allclose(model.coef_[label], single.coef_[0], atol=3e-4)
        np.testing.assert_array_equal(model.predict(X)[:, label], single.predict(X))


def test_a_label_that_never_or_always_occurs_gets_a_finite_intercept(backend):
    X, y = blobs()
    Y = np.column_stack([np.zeros(60), y, np.ones(60)])
    model = gpulin.LogisticRegression(device=backend.device).fit(X, Y)
    np.testing.assert_allclose(model.intercept_[[0, 2]], [-np.log(121), np.log(121)])
    assert not model.coef_[[0, 2]].any()
    assert model.objective_ == pytest.approx(gpulin.LogisticRegression().fit(X, y).objective_, 1e-4)
    np.testing.assert_array_equal(model.fit(X, Y[:, [0, 2]]).predict(X), Y[:, [0, 2]])


def test_a_class_without_weight_is_never_predicted(backend):
    X, y = blobs(classes=4)
    options = {"tol": 1e-10, "device": backend.device}
    model = gpulin.LogisticRegression(**options).fit(X, y, y != 1)
    without = gpulin.LogisticRegression(**options).fit(X[y != 1], y[y != 1])
    np.testing.assert_array_equal(model.predict(X), without.predict(X))


@each_certified
@pytest.mark.parametrize("classes", [2, 3])
def test_balanced_class_weights_equal_their_sample_weights(make, classes):
    X, y = blobs(classes=classes)
    y[:20] = 0
    weights = len(y) / (classes * np.bincount(y)[y])
    assert_same_model(make(class_weight="balanced").fit(X, y), make().fit(X, y, weights), 1e-9)


@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_equal_scikit_learns(backend, classes):
    X, y = blobs(classes=classes)
    model = gpulin.LogisticRegression(tol=1e-12, device=backend.device).fit(X, y)
    expected = linear_model.LogisticRegression(tol=1e-12, solver="newton-cholesky").fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-5)


@each_certified
@pytest.mark.parametrize("classes", [2, 5])
def test_threads_repeat_their_bits_and_agree_with_numpy(make, classes, monkeypatch):
    X, y = zipf_text(6000, 3000, 40, classes)
    first, second = (make(n_jobs=3, device="cpu").fit(X, y) for _ in range(2))
    assert_same_model(first, second)
    monkeypatch.setattr("gpulin._jit.available", lambda: False)
    plain = make(n_jobs=1, device="cpu").fit(X, y)
    assert objective(first, X, y) == pytest.approx(objective(plain, X, y), rel=1e-4)


@each_certified
def test_short_warm_fits_add_up_on_counts(make):
    X, y = zipf_text(1500, 1200, 60)
    X.data = np.ceil(10 * X.data)
    optimum = make(device="cpu").fit(X, y)
    model = make(warm_start=True, max_iter=10, device="cpu")
    with pytest.warns(ConvergenceWarning):
        for _ in range(np.max(optimum.n_iter_) // 5 + 1):
            model.fit(X, y)
    assert model.objective_ == pytest.approx(optimum.objective_, rel=1e-3)
    flipped = model.set_params(max_iter=None).fit(X, 1 - y)
    assert flipped.objective_ == pytest.approx(optimum.objective_, rel=1e-4)


def test_the_seed_changes_the_path_and_not_the_optimum():
    X, y = zipf_text(1500, 1200, 60)
    seeds = (1, np.random.RandomState(2))
    first, second = (gpulin.LinearSVC(random_state=seed, device="cpu").fit(X, y) for seed in seeds)
    assert not np.array_equal(first.coef_, second.coef_)
    assert first.objective_ == pytest.approx(second.objective_, rel=1e-4)
