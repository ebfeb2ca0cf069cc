"""Losses of the residual, `score - target`, where a target may be any number."""

import numpy as np

from gpulin._arrays import Array, namespace
from gpulin._losses.base import CertifiedLoss


class ResidualLoss(CertifiedLoss):
    epsilon = 0.0
    """Residuals up to this size cost nothing."""

    def signs(self, targets: Array) -> Array:
        return namespace(targets).ones(targets.shape, np.int8)

    def constant_score(self, targets: np.ndarray, rows: int) -> np.ndarray:
        return targets
