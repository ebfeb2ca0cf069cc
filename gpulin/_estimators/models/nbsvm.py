"""An SVM on naive Bayes features."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from gpulin import _validation as rules
from gpulin._arrays import require_non_negative, scaled_features
from gpulin._estimators.core.fit import Fit
from gpulin._estimators.core.labels import Labels
from gpulin._estimators.models.naive_bayes import count_by_class
from gpulin._estimators.models.svm import LinearSVC
from gpulin._solvers import LocalRows, Shard, solve


class NBSVM(LinearSVC):
    """An SVM on features scaled by naive Bayes log-count ratios, blended with naive Bayes.

    This is the method of Wang and Manning (ACL 2012). It needs values that are not negative, and
    does best on binary counts. Each class is trained against the rest, with ratios of its own.
    Sample weights count in the ratios too.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the loss, above 0. A smaller value regularises more.
    alpha : float, default=1.0
        Added to every count, to smooth the ratios. It must be above 0.
    beta : float, default=0.25
        The SVM's share of the blend, from 0 to 1. The rest is naive Bayes, times the mean size of
        the SVM's weights.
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
    prune : float, default=0.0
        Drop the blended weights that are smaller than this in size, and keep `coef_` as a CSR
        matrix.
    verbose : bool or int, default=0
        Show a progress bar, if true or above 0.
    n_jobs : int or None, default=None
        CPU threads. None is every core allowed, up to `OMP_NUM_THREADS`; -1 ignores that cap.
    device : "auto", "cpu", "cuda" or "cuda:N", default="auto"
        Where to train. "auto" takes a GPU if `X` is on one, or if the job is large and one works.

    Attributes
    ----------
    log_count_ratio_ : ndarray of shape (n_outputs, n_features)
        The logarithm of a feature's share of the counts in an output's class, over its share in the
        other rows.
    coef_ : ndarray or CSR matrix of shape (n_outputs, n_features)
        The blended weights, which apply to unscaled features. Two classes have one output, for
        `classes_[1]`; otherwise each class or label has its own.
    intercept_ : ndarray of shape (n_outputs,)
        The blend of the SVM's intercept and the log prior odds.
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
        The most Newton steps and passes over the rows that any output's SVM took.
    objective_ : float
        The SVMs' objectives before the blend, summed.
    optimality_gap_ : float
        The worst SVM's relative duality gap, before the blend.

    Examples
    --------
    >>> from gpulin import NBSVM
    >>> X, y = [[1, 0, 1], [1, 0, 0], [0, 1, 1], [0, 1, 0]], ["neg", "neg", "pos", "pos"]
    >>> model = NBSVM().fit(X, y)
    >>> model.log_count_ratio_.round(1).tolist()  # the last feature tells nothing
    [[-1.1, 1.1, 0.0]]
    >>> model.predict([[0, 1, 1]]).tolist()
    ['pos']
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {
        **LinearSVC._rules,
        "alpha": rules.POSITIVE,
        "beta": rules.SHARE,
    }
    _is_plain = _unused_weights_are_zero = False
    penalty = "l2"
    alpha: float
    beta: float

    def __init__(
        self,
        *,
        C: float = 1.0,
        alpha: float = 1.0,
        beta: float = 0.25,
        loss: str = "squared_hinge",
        tol: float = 1e-4,
        max_iter: int | None = None,
        fit_intercept: bool = True,
        intercept_scaling: float | str = "auto",
        random_state: Any = None,
        prune: float = 0.0,
        verbose: int = 0,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        rules.store_arguments(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.classifier_tags.poor_score = True
        return tags

    def _train(self, fit: Fit) -> None:
        data, objective = fit.data, fit.objective
        targets, bias = data.targets, objective.bias
        shard = objective.problem(data.shards(None, bias)).shard
        require_non_negative(shard.matrix, "NBSVM")
        encoded = shard.device_targets
        labels = Labels(np.arange(targets.outputs), encoded > 0)
        counts, rows = count_by_class(shard.matrix, labels, shard.device_costs[:, 0])
        counts += self.alpha
        ratios = np.diff(np.log(counts / counts.sum(axis=2, keepdims=True)), axis=1)[:, 0]
        # Half a row keeps the odds finite for a label that never occurs.
        odds = np.diff(np.log(np.where(rows > 0, rows, 0.5)))[:, 0]

        blend = self._starting_weights(data, bias)
        solutions = []
        shard = shard.scale_costs(objective.cost)
        for output, ratio in enumerate(ratios):
            scaled = scaled_features(shard.matrix, ratio)
            own = LocalRows(Shard(scaled, encoded[:, [output]], shard.costs, bias))
            solution = solve(objective.problem(own), blend[:, [output]], None, fit.stopping)
            svm = solution.weights[:, 0]
            bayes = (1 - self.beta) * np.abs(svm[:-1]).mean(dtype=float)
            blend[:-1, output] = ratio * (bayes + self.beta * svm[:-1])
            blend[-1, output] = bayes * odds[output] / (bias or np.inf) + self.beta * svm[-1]
            solutions.append(replace(solution, duals=None))

        worst = max(solutions, key=lambda solution: solution.gap)
        fit.report(worst)
        fit.store(blend)
        objectives = np.array([x.objective for x in solutions])
        iterations = max(x.iterations for x in solutions)
        fit.record(replace(worst, objectives=objectives, iterations=iterations))
        self.log_count_ratio_ = ratios
