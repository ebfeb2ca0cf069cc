"""The direct solver on its own, and a quick part of the benchmark's sweep."""

import numpy as np
import pytest
import scipy.sparse
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

import gpulin
from bench.sweep_cases import MODELS, Case, all_cases
from gpulin._solvers import routes
from gpulin._solvers.direct import plan
from tests.routing import fit_by
from tests.support import blobs, each_storage

# Every pair of data and model, with the strengths and the variants taking turns.
QUICK = [case for case in all_cases() if case.data in ("wine", "breast cancer")][::6]
QUICK += [
    Case("n-gram counts", "hinge", 1e4, "duplicate rows"),
    Case("n-gram counts", "squared hinge", 1e4, "intercept"),
    Case("n-gram counts", "ridge", 1e4, "duplicate columns"),
    Case("n-gram counts", "L1 squared hinge", 1.0, "no intercept"),
    Case("word counts", "L1 logistic", 1e2, "class weights"),
    Case("tf-idf", "logistic", 1e2, "duplicate rows"),
    Case("digits", "L1 logistic", 1e4, "duplicate rows"),
    Case("embeddings", "elastic net", 1e-2, "duplicate columns"),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", QUICK, ids=str)
def test_the_sweep_ends_certified_with_no_warning(case):
    model = case.estimator(device="cpu").fit(*case.rows[:2])
    assert model.optimality_gap_ <= model.tol
    scale = 2 / case.C if case.model == "ridge" else 1  # its own is the sum of squares
    assert model.objective_ == pytest.approx(scale * case.objective(model), rel=1e-6)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "shape", [(40, 90), (90, 12), (91, 12)], ids=["by rows", "by features", "in place"]
)
@pytest.mark.parametrize(
    ("classes", "variant", "store"),
    [
        (2, "intercept", scipy.sparse.csr_array),
        (3, "no intercept", np.asarray),
        (4, "class weights", scipy.sparse.csr_array),
    ],
)
def test_exact_steps_reach_the_iterative_optimum(
    monkeypatch, model, shape, classes, variant, store
):
    X, y = blobs(*shape, classes)
    X[:, 1] = 0
    weights = np.random.default_rng(0).random(len(y)) * (np.arange(len(y)) % 7 > 0)
    monkeypatch.setattr("gpulin._arrays.host.backend.MAX_DENSIFIED_CELLS", 0)
    monkeypatch.setattr(plan, "_MAX_COPIED_ENTRIES", np.inf if len(X) < 91 else 0)
    make = Case("", model, 2.0, variant).estimator
    direct = fit_by("direct", make(tol=1e-8, device="cpu"), store(X), y, weights)
    monkeypatch.setattr(plan, "_MAX_CELLS", -1)
    iterative = make(tol=1e-7, device="cpu").fit(store(X), y, weights)
    assert iterative.solver_ != "direct"
    assert direct.optimality_gap_ <= 1e-8
    assert direct.objective_ == pytest.approx(iterative.objective_, rel=2e-7)
    assert not direct.coef_[:, 1].any()
    # The barrier must leave true zeros, and not small numbers.
    assert np.mean((direct.coef_ == 0) != (iterative.coef_ == 0)) < 0.02


@each_storage
def test_a_fit_that_stalls_on_a_gpu_is_finished_on_the_cpu(cuda, monkeypatch, store):
    newton = routes.SOLVERS["newton"]

    def stalls(problem, start, duals, stopping):
        return newton(problem, start, duals, stopping._replace(max_iter=1))

    monkeypatch.setattr(routes, "SOLVERS", routes.SOLVERS | {"newton": stalls, "newton64": stalls})
    X, y = blobs(60, 5, 3)
    model = gpulin.LinearSVC(loss="hinge", tol=1e-8, device="cuda").fit(cuda.put(store(X)), y)
    on_cpu = gpulin.LinearSVC(loss="hinge", tol=1e-8, device="cpu").fit(X, y)
    assert (model.solver_, model.device_) == ("direct", "cpu")
    assert model.optimality_gap_ <= 1e-8
    assert model.objective_ == pytest.approx(on_cpu.objective_, rel=2e-8)


def test_softmax_intercepts_cannot_drift_together():
    case = Case("n-gram counts", "L1 logistic", 1e2, "duplicate rows")
    model = fit_by("direct", case.estimator(device="cpu"), *case.rows[:2])
    assert model.optimality_gap_ <= model.tol
    assert model.n_iter_ < 40


@pytest.mark.parametrize("tol", [0.1, 1e-4])
@pytest.mark.parametrize("C", [0.01, 0.1, 1])
def test_l1_selects_the_optimums_features_at_any_tol(C, tol):
    X, y = load_breast_cancer(return_X_y=True)
    X, options = scale(X), {"C": C, "l1_ratio": 1, "fit_intercept": False}
    truth = linear_model.LogisticRegression(solver="liblinear", tol=1e-9, max_iter=10**4, **options)
    model = gpulin.LogisticRegression(tol=tol, device="cpu", **options).fit(X, y)
    assert np.array_equal(model.coef_ != 0, truth.fit(X, y).coef_ != 0)


@pytest.mark.parametrize("model", sorted(MODELS.keys() - {"ridge"}))
def test_a_warm_start_within_tol_takes_no_step(model):
    case = Case("breast cancer", model, 1.0, "intercept")
    fitted = case.estimator(warm_start=True, device="cpu").fit(*case.rows[:2])
    assert np.max(fitted.set_params(tol=1e-3).fit(*case.rows[:2]).n_iter_) == 0
