"""The fit that `Perceptron` and `SGDClassifier` share."""

import dataclasses
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpulin import _validation as rules
from gpulin._arrays import is_dask, to_numpy
from gpulin._arrays.unused import nonzero_rows, widened
from gpulin._estimators.base import LinearClassifier
from gpulin._estimators.labels import Labels
from gpulin._estimators.progress import progress_bar
from gpulin._estimators.training_set import TrainingSet
from gpulin._solvers import (
    LocalRows,
    MinibatchSettings,
    MinibatchState,
    Progress,
    Status,
    UpdateRule,
    mix_epochs,
    run_epochs,
)


class OnlineClassifier(LinearClassifier):
    _rules: ClassVar[dict[str, rules.Rule]] = {
        **LinearClassifier._rules,
        "batch_size": rules.COUNT,
        "average": rules.FLAG | rules.WHOLE,
        "shuffle": rules.FLAG,
        "max_iter": rules.NONE | rules.COUNT,
        "tol": rules.NONE | rules.NON_NEGATIVE,
        "early_stopping": rules.FLAG,
        "validation_fraction": rules.FRACTION,
        "n_iter_no_change": rules.COUNT,
    }
    _arrays_in_fit = (7, 3)
    _tol_is_relative = False

    batch_size: int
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
    _unaveraged_weights: np.ndarray | None = None

    def _update_rule(self) -> UpdateRule:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for up to `max_iter` epochs, and stop on a plateau.

        Parameters
        ----------
        X : array, sparse matrix, data frame or tensor of shape (n_samples, n_features)
            The training rows. A Dask array stays on its workers.
        y : labels of shape (n_samples,), or an indicator matrix (n_samples, n_labels)
        sample_weight : array of shape (n_samples,), optional
            Scales each row's updates.
        """
        with self._draft() as draft:
            if is_dask(X) and (self.early_stopping or self.warm_start):
                raise ValueError(
                    "With a Dask array, early_stopping and warm_start are not available."
                )
            data = draft._read_training_set(X, y, sample_weight)
            data.require_classes(self.class_weight, 1)
            with draft._on_used_features(data) as (data, _):
                status = draft._train(data, self.max_iter or 1000, resume=False)
            if status is Status.OUT_OF_ITERATIONS and self.tol is not None:
                rules.warn(
                    f"{type(self).__name__} had not reached a plateau after {draft.n_iter_} "
                    "epochs. Raise max_iter, or pass tol=None to run a fixed number of epochs.",
                    ConvergenceWarning,
                )
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows, going on from the current model.

        `classes` lists every class that will ever come. The first call needs it, unless `y` is an
        indicator matrix.
        """
        with self._draft() as draft:
            if self.early_stopping:
                raise ValueError("partial_fit runs one epoch, so it needs early_stopping=False.")
            if isinstance(self.class_weight, str):
                raise ValueError(
                    'partial_fit cannot know what class_weight="balanced" means for all the data. '
                    "Pass a dict, such as one from sklearn.utils.compute_class_weight."
                )
            data = draft._read_more(X, y, classes, sample_weight)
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
            known += [nonzero_rows(self._scale[0]), *self._scale[3:4]]
        return known

    def _narrow(self, used: np.ndarray) -> None:
        super()._narrow(used)
        if self._unaveraged_weights is not None:
            self._unaveraged_weights = self._unaveraged_weights[np.append(used, -1)]
        if (scale := self._scale) is not None:
            listed = (np.searchsorted(used, features) for features in scale[3:4])
            self._scale = (scale[0][used], *scale[1:3], *listed, *scale[4:])

    def _widen(self, used: np.ndarray, width: int) -> None:
        super()._widen(used, width)
        if (weights := self._unaveraged_weights) is not None:
            self._unaveraged_weights = widened(weights, np.append(used, width), width + 1)
        if (scale := self._scale) is not None:
            listed = (used[features] for features in scale[3:4])
            self._scale = (widened(scale[0], used, width), *scale[1:3], *listed, *scale[4:])

    def _train(self, data: TrainingSet, epochs: int, resume: bool) -> Status:
        labels, bias = data.targets, float(self.fit_intercept)
        settings = MinibatchSettings(
            rule=self._update_rule(),
            batch_size=int(self.batch_size),
            shuffle=bool(self.shuffle),
            average_from=int(self.average) or None,
            max_epochs=int(epochs),
            tol=self.tol,
            tol_is_relative=self._tol_is_relative,
            patience=self.n_iter_no_change,
            multiclass=labels.outputs > 1 and not labels.multilabel,
        )
        generator = self._generator(int(self.t_) if resume else 1)
        measure = "held-out error" if self.early_stopping else "loss"
        with (
            self._on_device(data, batch_size=settings.batch_size) as data,
            progress_bar(self.verbose, type(self).__name__, measure, epochs) as progress,
        ):
            state = (
                self._resumed_state(bias)
                if resume
                else MinibatchState(self._starting_weights(data, bias))
            )
            state, self.n_iter_, status = self._run_epochs(
                data, state, settings, generator, progress
            )
        if status is Status.STALLED:
            raise ValueError(
                f"{type(self).__name__} overflowed in epoch {self.n_iter_}. Lower the "
                "weights or a given eta0, or rescale X with sklearn.preprocessing.MaxAbsScaler."
            )
        self._store(state.model, bias, labels)
        self.t_ = float(state.rows_seen + 1)
        # Plain values, so that a pickle names no private class.
        self._averaged_steps = state.averaged_steps
        self._unaveraged_weights = state.weights if state.averaged_steps else None
        self._scale = state.scale
        return status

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

    def _resumed_state(self, bias: float) -> MinibatchState:
        state = MinibatchState(
            self._current_weights(bias),
            rows_seen=int(self.t_) - 1,
            scale=self._scale,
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
        self, labels: Labels, weighted: np.ndarray, generator: np.random.Generator
    ) -> np.ndarray:
        """Flag a share of each class's weighted rows, but never a class's last one."""
        rows = generator.permutation(np.flatnonzero(weighted))
        groups = np.zeros(len(rows), np.intp) if labels.multilabel else to_numpy(labels.codes)[rows]
        by_group, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
        quotas = np.minimum(np.ceil(self.validation_fraction * sizes), sizes - 1)
        ranks = np.arange(len(rows)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        held_out = np.zeros(len(weighted), bool)
        held_out[rows[by_group]] = ranks < np.repeat(quotas, sizes)
        if not held_out.any():
            raise ValueError(
                "early_stopping has no rows to hold out, as every class has only one. Pass more "
                "rows, or early_stopping=False."
            )
        return held_out
