"""Linear support vector regression."""

from typing import Any, ClassVar

import numpy as np

from gpulin import _validation as rules
from gpulin._estimators.core.certified import CertifiedModel
from gpulin._estimators.core.objective import Objective
from gpulin._estimators.core.offsets import are_far_targets
from gpulin._estimators.core.regressor import LinearRegressor, nearest_unit
from gpulin._estimators.core.targets import Targets
from gpulin._losses.epsilon_insensitive import EpsilonInsensitive, SquaredEpsilonInsensitive

_LOSSES = {
    "epsilon_insensitive": EpsilonInsensitive,
    "squared_epsilon_insensitive": SquaredEpsilonInsensitive,
}
# Solvers expect residuals of about 1, and the largest target is several times a typical one.
_TYPICAL_SHARE = 0.25


class LinearSVR(LinearRegressor, CertifiedModel):
    """Linear support vector regression, trained to a certified duality gap.

    It minimises `|w|**2 / 2 + C * sum(weight * loss)`. Each column of `y` is a problem of its own.
    The penalty covers the intercept too, unless columns or targets lie far from zero.

    Parameters
    ----------
    epsilon : float, default=0.0
        Errors up to this size, in the units of `y`, cost nothing.
    C : float, default=1.0
        The weight of the loss, above 0. A smaller value regularises more.
    loss : "epsilon_insensitive" or "squared_epsilon_insensitive", default="epsilon_insensitive"
        The first is `max(0, |y - prediction| - epsilon)`, and the second its square.
    tol : float, default=1e-4
        The relative duality gap at which to stop. 0 means 1e-12.
    max_iter : int or None, default=None
        A limit on Newton steps and passes over the rows together. None lets the solver
        choose.
    fit_intercept : bool, default=True
        Learn an intercept. False holds it at zero.
    intercept_scaling : "auto" or float, default="auto"
        The intercept is penalised as the weight of a constant feature of this value, so a larger
        one penalises it less, and infinity not at all. "auto" is 1, or infinity if columns or
        targets lie far from zero.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the order in which the solvers for large sparse input visit the rows. None is
        a fixed order too.
    warm_start : bool, default=False
        Have `fit` start from the fitted model, whose features and targets must be the same.
    dual : "auto" or bool, default="auto"
        It makes no difference: the solver is chosen from the data.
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
    intercept_ : ndarray of shape (n_targets,)
        What is added to each prediction.
    intercept_scaling_ : float
        The value that the fit used. Infinity means that the intercept was not penalised.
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
        on the share of the objective that lies above the optimum.

    Examples
    --------
    >>> from gpulin import LinearSVR
    >>> model = LinearSVR(C=10).fit([[0], [1], [2], [3], [4]], [1, 3, 50, 7, 9])
    >>> model.predict([[5]]).round(1).tolist()  # the outlier has no say
    [11.0]
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {
        **CertifiedModel._rules,
        "epsilon": rules.NON_NEGATIVE,
        "loss": rules.one_of(*_LOSSES),
    }
    _intercept_is_array = True
    epsilon: float
    loss: str

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        tol: float = 1e-4,
        max_iter: int | None = None,
        fit_intercept: bool = True,
        intercept_scaling: float | str = "auto",
        random_state: Any = None,
        warm_start: bool = False,
        dual: str | bool = "auto",
        verbose: int = 0,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        rules.store_arguments(locals())

    def _unit(self, spread: float) -> float:
        return nearest_unit(_TYPICAL_SHARE * spread, float(self.epsilon) or 1.0)

    def _centres(self, targets: Targets) -> bool:
        scaling = self.intercept_scaling
        is_free = are_far_targets(targets, self.C) if scaling == "auto" else scaling == np.inf
        return bool(self.fit_intercept and is_free)

    def _objective(self, targets: Targets) -> Objective:
        loss = _LOSSES[self.loss](float(self.epsilon) / targets.scale)
        return Objective(loss, C=self._strength(), intercept_scaling=self.intercept_scaling)
