"""Helpers that tests share."""

import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from scipy.special import logsumexp

import gpulin

ROOT = Path(__file__).parents[1]
SIMULATOR = ROOT / "tests" / "cudasim" / "python"

# A new estimator joins these lists, and with that the shared tests.
CERTIFIED = {
    "squared_hinge": lambda **options: gpulin.LinearSVC(**options),
    "hinge": lambda **options: gpulin.LinearSVC(loss="hinge", **options),
    "logistic": lambda **options: gpulin.LogisticRegression(**options),
}
ONLINE = {
    "perceptron": lambda **options: gpulin.Perceptron(**options),
    "sgd": lambda **options: gpulin.SGDClassifier(**{"random_state": 0, **options}),
}
ESTIMATORS = CERTIFIED | ONLINE


def _each(table):
    return pytest.mark.parametrize("make", table.values(), ids=table.keys())


each_estimator, each_certified, each_online = _each(ESTIMATORS), _each(CERTIFIED), _each(ONLINE)
each_storage = pytest.mark.parametrize(
    "store", [np.asarray, scipy.sparse.csr_array], ids=["dense", "csr"]
)


@dataclass
class Backend:
    device: str

    def put(self, X):
        """The same matrix, in this device's own array library."""
        if self.device == "cpu":
            return X
        import cupy
        import cupyx.scipy.sparse

        if not scipy.sparse.issparse(X):
            return cupy.asarray(X)
        parts = tuple(cupy.asarray(part) for part in (X.data, X.indices, X.indptr))
        return cupyx.scipy.sparse.csr_array(parts, shape=X.shape)


def host(array):
    return array.get() if hasattr(array, "get") else np.asarray(array)


def blobs(rows=60, features=5, classes=2, seed=0, spread=1.0):
    """Overlapping classes, with about a third of the values zero."""
    generator = np.random.default_rng(seed)
    y = generator.permutation(np.arange(rows) % classes)
    X = spread * generator.normal(size=(classes, features))[y]
    X += generator.normal(size=X.shape)
    return X * (generator.random(X.shape) < 0.7), y


def _penalty(model, weights):
    l1 = getattr(model, "l1_ratio", getattr(model, "penalty", None) == "l1")
    return l1 * np.abs(weights).sum() + 0.5 * (1 - l1) * np.sum(weights**2)


def objective(model, X, y, weights=1.0):
    """A certified model's objective in plain NumPy. `weights` is a number, (n, 1) or (n, k)."""
    coef, intercept = model.coef_.astype(float), model.intercept_.astype(float)
    scores = X.astype(float) @ coef.T + intercept
    y = np.asarray(y)
    truth = y == 1 if y.ndim == 2 else y[:, None] == model.classes_[-len(coef) :]
    margins, penalty = np.where(truth, scores, -scores), _penalty(model, coef)
    if isinstance(model, gpulin.LinearSVC):
        losses = np.maximum(1 - margins, 0) ** (1 if model.loss == "hinge" else 2)
        scaling = getattr(model, "intercept_scaling_", model.intercept_scaling)
        penalty += _penalty(model, intercept / (1 if scaling == "auto" else scaling))
    elif y.ndim == 1 and len(coef) > 1:
        losses = (logsumexp(scores, axis=1) - scores[truth])[:, None]
    else:
        losses = np.logaddexp(0, -margins)
    return penalty + model.C * np.sum(weights * losses)


def assert_same_model(first, second, atol=0.0):
    np.testing.assert_allclose(first.coef_, second.coef_, rtol=0, atol=atol)
    np.testing.assert_allclose(first.intercept_, second.intercept_, rtol=0, atol=atol)


def run_python(code, *, simulator=False, **variables):
    """Run code in a new process, and return what it printed."""
    environment = {**os.environ, **variables}
    if not simulator:
        paths = environment.get("PYTHONPATH", "").split(os.pathsep)
        environment["PYTHONPATH"] = os.pathsep.join(p for p in paths if p != str(SIMULATOR))
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(
        command, env=environment, cwd=ROOT, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
