"""The perceptron."""

from typing import Any, ClassVar

from gpulin import _validation as rules
from gpulin._arrays import Array, Ops
from gpulin._estimators.online.base import OnlineClassifier
from gpulin._losses.perceptron import PerceptronLoss
from gpulin._solvers import Schedule, Tolerance, UpdateRule


class _WithMargin(PerceptronLoss):
    """It also learns from rows whose margin is up to `epsilon`, which the solver sets."""

    def __init__(self) -> None:
        self.epsilon = 0.0

    def derivative(self, ops: Ops, scores: Array, targets: Array) -> Array:
        return -targets * (targets * scores <= self.epsilon)


class Perceptron(OnlineClassifier):
    """The perceptron: for each row with `y * score <= 0`, add `eta0 * y * x` to the weights.

    With `batch_size=1` and no averaging this is Rosenblatt's rule. A larger batch also counts rows
    that are right by only a small margin, and scales its summed update to the data as
    `SGDClassifier` does. Several classes are trained one against the rest. Training ends on an
    epoch without a mistake, or when the rate of mistakes reaches a plateau.

    Parameters
    ----------
    penalty : "l2", "l1", "elasticnet" or None, default=None
        Shrinks the weights between updates, by their squares, their sizes or a blend.
    alpha : float, default=1e-4
        The weight of that penalty, from 0 up.
    l1_ratio : float, default=0.15
        The share of L1 in "elasticnet".
    eta0 : float, default=1.0
        The step size, above 0.
    batch_size : int or "auto", default="auto"
        Rows in a step. "auto" grows with the rows, from 12 to 250 steps an epoch.
    average : bool or int, default=False
        Make the model the mean of the weights over all steps. A number starts the mean after that
        many rows.
    shuffle : bool, default=True
        Shuffle the rows into batches once, and the batches before each epoch.
    max_iter : int or None, default=None
        A limit on the epochs of `fit`. None means 1,000.
    tol : float or None, default=0.05
        The least fall in an output's rate of mistakes that counts as a gain, as a share of the
        first epoch's rate. With None, no plateau of that rate stops training.
    early_stopping : bool, default=False
        Measure gains by the error rate on held-out rows, and keep the best epoch. `tol=None` then
        counts any gain.
    validation_fraction : float, default=0.1
        The share that `early_stopping` holds out: of each class or, for multilabel data, of all the
        rows.
    n_iter_no_change : int, default=5
        Stop after this many epochs in a row without a gain.
    fit_intercept : bool, default=True
        Learn an intercept. False holds it at zero.
    random_state : int, RandomState, Generator or None, default=0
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
    >>> from gpulin import Perceptron
    >>> X, y = [[0, 2], [1, 3], [2, 0], [3, 1]], ["neg", "neg", "pos", "pos"]
    >>> model = Perceptron(batch_size=1, shuffle=False).fit(X, y)
    >>> model.coef_.tolist(), model.score(X, y)
    ([[2.0, -2.0]], 1.0)
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {**OnlineClassifier._rules, "eta0": rules.POSITIVE}

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 1e-4,
        l1_ratio: float = 0.15,
        eta0: float = 1.0,
        batch_size: int | str = "auto",
        average: bool | int = False,
        shuffle: bool = True,
        max_iter: int | None = None,
        tol: float | None = 0.05,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        fit_intercept: bool = True,
        random_state: Any = 0,
        class_weight: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        rules.store_arguments(locals())

    def _update_rule(self) -> UpdateRule:
        step, bias = float(self.eta0), float(self.fit_intercept)
        objective = (PerceptronLoss(), *self._penalty_and_alpha())
        if self.batch_size == 1:
            return UpdateRule(*objective, Schedule(step), bias)
        return UpdateRule(*objective, None, bias, _WithMargin(), step)

    def _tolerances(self, tol: float) -> tuple[Tolerance, Tolerance]:
        return Tolerance(of_first=tol), Tolerance(of_first=tol)
