"""ThresholdClassifier, against a search over every threshold."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import load_digits
from sklearn.metrics import f1_score, precision_score, recall_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline

import gpulin
from bench import data
from gpulin import LinearSVC, ThresholdClassifier
from gpulin.text import TfidfVectorizer, top_features
from tests.support import blobs, host


def rare(classes=2):
    X, y = blobs(160, classes=4, spread=0.8)
    return X, (y == 0).astype(int) if classes == 2 else y


@pytest.mark.parametrize("aim", [{}, {"min_precision": 0.8}, {"min_recall": 0.9}])
def test_the_best_threshold_on_held_out_scores(aim):
    X, y = rare()
    model = ThresholdClassifier(LinearSVC(), confidence=None, **aim).fit(X, y)
    scores = cross_val_predict(LinearSVC(), X, y, method="decision_function")
    metrics = (precision_score, recall_score, f1_score)
    every = np.array([[metric(y, scores >= level) for metric in metrics] for level in scores])
    reached = [model.precision_[0], model.recall_[0], model.f1_[0]]
    assert reached == pytest.approx([f(y, scores > model.thresholds_[0]) for f in metrics])
    allowed = (every[:, :2] >= [aim.get("min_precision", 0), aim.get("min_recall", 0)]).all(axis=1)
    wanted = 1 if "min_precision" in aim else 0 if aim else 2
    assert reached[wanted] == pytest.approx(every[allowed, wanted].max())
    expected = LinearSVC().fit(X, y).decision_function(X) > model.thresholds_
    np.testing.assert_array_equal(model.predict(X), expected)


def test_given_thresholds_and_the_top_label(backend):
    X, y = rare(4)
    X, labels = backend.put(scipy.sparse.csr_array(X)), np.eye(4, dtype=int)[y]
    thresholds = [0.2, -0.1, 5, 0]
    model = ThresholdClassifier(LinearSVC(device=backend.device), threshold=thresholds, cv=2)
    scores = host(model.fit(X, labels).estimator_.decision_function(X))
    assert type(model.predict(X)).__module__.startswith("cupy") == (backend.device == "cuda")
    np.testing.assert_array_equal(host(model.predict(X)), scores > thresholds)
    assert model.recall_[2] == 0
    model.set_params(keep_top_label=True).fit(X, labels)
    top = scores == scores.max(axis=1, keepdims=True)
    np.testing.assert_array_equal(host(model.predict(X)), (scores > thresholds) | top)
    assert model.recall_[2] > 0


@pytest.mark.parametrize("fallback", [-1, "unsure"])
def test_a_fallback_keeps_the_precision_of_several_classes(fallback):
    X, y = rare(4)
    model = ThresholdClassifier(gpulin.LogisticRegression(), min_precision=0.75, fallback=fallback)
    predicted = model.set_params(cv=(X, y), confidence=None).fit(X, y).predict(X).tolist()
    assert fallback in predicted
    for label, precision in enumerate(model.precision_):
        assert precision == pytest.approx(np.mean(y[[x == label for x in predicted]] == label))
        assert precision >= 0.75


@pytest.mark.filterwarnings("ignore:min_")
@pytest.mark.parametrize("name", ["recall", "precision"])
def test_tuning_several_classes_is_never_worse_than_none(name):
    X, y = load_digits(return_X_y=True)
    shortfalls = []
    for options in ({f"min_{name}": 0.95, "confidence": None}, {"threshold": 0}):
        model = ThresholdClassifier(gpulin.RidgeClassifier(), **options).fit(X[:600] / 16, y[:600])
        shortfalls.append(np.maximum(0.95 - getattr(model, f"{name}_"), 0).sum())
    assert shortfalls[0] <= shortfalls[1]


@pytest.mark.parametrize("fallback", [0, "none"])
def test_a_fallback_counts_as_what_it_is(fallback):
    X, y = rare(4)
    model = ThresholdClassifier(LinearSVC(), threshold=0.3, fallback=fallback, cv=(X, y)).fit(X, y)
    right = model.predict(X) == y
    assert model.score(X, y) == pytest.approx(right.mean())
    assert model.recall_[0] == pytest.approx(right[y == 0].mean())


def test_groups_reach_a_search_and_a_lone_row_is_no_obstacle():
    X, y = rare()
    search = gpulin.LinearSVCCV([0.1, 1], cv=GroupKFold(2))
    model = ThresholdClassifier(search, cv=GroupKFold(3)).fit(X, y, groups=np.arange(160) % 7)
    assert model.f1_[0] > 0.3
    with pytest.warns(UserWarning, match="rare class: True"):
        assert ThresholdClassifier(LinearSVC()).fit(X, np.arange(160) == 0).thresholds_ == 0


def test_an_aim_out_of_reach_warns():
    X, y = rare()
    with pytest.warns(UserWarning, match=r"min_precision=1 was not reached.*\[1\]"):
        ThresholdClassifier(LinearSVC(), min_precision=1, confidence=None, cv=(X, 1 - y)).fit(X, y)


def test_a_pipeline_and_a_rare_class():
    texts = ["good fun", "bad mess"] * 5 + ["odd one"]
    labels = ["pos", "neg"] * 5 + ["odd"]
    model = ThresholdClassifier(make_pipeline(TfidfVectorizer(), LinearSVC()), cv=2)
    with pytest.warns(UserWarning, match="rare class: 'odd'"):
        model.fit(texts, labels, sample_weight=np.ones(11))
    assert model.predict(["good fun", "bad mess"]).tolist() == ["pos", "neg"]
    assert list(top_features(model, document="bad mess")) == ["neg"]


def test_the_top_label_lifts_reuters(data_folder):
    X, y, test_X, test_y = data.load(data_folder, "Reuters")
    model = ThresholdClassifier(
        LinearSVC(device="cpu"), threshold=0, keep_top_label=True, cv=None
    ).fit(X, y)
    assert f1_score(test_y, model.predict(test_X), average="micro") == pytest.approx(
        0.882, abs=1e-3
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_precision": 0.5, "min_recall": 0.5}, "only one of"),
        ({"min_precision": 2}, "min_precision"),
        ({"threshold": [0, 1]}, "or 1 of them"),
        ({"keep_top_label": True}, "several labels"),
        ({"fallback": 9}, "three classes"),
        ({"cv": None}, "needs held-out scores"),
        ({"estimator": gpulin.Ridge()}, "decision_function"),
    ],
)
def test_bad_arguments_keep_the_fit(options, message):
    model = ThresholdClassifier(LinearSVC()).fit(*rare())
    before = model.estimator_
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(*rare())
    assert model.estimator_ is before
