"""What `information_criteria` asks of a logistic or least-squares model."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpulin._arrays import NumpyOps, choose_backend, to_host_matrix, to_numpy
from gpulin._estimators.core.certified import CertifiedModel
from gpulin._estimators.core.labels import read_labels
from gpulin._estimators.core.training_set import Part, TrainingSet
from gpulin._estimators.core.weights import read_sample_weight, require_weight
from gpulin._solvers import LocalRows, degrees_of_freedom


class HasLikelihood(CertifiedModel):
    def _targets_as_fitted(self, y: Any, rows: int) -> tuple[Any, np.ndarray]:
        """The targets, and the values that the model's scores are to match."""
        labels = read_labels(y, rows, self.classes_)
        return labels, labels.encoded()

    def _log_likelihood(self, targets: Any, scores: Any, truth: Any, counts: np.ndarray) -> float:
        return -np.sum(counts @ self._loss(targets).value(NumpyOps, scores, truth))

    def _likelihood(self, X: Any, y: Any, sample_weight: Any) -> tuple[float, float, bool, float]:
        """The log-likelihood, the degrees of freedom, whether those are estimated, and the rows."""
        check_is_fitted(self)
        features = self._read(X, reset=False)
        targets, truth = self._targets_as_fitted(to_host_matrix(y), features.shape[0])
        counts = to_numpy(read_sample_weight(sample_weight, truth))
        require_weight(counts)
        scores = to_numpy(self._scores(X)[0]).astype(np.float64)
        if scores.shape != truth.shape:
            raise ValueError(f"y has {truth.shape[1]} columns, and the model {scores.shape[1]}.")
        work = features.entries * targets.outputs
        backend = choose_backend(self.device, features, work, self.n_jobs, scoring=True)
        data = TrainingSet(
            LocalRows(Part(features, targets, counts, 0, backend)), targets, features.shape
        )
        with backend.active():
            problem = self._problem(self._shards(data), targets)
            weights = self._current_weights(self._bias())
            if np.any(self._balance(data)[1]):
                degrees = degrees_of_freedom(problem, weights)
            else:  # every weight is free, but softmax's only up to a shift of them all
                free = np.count_nonzero(weights.any(axis=1))
                degrees = float(free * (targets.outputs - problem.loss.coupled)), False
            total = self._log_likelihood(targets, scores, truth, counts)
        return float(total), *degrees, float(counts.sum())
