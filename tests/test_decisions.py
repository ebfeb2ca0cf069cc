"""The class that matters, abstaining, calibration and suspects, against plain NumPy."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import f1_score, make_scorer, precision_score, recall_score
from sklearn.model_selection import (
    GroupKFold,
    RepeatedKFold,
    TimeSeriesSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline

import gpulin
from gpulin import LinearSVC, LogisticRegression, ThresholdClassifier
from gpulin._estimators.selection.calibration import calibrate
from gpulin._estimators.selection.folds import Given
from gpulin._estimators.selection.held_out import held_out_scores, suspects
from gpulin.text import TfidfVectorizer, top_features
from tests.support import blobs, host

strict = pytest.mark.filterwarnings("error::UserWarning")


def fraud():
    X, y = blobs(200, classes=4, spread=0.9)
    X[:, 0] += 1.5 * (y == 0)
    return X, np.where(y == 0, "fraud", "legit")


def named(classes, rows=240):
    X, y = blobs(rows, classes=classes, spread=1.2)
    return X, np.array(list("dcba"))[y]


def round_trip(model, tmp_path):
    gpulin.save(model, tmp_path / "model")
    return gpulin.load(tmp_path / "model")


def exported(model):
    pickled = pickle.dumps(gpulin.to_sklearn(model))
    assert b"gpulin" not in pickled
    return pickle.loads(pickled)


@strict
@pytest.mark.parametrize("method", ["decision_function", "predict_proba"])
@pytest.mark.parametrize("aim", [{}, {"min_precision": 0.5}, {"min_recall": 0.9}])
def test_the_names_of_the_classes_make_no_difference(aim, method, tmp_path):
    X, y = fraud()
    options = {"response_method": method, "cv": 3, **aim}
    model = ThresholdClassifier(LogisticRegression(), **options).fit(X, y)
    usual = ThresholdClassifier(LogisticRegression(), **options).fit(X, y == "fraud")
    for name in ("thresholds_", "precision_", "recall_"):
        assert getattr(model, name) == pytest.approx(getattr(usual, name), abs=1e-6)
    for own in (model, round_trip(model, tmp_path), exported(model)):
        np.testing.assert_array_equal(own.predict(X) == "fraud", usual.predict(X))
    np.testing.assert_array_equal(model.decision_function(X) < 0, usual.predict(X))


@strict
def test_the_default_positive_class_is_the_rarer():
    X, y = fraud()
    pairs = [(1, 0, 1), (0, 1, 1), (-1.0, 1.0, 1), (False, True, True), ("no", "yes", "no")]
    for model in (
        ThresholdClassifier(LinearSVC(), cv=2),
        gpulin.LinearSVCCV([1], cv=2, scoring="f1"),
    ):
        for rare, common, positive in [*pairs, (2, 1, 2), ("0", "1", "1")]:
            assert model.fit(X, np.where(y == "fraud", rare, common)).pos_label_ == positive
        assert model.fit(X, y).pos_label_ == "fraud"
        assert model.set_params(pos_label="legit").fit(X, y).pos_label_ == "legit"
        with pytest.raises(ValueError, match=r"one of the classes \['fraud', 'legit'\], not 'x'"):
            model.set_params(pos_label="x").fit(*fraud())
        with pytest.raises(ValueError, match="for two classes"):
            model.set_params(pos_label="a").fit(*named(4))


@pytest.mark.parametrize("metric", [precision_score, recall_score, f1_score])
def test_a_search_scores_the_positive_class(metric):
    X, y = fraud()
    name, scorer = metric.__name__.removesuffix("_score"), make_scorer(metric, pos_label="fraud")
    search = gpulin.RidgeClassifierCV([1], cv=3, scoring=name, pos_label="fraud").fit(X, y)
    expected = cross_val_score(gpulin.RidgeClassifier(), X, y, cv=3, scoring=scorer)
    assert search.validation_scores_[:, 0] == pytest.approx(expected)
    with pytest.raises(ValueError, match="pos_label"):
        search.set_params(scoring=scorer).fit(X, y)


@strict
def test_a_threshold_on_probabilities(backend):
    X, y = blobs()
    model = ThresholdClassifier(LogisticRegression(), threshold=0.3, cv=None)
    with pytest.warns(UserWarning, match="looks like a probability"):
        scores = model.fit(X, y).estimator_.decision_function(X)
    for method, values in (("decision_function", scores), ("predict_proba", expit(scores))):
        model.set_params(response_method=method).fit(X, y)
        np.testing.assert_array_equal(host(model.predict(backend.put(X))), values > 0.3)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], expit(scores))


@pytest.mark.parametrize(
    "model",
    [
        LinearSVC(class_weight="balanced", tol=1e-10),
        LogisticRegression(C=0.3, l1_ratio=0.5, tol=1e-10),
        gpulin.RidgeClassifier(30, tol=1e-10),
    ],
    ids=lambda x: type(x).__name__,
)
def test_held_out_scores_are_each_folds_own(model):
    X, y = named(3, 90)
    # Most features are unused.
    X = scipy.sparse.hstack([X, scipy.sparse.csr_array((90, 1 << 17))], "csr")
    weights = np.arange(90) % 3 + 0.5
    expected = cross_val_predict(
        model, X, y, cv=3, method="decision_function", params={"sample_weight": weights}
    )
    held = held_out_scores(model.fit(X, y), Given(X, y, weights, None), 3)
    np.testing.assert_allclose(held.scores, expected[held.rows], atol=1e-3)


@strict
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("method", ["decision_function", "predict_proba"])
def test_the_best_class_or_nothing(classes, method, tmp_path):
    X, y = named(classes, 600)
    aim = {"min_precision": 0.85, "fallback": "?"}
    model = ThresholdClassifier(LogisticRegression(), response_method=method, cv=3, **aim)
    predicted = round_trip(model.fit(X, y), tmp_path).predict(X)

    def answered(scores):
        top = np.sort(np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores)
        return top[:, -1] - top[:, -2] * (method != "predict_proba") > model.thresholds_[0]

    sure = answered(getattr(model.estimator_, method)(X))
    np.testing.assert_array_equal(predicted, np.where(sure, model.estimator_.predict(X), "?"))
    sure = answered(cross_val_predict(LogisticRegression(), X, y, cv=3, method=method))
    right = cross_val_predict(LogisticRegression(), X, y, cv=3) == y
    assert 0.2 < model.coverage_ == pytest.approx(sure.mean())
    assert model.answered_precision_ == pytest.approx(right[sure].mean())
    assert model.answered_precision_ > model.min_precision + 0.005
    row = np.flatnonzero(predicted == "?")[0]
    assert list(top_features(model, document=X[row])) == [model.estimator_.predict(X)[row]]


def test_large_weights_and_repeated_folds_are_no_more_evidence():
    X, y = named(4, 40)
    cv = RepeatedKFold(n_splits=2, n_repeats=10, random_state=0)
    model = ThresholdClassifier(
        LinearSVC(), min_precision=0.95, confidence=0.9, fallback="?", cv=cv
    )
    with pytest.warns(UserWarning, match="cannot be assured"):
        model.fit(X + 9 * (y[:, None] == list("abcde")), y, sample_weight=np.full(40, 100))
    assert model.coverage_ == 0
    model.set_params(min_precision=0.9).fit(X + 9 * (y[:, None] == list("abcde")), y)
    assert model.coverage_ == model.answered_precision_ == 1


@pytest.mark.parametrize("name", ["precision", "recall"])
def test_confidence_for_the_positive_class(name):
    X, y = blobs(600)
    model = ThresholdClassifier(LinearSVC(), **{f"min_{name}": 0.75}, cv=2)
    plain = getattr(model.set_params(confidence=None).fit(X, y), f"{name}_")
    assert plain + 0.02 < getattr(model.set_params(confidence=0.95).fit(X, y), f"{name}_") < 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"confidence": 95, "min_recall": 0.9}, "confidence of"),
        ({"min_precision": 0.9}, "cannot be assured .* With a fallback"),
        ({"min_recall": 0.9}, "cannot be assured"),
        ({"response_method": "predict_proba"}, "CalibratedClassifierCV would add it"),
        ({"estimator": CalibratedClassifierCV(LinearSVC()), "threshold": -1}, "a probability"),
    ],
)
def test_arguments_that_do_not_go_together(options, message):
    with pytest.raises(ValueError, match=message):
        ThresholdClassifier(LinearSVC()).set_params(**options).fit(*named(3, 30))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("form", ["ensemble", "single", "frozen"])
@pytest.mark.parametrize("method", ["temperature", "sigmoid", "isotonic"])
def test_a_calibrated_model_saves_exports_and_explains(method, form, classes, tmp_path):
    X, y = named(classes, 90)
    inner = FrozenEstimator(LinearSVC().fit(X[:40], y[:40])) if form == "frozen" else LinearSVC()
    model = CalibratedClassifierCV(inner, method=method, cv=2, ensemble=form == "ensemble")
    expected = model.fit(X[40:], y[40:]).predict_proba(X)
    np.testing.assert_array_equal(round_trip(model, tmp_path).predict_proba(X), expected)
    np.testing.assert_allclose(exported(model).predict_proba(X), expected, atol=1e-9)
    assert list(top_features(model)) == sorted(set(y))
    ((label, reasons),) = top_features(model, document=X[0], against=True).items()
    assert label == model.predict(X)[0]
    if classes == 2 and form != "ensemble" and method != "isotonic":
        odds = np.log(model.predict_proba(np.vstack([X[0], 0 * X[0]]))) @ [-1, 1]
        gain = (odds[0] - odds[1]) * (1 if label == model.classes_[1] else -1)
        assert sum(strength for _, strength in reasons) == pytest.approx(gain)


@pytest.mark.parametrize("ensemble", [False, True])
def test_thresholds_on_a_calibrated_model(ensemble, tmp_path):
    X, y = fraud()
    inner = CalibratedClassifierCV(LinearSVC(), cv=GroupKFold(2), ensemble=ensemble)
    model = ThresholdClassifier(inner, min_recall=0.8, pos_label="fraud", cv=GroupKFold(2))
    model.fit(X, y, groups=np.arange(200) % 7)
    assert 0 < model.thresholds_[0] < 1
    assert 0.8 <= model.recall_[0] < 1
    expected = model.estimator_.predict_proba(X)[:, 0] > model.thresholds_[0]
    for own in (model, round_trip(model, tmp_path), exported(model)):
        np.testing.assert_array_equal(own.predict(X) == "fraud", expected)


@strict
def test_a_frozen_pipeline_and_later_rows(tmp_path):
    texts, y = ["good fun", "bad mess", "good mess", "bad fun"], ["pos", "neg", "neg", "pos"]
    frozen = FrozenEstimator(make_pipeline(TfidfVectorizer(), LinearSVC()).fit(texts, y))
    before = frozen.estimator[-1].coef_
    calibrated = CalibratedClassifierCV(frozen, method="temperature").fit(texts * 3, y * 3)
    for inner in (frozen, FrozenEstimator(calibrated)):
        # Too few for five folds.
        model = ThresholdClassifier(inner).fit(texts[:2], y[:2])
        for own in (round_trip(model, tmp_path), exported(model)):
            assert own.predict(texts[:2]).tolist() == y[:2]
        assert top_features(model, 1, document="fun")["pos"][0][0] == "fun"
    assert frozen.estimator[-1].coef_ is before
    assert (tmp_path / "model").read_bytes().count(b'"TfidfVectorizer"') == 1


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("method", ["temperature", "sigmoid"])
def test_calibrating_on_our_folds_is_scikit_learns_fit(method, classes):
    X, y = named(classes)
    model = LinearSVC(tol=1e-10).fit(X, y)
    ours = calibrate(model, held_out_scores(model, Given(X, y, None, None), 3), method, 3)
    theirs = CalibratedClassifierCV(model, method=method, cv=3, ensemble=False).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


@pytest.mark.filterwarnings("ignore:In .* folds")
def test_calibrating_where_a_class_comes_late():
    X, y = named(3)
    y[-9:] = "late"
    model = LinearSVC().fit(X, y)
    held = held_out_scores(model, Given(X, y, None, None), TimeSeriesSplit(3))
    assert calibrate(model, held, "temperature", 3).score(X, y) == model.score(X, y)
    assert suspects(held)[0].max() < len(y) - 9


@pytest.mark.parametrize("form", ["two", "three", "labels"])
def test_suspects_are_the_changed_rows(form):
    X, y = blobs(90, classes=2 if form == "two" else 3)
    X[:, :3] += 8 * np.eye(3)[y]
    truth, changed = y.copy(), [5, 50, 77]
    y[changed] = (y[changed] + 1) % (y.max() + 1)
    y = np.eye(3, dtype=int)[y] if form == "labels" else y
    held = held_out_scores(LinearSVC(C=0.01).fit(X, y), Given(X, y, None, None), 3)
    rows, rivals, leads = suspects(held)
    assert sorted(rows[:3]) == changed
    assert (np.diff(leads) <= 0).all()
    assert form == "labels" or (rivals[:3] == truth[rows[:3]]).all()
