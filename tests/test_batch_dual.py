"""Dual ascent by batches: on its own, where it is chosen, and where it has to hand over."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer

import gpulin
from bench.data import size_in_bytes
from bench.generated import zipf_text
from gpulin._solvers.batch_dual import metric, passes
from tests.routing import fit_by, fit_first_by
from tests.support import each_certified, objective, run_python

pytestmark = pytest.mark.usefixtures("iterative")
alone, first = partial(fit_by, "batch_dual"), partial(fit_first_by, "batch_dual")


def optimum(model, X, y, *weights):
    """By Newton's method, on the dense matrix in float64."""
    reference = clone(model).set_params(tol=1e-7, device="cpu", warm_start=False)
    return reference.fit(X.toarray().astype(float), y, *weights).objective_


@each_certified
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("task", ["binary", "labels"])
def test_alone_it_reaches_the_optimum(backend, make, intercept, task):
    X, y = zipf_text(500, 300, 12, 2 if task == "binary" else 3)
    weights = np.random.default_rng(0).integers(0, 3, len(y)).astype(float)
    model, costs = make(fit_intercept=intercept, device=backend.device), weights[:, None]
    if task == "labels":
        y = np.column_stack([y == 0, y < 2, y == 1]).astype(int)
        model.class_weight = [{0: 1, 1: factor} for factor in (1, 3, 0.5)]
        costs = costs * np.where(y, [1, 3, 0.5], 1)
    alone(model, X, y, weights)
    assert model.objective_ == pytest.approx(objective(model, X, y, costs), rel=1e-6)
    assert model.objective_ == pytest.approx(optimum(model, X, y, weights), rel=1e-4)


@each_certified
def test_it_needs_few_passes_and_fewer_from_a_warm_start(make):
    X, y = zipf_text(20_000, 3000, 40)
    model = alone(make(warm_start=True, device="cpu"), X, y)
    cold = np.max(model.n_iter_)
    assert cold <= (50 if getattr(model, "loss", "") == "hinge" else 16)
    assert np.max(alone(model, X, y).n_iter_) <= cold / 3


@each_certified
@settings(max_examples=12)
@given(
    seed=st.integers(0, 1000),
    C=st.sampled_from([1e-4, 1, 300]),
    rows=st.sampled_from([3, 13, 200]),
    kind=st.sampled_from(["counts", "copies", "offset", "empty"]),
)
def test_with_newton_behind_it_every_fit_is_certified(make, seed, C, rows, kind):
    generator = np.random.default_rng(seed)
    X, y = generator.poisson(0.4, (rows, 15)).astype(np.float32), np.arange(rows) % 2
    X = {"counts": X, "copies": X[np.arange(rows) % 3], "offset": X + 30, "empty": 0 * X}[kind]
    X = scipy.sparse.csr_array(X)
    model = first(make(C=C, tol=1e-3, device="cpu"), X, y)
    assert model.optimality_gap_ <= 1e-3
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@each_certified
def test_a_centre_that_would_diverge_is_reined_in(make, monkeypatch):
    monkeypatch.setattr(metric, "_CURVATURE_LIMIT", 0.05)
    monkeypatch.setattr(passes, "_RECENTRINGS", 12.0)
    X, y = zipf_text(3000, 500, 20)
    assert alone(make(device="cpu"), X, y).optimality_gap_ < 1e-2


def test_what_it_cannot_finish_goes_to_newton(backend):
    X, y = load_breast_cancer(return_X_y=True)
    X, model = scipy.sparse.csr_array(X), gpulin.LogisticRegression(device=backend.device)
    with pytest.warns(UserWarning, match="stopped making progress"):
        alone(model, X, y)
    assert first(model, X, y).objective_ == pytest.approx(53.794611, rel=1e-4)
    assert model.solver_ == "newton"


def test_a_tol_below_rounding_is_handed_over():
    (X, y), model = zipf_text(3000, 400, 50), gpulin.LinearSVC(tol=1e-10, device="cpu")
    assert first(model, X, y).optimality_gap_ <= 1e-10


def test_a_row_whose_dual_rounds_to_its_bound(backend):
    X, y = zipf_text(500, 300, 12)
    X, weights = X.multiply(np.r_[200, np.ones(499)][:, None]).tocsr().astype("f"), np.ones(500)
    model = gpulin.LogisticRegression(C=10, device=backend.device)
    y[0], weights[0] = model.fit(X[1:], y[1:]).decision_function(X[:1])[0] < 0, 1e-6
    alone(model, X, y, weights)
    assert abs(model.decision_function(X[:1])[0]) > 20
    assert model.objective_ == pytest.approx(optimum(model, X, y, weights), rel=1e-4)


def test_a_wrong_solver_kernel_costs_time_and_gives_no_false_certificate(cuda, monkeypatch):
    from gpulin._arrays.cuda.csr import CsrBatches

    honest = CsrBatches.transposed_product

    def forgetful(self, batch, residuals, out):
        honest(self, batch, residuals, out)
        out[::2] = 0

    monkeypatch.setattr(CsrBatches, "transposed_product", forgetful)
    (X, y), model = zipf_text(400, 200, 10), gpulin.LinearSVC(device="cuda")
    with pytest.warns(UserWarning, match="stopped making progress"):
        alone(model, X, y)
    best = optimum(model, X, y)
    assert 0.01 < 1 - best / objective(model, X, y) <= model.optimality_gap_
    assert first(model, X, y).objective_ == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize(("loss", "reads"), [("hinge", 150), ("squared_hinge", 60)])
def test_a_large_fit_on_a_gpu_reads_x_few_times(counters, loss, reads):
    X, y = zipf_text(100_000, 4000, 30)
    with counters() as counts:
        model = gpulin.LinearSVC(loss=loss, device="cuda").fit(X, y)
    assert model.solver_ == "batch_dual"
    assert counts.device_bytes <= reads * size_in_bytes(X)
    assert counts.peak_extra_bytes < 2.5 * size_in_bytes(X)
    best = gpulin.LinearSVC(loss=loss, device="cpu").fit(X, y).objective_
    assert objective(model, X, y) == pytest.approx(best, rel=1e-4)


def test_a_small_fit_on_a_gpu_is_left_to_newton(cuda):
    model = gpulin.LinearSVC(loss="hinge", device="cuda").fit(*zipf_text(2000, 1000, 20))
    assert model.solver_ == "newton"


def test_a_matrix_four_times_the_gpu_crosses_few_times(counters):
    code = """
        import cudasim, gpulin
        from bench.data import size_in_bytes
        from bench.generated import zipf_text
        X, y = zipf_text(22_000, 4000, 220)
        assert size_in_bytes(X) >= 4 * 8 * 2**20
        with cudasim.counters() as counts:
            model = gpulin.LinearSVC(loss="hinge", device="cuda").fit(X, y)
        best = gpulin.LinearSVC(loss="hinge", device="cpu").fit(X, y).objective_
        print(counts.h2d_bytes / size_in_bytes(X), model.objective_ / best)
    """
    uploads, ratio = map(float, run_python(code, simulator=True, CUDASIM_MEMORY="8M").split())
    assert uploads <= 60
    assert ratio == pytest.approx(1, abs=1e-4)


def test_rows_whose_own_state_takes_half_the_gpu(counters):
    code = """
        import gpulin
        from bench.generated import zipf_text
        X, y = zipf_text(100_000, 4000, 60)
        model = gpulin.LinearSVC(loss="hinge", device="cuda").fit(X, y)
        best = gpulin.LinearSVC(loss="hinge", device="cpu").fit(X, y).objective_
        print(model.solver_, model.device_, model.objective_ / best)
    """
    solver, device, ratio = run_python(code, simulator=True, CUDASIM_MEMORY="10M").split()
    assert (solver, device) == ("batch_dual", "cuda:0")
    assert float(ratio) == pytest.approx(1, abs=1e-4)
