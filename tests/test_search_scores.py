"""A search's scores are those of separate fits, under every argument that changes a model."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import load_digits
from sklearn.metrics import get_scorer, make_scorer, top_k_accuracy_score
from sklearn.model_selection import KFold, cross_val_score
from sklearn.preprocessing import StandardScaler

import gpulin
from gpulin._estimators.selection.folds import cut_folds
from gpulin._estimators.selection.paths import Path
from tests.support import blobs, each_storage

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
WEIGHTED = {"class_weight": [None, "balanced", {0: 3}], "prune": [0, 0.15]}
ARGUMENTS = {
    "LinearSVC": WEIGHTED
    | {"intercept_scaling": [0.3, 5], "multi_class": ["ovr", "ovr", "crammer_singer"]}
    | {"loss": ["squared_hinge", "hinge"], "penalty": ["l2", "l1"]},
    "LogisticRegression": WEIGHTED
    | {"intercept_scaling": [0.3, 5], "multi_class": ["auto", "ovr", "multinomial"]}
    | {"solver": ["lbfgs", "liblinear"], "l1_ratio": [0, 0, 0.5]},
    "RidgeClassifier": WEIGHTED,
    "Ridge": {},
}


def margin(model, X, y, sample_weight=None):
    """A scorer that shows any change in the model, but a shift of all its classes."""
    scores = getattr(model, "decision_function", model.predict)(X).reshape(len(y), -1)
    lead = scores[:, -1] - scores[:, :-1].sum(axis=1) / max(scores.shape[1] - 1, 1)
    return np.average(np.tanh(lead), weights=sample_weight)


def draw(seed):
    """A model's name and arguments, and its data."""
    generator, name = np.random.default_rng(seed), list(ARGUMENTS)[seed % 4]
    choices = ARGUMENTS[name] | {"fit_intercept": [True, True, False]}
    options = {key: values[generator.integers(len(values))] for key, values in choices.items()}
    if options.get("loss") == "hinge":
        options["penalty"] = "l2"
    if options.get("solver") == "liblinear":
        options |= {"multi_class": "auto", "l1_ratio": 0}
    X, y = blobs(50, 6, generator.integers(2, 4), seed)
    if name == "Ridge":
        y = (X[:, :2] + y[:, None]).squeeze() * 10.0 ** generator.integers(-1, 1)
    X = scipy.sparse.csr_array(X) if generator.integers(2) else X
    return name, options | {"tol": 1e-9}, X, y, generator.choice([0, 1, 1, 2.5], 50)


@pytest.mark.parametrize("seed", range(4))
def test_a_search_scores_the_model_that_it_returns(backend, seed):
    for own in range(seed, 4 if backend.device == "cuda" else 24, 4):
        check_against_separate_fits(backend, *draw(own))


def check_against_separate_fits(backend, name, options, X, y, weights):
    grid, own = [0.05, 2], "r2" if name == "Ridge" else "accuracy"
    searches = [
        getattr(gpulin, f"{name}CV")(grid, cv=KFold(2), scoring=x, device=backend.device, **options)
        for x in (margin, own)
    ]
    found = np.array([x.fit(X, y, weights).validation_scores_ for x in searches])
    for fold, (train, held) in enumerate(KFold(2).split(X)):
        for index, value in enumerate(grid):
            model = getattr(gpulin, name)(**{searches[0]._parameter: value}, **options)
            model.fit(X[train], y[train], weights[train])
            given = (X[held], y[held], weights[held])
            expected = [margin(model, *given), model.score(*given)]
            np.testing.assert_allclose(found[:, fold, index], expected, atol=2e-3)


def test_a_free_intercept_is_learnt_under_a_strong_penalty(iterative):
    X, y = blobs(300, 5, 4)
    X, y, grid = 300 * X, np.minimum(y, 2), np.logspace(-9, -5, 9)
    search = gpulin.LogisticRegressionCV(grid, cv=2, scoring="neg_log_loss").fit(X, y)
    models = (gpulin.LogisticRegression(C=value) for value in grid)
    expected = [cross_val_score(x, X, y, cv=2, scoring="neg_log_loss") for x in models]
    np.testing.assert_allclose(search.validation_scores_.T, expected, atol=0.01)


def test_a_pruned_search_on_digits():
    X, y = load_digits(return_X_y=True)
    search = gpulin.LinearSVCCV([0.001], prune=0.05).fit(X, y)
    expected = cross_val_score(gpulin.LinearSVC(C=0.001, prune=0.05), X, y).mean()
    assert search.best_score_ == pytest.approx(expected, abs=0.02)
    assert expected < 0.6
    with pytest.warns(UserWarning, match="no prune"):
        search = gpulin.RidgeClassifierCV([1], prune=0.03).fit(X, y)
    expected = cross_val_score(gpulin.RidgeClassifier(prune=0.03), X, y).mean()
    assert search.best_score_ == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("task", ["classes", "labels"])
def test_runs_of_rows_and_groups_of_outputs_change_no_score(backend, monkeypatch, task):
    X, y = blobs(90, 6, 7, spread=2)
    labels = scipy.sparse.csr_array(np.eye(7, dtype=int)[y])
    y, scoring = (y, "top_5_accuracy") if task == "classes" else (labels, "f1_micro")
    options = {"cv": 2, "tol": 1e-8, "prune": 0.05, "class_weight": "balanced"}
    search = gpulin.LinearSVCCV([0.01, 1], scoring=scoring, device=backend.device, **options)
    expected = search.fit(X + 1e4, y).validation_scores_
    if task == "classes":
        plain = gpulin.LinearSVCCV([0.01, 1], **options)
        plain.scoring = make_scorer(top_k_accuracy_score, response_method="decision_function", k=5)
        np.testing.assert_allclose(plain.fit(X + 1e4, y).validation_scores_, expected)
    monkeypatch.setattr("gpulin._estimators.selection.fold_scores.MAX_SCORES", 200)
    monkeypatch.setattr("gpulin._arrays.room.outputs_at_once", lambda *_: 3)
    np.testing.assert_allclose(search.fit(X + 1e4, y).validation_scores_, expected)


def test_each_fold_may_have_features_of_its_own():
    X, y = blobs(80, classes=3)
    X[40:] *= 30
    folds = cut_folds(KFold(2), X, y, None, stratify=False)
    search = gpulin.LogisticRegressionCV([0.1, 1], scoring="neg_log_loss", tol=1e-9)
    search._fit_on_folds(X, y, None, folds, lambda x: StandardScaler().fit(X[x.train]).transform(X))
    for found, (train, held) in zip(search.validation_scores_, folds, strict=True):
        own = StandardScaler().fit(X[train]).transform(X)
        models = (
            gpulin.LogisticRegression(C=x, tol=1e-9).fit(own[train], y[train]) for x in (0.1, 1)
        )
        expected = [get_scorer("neg_log_loss")(x, own[held], y[held]) for x in models]
        np.testing.assert_allclose(found, expected, rtol=1e-3)


@pytest.mark.parametrize("scoring", [None, "f1_macro", "neg_log_loss"])
def test_a_search_downloads_no_scores(counters, iterative, scoring):
    X, y = blobs(400, 4, 40)
    with counters() as counts:
        gpulin.LogisticRegressionCV([0.01], cv=0.5, scoring=scoring, device="cuda").fit(X, y)
    with counters() as plain:
        gpulin.LogisticRegression(C=0.01, device="cuda").fit(X, y)
    assert counts.d2h_bytes < 2 * plain.d2h_bytes + 4 * len(y) * 40 / 2  # half of float32 scores


def test_a_search_takes_a_gpus_rows_in_blocks(cuda, iterative, monkeypatch):
    X, y = blobs(200, 4, 20, spread=3)
    search = gpulin.LogisticRegressionCV([0.01], cv=0.3, tol=1e-3, scoring="top_5_accuracy")
    expected = search.set_params(device="cpu").fit(X, y).best_score_
    # A whole fit asks for ten arrays of scores, and there is room for three.
    monkeypatch.setattr("gpulin._arrays.cuda.backend.CudaBackend.free_bytes", lambda *_: 96_000)
    monkeypatch.setattr("gpulin._arrays.interface.MIN_CHECKED_BYTES", 0)
    monkeypatch.setattr("gpulin._solvers.newton.blocks._MIN_CELLS", 0)
    assert search.set_params(device="cuda").fit(X, y).device_ == "cuda:0"
    assert search.best_score_ == pytest.approx(expected, abs=0.02)


def test_rough_fits_leave_the_choice_as_it_is(monkeypatch):
    tols, advance = [], Path.advance
    monkeypatch.setattr(Path, "advance", lambda *x: tols.append(x[2]) or advance(*x))
    monkeypatch.setattr("gpulin._estimators.selection.trials._ROWS_OF_A_TOL", 1)
    for seed in range(6):
        X, y = blobs(150, 40, 3, seed, spread=0.4)
        rough, exact = (
            # A search that keeps the folds' weights fits them all to `tol`.
            gpulin.LogisticRegressionCV(12, cv=3, use_legacy_attributes=x).fit(X, y)
            for x in (None, False)
        )
        assert (rough.C_, rough.best_score_) == (exact.C_, pytest.approx(exact.best_score_))
    assert set(tols) == {1e-4, 0.01}


def left_out(X, targets, weights, alpha, intercept=True, units=None):
    """By a least-squares fit without each row, or each unit of rows, in turn."""
    units, found = np.arange(len(X)) if units is None else units, np.empty(targets.shape)
    for unit in set(units):
        own = weights * (units != unit)
        centre, mean = (intercept * np.average(x, 0, own) for x in (X, targets))
        stacked = np.vstack([np.sqrt(own)[:, None] * (X - centre), alpha**0.5 * np.eye(X.shape[1])])
        sizes, wanted = np.linalg.norm(stacked, axis=0), np.sqrt(own) * (targets - mean).T
        coef = np.linalg.pinv(stacked / sizes)[:, : len(X)] @ wanted.T
        found[units == unit] = (X[units == unit] - centre) / sizes @ coef + mean
    return found


@pytest.mark.filterwarnings("ignore:RidgeCV stopped")  # the final fit, which is not under test
@each_storage
@pytest.mark.parametrize("shape", [(40, 4), (20, 30)], ids=["tall", "wide"])
@pytest.mark.parametrize("twist", ["none", "weights", "offset", "scale", "no intercept", "copies"])
def test_leave_one_out_is_as_many_refits(store, shape, twist):
    (X, y), alphas, units = blobs(*shape), [0.01, 3, 100], None
    y, weights = 1000 + y + X[:, 0], np.arange(len(y)) % 9 * 1.0 if twist == "weights" else None
    X[:, 1] = X[:, 1] * (1e8 if twist == "scale" else 1) + 1.7e9 * (twist == "offset")
    if twist == "copies":
        X, y = blobs(60, shape[1] * 2 + 4)
        units = np.arange(90) % 60
        X, y = X[units], y[units] + np.arange(90) / 90
    options = {"fit_intercept": twist != "no intercept", "store_cv_results": True}
    model = gpulin.RidgeCV(alphas, **options).fit(store(X), y, weights)
    own = np.ones(len(y)) if weights is None else weights
    held = [left_out(X, y, own, x, options["fit_intercept"], units) for x in alphas]
    errors = np.square(held - y).T
    np.testing.assert_allclose(model.cv_results_, errors, rtol=1e-3, atol=1e-6)
    means = np.average(errors, 0, own)
    assert (model.alpha_, model.best_score_) == (
        alphas[means.argmin()],
        pytest.approx(-means.min(), rel=1e-5),
    )
    for scoring in ("r2", "neg_mean_absolute_error"):
        scorer = get_scorer(scoring)
        best = max(scorer._sign * scorer._score_func(y, x, sample_weight=own) for x in held)
        model.set_params(scoring=scoring).fit(store(X), y, weights)
        assert model.best_score_ == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize(
    ("task", "scoring"),
    [
        *(("two", x) for x in ("accuracy", "f1", "roc_auc", "average_precision")),
        *(("two", x) for x in ("matthews_corrcoef", margin)),
        *(("three", x) for x in ("accuracy", "f1_macro", "balanced_accuracy", "jaccard_macro")),
        *(("labels", x) for x in ("accuracy", "f1_samples", "jaccard_micro")),
    ],
)
def test_leave_one_out_under_each_kind_of_label_and_scorer(backend, task, scoring):
    X, y = blobs(80, 30, 2 if task == "two" else 3, spread=0.3)
    signs = 2.0 * np.eye(3)[y][:, 1:2] - 1 if task == "two" else 2.0 * np.eye(3)[y] - 1
    weights, alphas, table = 1.0 + np.arange(80) % 3, [1000, 10, 0.01], {"a": 2, "b": 1, "c": 1}
    costs = np.tile((weights * (1 + (y == 0)))[:, None], signs.shape[1])
    y = np.array(list("abc"))[y]
    if task == "labels":
        y, table = (signs > 0) * 1, [{0: 1, 1: 2 + x} for x in range(3)]
        costs = weights[:, None] * np.where(y, [2, 3, 4], 1)
    judged = {"pos_label": "b"} if scoring in ("f1", "average_precision") else {}
    search = gpulin.RidgeClassifierCV(alphas, scoring=scoring, class_weight=table, **judged)
    search.set_params(device=backend.device).fit(backend.put(X), y, weights)
    echo, expected = gpulin.RidgeClassifier().fit(signs, y), []
    echo.coef_, echo.intercept_ = np.eye(signs.shape[1]), np.zeros(signs.shape[1])
    for alpha in alphas:
        held = np.column_stack([left_out(X, *x, alpha) for x in zip(signs.T, costs.T, strict=True)])
        scorer = get_scorer(scoring)
        if judged:
            scorer._kwargs |= judged
        expected.append(scorer(echo, held, y, sample_weight=weights))
    assert search.best_score_ == pytest.approx(max(expected))
    assert search.alpha_ == alphas[np.argmax(expected)]


def test_each_target_gets_its_own_alpha_under_any_scorer():
    X, y = blobs(40, 10)
    y = np.column_stack([X[:, 0] + 50, np.random.default_rng(1).normal(size=40)])
    for scoring in (None, "r2", "neg_median_absolute_error"):
        search = gpulin.RidgeCV([0.1, 100], alpha_per_target=True, scoring=scoring)
        each = [search.fit(X, column).best_score_ for column in y.T]
        assert search.fit(X, y).best_score_ == pytest.approx(each)
        assert search.alpha_.tolist() == [0.1, 100]


def test_five_folds_are_not_taken_for_no_choice():
    X, y = blobs()
    assert gpulin.RidgeCV(cv=5, gcv_mode="svd").fit(X, y).validation_scores_.shape[0] == 5
    assert not hasattr(gpulin.RidgeCV(gcv_mode="svd").fit(X, y), "validation_scores_")
    with pytest.raises(ValueError, match="Only leave-one-out offers store_cv_results"):
        gpulin.RidgeCV(cv=5, store_cv_results=True).fit(X, y)
