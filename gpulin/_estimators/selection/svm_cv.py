"""The support vector machine that chooses its own C."""

from typing import Any

from gpulin import _validation as rules
from gpulin._estimators.models.svm import LinearSVC
from gpulin._estimators.selection.search import DEFAULT_GRID, Search


class LinearSVCCV(Search, LinearSVC):
    """`LinearSVC`, with C chosen by cross-validation.

    Every value is scored on every fold, and the best is then trained on all the rows. The weights,
    and the attributes that describe a fit, are that last model's.

    Parameters
    ----------
    Cs : sequence of floats, or int, default=(0.01, 0.1, 1.0, 10.0, 100.0)
        The values of C to try. An int means that many, on a log scale from 1e-4 to 1e4. The
        default goes on by powers of ten, as far as 1e-6 or 1e6, while the best is at an end.
    cv : int, float, splitter, list of folds, or tuple (X, y), default=5
        A number of unshuffled folds, or a share of the rows to hold out once, both stratified if a
        row has one class. Or a scikit-learn splitter, a list of `(train, held_out)` row numbers, or
        a development set.
    scoring : str, callable or None, default=None
        One of scikit-learn's names, or `scorer(model, X, y)`. Higher is better. None is accuracy.
    pos_label : label or None, default=None
        Of two classes, the one that "precision", "recall", "f1" and "average_precision" judge. None
        is the rarer one, or 1 of 0 and 1, of -1 and 1, or of booleans.
    penalty : "l2" or "l1", default="l2"
        "l2" is `|w|**2 / 2`. "l1" is `sum(|w|)`, which sets weights to exactly zero, and needs the
        squared hinge.
    loss : "squared_hinge" or "hinge", default="squared_hinge"
        The hinge is `max(0, 1 - y * score)` for `y` of -1 or +1, and the squared hinge its square.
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
    C_ : float
        The value with the best mean validation score. The strongest penalty wins a tie.
    Cs_ : ndarray of shape (n_values,)
        The values that were tried, in the order given.
    train_scores_ : ndarray of shape (n_folds, n_values)
        Each fold's score on its own training rows, at each value.
    validation_scores_ : ndarray of shape (n_folds, n_values)
        Each fold's score on its held-out rows, at each value.
    best_score_ : float
        The mean validation score at the chosen value.
    coef_ : ndarray or CSR matrix of shape (n_outputs, n_features)
        The weights. Two classes have one output, for `classes_[1]`; otherwise each class or label
        has its own.
    intercept_ : ndarray of shape (n_outputs,)
        What is added to each output's score.
    pos_label_ : int, str, another label or None
        The positive class of two, and otherwise None.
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
    >>> from sklearn.datasets import load_iris
    >>> from gpulin import LinearSVCCV
    >>> search = LinearSVCCV([0.001, 1], cv=3).fit(*load_iris(return_X_y=True))
    >>> search.C_, search.validation_scores_.shape
    (1.0, (3, 2))
    """

    def __init__(
        self,
        Cs: Any = DEFAULT_GRID,
        *,
        cv: Any = 5,
        scoring: Any = None,
        pos_label: Any = None,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        tol: float = 1e-4,
        max_iter: int | None = None,
        fit_intercept: bool = True,
        intercept_scaling: float | str = "auto",
        random_state: Any = None,
        class_weight: Any = None,
        dual: str | bool = "auto",
        multi_class: str = "ovr",
        prune: float = 0.0,
        verbose: int = 0,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        rules.store_arguments(locals())
