"""The ridge models that choose their own alpha, by folds or by leaving out one row at a time."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpulin import _validation as rules
from gpulin._estimators.core.fit import Fit
from gpulin._estimators.core.labels import Labels
from gpulin._estimators.core.training_set import Part, TrainingSet
from gpulin._estimators.core.weights import row_weights
from gpulin._estimators.models.ridge import Ridge, RidgeClassifier
from gpulin._estimators.selection.fold_scores import FoldScorer
from gpulin._estimators.selection.folds import Given
from gpulin._estimators.selection.leave_one_out import Predict, held_out_predictions
from gpulin._estimators.selection.search import DEFAULT_GRID, Search
from gpulin._solvers import LocalRows

# Leave-one-out factorises a square of the smaller side. At this size that takes minutes, and 3 GB.
_MAX_SIDE = 10_000
_RULES = {
    "gcv_mode": rules.one_of("auto", "svd", "eigen") | rules.NONE,
    "alpha_per_target": rules.FLAG,
    "store_cv_results": rules.FLAG,
}


def _search(
    model: Any, /, data: TrainingSet, grid: np.ndarray, given: Given, in_process: Any
) -> None:
    """By leaving out one row at a time, if that is asked for and can be done."""
    rules.check_parameters(model, _RULES)
    asked = [name for name in _RULES if getattr(model, name, None)]
    needs = " and ".join(name for name in asked if name != "gcv_mode")
    if model.cv is None or (asked and isinstance(model.cv, str) and model.cv == "auto"):
        if isinstance(data.parts, LocalRows) and min(data.shape) <= _MAX_SIDE and not model.prune:
            if given.groups is not None or not grid.all():
                raise ValueError("Leave-one-out takes no groups, and no alpha of 0. Pass a cv.")
            return _leave_one_out(model, data, grid, given.sample_weight is not None)
        limit = "Leave-one-out takes no prune, no Dask array, and "
        limit += f"{_MAX_SIDE:,} rows or features at most"
        if needs:
            raise ValueError(f"{limit}. Do without {needs}.")
        rules.warn(f"{limit}, so five folds choose alpha instead. Pass cv=5 to say so.")
    elif needs:
        raise ValueError(f"Only leave-one-out offers {needs}. Pass cv=None.")
    return Search._search(model, data, grid, given, in_process)


def _leave_one_out(model: Any, data: TrainingSet, grid: np.ndarray, is_weighted: bool) -> None:
    part = data.parts.total(Part.with_host_targets)
    # Class weights are those of the final fit, and may differ between labels.
    weights = row_weights(part.targets, part.samples, data.weigh_classes(model.class_weight)[0])
    alphas = [*grid.tolist(), *model._further_values()]
    # Before the fit begins, which holds BLAS to one thread.
    predict = held_out_predictions(
        part.features, part.targets.encoded(), weights, alphas, model.fit_intercept
    )
    with model._fitting(data) as fit:
        _choose(fit, grid, predict, weights, part.samples if is_weighted else None)
        fit.train(fit.objective._replace(alpha=model.alpha_))


def _choose(
    fit: Fit, grid: np.ndarray, predict: Predict, weights: np.ndarray, samples: np.ndarray | None
) -> None:
    model, targets, truth = fit.model, fit.data.targets, fit.data.targets.encoded()
    scale, offsets = getattr(targets, "scale", 1.0), getattr(targets, "offsets", 0.0)
    scorer, is_each = FoldScorer(fit, model._scoring), getattr(model, "alpha_per_target", False)

    def score(scores: np.ndarray) -> Any:
        """One number, or one for each target."""
        if model._scoring is None:
            errors = np.square((scores - truth) * scale)
            errors = (weights * errors).sum(axis=0) / weights.sum(axis=0)
            return -(errors if is_each else errors.mean(keepdims=True))
        own = [(scores, targets)]
        if is_each:
            own = [(scores[:, [x]], _one_target(targets, x)) for x in range(targets.outputs)]
        return np.array([scorer.score_rows(*x, samples) for x in own])

    table = {alpha: score(predict(alpha)) for alpha in grid.tolist()}
    for alpha in model._beyond_the_grid(lambda: {x: own.mean() for x, own in table.items()}):
        table[alpha] = score(predict(alpha))
        grid = np.sort([*table])
    means = np.array([table[alpha] for alpha in grid]).T
    if np.isnan(means).any():
        raise ValueError("The scoring is undefined on these rows, so no alpha can be chosen.")
    best = [model._best_value(grid, own) for own in means]
    model.alphas_, model.alpha_, model.best_score_ = grid, np.array(best), means.max(axis=1)
    if len(best) == 1:
        model.alpha_, model.best_score_ = best[0], float(means.max())
    if model.store_cv_results:
        found = np.array([predict(alpha) for alpha in grid])
        if model._scoring is None:
            found = np.square((found - truth) * scale)
        else:
            found = found * scale + offsets
        is_vector = not isinstance(targets, Labels) and targets.values.ndim == 1
        model.cv_results_ = found[..., 0].T if is_vector else found.transpose(1, 2, 0)


def _one_target(targets: Any, column: int) -> Any:
    values = targets.values.reshape(-1, targets.outputs)[:, column]
    return replace(targets, values=values, offsets=targets.offsets[[column]])


class RidgeCV(Search, Ridge):
    """`Ridge`, with one alpha for all targets chosen by cross-validation.

    Every value is scored on every fold, and the best is then trained on all the rows. The weights,
    and the attributes that describe a fit, are that last model's.

    Parameters
    ----------
    alphas : sequence of floats, default=(0.01, 0.1, 1.0, 10.0, 100.0)
        The values of alpha to try, from 0 up. Leave-one-out needs them above 0. The default goes
        on by powers of ten, as far as 1e-6 or 1e6, while the best is at an end.
    cv : int, float, splitter, list of folds, tuple (X, y), None or "auto", default="auto"
        A number of unshuffled folds, a share of the rows to hold out once, a scikit-learn splitter,
        a list of `(train, held_out)` row numbers, or a development set.
        None is leave-one-out, scored by default by minus the mean squared error. "auto" is five
        folds, or leave-one-out if `gcv_mode`, `alpha_per_target` or `store_cv_results` is given.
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
        It only asks for leave-one-out, whose method is chosen from the data.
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
    >>> from sklearn.datasets import load_diabetes
    >>> from gpulin import RidgeCV
    >>> RidgeCV([0.1, 10]).fit(*load_diabetes(return_X_y=True)).alpha_
    0.1
    """

    _parameter, _search = "alpha", _search

    def __init__(
        self,
        alphas: Any = DEFAULT_GRID,
        *,
        cv: Any = "auto",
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


class RidgeClassifierCV(Search, RidgeClassifier):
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
    pos_label_ : int, str, another label or None
        The positive class of two, and otherwise None.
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
        on the share of the objective that lies above the optimum.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpulin import RidgeClassifierCV
    >>> RidgeClassifierCV([1, 1000], cv=5).fit(*load_iris(return_X_y=True)).alpha_
    1.0
    """

    _parameter, _search = "alpha", _search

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
