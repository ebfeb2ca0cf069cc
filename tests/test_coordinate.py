"""Coordinate descent on its own: Newton's method may not finish a fit for it here."""

import functools
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
import sklearn.svm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import entr, rel_entr, softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import gpulin
from bench.generated import zipf_text
from bench.sweep_cases import Case
from gpulin._losses import softmax_dual
from gpulin._solvers.dual_cd import metric, panel, solver, threads
from tests.routing import fit_by
from tests.support import CERTIFIED, blobs, each_certified, objective


def words(classes, rows=300, features=2100, counts=False, seed=0):
    """Zipf-distributed rows, with a few words that tell the classes apart."""
    generator = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    columns = (features ** generator.random((rows, 25))).astype(int) - 1
    columns[:, :3] = 100 + 3 * y[:, None] + generator.integers(0, 5, (rows, 3))
    X = scipy.sparse.csr_array(
        (np.ones(columns.size), (np.repeat(np.arange(rows), 25), columns.ravel())), (rows, features)
    )
    return (X if counts else X / 8), y


@pytest.fixture
def fit_alone(compiled):
    return functools.partial(fit_by, "dual_cd")


def optimum(model, X, y, weights=1.0, sample_weight=None):
    """By Newton's method, on the dense matrix."""
    reference = type(model)(**{**model.get_params(), "tol": 1e-6, "warm_start": False})
    return objective(reference.fit(X.toarray(), y, sample_weight), X, y, weights)


@each_certified
@pytest.mark.parametrize(("classes", "jobs"), [(3, 1), (7, 2), (19, 1)])
@pytest.mark.parametrize("counts", [False, True])
def test_panels_reach_the_optimum(fit_alone, make, classes, jobs, counts):
    X, y = words(classes, rows=150, counts=counts)
    weights = np.random.default_rng(0).integers(0, 3, len(y)).astype(float)
    weights[:classes] = 1
    model = fit_alone(make(n_jobs=jobs, device="cpu"), X.astype(np.float32), y, weights)
    reached = objective(model, X, y, weights[:, None])
    assert reached == pytest.approx(model.objective_, rel=1e-6)
    assert reached == pytest.approx(optimum(model, X, y, weights[:, None], weights), rel=1e-4)


@each_certified
def test_each_label_of_a_panel_has_its_own_weights(fit_alone, make):
    X, y = words(5)
    labels = (y[:, None] + np.arange(5)) % 5 < 2
    tables = [{0: 1, 1: weight} for weight in (1, 5, 0.2, 2, 30)]
    model = fit_alone(make(class_weight=tables, n_jobs=1, device="cpu", tol=1e-6), X, labels)
    for column, table in enumerate(tables):
        single = make(class_weight=table, tol=1e-6).fit(X.toarray(), labels[:, column].astype(int))
        np.testing.assert_allclose(model.coef_[column], single.coef_[0], atol=0.02)


def test_many_rows_sorted_by_label_reach_the_optimum(fit_alone):
    X, y = words(2, rows=140_003)
    y[::7] = 1 - y[::7]
    order = np.argsort(y, kind="stable")
    X, y = scipy.sparse.csr_matrix(X[order]), y[order]
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    model = fit_alone(gpulin.LinearSVC(C=0.01, fit_intercept=False, device="cpu"), X, y)
    truth = sklearn.svm.LinearSVC(C=0.01, fit_intercept=False, dual=False, tol=1e-8).fit(X, y)
    reached, model.coef_ = objective(model, X, y), truth.coef_
    assert reached == pytest.approx(objective(model, X, y), rel=1e-4)


def test_outputs_leave_a_panel_when_they_share_few_rows(fit_alone, monkeypatch):
    left, split_off = [], panel.Panel._split_off
    monkeypatch.setattr(
        panel.Panel, "_split_off", lambda self, lane: left.append(lane) or split_off(self, lane)
    )
    X, y = words(16, rows=600)
    model = fit_alone(gpulin.LinearSVC(loss="hinge", C=10, n_jobs=1, device="cpu"), X, y)
    assert left
    assert objective(model, X, y) == pytest.approx(optimum(model, X, y), rel=1e-4)


@each_certified
@pytest.mark.parametrize("classes", [2, 3])
def test_a_start_and_momentum_save_passes_on_rows_that_conflict(
    fit_alone, monkeypatch, make, classes
):
    X, y = words(classes)
    X, y = scipy.sparse.vstack([X, X[:30]]).tocsr().astype("f"), np.append(y, y[1:31])
    C = 3000 if make is CERTIFIED["hinge"] else 300  # shrinking copes with less
    started = fit_alone(make(C=C, n_jobs=1, device="cpu"), X, y)
    monkeypatch.setattr(solver, "duals_of_duplicates", lambda _: None)
    model = fit_alone(make(C=C, n_jobs=1, device="cpu"), X, y)
    assert objective(model, X, y) == pytest.approx(optimum(model, X, y), rel=1e-4)
    assert started.objective_ == pytest.approx(model.objective_, rel=1e-4)
    assert np.max(started.n_iter_) < np.max(model.n_iter_)
    monkeypatch.setattr(panel, "_momentum", SimpleNamespace(Momentum=lambda *_: None))
    with pytest.warns(ConvergenceWarning):
        fit_alone(model.set_params(max_iter=int(np.max(model.n_iter_) * 1.3)), X, y)


@each_certified
def test_a_larger_c_costs_few_more_passes_on_separable_counts(fit_alone, make):
    X, y = words(2, counts=True)
    low, high = (fit_alone(make(C=C, device="cpu"), X, y).n_iter_ for C in (1, 1e4))
    assert high < 4 * low


@each_certified
def test_a_warm_start_saves_passes(fit_alone, make):
    X, y = words(5)
    model = fit_alone(make(warm_start=True, device="cpu"), X, y)
    cold, first = np.max(model.n_iter_), model.objective_
    assert np.max(fit_alone(model, X, y).n_iter_) < cold
    assert model.objective_ == pytest.approx(first, rel=1e-4)


@given(st.integers(0, 10**6), st.sampled_from([0.1, 3, 100]), st.sampled_from([0, 0.5, 1e4]))
def test_the_softmax_step_stays_feasible_and_raises_the_dual(seed, scale, norm):
    generator = np.random.default_rng(seed)
    scores, before = scale * generator.normal(size=4), softmax(3 * generator.normal(size=4))
    targets = np.where(np.arange(4) == seed % 4, 1.0, -1.0)
    duals, updated = np.where(targets > 0, 1 - before, before), np.empty(4)
    softmax_dual.dual_step(4, duals, targets * scores, targets, norm, updated)
    after = np.where(targets > 0, 1 - updated, updated).clip(0)

    def value(p):
        return entr(p).sum() + p @ scores - 0.5 * norm * np.sum((p - before) ** 2)

    assert updated.min() >= 0
    assert after.sum() == pytest.approx(1)
    assert value(after) > value(before)
    if not norm:
        assert rel_entr(softmax(scores), after + 1e-300).sum() < 1e-9


@pytest.mark.parametrize("model", ["hinge", "squared hinge", "logistic", "ridge"])
@pytest.mark.parametrize("variant", ["intercept", "class weights", "duplicate rows"])
def test_a_huge_c_takes_few_passes(fit_alone, model, variant):
    case = Case("tf-idf", model, 1e4, variant)
    fitted = fit_alone(case.estimator(device="cpu", n_jobs=2), *case.rows[:2])
    assert fitted.optimality_gap_ <= fitted.tol
    scale = 2 / case.C if model == "ridge" else 1
    assert fitted.objective_ == pytest.approx(scale * case.objective(fitted), rel=1e-5)
    # Momentum makes the count vary by half from one order of the rows to the next.
    others = (fit_alone(clone(fitted).set_params(random_state=x), *case.rows[:2]) for x in (0, 1))
    assert np.median([np.max(x.n_iter_) for x in (fitted, *others)]) < 150


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize(
    "store", [np.asarray, np.asfortranarray, np.float32, np.int16, lambda X: X.repeat(2, 1)[:, ::2]]
)
def test_dense_rows_reach_the_optimum(fit_alone, loss, store):
    X, y = blobs(120, 40, 3)
    X, options = X.round(), {"loss": loss, "C": 0.003, "tol": 1e-7}
    truth = sklearn.svm.LinearSVC(max_iter=10**5, **options).fit(X, y)
    given = store(X)
    model = fit_alone(gpulin.LinearSVC(device="cpu", **options), given, y)
    assert model.coef_ == pytest.approx(truth.coef_, abs=3e-4)
    assert np.array_equal(given, X)


@pytest.fixture
def rounds(monkeypatch):
    """Threads share even a few rows. It lists the passes that they shared."""
    calls, visit = [], threads.visit_rows
    monkeypatch.setattr(metric, "_MIN_SHARE", 400)
    monkeypatch.setattr(metric, "_MIN_SHARE_OF_A_FEATURE", 0)
    monkeypatch.setattr(threads, "_MIN_BLOCK", 1)
    monkeypatch.setattr(threads, "visit_rows", lambda *x: calls.append(x[3].threads) or visit(*x))
    return calls


@each_certified
@pytest.mark.parametrize(("jobs", "counts", "C"), [(2, False, 1), (3, True, 3), (8, False, 0.01)])
def test_threads_share_one_problem_and_repeat_its_bits(fit_alone, rounds, make, jobs, counts, C):
    X, y = words(2, rows=2000, features=300, counts=counts)
    y[::9], weights = 1 - y[::9], np.arange(2000) % 3
    model, again = (fit_alone(make(C=C, n_jobs=jobs, device="cpu"), X, y, weights) for _ in "ab")
    assert set(rounds) == {jobs}
    assert np.array_equal(model.coef_, again.coef_)
    best = optimum(model, X, y, weights[:, None], weights)
    assert objective(model, X, y, weights[:, None]) == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("make", [gpulin.Ridge, gpulin.LinearSVR])
def test_threads_share_a_regression(fit_alone, rounds, make):
    X, y = words(5, rows=2000, features=300)
    alone = fit_alone(make(n_jobs=1, device="cpu"), X, y - 2.0)
    shared = fit_alone(make(n_jobs=4, device="cpu"), X, y - 2.0)
    assert set(rounds) == {4}
    assert shared.objective_ == pytest.approx(alone.objective_, rel=1e-4)


@each_certified
def test_eight_threads_need_few_more_passes_than_one(fit_alone, rounds, make):
    X, y = zipf_text(10_000, 2000, 20)
    one, eight = (fit_alone(make(n_jobs=x, device="cpu"), X, y).n_iter_ for x in (1, 8))
    assert set(rounds) == {8}
    assert eight < 3 * one
