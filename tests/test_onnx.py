"""Exported models, converted by skl2onnx and run by onnxruntime."""

import numpy as np
import pytest
from sklearn.base import clone, is_regressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpulin
from gpulin import text
from tests.support import blobs

skl2onnx = pytest.importorskip("skl2onnx")
onnxruntime = pytest.importorskip("onnxruntime")

WORDS = ["Good", "fun", "a", "I", "CAFÉ", "café,", "dull.", "so-so", "x_1", "42", "漢字", "it's"]
each_count = pytest.mark.parametrize("classes", [2, 3])


def assert_same_in_onnx(model, X, **options):
    portable = gpulin.to_sklearn(model)
    # Without an entry for the last step, skl2onnx gives LinearSVC an option that it then refuses.
    settings = {id(portable[0]): options, id(portable[-1]): {}}
    graph = skl2onnx.to_onnx(portable, X[:1], options=settings)
    predicted, *scores = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": X})
    if is_regressor(model):
        np.testing.assert_allclose(predicted.ravel(), model.predict(X), atol=1e-5)
        return
    assert predicted.tolist() == model.predict(X).tolist()
    if hasattr(model, "predict_proba"):
        found = [[row[label] for label in model.classes_] for row in scores[0]]
        np.testing.assert_allclose(found, model.predict_proba(X), atol=1e-5)
    elif isinstance(model[-1], gpulin.LinearSVC):
        expected = model.decision_function(X).reshape(len(X), -1)
        np.testing.assert_allclose(scores[0][:, -expected.shape[1] :], expected, atol=1e-5)


@each_count
@pytest.mark.parametrize(
    "steps",
    [
        (text.TfidfVectorizer(), gpulin.LinearSVC()),
        (text.TfidfVectorizer(ngram_range=(1, 2), min_df=2), gpulin.LogisticRegression()),
        (text.CountVectorizer(binary=True), gpulin.NBSVM()),
        (text.CountVectorizer(stop_words=["so"]), gpulin.MultinomialNB()),
        (text.CountVectorizer(), gpulin.ComplementNB()),
    ],
    ids=lambda steps: type(steps[1]).__name__,
)
def test_a_text_pipeline(steps, classes):
    words = np.random.default_rng(0).choice(WORDS, (60, 9))
    documents = np.array([" ".join(row) for row in words], dtype=object)
    y = np.array(["pos", "neg", "mid"])[np.arange(40) % classes]
    model = clone(make_pipeline(*steps)).fit(documents[:40], y)
    assert_same_in_onnx(model, documents, tokenexp=r"[\p{L}\p{N}_]{2,}", locale="C.UTF-8")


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
