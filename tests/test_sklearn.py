"""The estimators as scikit-learn's tools see them."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpulin
from tests.support import assert_same_model, blobs, each_estimator


def expected_failures(estimator):
    negative = "it ignores the tag against negative values"
    if isinstance(estimator, gpulin.NBSVM):
        return {"check_sparsify_coefficients": negative}
    if isinstance(estimator, gpulin.MultinomialNB | gpulin.ComplementNB):
        checks = ["check_decision_proba_consistency", "check_sparsify_coefficients"]
        return dict.fromkeys(checks, negative)
    if not hasattr(estimator, "batch_size"):
        return {}
    reason = "one step of twice the size is not two steps"
    failures = {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}
    if getattr(estimator, "loss", None) == "modified_huber":
        check = "check_classifiers_multilabel_output_format_predict_proba"
        failures[check] = "this loss gives probabilities of exactly 0 and 1"
    return failures


# The checks that compare two fits ask for seven digits, which no gap in float64 can promise, so
# the tolerance is one that is never met and the solvers go on until they stall.
TIGHT = {"tol": 1e-30}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [
        gpulin.Perceptron(),
        gpulin.Perceptron(average=True),
        gpulin.SGDClassifier(),
        gpulin.SGDClassifier("log_loss"),
        gpulin.SGDClassifier("modified_huber"),
        gpulin.SGDRegressor(),
        gpulin.LinearSVC(),
        gpulin.LinearSVC(loss="hinge"),
        gpulin.LogisticRegression(),
        gpulin.LinearSVC("l1"),
        gpulin.LogisticRegression(l1_ratio=0.5),
        gpulin.LinearSVCCV([0.1, 1], cv=2),
        gpulin.LogisticRegressionCV([0.1, 1], cv=2),
        gpulin.RidgeCV([0.1, 1], cv=2),
        gpulin.Ridge(),
        gpulin.RidgeClassifier(),
        gpulin.RidgeClassifierCV(),
        gpulin.LinearSVC(multi_class="crammer_singer"),
        gpulin.LinearSVR(),
        gpulin.Lasso(0.01),
        gpulin.ElasticNet(0.01),
        gpulin.MultinomialNB(),
        gpulin.ComplementNB(),
        gpulin.BernoulliNB(),
        gpulin.NBSVM(),
        gpulin.ThresholdClassifier(gpulin.LogisticRegression(), cv=2),
    ],
    expected_failed_checks=expected_failures,
    xfail_strict=True,
)
def test_estimator_checks(estimator, check):
    if "equivalence" in check.func.__name__ and not hasattr(estimator, "partial_fit"):
        estimator = clone(estimator)
        getattr(estimator, "estimator", estimator).set_params(**TIGHT)
    check(estimator)


@each_estimator
def test_a_pipeline_from_text_to_labels(backend, make):
    texts, labels = ["good fun", "bad dull", "fun film", "dull film"], ["pos", "neg"] * 2
    pipeline = make_pipeline(TfidfVectorizer(), make(device=backend.device)).fit(texts, labels)
    assert pipeline.predict(["good good fun", "bad and dull"]).tolist() == ["pos", "neg"]


@each_estimator
def test_grid_search_in_worker_processes(make):
    X, y = blobs(classes=3)
    grid = {"fit_intercept": [False, True]}
    serial, parallel = (GridSearchCV(make(), grid, n_jobs=jobs).fit(X, y) for jobs in (1, 2))
    scores = [search.cv_results_["mean_test_score"] for search in (serial, parallel)]
    np.testing.assert_array_equal(*scores)
    assert_same_model(serial.best_estimator_, parallel.best_estimator_)


@each_estimator
def test_calibration(make):
    X, y = blobs(200, classes=3, spread=3)
    probabilities = CalibratedClassifierCV(make()).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert np.mean(probabilities.argmax(axis=1) == y) > 0.85
