"""Logistic regression that chooses its own C, and its own `l1_ratio`."""

from typing import Any, ClassVar

import numpy as np

from gpulin import _validation as rules
from gpulin._arrays.unused import widened
from gpulin._estimators.core.fit import Fit
from gpulin._estimators.models.logistic import LogisticRegression
from gpulin._estimators.selection.search import DEFAULT_GRID, Search
from gpulin._estimators.selection.trials import Trials
from gpulin._solvers import Solution, Status

_RATIOS = rules.Rule(
    "a list of numbers from 0 to 1",
    lambda x: np.ndim(x) == 1 and len(x) > 0 and all(map(rules.SHARE.accepts, x)),
)


class LogisticRegressionCV(Search, LogisticRegression):
    """`LogisticRegression`, with C chosen by cross-validation.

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
    l1_ratio : float, default=0.0
        From 0 to 1. The penalty is `l1_ratio * sum(|w|) + (1 - l1_ratio) * |w|**2 / 2`, whose first
        term sets weights to exactly zero.
    l1_ratios : sequence of floats, or None, default=None
        Values of `l1_ratio` to try, each with every C.
    penalty : "auto", "l2", "l1" or "elasticnet", default="auto"
        "auto" and "elasticnet" go by the ratios, and the others override them.
    refit : bool, default=True
        False averages each fold's own best weights, C and ratio, and so has no certificate.
    use_legacy_attributes : bool or None, default=None
        True or False adds `coefs_paths_`, every fold's weights at every value. That, `scores_`,
        `C_` and `l1_ratio_` then have the form that scikit-learn gives them for the same choice.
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
    C_ : float
        The value with the best mean validation score. The strongest penalty wins a tie.
    Cs_ : ndarray of shape (n_values,)
        The values that were tried, in the order given.
    l1_ratio_ : float
        The best ratio. The next two tables are for that one.
    l1_ratios_ : ndarray of shape (n_ratios,)
        The ratios that were tried.
    scores_ : dict
        For each output's class, the same validation scores: (n_folds, n_values), with a last axis
        for `l1_ratios` if those were given.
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
    n_iter_ : ndarray of shape (1,)
        The Newton steps and passes over the rows that the fit took.
    objective_ : float
        The objective at the fitted weights, summed over outputs that are trained independently.
    optimality_gap_ : float
        The relative duality gap, of the worst output if they are independent. It is a proven bound
        on the share of the objective that lies above the optimum.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpulin import LogisticRegressionCV
    >>> search = LogisticRegressionCV([0.001, 1], scoring="neg_log_loss")
    >>> search.fit(*load_iris(return_X_y=True)).C_
    1.0
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {
        **LogisticRegression._rules,
        "penalty": rules.one_of("auto", "l2", "l1", "elasticnet", aliases=("deprecated",)),
        "l1_ratios": _RATIOS | rules.NONE | rules.one_of("warn"),
        "refit": rules.FLAG,
        "use_legacy_attributes": rules.FLAG | rules.NONE | rules.one_of("warn"),
    }
    l1_ratios: Any
    refit: bool
    use_legacy_attributes: Any
    C_: Any
    Cs_: np.ndarray
    l1_ratio_: Any

    def __init__(
        self,
        Cs: Any = DEFAULT_GRID,
        *,
        cv: Any = 5,
        scoring: Any = None,
        pos_label: Any = None,
        l1_ratio: float = 0.0,
        l1_ratios: Any = None,
        penalty: str = "auto",
        refit: bool = True,
        use_legacy_attributes: bool | None = None,
        tol: float = 1e-4,
        max_iter: int | None = None,
        fit_intercept: bool = True,
        random_state: Any = None,
        class_weight: Any = None,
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

    def _forms(self, fit: Fit) -> tuple[list[float], bool]:
        given = [self.l1_ratio] if np.ndim(self.l1_ratios) == 0 else self.l1_ratios
        self.l1_ratios_ = np.array(list(dict.fromkeys(map(self._ratio, given))))
        return self.l1_ratios_.tolist(), self._has_sklearn_attributes or not self.refit

    def _l1_ratio(self) -> float:
        return float(np.ravel(getattr(self, "l1_ratio_", super()._l1_ratio()))[0])

    def _strength(self) -> float:
        return float(np.ravel(super()._strength())[0])

    @property
    def _has_sklearn_attributes(self) -> bool:
        return rules.FLAG.accepts(self.use_legacy_attributes)

    def _finish(self, fit: Fit, trials: Trials) -> None:
        scores = trials.scores[1]
        best = int(scores[trials.usable].sum(axis=0).max(axis=1).argmax())
        self.l1_ratio_ = float(self.l1_ratios_[best])
        self._choose(trials, best)
        if self.refit:
            fit.train(fit.objective._replace(C=self.C_, l1_ratio=self.l1_ratio_))
        else:
            self._average(fit, trials)
        self.scores_ = self._as_sklearn(scores)
        if self._has_sklearn_attributes:
            # (folds, ratios, values, outputs, features and the intercept)
            paths = np.array([trials.weights[x].T for x in np.ndindex(scores.shape)])
            paths = paths.reshape(*scores.shape, *paths.shape[1:])
            paths[..., -1] *= fit.objective.bias
            if fit.centres is not None:
                paths[..., -1] -= paths[..., :-1] @ fit.centres
            self.coefs_paths_ = self._as_sklearn(paths if self.fit_intercept else paths[..., :-1])
        if self._has_sklearn_attributes and self.use_legacy_attributes:
            outputs = fit.data.targets.outputs
            self.C_, self.l1_ratio_ = np.full(outputs, self.C_), np.full(outputs, self.l1_ratio_)

    def _average(self, fit: Fit, trials: Trials) -> None:
        """Each fold's own best model."""
        scores, grid = np.where(np.isfinite(trials.scores[1]), trials.scores[1], -np.inf), self.Cs_
        ratios, values = np.divmod(scores.reshape(len(scores), -1).argmax(axis=1), len(grid))
        chosen = [trials.weights[x, ratios[x], values[x]] for x in range(len(scores))]
        self.C_, self.l1_ratio_ = float(grid[values].mean()), float(self.l1_ratios_[ratios].mean())
        unknown, weights = np.array([np.nan]), np.mean(chosen, axis=0)
        fit.store(weights)
        fit.record(Solution(weights, unknown, unknown, 0, Status.CONVERGED))

    def _as_sklearn(self, table: np.ndarray) -> Any:
        """From (folds, ratios, values), and for weights two more axes."""
        if self._has_sklearn_attributes and not self.use_legacy_attributes:
            return table
        has_axis = np.ndim(self.l1_ratios) > 0
        table = np.swapaxes(table, 1, 2) if has_axis else table[:, 0]
        classes = self.classes_[-len(self.intercept_) :].tolist()
        has_outputs = table.ndim > 2 + has_axis
        return {x: table[..., i, :] if has_outputs else table for i, x in enumerate(classes)}

    def _widen(self, used: np.ndarray, width: int) -> None:
        super()._widen(used, width)
        places = np.append(used, width) if self.fit_intercept else used

        def wide(table: np.ndarray) -> np.ndarray:
            return widened(table.T, places, width + bool(self.fit_intercept)).T

        if (paths := getattr(self, "coefs_paths_", None)) is not None:
            is_dict = isinstance(paths, dict)
            self.coefs_paths_ = {x: wide(paths[x]) for x in paths} if is_dict else wide(paths)
