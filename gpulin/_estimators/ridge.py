"""Ridge regression, and its use as a classifier."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin

from gpulin import _validation as rules
from gpulin._arrays import Array, Features, Place, is_dask
from gpulin._estimators.base import LinearClassifier
from gpulin._estimators.likelihood import HasLikelihood
from gpulin._estimators.on_dask import lazy_on_dask, score_chunks
from gpulin._estimators.targets import Targets, target_array
from gpulin._losses import CertifiedLoss
from gpulin._losses.squared import SquaredError
from gpulin._solvers import Solution
from gpulin.metrics._regression import r2_score


class _LeastSquares(HasLikelihood):
    _rules: ClassVar[dict[str, rules.Rule]] = {**HasLikelihood._rules, "alpha": rules.POSITIVE}
    _less_fit = "raise alpha"

    alpha: float

    def _loss(self, targets: Any) -> CertifiedLoss:
        return SquaredError()

    def _strength(self) -> float:
        return float(self.alpha)

    def _cost(self, strength: float) -> float:
        return 1 / strength

    def _log_likelihood(self, targets: Any, scores: Any, truth: Any, counts: np.ndarray) -> float:
        """Under Gaussian noise, of the variance that fits best."""
        variances = counts @ (scores - truth) ** 2 / counts.sum()
        return -0.5 * counts.sum() * np.sum(np.log(2 * np.pi * variances) + 1)

    def _store_result(self, solution: Solution, targets: Any) -> None:
        super()._store_result(solution, targets)
        self.n_iter_ = np.array([solution.iterations])
        self.objective_ *= 2 * self._strength()


class Ridge(RegressorMixin, _LeastSquares):
    """Least squares with an L2 penalty, trained to a certified duality gap.

    It minimises `sum(weight * (y - X @ w - b)**2) + alpha * |w|**2`. `y` may have a column for each
    of several targets. The intercept is not penalised, and sparse input is never centred.

    Parameters
    ----------
    alpha : float, default=1.0
        The weight of the penalty, above 0. A larger value regularises more.
    tol : float, default=1e-4
        The relative duality gap at which to stop, above 0.
    max_iter : int or None, default=None
        A limit on Newton steps and passes over the rows together. None lets the solver
        choose.
    fit_intercept : bool, default=True
        Learn an intercept. False holds it at zero.
    verbose : bool or int, default=0
        Show a progress bar, if true or above 0.
    n_jobs : int or None, default=None
        CPU threads. None is every core allowed, up to `OMP_NUM_THREADS`; -1 ignores that cap.
    device : "auto", "cpu", "cuda" or "cuda:N", default="auto"
        Where to train. "auto" takes a GPU if `X` is on one, or if the job is large and one works.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The weights: a vector for one target, and otherwise a row for each.
    intercept_ : float, or ndarray of shape (n_targets,)
        What is added to each prediction. It is a float if `y` was a vector.
    n_features_in_ : int
        The number of features seen in training.
    feature_names_in_ : ndarray of shape (n_features,)
        The features' names. It exists only if `X` was a data frame whose column names are strings.
    device_ : str
        Where training ran, such as "cpu" or "cuda:0".
    n_iter_ : ndarray of shape (1,)
        The Newton steps and passes over the rows that the fit took.
    objective_ : float
        The objective at the fitted weights, summed over outputs that are trained independently.
    optimality_gap_ : float
        The relative duality gap, of the worst output if they are independent. It is a proven bound
        on the share of the objective that lies above the optimum.

    Examples
    --------
    >>> from gpulin import Ridge
    >>> model = Ridge(alpha=0.01).fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> model.predict([[4]]).round(1).tolist()
    [9.0]
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        tol: float = 1e-4,
        max_iter: int | None = None,
        fit_intercept: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        rules.store_arguments(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _read_targets(self, y: Any, rows: int) -> Targets:
        return Targets(y, rows, centre=bool(self.fit_intercept))

    def _targets_as_fitted(self, y: Any, rows: int) -> tuple[Targets, np.ndarray]:
        targets = self._read_targets(y, rows)
        return targets, targets.values.reshape(rows, -1)

    def _store(self, weights: np.ndarray, bias: float, targets: Targets) -> None:
        coef = weights[:-1].T * targets.scale
        intercept = weights[-1].astype(float) * bias * targets.scale + targets.offsets
        self.coef_ = coef[0] if targets.outputs == 1 else coef
        self.intercept_ = float(intercept[0]) if targets.values.ndim == 1 else intercept

    def _store_result(self, solution: Solution, targets: Targets) -> None:
        super()._store_result(solution, targets)
        self.objective_ *= targets.scale * targets.scale

    def _scores(self, X: Any, *_decide: Any) -> tuple[Array, Features]:
        # In float32, a large intercept would round away all that the features say.
        features, weights = self._read_new(X), np.atleast_2d(self.coef_).T
        scores = self._product(features, weights, np.zeros(weights.shape[1]))
        with features.device():
            intercept = Place(scores).put(np.atleast_1d(self.intercept_))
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


class RidgeClassifier(_LeastSquares, LinearClassifier):
    """Ridge regression on targets of -1 and +1, as a classifier.

    It minimises `sum(weight * (target - score)**2) + alpha * |w|**2` for each output, to a
    certified duality gap. Several classes are trained one against the rest. The intercept is not
    penalised.

    Parameters
    ----------
    alpha : float, default=1.0
        The weight of the penalty, above 0. A larger value regularises more.
    tol : float, default=1e-4
        The relative duality gap at which to stop, above 0.
    max_iter : int or None, default=None
        A limit on Newton steps and passes over the rows together. None lets the solver
        choose.
    fit_intercept : bool, default=True
        Learn an intercept. False holds it at zero.
    class_weight : "balanced", dict, list of dicts or None, default=None
        Multiplies each row's weight by that of its class. "balanced" gives all classes the same
        total. Multilabel data takes "balanced", or one `{0: weight, 1: weight}` for each label.
    verbose : bool or int, default=0
        Show a progress bar, if true or above 0.
    n_jobs : int or None, default=None
        CPU threads. None is every core allowed, up to `OMP_NUM_THREADS`; -1 ignores that cap.
    device : "auto", "cpu", "cuda" or "cuda:N", default="auto"
        Where to train. "auto" takes a GPU if `X` is on one, or if the job is large and one works.

    Attributes
    ----------
    coef_ : ndarray of shape (n_outputs, n_features)
        The weights. Two classes have one output, for `classes_[1]`; otherwise each class or label
        has its own.
    intercept_ : ndarray of shape (n_outputs,)
        What is added to each output's score.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes or, for multilabel data, the labels' numbers from 0.
    n_features_in_ : int
        The number of features seen in training.
    feature_names_in_ : ndarray of shape (n_features,)
        The features' names. It exists only if `X` was a data frame whose column names are strings.
    device_ : str
        Where training ran, such as "cpu" or "cuda:0".
    n_iter_ : ndarray of shape (1,)
        The Newton steps and passes over the rows that the fit took.
    objective_ : float
        The objective at the fitted weights, summed over outputs that are trained independently.
    optimality_gap_ : float
        The relative duality gap, of the worst output if they are independent. It is a proven bound
        on the share of the objective that lies above the optimum.

    Examples
    --------
    >>> from gpulin import RidgeClassifier
    >>> X, y = [[0, 2], [1, 3], [2, 0], [3, 1]], ["neg", "neg", "pos", "pos"]
    >>> RidgeClassifier().fit(X, y).predict([[0, 3], [3, 0]]).tolist()
    ['neg', 'pos']
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        tol: float = 1e-4,
        max_iter: int | None = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        rules.store_arguments(locals())
