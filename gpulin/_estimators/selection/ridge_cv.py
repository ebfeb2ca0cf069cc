"""The ridge models that choose their own alpha, by folds or by leaving out one row at a time."""

from typing import Any, ClassVar

import numpy as np
from sklearn import linear_model
from sklearn.base import is_classifier

from gpulin import _validation as rules
from gpulin._arrays import CsrParts, read_features, to_csr, to_numpy
from gpulin._estimators.core.training_set import TrainingSet
from gpulin._estimators.models.ridge import Ridge, RidgeClassifier
from gpulin._estimators.selection.search import DEFAULT_GRID, Given, Search
from gpulin._solvers import LocalRows

# Leave-one-out factorises a square of the smaller side. At this size that takes minutes, and 3 GB.
_MAX_SIDE = 10_000


def _on_host(X: Any) -> Any:
    """A NumPy or SciPy matrix of float64."""
    values = read_features(X).values
    if not isinstance(values, CsrParts):
        return to_numpy(values).astype(float, copy=False)
    matrix = to_csr(tuple(map(to_numpy, values[:3])), values.shape).copy().astype(float, copy=False)
    matrix.sum_duplicates()
    return matrix


class _RidgeSearch(Search):
    _parameter = "alpha"
    _value_rule = rules.NON_NEGATIVE
    _own_rules: ClassVar[dict[str, rules.Rule]] = {
        "gcv_mode": rules.one_of("auto", "svd", "eigen") | rules.NONE,
        "alpha_per_target": rules.FLAG,
        "store_cv_results": rules.FLAG,
    }

    def _search(self, data: TrainingSet, grid: np.ndarray, given: Given) -> None:
        rules.check_parameters(self, self._own_rules)
        asked = {x: value for x in self._own_rules if (value := getattr(self, x, None))}
        needs = " and ".join(x for x in asked if x != "gcv_mode")
        # Five folds are only RidgeCV's default, where scikit-learn's is leave-one-out.
        is_default = rules.COUNT.accepts(self.cv) and self.cv == 5 and not is_classifier(self)
        if self.cv is None or (asked and is_default):
            if isinstance(data.parts, LocalRows) and min(data.shape) <= _MAX_SIDE:
                return self._leave_one_out(data, grid, given, asked)
            limit = f"Leave-one-out takes no Dask array, and {_MAX_SIDE:,} rows or features at most"
            if needs:
                raise ValueError(f"{limit}. Do without {needs}.")
            rules.warn(f"{limit}, so five folds choose alpha instead. Pass cv=5 to say so.")
        elif needs:
            raise ValueError(f"Only leave-one-out offers {needs}. Pass cv=None.")
        return super()._search(data, grid, given)

    def _leave_one_out(
        self, data: TrainingSet, grid: np.ndarray, given: Given, options: dict[str, Any]
    ) -> None:
        """scikit-learn's closed form chooses, on the CPU, and the certified fit follows."""
        if given.groups is not None or not grid.all():
            raise ValueError("Leave-one-out takes no groups, and no alpha of 0. Pass a cv.")
        if self.pos_label is not None:
            raise ValueError("Leave-one-out takes no pos_label. Pass a cv.")
        kind = linear_model.RidgeCV
        if is_classifier(self):
            kind, options["class_weight"] = linear_model.RidgeClassifierCV, self.class_weight
            factors = data.weigh_classes(self.class_weight)[0]
            if factors is not None and not data.targets.multilabel:
                # Those of the final fit. scikit-learn's "balanced" ignores `sample_weight` here.
                classes = data.targets.classes.tolist()
                options["class_weight"] = dict(zip(classes, factors.tolist(), strict=True))
        weights = given.sample_weight
        if weights is not None:  # it may be one number
            weights = np.full(data.shape[0], to_numpy(weights), float)
        found = kind(grid, fit_intercept=self.fit_intercept, scoring=self._scoring, **options)
        found.fit(_on_host(given.X), data.targets.values, weights)
        self.alphas_, self.alpha_, self.best_score_ = grid, found.alpha_, found.best_score_
        if np.size(self.alpha_) == 1:
            self.alpha_ = float(np.squeeze(self.alpha_))
            self.best_score_ = float(np.squeeze(self.best_score_))
        if hasattr(found, "cv_results_"):
            self.cv_results_ = found.cv_results_
        with (
            self._on_used_features(data) as (data, _),
            self._on_device(data) as data,
            self._stopping() as stopping,
        ):
            self._train(data, stopping)


class RidgeCV(_RidgeSearch, Ridge):
    """`Ridge`, with one alpha for all targets chosen by cross-validation.

    Every value is scored on every fold, and the best is then trained on all the rows. The weights,
    and the attributes that describe a fit, are that last model's.

    Parameters
    ----------
    alphas : sequence of floats, default=(0.01, 0.1, 1.0, 10.0, 100.0)
        The values of alpha to try, from 0 up. Leave-one-out needs them above 0.
    cv : int, float, splitter, list of folds, tuple (X, y) or None, default=5
        A number of unshuffled folds, a share of the rows to hold out once, a scikit-learn splitter,
        a list of `(train, held_out)` row numbers, or a development set.
        None is leave-one-out, scored by default by minus the mean squared error.
    scoring : str, callable or None, default=None
        One of scikit-learn's names, or `scorer(model, X, y)`. Higher is better. None is R².
    tol : float, default=1e-4
        The relative duality gap at which to stop. 0 means 1e-12.
    max_iter : int or None, default=None
        A limit on Newton steps and passes over the rows together. None lets the solver
        choose.
    fit_intercept : bool, default=True
        Learn an intercept. False holds it at zero.
    gcv_mode : "auto", "svd", "eigen" or None, default=None
        How leave-one-out factorises `X`. This, or either of the next two, asks for leave-one-out
        if `cv` is left as it is.
    alpha_per_target : bool, default=False
        Under leave-one-out, give each target its own `alpha_` and `best_score_`, as arrays.
    store_cv_results : bool, default=False
        Under leave-one-out, keep `cv_results_`: at each value, each row's squared error or, given
        a `scoring`, its prediction.
    verbose : bool or int, default=0
        Show a progress bar, if true or above 0.
    n_jobs : int or None, default=None
        CPU threads. None is every core allowed, up to `OMP_NUM_THREADS`; -1 ignores that cap.
    device : "auto", "cpu", "cuda" or "cuda:N", default="auto"
        Where to train. "auto" takes a GPU if `X` is on one, or if the job is large and one works.

    Attributes
    ----------
    alpha_ : float
        The value with the best mean validation score. The strongest penalty wins a tie.
    alphas_ : ndarray of shape (n_values,)
        The values that were tried, in the order given.
    train_scores_ : ndarray of shape (n_folds, n_values)
        Each fold's score on its own training rows, at each value. Leave-one-out has none.
    validation_scores_ : ndarray of shape (n_folds, n_values)
        Each fold's score on its held-out rows, at each value. Leave-one-out has none.
    best_score_ : float
        The mean validation score at the chosen value.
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
    n_iter_ : ndarray of shape (1,)
        The Newton steps and passes over the rows that the fit took.
    objective_ : float
        The objective at the fitted weights, summed over outputs that are trained independently.
    optimality_gap_ : float
        The relative duality gap, of the worst output if they are independent. It is a proven bound
        on the share of the objective that lies above the optimum.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gpulin import RidgeCV
    >>> RidgeCV([0.1, 10]).fit(*load_diabetes(return_X_y=True)).alpha_
    0.1
    """

    def __init__(
        self,
        alphas: Any = DEFAULT_GRID,
        *,
        cv: Any = 5,
        scoring: Any = None,
        tol: float = 1e-4,
        max_iter: int | None = None,
        fit_intercept: bool = True,
        gcv_mode: str | None = None,
        alpha_per_target: bool = False,
        store_cv_results: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        rules.store_arguments(locals())


class RidgeClassifierCV(_RidgeSearch, RidgeClassifier):
    """`RidgeClassifier`, with one alpha for all outputs chosen by cross-validation.

    Every value is scored on every fold, and the best is then trained on all the rows. The weights,
    and the attributes that describe a fit, are that last model's.

    Parameters
    ----------
    alphas : sequence of floats, default=(0.1, 1.0, 10.0)
        The values of alpha to try, from 0 up. Leave-one-out needs them above 0.
    cv : int, float, splitter, list of folds, tuple (X, y) or None, default=None
        A number of unshuffled folds, or a share of the rows to hold out once, both stratified if a
        row has one class. Or a scikit-learn splitter, a list of `(train, held_out)` row numbers, or
        a development set.
        None is leave-one-out, scored by default by minus the mean squared error.
    scoring : str, callable or None, default=None
        One of scikit-learn's names, or `scorer(model, X, y)`. Higher is better. None is accuracy.
    pos_label : label or None, default=None
        Of two classes, the one that "precision", "recall", "f1" and "average_precision" judge. None
        is the rarer one, or 1 of 0 and 1, of -1 and 1, or of booleans.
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
    store_cv_results : bool, default=False
        Under leave-one-out, keep `cv_results_`: at each value, each row's squared error or, given
        a `scoring`, its prediction.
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
    alpha_ : float
        The value with the best mean validation score. The strongest penalty wins a tie.
    alphas_ : ndarray of shape (n_values,)
        The values that were tried, in the order given.
    train_scores_ : ndarray of shape (n_folds, n_values)
        Each fold's score on its own training rows, at each value. Leave-one-out has none.
    validation_scores_ : ndarray of shape (n_folds, n_values)
        Each fold's score on its held-out rows, at each value. Leave-one-out has none.
    best_score_ : float
        The mean validation score at the chosen value.
    coef_ : ndarray or CSR matrix of shape (n_outputs, n_features)
        The weights. Two classes have one output, for `classes_[1]`; otherwise each class or label
        has its own.
    intercept_ : ndarray of shape (n_outputs,)
        What is added to each output's score.
    pos_label_ : label or None
        The positive class of two, and otherwise None.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes or, for multilabel data, the labels' numbers from 0.
    n_features_in_ : int
        The number of features seen in training.
    feature_names_in_ : ndarray of shape (n_features,)
        The features' names. It exists only if `X` was a data frame whose column names are strings.
    device_ : str
        Where training ran, such as "cpu" or "cuda:0".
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
    >>> from gpulin import RidgeClassifierCV
    >>> RidgeClassifierCV([1, 1000], cv=5).fit(*load_iris(return_X_y=True)).alpha_
    1.0
    """

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        cv: Any = None,
        scoring: Any = None,
        pos_label: Any = None,
        tol: float = 1e-4,
        max_iter: int | None = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        store_cv_results: bool = False,
        prune: float = 0.0,
        verbose: int = 0,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        rules.store_arguments(locals())
