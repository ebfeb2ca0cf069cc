"""Akaike's and Schwarz's criteria."""

import math
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline


class InformationCriteria(NamedTuple):
    aic: float
    bic: float
    log_likelihood: float
    degrees_of_freedom: float
    estimated: bool
    """Whether the degrees of freedom come from random probes."""


def information_criteria(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None
) -> InformationCriteria:
    """AIC and BIC of a logistic or least-squares model on its training data. Lower is better.

    The degrees of freedom are the trace of `(H + P)^-1 H`, where `H` and `P` are the Hessians of
    the loss and the penalty, over the weights that L1 has not set to zero. Beyond about 2,000
    weights in a problem, or where that would be slow, `estimated` is true: they are Hutchinson's
    estimate from 16 seeded vectors, whose variance is at most an eighth of the value. A ridge
    model's likelihood is Gaussian, and its variance is not counted as a parameter.

    Parameters
    ----------
    model : fitted estimator
        One of gpulin's logistic or least-squares models, or a pipeline that ends in one.
    X : matrix, or a pipeline's input
        The rows that it was trained on.
    y : array
        Their labels or targets.
    sample_weight : array of shape (n_samples,), or None, default=None
        The weights that it was trained with. Their sum is BIC's number of rows.

    Returns
    -------
    named tuple
        `aic`, `bic`, `log_likelihood`, `degrees_of_freedom` and `estimated`.

    Examples
    --------
    >>> import gpulin
    >>> X, y = [[-1], [0], [1]], [0.0, 2.0, 1.0]
    >>> found = gpulin.metrics.information_criteria(gpulin.Ridge(alpha=2).fit(X, y), X, y)
    >>> round(found.degrees_of_freedom, 3)  # the intercept, and half a weight
    1.5
    """
    if isinstance(model, Pipeline):
        model, X = model[-1], model[:-1].transform(X) if len(model) > 1 else X
    if not hasattr(model, "_likelihood"):
        raise ValueError(
            "information_criteria needs one of gpulin's logistic or least-squares models, which "
            f"have a likelihood, not {type(model).__name__}."
        )
    likelihood, degrees, estimated, rows = model._likelihood(X, y, sample_weight)
    aic, bic = (price * degrees - 2 * likelihood for price in (2, math.log(rows)))
    return InformationCriteria(aic, bic, likelihood, degrees, estimated)
