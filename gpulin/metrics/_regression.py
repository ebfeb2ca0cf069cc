"""Metrics of predicted numbers."""

from typing import Any

import numpy as np

from gpulin import _validation as rules
from gpulin._arrays import Array, to_numpy
from gpulin.metrics._sample import Sample, read_sample, warn_undefined


def mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean of `(y_true - y_pred)**2`.

    Parameters
    ----------
    y_true : array of shape (n_samples,) or (n_samples, n_targets)
        The true values.
    y_pred : array, shaped like y_true
        The predictions.
    sample_weight : array of shape (n_samples,), or None, default=None
        Each row's weight, from 0 up. None weighs them all as 1.
    multioutput : "uniform_average", "raw_values" or array, default="uniform_average"
        Take the mean over targets, give an array with each one's error, or weigh them by this
        array.
    """
    with read_sample(y_true, y_pred, sample_weight, "y_pred") as sample:
        truth, predicted = _tables(sample)
        errors = _means(sample, (truth - predicted) ** 2)
        if not isinstance(multioutput, str):
            weights = to_numpy(multioutput)
            if weights.shape != errors.shape or not weights.sum() > 0:
                raise ValueError(f"multioutput must weigh {len(errors)} targets: {multioutput!r}.")
            return float(np.average(to_numpy(errors), weights=weights))
        rules.require("multioutput", multioutput, rules.one_of("uniform_average", "raw_values"))
        if multioutput == "raw_values":
            return sample.place.hand_back(errors)
        return float(errors.mean())


def r2_score(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Averaged over targets. A constant target scores 1 if it is met exactly, and otherwise 0."""
    with read_sample(y_true, y_pred, sample_weight, "y_pred") as sample:
        truth, predicted = _tables(sample)
        if len(truth) < 2:
            warn_undefined("R² is undefined, and NaN, for one row.")
            return np.nan
        errors = to_numpy(_means(sample, (truth - predicted) ** 2))
        spreads = to_numpy(_means(sample, (truth - _means(sample, truth)) ** 2))
        unexplained = np.divide(errors, spreads, out=1.0 * (errors > 0), where=spreads > 0)
        return float(1 - unexplained.mean())


def _tables(sample: Sample) -> tuple[Array, Array]:
    truth, predicted = sample.numbers(sample.truth, "y_true"), sample.scores()
    if truth.shape != predicted.shape:
        raise ValueError(f"y_true has shape {truth.shape}, but y_pred has {predicted.shape}.")
    return truth.reshape(len(truth), -1), predicted.reshape(len(truth), -1)


def _means(sample: Sample, table: Array) -> Array:
    return sample.weights @ table / sample.weights.sum()
