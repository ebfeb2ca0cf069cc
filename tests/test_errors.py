"""Bad input gets an error that names the cause, and costs the caller nothing."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import gpulin
from tests.support import blobs, each_certified, each_estimator, each_storage

X, y = blobs(6, 3)
BAD_FITS = {
    "text": (["good", "bad"] * 3, y, None, "vectorizer"),
    "ragged": ([[1, 2], [3]] * 3, y, None, "one length"),
    "vector": (X[:, 0], y, None, "Reshape"),
    "cube": (X[:, :, None], y, None, "2-D"),
    "no rows": (X[:0], y[:0], None, "empty"),
    "no columns": (scipy.sparse.csr_array((6, 0)), y, None, "empty"),
    "complex": (X * 1j, y, None, "Complex"),
    "dates": (np.zeros((6, 1), "M8[s]"), y, None, "numbers"),
    "masked": (np.ma.masked_less(X, 0), y, None, "masked"),
    "missing in frame": (pd.DataFrame({"a": pd.array([1, None] * 3), "b": 1.0}), y, None, "NaN"),
    "no y": (X, None, None, "requires y"),
    "short y": (X, y[:5], None, "X has 6 rows"),
    "fractions": (X, y + 0.5, None, "continuous"),
    "NaN label": (X, [0, 1, np.nan, 0, 1, 0], None, "row 2"),
    "None label": (X, ["a", "b", None] * 2, None, "missing label"),
    "NaN among strings": (X, ["a", "b", np.nan] * 2, None, "missing label"),
    "mixed labels": (X, ["a", 1] * 3, None, "mixes int and str"),
    "label lists": (X, [[1], [1, 2]] * 3, None, "MultiLabelBinarizer"),
    "label matrix": (X, np.arange(12).reshape(6, 2), None, "indicator"),
    "short weights": (X, y, [1, 2], r"shape \(6,\)"),
    "negative weight": (X, y, [1, 1, -1, 1, 1, 1], "row 2"),
    "NaN weight": (X, y, [np.nan] * 6, "finite"),
    "zero weights": (X, y, np.zeros(6), "zero"),
}


@each_estimator
@pytest.mark.parametrize("case", BAD_FITS)
def test_a_failed_fit_names_the_cause_and_keeps_the_model(make, case):
    *arguments, weights, cause = BAD_FITS[case]
    model = make().fit(*blobs(classes=3))
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=cause):
        model.fit(*arguments, sample_weight=weights)
    assert pickle.dumps(model) == before


@each_estimator
@each_storage
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_values_that_are_not_finite(backend, make, store, value, cause):
    model = make(device=backend.device).fit(X, y)
    model.coef_[:, 1] = 0
    spoiled = X.copy()
    spoiled[4, 1] = value
    with pytest.raises(ValueError, match=f"{cause}.*column 1"):
        model.fit(backend.put(store(spoiled)), y)
    for repeats in (1, 30_000):
        with pytest.raises(ValueError, match=cause):
            model.predict(backend.put(store(np.tile(spoiled, (repeats, 1)))))


@each_estimator
def test_every_argument_is_checked(make):
    for name in make().get_params():
        for value in (object(), "nonsense", -1.5, np.nan):
            with pytest.raises(ValueError, match=f"^{name} .*must be"):
                make().set_params(**{name: value}).fit(X, y)


@pytest.mark.parametrize(
    ("model", "labels", "cause"),
    [
        (gpulin.LinearSVC(C=0), y, "above 0"),
        (gpulin.Perceptron(n_jobs=0), y, "non-zero"),
        (gpulin.SGDClassifier(learning_rate="constant", eta0=0), y, "eta0 must be above 0"),
        (gpulin.SGDClassifier("log", learning_rate="pa1"), y, "needs loss='hinge'"),
        (gpulin.Perceptron(penalty="elasticnet", l1_ratio=None), y, "needs an l1_ratio"),
        (gpulin.LinearSVC(class_weight={"1": 2}), y, r"names \['1'\]"),
        (gpulin.LinearSVC(class_weight={1: -2}), y, r"class_weight\[1\]"),
        (gpulin.LinearSVC(class_weight={1: 0}), y, "only one class"),
        (gpulin.LinearSVC(class_weight=[{1: 2}]), y, "only when y is multilabel"),
        (gpulin.LinearSVC(class_weight={1: 2}), np.eye(2)[y], "list of 2 dicts"),
        (gpulin.Perceptron(early_stopping=True), np.arange(6), "no rows to hold out"),
    ],
)
def test_arguments_that_do_not_fit_together(model, labels, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, labels)


@each_estimator
def test_scoring_needs_a_fit_and_the_same_features(make):
    with pytest.raises(NotFittedError):
        make().predict(X)
    with pytest.raises(ValueError, match=r"2 features, but .* is expecting 3"):
        make().fit(X, y).predict(X[:, :2])


@each_estimator
def test_a_warm_start_needs_the_same_shape(make):
    with pytest.raises(ValueError, match="warm_start=False"):
        make(warm_start=True).fit(X, y).fit(X[:, :2], y)


@each_certified
def test_a_warning_turned_into_an_error_keeps_the_model(make):
    model = make().fit(X, y).set_params(max_iter=1, tol=1e-12)
    before = pickle.dumps(model)
    with pytest.raises(ConvergenceWarning):
        model.fit(*blobs())
    assert pickle.dumps(model) == before


@each_certified
def test_a_huge_c_ends_with_an_error_or_a_warning(backend, make):
    with pytest.raises((ValueError, ConvergenceWarning), match=r"[Ll]ower C"):
        make(C=1e300, device=backend.device).fit(*blobs(spread=0.1))


def test_a_hopeless_c_is_given_up_early(iterative):
    with pytest.warns(ConvergenceWarning):
        model = gpulin.LinearSVC(loss="hinge", C=1e300).fit(*blobs(spread=0.1))
    assert model.n_iter_ < 500


@pytest.mark.parametrize("form", ["csc", "coo"])
def test_other_malformed_sparse_formats(backend, form):
    matrix = backend.put(scipy.sparse.csr_array(X)).asformat(form)
    (matrix.indices if form == "csc" else matrix.row)[0] = 10**6
    with pytest.raises(ValueError, match="out of range"):
        gpulin.LinearSVC().fit(matrix, y)
