"""Huge features, and weights of very different sizes, must not keep a fit from its certificate."""

import numpy as np
import pytest
import scipy.sparse

import gpulin
from bench.generated import zipf_text
from tests.support import blobs, each_storage, objective


def separable(seed, classes, scale=1000, shape=(200, 100)):
    generator = np.random.default_rng(seed)
    X = scale * generator.normal(size=shape)
    y = (X @ generator.normal(size=(shape[1], classes))).argmax(axis=1)
    return X, y, 10 ** generator.uniform(-4, 4, shape[0])


def assert_certified(model, X, y, weights):
    assert model.optimality_gap_ <= model.tol
    assert np.array_equal(model.predict(X), y)
    if getattr(model, "multi_class", "ovr") != "crammer_singer":
        assert model.objective_ == pytest.approx(objective(model, X, y, weights[:, None]), rel=1e-6)


@pytest.mark.parametrize(
    ("classes", "store"), [(2, np.float64), (3, lambda X: scipy.sparse.csr_array(X, dtype="f"))]
)
def test_a_hinge_on_each_backend(backend, classes, store):
    X, y, weights = separable(0, classes)
    model = gpulin.LinearSVC(loss="hinge", device=backend.device).fit(store(X), y, weights)
    assert_certified(model, store(X), y, weights)


@pytest.mark.parametrize("scale", [1e3, 1e6])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "options",
    [{}, {"loss": "hinge"}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}],
    ids=str,
)
def test_each_svm_on_a_small_table(options, seed, scale):
    X, y, weights = separable(seed, 2 + seed % 2, scale, (80, 40))
    assert_certified(gpulin.LinearSVC(device="cpu", **options).fit(X, y, weights), X, y, weights)


def test_text_too_large_for_a_direct_solve():
    X, y = zipf_text(6000, 5000, 30)
    X, weights = 1000 * X, 10 ** np.random.default_rng(0).uniform(-4, 4, 6000)
    model = gpulin.LinearSVC(loss="hinge", device="cpu").fit(X, y, weights)
    assert_certified(model, X, y, weights)
    assert (model.solver_, model.n_iter_ < 300) == ("dual_cd", True)


def test_classes_that_overlap_need_every_cap(iterative):
    X, y = blobs(100, 5)
    X, weights = 3000 * X, 10 ** np.random.default_rng(0).uniform(-2, 2, 100)
    model = gpulin.LinearSVC(loss="hinge", device="cpu").fit(X, y, weights)
    assert model.optimality_gap_ <= model.tol
    assert model.objective_ == pytest.approx(objective(model, X, y, weights[:, None]))


@each_storage
@pytest.mark.parametrize("width", [30, 6000])
@pytest.mark.parametrize("alpha", [0.01, 100])
def test_one_huge_feature_among_more_than_there_are_rows(store, width, alpha):
    X, y = blobs(20, width)
    X[:, 1] *= 1e8
    y = 1000 + y + X[:, 0]
    model = gpulin.Ridge(alpha, device="cpu").fit(store(X), y)
    assert model.optimality_gap_ <= model.tol
    # So weak a penalty leaves that feature as free as the intercept.
    basis = np.linalg.svd(np.c_[np.ones(20), X[:, 1] / 1e8])[0][:, 2:]
    rest, left = basis.T @ np.delete(X, 1, axis=1), basis.T @ y
    best = alpha * left @ np.linalg.solve(rest @ rest.T + alpha * np.eye(18), left)
    assert model.objective_ == pytest.approx(best, rel=2e-4)
