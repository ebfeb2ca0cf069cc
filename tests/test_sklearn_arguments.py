"""scikit-learn's arguments: all are taken, and those that change its answer change ours alike."""

import inspect
import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse
import sklearn
from sklearn import linear_model, naive_bayes, svm
from sklearn.base import clone, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import gpulin
from bench.generated import word_counts
from tests.support import assert_same_model, blobs, each_storage, objective

NAMESAKES = {
    name: getattr(module, name)
    for module in (linear_model, svm, naive_bayes)
    for name in gpulin.__all__
    if hasattr(module, name)
}
each_name = pytest.mark.parametrize("name", NAMESAKES)
pytestmark = pytest.mark.filterwarnings("ignore:The best .* is at the edge")


def peer_fit(model, *data):
    with warnings.catch_warnings(action="ignore"):
        return model.fit(*data)


@each_name
def test_every_argument_is_taken_and_kept(name):
    theirs, (X, y) = NAMESAKES[name](), blobs(classes=3)
    if name.startswith("Logistic") and "penalty" not in theirs.get_params():
        pytest.skip("these are scikit-learn 1.9's arguments, and 1.10 has others")
    model = clone(getattr(gpulin, name)(**theirs.get_params()))
    with warnings.catch_warnings():
        warnings.simplefilter("error", FutureWarning)
        warnings.simplefilter("error", DeprecationWarning)
        model.fit(np.abs(X), y)
    assert theirs.get_params().items() <= model.get_params().items()
    ours, named = (inspect.signature(x.fit).parameters for x in (model, theirs))
    assert set(named) - {"params"} <= set(ours)
    first = inspect.signature(type(theirs)).parameters.values()
    positional = [x.name for x in first if x.kind is x.POSITIONAL_OR_KEYWORD]
    assert list(inspect.signature(type(model)).parameters)[: len(positional)] == positional


@pytest.mark.parametrize(
    ("name", "argument", "values"),
    [
        ("LogisticRegression", "solver", ["saga", "newton-cholesky"]),
        ("LogisticRegression", "dual", [True]),
        ("LogisticRegression", "intercept_scaling", [9.0]),
        ("LinearSVC", "dual", [True, False]),
        ("RidgeClassifier", "solver", ["svd", "sparse_cg"]),
        ("Ridge", "copy_X", [False]),
        ("Lasso", "selection", ["random"]),
        ("Lasso", "precompute", [True, np.eye(5)]),
    ],
)
def test_a_choice_of_algorithm_is_checked_and_changes_nothing(name, argument, values):
    kind, (X, y) = getattr(gpulin, name), blobs(classes=3)
    for value in values:
        assert_same_model(kind(**{argument: value}).fit(X, y), kind().fit(X, y))
    with pytest.raises(ValueError, match=f"{argument} of {name} must be"):
        kind(**{argument: "fastest"}).fit(X, y)


@pytest.mark.parametrize(("penalty", "l1_ratio"), [("l2", 0), ("l1", 1)])
@pytest.mark.parametrize("classes", [2, 3])
def test_liblinear_penalises_the_intercept_one_class_against_the_rest(penalty, l1_ratio, classes):
    X, y = blobs(classes=classes)
    shared = {"solver": "liblinear", "intercept_scaling": 0.3, "C": 0.4, "tol": 1e-10}
    model = gpulin.LogisticRegression(penalty, **shared).fit(X + 2, y)
    peer = linear_model.LogisticRegression(l1_ratio=l1_ratio, max_iter=10**4, **shared)
    peer = peer_fit(OneVsRestClassifier(peer), X + 2, y)
    np.testing.assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-4)


def test_multi_class():
    X, y = blobs(classes=3)
    model = gpulin.LogisticRegression(multi_class="ovr", tol=1e-10).fit(X, y)
    peer = OneVsRestClassifier(linear_model.LogisticRegression(tol=1e-10)).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-4)
    # A class with no weight leaves a true softmax of the other two.
    options = {"l1_ratio": 0.3, "tol": 1e-9}
    three = gpulin.LogisticRegression(**options).fit(X, y, y < 2)
    two = gpulin.LogisticRegression(multi_class="multinomial", **options).fit(X[y < 2], y[y < 2])
    np.testing.assert_allclose(two.coef_, np.diff(three.coef_[:2], axis=0), atol=0.02)


def test_penalty_overrides_l1_ratio():
    X, y = blobs()
    with pytest.warns(UserWarning, match="overrides l1_ratio"):
        model = gpulin.LogisticRegression("l2", l1_ratio=0.5).fit(X, y)
    assert_same_model(model, gpulin.LogisticRegression().fit(X, y))
    with pytest.raises(ValueError, match="needs an l1_ratio"):
        gpulin.LogisticRegression("elasticnet", l1_ratio=None).fit(X, y)


@pytest.mark.parametrize("options", [{"penalty": None}, {"penalty": "none"}, {"C": np.inf}])
@pytest.mark.parametrize("classes", [2, 3])
def test_no_penalty_gives_the_greatest_likelihood_at_any_scale(options, classes):
    X, y = blobs(150, classes=classes, spread=0.5)
    scaled = X * [1e-4, 1, 1e3, 1, 1] + [0, 0, 0, 0, 2000]
    model = gpulin.LogisticRegression(**options).fit(scaled, y)
    peer = linear_model.LogisticRegression(C=1e12, solver="newton-cg", tol=1e-10).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(scaled), peer.predict_proba(X), atol=5e-3)
    loss = -peer.predict_log_proba(X)[np.arange(len(y)), y].sum()
    assert model.objective_ == pytest.approx(loss, rel=1e-4)
    found = gpulin.metrics.information_criteria(model, scaled, y)
    assert found.degrees_of_freedom == 6 * (classes - 1)


def test_no_penalty_on_every_device(backend):
    X, y = blobs(150, spread=0.5)
    model = gpulin.LogisticRegression(None, device=backend.device)
    model.fit(backend.put(scipy.sparse.csr_array(X)), y)
    peer = linear_model.LogisticRegression(C=1e12, tol=1e-10).fit(X, y)
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=0.01)


@pytest.mark.parametrize("rows", [slice(100), slice(None)], ids=["all classes", "one class"])
def test_no_penalty_warns_of_separable_classes(rows):
    X, y = (part[rows] for part in load_iris(return_X_y=True))
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = gpulin.LogisticRegression(C=np.inf).fit(X, y)
    assert model.score(X, y) > 0.98


@pytest.mark.parametrize("max_iter", [100, 1000])
@pytest.mark.parametrize("data", ["counts", "table"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LogisticRegression", {"solver": "newton-cg"}),
        ("LinearSVC", {"dual": False}),
        ("LinearSVC", {"loss": "hinge"}),
    ],
)
def test_a_scripts_max_iter_gives_no_worse_a_model(name, options, data, max_iter):
    X, y = word_counts(700, 900, 20, 2) if data == "counts" else load_breast_cancer(return_X_y=True)
    ours, theirs = (
        peer_fit(kind(C=300, max_iter=max_iter, **options), X.astype(float), y)
        for kind in (getattr(gpulin, name), NAMESAKES[name])
    )
    assert np.max(ours.n_iter_) <= max_iter
    own = objective(ours, X, y)
    ours.coef_, ours.intercept_ = theirs.coef_, theirs.intercept_
    assert own <= objective(ours, X, y) * (1 + ours.tol)


@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize(("classes", "refit"), [(2, True), (3, True), (2, False)])
def test_the_logistic_search_over_ratios(legacy, classes, refit):
    X, y = blobs(90, 4, classes, spread=0.6)
    shared = {
        "Cs": [0.1, 0.3, 3],
        "l1_ratios": np.array([0.1, 0.9]),
        "cv": 3,
        "scoring": "neg_log_loss",
    }
    shared |= {"solver": "saga", "max_iter": 5000, "refit": refit, "use_legacy_attributes": legacy}
    model = gpulin.LogisticRegressionCV(tol=1e-9, **shared).fit(X, y)
    peer = peer_fit(linear_model.LogisticRegressionCV(tol=1e-7, **shared), X, y)
    for name in ("C_", "l1_ratio_", "scores_", "coefs_paths_", "coef_", "intercept_"):
        own, expected = getattr(model, name), getattr(peer, name)
        if isinstance(expected, dict):
            assert list(own) == list(expected)
            own, expected = list(own.values()), list(expected.values())
        np.testing.assert_allclose(own, expected, atol=2e-3, err_msg=name, strict=True)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("RidgeCV", {"cv": None}),
        ("RidgeCV", {"alpha_per_target": True, "store_cv_results": True}),
        ("RidgeClassifierCV", {"class_weight": {1: 3}}),
    ],
)
@each_storage
def test_leave_one_out(name, options, store):
    X, y = blobs(20, 6, 3)
    y = np.column_stack([X[:, 0], y]) if name == "RidgeCV" else y
    alphas = [0.01, 3, 30]
    model = getattr(gpulin, name)(alphas, tol=1e-12, **options).fit(store(X), y)
    peer = NAMESAKES[name](alphas, **options).fit(X, y)
    np.testing.assert_array_equal(model.alpha_, peer.alpha_)
    assert_same_model(model, peer, atol=1e-5)
    if hasattr(peer, "cv_results_"):
        held_out = gpulin.Ridge(3, tol=1e-12).fit(X[1:], y[1:]).predict(X[:1])[0]
        np.testing.assert_allclose(model.cv_results_[0, :, 1], (held_out - y[0]) ** 2, rtol=1e-4)


def test_leave_one_out_balances_the_classes_as_the_final_fit_does():
    X, y = blobs(30, 6, 3)
    weights = 1.0 + 9 * (y == 0)
    model = gpulin.RidgeClassifierCV(class_weight="balanced").fit(X, y, weights)
    balanced = weights * weights.sum() / (3 * np.bincount(y, weights))[y]
    peer = linear_model.RidgeClassifierCV().fit(X, y, balanced)
    assert model.best_score_ == pytest.approx(peer.best_score_ / balanced.mean())


def test_leave_one_out_takes_one_weight_for_all_rows_and_a_column_of_targets():
    X, y = blobs(20, 6, 3)
    model = gpulin.RidgeCV([0.1, 1, 10], alpha_per_target=True).fit(X, y[:, None], 2.0)
    peer = linear_model.RidgeCV(model.alphas).fit(X, y, np.full(20, 2.0))
    assert (model.alpha_, model.best_score_) == (peer.alpha_, pytest.approx(peer.best_score_ / 2))


@each_storage
def test_binarize_true_is_a_threshold_of_one(store):
    X, y = blobs(classes=3)
    model, peer = (x.BernoulliNB(binarize=True).fit(store(X), y) for x in (gpulin, naive_bayes))
    np.testing.assert_array_equal(model.feature_count_, peer.feature_count_)


def test_leave_one_out_takes_sparse_rows_on_a_gpu(cuda):
    import cupyx.scipy.sparse

    X, y = blobs(20, 6, 3)
    on_gpu = cupyx.scipy.sparse.csr_matrix(scipy.sparse.csr_matrix(X))
    peer = linear_model.RidgeClassifierCV().fit(X, y)
    assert gpulin.RidgeClassifierCV().fit(on_gpu, y).best_score_ == pytest.approx(peer.best_score_)


def test_the_limits_of_leave_one_out(monkeypatch):
    X, y = blobs()
    with pytest.raises(ValueError, match="Only leave-one-out offers store_cv_results"):
        gpulin.RidgeCV(cv=3, store_cv_results=True).fit(X, y)
    monkeypatch.setattr("gpulin._estimators.selection.ridge_cv._MAX_SIDE", 4)
    with pytest.warns(UserWarning, match="five folds choose alpha instead"):
        assert gpulin.RidgeClassifierCV().fit(X, y).validation_scores_.shape == (5, 3)
    with pytest.raises(ValueError, match="Do without alpha_per_target"):
        gpulin.RidgeCV(alpha_per_target=True).fit(X, y)


@each_name
def test_sparsify_and_densify(name, tmp_path):
    (X, y), model = blobs(classes=3), getattr(gpulin, name)()
    with pytest.raises(NotFittedError):
        model.sparsify()
    X = np.abs(X)
    expected, coef = model.fit(X, y).predict(X), model.coef_
    assert scipy.sparse.issparse(model.sparsify().coef_)
    gpulin.save(model, tmp_path / "model")
    for copy in (model, gpulin.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(X), expected)
        np.testing.assert_array_equal(copy.densify().coef_, coef, strict=True)
    if hasattr(model, "partial_fit"):
        assert isinstance(model.sparsify().partial_fit(X, y).coef_, np.ndarray)


@each_name
def test_inside_scikit_learns_wrappers(name):
    pandas = pytest.importorskip("pandas")
    X, y = blobs(90, classes=3, spread=3)
    X[:, :3] = np.eye(3)[y]
    X = pandas.DataFrame(np.abs(X), columns=list("abcde"))
    model = getattr(gpulin, name)(**{"alpha": 0.01} if name in ("Lasso", "ElasticNet") else {})
    assert clone(model).fit(X, y).feature_names_in_.tolist() == list("abcde")
    assert RFE(model, n_features_to_select=3).fit(X, y).transform(X).shape == (90, 3)
    assert 0 < len(SelectFromModel(model, threshold="mean").fit(X, y).get_feature_names_out()) < 5
    if not is_regressor(model):
        for wrapper in (CalibratedClassifierCV(model, cv=2), OneVsRestClassifier(model)):
            assert wrapper.fit(X, y).score(X, y) > 0.5


def test_metadata_routing():
    (X, y), groups = blobs(80), np.arange(80) % 8
    weights = 1.0 + groups
    with sklearn.config_context(enable_metadata_routing=True):
        model = gpulin.LogisticRegressionCV(cv=GroupKFold(3)).set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=True)
        given = {"groups": groups, "sample_weight": weights}
        found = cross_validate(
            make_pipeline(model),
            X,
            y,
            cv=GroupKFold(2),
            params=given,
            return_estimator=True,
            return_indices=True,
        )
    rows = found["indices"]["train"][0]
    expected = clone(model).fit(X[rows], y[rows], weights[rows], groups[rows])
    assert_same_model(found["estimator"][0][-1], expected)


def test_a_pickle_from_before_an_argument_takes_its_default():
    X, y = blobs()
    model = gpulin.LogisticRegression().fit(X, y)
    for name in ("penalty", "solver", "dual", "multi_class", "intercept_scaling"):
        delattr(model, name)
    assert pickle.loads(pickle.dumps(model)).get_params() == type(model)().get_params()
