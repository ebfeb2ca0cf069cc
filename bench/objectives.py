"""Objectives in plain NumPy: the judge of every entrant, independent of gpulin's own."""

from typing import Any

import numpy as np
from scipy.special import logsumexp


def objective(X: Any, y: np.ndarray, loss: str, coef: np.ndarray, C: float = 1.0) -> float:
    """With no intercept. `y` is class numbers from 0, or an indicator matrix."""
    coef = np.asarray(coef, np.float64)
    total = float(np.abs(coef).sum() if loss.startswith("l1_") else 0.5 * np.sum(coef**2))
    for first in range(0, X.shape[0], 10_000):
        rows = slice(first, first + 10_000)
        total += C * float(_losses(X[rows].astype(np.float64) @ coef.T, y[rows], loss).sum())
    return total if np.isfinite(total) else np.inf


def _losses(scores: np.ndarray, y: np.ndarray, loss: str) -> np.ndarray:
    if loss == "softmax":
        return logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
    if y.ndim == 1:
        y = y[:, None] == (np.arange(scores.shape[1]) if scores.shape[1] > 1 else 1)
    margins = np.where(y, scores, -scores)
    if loss in ("logistic", "l1_logistic"):
        return np.logaddexp(0, -margins)
    return np.maximum(1 - margins, 0) ** (1 if loss == "hinge" else 2)
