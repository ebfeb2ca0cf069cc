"""Ridge regression, and its use as a classifier."""

from typing import Any, ClassVar

from gpulin import _validation as rules
from gpulin._arrays import to_numpy
from gpulin._estimators.core.base import LinearClassifier
from gpulin._estimators.core.certified import CertifiedModel
from gpulin._estimators.core.likelihood import likelihood
from gpulin._estimators.core.objective import Objective
from gpulin._estimators.core.regressor import LinearRegressor
from gpulin._losses.squared import SquaredError

_SOLVERS = ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")
_RULES = {
    **CertifiedModel._rules,
    "alpha": rules.NON_NEGATIVE | rules.non_negative_list("one for each output"),
    "solver": rules.one_of(*_SOLVERS),
}


def _ridge_objective(model: CertifiedModel, targets: Any) -> Objective:
    alpha = to_numpy(model._strength()).astype(float)
    if alpha.size not in (1, targets.outputs):
        raise ValueError(f"alpha has {alpha.size} values for {targets.outputs} outputs.")
    if alpha.any() and not alpha.all():
        raise ValueError("alpha is 0 for only some outputs. Fit those in a model of their own.")
    # The loss and the penalty are both half a square.
    return Objective(SquaredError(), 2.0, alpha if alpha.size > 1 else alpha.item(), l2_factor=2.0)


class Ridge(LinearRegressor, CertifiedModel):
    """Least squares with an L2 penalty, trained to a certified duality gap.

    It minimises `sum(weight * (y - X @ w - b)**2) + alpha * |w|**2`. `y` may have a column for each
    of several targets. The intercept is not penalised, and sparse input is never centred.

    Parameters
    ----------
    alpha : float, or array of shape (n_outputs,), default=1.0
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
    solver : str, default="auto"
        One of scikit-learn's. It makes no difference: the solver is chosen from the data.
    copy_X : bool, default=True
        It makes no difference: `X` is never written to.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the order in which the solver for `positive` visits the features. None is a fixed
        order too.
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
    n_iter_ : ndarray of shape (1,)
        The Newton steps and passes over the rows that the fit took.
    objective_ : float
        The objective at the fitted weights, summed over outputs that are trained independently.
    optimality_gap_ : float
        The relative duality gap, of the worst output if they are independent. It is a proven bound
        on the share of the objective that lies above the optimum. With no penalty it is NaN.

    Examples
    --------
    >>> from gpulin import Ridge
    >>> model = Ridge(alpha=0.01).fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> model.predict([[4]]).round(1).tolist()
    [9.0]
    """

    _rules: ClassVar[dict[str, rules.Rule]] = _RULES
    _n_iter_is_array = True
    _objective, _likelihood = _ridge_objective, likelihood

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        tol: float = 1e-4,
        max_iter: int | None = None,
        fit_intercept: bool = True,
        positive: bool = False,
        solver: str = "auto",
        copy_X: bool = True,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        rules.store_arguments(locals())


class RidgeClassifier(CertifiedModel, LinearClassifier):
    """Ridge regression on targets of -1 and +1, as a classifier.

    It minimises `sum(weight * (target - score)**2) + alpha * |w|**2` for each output, to a
    certified duality gap. Several classes are trained one against the rest. The intercept is not
    penalised.

    Parameters
    ----------
    alpha : float, or array of shape (n_outputs,), default=1.0
        The weight of the penalty. A larger value regularises more, and 0 is no penalty.
    tol : float, default=1e-4
        The relative duality gap at which to stop. 0 means 1e-12.
    max_iter : int or None, default=None
        A limit on Newton steps and passes over the rows together. None lets the solver
        choose.
    fit_intercept : bool, default=True
        Learn an intercept. False holds it at zero.
    class_weight : "balanced", dict, list of dicts or None, default=None
        Multiplies each row's weight by that of its class. "balanced" gives all classes the same
        total. Multilabel data takes "balanced", or one `{0: weight, 1: weight}` for each label.
    positive : bool, default=False
        Allow no negative weight. The intercept may still be one.
    solver : str, default="auto"
        One of scikit-learn's. It makes no difference: the solver is chosen from the data.
    copy_X : bool, default=True
        It makes no difference: `X` is never written to.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the order in which the solver for `positive` visits the features. None is a fixed
        order too.
    prune : float, default=0.0
        Drop the weights that are smaller than this in size, and keep `coef_` as a CSR matrix. For
        tf-idf, 0.01 costs next to no accuracy. The objective and the gap are those of what is kept.
    verbose : bool or int, default=0
        Show a progress bar, if true or above 0.
    n_jobs : int or None, default=None
        CPU threads. None is every core allowed, up to `OMP_NUM_THREADS`; -1 ignores that cap.
    device : "auto", "cpu", "cuda" or "cuda:N", default="auto"
        Where to train. "auto" takes a GPU if `X` is on one, or if the job is large and one works.

    Attributes
    ----------
    coef_ : ndarray or CSR matrix of shape (n_outputs, n_features)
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
    solver_ : str
        The solver that finished, such as "newton" or "dual_cd".
    n_iter_ : ndarray of shape (1,)
        The Newton steps and passes over the rows that the fit took.
    objective_ : float
        The objective at the fitted weights, summed over outputs that are trained independently.
    optimality_gap_ : float
        The relative duality gap, of the worst output if they are independent. It is a proven bound
        on the share of the objective that lies above the optimum. With no penalty it is NaN.

    Examples
    --------
    >>> from gpulin import RidgeClassifier
    >>> X, y = [[0, 2], [1, 3], [2, 0], [3, 1]], ["neg", "neg", "pos", "pos"]
    >>> RidgeClassifier().fit(X, y).predict([[0, 3], [3, 0]]).tolist()
    ['neg', 'pos']
    """

    _rules: ClassVar[dict[str, rules.Rule]] = _RULES
    _n_iter_is_array = True
    _objective, _likelihood = _ridge_objective, likelihood

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        tol: float = 1e-4,
        max_iter: int | None = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        positive: bool = False,
        solver: str = "auto",
        copy_X: bool = True,
        random_state: Any = None,
        prune: float = 0.0,
        verbose: int = 0,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        rules.store_arguments(locals())
