"""Small problems of every awkward kind: each certified model, at every C, on every sort of data."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.special import logsumexp
from sklearn import datasets

import gpulin
from bench import generated

# Each one's loss, and the share of its penalty that is L1.
MODELS = {
    "hinge": ("hinge", 0.0),
    "squared hinge": ("squared_hinge", 0.0),
    "logistic": ("logistic", 0.0),
    "ridge": ("squared_error", 0.0),
    "L1 squared hinge": ("squared_hinge", 1.0),
    "L1 logistic": ("logistic", 1.0),
    "elastic net": ("logistic", 0.5),
}
STRENGTHS = (1e-4, 1e-2, 1.0, 1e2, 1e4)
VARIANTS = ("no intercept", "intercept", "class weights", "duplicate rows", "duplicate columns")
DATA = {
    "word counts": lambda: generated.word_counts(1000, 5000, 40, 2),
    "n-gram counts": lambda: generated.word_counts(400, 3000, 200, 3),
    "tf-idf": lambda: generated.zipf_text(2000, 10_000, 20, 4),
    "wine": lambda: datasets.load_wine(return_X_y=True),
    "breast cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
    "digits": lambda: datasets.load_digits(return_X_y=True),
    "embeddings": lambda: generated.embeddings(1000, 128, 5),
}


class Case(NamedTuple):
    data: str
    model: str
    C: float
    variant: str

    def __str__(self) -> str:
        return f"{self.data}, {self.model}, C={self.C:g}, {self.variant}"

    @property
    def rows(self) -> tuple[Any, np.ndarray, np.ndarray]:
        """`X`, `y` and each row's weight."""
        return _rows(self.data, self.variant)

    def estimator(self, **options: Any) -> Any:
        loss, l1 = MODELS[self.model]
        options["fit_intercept"] = self.variant != "no intercept"
        options["class_weight"] = "balanced" if self.variant == "class weights" else None
        if loss == "logistic":
            return gpulin.LogisticRegression(C=self.C, l1_ratio=l1, **options)
        if loss == "squared_error":
            return gpulin.RidgeClassifier(alpha=1 / self.C, **options)
        options.setdefault("intercept_scaling", 1.0)  # as the peers have it
        return gpulin.LinearSVC("l1" if l1 else "l2", loss, C=self.C, **options)

    def objective(self, model: Any) -> float:
        """Of any library's fitted model, in plain NumPy."""
        (X, y, weights), (loss, l1) = self.rows, MODELS[self.model]
        coef = np.atleast_2d(model.coef_).astype(float)
        scores = X.astype(float) @ coef.T + model.intercept_
        truth = y[:, None] == np.unique(y)[-len(coef) :]
        margins = np.where(truth, scores, -scores)
        if loss == "logistic" and len(coef) > 1:
            losses = logsumexp(scores - scores[truth][:, None], axis=1, keepdims=True)
        elif loss == "logistic":
            losses = np.logaddexp(0, -margins)
        elif loss == "squared_error":
            losses = 0.5 * (1 - margins) ** 2
        else:
            losses = np.maximum(1 - margins, 0) ** (1 if loss == "hinge" else 2)
            coef = np.append(coef, model.intercept_)
        penalty = l1 * np.abs(coef).sum() + 0.5 * (1 - l1) * np.sum(coef**2)
        return float(penalty + self.C * np.sum(weights @ losses))


def all_cases() -> Iterator[Case]:
    return itertools.starmap(Case, itertools.product(DATA, MODELS, STRENGTHS, VARIANTS))


@functools.cache
def _rows(data: str, variant: str) -> tuple[Any, np.ndarray, np.ndarray]:
    (X, y), generator = DATA[data](), np.random.default_rng(0)
    height, width = X.shape
    if variant == "class weights":  # the first class becomes rare
        kept = np.flatnonzero((y > 0) | (generator.random(height) < 0.2))
        X, y = X[kept], y[kept]
        return X, y, (len(y) / (np.bincount(y) * (y.max() + 1)))[y]
    if variant == "duplicate rows":  # and some of the copies have another label
        again = generator.integers(height, size=height // 4)
        X, y = X[np.append(np.arange(height), again)], np.append(y, y[again])
        y[-len(again) // 10 :] = generator.permutation(y)[-len(again) // 10 :]
    if variant == "duplicate columns":
        X = X[:, np.append(np.arange(width), np.arange(width // 4))]
    if scipy.sparse.issparse(X):
        X.sort_indices()
    return X, y, np.ones(len(y))
