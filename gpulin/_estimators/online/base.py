"""The fit that the perceptron and SGD share."""

import dataclasses
import math
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpulin import _validation as rules
from gpulin._arrays import dense_array, is_dask, to_numpy
from gpulin._arrays.unused import nonzero_rows, widened
from gpulin._estimators.core.base import LinearClassifier, LinearModel
from gpulin._estimators.core.labels import Labels
from gpulin._estimators.core.offsets import column_offsets, shifted_weights, with_shifted_matrix
from gpulin._estimators.core.progress import progress_bar
from gpulin._estimators.core.training_set import Part, TrainingSet
from gpulin._estimators.online.new_classes import add_classes
from gpulin._penalties import Penalty
from gpulin._solvers import (
    LocalRows,
    MinibatchSettings,
    MinibatchState,
    Progress,
    Status,
    Task,
    Tolerance,
    UpdateRule,
    mix_epochs,
    run_epochs,
)
from gpulin._solvers.minibatch.solver import effort

# Older releases of scikit-learn spelt None so.
_MINUS_INFINITY = rules.Rule("-inf", lambda value: isinstance(value, float) and value == -math.inf)
# Columns beyond this may vary by too little of their size for the solver's own centring.
_REMOTE = 1e4
_L1_SHARES = {"l2": 0.0, "l1": 1.0}


class OnlineModel(LinearModel):
    _rules: ClassVar[dict[str, rules.Rule]] = {
        **LinearModel._rules,
        "penalty": rules.one_of("l2", "l1", "elasticnet", "none") | rules.NONE,
        "alpha": rules.NON_NEGATIVE,
        "l1_ratio": rules.NONE | rules.SHARE,
        "batch_size": rules.one_of("auto") | rules.COUNT,
        "average": rules.FLAG | rules.WHOLE,
        "shuffle": rules.FLAG,
        "max_iter": rules.NONE | rules.COUNT,
        "tol": rules.NONE | rules.NON_NEGATIVE | _MINUS_INFINITY,
        "early_stopping": rules.FLAG,
        "validation_fraction": rules.FRACTION,
        "n_iter_no_change": rules.COUNT,
    }
    _arrays_in_fit = (7, 3)
    _remedy = "Lower the weights or a given eta0, or rescale X"

    penalty: str | None
    alpha: float
    l1_ratio: float | None
    batch_size: int | str
    average: bool | int
    shuffle: bool
    max_iter: int | None
    tol: float | None
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    random_state: Any
    t_: float
    _scale: tuple[Any, ...] | None = None
    _error_size = 0.0
    _origins: np.ndarray | None = None
    """What is taken off each column, in every call, if any is like a timestamp."""
    _unaveraged_weights: np.ndarray | None = None

    def _update_rule(self) -> UpdateRule:
        raise NotImplementedError

    def _task(self, targets: Any) -> Task:
        raise NotImplementedError

    def _tolerances(self, tol: float) -> tuple[Tolerance, Tolerance]:
        """What `tol` means for the objective, and for a measure of error."""
        return Tolerance(tol), Tolerance(tol)

    def _penalty_and_alpha(self) -> tuple[Penalty, float]:
        if self.penalty in (None, "none"):
            return Penalty(), 0.0
        share = _L1_SHARES.get(self.penalty, self.l1_ratio)
        if share is None:
            raise ValueError('penalty="elasticnet" needs an l1_ratio from 0 to 1, not None.')
        return Penalty(float(share)), float(self.alpha)

    @property
    def _watches_objective(self) -> bool:
        return self.tol not in (None, -math.inf)

    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Train for up to `max_iter` epochs, and stop on a plateau.

        Parameters
        ----------
        X : array, sparse matrix, data frame or tensor of shape (n_samples, n_features)
            The training rows. A Dask array stays on its workers.
        y : array of shape (n_samples,)
            Labels or targets. A classifier also takes an indicator matrix (n_samples, n_labels).
        coef_init : array of the shape of `coef_`, optional
            The weights to start from.
        intercept_init : array of the shape of `intercept_`, optional
            The intercept to start from.
        sample_weight : array of shape (n_samples,), optional
            Scales each row's updates.
        """
        start = (coef_init, intercept_init)
        with self._draft() as draft:
            if is_dask(X) and (self.early_stopping or self.warm_start):
                raise ValueError(
                    "With a Dask array, early_stopping and warm_start are not available."
                )
            data = draft._read_training_set(X, y, sample_weight)
            data.require_classes(self.class_weight, 1)
            if is_given := any(each is not None for each in start):
                draft._start_from(data, *start)
            with draft._on_used_features(data, resume=is_given) as (data, _):
                status = draft._train(data, self.max_iter or 1000, resume=is_given)
            if status is Status.OUT_OF_ITERATIONS and self._watches_objective:
                rules.warn(
                    f"{type(self).__name__} had not reached a plateau after {draft.n_iter_} "
                    "epochs. Raise max_iter, or pass tol=None to run a fixed number of epochs.",
                    ConvergenceWarning,
                )
        return self

    def _start_from(self, data: TrainingSet, coef: Any, intercept: Any) -> None:
        """Become a model with these weights, which has seen no rows."""
        bias, (outputs, width) = float(self.fit_intercept), (data.targets.outputs, data.shape[1])
        if self.warm_start and hasattr(self, "coef_") and (coef is None or intercept is None):
            self._store(self._starting_weights(data, bias), bias, data.targets)
        else:
            self._store(np.zeros((width + 1, outputs)), bias, data.targets)
            self.intercept_ = np.zeros(outputs)
        if coef is not None:
            self.coef_ = self._as_coef(_given("coef_init", coef, (outputs, width)))
        if intercept is not None:
            self.intercept_ = _given("intercept_init", intercept, (outputs,))
            if self.intercept_.any() and not bias:
                raise ValueError("intercept_init must be zero with fit_intercept=False.")
        self.t_, self._error_size = 1.0, 0.0
        self._scale = self._origins = self._unaveraged_weights = None

    def _check_more(self) -> None:
        if self.early_stopping:
            raise ValueError("partial_fit runs one epoch, so it needs early_stopping=False.")
        if isinstance(self.class_weight, str):
            raise ValueError(
                'partial_fit cannot know what class_weight="balanced" means for all the data. '
                "Pass a dict, such as one from sklearn.utils.compute_class_weight."
            )

    def _fit_more(self, *batch: Any) -> Self:
        with self._draft() as draft:
            draft._check_more()
            data = draft._read_more(*batch)
            with draft._on_used_features(data, resume=True) as (data, _):
                draft._train(data, 1, hasattr(self, "coef_"))
        return self

    def _bytes_of_a_feature(self, in_coef: int) -> int:
        return in_coef * (2 if self.average else 1) + 8  # and its mean square

    def _known_features(self) -> list[np.ndarray]:
        known = super()._known_features()
        if self._unaveraged_weights is not None:
            known.append(nonzero_rows(self._unaveraged_weights[:-1]))
        if self._scale is not None:
            known += [nonzero_rows(self._scale[0]), self._scale[3]]
        return known if self._origins is None else [*known, nonzero_rows(self._origins)]

    def _narrow(self, used: np.ndarray) -> None:
        super()._narrow(used)
        if self._origins is not None:
            self._origins = self._origins[used]
        if self._unaveraged_weights is not None:
            self._unaveraged_weights = self._unaveraged_weights[np.append(used, -1)]
        if (scale := self._scale) is not None:
            self._scale = (scale[0][used], *scale[1:3], np.searchsorted(used, scale[3]), *scale[4:])

    def _widen(self, used: np.ndarray, width: int) -> None:
        super()._widen(used, width)
        if self._origins is not None:
            self._origins = widened(self._origins, used, width)
        if (weights := self._unaveraged_weights) is not None:
            self._unaveraged_weights = widened(weights, np.append(used, width), width + 1)
        if (scale := self._scale) is not None:
            self._scale = (widened(scale[0], used, width), *scale[1:3], used[scale[3]], *scale[4:])

    def _train(self, data: TrainingSet, epochs: int, resume: bool) -> Status:
        targets, bias = data.targets, float(self.fit_intercept)
        tol, error_tol = self._tolerances(max(self.tol or 0, 0))
        settings = MinibatchSettings(
            rule=self._update_rule(),
            batch_size=None if self.batch_size == "auto" else int(self.batch_size),
            shuffle=bool(self.shuffle),
            average_from=int(self.average) or None,
            max_epochs=int(epochs),
            tol=tol if self._watches_objective else None,
            error_tol=error_tol,
            patience=self.n_iter_no_change,
            task=self._task(targets),
        )
        generator = self._generator(int(self.t_) if resume else 1)
        measure = "held-out error" if self.early_stopping else "loss"
        with (
            self._on_device(data, effort=effort(settings, data.shape[0])) as data,
            progress_bar(self.verbose, type(self).__name__, measure, epochs) as progress,
        ):
            if resume:
                state = self._resumed_state(bias, targets)
            else:
                state = MinibatchState(self._starting_weights(data, bias))
            data = data.map(Part.uploaded)
            if state.scale is None:
                can_shift = bias and not settings.rule.schedule and data.dtype == np.float64
                self._origins = _origins(data) if can_shift else None
            if (origins := self._origins) is not None:
                data, state = data.map(with_shifted_matrix, origins), _moved(state, origins)
            state, self.n_iter_, status = self._run_epochs(
                data, state, settings, generator, progress
            )
        if status is Status.STALLED:
            raise ValueError(
                f"{type(self).__name__} overflowed in epoch {self.n_iter_}. {self._remedy} "
                "with sklearn.preprocessing.MaxAbsScaler."
            )
        self._keep(state if origins is None else _moved(state, -origins), bias, targets)
        return status

    def _keep(self, state: MinibatchState, bias: float, targets: Any) -> None:
        self._store(state.model, bias, targets)
        self.t_ = float(state.rows_seen + 1)
        # Plain values, so that a pickle names no private class.
        self._averaged_steps = state.averaged_steps
        self._unaveraged_weights = state.weights if state.averaged_steps else None
        self._scale, self._error_size = state.scale, state.error_size
        self.solver_ = "minibatch"

    def _run_epochs(
        self,
        data: TrainingSet,
        state: MinibatchState,
        settings: MinibatchSettings,
        generator: np.random.Generator,
        progress: Progress,
    ) -> tuple[MinibatchState, int, Status]:
        shards, held_out = data.shards(self.class_weight, float(self.fit_intercept)), None
        if not isinstance(shards, LocalRows):
            return mix_epochs(shards, state, settings, generator, progress)
        if self.early_stopping:
            held_out = self._hold_out(data.targets, shards.state.weighted_rows(), generator)
        return run_epochs(shards.state, state, settings, generator, progress, held_out)

    def _resumed_state(self, bias: float, targets: Any) -> MinibatchState:
        state = MinibatchState(
            self._current_weights(bias),
            rows_seen=int(self.t_) - 1,
            scale=self._scale,
            error_size=self._error_size,
        )
        if self._unaveraged_weights is None or not self.average:
            return state
        return dataclasses.replace(
            state,
            weights=self._unaveraged_weights,
            average=state.weights,
            averaged_steps=self._averaged_steps,
        )

    def _generator(self, position: int) -> np.random.Generator:
        """A seed gives each call of `partial_fit` its own order, through `position`."""
        source = self.random_state
        if isinstance(source, np.random.Generator):
            return source
        if source is None or isinstance(source, np.random.RandomState):
            source = (source or np.random).randint(2**31 - 1)
        return np.random.default_rng([source, position])

    def _hold_out(
        self, targets: Any, weighted: np.ndarray, generator: np.random.Generator
    ) -> np.ndarray:
        """Flag a share of each class's weighted rows, but never a class's last one."""
        rows = generator.permutation(np.flatnonzero(weighted))
        has_classes = isinstance(targets, Labels) and not targets.multilabel
        groups = to_numpy(targets.codes)[rows] if has_classes else np.zeros(len(rows), np.intp)
        by_group, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
        quotas = np.minimum(np.ceil(self.validation_fraction * sizes), sizes - 1)
        ranks = np.arange(len(rows)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        held_out = np.zeros(len(weighted), bool)
        held_out[rows[by_group]] = ranks < np.repeat(quotas, sizes)
        if not held_out.any():
            cause = "every class has only one" if has_classes else "there is only one"
            raise ValueError(
                f"early_stopping has no rows to hold out, as {cause}. Pass more rows, or "
                "early_stopping=False."
            )
        return held_out


def _origins(data: TrainingSet) -> np.ndarray | None:
    centres = column_offsets(data, is_penalised=True).centres
    return centres if centres is not None and np.abs(centres).max() > _REMOTE else None


def _moved(state: MinibatchState, origins: np.ndarray) -> MinibatchState:
    """The same scores, for rows from which the origins are taken."""
    average = None if state.average is None else shifted_weights(state.average, origins)
    weights = shifted_weights(state.weights, origins)
    return dataclasses.replace(state, weights=weights, average=average)


def _given(name: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A copy. With one output, that axis may be left out."""
    try:
        array = to_numpy(dense_array(value)).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold real numbers.") from None
    if array.shape != shape and not (shape[0] == 1 and array.shape == shape[1:]):
        raise ValueError(
            f"For this data {name} must have shape {shape}, not {array.shape}. If these are the "
            "rows' weights, pass them as sample_weight=."
        )
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array.reshape(shape)


class OnlineClassifier(LinearClassifier, OnlineModel):
    def _task(self, targets: Labels) -> Task:
        return "classes" if targets.outputs > 1 and not targets.multilabel else "labels"

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        extend: bool = False,
    ) -> Self:
        """Train for one epoch on these rows, going on from the current model.

        `classes` lists every class. The first call needs it, unless `y` is an indicator matrix.
        In a later one, `extend=True` takes on new classes, and further features after the known
        ones. A new class is fitted in full at once, and its rows don't change the old ones.
        """
        if not self._is_extending(extend):
            return self._fit_more(X, y, classes, sample_weight)
        with self._draft() as draft:
            draft._check_more()
            features, labels = draft._extend(X, y, classes)
            if len(labels.classes) == len(self.classes_):
                draft._fit_more(X, y, None, sample_weight)
            else:
                add_classes(draft, X, features, labels, sample_weight)
        return self
