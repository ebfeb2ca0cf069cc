"""L1 and elastic net, against their optimality conditions and scikit-learn."""

import warnings

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn import linear_model, svm
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

import gpulin
from bench.generated import word_counts, zipf_text
from gpulin._solvers.proximal import solver as proximal
from gpulin._solvers.proximal.model import Model
from tests.routing import fit_by
from tests.support import blobs, each_storage, objective

MODELS = {
    "svm": lambda **options: gpulin.LinearSVC("l1", **options),
    "lasso": lambda **options: gpulin.LogisticRegression(l1_ratio=1, **options),
    "net": lambda **options: gpulin.LogisticRegression(l1_ratio=0.6, **options),
}
each_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


def loss_gradient(model, X, y, weights):
    scores = X @ model.coef_.T + model.intercept_
    truth = y == 1 if y.ndim == 2 else y[:, None] == model.classes_[-scores.shape[1] :]
    if isinstance(model, gpulin.LinearSVC):
        signs = 2 * truth - 1
        slopes = -2 * signs * np.maximum(1 - signs * scores, 0)
    else:
        coupled = y.ndim == 1 and scores.shape[1] > 1
        slopes = (softmax(scores, axis=1) if coupled else expit(scores)) - truth
    return model.C * (weights[:, None] * slopes).T @ X


@each_model
@each_storage
@pytest.mark.parametrize("task", ["binary", "classes", "labels"])
def test_the_optimality_conditions_hold_with_exact_zeros(backend, make, store, task):
    X, y = blobs(80, 12, 2 if task == "binary" else 3, spread=0.6)
    y = np.column_stack([y == 0, y > 1, X[:, 0] > 0]).astype(int) if task == "labels" else y
    weights = np.random.default_rng(0).integers(0, 3, 80).astype(float)
    model = make(C=0.1, tol=1e-7, device=backend.device).fit(store(X), y, weights)
    l1, used = getattr(model, "l1_ratio", 1), model.coef_ != 0
    pull = loss_gradient(model, X, y, weights) + (1 - l1) * model.coef_
    assert 0 < used.mean() < 0.9
    np.testing.assert_allclose(pull[used], -l1 * np.sign(model.coef_[used]), atol=5e-3)
    assert np.abs(pull[~used]).max() <= l1 + 5e-3
    assert model.objective_ == pytest.approx(objective(model, X, y, weights[:, None]))


@each_model
@settings(max_examples=5)
@given(
    seed=st.integers(0, 1000),
    C=st.sampled_from([1e-3, 0.3, 30]),
    tol=st.sampled_from([0.1, 1e-2, 1e-4]),
    intercept=st.booleans(),
    shape=st.sampled_from([(40, 4), (15, 30)]),
)
def test_the_gap_covers_the_true_excess(backend, make, seed, C, tol, intercept, shape):
    X, y = blobs(*shape, seed=seed)
    X, options = scipy.sparse.csr_array(X.astype(np.float32)), {"C": C, "fit_intercept": intercept}
    model = make(tol=tol, device=backend.device, **options).fit(X, y)
    best = objective(make(tol=1e-7, **options).fit(X.astype(float).toarray(), y), X, y)
    assert model.optimality_gap_ <= tol
    assert 1 - best / objective(model, X, y) <= model.optimality_gap_ + 1e-7


@each_model
def test_counts_at_a_large_c_need_no_other_solver(compiled, monkeypatch, make):
    X, y = word_counts(500, 800, 60, 2)
    taken, take_rows = [], Model._take_rows
    monkeypatch.setattr(Model, "_take_rows", lambda *x: taken.append(1) or take_rows(*x))
    model = make(C=100 if make is not MODELS["svm"] else 2, tol=1e-6, device="cpu")
    fit_by("proximal", model, X, y)
    l1, used = getattr(model, "l1_ratio", 1), model.coef_ != 0
    pull = loss_gradient(model, X.astype(float), y, np.ones(500)) + (1 - l1) * model.coef_
    np.testing.assert_allclose(pull[used], -l1 * np.sign(model.coef_[used]), atol=0.02)
    assert np.abs(pull[~used]).max() <= l1 + 0.02
    assert taken


@pytest.mark.parametrize("intercept", [False, True])
def test_projected_duals_certify_sooner_and_truly(compiled, monkeypatch, intercept):
    X, y = word_counts(1000, 5000, 40, 2)
    options = {"C": 100, "fit_intercept": intercept, "device": "cpu"}
    model = MODELS["lasso"](**options).fit(X, y)
    assert model.solver_ == "proximal"
    monkeypatch.setattr(proximal._Iterate, "gaps_lag", lambda *_: False)
    assert model.n_iter_ < MODELS["lasso"](**options).fit(X, y).n_iter_
    best = objective(MODELS["lasso"](tol=1e-5, **options).fit(X, y), X, y)
    assert 1 - best / objective(model, X, y) <= model.optimality_gap_ <= 1e-4


def test_momentum_shortens_a_softmax_at_a_large_c(compiled, monkeypatch):
    X, y = zipf_text(600, 3000, 20, 4)
    model = fit_by("proximal", MODELS["lasso"](C=1000, device="cpu"), X, y)
    pull, used = loss_gradient(model, X.astype(float), y, np.ones(600)), model.coef_ != 0
    np.testing.assert_allclose(pull[used], -np.sign(model.coef_[used]), atol=0.01)
    assert np.abs(pull[~used]).max() <= 1.01
    monkeypatch.setattr(proximal, "Momentum", lambda *_: None)
    with pytest.warns(ConvergenceWarning):
        fit_by("proximal", model.set_params(max_iter=2 * int(model.n_iter_[0])), X, y)


@pytest.mark.parametrize("options", [{"l1_ratio": 1}, {"l1_ratio": 0.5}], ids=str)
@pytest.mark.parametrize("classes", [4, 5])
def test_a_softmax_on_frequent_features_takes_few_steps(options, classes):
    X, y = zipf_text(8000, 1000, 20, classes)
    model = fit_by("proximal", gpulin.LogisticRegression(device="cpu", **options), X, y)
    l1, used = model.l1_ratio, model.coef_ != 0
    pull = loss_gradient(model, X.astype(float), y, np.ones(8000)) + (1 - l1) * model.coef_
    np.testing.assert_allclose(pull[used], -l1 * np.sign(model.coef_[used]), atol=0.3)
    assert model.optimality_gap_ <= model.tol
    assert model.n_iter_ <= 30


def test_scikit_learn_finds_the_same_weights():
    X, y = blobs(100, 15, spread=0.5)
    tight = {"C": 0.2, "tol": 1e-9, "max_iter": 10**5}
    for ours, theirs in (
        (MODELS["svm"](**tight), svm.LinearSVC("l1", **tight)),
        (
            MODELS["net"](**tight),
            linear_model.LogisticRegression(l1_ratio=0.6, solver="saga", **tight),
        ),
    ):
        np.testing.assert_allclose(ours.fit(X, y).coef_, theirs.fit(X, y).coef_, atol=1e-4)
        np.testing.assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)


@each_model
@each_storage
def test_unscaled_features(backend, make, store):
    X, y = load_breast_cancer(return_X_y=True)
    assert make(device=backend.device).fit(store(X[::3]), y[::3]).optimality_gap_ <= 1e-4


@each_model
def test_a_warm_start_goes_on(backend, make):
    X, y = blobs(80, 12)
    X = scipy.sparse.csr_array(X)
    warm = make(C=0.1, warm_start=True, device=backend.device).fit(X, y).set_params(C=1).fit(X, y)
    assert warm.objective_ == pytest.approx(make(C=1).fit(X, y).objective_, rel=2e-4)

    # One step from the optimum stays near it, and one step from zero is far off.
    best, cold = warm.objective_, make(C=1, device=backend.device, max_iter=1)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        assert warm.set_params(max_iter=1).fit(X, y).objective_ < 1.001 * best
        assert cold.fit(X, y).objective_ > 1.02 * best


def test_sgd_with_l1_nears_the_optimum_with_exact_zeros(backend):
    X, y = blobs(1500, 30, spread=0.3)
    X[:, 8:] = np.random.default_rng(1).normal(size=(1500, 22))
    options = {"alpha": 0.02, "max_iter": 15, "tol": None, "random_state": 0}
    model = gpulin.SGDClassifier("log_loss", penalty="l1", device=backend.device, **options)
    exact = gpulin.LogisticRegression(C=1 / (0.02 * 1500), l1_ratio=1).fit(X, y)
    best, exact.coef_, exact.intercept_ = exact.objective_, model.fit(X, y).coef_, model.intercept_
    assert objective(exact, X, y) < 1.1 * best
    assert np.mean(model.coef_[0, 8:] == 0) > 0.25


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (gpulin.LinearSVC("l1", "hinge"), "squared_hinge"),
        (gpulin.LogisticRegression(l1_ratio=1.5), "l1_ratio"),
    ],
)
def test_bad_penalties(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*blobs())
