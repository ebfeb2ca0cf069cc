"""A random subset of the features."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from gpulin import _validation as rules
from gpulin._arrays import CsrParts
from gpulin._state import Stateful
from gpulin.text._matrices import beside, host_copy, read_matrix, sparse_stays_sparse

_SHARE = rules.Rule("a share above 0, up to 1", lambda x: rules.POSITIVE.accepts(x) and x <= 1)
_RULES = {
    "n_features": rules.COUNT | _SHARE,
    "strategy": rules.one_of("uniform", "frequency"),
    "random_state": rules.NONE | rules.WHOLE | rules.RANDOM_STATE,
}


@sparse_stays_sparse
class FeatureSampler(Stateful, SelectorMixin, BaseEstimator):
    """Keep a random sample of the features, in their order, where there are too many to train on.

    Dense input stays dense and sparse input becomes CSR, on the device where it lives.

    Parameters
    ----------
    n_features : int or float, default=100_000
        How many features to keep at most or, as a float, what share of them.
    strategy : "uniform" or "frequency", default="uniform"
        "uniform" gives all features the same chance. "frequency" draws them, without replacement,
        in proportion to the rows that have them.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the draw. None gives another sample in every fit.

    Attributes
    ----------
    columns_ : ndarray of shape (n_kept,)
        The numbers of the kept features, in rising order.
    n_features_in_ : int
        The number of features seen in training.
    feature_names_in_ : ndarray of shape (n_features,)
        The features' names. It exists only if `X` was a data frame whose column names are strings.

    Examples
    --------
    >>> from gpulin.text import FeatureSampler
    >>> sampler = FeatureSampler(2, strategy="frequency")
    >>> sampler.fit_transform([[1, 0, 2, 0], [3, 0, 4, 0]]).shape
    (2, 2)
    >>> sampler.columns_.tolist()
    [0, 2]
    """

    _rules = _RULES

    def __init__(
        self, n_features: float = 100_000, *, strategy: str = "uniform", random_state: Any = 0
    ) -> None:
        rules.store_arguments(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Draw the features."""
        with self._draft() as draft:
            features = read_matrix(draft, X, reset=True)
            width, wanted = features.shape[1], self.n_features
            count = int(wanted) if isinstance(wanted, Integral) else max(1, round(wanted * width))
            # The first arrivals of independent clocks are a draw in proportion to their rates.
            arrivals = np.random.default_rng(self.random_state).exponential(size=width)
            if self.strategy == "frequency":
                arrivals /= np.bincount(host_copy(features).indices, minlength=width) + 1e-100
            draft.columns_ = np.sort(np.argsort(arrivals)[:count])
        return self

    def transform(self, X: Any) -> Any:
        """Return the sampled features."""
        features = read_matrix(self, X, reset=False)
        if isinstance(features.values, CsrParts):
            if hasattr(X, "iloc") and (output := self._output_library()) != "default":
                kept = X.iloc[:, self.columns_]
                return kept if output == "pandas" else kept.to_numpy(features.dtype)
            return beside(features, host_copy(features)[:, self.columns_])
        with features.device():
            return features.in_callers_library(features.values[:, self.columns_])

    def _output_library(self) -> str:
        own = getattr(self, "_sklearn_output_config", {})
        return own.get("transform", get_config()["transform_output"])

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.bincount(self.columns_, minlength=self.n_features_in_) > 0
