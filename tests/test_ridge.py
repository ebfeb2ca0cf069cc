"""Ridge models against the normal equations, and information criteria against plain NumPy."""

import numpy as np
import pytest
import scipy.sparse
from scipy.special import softmax
from sklearn import linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpulin
from gpulin.metrics import information_criteria
from tests.support import blobs, each_storage, host


def regression(rows=50, features=6, targets=3):
    generator = np.random.default_rng(0)
    X = blobs(rows, features)[0]
    y = X @ generator.normal(size=(features, targets)) + generator.normal(5, 1, (rows, targets))
    return X, y, generator.integers(0, 3, rows).astype(float)


@each_storage
@pytest.mark.parametrize("shape", [(50, 6), (20, 40)])
@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_solves_the_normal_equations(backend, store, shape, intercept):
    X, y, weights = regression(*shape)
    model = gpulin.Ridge(2.0, tol=1e-12, fit_intercept=intercept, device=backend.device)
    model.fit(backend.put(store(X)), y, weights)
    A = np.column_stack([X, np.full(len(X), float(intercept))])
    penalty = np.diag([2.0] * X.shape[1] + [float(not intercept)])
    exact = np.linalg.solve(A.T @ (weights[:, None] * A) + penalty, A.T @ (weights[:, None] * y))
    np.testing.assert_allclose(model.coef_, exact[:-1].T, atol=1e-4)
    np.testing.assert_allclose(host(model.predict(backend.put(store(X)))), A @ exact, atol=1e-4)
    least = weights @ ((A @ exact - y) ** 2).sum(axis=1) + 2 * np.sum(exact[:-1] ** 2)
    assert model.objective_ == pytest.approx(least, rel=1e-9)


def test_a_tall_dense_ridge_takes_one_step():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(20_000, 100)) @ generator.normal(size=(100, 100)) + 3
    y = X @ generator.normal(size=(100, 4)) + generator.normal(size=(20_000, 4))
    model, exact = gpulin.Ridge(device="cpu").fit(X, y), linear_model.Ridge().fit(X, y)
    np.testing.assert_allclose(model.coef_, exact.coef_, atol=1e-5)
    assert np.max(model.n_iter_) == 1


@pytest.mark.parametrize("columns", [0, [0], [0, 1]])
def test_shapes_and_score_are_scikit_learns(columns):
    X, y, weights = regression()
    y = y[:, columns]
    ours, theirs = gpulin.Ridge(tol=1e-10).fit(X, y), linear_model.Ridge().fit(X, y)
    for name in ("coef_", "intercept_"):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)
    assert ours.score(X, y, weights) == pytest.approx(theirs.score(X, y, weights), abs=1e-5)


@pytest.mark.parametrize(("scale", "shift"), [(1e-25, 0), (1e25, 0), (1, 1e4), (0, 3)])
def test_targets_in_any_units(backend, scale, shift):
    X, y, _ = regression(targets=1)
    model = gpulin.Ridge(device=backend.device).fit(X.astype(np.float32), scale * y[:, 0] + shift)
    expected = linear_model.Ridge().fit(X, y[:, 0]).coef_
    np.testing.assert_allclose(model.coef_, scale * expected, atol=0.01 * scale)


def test_a_large_offset_does_not_drown_predictions(backend):
    X, y, _ = regression(targets=1)
    X, y = (10 * X).astype(np.int32), y[:, 0] + 1.7e9
    assert gpulin.Ridge(device=backend.device).fit(X, y).score(backend.put(X), y) > 0.5


@pytest.mark.parametrize("classes", [2, 4])
def test_the_classifier_is_scikit_learns(backend, classes):
    X, y = blobs(90, classes=classes)
    X, y, options = X[y + X[:, 0] > 0], y[y + X[:, 0] > 0], {"class_weight": "balanced"}
    ours = gpulin.RidgeClassifier(tol=1e-12, device=backend.device, **options).fit(X, y)
    theirs = linear_model.RidgeClassifier(**options).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-5)


def test_a_constant_label_is_met_exactly(backend):
    X, y = blobs()
    labels = np.column_stack([y, np.ones(60, int), np.zeros(60, int)])
    model = gpulin.RidgeClassifier(device=backend.device).fit(X, labels)
    assert model.decision_function(X)[:, 1:].tolist() == [[1, -1]] * 60


def test_a_million_columns_stay_sparse():
    X = scipy.sparse.random_array((5000, 10**6), density=1e-5, format="csr", rng=0)
    y = np.random.default_rng(0).normal(10, 1, 5000)
    assert gpulin.Ridge(0.1).fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize(
    ("y", "message"), [([1, np.nan, 2], "row 1"), (["a", "b", "c"], "numbers"), ([1, 2], "3 rows")]
)
def test_bad_targets(y, message):
    with pytest.raises(ValueError, match=message):
        gpulin.Ridge().fit(np.eye(3), y)


@each_storage
def test_criteria_of_ridge_follow_the_hat_matrix(backend, store):
    X, y, _ = regression(targets=2)
    model = gpulin.Ridge(30, device=backend.device).fit(X, y)
    singular = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    freedom = 2 * (1 + np.sum(singular**2 / (singular**2 + 30)))
    deviance = np.sum(50 * np.log(2 * np.pi * np.mean((y - model.predict(X)) ** 2, axis=0)) + 50)
    result = information_criteria(model, store(X), y)
    assert not result.estimated
    assert result.degrees_of_freedom == pytest.approx(freedom)
    assert result.aic == pytest.approx(deviance + 2 * freedom)
    assert result.bic == pytest.approx(deviance + np.log(50) * freedom)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("estimated", [False, True])
def test_criteria_of_logistic_models(backend, monkeypatch, classes, l1_ratio, estimated):
    if estimated:
        monkeypatch.setattr("gpulin._solvers.newton.degrees_of_freedom._MAX_EXACT_WORK", 0)
    X, y = blobs(60, 20, classes, spread=0.4)
    model = gpulin.LogisticRegression(C=0.5, l1_ratio=l1_ratio).fit(X, y)
    chances, A = softmax(model.predict_log_proba(X), axis=1), np.column_stack([X, np.ones(60)])
    k = len(model.coef_)
    hessian = sum(
        np.kron((np.diag(p) - np.outer(p, p))[-k:, -k:], np.outer(row, row))
        for p, row in zip(chances, A, strict=True)
    )
    used = np.column_stack([model.coef_ != 0, np.ones(k, bool)]).ravel()
    penalty = np.diag(np.tile([2 * (1 - l1_ratio)] * 20 + [0], k)[used])
    hessian = hessian[used][:, used]
    freedom = np.trace(np.linalg.pinv(hessian + penalty, 1e-10) @ hessian)

    result = information_criteria(model.set_params(device=backend.device), X, y)
    assert result.estimated == (estimated and l1_ratio < 1)
    assert result.degrees_of_freedom == pytest.approx(freedom, rel=0.1 if estimated else 1e-6)
    assert result.log_likelihood == pytest.approx(np.log(chances[np.arange(60), y]).sum())


def test_criteria_take_pipelines_searches_and_weights():
    X, y = blobs()
    model = make_pipeline(StandardScaler(), gpulin.LogisticRegressionCV([0.1, 1])).fit(X, y)
    doubled = information_criteria(model, np.tile(X, (2, 1)), np.tile(y, 2))
    assert information_criteria(model, X, y, sample_weight=2) == pytest.approx(doubled)
    with pytest.raises(ValueError, match="logistic or least-squares"):
        information_criteria(gpulin.LinearSVC().fit(X, y), X, y)
