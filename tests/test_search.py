"""Cross-validated estimators against separate fits, fold by fold."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.datasets import make_multilabel_classification
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, StratifiedKFold

import gpulin
from bench import data, generated
from tests.support import assert_same_model, blobs, each_storage

GRID = [1.0, 0.01, 0.1]
PAIRS = {
    "svm": (gpulin.LinearSVCCV, gpulin.LinearSVC, {"class_weight": "balanced"}),
    "hinge": (gpulin.LinearSVCCV, gpulin.LinearSVC, {"loss": "hinge"}),
    "logistic": (
        gpulin.LogisticRegressionCV,
        gpulin.LogisticRegression,
        {"class_weight": "balanced"},
    ),
    "lasso": (gpulin.LogisticRegressionCV, gpulin.LogisticRegression, {"l1_ratio": 1}),
    "ridge": (gpulin.RidgeCV, gpulin.Ridge, {}),
}
each_pair = pytest.mark.parametrize(("search", "single", "options"), PAIRS.values(), ids=PAIRS)


def with_strength(single, value, **options):
    return single(**{"alpha" if single is gpulin.Ridge else "C": value}, **options)


def mean_score(model, X, y, sample_weight=None):
    """A scorer that shows any change in the model."""
    scores = getattr(model, "decision_function", model.predict)(X)
    return np.average(np.tanh(scores).reshape(len(y), -1)[:, -1], weights=sample_weight)


def uneven(classes):
    X, y = blobs(70, 4, classes)
    kept = (y > 0) | (np.arange(70) % 3 > 0)
    return X[kept], y[kept]


@each_pair
@pytest.mark.parametrize("classes", [2, 3])
def test_each_fold_is_a_separate_fit(backend, search, single, options, classes):
    X, y = uneven(classes)
    X, weights, options = (
        scipy.sparse.csr_array(X),
        1.0 + np.arange(len(y)) % 3,
        {**options, "tol": 1e-7},
    )
    model = search(GRID, cv=KFold(3), scoring=mean_score, device=backend.device, **options)
    model.fit(X, y, weights)
    for fold, (train, held_out) in enumerate(KFold(3).split(X)):
        for index, value in enumerate(GRID):
            own = with_strength(single, value, **options).fit(
                X[train].toarray(), y[train], weights[train]
            )
            expected = [
                mean_score(own, X[rows], y[rows], weights[rows]) for rows in (train, held_out)
            ]
            found = [model.train_scores_[fold, index], model.validation_scores_[fold, index]]
            np.testing.assert_allclose(found, expected, atol=2e-3)
    best = GRID[np.argmax(model.validation_scores_.mean(axis=0))]
    assert (model.alpha_ if search is gpulin.RidgeCV else model.C_) == best
    refit = with_strength(single, best, device=backend.device, **options).fit(X, y, weights)
    assert_same_model(model, refit, atol=1e-9)


@each_pair
def test_held_out_rows_have_no_say_in_training(search, single, options):
    X, y = uneven(2)
    split, models = PredefinedSplit(np.where(np.arange(len(y)) < 20, 0, -1)), []
    for _ in range(2):
        model = search(GRID, cv=split, scoring=mean_score, tol=1e-9, **options)
        models.append(model.fit(X, y))
        X[:20], y[:20] = 30 * X[:20] + 5, 0
    np.testing.assert_allclose(*(model.train_scores_ for model in models), atol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@each_storage
@pytest.mark.parametrize(
    ("task", "scoring"),
    [
        *(
            ("binary", x)
            for x in ("f1", "precision", "roc_auc", "average_precision", "neg_log_loss")
        ),
        *(("classes", x) for x in (None, "recall_macro", "f1_weighted", "top_k_accuracy")),
        *(("classes", x) for x in ("neg_log_loss", "balanced_accuracy", "matthews_corrcoef")),
        *(("labels", x) for x in ("accuracy", "f1_micro", "f1_samples", "roc_auc")),
        *(("numbers", x) for x in ("r2", "neg_mean_squared_error", "neg_mean_absolute_error")),
    ],
)
def test_scoring_names_mean_what_they_do_in_scikit_learn(store, task, scoring):
    X, y = uneven(2 if task == "binary" else 3)
    y = {
        "labels": np.column_stack([y > 0, y < 2, y == 1]) * 1,
        "numbers": X[:, :2] + y[:, None],
    }.get(task, y + 1)
    search, single, _ = PAIRS["ridge" if task == "numbers" else "logistic"]
    model = search([0.3], cv=KFold(2), scoring=scoring, tol=1e-12).fit(store(X), y)
    for fold, (train, held_out) in enumerate(KFold(2).split(X)):
        own = with_strength(single, 0.3, tol=1e-12).fit(X[train], y[train])
        expected = get_scorer(scoring or "accuracy")(own, X[held_out], y[held_out])
        assert model.validation_scores_[fold, 0] == pytest.approx(expected, abs=1e-5)


def test_a_column_that_the_certificate_wakes_gets_a_preconditioner():
    for seed in range(6):
        X, y = make_multilabel_classification(200, random_state=seed)
        model = gpulin.LogisticRegressionCV([1], scoring="neg_log_loss").fit(X, y)
        chances = model.predict_proba(X)
        likelihood = np.log(np.where(y, chances, 1 - chances)).sum(axis=1).mean()
        assert model.train_scores_.mean() == pytest.approx(likelihood, rel=0.15)


def test_other_scorers_take_device_input_and_any_keywords(cuda):
    X, y = blobs()
    named, given = (
        gpulin.LinearSVCCV([1], cv=2, scoring=scoring).fit(cuda.put(X), y, np.ones(60)).best_score_
        for scoring in ("jaccard_micro", lambda model, X, y, **more: model.score(X, y, **more))
    )
    assert 2 * named / (1 + named) == pytest.approx(given, abs=0.01)


def test_every_form_of_cv(backend):
    X, y = blobs(60, classes=3)
    y, groups, first = np.array(["a", "b", "c"])[y], np.arange(60) // 10, np.arange(60) < 40

    def scores(cv, X=X, y=y, **arguments):
        model = gpulin.LinearSVCCV(GRID, cv=cv, tol=1e-8, device=backend.device)
        return model.fit(backend.put(X), y, **arguments).validation_scores_

    np.testing.assert_array_equal(scores(3), scores(StratifiedKFold(3)))
    by_group = tuple(GroupKFold(2).split(X, y, groups))
    np.testing.assert_array_equal(scores(GroupKFold(2), groups=groups), scores(by_group))
    development = scores((X[~first], y[~first]), X[first], y[first])
    np.testing.assert_array_equal(development, scores([(first, ~first)]))
    assert scores(0.25).shape == (1, 3)


@pytest.mark.parametrize("search", [gpulin.LinearSVCCV, gpulin.LogisticRegressionCV])
def test_folds_go_in_groups_when_memory_is_short(monkeypatch, search):
    X, y = blobs(classes=3)
    model = search(GRID, scoring=mean_score, tol=1e-10)
    together = clone(model).fit(X, y).validation_scores_
    monkeypatch.setattr("gpulin._estimators.selection.paths.MAX_GROUP_BYTES", 35_000)
    np.testing.assert_allclose(model.fit(X, y).validation_scores_, together, atol=1e-4)


@pytest.mark.parametrize(
    "search", [gpulin.LinearSVCCV, gpulin.LogisticRegressionCV, gpulin.RidgeCV]
)
def test_a_search_uploads_x_once(counters, search):
    X, y = generated.zipf_text(150, 400, 200)
    X = X.toarray()
    with counters() as counts:
        search([0.1, 1], cv=3, device="cuda").fit(X, y)
    assert X.nbytes <= counts.h2d_bytes < 1.5 * X.nbytes


def test_a_fold_without_a_class_warns_and_goes_on(backend):
    X, y = np.arange(13.0)[:, None], np.repeat([0, 1, 2], [6, 6, 1])
    model = gpulin.LogisticRegressionCV(GRID, cv=3, scoring="neg_log_loss", device=backend.device)
    with pytest.warns(UserWarning, match="rare class: 2"):
        model.fit(X, y)
    assert model.predict_proba(X).shape == (13, 3)
    assert np.isfinite([model.train_scores_, model.validation_scores_]).all()


def test_reuters_lacks_labels_in_every_fold(data_folder):
    X, y, *test = data.load(data_folder, "Reuters")
    with pytest.warns(UserWarning, match="5 of 5 folds.*rare label"):
        model = gpulin.LinearSVCCV([0.1, 1], scoring="f1_micro", device="cpu").fit(X, y)
    assert model.C_ == 1
    assert gpulin.metrics.f1_score(test[1], model.predict(test[0]), average="micro") > 0.86


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
def test_a_fold_with_an_undefined_score_gets_no_say():
    X, y = blobs()
    folds = [(np.arange(30), np.arange(30, 60)), (np.arange(60), np.flatnonzero(y))]
    with pytest.warns(UserWarning, match=r"undefined on folds \[1\]"):
        model = gpulin.LinearSVCCV(GRID, cv=folds, scoring="roc_auc").fit(X, y)
    assert model.best_score_ == model.validation_scores_[0].max()
    with pytest.raises(ValueError, match="undefined on every fold"):
        model.set_params(cv=folds[1:]).fit(X, y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1e-2, 300])
@pytest.mark.parametrize(
    ("search", "options"),
    [
        (gpulin.LogisticRegressionCV, {"scoring": "neg_log_loss"}),
        (gpulin.RidgeCV, {}),
        (gpulin.RidgeCV, {"cv": None}),
    ],
)
def test_only_the_default_grid_goes_on_past_its_ends(search, options, scale):
    X, y = blobs(40, 12, spread=0.6)
    name, X = search._parameter, X * scale
    model = pickle.loads(pickle.dumps(search(**options).fit(X, y)))
    tried, best = getattr(model, f"{name}s_"), getattr(model, f"{name}_")
    assert not 0.01 <= best <= 100
    assert (np.diff(np.log10(tried)).round(9) == 1).all()
    whole = search(np.logspace(-6, 6, 13), **options).fit(X, y)
    assert best == pytest.approx(getattr(whole, f"{name}_"))
    assert model.best_score_ == pytest.approx(whole.best_score_, abs=1e-3)
    listed = search([0.01, 0.1, 1, 10, 100], **options).fit(X, y)
    assert len(getattr(listed, f"{name}s_")) == 5


def test_the_grid_goes_on_where_every_value_fails_alike_and_not_where_all_are_perfect():
    X, y = blobs(90, classes=3, spread=9)
    assert len(gpulin.LogisticRegressionCV().fit(X, y == 0).Cs_) == 5
    assert gpulin.LogisticRegressionCV().fit(X / 3000, y == 0).best_score_ > 0.95


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"Cs": []}, {}, "Cs is empty"),
        ({"Cs": [1, -1]}, {}, "above 0"),
        ({"Cs": "many"}, {}, "above 0"),
        ({"Cs": 1}, {}, "that many values"),
        ({"cv": 1}, {}, "cv must be"),
        ({"cv": "folds"}, {}, "cv must be"),
        ({"cv": [([0, 1, 2], [99])]}, {}, "Fold 0"),
        ({"cv": [([0, 1, 2], [])]}, {}, "none held out"),
        ({"cv": (np.eye(2), [0, 1])}, {}, "2 features"),
        ({}, {"groups": np.arange(60)}, "ignore groups"),
        ({"scoring": "best"}, {}, "not a valid scoring"),
        ({"scoring": "neg_log_loss"}, {}, "needs probabilities"),
        ({"scoring": "top_5_accuracy"}, {}, "over 5 classes"),
        ({"cv": 61}, {}, "that many distinct rows"),
    ],
)
def test_bad_input_keeps_the_fit(options, arguments, message):
    model = gpulin.LinearSVCCV(GRID).fit(*blobs())
    before = model.coef_
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(*blobs(seed=1), **arguments)
    assert model.coef_ is before
