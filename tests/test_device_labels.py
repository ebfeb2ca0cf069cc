"""Labels, targets and weights that live on a GPU: they stay there, and give the host's results."""

import numpy as np
import pytest
from sklearn.base import clone

import gpulin
from tests.support import assert_same_model, blobs

MODELS = {
    "svm": gpulin.LinearSVC(C=0.01, class_weight="balanced"),
    "logistic": gpulin.LogisticRegression(C=0.01, fit_intercept=False),
    "ridge": gpulin.RidgeClassifier(),
    "sgd": gpulin.SGDClassifier(max_iter=2, tol=None, random_state=0, class_weight="balanced"),
    "perceptron": gpulin.Perceptron(max_iter=2, tol=None),
    "bayes": gpulin.BernoulliNB(),
    "nbsvm": gpulin.NBSVM(C=0.01),
    "regression": gpulin.Ridge(),
}
ROWS = 2000


def rows_of(task, rows=ROWS):
    X, y = blobs(rows, 3, 2 if task == "binary" else 3)
    y = np.column_stack([y == 0, y > 1]) if task == "multilabel" else 5 * y - 3
    return np.abs(X), y, np.arange(rows) % 3 + 0.5


@pytest.mark.parametrize(
    ("name", "task"),
    [
        *((name, "binary") for name in ("svm", "perceptron", "nbsvm", "regression")),
        *((name, "multiclass") for name in ("logistic", "ridge", "sgd", "bayes")),
        *((name, "multilabel") for name in ("svm", "sgd", "bayes")),
    ],
)
def test_no_row_is_downloaded_and_the_model_is_that_of_host_labels(cuda, counters, name, task):
    X, y, weights = rows_of(task)
    X, given = cuda.put(X), (cuda.put(y), cuda.put(weights))
    expected, model = clone(MODELS[name]).fit(X, y, sample_weight=weights), clone(MODELS[name])
    with counters() as counts:
        score = model.fit(X, given[0], sample_weight=given[1]).score(X, *given)
    assert counts.d2h_bytes < ROWS  # under a byte a row
    assert_same_model(model, expected, atol=1e-9)
    assert score == pytest.approx(expected.score(X.get(), y, weights))
    np.testing.assert_array_equal(given[0].get(), y)
    np.testing.assert_array_equal(given[1].get(), weights)


@pytest.mark.parametrize("name", ["sgd", "bayes"])
def test_partial_fit_on_some_of_the_classes(cuda, counters, name):
    X, y, _ = rows_of("multiclass")
    model, expected = (clone(MODELS[name]).set_params(device="cuda") for _ in range(2))
    for each in (model, expected):
        each.class_weight = None
    for labels in (y, np.maximum(y, 2), np.full(ROWS, 7)):
        placed = cuda.put(labels.astype(np.int8))
        with counters() as counts:
            model.partial_fit(X, placed, classes=[-3, 2, 7, 1000])
        assert counts.d2h_bytes < ROWS
        assert_same_model(model, expected.partial_fit(X, labels, [-3, 2, 7, 1000]), atol=1e-9)


@pytest.mark.parametrize(
    ("on_gpu", "device"), [("y", "cpu"), ("Xw", "cpu"), ("yw", "cuda:0"), ("Xy", "cuda:0")]
)
def test_any_mix_of_devices(cuda, on_gpu, device):
    import cupy

    X, y, weights = rows_of("multiclass", 90)
    weights[::7], given = 0, []
    for index, (name, array) in enumerate(zip("Xyw", (X, y, weights), strict=True)):
        with cupy.cuda.Device(index % (len(gpulin.devices()) - 1)):
            given.append(cuda.put(array) if name in on_gpu else array)
    for model in (clone(MODELS["sgd"]).set_params(early_stopping=True), gpulin.Ridge()):
        expected = clone(model.set_params(device=device)).fit(X, y, sample_weight=weights)
        assert_same_model(model.fit(*given[:2], sample_weight=given[2]), expected, atol=1e-9)
        assert model.score(*given) == pytest.approx(expected.score(X, y, weights))


@pytest.mark.parametrize(
    ("model", "y", "weights"),
    [
        ("svm", [0, 1, np.nan, 1], None),
        ("svm", [0, 1, 0.5, 1], None),
        ("svm", [1, 1, 1, 1], None),
        ("svm", [0, 1, 1], None),
        ("svm", [0, 1, 1j, 1], None),
        ("svm", [[0, 1], [1, 0], [2, 0], [1, 1]], None),
        ("svm", [0, 1, 0, 1], [1, 1, -2, 1]),
        ("svm", [0, 1, 0, 1], [1, 1, 1]),
        ("svm", [0, 1, 0, 1], [1, 0, 1, 0]),
        ("bayes", [0, 1, 0, 1], [0, 0, 0, 0]),
        ("regression", [0, 1, np.inf, 1], None),
    ],
)
def test_errors_read_as_on_the_host(cuda, model, y, weights):
    messages = []
    for put in (np.asarray, cuda.put):
        with pytest.raises(ValueError) as caught:
            clone(MODELS[model]).fit(put(np.eye(4)), put(y), weights and put(weights))
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_host_code_gets_its_labels(cuda):
    X, y, weights = rows_of("binary", 90)
    given = [cuda.put(x) for x in (X, y, weights)]
    model = gpulin.ThresholdClassifier(gpulin.LinearSVC(tol=1e-9), cv=2)
    assert model.fit(*given).f1_ == pytest.approx(model.fit(X, y, weights).f1_)
    model = gpulin.LogisticRegression().fit(X, y)
    criteria = gpulin.metrics.information_criteria
    assert criteria(model, *given[:2]).aic == pytest.approx(criteria(model, X, y).aic)
    names = np.array(["no", "yes"])[(y > 0) * 1]
    model.fit(given[0], names, given[2])
    assert model.score(given[0], names, given[2]) == pytest.approx(model.score(X, names, weights))


@pytest.mark.parametrize("name", ["logistic", "regression"])
def test_dask_chunks_keep_their_labels(cuda, counters, name):
    dask_array = pytest.importorskip("dask.array")
    X, y, weights = rows_of("binary", 2 * ROWS)
    given = [dask_array.from_array(cuda.put(x), ROWS, name=False) for x in (X, y, weights)]
    expected, model = clone(MODELS[name]).fit(X, y, weights), clone(MODELS[name])
    with counters() as counts:
        score = model.fit(*given).score(*given)
    assert counts.d2h_bytes < 2 * ROWS
    assert score == pytest.approx(expected.score(X, y, weights), abs=1e-3)
