"""Features far from zero or of unlike scales, and rows far longer than the rest."""

import copy

import numpy as np
import pytest
from sklearn import datasets, linear_model
from sklearn.preprocessing import scale

import gpulin
from gpulin._cli.main import main
from tests.support import assert_same_model, each_storage

each_loss = pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "log_loss"])


def table(rows, noise, years=True):
    """Ten standard features, then a year if asked for, which tells as much as they all do."""
    generator = np.random.default_rng(0)
    X, year = generator.normal(size=(rows, 10)), generator.integers(1990, 2025, rows)
    scores = X.sum(axis=1) / 3 + years * (year - 2007) / 10 + noise * generator.normal(size=rows)
    return np.column_stack([X, year]) if years else X, (scores > 0).astype(int)


def best_accuracy(X, y):
    return linear_model.LogisticRegression().fit(scale(X), y).score(scale(X), y)


@each_loss
@pytest.mark.parametrize("years", [False, True])
@pytest.mark.parametrize("feature", [0, -2, -1], ids=["used", "last used", "unused"])
def test_one_huge_value_does_not_undo_a_model(loss, years, feature):
    X, y = table(2000, 0.1, years)
    X = np.column_stack([X, np.zeros(2000)])
    trained = gpulin.SGDClassifier(loss, random_state=0).partial_fit(X[:1000], y[:1000], [0, 1])
    before = trained.score(X, y)
    assert before > 0.93
    for value, label in [(1e4, 0), (1e4, 1), (-1e8, 0), (-1e8, 1)]:
        row = X[:1].copy()
        row[0, feature] = value
        model = copy.deepcopy(trained).partial_fit(row, [label])
        assert model.score(X, y) > before - 0.02
        assert model.partial_fit(X[1000:], y[1000:]).score(X, y) > before - 0.02


@each_storage
def test_one_huge_value_does_not_spoil_the_rows_beside_it(backend, store):
    X, y = table(600, 0.1, years=False)
    spoilt = X.copy()
    spoilt[5, 0] = 1e4
    model = gpulin.SGDClassifier(random_state=0, max_iter=3, tol=None, device=backend.device)
    assert model.fit(store(spoilt), y).score(X, y) > 0.93


@pytest.mark.parametrize(("size", "wild"), [(32, 70), (32, 5), (1, 40)])
def test_a_huge_row_early_in_a_stream(size, wild):
    X, y = table(640 if size > 1 else 300, 0.1, years=False)
    spoilt, model = X.copy(), gpulin.SGDClassifier(random_state=0)
    spoilt[wild] = 1e4
    for first in range(0, len(y), size):
        model.partial_fit(spoilt[first : first + size], y[first : first + size], [0, 1])
    assert model.score(X, y) > 0.88


def test_a_rare_feature_of_huge_values_is_still_learnt():
    X, y = table(2000, 0.1, years=False)
    is_rare = np.arange(2000) % 150 == 0
    X = np.column_stack([X, 1e4 * is_rare])
    assert gpulin.SGDClassifier(random_state=0).fit(X, y | is_rare).predict(X[is_rare]).all()


@each_loss
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("factors", "offsets"),
    [(1, 0), (1, 100), ([1] * 10 + [3e7], 0), (10.0 ** (np.arange(11) % 6 - 1), 0)],
    ids=["years", "all offset", "seconds", "unlike scales"],
)
def test_sgd_on_a_raw_table_is_as_good_as_logistic_regression(loss, dtype, factors, offsets):
    X, y = table(2000, 1)
    raw = (X * factors + offsets).astype(dtype)
    model = gpulin.SGDClassifier(loss, random_state=0).fit(raw, y)
    assert model.score(raw, y) > best_accuracy(X, y) - 0.015


def test_a_stream_of_a_raw_table_is_learnt():
    X, y = table(2000, 0.1)
    model = gpulin.SGDClassifier(random_state=0)
    for rows in np.split(np.arange(2000), 40):
        model.partial_fit(X[rows], y[rows], [0, 1])
    assert model.score(X, y) > 0.93


@each_storage
def test_centring_is_the_same_on_every_path(backend, store):
    X, y = table(100, 0.1)
    y += X[:, 0] > 1
    options = {"average": 150, "max_iter": 3, "tol": None, "random_state": 0}
    model = gpulin.SGDClassifier("log_loss", device=backend.device, **options).fit(store(X), y)
    # The intercept is free, so a shift of a feature changes nothing else.
    shift = np.append(np.zeros(10), 1000)
    expected = gpulin.SGDClassifier("log_loss", device="cpu", **options).fit(X - shift, y)
    expected.intercept_ -= expected.coef_ @ shift
    assert_same_model(model, expected, atol=1e-7)


def test_a_saved_model_goes_on_from_its_centres(tmp_path):
    X, y = table(400, 0.1)
    model = gpulin.SGDClassifier(random_state=0).partial_fit(X[:300], y[:300], [0, 1])
    gpulin.save(model, tmp_path / "model.gpulin")
    loaded = gpulin.load(tmp_path / "model.gpulin").partial_fit(X[300:], y[300:])
    assert_same_model(loaded, model.partial_fit(X[300:], y[300:]), atol=0)


def test_the_command_outlasts_one_huge_value(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = table(1000, 0.1, years=False)
    X = np.column_stack([X, np.zeros(1000)])
    spoilt = X.copy()
    spoilt[0, -1] = 1e4
    datasets.dump_svmlight_file(spoilt, y, "all.svm", zero_based=False)
    datasets.dump_svmlight_file(spoilt[:1], y[:1], "one.svm", zero_based=False)
    main(["train", "all.svm", "--stream", "-o", "first.gpulin"])
    main(["train", "one.svm", "--from", "first.gpulin", "-o", "second.gpulin"])
    for name in ("first.gpulin", "second.gpulin"):
        assert (gpulin.load(name).predict(X).astype(int) == y).mean() > 0.95
