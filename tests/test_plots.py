"""What the plots draw."""

import io

import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve, precision_score, recall_score
from sklearn.pipeline import make_pipeline

import gpulin
from gpulin import plots
from gpulin.text import CountVectorizer
from tests.support import blobs, run_python


@pytest.fixture
def ax():
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    yield axes
    axes.figure.savefig(io.BytesIO(), format="png")


@pytest.mark.parametrize("search", [gpulin.LinearSVCCV, gpulin.RidgeCV])
def test_the_validation_curve(ax, search):
    model = search([1, 0.01, 0.1]).fit(*blobs())
    assert plots.validation_curve(model, ax=ax) is ax
    for line, scores in zip(
        ax.lines, (model.train_scores_, model.validation_scores_), strict=False
    ):
        assert line.get_xdata().tolist() == [0.01, 0.1, 1]
        np.testing.assert_allclose(line.get_ydata(), scores.mean(axis=0)[[1, 2, 0]])
    with pytest.raises(ValueError, match="fitted LinearSVCCV"):
        plots.validation_curve(gpulin.LinearSVC(), ax=ax)


def test_the_learning_curve_of_sorted_rows(ax, backend):
    X, y = blobs(100, spread=2)
    X, y = backend.put(X[np.argsort(y)]), np.sort(y)
    assert plots.learning_curve(gpulin.LinearSVC(), X, y, train_sizes=[20, 80], ax=ax) is ax
    assert ax.lines[1].get_xdata().tolist() == [20, 80]
    assert ax.lines[1].get_ydata()[-1] > 0.8


def test_precision_against_recall(ax, backend):
    X, y = blobs(spread=0.5)
    model = gpulin.LinearSVC().fit(X, y)
    assert plots.precision_recall(model, backend.put(X), y, ax=ax) is ax
    precision, recall, _ = precision_recall_curve(y, model.decision_function(X))
    np.testing.assert_allclose(ax.lines[0].get_data(), (recall, precision))
    point = [score(y, model.predict(X)) for score in (recall_score, precision_score)]
    np.testing.assert_allclose(ax.lines[1].get_xydata(), [point])


def test_curves_are_of_the_class_that_matters(ax):
    X, y = blobs(80, classes=4)
    y = np.where(y == 0, "fraud", "legit")
    search = gpulin.LinearSVCCV([0.1, 1], scoring="f1", pos_label="fraud").fit(X, y)
    plots.precision_recall(make_pipeline(search), X, y, ax=ax)
    precision, recall, _ = precision_recall_curve(y == "fraud", -search.decision_function(X))
    np.testing.assert_allclose(ax.lines[0].get_data(), (recall, precision))
    assert ax.lines[0].get_label().startswith("fraud")
    plots.precision_recall(gpulin.LinearSVC().fit(X, y), X, y, ax=ax)
    assert ax.lines[2].get_label().startswith("fraud")
    assert plots.validation_curve(search, ax=ax).get_ylabel() == "f1 of fraud"


@pytest.mark.parametrize("classes", [2, 3])
def test_reliability(ax, classes):
    X, y = blobs(300, classes=classes)
    model = gpulin.LogisticRegression(C=0.01).fit(X, y)
    given = model.predict_proba(X)
    truth, given = (y == 0, given[:, 0]) if classes == 2 else (model.predict(X) == y, given.max(1))
    assert plots.reliability(model, X, y, pos_label=0 if classes == 2 else None, ax=ax) is ax
    true, expected = calibration_curve(truth, given, n_bins=15)
    np.testing.assert_allclose(ax.lines[0].get_data(), (expected, true))
    cases = np.histogram(given, 15, (0, 1))[0]
    error = np.average(abs(true - expected), weights=cases[cases > 0])
    assert f"error {error:.3f}" in ax.get_legend().texts[0].get_text()
    with pytest.raises(ValueError, match="needs predict_proba"):
        plots.reliability(gpulin.LinearSVC().fit(X, y), X, y, ax=ax)


@pytest.mark.parametrize(("classes", "lines"), [(3, 6), (11, 2)])
def test_many_classes_share_one_curve(ax, classes, lines):
    X, y = blobs(110, classes=classes, spread=3)
    assert len(plots.precision_recall(gpulin.LinearSVC().fit(X, y), X, y, ax=ax).lines) == lines


def test_top_features_with_awkward_words(ax):
    model = make_pipeline(CountVectorizer(token_pattern=r"\S+"), gpulin.LinearSVC())
    model.fit([r"$\oops$ film", "good film"], ["neg", "pos"])
    assert plots.top_features(model, 1, ax=ax) is ax
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"$\oops$", "good"]
    assert ax.patches[1].get_width() == pytest.approx(model[-1].coef_.max())


def test_without_matplotlib():
    code = """
        import sys
        sys.modules["matplotlib"] = None
        import gpulin
        try:
            gpulin.plots.top_features(gpulin.LinearSVC().fit([[0], [1]], [0, 1]))
        except ImportError as error:
            print(error)
    """
    assert "plot extra" in run_python(code)
