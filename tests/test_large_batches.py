"""Preconditioned steps on large batches, against exact solvers and against small batches."""

import numpy as np
import pytest
import scipy.sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.datasets import load_digits

import gpulin
from bench.generated import embeddings, zipf_text
from gpulin._solvers.minibatch.solver import auto_batch_size
from tests.support import assert_same_model, each_storage

FIVE_EPOCHS = {"max_iter": 5, "tol": None, "random_state": 0}
MARGINS = ["hinge", "squared_hinge", "log_loss", "modified_huber", "perceptron"]
ERRORS = ["squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"]


def correlated(rows, features=30):
    """Three hidden factors hold most of the variance, and the target needs the rest."""
    generator = np.random.default_rng(0)
    own = generator.normal(size=(rows, features))
    X = own + 4 * generator.normal(size=(rows, 3)) @ generator.normal(size=(3, features)) + 10
    truth = generator.normal(size=features) * (np.arange(features) % 3 > 0)
    scores = (X - 10) @ truth / 20 + own @ truth / 4
    return X, scores + 0.2 * generator.normal(size=rows)


@pytest.mark.parametrize("loss", MARGINS)
@pytest.mark.parametrize("penalty", ["l2", "l1", "elasticnet", None])
def test_every_classifier_learns_from_ten_batches_an_epoch(loss, penalty):
    X, y = correlated(10_000)
    best = linear_model.RidgeClassifier().fit(X, y > 0).score(X, y > 0)
    model = gpulin.SGDClassifier(loss, penalty=penalty, batch_size=1000, **FIVE_EPOCHS)
    assert model.fit(X, y > 0).score(X, y > 0) > best - 0.01


@pytest.mark.parametrize("loss", ERRORS)
def test_every_regression_does(loss):
    X, y = correlated(10_000)
    best = linear_model.LinearRegression().fit(X, y).score(X, y)
    model = gpulin.SGDRegressor(loss, batch_size=1000, **FIVE_EPOCHS)
    assert model.fit(X, y + 1e6).score(X, y + 1e6) > best - 0.01


@pytest.mark.parametrize("share", [0.01, 0.5, 1])
def test_the_preconditioner_leaves_the_optimum_and_its_zeros(backend, share):
    X, y = correlated(400, 8)
    exact = linear_model.ElasticNet(alpha=0.1, l1_ratio=share, tol=1e-12, max_iter=10**5).fit(X, y)
    model = gpulin.SGDRegressor(penalty="elasticnet", alpha=0.1, l1_ratio=share, batch_size=400)
    model.set_params(max_iter=150, tol=None, random_state=0, device=backend.device).fit(X, y)
    np.testing.assert_allclose(model.coef_, exact.coef_, atol=3e-3)
    np.testing.assert_array_equal(model.coef_ == 0, exact.coef_ == 0)


@pytest.mark.parametrize("make", [gpulin.SGDClassifier, gpulin.Perceptron])
@pytest.mark.parametrize("data", ["text", "embeddings"])
def test_large_batches_do_as_well_as_small_ones(make, data):
    X, y = zipf_text(25_000, 3000, 30) if data == "text" else embeddings(25_000, 64, 10)
    small, large = (
        make(batch_size=size, **FIVE_EPOCHS).fit(X[5000:], y[5000:]).score(X[:5000], y[:5000])
        for size in (32, 2000)
    )
    assert large > small - 0.01


@pytest.mark.parametrize("seed", range(6))
def test_heavy_tails_and_heavy_rows_do_not_make_a_square_diverge(seed):
    generator = np.random.default_rng(seed)
    X = generator.lognormal(0, 1 + seed % 2 / 2, (20_000, 1)) + generator.lognormal(
        0, 1, (20_000, 12)
    )
    is_heavy = generator.random(20_000) < 0.005
    X = np.column_stack([X, is_heavy[:, None] * generator.normal(3, 1, (20_000, 5))])
    y = X @ generator.normal(size=17) + generator.normal(size=20_000)
    weights = np.where(is_heavy, 100.0 if seed < 4 else 1, 1)
    model = gpulin.SGDRegressor(batch_size=2000, random_state=0).fit(X, y, sample_weight=weights)
    best = linear_model.LinearRegression().fit(X, y, weights).score(X, y, weights)
    assert model.score(X, y, weights) > best - 0.01


@pytest.mark.parametrize("make", [gpulin.SGDClassifier, gpulin.Perceptron])
def test_years_and_seconds_are_learnt_by_default(make):
    generator = np.random.default_rng(0)
    X, years = generator.normal(size=(200, 2)), generator.integers(1990, 2021, 200)
    y = X[:, 0] + (years - 2005) / 5 > 0
    for column in (years, 1.7e9 + 3e7 * years):
        assert make(random_state=0).fit(np.c_[X, column], y).score(np.c_[X, column], y) > 0.94


def test_a_regression_learns_from_years_and_from_far_targets():
    generator = np.random.default_rng(0)
    X = np.c_[generator.normal(size=(200, 2)), generator.integers(1990, 2021, 200)]
    for y in (X[:, 0] + (X[:, 2] - 2005) / 5, X[:, 0] + 1000):
        for loss in ERRORS:
            assert gpulin.SGDRegressor(loss, random_state=0).fit(X, y).score(X, y) > 0.95


@each_storage
def test_timestamps_are_learnt_and_a_saved_stream_goes_on_with_them(store, tmp_path):
    generator = np.random.default_rng(0)
    seconds = generator.permutation(600)
    X = np.c_[generator.normal(size=600), 1_700_000_000 + seconds]
    assert gpulin.SGDRegressor(random_state=0).fit(store(X), seconds).score(X, seconds) > 0.99
    for model in (gpulin.SGDClassifier(random_state=0), gpulin.Perceptron(average=True)):
        assert clone(model).fit(store(X), seconds >= 300).score(X, seconds >= 300) > 0.95
        for rows in np.split(np.arange(600), 6):
            model.partial_fit(store(X[rows]), seconds[rows] >= 300, [False, True])
            gpulin.save(model, tmp_path / "model")
            model = gpulin.load(tmp_path / "model")
        assert model.score(X, seconds >= 300) > 0.93


def test_a_stream_of_large_batches_is_learnt_with_a_penalty():
    X, y = correlated(20_000)
    model = gpulin.SGDRegressor(alpha=0.3, batch_size=500, random_state=0)
    for rows in np.split(np.arange(20_000), 40) * 2:
        model.partial_fit(X[rows], y[rows])
    exact = linear_model.Ridge(alpha=0.3 * len(y)).fit(X, y)
    np.testing.assert_allclose(model.coef_, exact.coef_, atol=0.03)


@each_storage
@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_every_device_and_storage_takes_the_same_large_steps(backend, store, penalty):
    X, y = load_digits(n_class=3, return_X_y=True)
    X = np.column_stack([X, X[:, 10:30] ** 2])  # too wide for an exact eigendecomposition
    model = gpulin.SGDClassifier("log_loss", penalty=penalty, alpha=0.01, batch_size=135)
    model.set_params(max_iter=2, tol=None, average=200, random_state=0, class_weight={0: 3})
    expected = clone(model).set_params(device="cpu", n_jobs=1).fit(X, y)
    assert_same_model(model.set_params(device=backend.device).fit(store(X), y), expected, atol=1e-9)


@pytest.mark.parametrize("is_sparse", [False, True], ids=["dense", "csr"])
def test_an_epoch_of_a_million_rows_is_few_calls(counters, is_sparse):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(11_000, 3)).astype(np.float32) @ np.triu(np.ones((3, 3), "f"))
    y = X[:, 0] > X[:, 2]
    # The calls follow the steps, so fewer rows in as many batches make the same count.
    steps = -(-(10**6) // auto_batch_size(10**6, gpulin.SGDClassifier()._update_rule()))
    model = gpulin.SGDClassifier(batch_size=len(y) // steps, alpha=0.01, tol=None, device="cuda")
    X, calls = scipy.sparse.csr_array(X) if is_sparse else X, []
    for epochs in (1, 2):
        with counters() as count:
            model.set_params(max_iter=epochs).fit(X, y)
        calls.append((count.launches + count.library_calls + count.memsets, count.library_calls))
    in_all, products = np.subtract(*calls[::-1])
    assert 2 * steps <= products < in_all <= 1200
    assert model.score(X[:1000], y[:1000]) > 0.95
