"""Objectives in plain NumPy: the judge of every entrant, independent of gpulin's own."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

EPSILON = 0.1
SVR_LOSSES = ("epsilon_insensitive", "squared_epsilon_insensitive")
# Half the squared error, with these shares of L1. Their `alpha` is 1 / (C * rows).
L1_RATIOS = {"lasso": 1.0, "elastic_net": 0.5}


def objective(X: Any, y: np.ndarray, loss: str, coef: np.ndarray, C: float = 1.0) -> float:
    """With no intercept. `y` is class numbers from 0, an indicator matrix, or a regressor's."""
    coef, l1 = np.atleast_2d(coef).astype(np.float64), L1_RATIOS.get(loss, loss.startswith("l1_"))
    total = float(l1 * np.abs(coef).sum() + (1 - l1) * 0.5 * np.sum(coef**2))
    for first in range(0, X.shape[0], 10_000):
        rows = slice(first, first + 10_000)
        total += C * float(_losses(X[rows].astype(np.float64) @ coef.T, y[rows], loss).sum())
    return total if np.isfinite(total) else np.inf


def _losses(scores: np.ndarray, y: np.ndarray, loss: str) -> np.ndarray:
    if loss == "softmax":
        return logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
    if loss == "crammer_singer":
        own = y[:, None] == np.arange(scores.shape[1])
        return (scores + ~own).max(axis=1) - scores[own]
    if loss in L1_RATIOS:
        return 0.5 * (scores[:, 0] - y) ** 2
    if loss in SVR_LOSSES:
        return np.maximum(np.abs(scores[:, 0] - y) - EPSILON, 0) ** (1 + SVR_LOSSES.index(loss))
    if y.ndim == 1:
        y = y[:, None] == (np.arange(scores.shape[1]) if scores.shape[1] > 1 else 1)
    margins = np.where(y, scores, -scores)
    if loss in ("logistic", "l1_logistic"):
        return np.logaddexp(0, -margins)
    return np.maximum(1 - margins, 0) ** (1 if loss == "hinge" else 2)
