"""Exported models, run by onnxruntime."""

import numpy as np
import pytest
from sklearn.base import clone, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

import gpulin
from gpulin import text
from tests.support import blobs

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

WORDS = ["Good", "fun", "a", "I", "CAFÉ", "café,", "dull.", "so-so", "x_1", "42", "किताब", "it's"]
UNSEEN = ["good漢字fun", "good 漢字 fun", "fun\tdull\xa0good", "ДА good² funा", ""]
each_count = pytest.mark.parametrize("classes", [2, 3])


def assert_same_in_onnx(model, X):
    onnx.checker.check_model(graph := gpulin.to_onnx(model))
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    for rows in (X, X[-1:]):
        found = session.run(None, {"X": rows})
        if is_regressor(model):
            np.testing.assert_allclose(found[0].ravel(), model.predict(rows).ravel(), atol=1e-5)
            continue
        expected = model.decision_function(rows).reshape(len(rows), -1)
        np.testing.assert_allclose(found[1], expected, atol=1e-5, rtol=1e-5)
        assert found[0].tolist() == model.predict(rows).tolist()
        assert len(found) == 2 + hasattr(model, "predict_proba")
        if len(found) == 3:
            np.testing.assert_allclose(found[2], model.predict_proba(rows), atol=1e-5)


def documents_of(words):
    return [" ".join(row) for row in np.random.default_rng(0).choice(words, (60, 9))]


@each_count
@pytest.mark.parametrize(
    "steps",
    [
        (text.TfidfVectorizer(), gpulin.LinearSVC()),
        (text.TfidfVectorizer(ngram_range=(1, 2), min_df=2), gpulin.LogisticRegression()),
        (text.CountVectorizer(binary=True), gpulin.NBSVM()),
        (text.CountVectorizer(stop_words=["so"]), gpulin.MultinomialNB()),
        (text.CountVectorizer(), gpulin.ComplementNB()),
        (
            text.TfidfVectorizer(sublinear_tf=True, ngram_range=(2, 3), norm="l1"),
            gpulin.LinearSVC(),
        ),
        (text.CountVectorizer(all_scripts=False), TfidfTransformer(), gpulin.LinearSVC()),
        (text.CountVectorizer(token_pattern=r"\S+", lowercase=False), gpulin.BernoulliNB()),
        (text.CountVectorizer(vocabulary=["fun", "so"], stop_words=["so"]), gpulin.LinearSVC()),
        (text.TfidfVectorizer(), text.FeatureSampler(5), Normalizer(), gpulin.LinearSVC()),
    ],
    ids=lambda steps: type(steps[-1]).__name__,
)
def test_a_text_pipeline(steps, classes):
    documents = np.array(documents_of(WORDS) + UNSEEN, dtype=object)
    y = np.array(["pos", "neg", "mid"])[np.arange(40) % classes]
    model = clone(make_pipeline(*steps)).fit(documents[:40], y)
    assert_same_in_onnx(model, documents)


@each_count
@pytest.mark.filterwarnings("ignore:The best .* is at the edge")
@pytest.mark.parametrize(
    "final",
    [
        gpulin.LinearSVC(fit_intercept=False),
        gpulin.LinearSVC(multi_class="crammer_singer"),
        gpulin.LogisticRegressionCV(cv=2),
        gpulin.LogisticRegression(solver="liblinear", penalty="l1"),
        gpulin.RidgeClassifierCV(),
        gpulin.SGDClassifier("log_loss", random_state=0),
        gpulin.Perceptron(average=True),
        gpulin.BernoulliNB(),
        gpulin.ThresholdClassifier(gpulin.LinearSVC()),
        gpulin.Ridge(fit_intercept=False),
        gpulin.LinearSVR(),
        gpulin.Lasso(0.1),
        gpulin.ElasticNet(0.1),
        gpulin.SGDRegressor(random_state=0),
    ],
    ids=str,
)
def test_a_table_pipeline(final, classes):
    X, y = blobs(classes=classes)
    X = (10 * X + 3).astype(np.float32)
    assert_same_in_onnx(make_pipeline(StandardScaler(), clone(final)).fit(X, y), X)


@pytest.mark.parametrize("steps", [(), (StandardScaler(),)], ids=str)
@pytest.mark.parametrize("final", [gpulin.LogisticRegression(), gpulin.Ridge()], ids=str)
def test_timestamps_are_taken_in_float64(steps, final):
    X = 1.7e9 + np.arange(60.0)[:, None]
    assert_same_in_onnx(clone(make_pipeline(*steps, final)).fit(X, np.arange(60) // 30), X)


def test_several_labels_a_row():
    X, y = blobs(classes=3)
    X = X.astype(np.float32)
    assert_same_in_onnx(gpulin.LogisticRegression().fit(X, np.eye(3, dtype=int)[y]), X)


@pytest.mark.parametrize(
    ("settings", "word"),
    [
        ({"analyzer": "char"}, "fun"),
        ({"strip_accents": "ascii"}, "fun"),
        ({"preprocessor": str.upper}, "fun"),
        ({"token_pattern": "[a-z]+"}, "fun"),
        ({"stop_words": ["so"], "ngram_range": (1, 2)}, "fun"),
        ({"all_scripts": True}, "漢字"),
        ({"lowercase": True}, "ΟΔΟΣ"),
    ],
)
def test_a_setting_that_would_change_the_scores_is_named(settings, word):
    model = make_pipeline(text.TfidfVectorizer(**settings), gpulin.LinearSVC())
    model.fit(documents_of([*WORDS, word]), np.arange(60) % 2)
    with pytest.raises(ValueError, match=f"same scores with {next(iter(settings))}="):
        gpulin.to_onnx(model)


@pytest.mark.parametrize(
    ("steps", "name"),
    [
        ((text.HashingVectorizer(n_features=8), gpulin.LinearSVC()), "HashingVectorizer"),
        ((text.CountVectorizer(), CalibratedClassifierCV(gpulin.LinearSVC())), "Calibrated"),
    ],
)
def test_a_step_with_no_equivalent_is_named(steps, name):
    with pytest.raises(ValueError, match=name):
        gpulin.to_onnx(make_pipeline(*steps).fit(documents_of(WORDS), np.arange(60) % 2))
