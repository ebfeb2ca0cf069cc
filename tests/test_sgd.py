"""SGD's losses, penalties and schedules, and `SGDRegressor`, against scikit-learn's."""

import inspect

import numpy as np
import pytest
import scipy.sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.preprocessing import scale

import gpulin
from bench.generated import zipf_text
from gpulin._jit.compiler import callback_from_source
from tests.support import assert_same_model, blobs, each_storage

ROW_BY_ROW = {"shuffle": False, "max_iter": 2, "tol": None, "penalty": None}
LOSSES = ["squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"]


def line(rows=200, features=5, noise=0.3):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(rows, features))
    return X, X @ generator.normal(size=features) + 3 + noise * generator.normal(size=rows)


def problem(name, rows):
    return line(rows) if name == "SGDRegressor" else blobs(rows, spread=0.5)


def both(name, **options):
    ours = getattr(gpulin, name)(**options, batch_size=1)
    return ours, getattr(linear_model, name)(**options)


@pytest.mark.parametrize("name", ["SGDClassifier", "SGDRegressor", "Perceptron"])
def test_scikit_learns_defaults_are_all_taken(name):
    theirs = inspect.signature(getattr(linear_model, name)).parameters
    model = getattr(gpulin, name)(**{key: x.default for key, x in theirs.items()})
    X, y = problem(name, 200)
    assert model.set_params(random_state=0).fit(X, y).score(X, y) > 0.55


@pytest.mark.parametrize(
    ("name", "loss", "schedule"),
    [
        ("SGDClassifier", "perceptron", "invscaling"),
        ("SGDClassifier", "huber", "constant"),
        ("SGDClassifier", "hinge", "pa1"),
        ("SGDClassifier", "hinge", "pa2"),
        *(("SGDRegressor", loss, "invscaling") for loss in LOSSES),
        ("SGDRegressor", "epsilon_insensitive", "pa1"),
        ("SGDRegressor", "epsilon_insensitive", "pa2"),
    ],
)
def test_single_rows_take_scikit_learns_steps(backend, name, loss, schedule):
    X, y = problem(name, 20)
    weights = np.linspace(0.5, 1.5, 20)
    options = {"loss": loss, "learning_rate": schedule, "eta0": 0.1, "epsilon": 0.4, **ROW_BY_ROW}
    ours, theirs = both(name, **options)
    theirs.fit(X, y, sample_weight=weights).partial_fit(X, y)
    for store in (np.asarray, scipy.sparse.csr_array)[: 1 + (schedule == "pa1")]:
        ours.set_params(device=backend.device).fit(store(X), y, sample_weight=weights)
        assert_same_model(ours.partial_fit(store(X), y), theirs, atol=1e-10)


def test_the_adaptive_schedule_is_scikit_learns():
    X, y = line(40)
    options = {"learning_rate": "adaptive", "eta0": 0.1, "tol": 0.01, "max_iter": 1000}
    ours, theirs = (x.fit(X, y) for x in both("SGDRegressor", **ROW_BY_ROW | options))
    assert ours.n_iter_ == theirs.n_iter_ > 40
    assert_same_model(ours, theirs, atol=1e-10)


def test_each_row_of_a_shuffled_batch_has_its_own_falling_step():
    # A row's own feature records the step that it took.
    model = gpulin.SGDRegressor(eta0=0.1, power_t=1, penalty=None, fit_intercept=False)
    model.set_params(batch_size=4, random_state=0).partial_fit(np.eye(18), np.ones(18))
    np.testing.assert_allclose(np.sort(model.coef_), 0.1 / np.arange(18, 0, -1))


@pytest.mark.parametrize("penalty", ["l2", "l1", "elasticnet"])
@pytest.mark.parametrize("schedule", ["optimal", "invscaling"])
def test_a_regression_reaches_the_elastic_nets_optimum(penalty, schedule):
    X, y = line(2000, 8)
    share = {"l2": 1e-9, "l1": 1, "elasticnet": 0.6}[penalty]
    exact = linear_model.ElasticNet(alpha=0.3, l1_ratio=share).fit(X, y)
    model = gpulin.SGDRegressor(penalty=penalty, alpha=0.3, l1_ratio=0.6, learning_rate=schedule)
    assert_same_model(model.set_params(random_state=0).fit(X, y), exact, atol=0.04)
    assert (model.coef_ == 0).any() == (exact.coef_ == 0).any() == (penalty != "l2")


@pytest.mark.parametrize("penalty", ["l2", "l1", "elasticnet"])
def test_the_perceptrons_penalty_shrinks_as_scikit_learns(penalty):
    # Only the first row is ever a mistake, so the penalty does all the rest.
    X, y = np.tile([[4.0, 1], [-4, -1]], (100, 1)), np.tile([1, 0], 100)
    options = {"penalty": penalty, "alpha": 1e-3, "l1_ratio": 0.4, "fit_intercept": False}
    ours, theirs = (x.fit(X, y) for x in both("Perceptron", **ROW_BY_ROW | options))
    assert ours.coef_[0, 1] < 0.7
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=0.03)


@each_storage
def test_a_gpu_takes_the_cpus_steps_in_a_regression(cuda, store):
    X, y = line(100)
    model = gpulin.SGDRegressor("huber", penalty="elasticnet", alpha=0.01, early_stopping=True)
    model.set_params(n_iter_no_change=1, tol=0.1, average=True, random_state=0)
    expected = clone(model).set_params(device="cpu").fit(X + 50, y)
    assert_same_model(model.fit(cuda.put(store(X + 50)), cuda.put(y)), expected, atol=1e-8)


def test_a_new_epsilon_or_l1_ratio_compiles_nothing(backend):
    def compiled():
        if backend.device == "cpu":
            return callback_from_source.cache_info().misses
        from gpulin._arrays.cuda.formulas import _compile

        return _compile.cache_info().misses

    model = gpulin.SGDRegressor("huber", penalty="elasticnet", device=backend.device)
    first, before = clone(model).partial_fit(*line(40)), compiled()
    model.set_params(epsilon=0.123, l1_ratio=0.456).partial_fit(*line(40))
    assert compiled() == before
    assert (model.coef_ != first.coef_).all()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGDRegressor", {"learning_rate": "constant"}),
        ("SGDRegressor", {"learning_rate": "adaptive"}),
        ("SGDClassifier", {"learning_rate": "constant", "loss": "squared_hinge"}),
        ("SGDClassifier", {"learning_rate": "invscaling", "loss": "squared_error"}),
        ("SGDClassifier", {"learning_rate": "pa2"}),
    ],
    ids=str,
)
def test_batches_of_correlated_rows_do_not_overshoot(name, options):
    X, y = load_breast_cancer(return_X_y=True)
    X = np.clip(scale(X), -2, 2)
    ours = getattr(gpulin, name)(**options, random_state=0).fit(X, y)
    theirs = getattr(linear_model, name)(**options, random_state=0).fit(X, y)
    assert ours.score(X, y) > theirs.score(X, y) - 0.05 > 0.5


def test_the_intercept_does_not_make_large_steps_on_text_diverge():
    X, y = zipf_text(1000, 500, 20)
    options = {"learning_rate": "constant", "eta0": 1.2, "max_iter": 3, "tol": None}
    ours, theirs = (
        x.SGDRegressor(**options, random_state=0).fit(X, y) for x in (gpulin, linear_model)
    )
    assert ours.score(X, y) > theirs.score(X, y) - 0.2 > 0


def test_older_spellings_mean_the_same():
    X, y = blobs()
    old = gpulin.SGDClassifier("log", penalty="none", eta0=0.0, tol=-np.inf, max_iter=3)
    new = gpulin.SGDClassifier("log_loss", penalty=None, tol=None, max_iter=3)
    old, new = (x.set_params(random_state=0).fit(X, y) for x in (old, new))
    np.testing.assert_array_equal(old.predict_proba(X), new.predict_proba(X))
    assert_same_model(
        *(gpulin.SGDRegressor(x, random_state=0).fit(X, y) for x in ("squared_loss", LOSSES[0]))
    )


@pytest.mark.parametrize("name", ["SGDClassifier", "SGDRegressor"])
@pytest.mark.parametrize(
    "given", [["coef_init"], ["intercept_init"], ["coef_init", "intercept_init"]]
)
def test_training_starts_from_given_weights(name, given):
    X, y = problem(name, 20)
    start = {"coef_init": np.arange(5.0), "intercept_init": np.array([-2.0])}
    ours, theirs = both(name, learning_rate="constant", **ROW_BY_ROW)
    ours.fit(X[:, :3], y).fit(X, y, **{key: start[key] for key in given})
    assert start["coef_init"].tolist() == [0, 1, 2, 3, 4]
    assert_same_model(ours, theirs.fit(X, y, **{key: start[key] for key in given}), atol=1e-12)


def test_given_weights_of_features_that_no_row_has_are_kept():
    X = scipy.sparse.eye_array(4, 2**19, format="csr")
    start = np.zeros(2**19)
    start[-1] = 7
    model = gpulin.Perceptron().fit(X, [0, 1, 0, 1], coef_init=start)
    assert model.coef_[0, -1] == 7
    model.coef_[0, -2] = 5
    assert model.partial_fit(X, [0, 1, 0, 1]).coef_[0, -3:].tolist() == [0, 5, 7]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"coef_init": np.ones(4)}, r"coef_init must have shape \(1, 5\)"),
        ({"coef_init": np.full(5, np.nan)}, "coef_init contains NaN"),
        ({"coef_init": list("abcde")}, "real numbers"),
        ({"intercept_init": 1}, "fit_intercept=False"),
        ({"y": np.ones((200, 2))}, "one target"),
    ],
)
def test_a_refused_fit_leaves_the_model(arguments, cause):
    X, y = line()
    model = gpulin.SGDRegressor(fit_intercept=False).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match=cause):
        model.fit(**{"X": X, "y": y, **arguments})
    np.testing.assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("unit", "offset"), [(1e-6, 0), (1e4, 1e12)])
def test_targets_and_features_need_no_scaling(loss, unit, offset):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    exact = linear_model.QuantileRegressor(alpha=0) if loss in LOSSES[1:3] else None
    best = (exact or linear_model.LinearRegression()).fit(X, y).score(X, y)
    X, y = X.astype(np.float32), y * unit + offset
    model = gpulin.SGDRegressor(loss, penalty=None, epsilon=10 * unit, random_state=0)
    assert model.fit(X, y).score(X, y) > best - 0.02


@pytest.mark.parametrize("loss", LOSSES[1:3])
def test_wild_targets_do_not_move_a_robust_loss(loss):
    X, y = line(1000)
    spoiled = np.where(np.arange(1000) % 50, y, 1e4)
    model = gpulin.SGDRegressor(loss, tol=None, max_iter=20, random_state=0)
    assert model.fit(X, spoiled).score(X, y) > 0.95


@pytest.mark.parametrize("loss", LOSSES[:3])
@pytest.mark.parametrize("chunk", [1, 50])
def test_a_regression_learns_from_a_stream(loss, chunk):
    X, y = line(300 if chunk == 1 else 2000)
    model, y = gpulin.SGDRegressor(loss, penalty=None, random_state=0), 1000 * y
    for first in range(0, len(y), chunk):
        model.partial_fit(X[first : first + chunk], y[first : first + chunk])
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize("options", [{"eta0": 0.01, "shuffle": False}, {"loss": "huber"}], ids=str)
def test_an_averaged_regression_goes_on_after_it_is_saved(tmp_path, options):
    X, y = line(64)
    model = gpulin.SGDRegressor(**options, average=True, penalty=None, batch_size=4, random_state=0)
    gpulin.save(model.partial_fit(X[:32], y[:32]), tmp_path / "model")
    loaded = gpulin.load(tmp_path / "model").partial_fit(X[32:], y[32:])
    assert_same_model(loaded, model.partial_fit(X[32:], y[32:]))
    if "eta0" in options:
        assert_same_model(loaded, clone(model).partial_fit(X, y), atol=1e-12)


def test_early_stopping_of_a_regression_holds_rows_out_and_stops():
    X, y = line(400)
    own_features = scipy.sparse.hstack([X, scipy.sparse.eye_array(400)], format="csr")
    model = gpulin.SGDRegressor(early_stopping=True, validation_fraction=0.25, random_state=0)
    assert model.fit(own_features, y).n_iter_ < 20
    assert np.count_nonzero(model.coef_[5:]) == 300
    peer = linear_model.SGDRegressor(early_stopping=True, validation_fraction=0.25, random_state=0)
    assert model.score(own_features, y) > peer.fit(own_features, y).score(own_features, y)


@pytest.mark.parametrize("options", [{}, {"learning_rate": "adaptive", "tol": 0.01}], ids=str)
def test_a_regression_on_dask_learns_from_blocks_sorted_by_target(options):
    dask, da = pytest.importorskip("dask"), pytest.importorskip("dask.array")
    X, y = line(300)
    X, y = X[np.argsort(y)], 100 * np.sort(y)
    model = gpulin.SGDRegressor(**options, n_iter_no_change=2, random_state=0)
    with dask.config.set(scheduler="synchronous"):
        assert model.fit(da.from_array(X, (150, 5)), y).score(X, y) > 0.9
