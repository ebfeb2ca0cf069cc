"""Logistic regression."""

from typing import Any, ClassVar

import numpy as np

from gpulin import _validation as rules
from gpulin._estimators.core.certified import CertifiedModel
from gpulin._estimators.core.labels import Labels
from gpulin._estimators.core.likelihood import likelihood
from gpulin._estimators.core.objective import Objective
from gpulin._estimators.core.probabilities import Probabilistic, log_loss_for
from gpulin._losses import Loss

_SOLVERS: tuple[str, ...] = ("auto", "lbfgs", "liblinear", "sag", "saga")
_SOLVERS += ("newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky")
_RATIOS = {"l2": 0.0, "l1": 1.0}


class LogisticRegression(CertifiedModel, Probabilistic):
    """Logistic regression, trained to a certified duality gap.

    It minimises `penalty(w) + C * sum(weight * log_loss)`. Several classes share one softmax;
    multilabel data gets one binary model for each label. By default the intercept is not
    penalised.

    Parameters
    ----------
    penalty : "auto", "l2", "l1", "elasticnet" or None, default="auto"
        "auto" and "elasticnet" go by `l1_ratio`, and the others override it. None is no penalty.
    C : float, default=1.0
        The weight of the loss, above 0. A smaller value regularises more, and infinity is no
        penalty.
    l1_ratio : float, default=0.0
        From 0 to 1. The penalty is `l1_ratio * sum(|w|) + (1 - l1_ratio) * |w|**2 / 2`, whose first
        term sets weights to exactly zero.
    tol : float, default=1e-4
        The relative duality gap at which to stop. 0 means 1e-12.
    max_iter : int or None, default=None
        A limit on Newton steps and passes over the rows together. None lets the solver
        choose.
    fit_intercept : bool, default=True
        Learn an intercept. False holds it at zero.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the order in which the solvers for large sparse input visit the rows. None is
        a fixed order too.
    class_weight : "balanced", dict, list of dicts or None, default=None
        Multiplies each row's weight by that of its class. "balanced" gives all classes the same
        total. Multilabel data takes "balanced", or one `{0: weight, 1: weight}` for each label.
    warm_start : bool, default=False
        Have `fit` start from the fitted model, whose features and classes must be the same.
    solver : str, default="lbfgs"
        One of scikit-learn's. Only "liblinear" makes a difference: it penalises the intercept, and
        trains several classes one against the rest.
    intercept_scaling : "auto" or float, default="auto"
        Under "liblinear", the intercept is penalised as the weight of a constant feature of this
        value. "auto" is 1, or infinity, which is no penalty, if columns lie far from zero.
    multi_class : "auto", "ovr" or "multinomial", default="auto"
        "ovr" trains each class against the rest. "multinomial" is a softmax even for two classes,
        which halves the L2 penalty.
    dual : bool, default=False
        It makes no difference: the solver is chosen from the data.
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
    n_iter_ : ndarray of shape (1,)
        The Newton steps and passes over the rows that the fit took.
    objective_ : float
        The objective at the fitted weights, summed over outputs that are trained independently.
    optimality_gap_ : float
        The relative duality gap, of the worst output if they are independent. It is a proven bound
        on the share of the objective that lies above the optimum. With no penalty it is NaN.

    Examples
    --------
    >>> from gpulin import LogisticRegression
    >>> X, y = [[0, 2], [1, 3], [2, 0], [3, 1]], ["neg", "neg", "pos", "pos"]
    >>> model = LogisticRegression().fit(X, y)
    >>> model.predict_proba([[3, 0]]).astype(float).round(1).tolist()
    [[0.1, 0.9]]
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {
        **CertifiedModel._rules,
        "C": rules.POSITIVE | rules.INFINITY,
        "l1_ratio": rules.SHARE | rules.NONE,
        "penalty": rules.one_of("auto", "l2", "l1", "elasticnet", aliases=("deprecated", "none"))
        | rules.NONE,
        "solver": rules.one_of(*_SOLVERS),
        "multi_class": rules.one_of("auto", "ovr", "multinomial", aliases=("deprecated", "warn")),
    }
    _n_iter_is_array = True
    _likelihood = likelihood
    l1_ratio: float | None
    penalty: str | None
    solver: str
    multi_class: str

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        tol: float = 1e-4,
        max_iter: int | None = None,
        fit_intercept: bool = True,
        random_state: Any = None,
        class_weight: Any = None,
        warm_start: bool = False,
        solver: str = "lbfgs",
        intercept_scaling: float | str = "auto",
        multi_class: str = "auto",
        dual: bool = False,
        prune: float = 0.0,
        verbose: int = 0,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        rules.store_arguments(locals())

    def _check_arguments(self) -> None:
        super()._check_arguments()
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError('penalty="elasticnet" needs an l1_ratio, from 0 to 1.')
        if self.l1_ratio and self.l1_ratio != self._ratio(self.l1_ratio):
            rules.warn(f"penalty={self.penalty!r} overrides l1_ratio={self.l1_ratio}. Pass one.")

    def _ratio(self, given: float | None) -> float:
        return _RATIOS.get(str(self.penalty), float(given or 0))

    def _l1_ratio(self) -> float:
        return self._ratio(self.l1_ratio)

    def _strength(self) -> float:
        return np.inf if self.penalty in (None, "none") else float(self.C)

    @property
    def _is_one_vs_rest(self) -> bool:
        by_default = self.solver == "liblinear" and self.multi_class != "multinomial"
        return self.multi_class == "ovr" or by_default

    def _objective(self, labels: Labels) -> Objective:
        # Under softmax, two classes share one output's weights as `w / 2` and `-w / 2`.
        is_shared = self.multi_class == "multinomial" and labels.outputs == 1
        return Objective(
            log_loss_for(labels.outputs, labels.multilabel or self._is_one_vs_rest),
            C=self._strength(),
            l1_ratio=self._l1_ratio(),
            l2_factor=0.5 if is_shared else 1.0,
            intercept_scaling=self.intercept_scaling if self.solver == "liblinear" else np.inf,
        )

    def _probability_loss(self, outputs: int) -> Loss:
        return log_loss_for(outputs, self._multilabel or self._is_one_vs_rest)
