"""Naive Bayes, as a linear classifier."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from gpulin import _validation as rules
from gpulin._arrays import (
    Array,
    Features,
    Matrix,
    binarized,
    count_matrix,
    largest_value,
    namespace,
    row_runs,
    to_numpy,
)
from gpulin._estimators.core.labels import Labels
from gpulin._estimators.core.on_dask import lazy_on_dask
from gpulin._estimators.core.probabilities import Probabilistic
from gpulin._estimators.core.training_set import MIN_GROUP, Part, TrainingSet
from gpulin._estimators.core.weights import require_weight
from gpulin._jit import LazyModule, read_only
from gpulin._jit.threads import run_in_threads, spans
from gpulin._scoring import score_rows
from gpulin._solvers import LocalRows, add_up

_kernels = LazyModule("gpulin._estimators.models.count_kernels")

_MIN_ALPHA, _MIN_FORCED_ALPHA = 1e-10, 1e-280
# Stands for the logarithm of a prior of zero, since scores must be finite.
_IMPOSSIBLE = -1e30
# A product counts a block of rows with at most this many entries, and this many rows x classes.
_MAX_ENTRIES, _MAX_MEMBERS = 1 << 20, 1 << 20

_Block = tuple[Any, Iterator[tuple[slice, Array]]]
"""Some rows, as a run or a list; and for each few classes, the rows' weights in them."""


def count_by_class(matrix: Matrix, labels: Labels, weights: Array) -> tuple[Any, Any]:
    """Weighted sums of rows, (k, d), and of weights, (k,), in float64.

    Several labels a row give (k, 2, d) and (k, 2): for the rows without a label, and with it.
    """
    totals, backend, (rows, width) = labels.class_totals(weights), matrix.backend, matrix.shape
    sums = np.zeros((*totals.shape, width))
    if matrix.is_sparse and matrix.kernel_arrays and not labels.multilabel:
        _count_in_turn(matrix, labels, weights, sums)
        return sums, totals
    height = _MAX_MEMBERS // (min(len(sums), MIN_GROUP) * totals.ndim)
    height = min(height, rows * max(_MAX_ENTRIES, width) // max(matrix.entries, 1) or 1)
    cut = _by_label if labels.multilabel else _by_class
    for chosen, groups in cut(labels, weights, height):
        if not isinstance(chosen, slice):
            block = matrix.take_rows(chosen)
        else:
            block = matrix.take_run(chosen) if height < rows else matrix
        for classes, members in groups:
            found = backend.xp.empty((width, members.shape[1]), dtype=np.float64)
            block.transposed_product(backend.from_host(members), found)
            sums[classes] += backend.to_host(found).T.reshape(sums[classes].shape)
        del block  # before the next is copied
    return sums, totals


def _by_class(labels: Labels, weights: Array, height: int) -> Iterator[_Block]:
    """A group of classes at a time, so that a row is not multiplied by all the others."""
    xp, count = namespace(weights), len(labels.classes)
    for classes in spans(count, MIN_GROUP):
        runs: list[Any] = spans(len(weights), height)
        if count > MIN_GROUP:
            is_own = (labels.codes >= classes.start) & (labels.codes < classes.stop)
            own = np.flatnonzero(to_numpy(is_own))
            runs = [own[run] for run in spans(len(own), height)]
        for run in runs:
            rows = run if isinstance(run, slice) else xp.asarray(run)
            flags = labels.codes[rows][:, None] == xp.arange(classes.start, classes.stop)
            yield run, iter([(classes, flags * weights[rows][:, None])])


def _by_label(labels: Labels, weights: Array, height: int) -> Iterator[_Block]:
    xp = namespace(weights)

    def members(run: slice) -> Iterator[tuple[slice, Array]]:
        own = labels.with_rows(labels.by_row[run])
        for group in spans(labels.outputs, MIN_GROUP):
            has = own.of_labels(group).codes
            both = xp.stack([~has, has], axis=2).reshape(len(has), -1)
            yield group, both * weights[run][:, None]

    for run in spans(len(weights), height):
        yield run, members(run)


def _count_in_turn(matrix: Matrix, labels: Labels, weights: np.ndarray, sums: np.ndarray) -> None:
    """Kernels read a class's rows where they are, so an entry is added once and not k times."""
    order = np.argsort(labels.codes.astype(np.min_scalar_type(len(sums))), kind="stable")
    ends = np.bincount(labels.codes, minlength=len(sums)).cumsum()
    rows, weights = np.split(order, ends[:-1]), read_only(np.ascontiguousarray(weights))

    def add(_thread: int, code: int) -> None:
        _kernels.add_rows(matrix.kernel_arrays, rows[code], weights, sums[code].reshape(-1, 1))

    threads = min(matrix.backend.threads, 1 + matrix.entries // _MAX_ENTRIES)
    run_in_threads(add, range(len(sums)), threads)


def _log_shares(counts: np.ndarray) -> np.ndarray:
    """Of each class's total, in place."""
    counts /= counts.sum(axis=-1, keepdims=True)
    return np.log(counts, out=counts)


class _NaiveBayes(Probabilistic):
    _rules: ClassVar[dict[str, rules.Rule]] = {
        **Probabilistic._rules,
        "alpha": rules.NON_NEGATIVE | rules.non_negative_list("one for each feature"),
        "force_alpha": rules.FLAG,
        "fit_prior": rules.FLAG,
        "norm": rules.FLAG,
        "class_prior": rules.NONE | rules.non_negative_list("one for each class"),
        "binarize": rules.NONE | rules.NUMBER | rules.FLAG,  # True is 1, as in scikit-learn
    }
    _arrays_in_fit = (12, 0)

    alpha: Any
    force_alpha: bool
    fit_prior: bool
    class_prior: Any
    feature_count_: np.ndarray
    class_count_: np.ndarray

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        tags.input_tags.positive_only = not hasattr(self, "binarize")
        return tags

    def _product(self, features: Features, coef: Any, intercept: Any, decide: Any = None) -> Array:
        def widened(scores: Array) -> Array:
            scores = scores.astype(float, copy=False)
            return decide(scores) if decide else scores

        # Sums of large counts differ only in digits that float32 lacks.
        terms = (decide if decide == self._decide else widened, np.dtype(float), self._is_close)
        runs = (self._counted(x) for _, x in row_runs(features))
        parts = [score_rows(x, self, coef, intercept, *terms) for x in runs]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _is_close(self, scores: Array, distance: float) -> Array:
        if self._multilabel or scores.shape[1] == 1:
            return (abs(scores) < distance).any(axis=1)
        return (scores >= scores.max(axis=1, keepdims=True) - distance).sum(axis=1) > 1

    def _counted(self, features: Features) -> Features:
        return features

    def _feature_log_probabilities(self, alpha: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _evidence(self) -> tuple[np.ndarray, Any]:
        """Each class's joint log-probability of a row, as weights and an intercept."""
        return self.feature_log_prob_, np.maximum(self.class_log_prior_, _IMPOSSIBLE)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Count each feature in each class. `y` is labels, or an indicator matrix."""
        with self._draft() as draft:
            draft._count(draft._read_training_set(X, y, sample_weight), resume=False)
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        extend: bool = False,
    ) -> Self:
        """Add these rows to the counts.

        The first call needs `classes`, with every class. In a later one, `extend=True` takes on new
        classes, and further features after the known ones.
        """
        with self._draft() as draft:
            if self._is_extending(extend):
                draft._add_classes(draft._extend(X, y, classes)[1].classes)
            draft._count(draft._read_more(X, y, classes, sample_weight), hasattr(self, "coef_"))
        return self

    def _add_features(self, width: int) -> None:
        for name in ("feature_count_", "coef_"):
            table = getattr(self, name)
            more = np.zeros((*table.shape[:-1], width - table.shape[-1]))
            setattr(self, name, np.concatenate([table, more], axis=-1))

    def _add_classes(self, classes: np.ndarray) -> None:
        is_old = np.isin(classes, self.classes_)
        for name in ("feature_count_", "class_count_"):
            old = getattr(self, name)
            table = np.zeros((len(classes), *old.shape[1:]))
            table[is_old] = old
            if self._multilabel:  # every earlier row is without a new label
                table[~is_old, 0] = old[0].sum(axis=0)
            setattr(self, name, table)
        self.classes_ = classes

    def _sums(self, part: Part) -> tuple[Any, Any]:
        sums: Any = (0, 0)
        for rows, features in row_runs(part.features):
            matrix = count_matrix(part.backend, self._counted(features), type(self).__name__)
            labels = part.targets.with_rows(part.targets.by_row[rows])
            sums = add_up(sums, count_by_class(matrix, labels, part.samples[rows]))
        return sums

    def _count(self, data: TrainingSet, resume: bool) -> None:
        counter = self if isinstance(data.parts, LocalRows) else clone(self)  # old counts stay here
        # One read of X never repays its transfer, so "auto" leaves the work where X is.
        with self._on_device(data, fits=0) as data:
            by_feature, by_class = data.parts.total(counter._sums)
        labels, self.solver_ = data.targets, "counting"
        width = by_feature.shape[-1]
        self.feature_count_ = by_feature + self.feature_count_ if resume else by_feature
        self.class_count_ = by_class + self.class_count_ if resume else by_class
        require_weight(self.class_count_.ravel())
        self.classes_, self._multilabel = labels.classes, labels.multilabel

        least = _MIN_FORCED_ALPHA if self.force_alpha else _MIN_ALPHA
        alpha = np.maximum(np.asarray(self.alpha, float), least)
        if alpha.shape not in ((), (width,)):
            raise ValueError(f"alpha has {alpha.size} values for {width} features.")
        self.feature_log_prob_ = self._feature_log_probabilities(alpha)
        self.class_log_prior_ = self._log_priors()
        coef, intercept = self._evidence()
        if coef.shape[-2] == 2:
            coef, intercept = coef[..., 1, :] - coef[..., 0, :], np.diff(intercept)
        self.coef_, self.intercept_ = np.atleast_2d(coef).copy(order="F"), intercept.ravel()

    def _log_priors(self) -> np.ndarray:
        shares = self.class_count_ if self.fit_prior else np.ones_like(self.class_count_)
        shares = shares / shares.sum(axis=-1, keepdims=True)
        if self.class_prior is not None:
            given = np.asarray(self.class_prior, float)
            if given.shape != self.classes_.shape or not given.any() or given.max() > 1:
                raise ValueError(
                    f"class_prior must be {len(self.classes_)} probabilities, one for each class, "
                    f"not {self.class_prior!r}."
                )
            shares = np.column_stack([1 - given, given]) if self._multilabel else given
        with np.errstate(divide="ignore"):
            return np.log(shares)

    @lazy_on_dask
    def predict_joint_log_proba(self, X: Any) -> Any:
        """Return `log P(row, class)` for each class, or for each label's presence."""
        features = self._read_new(X)
        coef, intercept = self._evidence()
        if self._multilabel:
            coef, intercept = coef[:, 1], intercept[:, 1]
        scores = self._product(features, coef, intercept)
        return features.in_callers_library(scores)


class MultinomialNB(_NaiveBayes):
    """Naive Bayes for counts, or other values that are not negative.

    A score is the log-odds for two classes or for a label, and otherwise a class's joint
    log-probability. Multilabel data gets one binary model for each label; the counts and their
    logarithms then gain a second axis, for the rows without the label and those with it.

    Parameters
    ----------
    alpha : float, or array of shape (n_features,), default=1.0
        Added to every count, to smooth it.
    force_alpha : bool, default=False
        False raises an `alpha` under 1e-10 to that. True takes it down to 1e-280, which stands for
        0 so that scores stay finite.
    fit_prior : bool, default=True
        Take the classes' priors from their shares of the rows. False makes them equal.
    class_prior : array of shape (n_classes,), or None, default=None
        The probability of each class or label, which overrides `fit_prior`.
    n_jobs : int or None, default=None
        CPU threads. None is every core allowed, up to `OMP_NUM_THREADS`; -1 ignores that cap.
    device : "auto", "cpu", "cuda" or "cuda:N", default="auto"
        Where to train. "auto" trains wherever `X` is, since it is read only once.

    Attributes
    ----------
    coef_ : ndarray of shape (n_outputs, n_features)
        The weights. Two classes have one output, for `classes_[1]`; otherwise each class or label
        has its own.
    intercept_ : ndarray of shape (n_outputs,)
        Each output's log prior, or log prior odds.
    feature_count_ : ndarray of shape (n_classes, n_features)
        The weighted sum of each feature over each class's rows.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The logarithm of each feature's smoothed share of its class's total.
    class_count_ : ndarray of shape (n_classes,)
        The total weight of each class's rows.
    class_log_prior_ : ndarray of shape (n_classes,)
        The logarithm of each class's prior.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes or, for multilabel data, the labels' numbers from 0.
    n_features_in_ : int
        The number of features seen in training.
    feature_names_in_ : ndarray of shape (n_features,)
        The features' names. It exists only if `X` was a data frame whose column names are strings.
    device_ : str
        Where training ran, such as "cpu" or "cuda:0".
    solver_ : str
        Always "counting".

    Examples
    --------
    >>> from gpulin import MultinomialNB
    >>> X, y = [[0, 2], [1, 3], [2, 0], [3, 1]], ["neg", "neg", "pos", "pos"]
    >>> model = MultinomialNB().fit(X, y)
    >>> model.feature_count_.tolist()
    [[1.0, 5.0], [5.0, 1.0]]
    >>> model.predict_proba([[2, 0]]).astype(float).round(2).tolist()
    [[0.1, 0.9]]
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = False,
        fit_prior: bool = True,
        class_prior: Any = None,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        rules.store_arguments(locals())

    def _feature_log_probabilities(self, alpha: np.ndarray) -> np.ndarray:
        return _log_shares(self.feature_count_ + alpha)


class ComplementNB(_NaiveBayes):
    """Naive Bayes that weighs a feature by how rare it is in all the other classes.

    It suits counts from classes of very unequal sizes (Rennie, Shih, Teevan and Karger, 2003).
    Priors take no part in its scores. Multilabel data gets one binary model for each label; the
    counts and their logarithms then gain a second axis, for the rows without the label and those
    with it.

    Parameters
    ----------
    alpha : float, or array of shape (n_features,), default=1.0
        Added to every count, to smooth it.
    force_alpha : bool, default=False
        False raises an `alpha` under 1e-10 to that. True takes it down to 1e-280, which stands for
        0 so that scores stay finite.
    fit_prior : bool, default=True
        Take `class_log_prior_` from the classes' shares of the rows. False makes them equal.
    class_prior : array of shape (n_classes,), or None, default=None
        The probability of each class or label, which overrides `fit_prior`.
    norm : bool, default=False
        Divide each class's weights by their sum.
    n_jobs : int or None, default=None
        CPU threads. None is every core allowed, up to `OMP_NUM_THREADS`; -1 ignores that cap.
    device : "auto", "cpu", "cuda" or "cuda:N", default="auto"
        Where to train. "auto" trains wherever `X` is, since it is read only once.

    Attributes
    ----------
    coef_ : ndarray of shape (n_outputs, n_features)
        The weights. Two classes have one output, for `classes_[1]`; otherwise each class or label
        has its own.
    intercept_ : ndarray of shape (n_outputs,)
        Zeros.
    feature_count_ : ndarray of shape (n_classes, n_features)
        The weighted sum of each feature over each class's rows.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        Minus the logarithm of each feature's smoothed share of the other classes' total.
    feature_all_ : ndarray of shape (n_features,)
        The weighted sum of each feature over all the rows.
    class_count_ : ndarray of shape (n_classes,)
        The total weight of each class's rows.
    class_log_prior_ : ndarray of shape (n_classes,)
        The logarithm of each class's prior.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes or, for multilabel data, the labels' numbers from 0.
    n_features_in_ : int
        The number of features seen in training.
    feature_names_in_ : ndarray of shape (n_features,)
        The features' names. It exists only if `X` was a data frame whose column names are strings.
    device_ : str
        Where training ran, such as "cpu" or "cuda:0".
    solver_ : str
        Always "counting".

    Examples
    --------
    >>> from gpulin import ComplementNB
    >>> X, y = [[0, 2], [1, 3], [2, 0], [3, 1]], ["neg", "neg", "pos", "pos"]
    >>> ComplementNB().fit(X, y).predict([[0, 3], [3, 0]]).tolist()
    ['neg', 'pos']
    """

    norm: bool

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = False,
        fit_prior: bool = True,
        class_prior: Any = None,
        norm: bool = False,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        rules.store_arguments(locals())

    def _feature_log_probabilities(self, alpha: np.ndarray) -> np.ndarray:
        self.feature_all_ = self.feature_count_.sum(axis=-2)
        others = self.feature_all_[..., None, :] - self.feature_count_
        others += alpha
        weights = np.negative(_log_shares(others), out=others)
        if self.norm:
            totals = weights.sum(axis=-1, keepdims=True)
            weights /= np.where(totals > 0, totals, 1)  # a lone feature has no weight
        return weights

    def _evidence(self) -> tuple[np.ndarray, Any]:
        return self.feature_log_prob_, np.zeros_like(self.class_count_)


class BernoulliNB(_NaiveBayes):
    """Naive Bayes for features that are present or absent. An absence is evidence too.

    A score is the log-odds for two classes or for a label, and otherwise a class's joint
    log-probability. Multilabel data gets one binary model for each label; the counts and their
    logarithms then gain a second axis, for the rows without the label and those with it.

    Parameters
    ----------
    alpha : float, or array of shape (n_features,), default=1.0
        Added to every count, to smooth it.
    force_alpha : bool, default=False
        False raises an `alpha` under 1e-10 to that. True takes it down to 1e-280, which stands for
        0 so that scores stay finite.
    binarize : float or None, default=0.0
        A value above this is present. None takes the values, which must lie from 0 to 1, as they
        are.
    fit_prior : bool, default=True
        Take the classes' priors from their shares of the rows. False makes them equal.
    class_prior : array of shape (n_classes,), or None, default=None
        The probability of each class or label, which overrides `fit_prior`.
    n_jobs : int or None, default=None
        CPU threads. None is every core allowed, up to `OMP_NUM_THREADS`; -1 ignores that cap.
    device : "auto", "cpu", "cuda" or "cuda:N", default="auto"
        Where to train. "auto" trains wherever `X` is, since it is read only once.

    Attributes
    ----------
    coef_ : ndarray of shape (n_outputs, n_features)
        The weights of the binarised features. Two classes have one output, for `classes_[1]`;
        otherwise each class or label has its own.
    intercept_ : ndarray of shape (n_outputs,)
        Each output's score for a row in which every feature is absent.
    feature_count_ : ndarray of shape (n_classes, n_features)
        The total weight of each class's rows that have each feature.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The logarithm of the smoothed chance that a row of each class has each feature.
    class_count_ : ndarray of shape (n_classes,)
        The total weight of each class's rows.
    class_log_prior_ : ndarray of shape (n_classes,)
        The logarithm of each class's prior.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes or, for multilabel data, the labels' numbers from 0.
    n_features_in_ : int
        The number of features seen in training.
    feature_names_in_ : ndarray of shape (n_features,)
        The features' names. It exists only if `X` was a data frame whose column names are strings.
    device_ : str
        Where training ran, such as "cpu" or "cuda:0".
    solver_ : str
        Always "counting".

    Examples
    --------
    >>> from gpulin import BernoulliNB
    >>> X, y = [[0, 2], [1, 3], [2, 0], [3, 1]], ["neg", "neg", "pos", "pos"]
    >>> model = BernoulliNB(binarize=1.5).fit(X, y)
    >>> model.feature_count_.tolist()
    [[0.0, 2.0], [2.0, 0.0]]
    >>> model.predict([[0, 3], [3, 0]]).tolist()
    ['neg', 'pos']
    """

    binarize: float | None

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = False,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        rules.store_arguments(locals())

    def _counted(self, features: Features) -> Features:
        if self.binarize is not None:
            return binarized(features, float(self.binarize), self.n_jobs)
        if largest_value(features) > 1:
            raise ValueError("With binarize=None, X must lie from 0 to 1. Pass binarize=0.")
        return features

    def _feature_log_probabilities(self, alpha: np.ndarray) -> np.ndarray:
        rows = self.class_count_[..., None]
        return np.log((np.minimum(self.feature_count_, rows) + alpha) / (rows + 2 * alpha))

    def _evidence(self) -> tuple[np.ndarray, Any]:
        absent = np.log(-np.expm1(np.minimum(self.feature_log_prob_, -1e-16)))
        return self.feature_log_prob_ - absent, super()._evidence()[1] + absent.sum(axis=-1)
