"""Columns and targets far from zero, and types too narrow for their values."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
import scipy.special
from sklearn import naive_bayes
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import gpulin
from tests.support import assert_same_model, each_storage, host

r = np.random.default_rng(0)
P, YEARS = r.normal(size=(200, 2)), r.integers(1990, 2021, 200)
X, T = np.c_[P, YEARS], P[:, 0] + (YEARS - 2005) / 5
STEPS = np.arange(60)


@each_storage
@pytest.mark.parametrize(
    "model",
    [
        gpulin.LinearSVC(),
        gpulin.LinearSVC(loss="hinge"),
        gpulin.LinearSVC("l1"),
        gpulin.LogisticRegression(solver="liblinear"),
    ],
    ids=repr,
)
def test_a_classifier_learns_from_years(backend, store, model):
    model = clone(model).set_params(device=backend.device).fit(backend.put(store(X)), T > 0)
    assert model.score(X, T > 0) >= 0.94
    assert model.optimality_gap_ <= model.tol
    assert model.intercept_scaling_ == np.inf


@pytest.mark.parametrize(("rows", "y"), [(X, T), (P, P[:, 0] + 1000), (P, P[:, 0] - 1e12)])
def test_an_svr_learns_from_years_and_of_far_targets(backend, rows, y):
    model = gpulin.LinearSVR(device=backend.device).fit(rows, y)
    assert model.score(rows, y) >= 0.95
    assert model.optimality_gap_ <= model.tol


@each_storage
@pytest.mark.parametrize("kind", [gpulin.Ridge, gpulin.Lasso])
@pytest.mark.parametrize(("origin", "step"), [(1.7e9, 60.0), (1e-3, 1e-11), (40, 0.05)])
def test_least_squares_with_no_penalty_reads_timestamps(backend, store, kind, origin, step):
    rows = store(origin + step * STEPS[:, None])
    assert kind(alpha=0, device=backend.device).fit(rows, STEPS).score(rows, STEPS) >= 0.9999


def test_large_integers_are_not_rounded(backend):
    rows = backend.put(1_700_000_000 + STEPS[:, None])
    assert gpulin.LogisticRegression().fit(rows, STEPS >= 30).score(rows, STEPS >= 30) >= 0.95


def test_a_narrow_column_needs_no_large_offset():
    rows = np.c_[P, 3 + (YEARS - 2005) / 90]
    assert gpulin.LinearSVC(loss="hinge").fit(rows, YEARS > 2005).score(rows, YEARS > 2005) > 0.9


def test_without_room_for_a_shift_a_fit_is_right_or_names_the_column(monkeypatch):
    monkeypatch.setattr("gpulin._estimators.core.offsets.lacks_room", lambda _: 1)
    rows = X + np.array([0, 0, 1.7e9])
    assert gpulin.LinearSVC().fit(rows, T > 0).score(rows, T > 0) >= 0.94
    with pytest.warns(ConvergenceWarning, match="centre column 2 .* no memory"):
        gpulin.Lasso(0.01).fit(rows, T)


def test_a_number_keeps_its_meaning():
    model = gpulin.LinearSVC(intercept_scaling=1).fit(X, T > 0)
    assert model.intercept_scaling_ == 1
    assert model.score(X, T > 0) < 0.8


@pytest.mark.parametrize("form", ["tf-idf", "counts", "binary"])
def test_text_keeps_its_penalised_intercept(form):
    chances = 1 / np.arange(1, 2001)
    lengths = r.lognormal(5, 0.6, 300).astype(int)
    counts = np.array([r.multinomial(n, chances / chances.sum()) for n in lengths], float)
    rows = {"tf-idf": counts / lengths[:, None], "counts": counts, "binary": 1.0 * (counts > 0)}
    rows, y = scipy.sparse.csr_array(rows[form]), counts[:, 50] > 0
    given = gpulin.LinearSVC(intercept_scaling=1).fit(rows, y)
    assert_same_model(gpulin.LinearSVC().fit(rows, y), given)


def test_outliers_and_rows_without_weight_do_not_hide_an_offset():
    rows = np.r_[X, [[0, 0, 99_999]], np.zeros((300, 3))]
    y, weights = np.r_[T > 0, np.ones(301)], np.r_[np.ones(201), np.zeros(300)]
    assert gpulin.LinearSVC().fit(rows, y, weights).score(X, T > 0) >= 0.94


@pytest.mark.parametrize("prune", [0, 0.01])
def test_groups_and_warm_starts_undo_the_shift(monkeypatch, prune):
    y = T[:, None] > np.linspace(-1, 1, 5)
    whole = gpulin.LinearSVC(prune=prune, tol=1e-8).fit(X, y)
    monkeypatch.setattr("gpulin._estimators.core.fit.group_size", lambda _: 2)
    monkeypatch.setattr("gpulin._estimators.core.groups.group_size", lambda _: 2)
    model = clone(whole).set_params(warm_start=True).fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), whole.decision_function(X), atol=1e-2)
    objective = model.objective_
    assert model.set_params(max_iter=3, tol=1e-2).fit(X, y).objective_ <= 1.001 * objective


@each_storage
@pytest.mark.parametrize("kind", ["MultinomialNB", "ComplementNB"])
def test_naive_bayes_scores_large_counts_in_float64(backend, store, kind):
    generator, y = np.random.default_rng(0), np.arange(60) % 3
    chances = 1 + 5e-4 * generator.normal(size=(3, 300))
    rows = generator.multinomial(10**6, (chances / chances.sum(axis=1, keepdims=True))[y])
    given = backend.put(store(rows.astype(np.float32)))
    found = getattr(gpulin, kind)(device=backend.device).fit(given, y).predict_proba(given)
    expected = getattr(naive_bayes, kind)().fit(rows, y).predict_proba(rows)
    np.testing.assert_allclose(host(found), expected, atol=1e-5)


@each_storage
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("count", [100, 10**7])
def test_naive_bayes_scores_close_rows_again(backend, store, classes, count):
    """Rows of one class have scores too large for float32, and mixed rows lie between two."""
    chances, y = np.random.default_rng(0).dirichlet(np.ones(150), classes), np.arange(classes)
    model = gpulin.MultinomialNB(device=backend.device).fit(1e6 * chances, y)
    ratios = model.feature_log_prob_[1] - model.feature_log_prob_[0]
    share = (chances[1] @ ratios) / ((chances[1] - chances[0]) @ ratios)
    shares = np.r_[np.linspace(0, 1, 900), share + np.linspace(-3, 3, 100) / count][:, None]
    rows = (count * (shares * chances[0] + (1 - shares) * chances[1])).astype(np.float32)
    expected = scipy.special.softmax(rows.astype(float) @ model.feature_log_prob_.T, axis=1)
    found = host(model.predict_proba(backend.put(store(rows))))
    assert found.dtype == np.float64 and (abs(expected - 0.5) < 0.4).any()
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert np.array_equal(host(model.predict(backend.put(store(rows)))), found.argmax(axis=1))
    rows[-1, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict(backend.put(store(rows)))


@pytest.mark.parametrize("kind", [">i4", ">f8", ">u2", "f2", ml_dtypes.bfloat16])
def test_labels_of_any_byte_order_are_converted(backend, kind):
    rows, y = backend.put(P), (P[:, 0] > 0).astype(kind)
    model = gpulin.LogisticRegression().fit(rows, y, np.ones(200, kind))
    assert model.score(rows, y, np.ones(200, kind)) > 0.95
    assert gpulin.metrics.accuracy_score(y, model.predict(rows)) > 0.95
    assert gpulin.Ridge().fit(rows, y).score(rows, y) > 0.5


@each_storage
@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize("count", [3, 40])
def test_naive_bayes_counts_in_blocks(backend, monkeypatch, store, multilabel, count):
    monkeypatch.setattr("gpulin._estimators.models.naive_bayes._MAX_ENTRIES", 200)
    rows, weights, y = (
        r.poisson(1, (150, 6)).astype(np.float32),
        r.random(150),
        np.arange(150) % count,
    )
    members = r.random((150, count)) < 0.2 if multilabel else y[:, None] == np.arange(count)
    given = map(backend.put, (store(rows), members if multilabel else y, weights))
    counts = gpulin.MultinomialNB(device=backend.device).fit(*given).feature_count_
    np.testing.assert_allclose(counts[:, 1] if multilabel else counts, members.T * weights @ rows)
    if multilabel:
        np.testing.assert_allclose(counts[:, 0], ~members.T * weights @ rows)


def test_naive_bayes_holds_no_array_of_rows_by_classes():
    rows, y = r.random((40_000, 8), np.float32), np.arange(40_000) % 500
    tracemalloc.start()
    gpulin.MultinomialNB(n_jobs=2, device="cpu").fit(rows, y).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.15 * 8 * len(y) * 500


def test_chunks_agree_on_the_offsets():
    array = pytest.importorskip("dask.array")
    order = np.argsort(YEARS)
    rows = array.from_array(X[order], chunks=(70, 3))
    assert gpulin.LinearSVC().fit(rows, T[order] > 0).score(X, T > 0) >= 0.94
    assert gpulin.LinearSVR().fit(rows, T[order] + 1000).score(X, T + 1000) >= 0.95
