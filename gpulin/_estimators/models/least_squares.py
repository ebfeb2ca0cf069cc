"""What the models of the squared error share."""

from typing import Any

import numpy as np

from gpulin._estimators.core.likelihood import HasLikelihood
from gpulin._estimators.core.regressor import LinearRegressor
from gpulin._estimators.core.targets import Targets
from gpulin._losses import CertifiedLoss
from gpulin._losses.squared import SquaredError


class LeastSquares(HasLikelihood):
    _less_fit = "raise alpha"

    alpha: Any

    def _loss(self, targets: Any) -> CertifiedLoss:
        return SquaredError()

    def _strength(self) -> Any:
        return self.alpha

    def _log_likelihood(self, targets: Any, scores: Any, truth: Any, counts: np.ndarray) -> float:
        """Under Gaussian noise, of the variance that fits best."""
        variances = counts @ (scores - truth) ** 2 / counts.sum()
        return -0.5 * counts.sum() * np.sum(np.log(2 * np.pi * variances) + 1)


class LeastSquaresRegressor(LinearRegressor, LeastSquares):
    def _targets_as_fitted(self, y: Any, rows: int) -> tuple[Targets, np.ndarray]:
        targets = self._read_targets(y, rows)
        return targets, targets.values.reshape(rows, -1)
