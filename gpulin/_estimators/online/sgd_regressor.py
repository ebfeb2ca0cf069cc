"""Stochastic gradient descent for regression."""

import dataclasses
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import DataConversionWarning

from gpulin import _validation as rules
from gpulin._estimators.core.labels import COLUMN_VECTOR
from gpulin._estimators.core.regressor import LinearRegressor
from gpulin._estimators.core.targets import Targets
from gpulin._estimators.core.training_set import TrainingSet
from gpulin._estimators.online.sgd_rule import REGRESSION_LOSSES, SCHEDULES, SGDModel, loss_rule
from gpulin._solvers import MinibatchState, Task, Tolerance

_DEFAULT_POWER = 0.25
# `tol` counts in this many objectives: the variance of targets that are fitted with an R² of 0.9.
_OBJECTIVES_IN_A_UNIT = 20
# An exact fit would gain a share of its objective for ever, so this much of the first is added.
_LEAST_UNIT = 0.01


class SGDRegressor(LinearRegressor, SGDModel):
    """A linear regression trained by stochastic gradient descent, in minibatches.

    It lowers `alpha * penalty(w) + mean(weight * loss)`, for one target. The intercept is not
    penalised. With the default step sizes, neither `X` nor `y` needs scaling.

    Parameters
    ----------
    loss : str, default="squared_error"
        The loss of each row: "squared_error" (or "squared_loss"), which is halved, "huber",
        "epsilon_insensitive" or "squared_epsilon_insensitive".
    penalty : "l2", "l1", "elasticnet" or None, default="l2"
        "l2" is `|w|**2 / 2`. "l1" is `sum(|w|)`, which sets weights to exactly zero. "elasticnet"
        blends them, and "none" is None.
    alpha : float, default=1e-4
        The weight of the penalty, from 0 up.
    l1_ratio : float or None, default=0.15
        The share of L1 in "elasticnet".
    epsilon : float, default=0.1
        The size of error at which "huber" turns linear, or that the insensitive losses ignore. It
        is in the units of `y`.
    learning_rate : str, default="auto"
        "auto" is "invscaling" if `eta0` or `power_t` is changed, and otherwise "optimal", which
        takes falling step sizes from the data. "constant" is `eta0`, and "invscaling" is
        `eta0 / t**power_t` for the `t`th row. "adaptive" starts at `eta0`, and divides it by 5 on
        each plateau. "pa1" and "pa2" are the passive-aggressive rules, for "epsilon_insensitive".
    eta0 : float or None, default=None
        The step size for each row, or the aggressiveness. None means 0.01. "optimal" ignores it.
    power_t : float, default=0.25
        The exponent of "invscaling", from 0 up.
    batch_size : int or "auto", default="auto"
        Rows in a step. Under "optimal", "auto" grows with the rows, from 12 to 250 steps an epoch.
        Under another schedule it is 32, and a batch whose summed steps would overshoot is cut.
    average : bool or int, default=False
        Make the model the mean of the weights over all steps. A number starts the mean after that
        many rows.
    shuffle : bool, default=True
        Shuffle the rows into batches once, and the batches before each epoch.
    max_iter : int or None, default=1000
        A limit on the epochs of `fit`. None means 1,000.
    tol : float or None, default=1e-3
        The least fall in the objective that counts as a gain. Under "optimal" its unit is 20 times
        the objective, so that the default means 2%. With None, no plateau of it stops training.
    early_stopping : bool, default=False
        Measure gains by R² on held-out rows, and keep the best epoch. `tol=None` then counts any
        gain.
    validation_fraction : float, default=0.1
        The share of the rows that `early_stopping` holds out.
    n_iter_no_change : int, default=5
        Stop after this many epochs in a row without a gain. Without `early_stopping`, "optimal"
        ends with an epoch in which its steps fall to zero.
    fit_intercept : bool, default=True
        Learn an intercept. False holds it at zero.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the shuffling and the choice of held-out rows. None draws on NumPy's global state.
    warm_start : bool, default=False
        Have `fit` start from the fitted model, whose features must be the same.
    verbose : bool or int, default=0
        Show a progress bar, if true or above 0.
    n_jobs : int or None, default=None
        CPU threads. None is every core allowed, up to `OMP_NUM_THREADS`; -1 ignores that cap.
    device : "auto", "cpu", "cuda" or "cuda:N", default="auto"
        Where to train. "auto" takes a GPU if `X` is on one, or if one should finish sooner.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weights.
    intercept_ : ndarray of shape (1,)
        What is added to each prediction.
    n_features_in_ : int
        The number of features seen in training.
    feature_names_in_ : ndarray of shape (n_features,)
        The features' names. It exists only if `X` was a data frame whose column names are strings.
    device_ : str
        Where training ran, such as "cpu" or "cuda:0".
    solver_ : str
        "minibatch".
    n_iter_ : int
        The epochs that the latest call ran.
    t_ : float
        One more than the rows trained on, counted again in every epoch.

    Examples
    --------
    >>> from gpulin import SGDRegressor
    >>> years, prices = [[year] for year in range(1980, 2020)], range(100_000, 300_000, 5000)
    >>> model = SGDRegressor(random_state=0).fit(years, prices)
    >>> model.predict([[2020]]).round(-3).tolist()
    [300000.0]
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {
        **SGDModel._rules,
        "loss": loss_rule(REGRESSION_LOSSES),
        "learning_rate": rules.one_of("auto", *SCHEDULES),
    }
    _losses, _aggressive_loss = REGRESSION_LOSSES, "epsilon_insensitive"
    _intercept_is_array = True
    _remedy = "Lower the weights or a given eta0, or rescale X and y"

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float | None = 0.15,
        epsilon: float = 0.1,
        learning_rate: str = "auto",
        eta0: float | None = None,
        power_t: float = _DEFAULT_POWER,
        batch_size: int | str = "auto",
        average: bool | int = False,
        shuffle: bool = True,
        max_iter: int | None = 1000,
        tol: float | None = 1e-3,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        fit_intercept: bool = True,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        rules.store_arguments(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows, going on from the current model."""
        return self._fit_more(X, y, sample_weight)

    @property
    def _schedule_name(self) -> str:
        if self.learning_rate != "auto":
            return self.learning_rate
        return "optimal" if self.eta0 is None and self.power_t == _DEFAULT_POWER else "invscaling"

    def _task(self, targets: Targets) -> Task:
        return "numbers"

    def _tolerances(self, tol: float) -> tuple[Tolerance, Tolerance]:
        if self._schedule_name != "optimal":
            return super()._tolerances(tol)
        shares = {"of_first": _LEAST_UNIT * tol, "of_record": _OBJECTIVES_IN_A_UNIT * tol}
        return Tolerance(**shares), Tolerance(tol)

    def _unit(self, spread: float) -> float:
        return 1.0  # those of `eta0`, `epsilon` and `alpha`, and the same for every chunk

    def _in_units(self, targets: Targets) -> Targets:
        if targets.outputs > 1:
            raise ValueError(
                f"SGDRegressor takes one target, but y has {targets.outputs} columns. Use Ridge, "
                "or sklearn.multioutput.MultiOutputRegressor."
            )
        if targets.values.ndim == 2:
            rules.warn(COLUMN_VECTOR, DataConversionWarning)
        return super()._in_units(targets)

    def _read_more(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        features = self._read(X, reset=not hasattr(self, "coef_"))
        return TrainingSet.of(features, self._read_targets(y, features.shape[0]), sample_weight)

    def _starting_weights(self, data: TrainingSet, bias: float) -> np.ndarray:
        """Zero is the median target here. A schedule starts from an intercept of 0."""
        weights = super()._starting_weights(data, bias)
        if self._schedule_name != "optimal" and not (self.warm_start and hasattr(self, "coef_")):
            weights[-1] = -data.targets.offsets
        return weights

    def _resumed_state(self, bias: float, targets: Targets) -> MinibatchState:
        state, model = super()._resumed_state(bias, targets), self._weights_in_units(bias, targets)
        if state.average is None:
            return dataclasses.replace(state, weights=model)
        latest = _shifted(state.weights, -targets.offsets)
        return dataclasses.replace(state, weights=latest, average=model)

    def _keep(self, state: MinibatchState, bias: float, targets: Targets) -> None:
        super()._keep(state, bias, targets)
        if self._unaveraged_weights is not None:  # the next chunk has another median
            self._unaveraged_weights = _shifted(self._unaveraged_weights, targets.offsets)


def _shifted(weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    shifted = weights.astype(np.float64)
    shifted[-1] += offsets
    return shifted
