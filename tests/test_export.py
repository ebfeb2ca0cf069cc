"""Every kind of linear model, through `to_sklearn` and through a file."""

import pickle
import re
import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import gpulin
from tests.saved_models import CLASSES, LABELS, NUMBERS, TWO, answers
from tests.test_storage import assert_equal, round_trip

TARGETS = NUMBERS @ [[1, 0], [-2, 1], [0, 3], [1, 1]] + np.arange(12)[:, None] % 5
TARGET = TARGETS[:, 0]
logistic, search = gpulin.LogisticRegression, gpulin.LogisticRegressionCV
# A model, its targets, and what scikit-learn's object must show of its arguments.
CASES = [
    (gpulin.LinearSVC(multi_class="crammer_singer"), CLASSES, "multi_class='crammer_singer'"),
    (gpulin.LinearSVC(multi_class="crammer_singer", dual=False), TWO, "LinearSVC("),
    (gpulin.LinearSVR(epsilon=0.5), TARGET, "LinearSVR(epsilon=0.5)"),
    (gpulin.LinearSVR(C=2), TARGETS, "MultiOutputRegressor(estimator=LinearSVR(C=2))"),
    (gpulin.Lasso(0.1, positive=True), TARGET, "Lasso(alpha=0.1, positive=True)"),
    (gpulin.ElasticNet(l1_ratio=0.2), TARGETS, "ElasticNet(l1_ratio=0.2)"),
    (gpulin.Ridge([1, 9], positive=True, solver="svd"), TARGETS, "alpha=array([1., 9.]), posit"),
    (gpulin.RidgeCV([0.5, 9], alpha_per_target=True), TARGETS, "Ridge(alpha=array("),
    (gpulin.RidgeClassifier([1, 2, 3]), CLASSES, "alpha=array([1., 2., 3.])"),
    (gpulin.RidgeClassifier([1, 2, 3]), LABELS, "OneVsRest"),
    (gpulin.RidgeClassifier(0, positive=True), TWO, "alpha=0, positive=True"),
    (gpulin.RidgeClassifierCV([3]), CLASSES, "RidgeClassifier(alpha=3.0)"),
    (gpulin.SGDRegressor("squared_loss", random_state=0), TARGET, "SGDRegressor()"),
    (gpulin.SGDRegressor("huber", epsilon=2, average=True), TARGET, "epsilon=2, loss='huber'"),
    (gpulin.SGDClassifier("log", penalty="elasticnet"), CLASSES, "loss='log_loss', penalty='el"),
    (gpulin.SGDClassifier("modified_huber", penalty=None), TWO, "penalty=None"),
    (gpulin.Perceptron(penalty="l1"), CLASSES, "Perceptron(penalty='l1')"),
    (gpulin.ComplementNB(norm=True), CLASSES, "norm=True"),
    (gpulin.ComplementNB(), TWO, "ComplementNB("),
    (gpulin.ComplementNB(class_prior=[0.1, 0.2, 0.3]), LABELS, "OneVsRest"),
    (logistic("l1"), CLASSES, "l1_ratio=1.0, solver='saga'"),
    (logistic("l1", solver="liblinear"), TWO, "l1_ratio=1.0, solver='liblinear'"),
    (logistic(solver="liblinear", class_weight={"pos": 2}), CLASSES, "OneVsRest"),
    (logistic(solver="liblinear", l1_ratio=0.5), TWO, "solver='saga'"),
    (
        logistic(solver="liblinear", multi_class="multinomial"),
        CLASSES,
        "LogisticRegression()",
    ),
    (logistic(multi_class="multinomial", l1_ratio=None), TWO, "LogisticRegression("),
    (logistic(multi_class="ovr", class_weight="balanced"), CLASSES, "class_weight='balanced'"),
    (logistic(C=np.inf, solver="liblinear"), TWO, "LogisticRegression(C=inf"),
    (logistic(None, multi_class="ovr"), CLASSES, "LogisticRegression(C=inf"),
    (
        search([2], cv=2, l1_ratios=[0.5], use_legacy_attributes=True),
        CLASSES,
        "C=2.0, l1_ratio=0.5",
    ),
    (search([2], cv=2, solver="liblinear", refit=False), CLASSES, "OneVsRest"),
]
each_case = pytest.mark.parametrize(("model", "y", "shown"), CASES, ids=lambda x: str(x)[:40])
# Some of these tiny problems are separable, and scikit-learn's defaults need not converge.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def assert_same_answers(ours, theirs):
    for X in (NUMBERS, scipy.sparse.csr_array(NUMBERS)):
        for method in ("predict", "predict_proba"):
            if hasattr(ours, method):
                expected, found = (getattr(model, method)(X) for model in (ours, theirs))
                assert found.shape == expected.shape
                assert found.tolist() == expected.tolist() or np.allclose(found, expected, 0, 1e-9)


@each_case
@pytest.mark.filterwarnings("error::FutureWarning")
def test_the_export_predicts_the_same_and_can_be_refitted(model, y, shown):
    model = clone(model).fit(NUMBERS, y)
    pickled = pickle.dumps(gpulin.to_sklearn(model))
    assert b"gpulin" not in pickled
    assert_same_answers(model, exported := pickle.loads(pickled))
    if "alpha" in LogisticRegression().get_params() and "Logistic" in repr(model):  # from 1.10
        warnings.filterwarnings(
            "ignore" if "liblinear" in repr(exported) else "error", "", FutureWarning
        )
        last = getattr(exported, "estimator", exported)
        assert last.solver == "liblinear" or last.alpha == 1 / model._strength()
    else:
        assert shown in re.sub(r", intercept_scaling=[\d.]+", "", " ".join(repr(exported).split()))
    assert clone(exported).fit(NUMBERS, y).predict(NUMBERS).shape == y.shape
    assert_same_answers(model, gpulin.to_sklearn(model.sparsify()))


@each_case
def test_a_model_comes_back_whole_from_a_file(model, y, shown, tmp_path):
    model = clone(model).fit(NUMBERS, y)
    loaded = round_trip(model, tmp_path / "m")
    assert_equal(loaded, model)
    sparse = round_trip(loaded.sparsify(), tmp_path / "m")
    assert scipy.sparse.issparse(sparse.coef_)
    assert answers(sparse.densify(), NUMBERS) == answers(model, NUMBERS)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (gpulin.LinearSVC(), CLASSES),
        (gpulin.LinearSVC(), LABELS),
        (logistic(), CLASSES),
        (logistic(solver="liblinear"), CLASSES),
        (gpulin.NBSVM(), CLASSES),
        (gpulin.RidgeClassifier(), CLASSES),
        (gpulin.Ridge(), TARGETS),
        (gpulin.Lasso(), TARGETS),
        (gpulin.LinearSVR(), TARGET),
        (gpulin.MultinomialNB(), CLASSES),
        (gpulin.ComplementNB(), CLASSES),
        (gpulin.ThresholdClassifier(gpulin.LinearSVC(), cv=2), LABELS),
    ],
    ids=lambda x: str(x)[:40],
)
def test_predicting_a_sparse_row_copies_no_weights(model, y, dtype):
    X = scipy.sparse.csr_array(NUMBERS.astype(np.float32))
    X.resize(len(y), width := 2**16)
    exported, row = gpulin.to_sklearn(clone(model).fit(X, y)), X[:1].astype(dtype)
    exported.predict(row)
    tracemalloc.start()
    try:
        exported.predict(row)
        assert tracemalloc.get_traced_memory()[1] < 2 * width
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (gpulin.SGDClassifier(), CLASSES),
        (gpulin.Perceptron(), CLASSES),
        (gpulin.SGDRegressor(), TARGET),
        (gpulin.ComplementNB(), CLASSES),
    ],
    ids=lambda x: str(x)[:40],
)
def test_an_online_model_goes_on_learning_there(model, y):
    X = NUMBERS.astype(np.float32)
    exported = gpulin.to_sklearn(clone(model).fit(X, y))
    weights = "coef_" if hasattr(exported, "coef_") else "feature_log_prob_"
    before = getattr(exported, weights).copy()
    assert (getattr(exported.partial_fit(X, np.roll(y, 1)), weights) != before).any()
