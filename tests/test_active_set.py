"""Exact steps under L1, with no barrier or other solver to finish for them."""

import functools

import numpy as np
import pytest
import scipy.sparse
from sklearn.linear_model import ElasticNet

import gpulin
from bench.sweep_cases import Case
from gpulin._solvers.direct import lasso
from gpulin._solvers.direct.operators import Copy
from tests.routing import fit_by
from tests.support import blobs


@pytest.mark.parametrize("seed", range(8))
def test_a_step_meets_the_optimality_conditions(monkeypatch, seed):
    monkeypatch.setattr(lasso, "_MAX_ROUNDS", 500)
    generator, size = np.random.default_rng(seed), 20
    rows = generator.standard_normal((15 if seed % 2 else 60, size))
    rows *= 10 ** generator.uniform(-1, 2, size)
    rows[:, 1] = rows[:, 0]
    hessian, gradient = rows.T @ rows, rows.T @ generator.standard_normal(len(rows))
    weights = generator.random(size) * (generator.random(size) < 0.5) / 10
    bounds = np.array([[-np.inf if seed > 5 else -1], [1.0]]).repeat(size, axis=1)
    bounds[:, -1] = 0
    step = lasso.solve_lasso(hessian.copy(), gradient, weights, bounds)
    moved, pull = weights + step, -gradient - hessian @ step
    assert np.all((bounds[0] - 1e-5 <= pull) & (pull <= bounds[1] + 1e-5))
    assert pull[moved > 0] == pytest.approx(bounds[1, moved > 0], abs=1e-5)
    assert pull[moved < 0] == pytest.approx(bounds[0, moved < 0], abs=1e-5)


@pytest.fixture
def alone(monkeypatch):
    monkeypatch.setattr("gpulin._solvers.direct.active_set._MAX_COST", np.inf)
    return functools.partial(fit_by, "active_set")


@pytest.mark.parametrize("model", ["L1 squared hinge", "L1 logistic", "elastic net"])
@pytest.mark.parametrize("variant", ["no intercept", "class weights", "duplicate columns"])
@pytest.mark.parametrize("data", ["wine", "breast cancer", "embeddings"])
def test_it_ends_certified_in_few_steps(alone, data, model, variant):
    case = Case(data, model, 0.5, variant)
    fitted = alone(case.estimator(device="cpu"), *case.rows[:2])
    assert fitted.optimality_gap_ <= fitted.tol
    assert fitted.objective_ == pytest.approx(case.objective(fitted), rel=1e-6)
    assert np.max(fitted.n_iter_) <= 15


@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("l1_ratio", [0.3, 1])
def test_its_zeros_are_scikit_learns(alone, monkeypatch, l1_ratio, positive, store):
    monkeypatch.setattr("gpulin._arrays.host.backend.MAX_DENSIFIED_CELLS", 0)
    X, y = blobs(80, 150, 5)
    options = {"alpha": 0.02, "l1_ratio": l1_ratio, "positive": positive, "tol": 1e-10}
    truth = ElasticNet(max_iter=10**5, **options).fit(X, y)
    model = alone(gpulin.ElasticNet(device="cpu", **options), store(X), y)
    assert np.array_equal(model.coef_ != 0, truth.coef_ != 0)
    assert model.coef_ == pytest.approx(truth.coef_, abs=1e-5)


def test_it_settles_a_sparse_softmax():
    case = Case("n-gram counts", "L1 logistic", 1.0, "intercept")
    fitted = case.estimator(device="cpu").fit(*case.rows[:2])
    assert fitted.optimality_gap_ <= fitted.tol
    assert fitted.solver_ == "active_set"
    assert fitted.n_iter_ < 50  # coordinate steps alone take about a hundred


def test_it_leaves_tall_columns_to_other_solvers(monkeypatch):
    cells, columns = [], Copy.columns

    def counted(self, features):
        cells.append((taken := columns(self, features)).size)
        return taken

    monkeypatch.setattr(Copy, "columns", counted)
    X, y = blobs(400, 30, 4)
    model = gpulin.LogisticRegression(l1_ratio=1, device="cpu")
    optimum, limit = model.fit(X, y).objective_, max(cells) - 1
    cells.clear()
    monkeypatch.setattr("gpulin._solvers.direct.active_set._MAX_COLUMN_CELLS", limit)
    assert model.fit(X, y).objective_ == pytest.approx(optimum, rel=1e-4)
    assert max(cells, default=0) <= limit
