"""What `information_criteria` asks of a logistic or ridge model."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpulin._arrays import choose_backend, to_numpy
from gpulin._estimators.certified import CertifiedModel
from gpulin._estimators.labels import read_labels
from gpulin._estimators.weights import read_sample_weight, require_weight
from gpulin._solvers import degrees_of_freedom


class HasLikelihood(CertifiedModel):
    def _targets_as_fitted(self, y: Any, rows: int) -> tuple[Any, np.ndarray]:
        """The targets, and the values that the model's scores are to match."""
        labels = read_labels(y, rows, self.classes_)
        return labels, labels.signs()

    def _likelihood(self, X: Any, y: Any, sample_weight: Any) -> tuple[float, float, bool, float]:
        """The log-likelihood, the degrees of freedom, whether those are estimated, and the rows."""
        check_is_fitted(self)
        features = self._read(X, reset=False)
        targets, signs = self._targets_as_fitted(y, features.shape[0])
        counts = read_sample_weight(sample_weight, len(signs))
        require_weight(counts)
        scores = to_numpy(self._scores(X)[0]).astype(np.float64)
        if scores.shape != signs.shape:
            raise ValueError(f"y has {signs.shape[1]} columns, and the model {scores.shape[1]}.")
        costs = self._cost(self._strength()) * self._row_weights(targets, counts)
        work = features.entries * targets.columns
        backend = choose_backend(self.device, features, work, self.n_jobs, scoring=True)
        with backend.active():
            problem = self._problem(backend.matrix(features.values), targets, signs, costs)
            freedom, estimated = degrees_of_freedom(problem, self._current_weights(problem.bias))
            rows = float(counts.sum())
            if problem.loss.quadratic:  # Gaussian noise, of the variance that fits best
                variances = counts @ (scores - signs) ** 2 / rows
                total = -0.5 * rows * np.sum(np.log(2 * np.pi * variances) + 1)
            elif problem.loss.coupled:
                total = counts @ (scores[signs > 0] - np.logaddexp.reduce(scores, axis=1))
            else:
                total = -np.sum(counts @ np.logaddexp(0, -signs * scores))
        return float(total), freedom, estimated, rows
