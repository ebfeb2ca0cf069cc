"""LinearSVR, Lasso, ElasticNet and non-negative weights, against optima found by other means."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from sklearn import linear_model, svm

import gpulin
from tests.support import each_storage

SVR_LOSSES = ["epsilon_insensitive", "squared_epsilon_insensitive"]


def rows(height=60, width=8, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(height, width)) * (generator.random((height, width)) < 0.6)
    y = 7 * X[:, :4] @ [1, -1, 0.5, 0.1] + 3 + generator.standard_t(3, height)
    return X, y, generator.integers(4, size=height) / 2


def svr_objective(model, X, y, weights):
    excess = np.maximum(np.abs(X @ model.coef_ + model.intercept_ - y) - model.epsilon, 0)
    scaling = getattr(model, "intercept_scaling_", model.intercept_scaling)
    squares = model.coef_ @ model.coef_ + np.sum((model.intercept_ / scaling) ** 2)
    return squares / 2 + model.C * weights @ excess ** (1 + model.loss.startswith("squared"))


def net_objective(model, X, y, weights):
    errors, l1 = X @ model.coef_ + model.intercept_ - y, model.l1_ratio
    penalty = l1 * np.abs(model.coef_).sum() + (1 - l1) * model.coef_ @ model.coef_ / 2
    return np.average(errors**2, weights=weights) / 2 + model.alpha * penalty


def assert_certified(model, peer, objective, *data):
    own, optimum = objective(model, *data), objective(peer, *data)
    assert model.objective_ == pytest.approx(own, rel=1e-9)
    assert model.optimality_gap_ <= model.tol
    assert own * (1 - model.optimality_gap_) <= optimum * (1 + 1e-9)
    assert optimum <= own * (1 + 1e-6)  # or the peer proves nothing


def check_svr(loss, epsilon, X, y, weights, given, **options):
    shared = {"loss": loss, "epsilon": epsilon, "C": 0.7, "intercept_scaling": 2.0}
    model = gpulin.LinearSVR(**shared, **options).fit(given, y, weights)
    peer = svm.LinearSVR(**shared, tol=1e-10, max_iter=10**6, dual=True, random_state=0)
    assert_certified(model, peer.fit(X, y, weights), svr_objective, X, y, weights)


def check_net(l1_ratio, positive, X, y, weights, given, **options):
    shared = {"alpha": 0.3, "l1_ratio": l1_ratio, "positive": positive}
    model = gpulin.ElasticNet(**shared, **options).fit(given, y, weights)
    peer = linear_model.ElasticNet(**shared, tol=1e-12, max_iter=10**5).fit(X, y, weights)
    assert_certified(model, peer, net_objective, X, y, weights)
    assert (model.coef_ == 0).any() and (model.coef_ < 0).any() != positive


@pytest.mark.parametrize(("loss", "epsilon"), [(SVR_LOSSES[0], 0.9), (SVR_LOSSES[1], 0.0)])
def test_svr_on_every_device(backend, loss, epsilon):
    X, y, weights = rows()
    given = backend.put(scipy.sparse.csr_array(X))
    check_svr(loss, epsilon, X, y, weights, given, device=backend.device)


@pytest.mark.parametrize("loss", SVR_LOSSES)
@pytest.mark.parametrize("epsilon", [0.0, 0.9])
@pytest.mark.parametrize("shape", [(60, 8), (25, 70)])
@pytest.mark.parametrize("solvers", [None, "iterative", "compiled"])
def test_svr_under_each_solver(loss, epsilon, shape, solvers, request):
    if solvers:
        request.getfixturevalue(solvers)
    X, y, weights = rows(*shape)
    given = scipy.sparse.csr_array(X) if solvers == "compiled" else X
    check_svr(loss, epsilon, X, y, weights, given, device="cpu")


@pytest.mark.parametrize(("l1_ratio", "positive"), [(1.0, False), (0.6, True)])
def test_the_elastic_net_on_every_device(backend, l1_ratio, positive):
    X, y, weights = rows()
    given = backend.put(scipy.sparse.csr_array(X))
    check_net(l1_ratio, positive, X, y, weights, given, device=backend.device)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.6])
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("shape", [(60, 8), (25, 70)])
@pytest.mark.parametrize("solvers", [None, "iterative", "compiled"])
def test_the_elastic_net_under_each_solver(l1_ratio, positive, shape, solvers, request):
    if solvers:
        request.getfixturevalue(solvers)
    X, y, weights = rows(*shape)
    given = scipy.sparse.csr_array(X) if solvers == "compiled" else X
    check_net(l1_ratio, positive, X, y, weights, given, device="cpu")


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_the_unit_of_the_targets_does_not_matter(unit):
    X, y, _ = rows()
    pairs = [
        [gpulin.Lasso(0.3 * x, tol=1e-9) for x in (1, unit)],
        [gpulin.LinearSVR(epsilon=0.5 * x, C=x, tol=1e-9) for x in (1, unit)],
    ]
    for plain, scaled in pairs:
        expected = plain.fit(X, y).predict(X)
        np.testing.assert_allclose(scaled.fit(X, y * unit).predict(X) / unit, expected, atol=2e-3)


@pytest.mark.parametrize("kind", [gpulin.Lasso, gpulin.LinearSVR])
@pytest.mark.parametrize("solvers", [None, "compiled"])
def test_targets_are_separate_problems_and_a_warm_start_goes_on(kind, solvers, request):
    if solvers:
        request.getfixturevalue(solvers)
    X, y, _ = rows()
    X, targets = scipy.sparse.csr_array(X), np.column_stack([y, 5 - y / 2, 0 * y + 4])
    model = kind(tol=1e-7, warm_start=True).fit(X, targets)
    alone = [kind(tol=1e-7).fit(X, column).predict(X) for column in targets.T]
    np.testing.assert_allclose(model.predict(X), np.transpose(alone), atol=0.02)
    assert model.set_params(tol=1e-4).fit(X, targets).n_iter_ <= 1
    with pytest.raises(ValueError, match="warm_start needs the features and targets"):
        model.fit(X, y)


@each_storage
@pytest.mark.parametrize("alpha", [0.0, 5.0])
def test_positive_ridge_is_non_negative_least_squares(store, alpha):
    X, y, _ = rows()
    model = gpulin.Ridge(alpha, positive=True, tol=1e-10).fit(store(X), y)
    stacked = np.vstack([X - X.mean(axis=0), alpha**0.5 * np.eye(X.shape[1])])
    expected, norm = scipy.optimize.nnls(stacked, np.append(y - y.mean(), np.zeros(X.shape[1])))
    np.testing.assert_allclose(model.coef_, expected, atol=1e-4)
    assert ((model.coef_ == 0) == (expected == 0)).all()
    assert model.objective_ == pytest.approx(norm**2, rel=1e-8)


def test_each_target_may_have_its_own_alpha(backend):
    X, y, weights = rows()
    alphas, labels = np.array([0.1, 30, 1000]), np.arange(len(y)) % 3
    for name, targets in (("Ridge", np.column_stack([y, y, -y])), ("RidgeClassifier", labels)):
        model = getattr(gpulin, name)(alphas, tol=1e-10, device=backend.device)
        peer = getattr(linear_model, name)(alphas).fit(X, targets, weights)
        np.testing.assert_allclose(model.fit(X, targets, weights).coef_, peer.coef_, atol=1e-4)
    for alpha, cause in (([1, 2], "2 values for 3 outputs"), ([0, 1, 1], "only some outputs")):
        with pytest.raises(ValueError, match=cause):
            gpulin.RidgeClassifier(alpha).fit(X, labels)


@pytest.mark.parametrize("kind", [gpulin.Ridge, gpulin.Lasso])
@pytest.mark.parametrize("shape", [(60, 8), (25, 70)])
def test_an_alpha_of_zero_is_least_squares_with_the_smallest_weights(kind, shape):
    X, y, _ = rows(*shape)
    if len(X) > X.shape[1]:
        X *= np.logspace(-4, 3, X.shape[1])
    model = kind(0).fit(X, y)
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean())[0]
    np.testing.assert_allclose(model.coef_ * X.std(axis=0), expected * X.std(axis=0), atol=0.01)
    assert np.isnan(model.optimality_gap_)


@pytest.mark.parametrize("seed", range(3))
def test_the_stored_weights_are_the_certified_ones(seed):
    """Far from zero, one more rounding of float32 weights shows in the objective."""
    generator = np.random.default_rng(seed)
    centred = generator.normal(size=(2000, 30))
    y = centred @ generator.normal(size=30) + generator.normal(0, 0.1, 2000)
    X = (centred + 2000).astype(np.float32)
    exact = X.astype(float)
    ridge = gpulin.Ridge().fit(X, y)
    errors, coef = exact @ ridge.coef_ + ridge.intercept_ - y, ridge.coef_.astype(float)
    assert ridge.objective_ == pytest.approx(errors @ errors + coef @ coef, rel=1e-8)
    svr = gpulin.LinearSVR(epsilon=0.03).fit(X, y)
    assert svr.objective_ == pytest.approx(svr_objective(svr, exact, y, np.ones(2000)), rel=1e-8)
