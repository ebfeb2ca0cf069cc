"""A fitted model as some transformers and then one linear layer, and that layer in PyTorch."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import Binarizer, MaxAbsScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from gpulin._estimators import ThresholdClassifier
from gpulin._state import is_public
from gpulin.text._feature_names import flat_steps


class Layer(NamedTuple):
    transformers: list[Any]
    model: Any
    intercept: np.ndarray
    """The model's, less any thresholds."""
    has_thresholds: bool = False

    @property
    def weights(self) -> np.ndarray:
        """(outputs, features)"""
        coef = self.model.coef_
        return coef.toarray() if scipy.sparse.issparse(coef) else np.atleast_2d(coef)


def layer_of(model: Any, target: str) -> Layer:
    """`target` names what the model is exported to, for the error if it has no such form."""
    if isinstance(model, FrozenEstimator):
        return layer_of(model.estimator, target)
    if isinstance(model, Pipeline) and (steps := flat_steps(model)):
        layer = layer_of(steps[-1], target)
        return layer._replace(transformers=steps[:-1] + layer.transformers)
    if is_public(type(model)):
        check_is_fitted(model)
    if type(model) is ThresholdClassifier:
        if model.keep_top_label or model.fallback is not None or model._on_probabilities():
            raise ValueError(
                f"{target} has no equivalent of keep_top_label, of fallback, or of thresholds on "
                "probabilities (response_method)."
            )
        layer = layer_of(model.estimator_, target)
        shift = model.thresholds_ if model._is_for_first_class else -model.thresholds_
        return layer._replace(intercept=layer.intercept + shift, has_thresholds=True)
    if not (is_public(type(model)) and hasattr(model, "coef_")):
        raise ValueError(f"{target} takes gpulin's linear models, and not {type(model).__name__}.")
    binarize = getattr(model, "binarize", None)
    steps = [] if binarize is None else [Binarizer(threshold=float(binarize))]
    return Layer(steps, model, np.atleast_1d(model.intercept_))


def shift_and_scale(step: Any) -> tuple[Any, Any] | None:
    """Of a scaler that gives `(X - shift) / scale`. None for any other step."""
    if type(step) is StandardScaler:
        return step.mean_ if step.with_mean else 0.0, step.scale_ if step.with_std else 1.0
    is_plain = type(step) is MaxAbsScaler and not getattr(step, "clip", False)
    return (0.0, step.scale_) if is_plain else None


def to_torch(model: Any) -> Any:
    """Return a `torch.nn.Linear` whose outputs are the model's scores.

    They are those of `decision_function`, or a regressor's predictions, with a column for each
    output. Two classes have one, where above 0 means `classes_[1]`. The layer is on the CPU, in
    the float type of `coef_`. What one layer cannot hold raises `ValueError`.

    Parameters
    ----------
    model : fitted estimator or pipeline
        A linear model. Any `StandardScaler` or `MaxAbsScaler` before it, and any thresholds on its
        scores, go into the layer's weights.

    Examples
    --------
    >>> import gpulin
    >>> model = gpulin.LogisticRegression().fit([[-1, 0], [0, 1], [1, 0]], ["a", "b", "c"])
    >>> gpulin.to_torch(model)  # doctest: +SKIP
    Linear(in_features=2, out_features=3, bias=True)
    """
    import torch

    layer = layer_of(model, "to_torch")
    weights, intercept = layer.weights.astype(float), layer.intercept.astype(float)
    for step in reversed(layer.transformers):
        if (affine := shift_and_scale(step)) is None:
            raise ValueError(
                f"A linear layer cannot hold {type(step).__name__}. Convert the steps after it."
            )
        weights /= affine[1]
        intercept -= (weights * affine[0]).sum(axis=1)
    dtype = getattr(torch, layer.model.coef_.dtype.name)
    # Drawing first weights would move the caller's random numbers on.
    linear = torch.nn.utils.skip_init(torch.nn.Linear, *weights.shape[::-1], dtype=dtype)
    linear.load_state_dict({"weight": torch.tensor(weights), "bias": torch.tensor(intercept)})
    return linear
