"""Probabilities from scores, computed in log space so that extreme scores stay finite."""

from typing import Any

import numpy as np
from array_api_compat import array_namespace

from gpulin._arrays import Array
from gpulin._estimators.core.base import LinearClassifier
from gpulin._estimators.core.on_dask import lazy_on_dask
from gpulin._losses import CertifiedLoss, Loss
from gpulin._losses.logistic import Logistic
from gpulin._losses.softmax import Softmax


def log_loss_for(outputs: int, multilabel: bool) -> CertifiedLoss:
    return Logistic() if multilabel or outputs == 1 else Softmax()


def log_probabilities(scores: Array, loss: Loss, multilabel: bool) -> Array:
    """With one label a row they are normalised. A row in which all are zero gets equal ones."""
    xp, is_binary = array_namespace(scores), scores.shape[1] == 1
    scores = xp.concat((-scores, scores), axis=1) if is_binary else scores
    assert loss.log_probability
    with np.errstate(divide="ignore"):
        logs = loss.log_probability(xp, scores)
    if multilabel or is_binary:
        return logs
    logs = xp.where(xp.max(logs, axis=1, keepdims=True) == -np.inf, 0, logs)
    logs -= xp.max(logs, axis=1, keepdims=True)
    return logs - xp.log(xp.sum(xp.exp(logs), axis=1, keepdims=True))


class Probabilistic(LinearClassifier):
    def _probability_loss(self, outputs: int) -> Loss:
        return log_loss_for(outputs, self._multilabel)

    def _probabilities(self, X: Any, *, log: bool) -> Any:
        def from_scores(scores: Array) -> Array:
            loss = self._probability_loss(scores.shape[1])
            logs = log_probabilities(scores, loss, self._multilabel)
            return logs if log else array_namespace(logs).exp(logs)

        result, features = self._scores(X, from_scores)
        return features.in_callers_library(result)

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Any:
        """Return the probability of each class, or of each label, as (n_samples, n_classes)."""
        return self._probabilities(X, log=False)

    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithms of `predict_proba`, which stay finite where it only rounds to 0."""
        return self._probabilities(X, log=True)
