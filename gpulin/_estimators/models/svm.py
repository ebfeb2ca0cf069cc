"""The linear support vector machine."""

from typing import Any, ClassVar

from gpulin import _validation as rules
from gpulin._estimators.core.base import LinearClassifier
from gpulin._estimators.core.certified import CertifiedModel
from gpulin._estimators.core.labels import Labels
from gpulin._estimators.core.objective import Objective
from gpulin._losses.crammer_singer import CrammerSinger
from gpulin._losses.hinge import Hinge, SquaredHinge

_LOSSES = {"hinge": Hinge(), "squared_hinge": SquaredHinge()}


class LinearSVC(CertifiedModel, LinearClassifier):
    """A linear support vector machine, trained to a certified duality gap.

    It minimises `penalty(w) + C * sum(weight * loss)`. Several classes are trained one against the
    rest. The penalty covers the intercept too, unless columns lie far from zero.

    Parameters
    ----------
    penalty : "l2" or "l1", default="l2"
        "l2" is `|w|**2 / 2`. "l1" is `sum(|w|)`, which sets weights to exactly zero, and needs the
        squared hinge.
    loss : "squared_hinge" or "hinge", default="squared_hinge"
        The hinge is `max(0, 1 - y * score)` for `y` of -1 or +1, and the squared hinge its square.
    C : float, default=1.0
        The weight of the loss, above 0. A smaller value regularises more.
    tol : float, default=1e-4
        The relative duality gap at which to stop. 0 means 1e-12.
    max_iter : int or None, default=None
        A limit on Newton steps and passes over the rows together. None lets the solver
        choose.
    fit_intercept : bool, default=True
        Learn an intercept. False holds it at zero.
    intercept_scaling : "auto" or float, default="auto"
        The intercept is penalised as the weight of a constant feature of this value, so a larger
        one penalises it less, and infinity not at all. "auto" is 1, or infinity if columns
        lie far from zero.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the order in which the solvers for large sparse input visit the rows. None is
        a fixed order too.
    class_weight : "balanced", dict, list of dicts or None, default=None
        Multiplies each row's weight by that of its class. "balanced" gives all classes the same
        total. Multilabel data takes "balanced", or one `{0: weight, 1: weight}` for each label.
    warm_start : bool, default=False
        Have `fit` start from the fitted model, whose features and classes must be the same.
    dual : "auto" or bool, default="auto"
        It makes no difference: the solver is chosen from the data.
    multi_class : "ovr" or "crammer_singer", default="ovr"
        "crammer_singer" trains all classes together, on the largest hinge of a row's class against
        any other. It takes the place of `loss` and `penalty`, and its penalty is "l2".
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
    n_iter_ : int
        The Newton steps and passes over the rows that the fit took.
    objective_ : float
        The objective at the fitted weights, summed over outputs that are trained independently.
    optimality_gap_ : float
        The relative duality gap, of the worst output if they are independent. It is a proven bound
        on the share of the objective that lies above the optimum.

    Examples
    --------
    >>> from gpulin import LinearSVC
    >>> X, y = [[0, 2], [1, 3], [2, 0], [3, 1]], ["neg", "neg", "pos", "pos"]
    >>> model = LinearSVC(C=0.5).fit(X, y)
    >>> model.predict([[0, 3], [3, 0]]).tolist()
    ['neg', 'pos']
    >>> model.optimality_gap_ <= model.tol
    True
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {
        **CertifiedModel._rules,
        "penalty": rules.one_of("l2", "l1"),
        "loss": rules.one_of(*_LOSSES),
        "multi_class": rules.one_of("ovr", "crammer_singer"),
    }
    multi_class = "ovr"
    penalty: str
    loss: str

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        C: float = 1.0,
        tol: float = 1e-4,
        max_iter: int | None = None,
        fit_intercept: bool = True,
        intercept_scaling: float | str = "auto",
        random_state: Any = None,
        class_weight: Any = None,
        warm_start: bool = False,
        dual: str | bool = "auto",
        multi_class: str = "ovr",
        prune: float = 0.0,
        verbose: int = 0,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        rules.store_arguments(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self.multi_class != "crammer_singer"
        return tags

    def _objective(self, labels: Labels) -> Objective:
        common = {"C": self._strength(), "intercept_scaling": self.intercept_scaling}
        if self.multi_class == "ovr":
            if self.penalty == "l1" and self.loss == "hinge":
                raise ValueError('penalty="l1" needs loss="squared_hinge".')
            return Objective(_LOSSES[self.loss], l1_ratio=float(self.penalty == "l1"), **common)
        if labels.multilabel:
            raise ValueError('multi_class="crammer_singer" needs one class a row. Use "ovr".')
        if labels.outputs > 1:
            return Objective(CrammerSinger(), **common)
        # Two classes have one output, whose weights they share as `w / 2` and `-w / 2`.
        return Objective(Hinge(), l2_factor=0.5, **common)
