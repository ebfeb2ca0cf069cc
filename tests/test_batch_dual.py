"""Dual ascent by batches: on its own, where it is chosen, and where it has to hand over."""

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
from gpulin._solvers import dispatch
from gpulin._solvers.batch_dual import metric, passes
from tests.support import each_certified, objective, run_python

ALWAYS = (lambda problem: True, dispatch.solve_batch_dual)


@pytest.fixture
def fit_by(iterative, monkeypatch):
    def fit(solvers, model, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(dispatch, "SOLVERS", solvers)
            return model.fit(*arguments)

    return fit


def optimum(model, X, y, *weights):
    """By Newton's method, on the dense matrix in float64."""
    reference = clone(model).set_params(tol=1e-7, device="cpu", warm_start=False)
    return reference.fit(X.toarray().astype(float), y, *weights).objective_


@each_certified
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("task", ["binary", "labels"])
def test_alone_it_reaches_the_optimum(backend, fit_by, make, intercept, task):
    X, y = zipf_text(500, 300, 12, 2 if task == "binary" else 3)
    weights = np.random.default_rng(0).integers(0, 3, len(y)).astype(float)
    model, costs = make(fit_intercept=intercept, device=backend.device), weights[:, None]
    if task == "labels":
        y = np.column_stack([y == 0, y < 2, y == 1]).astype(int)
        model.class_weight = [{0: 1, 1: factor} for factor in (1, 3, 0.5)]
        costs = costs * np.where(y, [1, 3, 0.5], 1)
    fit_by([ALWAYS], model, X, y, weights)
    assert model.objective_ == pytest.approx(objective(model, X, y, costs), rel=1e-6)
    assert model.objective_ == pytest.approx(optimum(model, X, y, weights), rel=1e-4)


@each_certified
def test_it_needs_few_passes_and_fewer_from_a_warm_start(fit_by, make):
    X, y = zipf_text(20_000, 3000, 40)
    model = fit_by([ALWAYS], make(warm_start=True, device="cpu"), X, y)
    cold = np.max(model.n_iter_)
    assert cold <= (50 if getattr(model, "loss", "") == "hinge" else 16)
    assert np.max(fit_by([ALWAYS], model, X, y).n_iter_) <= cold / 3


@each_certified
@settings(max_examples=12)
@given(
    seed=st.integers(0, 1000),
    C=st.sampled_from([1e-4, 1, 300]),
    rows=st.sampled_from([3, 13, 200]),
    kind=st.sampled_from(["counts", "copies", "offset", "empty"]),
)
def test_with_newton_behind_it_every_fit_is_certified(fit_by, make, seed, C, rows, kind):
    generator = np.random.default_rng(seed)
    X, y = generator.poisson(0.4, (rows, 15)).astype(np.float32), np.arange(rows) % 2
    X = {"counts": X, "copies": X[np.arange(rows) % 3], "offset": X + 30, "empty": 0 * X}[kind]
    X = scipy.sparse.csr_array(X)
    model = fit_by([ALWAYS, *dispatch.SOLVERS], make(C=C, tol=1e-3, device="cpu"), X, y)
    assert model.optimality_gap_ <= 1e-3
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@each_certified
def test_a_centre_that_would_diverge_is_reined_in(fit_by, make, monkeypatch):
    monkeypatch.setattr(metric, "_CURVATURE_LIMIT", 0.05)
    monkeypatch.setattr(passes, "_RECENTRINGS", 12.0)
    X, y = zipf_text(3000, 500, 20)
    assert fit_by([ALWAYS], make(device="cpu"), X, y).optimality_gap_ < 1e-2


def test_what_it_cannot_finish_goes_to_newton(backend, fit_by):
    X, y = load_breast_cancer(return_X_y=True)
    X, model = scipy.sparse.csr_array(X), gpulin.LogisticRegression(device=backend.device)
    with pytest.warns(UserWarning, match="stopped making progress"):
        fit_by([ALWAYS], model, X, y)
    assert fit_by([ALWAYS, *dispatch.SOLVERS], model, X, y).objective_ == pytest.approx(
        53.794611, rel=1e-4
    )


def test_a_tol_below_rounding_is_handed_over(fit_by):
    (X, y), model = zipf_text(3000, 400, 50), gpulin.LinearSVC(tol=1e-10, device="cpu")
    assert fit_by([ALWAYS, *dispatch.SOLVERS], model, X, y).optimality_gap_ <= 1e-10


def test_a_row_whose_dual_rounds_to_its_bound(backend, fit_by):
    X, y = zipf_text(500, 300, 12)
    X, weights = X.multiply(np.r_[200, np.ones(499)][:, None]).tocsr().astype("f"), np.ones(500)
    model = gpulin.LogisticRegression(C=10, device=backend.device)
    y[0], weights[0] = model.fit(X[1:], y[1:]).decision_function(X[:1])[0] < 0, 1e-6
    fit_by([ALWAYS], model, X, y, weights)
    assert abs(model.decision_function(X[:1])[0]) > 20
    assert model.objective_ == pytest.approx(optimum(model, X, y, weights), rel=1e-4)


def test_a_wrong_solver_kernel_costs_time_and_gives_no_false_certificate(cuda, fit_by, monkeypatch):
    from gpulin._arrays.cuda.csr import CsrBatches

    honest = CsrBatches.transposed_product

    def forgetful(self, batch, residuals, out):
        honest(self, batch, residuals, out)
        out[::2] = 0

    monkeypatch.setattr(CsrBatches, "transposed_product", forgetful)
    (X, y), model = zipf_text(400, 200, 10), gpulin.LinearSVC(device="cuda")
    with pytest.warns(UserWarning, match="stopped making progress"):
        fit_by([ALWAYS], model, X, y)
    best = optimum(model, X, y)
    assert 0.01 < 1 - best / objective(model, X, y) <= model.optimality_gap_
    assert fit_by([ALWAYS, *dispatch.SOLVERS], model, X, y).objective_ == pytest.approx(
        best, rel=1e-4
    )


@pytest.mark.parametrize(("loss", "reads"), [("hinge", 150), ("squared_hinge", 60)])
def test_a_large_fit_on_a_gpu_reads_x_few_times(counters, loss, reads):
    X, y = zipf_text(100_000, 4000, 30)
    with counters() as counts:
        model = gpulin.LinearSVC(loss=loss, device="cuda").fit(X, y)
    assert counts.device_bytes <= reads * size_in_bytes(X)
    assert counts.peak_extra_bytes < 2.5 * size_in_bytes(X)
    best = gpulin.LinearSVC(loss=loss, device="cpu").fit(X, y).objective_
    assert objective(model, X, y) == pytest.approx(best, rel=1e-4)


def test_a_small_fit_on_a_gpu_is_left_to_newton(counters):
    with counters() as counts:
        gpulin.LinearSVC(loss="hinge", device="cuda").fit(*zipf_text(2000, 1000, 20))
    assert not counts.kernels["gpulin_row_steps"]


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


@pytest.mark.parametrize(("threads", "chosen"), [(2, False), (16, True)])
def test_on_a_cpu_it_takes_many_cores_and_long_rows(monkeypatch, threads, chosen):
    calls, run_pass = [], passes.ActiveRows.run_pass
    monkeypatch.setattr(passes.ActiveRows, "run_pass", lambda *x: calls.append(1) or run_pass(*x))
    X, y = zipf_text(30_000, 4000, 500)
    model = gpulin.LinearSVC(n_jobs=threads, device="cpu").fit(X, y)
    assert bool(calls) == chosen
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-6)
