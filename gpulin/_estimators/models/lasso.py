"""Least squares with a penalty that sets weights to zero."""

from typing import Any, ClassVar, Self

import numpy as np

from gpulin import _validation as rules
from gpulin._arrays import to_csr
from gpulin._estimators.core.certified import CertifiedModel
from gpulin._estimators.core.likelihood import likelihood
from gpulin._estimators.core.objective import Objective
from gpulin._estimators.core.regressor import LinearRegressor
from gpulin._estimators.core.targets import Targets
from gpulin._losses.squared import SquaredError

_MATRIX = rules.Rule("a Gram matrix", lambda value: np.ndim(value) == 2)


class ElasticNet(LinearRegressor, CertifiedModel):
    """Least squares with L1 and L2 penalties, trained to a certified duality gap.

    It minimises half the weighted mean of `(y - X @ w - b)**2`, plus `alpha` times the penalty.
    Each column of `y` is a problem of its own. The intercept is not penalised.

    Parameters
    ----------
    alpha : float, default=1.0
        The weight of the penalty. A larger value regularises more, and 0 is no penalty.
    l1_ratio : float, default=0.5
        From 0 to 1. The penalty is `l1_ratio * sum(|w|) + (1 - l1_ratio) * |w|**2 / 2`, whose first
        term sets weights to exactly zero.
    tol : float, default=1e-4
        The relative duality gap at which to stop. 0 means 1e-12.
    max_iter : int or None, default=None
        A limit on Newton steps and passes over the rows together. None lets the solver
        choose.
    fit_intercept : bool, default=True
        Learn an intercept. False holds it at zero.
    positive : bool, default=False
        Allow no negative weight. The intercept may still be one.
    warm_start : bool, default=False
        Have `fit` start from the fitted model, whose features and targets must be the same.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the order in which the solver for sparse input visits the features. None is a fixed
        order too.
    selection : "cyclic" or "random", default="cyclic"
        It makes no difference: the solver chooses its own order.
    precompute : bool, "auto" or array, default=False
        It makes no difference: the solver decides whether to form a Gram matrix.
    copy_X : bool, default=True
        It makes no difference: `X` is never written to.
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
    solver_ : str
        The solver that finished, such as "newton" or "dual_cd".
    n_iter_ : int
        The Newton steps and passes over the rows that the fit took.
    objective_ : float
        The objective at the fitted weights, summed over outputs that are trained independently.
    optimality_gap_ : float
        The relative duality gap, of the worst output if they are independent. It is a proven bound
        on the share of the objective that lies above the optimum. With no penalty it is NaN.
    dual_gap_ : float
        That bound in the objective's own units.
    sparse_coef_ : csr_matrix of shape (n_targets, n_features)
        The weights, as a sparse matrix.

    Examples
    --------
    >>> from gpulin import ElasticNet
    >>> model = ElasticNet(alpha=0.5).fit([[0, 1], [1, 0], [2, 0], [3, 1]], [1, 3, 5, 7])
    >>> model.coef_.astype(float).round(1).tolist()
    [1.5, 0.0]
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {
        **CertifiedModel._rules,
        "alpha": rules.NON_NEGATIVE,
        "l1_ratio": rules.SHARE,
        "selection": rules.one_of("cyclic", "random"),
        "precompute": rules.FLAG | rules.one_of("auto") | _MATRIX,
    }
    _likelihood = likelihood
    l1_ratio: float

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        tol: float = 1e-4,
        max_iter: int | None = None,
        fit_intercept: bool = True,
        positive: bool = False,
        warm_start: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        precompute: Any = False,
        copy_X: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        rules.store_arguments(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Train until the duality gap is within `tol`. Input is always checked.

        A weight of 2 in `sample_weight` counts as the row twice.
        """
        return super().fit(X, y, sample_weight)

    @property
    def sparse_coef_(self) -> Any:
        """The weights, as a sparse matrix."""
        return to_csr(self.coef_)

    @property
    def dual_gap_(self) -> float:
        """The duality gap, in the objective's own units."""
        return self.objective_ * self.optimality_gap_

    def _objective(self, targets: Targets) -> Objective:
        alpha, ratio = float(self.alpha), float(self.l1_ratio)
        return Objective(SquaredError(), alpha=alpha, l1_ratio=ratio, is_mean=True)


class Lasso(ElasticNet):
    """Least squares with an L1 penalty, trained to a certified duality gap.

    It minimises half the weighted mean of `(y - X @ w - b)**2`, plus `alpha * sum(|w|)`, which sets
    weights to exactly zero. Each column of `y` is a problem of its own. The intercept is not
    penalised.

    Parameters
    ----------
    alpha : float, default=1.0
        The weight of the penalty. A larger value regularises more, and 0 is no penalty.
    tol : float, default=1e-4
        The relative duality gap at which to stop. 0 means 1e-12.
    max_iter : int or None, default=None
        A limit on Newton steps and passes over the rows together. None lets the solver
        choose.
    fit_intercept : bool, default=True
        Learn an intercept. False holds it at zero.
    positive : bool, default=False
        Allow no negative weight. The intercept may still be one.
    warm_start : bool, default=False
        Have `fit` start from the fitted model, whose features and targets must be the same.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the order in which the solver for sparse input visits the features. None is a fixed
        order too.
    selection : "cyclic" or "random", default="cyclic"
        It makes no difference: the solver chooses its own order.
    precompute : bool, "auto" or array, default=False
        It makes no difference: the solver decides whether to form a Gram matrix.
    copy_X : bool, default=True
        It makes no difference: `X` is never written to.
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
    solver_ : str
        The solver that finished, such as "newton" or "dual_cd".
    n_iter_ : int
        The Newton steps and passes over the rows that the fit took.
    objective_ : float
        The objective at the fitted weights, summed over outputs that are trained independently.
    optimality_gap_ : float
        The relative duality gap, of the worst output if they are independent. It is a proven bound
        on the share of the objective that lies above the optimum. With no penalty it is NaN.
    dual_gap_ : float
        That bound in the objective's own units.
    sparse_coef_ : csr_matrix of shape (n_targets, n_features)
        The weights, as a sparse matrix.

    Examples
    --------
    >>> from gpulin import Lasso
    >>> model = Lasso(alpha=0.5).fit([[0, 1], [1, 0], [2, 0], [3, 1]], [1, 3, 5, 7])
    >>> model.coef_.astype(float).round(1).tolist()
    [1.6, 0.0]
    """

    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        tol: float = 1e-4,
        max_iter: int | None = None,
        fit_intercept: bool = True,
        positive: bool = False,
        warm_start: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        precompute: Any = False,
        copy_X: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        rules.store_arguments(locals())
