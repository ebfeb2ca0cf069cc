"""`Perceptron` and `SGDClassifier`, against update rules written out in NumPy."""

import pickle

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

import gpulin
from bench.generated import zipf_text
from gpulin._estimators.models import svm
from gpulin._losses.modified_huber import ModifiedHuber
from tests.support import assert_same_model, blobs, each_online, each_storage, host

DERIVATIVES = {
    "perceptron": lambda margin: -1.0 * (margin <= 0),
    "hinge": lambda margin: -1.0 * (margin < 1),
    "squared_hinge": lambda margin: -2 * np.maximum(1 - margin, 0),
    "log_loss": lambda margin: -1 / (1 + np.exp(margin)),
    "modified_huber": lambda margin: -2 * np.clip(1 - margin, 0, 2),
}
each_loss = pytest.mark.parametrize("loss", list(DERIVATIVES)[1:])


def iterates(X, targets, costs, loss, step, size, epochs):
    """The weights after every step, with the intercept last."""
    X = np.column_stack([X, np.ones(len(X))])
    history = [np.zeros((X.shape[1], targets.shape[1]))]
    for first in list(range(0, len(X), size)) * epochs:
        rows = slice(first, first + size)
        derivatives = targets[rows] * DERIVATIVES[loss](targets[rows] * (X[rows] @ history[-1]))
        history.append(history[-1] - step * X[rows].T @ (costs[rows, None] * derivatives))
    return np.array(history[1:])


@each_storage
@pytest.mark.parametrize("loss", DERIVATIVES)
@pytest.mark.parametrize(
    ("classes", "size", "average"), [(2, 1, False), (3, 1, True), (3, 7, False), (2, 5, 43)]
)
def test_steps_follow_the_written_rule(backend, store, loss, classes, size, average):
    X, y = blobs(30, classes=classes, spread=0.3)
    costs = np.random.default_rng(0).uniform(0.5, 2, 30)
    model = gpulin.Perceptron()
    if loss != "perceptron" or size > 1:
        model = gpulin.SGDClassifier(loss, penalty=None, learning_rate="constant")
    model.set_params(eta0=0.02, batch_size=size, average=average, shuffle=False, max_iter=3)
    model.set_params(tol=None, device=backend.device).fit(store(X), y, sample_weight=costs)

    targets = np.where(y[:, None] == np.arange(classes), 1.0, -1.0)[:, -len(model.coef_) :]
    history = iterates(X, targets, costs, loss, 0.02, size, 3)
    expected = history[(average - 1) // size :].mean(axis=0) if average else history[-1]
    np.testing.assert_allclose(model.coef_, expected[:-1].T, atol=1e-12)
    np.testing.assert_allclose(model.intercept_, expected[-1], atol=1e-12)


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 3, "learning_rate": "invscaling"},
        {"batch_size": 45, "average": 200, "class_weight": "balanced"},
        {"batch_size": 100, "penalty": "l1", "alpha": 0.01, "average": True},
        {"batch_size": 7, "penalty": None, "loss": "squared_hinge", "early_stopping": True},
    ],
    ids=str,
)
def test_a_gpu_takes_the_cpus_steps(cuda, store, options):
    X, y = blobs(130, 70, 3, spread=0.2)
    labels = np.column_stack([y == 0, y < 2]).astype(int)
    model = gpulin.SGDClassifier(
        **{"loss": "log_loss", **options}, max_iter=2, tol=None, random_state=0
    )
    expected = clone(model).set_params(device="cpu").fit(X, labels)
    assert_same_model(model.set_params(device="cuda").fit(store(X), labels), expected, atol=1e-10)


@each_loss
@each_storage
def test_defaults_do_not_depend_on_storage_or_device(backend, store, loss):
    X, y = blobs(200, classes=3)
    options = {"average": True, "max_iter": 3, "tol": None, "random_state": 0}
    expected = gpulin.SGDClassifier(loss, device="cpu", **options).fit(X, y)
    model = gpulin.SGDClassifier(loss, device=backend.device, **options).fit(store(X), y)
    assert_same_model(model, expected, atol=1e-9)


@each_storage
@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize(("labels", "n_jobs"), [(1, 1), (1, 3), (5, 1), (5, 2), (5, 3)])
@pytest.mark.parametrize("shared", ["outputs", "rows"])
def test_kernels_take_numpys_steps_on_any_threads(
    request, monkeypatch, store, penalty, labels, n_jobs, shared
):
    X, _ = zipf_text(200, 100, 20)
    X, Y = store(X.toarray().astype(float)), np.random.default_rng(0).random((200, labels)) < 0.3
    model = gpulin.SGDClassifier(
        "log_loss", penalty=penalty, alpha=1e-3, n_jobs=n_jobs, average=300
    )
    model.set_params(class_weight="balanced", tol=0.02, random_state=0, device="cpu")
    expected = clone(model.set_params(batch_size=150 if shared == "rows" else 32)).fit(
        X, Y.squeeze()
    )
    request.getfixturevalue("compiled")
    monkeypatch.setattr("gpulin._arrays.host.backend.MAX_DENSIFIED_CELLS", 0)
    limits = (
        ["_MIN_SHARE_WORK"] if shared == "rows" else ["_MIN_THREAD_WORK", "_MIN_THREAD_OUTPUTS"]
    )
    for name in [*limits, "_MAX_CALL_WORK"]:
        monkeypatch.setattr(f"gpulin._solvers.minibatch.compiled.{name}", 1)
    assert_same_model(model.fit(X, Y.squeeze()), expected, atol=1e-10)
    assert (clone(model).fit(X, Y.squeeze()).coef_ == model.coef_).all()


@each_loss
@pytest.mark.parametrize("batch_size", [1, 32, 256])
def test_sgd_approaches_the_optimum_of_its_objective(loss, batch_size):
    X, y = zipf_text(2000, 1000, 30)
    X, alpha = X.astype(float), 1e-3
    options = {"C": 1 / (alpha * 2000), "fit_intercept": False}
    # No margin is below -1 here, so the modified Huber loss has the squared hinge's optimum.
    exact = gpulin.LinearSVC(loss="hinge" if loss == "hinge" else "squared_hinge")
    exact = gpulin.LogisticRegression() if loss == "log_loss" else exact
    exact.set_params(**options).fit(X, y)
    assert ((2 * y - 1) * exact.decision_function(X)).min() > -1 or loss != "modified_huber"
    model = gpulin.SGDClassifier(loss, alpha=alpha, fit_intercept=False, batch_size=batch_size)
    model.set_params(max_iter=200 + 2 * batch_size, tol=None, random_state=0).fit(X, y)
    assert np.linalg.norm(model.coef_ - exact.coef_) < 0.08 * np.linalg.norm(exact.coef_)


@each_loss
@pytest.mark.parametrize("scale", [1 / 16, 1, 1000])
def test_pixels_sorted_by_label_need_no_tuning(loss, scale):
    X, y = load_digits(return_X_y=True)
    order = np.argsort(y)
    model = gpulin.SGDClassifier(loss, random_state=0).fit(scale * X[order], y[order])
    assert model.score(scale * X, y) > 0.95


def test_one_long_row_does_not_make_the_squared_hinge_diverge():
    X, y = blobs(3000, 20)
    X[0] *= 100
    model = gpulin.SGDClassifier("squared_hinge", batch_size=1, random_state=0).fit(X, y)
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("average", [False, True])
def test_partial_fit_over_chunks_equals_one_epoch(backend, average):
    X, y = blobs(48, classes=3)
    options = {"batch_size": 1, "shuffle": False, "average": average, "device": backend.device}
    model = gpulin.Perceptron(**options)
    for rows in np.split(np.arange(48), 3):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[rows], y[rows], [0, 1, 2])))
    assert_same_model(model, gpulin.Perceptron(max_iter=1, tol=None, **options).fit(X, y), 1e-12)
    assert model.t_ == 49


@each_loss
@pytest.mark.parametrize("chunk", [1, 100])
def test_sgd_learns_from_a_stream(loss, chunk):
    rows, features = (2000, 300) if chunk > 1 else (600, 60)
    X, y = zipf_text(2500, features, 20)
    model = gpulin.SGDClassifier(loss, random_state=0)
    for first in range(0, rows, chunk):
        model.partial_fit(X[first : first + chunk], y[first : first + chunk], classes=[0, 1])
    best = gpulin.LinearSVC().fit(X[:rows], y[:rows]).score(X[rows:], y[rows:])
    assert model.score(X[rows:], y[rows:]) > best - 0.08


@each_online
def test_partial_fit_refuses_what_it_was_not_told_and_changes_nothing(make):
    X, y = blobs(classes=3)
    with pytest.raises(ValueError, match="needs `classes`"):
        make().partial_fit(X, y)
    model = make(average=True).partial_fit(X, y, [0, 1, 2])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=r"not among the classes.*\[3\]"):
        model.partial_fit(X, y + 1)
    with pytest.raises(ValueError, match="differs"):
        model.partial_fit(X, y, [0, 1, 2, 3])
    with pytest.raises(ValueError, match="one label for each row"):
        model.partial_fit(X, np.eye(3)[y])
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(X * np.nan, y)
    assert pickle.dumps(model) == before


@each_online
@each_storage
@pytest.mark.parametrize("classes", [2, 3])
def test_early_stopping_stops_and_keeps_a_good_model(backend, make, store, classes):
    X, y = blobs(300, classes=classes, spread=3)
    model = make(early_stopping=True, n_iter_no_change=2, average=True, device=backend.device)
    assert model.fit(store(X), y).n_iter_ < 12
    assert model.score(X, y) > 0.85


@each_online
def test_held_out_rows_are_not_trained_on(backend, make):
    # Every row has a feature of its own, which only training on that row can move.
    X, y = scipy.sparse.eye_array(100, format="csr"), np.arange(100) < 20
    model = make(early_stopping=True, validation_fraction=0.25, fit_intercept=False)
    untouched = model.set_params(device=backend.device).fit(X, y).coef_[0] == 0
    assert (untouched[y].sum(), untouched[~y].sum()) == (5, 20)


@each_online
def test_running_out_of_epochs_warns(make):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        make(max_iter=2).fit(*blobs(spread=0.2))


def test_a_warm_start_goes_on_from_the_weights(backend):
    X, y = blobs(spread=0.2)
    options = {"batch_size": 1, "shuffle": False, "tol": None, "device": backend.device}
    model = gpulin.Perceptron(max_iter=2, warm_start=True, **options).fit(X, y).fit(X, y)
    assert_same_model(model, gpulin.Perceptron(max_iter=4, **options).fit(X, y), atol=1e-12)


def test_a_diverging_step_size_is_an_error(backend):
    model = gpulin.SGDClassifier("squared_hinge", learning_rate="constant", eta0=1e9, penalty=None)
    X, y = blobs(200, spread=0.2)
    with pytest.raises(ValueError, match=r"overflowed.*eta0"):
        model.set_params(device=backend.device).fit(X.astype(np.float32), y)


@each_online
def test_multilabel_columns_equal_separate_fits(backend, make):
    X, _ = blobs()
    Y = X[:, :3] + np.random.default_rng(0).normal(size=(60, 3)) > 0
    options = {"max_iter": 3, "tol": None, "device": backend.device}
    model = make(**options).fit(X, Y)
    for label in range(3):
        single = make(**options).fit(X, Y[:, label])
        np.testing.assert_allclose(model.coef_[label], single.coef_[0], atol=1e-12)


def test_the_hinges_have_no_probabilities():
    assert not hasattr(gpulin.SGDClassifier(), "predict_proba")
    assert not hasattr(gpulin.SGDClassifier("squared_hinge"), "predict_log_proba")


@pytest.mark.parametrize("loss", ["log_loss", "modified_huber"])
@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_are_scikit_learns_for_the_same_weights(backend, loss, classes):
    X, y = blobs(200, classes=classes)
    model = gpulin.SGDClassifier(loss, random_state=0, device=backend.device).fit(X, y)
    model.intercept_ -= 0.5
    theirs = linear_model.SGDClassifier(loss)
    theirs.coef_, theirs.intercept_, theirs.classes_ = model.coef_, model.intercept_, model.classes_
    expected = theirs.predict_proba(X)
    if loss == "modified_huber" and classes > 2:  # some rows score below -1 in every class
        assert (expected == 1 / classes).all(axis=1).any()
    np.testing.assert_allclose(host(model.predict_proba(backend.put(X))), expected, atol=1e-12)
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), expected, atol=1e-12)
    np.testing.assert_allclose(gpulin.to_sklearn(model).predict_proba(X), expected, atol=1e-12)


@each_storage
def test_a_new_margin_loss_is_certified_by_every_solver_too(backend, store, monkeypatch):
    monkeypatch.setitem(svm._LOSSES, "squared_hinge", ModifiedHuber())
    X, y = blobs(200, 8, spread=2)
    y[:6] = 1 - y[:6]

    def objective(weights):
        margins = (2 * y - 1) * (X @ weights)
        losses = np.where(margins < -1, -4 * margins, np.maximum(1 - margins, 0) ** 2)
        return weights @ weights / 2 + 0.1 * losses.sum()

    best = scipy.optimize.minimize(objective, np.zeros(8))
    assert ((2 * y - 1) * (X @ best.x)).min() < -1
    model = gpulin.LinearSVC(C=0.1, fit_intercept=False, device=backend.device).fit(store(X), y)
    assert model.objective_ == pytest.approx(objective(model.coef_[0]))
    assert model.objective_ == pytest.approx(best.fun, rel=1e-4)


@each_loss
def test_weights_count_in_a_stream_of_single_rows(loss):
    X, y = blobs(300, spread=0.3)
    shares = []
    for class_weight in (None, {0: 1, 1: 20}, {0: 0, 1: 1}):
        model = gpulin.SGDClassifier(loss, class_weight=class_weight)
        for row in range(300):
            model.partial_fit(X[row : row + 1], y[row : row + 1], classes=[0, 1])
        shares.append(model.predict(X).mean())
    assert shares[0] + 0.2 < min(shares[1:])


@each_storage
def test_a_row_without_weight_has_no_effect(backend, store):
    X, y = blobs()
    X[0] = 9999
    model, without = (gpulin.SGDClassifier(random_state=0, device=backend.device) for _ in range(2))
    model.fit(store(X), y, sample_weight=np.arange(60) > 0)
    assert_same_model(model, without.fit(store(X[1:]), y[1:]), atol=1e-9)


def test_doubling_all_weights_equals_halving_alpha():
    X, y = blobs()
    options = {"loss": "log_loss", "random_state": 0}
    doubled = gpulin.SGDClassifier(alpha=0.1, **options).fit(X, y, sample_weight=2)
    assert_same_model(doubled, gpulin.SGDClassifier(alpha=0.05, **options).fit(X, y), atol=1e-9)


def test_a_tiny_first_row_does_not_blow_up_a_stream():
    X, y = blobs(300)
    X[0] *= 1e-4
    model = gpulin.SGDClassifier()
    for row in range(300):
        model.partial_fit(X[row : row + 1], y[row : row + 1], classes=[0, 1])
    assert np.abs(model.coef_).max() < 50
