"""What all regressors share: targets in units that suit a solver, prediction and R²."""

import math
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin

from gpulin._arrays import Array, Features, is_dask, namespace
from gpulin._estimators.core.base import LinearModel
from gpulin._estimators.core.on_dask import lazy_on_dask, score_chunks
from gpulin._estimators.core.targets import Targets, read_targets, target_array
from gpulin._estimators.core.training_set import TrainingSet
from gpulin._scoring import score_rows
from gpulin.metrics._regression import r2_score


def nearest_unit(spread: float, base: float = 1.0) -> float:
    """`base` times a power of 4. Kernels have a loss's constants built in, and so stay few."""
    exponent = 2 * round((math.log2(spread) - math.log2(base)) / 2)
    return math.ldexp(base, min(exponent, 1022 - math.frexp(base)[1]))


class LinearRegressor(RegressorMixin, LinearModel):
    """The solver sees `(y - targets.offsets) / targets.scale`."""

    _intercept_is_array: ClassVar[bool] = False
    """Even if `y` is a vector, as in scikit-learn's class of the same name."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _centres(self, targets: Targets) -> bool:
        """Only a free intercept can take their offset."""
        return bool(self.fit_intercept)

    def _unit(self, spread: float) -> float:
        """The targets' scale, from their largest distance from the offsets."""
        return nearest_unit(spread)

    def _read_targets(self, y: Any, rows: int) -> Targets:
        return self._in_units(read_targets(y, rows))

    def _in_units(self, targets: Targets) -> Targets:
        offsets, spread = targets.offsets, targets.scale
        if not self._centres(targets):
            spread += float(np.abs(offsets).max())
            offsets = np.zeros(targets.outputs)
        return replace(targets, offsets=offsets, scale=self._unit(spread or 1.0))

    def _starting_weights(self, data: TrainingSet, bias: float) -> np.ndarray:
        shape = (data.shape[1] + 1, data.targets.outputs)
        if not (self.warm_start and hasattr(self, "coef_")):
            return np.zeros(shape, data.dtype)
        if self._by_output.shape != (shape[1], shape[0] - 1):
            raise ValueError(
                "warm_start needs the features and targets of the fitted model, whose coef_ has "
                f"shape {self.coef_.shape}. Set warm_start=False to start again."
            )
        return self._weights_in_units(bias, data.targets)

    def _weights_in_units(self, bias: float, targets: Targets) -> np.ndarray:
        """The inverse of `_store`."""
        weights = self._current_weights(0)
        weights /= targets.scale
        if bias:
            weights[-1] = (self.intercept_ - targets.offsets) / (bias * targets.scale)
        return weights

    def _store(self, weights: np.ndarray, bias: float, targets: Targets) -> None:
        fraction, exponent = math.frexp(targets.scale)
        if fraction != 0.5 or abs(exponent) > 32:  # float32 would not hold the certified weights
            weights = weights.astype(float)
        coef = weights[:-1].T * targets.scale
        intercept = weights[-1].astype(float) * bias * targets.scale + targets.offsets
        self.coef_ = coef[0] if targets.outputs == 1 else coef
        is_array = self._intercept_is_array or targets.values.ndim == 2
        self.intercept_ = intercept if is_array else float(intercept[0])

    def _as_coef(self, table: np.ndarray) -> np.ndarray:
        return table[0] if len(table) == 1 else table

    def _scores(self, X: Any, *_decide: Any) -> tuple[Array, Features]:
        # In float32, a large intercept would round away all that the features say.
        features, coef = self._read_new(X), self._by_output
        dtype = np.promote_types(features.dtype, coef.dtype)
        scores = score_rows(features, self, coef, np.zeros(coef.shape[0]), None, dtype)
        with features.device():
            intercept = namespace(scores).asarray(np.atleast_1d(self.intercept_))
            return scores.astype(np.float64, copy=False) + intercept, features

    @lazy_on_dask
    def predict(self, X: Any) -> Any:
        """Return float64 predictions: (n,) for one target, or else (n, n_targets)."""
        scores, features = self._scores(X)
        return features.in_callers_library(scores[:, 0] if scores.shape[1] == 1 else scores)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination, averaged over targets."""
        if is_dask(X):
            return score_chunks(self, X, y, sample_weight)
        predicted = self.predict(X)
        return r2_score(target_array(y, len(predicted)), predicted, sample_weight=sample_weight)
