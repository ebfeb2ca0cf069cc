"""Stochastic gradient descent."""

from typing import Any, ClassVar

from sklearn.utils.metaestimators import available_if

from gpulin import _validation as rules
from gpulin._estimators.core.probabilities import Probabilistic
from gpulin._estimators.online.base import OnlineClassifier
from gpulin._estimators.online.sgd_rule import REGRESSION_LOSSES, LossTable, SGDModel, loss_rule
from gpulin._losses import Loss
from gpulin._losses.hinge import Hinge, SquaredHinge
from gpulin._losses.logistic import Logistic
from gpulin._losses.modified_huber import ModifiedHuber
from gpulin._losses.perceptron import PerceptronLoss

_LOSSES: LossTable = {
    "hinge": lambda _: Hinge(),
    "squared_hinge": lambda _: SquaredHinge(),
    "log_loss": lambda _: Logistic(),
    "modified_huber": lambda _: ModifiedHuber(),
    "perceptron": lambda _: PerceptronLoss(),
    **REGRESSION_LOSSES,
}
_WITH_PROBABILITIES = [name for name, make in _LOSSES.items() if make(0).log_probability]


class SGDClassifier(OnlineClassifier, Probabilistic, SGDModel):
    """A linear classifier trained by stochastic gradient descent, in minibatches.

    It lowers `alpha * penalty(w) + mean(weight * loss)`. Several classes are trained one against
    the rest. The intercept is not penalised.

    Parameters
    ----------
    loss : str, default="hinge"
        The loss of each row: "hinge", "squared_hinge", "log_loss" (or "log"), "modified_huber",
        "perceptron", or one of `SGDRegressor`'s on targets of -1 and +1. Only "log_loss" and
        "modified_huber" give `predict_proba` and `predict_log_proba`.
    penalty : "l2", "l1", "elasticnet" or None, default="l2"
        "l2" is `|w|**2 / 2`. "l1" is `sum(|w|)`, which sets weights to exactly zero. "elasticnet"
        blends them, and "none" is None.
    alpha : float, default=1e-4
        The weight of the penalty, from 0 up.
    l1_ratio : float or None, default=0.15
        The share of L1 in "elasticnet".
    epsilon : float, default=0.1
        The size of error at which "huber" turns linear, or that the insensitive losses ignore.
    learning_rate : str, default="optimal"
        "optimal" takes falling step sizes from the scale of each feature, and needs no tuning.
        "constant" is `eta0`, and "invscaling" is `eta0 / t**power_t` for the `t`th row. "adaptive"
        starts at `eta0`, and divides it by 5 on each plateau. "pa1" and "pa2" are the
        passive-aggressive rules, for the hinge.
    eta0 : float or None, default=None
        The step size for each row, or the aggressiveness. None means 0.01. "optimal" ignores it.
    power_t : float, default=0.5
        The exponent of "invscaling", from 0 up.
    batch_size : int or "auto", default="auto"
        Rows in a step. Under "optimal", "auto" grows with the rows, from 12 to 250 steps an epoch.
        Under another schedule it is 32, and a batch whose summed steps would overshoot is cut.
    average : bool or int, default=False
        Make the model the mean of the weights over all steps. A number starts the mean after that
        many rows.
    shuffle : bool, default=True
        Shuffle the rows into batches once, and the batches before each epoch.
    max_iter : int or None, default=None
        A limit on the epochs of `fit`. None means 1,000.
    tol : float or None, default=1e-3
        The least fall in an output's objective that counts as a gain. With None, no plateau of the
        objective stops training.
    early_stopping : bool, default=False
        Measure gains by the error rate on held-out rows, and keep the best epoch. `tol=None` then
        counts any gain.
    validation_fraction : float, default=0.1
        The share that `early_stopping` holds out: of each class or, for multilabel data, of all the
        rows.
    n_iter_no_change : int, default=3
        Stop after this many epochs in a row without a gain. Without `early_stopping`, "optimal"
        ends with an epoch in which its steps fall to zero.
    fit_intercept : bool, default=True
        Learn an intercept. False holds it at zero.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the shuffling and the choice of held-out rows. None draws on NumPy's global state.
    class_weight : "balanced", dict, list of dicts or None, default=None
        Multiplies each row's weight by that of its class. "balanced" gives all classes the same
        total. Multilabel data takes "balanced", or one `{0: weight, 1: weight}` for each label.
    warm_start : bool, default=False
        Have `fit` start from the fitted model, whose features and classes must be the same.
    verbose : bool or int, default=0
        Show a progress bar, if true or above 0.
    n_jobs : int or None, default=None
        CPU threads. None is every core allowed, up to `OMP_NUM_THREADS`; -1 ignores that cap.
    device : "auto", "cpu", "cuda" or "cuda:N", default="auto"
        Where to train. "auto" takes a GPU if `X` is on one, or if one should finish sooner.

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
    solver_ : str
        "minibatch".
    n_iter_ : int
        The epochs that the latest call ran.
    t_ : float
        One more than the rows trained on, counted again in every epoch.

    Examples
    --------
    >>> from gpulin import SGDClassifier
    >>> X, y = [[0, 2], [1, 3], [2, 0], [3, 1]], ["neg", "neg", "pos", "pos"]
    >>> model = SGDClassifier(random_state=0)
    >>> for chunk in range(10):
    ...     model = model.partial_fit(X, y, classes=["neg", "pos"])
    >>> model.predict([[0, 3], [3, 0]]).tolist()
    ['neg', 'pos']
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {**SGDModel._rules, "loss": loss_rule(_LOSSES)}
    _losses, _aggressive_loss = _LOSSES, "hinge"

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float | None = 0.15,
        epsilon: float = 0.1,
        learning_rate: str = "optimal",
        eta0: float | None = None,
        power_t: float = 0.5,
        batch_size: int | str = "auto",
        average: bool | int = False,
        shuffle: bool = True,
        max_iter: int | None = None,
        tol: float | None = 1e-3,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 3,
        fit_intercept: bool = True,
        random_state: Any = None,
        class_weight: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        rules.store_arguments(locals())

    def _probability_loss(self, outputs: int = 1) -> Loss:
        if not isinstance(self.loss, str) or self._loss_name not in _WITH_PROBABILITIES:
            raise AttributeError(
                f"Probabilities need a loss in {_WITH_PROBABILITIES}, not {self.loss!r}. For other "
                "losses, wrap the model in sklearn.calibration.CalibratedClassifierCV."
            )
        return _LOSSES[self._loss_name](0)

    predict_proba = available_if(_probability_loss)(Probabilistic.predict_proba)
    predict_log_proba = available_if(_probability_loss)(Probabilistic.predict_log_proba)
