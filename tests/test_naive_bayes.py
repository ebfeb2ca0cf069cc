"""Naive Bayes and NBSVM."""

import numpy as np
import pytest
import scipy.sparse
from sklearn import naive_bayes, svm

import gpulin
from gpulin.text import top_features
from tests.support import assert_same_model, each_storage, host
from tests.test_cases import A, raw_csr

each_name = pytest.mark.parametrize("name", ["MultinomialNB", "ComplementNB", "BernoulliNB"])


def counts(classes, rows=60):
    generator = np.random.default_rng(0)
    y = np.arange(rows) % classes
    return generator.poisson(generator.random((classes, 8))[y] * 2).astype(float), y


@each_name
@each_storage
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("options", [{}, {"alpha": np.linspace(0.1, 2, 8), "fit_prior": False}])
def test_scikit_learns_probabilities(backend, name, store, classes, options):
    X, y = counts(classes)
    if name == "ComplementNB" and options:
        options = {**options, "norm": True}
    weights, given = np.linspace(0, 2, len(y)), backend.put(store(X))
    if name == "BernoulliNB" and options:  # scikit-learn's takes one alpha
        options = {"alpha": 0.3, "binarize": 1.5, "class_prior": np.full(classes, 1 / classes)}
    ours = getattr(gpulin, name)(device=backend.device, **options).fit(given, y, weights)
    theirs = getattr(naive_bayes, name)(**options).fit(X, y, weights)
    for attribute in ("feature_count_", "class_count_", "feature_log_prob_", "class_log_prior_"):
        np.testing.assert_allclose(getattr(ours, attribute), getattr(theirs, attribute))
    for method in ("predict", "predict_proba", "predict_joint_log_proba"):
        np.testing.assert_allclose(host(getattr(ours, method)(given)), getattr(theirs, method)(X))
    seen = ours.binarize < X if name == "BernoulliNB" else X
    linear = (seen @ ours.coef_.T + ours.intercept_).squeeze()
    np.testing.assert_allclose(host(ours.decision_function(given)), linear)


@each_name
def test_several_labels_are_binary_models(name):
    X, y = counts(3)
    labels = np.column_stack([y == 0, y > 0, y > 5])
    model = getattr(gpulin, name)().fit(X, labels)
    single = getattr(naive_bayes, name)().fit(X, labels[:, 1])
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], single.predict_proba(X)[:, 1])
    assert name == "ComplementNB" or not model.predict(X)[:, 2].any()  # it has no prior


@each_name
def test_a_tiny_alpha_counts_only_if_forced_and_zero_gives_finite_scores(name):
    X, y = [[3, 0, 1], [2, 0, 0], [0, 2, 1], [0, 1, 0]], [0, 0, 1, 1]
    make, theirs = getattr(gpulin, name), getattr(naive_bayes, name)
    for forced, alpha in ((True, 1e-14), (False, 1e-10)):
        ours = make(alpha=1e-14, force_alpha=forced).fit(X, y)
        expected = theirs(alpha=alpha).fit(X, y).feature_log_prob_
        np.testing.assert_allclose(ours.feature_log_prob_, expected, rtol=1e-3, atol=1e-9)
    model = make(alpha=0, force_alpha=True).fit(X, y)
    probabilities = model.predict_proba([[1, 0, 0], [0, 1, 0], [1, 1, 1]])
    np.testing.assert_allclose(probabilities[:2], np.eye(2), atol=1e-30)
    assert np.isfinite(probabilities).all()


def test_complement_naive_bayes_goes_on_after_it_is_saved(tmp_path):
    X, y = counts(3)
    first = gpulin.ComplementNB(norm=True).partial_fit(X[:2], y[:2], [0, 1, 2])
    gpulin.save(first, tmp_path / "model")
    model = gpulin.load(tmp_path / "model").partial_fit(X[2:], y[2:])
    theirs = naive_bayes.ComplementNB(norm=True).fit(X, y)
    np.testing.assert_allclose(model.feature_all_, theirs.feature_all_)
    np.testing.assert_allclose(model.predict_proba(X), theirs.predict_proba(X))


def test_partial_fit_adds_counts_and_refuses_a_new_class(backend):
    model = gpulin.MultinomialNB(device=backend.device)
    model.partial_fit([[3, 0], [0, 2]], ["a", "b"], classes=["a", "b", "c"])
    assert model.predict([[2, 1], [0, 5]]).tolist() == ["a", "b"]
    model.partial_fit([[1, 1]], ["c"])
    with pytest.raises(ValueError, match="not among the classes"):
        model.partial_fit([[9, 9]], ["d"])
    with pytest.raises(ValueError, match="Negative values in data: X has -2 in column 1"):
        model.partial_fit(scipy.sparse.csr_array([[9, -2]]), ["a"])
    assert model.feature_count_.tolist() == [[3, 0], [0, 2], [1, 1]]


@each_storage
def test_float32_values_are_counted_in_float64(backend, store):
    X = store(np.array([[2**24], [1], [1], [1]], np.float32))
    model = gpulin.MultinomialNB(device=backend.device).fit(X, [0, 0, 0, 1])
    assert model.feature_count_[0, 0] == 16_777_218


@pytest.mark.parametrize("name", ["MultinomialNB", "BernoulliNB", "NBSVM", "RidgeClassifier"])
def test_repeated_entries_are_summed_first(backend, name):
    X, y = raw_csr(np.ones(9), [2, 0, 0, 0, 1, 2, 1, 1, 1], [0, 3, 4, 8, 9]), [0, 0, 1, 1]
    X.data.flags.writeable = X.indices.flags.writeable = False
    model, plain = (getattr(gpulin, name)(device=backend.device).fit(x, y) for x in (X, A))
    assert_same_model(model, plain, atol=0.02)
    np.testing.assert_allclose(model.decision_function(X), model.decision_function(A))
    assert name != "BernoulliNB" or model.feature_count_.tolist() == [[2, 0, 1], [0, 2, 1]]


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (gpulin.NBSVM(), -A, "Negative values"),
        (gpulin.NBSVM(beta=2), A, "beta"),
        (gpulin.MultinomialNB(alpha=-1), A, "alpha"),
        (gpulin.MultinomialNB(alpha=[1, 1]), A, "2 values for 3 features"),
        (gpulin.MultinomialNB(class_prior=[1.0]), A, "2 probabilities"),
        (gpulin.BernoulliNB(binarize=None), A, "from 0 to 1"),
        (gpulin.BernoulliNB(binarize=-1), scipy.sparse.csr_array(A), "sparse"),
        (gpulin.BernoulliNB(), A * np.nan, "NaN"),
    ],
)
def test_bad_input(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, [0, 0, 1, 1])


@each_storage
@pytest.mark.parametrize("classes", [2, 3])
def test_nbsvm_follows_the_paper(backend, store, classes):
    X, y = counts(classes)
    model = gpulin.NBSVM(fit_intercept=False, tol=1e-10, device=backend.device).fit(store(X), y)
    for coef, label in zip(model.coef_, model.classes_[-len(model.coef_) :], strict=True):
        p, q = 1 + X[y == label].sum(axis=0), 1 + X[y != label].sum(axis=0)
        ratio = np.log(p / p.sum() / (q / q.sum()))
        w = svm.LinearSVC(fit_intercept=False, tol=1e-10).fit(X * ratio, y == label).coef_[0]
        np.testing.assert_allclose(coef, ratio * (0.75 * np.abs(w).mean() + 0.25 * w), atol=1e-4)


def test_nbsvm_without_the_svm_predicts_as_naive_bayes():
    X, y = counts(3)
    bayes = gpulin.MultinomialNB().fit(X, y == 0)
    np.testing.assert_array_equal(gpulin.NBSVM(beta=0).fit(X, y == 0).predict(X), bayes.predict(X))


def test_top_features_of_naive_bayes_leave_out_what_all_classes_share():
    model = gpulin.MultinomialNB().fit(np.column_stack([5 * np.eye(3), np.full(3, 50)]), [0, 1, 2])
    assert [words[0][0] for words in top_features(model).values()] == ["x0", "x1", "x2"]
