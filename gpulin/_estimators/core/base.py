"""What all linear models share: the frame of a fit, scoring and, for classifiers, prediction."""

import copy
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from gpulin import _validation as rules
from gpulin._arrays import (
    Array,
    Features,
    dense_array,
    device_of,
    is_dask,
    parse_device,
    read_features,
    sparse_columns,
    to_csr,
    to_numpy,
    together,
)
from gpulin._arrays.frames import with_feature_names
from gpulin._arrays.host.memory import require_address_space, require_host_memory
from gpulin._arrays.unused import (
    naming_columns,
    narrowed,
    nonzero_rows,
    union,
    used_features,
    widened,
)
from gpulin._estimators.core.labels import Labels, extended_classes, label_array, read_labels
from gpulin._estimators.core.on_dask import lazy_on_dask, read_chunks, score_chunks
from gpulin._estimators.core.ranking import Rank, Ranks, exact_matches
from gpulin._estimators.core.training_set import Part, Placement, TrainingSet, fitting
from gpulin._estimators.core.weights import read_sample_weight, require_weight
from gpulin._scoring import output_groups, score_rows
from gpulin._solvers import LocalRows
from gpulin._state import Stateful


class LinearModel(Stateful, BaseEstimator):
    _rules: ClassVar[dict[str, rules.Rule]] = {
        "fit_intercept": rules.FLAG,
        "class_weight": rules.NONE | rules.one_of("balanced") | rules.WEIGHT_TABLES,
        "random_state": rules.NONE | rules.WHOLE | rules.RANDOM_STATE,
        "warm_start": rules.FLAG,
        "verbose": rules.FLAG | rules.WHOLE,
        "n_jobs": rules.NONE | rules.NON_ZERO,
    }
    _arrays_in_fit: ClassVar[tuple[int, int]]
    _unused_weights_are_zero: ClassVar[bool] = True

    fit_intercept: bool
    class_weight: Any = None
    warm_start: bool = False
    verbose: int
    n_jobs: int | None
    device: str
    coef_: np.ndarray
    intercept_: Any
    _multilabel = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _check_arguments(self) -> None:
        rules.check_parameters(self, self._rules)
        parse_device(self.device)

    @contextmanager
    def _draft(self) -> Iterator[Self]:
        with super()._draft() as draft:
            is_sparse = hasattr(getattr(draft, "coef_", None), "nnz")
            yield draft.densify() if is_sparse and hasattr(draft, "partial_fit") else draft

    def sparsify(self) -> Self:
        """Make `coef_` a SciPy CSR matrix. That shrinks a model of mostly zeros."""
        self._require_fitted()
        self.coef_ = to_csr(self.coef_)
        return self

    def densify(self) -> Self:
        """Make `coef_` an array again, after `sparsify` or `prune`."""
        self._require_fitted()
        self.coef_ = self._as_coef(self._coef_table())
        return self

    @property
    def _by_output(self) -> Any:
        """`coef_` as (k, d), dense or sparse."""
        return self.coef_[None] if self.coef_.ndim == 1 else self.coef_

    @property
    def _weights(self) -> Any:
        """The same as (d, k)."""
        return self._by_output.T

    def _coef_table(self, outputs: slice = slice(None)) -> np.ndarray:
        """Rows of `coef_` as an array (k, d), in whatever form it is kept."""
        coef = self._by_output
        if not hasattr(coef, "nnz"):
            return coef[outputs]
        coef = coef.tocsr()[outputs, :]
        size = math.prod(coef.shape) * coef.dtype.itemsize
        require_address_space(size, "A dense coef_", "Keep it sparse.")
        return coef.toarray("F")

    def _as_coef(self, table: np.ndarray) -> np.ndarray:
        return table

    def _require_fitted(self) -> None:
        if not hasattr(self, "coef_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _read(self, X: Any, *, reset: bool) -> Features:
        named = hasattr(X, "columns") or hasattr(self, "feature_names_in_")
        features = read_features(X)
        if named:
            header = with_feature_names(X, features.shape[1])
            validate_data(self, header, reset=reset, skip_check_array=True, ensure_2d=False)
        if reset:
            self.n_features_in_ = features.shape[1]
        width = self.n_features_in_ if reset or not hasattr(self, "coef_") else self.coef_.shape[-1]
        if features.shape[1] != width:
            raise ValueError(
                f"X has {features.shape[1]} features, but {type(self).__name__} is expecting "
                f"{width} features as input. Prepare X as for training, with the "
                "same fitted vectorizer."
            )
        return features

    def _read_targets(self, y: Any, rows: int) -> Any:
        raise NotImplementedError

    def _read_training_set(
        self, X: Any, y: Any, sample_weight: Any, *, on_dask: bool = True
    ) -> TrainingSet:
        if on_dask and is_dask(X):
            return read_chunks(self, X, y, sample_weight)
        features = self._read(X, reset=True)
        return TrainingSet.of(features, self._read_targets(y, features.shape[0]), sample_weight)

    def _placement(self, **job: Any) -> Placement:
        return Placement(self.device, self.n_jobs, self._arrays_in_fit, **job)

    def _smaller_model(self, targets: Any) -> str:
        return "Use fewer features or classes."

    @contextmanager
    def _on_device(self, data: TrainingSet, **job: Any) -> Iterator[TrainingSet]:
        """Parts that have their device, and are not yet on it."""
        placement = self._placement(**job)
        if data.copies and self.n_jobs is None:
            placement = placement._replace(n_jobs=data.copies[1])
        data = data.map(Part.on_device, placement)
        devices, dtypes, homes, sizes = zip(*data.parts.total(Part.describe), strict=True)
        if len(homes) > 1 and set(devices) != {"cpu"}:
            entries = Counter[Any]()
            for home, size in zip(homes, sizes, strict=True):
                entries[home] += size + 1
            data = data.map(Part.share_device, entries)
            data.parts.total(Part.describe)  # all have measured the room before any takes some
        self.device_ = ", ".join(sorted(set(devices)))
        with data.parts.backend.active():
            yield data._replace(dtype=np.result_type(*set(dtypes)))

    @contextmanager
    def _on_used_features(
        self, data: TrainingSet, *held_out: Features, resume: bool = False
    ) -> Iterator[tuple[TrainingSet, np.ndarray | None]]:
        """Train without the features that nothing has, if they are most. Also gives the others."""
        (rows, width), outputs = data.shape, data.targets.outputs
        resume = hasattr(self, "coef_") and (resume or self.warm_start)
        if (used := self._features_in_use(data, held_out, resume)) is None:
            yield data, None
            return
        assert isinstance(data.parts, LocalRows)
        part = data.parts.state
        require_address_space(
            width * self._bytes_of_a_feature(outputs * part.features.dtype.itemsize),
            fitting(rows, width, outputs),
            self._smaller_model(data.targets),
        )
        if resume:
            self._narrow(used)
        narrow = LocalRows(replace(part, features=narrowed(part.features, used)))
        with naming_columns(used, part.features, *held_out):
            yield data._replace(parts=narrow, shape=(rows, len(used))), used
        self._widen(used, width)

    def _features_in_use(
        self, data: TrainingSet, held_out: tuple[Features, ...], resume: bool
    ) -> np.ndarray | None:
        width = data.shape[1]
        fits = not resume or self.coef_.shape[-1] == width
        if not (isinstance(data.parts, LocalRows) and fits and self._unused_weights_are_zero):
            return None
        found = []
        for features in (data.parts.state.features, *held_out):
            if (own := used_features(features, data.targets.outputs)) is None:
                return None
            found.append(own)
        used = union(width, *found, *(self._known_features() if resume else []))
        return used if 2 * len(used) <= width else None

    def _bytes_of_a_feature(self, in_coef: int) -> int:
        return in_coef

    def _known_features(self) -> list[np.ndarray]:
        return [nonzero_rows(self.coef_.T)]

    def _narrow(self, used: np.ndarray) -> None:
        self.coef_ = self.coef_.T[used].T

    def _widen(self, used: np.ndarray, width: int) -> None:
        self.coef_ = widened(self.coef_.T, used, width).T

    def _starting_weights(self, data: TrainingSet, bias: float) -> np.ndarray:
        """(d + 1, k): zeros, or under `warm_start` the fitted model."""
        if self._starts_warm(data):
            return self._current_weights(bias)
        return np.zeros((data.shape[1] + 1, data.targets.outputs), data.dtype)

    def _starts_warm(self, data: TrainingSet) -> bool:
        if not (self.warm_start and hasattr(self, "coef_")):
            return False
        same_classes = self.classes_.tolist() == data.targets.classes.tolist()
        if self.coef_.shape != (data.targets.outputs, data.shape[1]) or not same_classes:
            raise ValueError(
                "warm_start needs the features and classes of the fitted model, which has "
                f"{self.coef_.shape[1]} features and {len(self.classes_)} classes. Set "
                "warm_start=False to start again."
            )
        return True

    def _current_weights(self, bias: float, outputs: slice = slice(None)) -> np.ndarray:
        coef = self._coef_table(outputs)
        weights = np.zeros((coef.shape[1] + 1, len(coef)), coef.dtype)
        weights[:-1] = coef.T
        if bias:
            weights[-1] = np.atleast_1d(self.intercept_)[outputs] / bias
        return weights

    def _store(self, weights: np.ndarray, bias: float, labels: Any) -> None:
        # A transposed view: scoring reads the weights feature by feature.
        self.coef_ = weights[:-1].T
        # In float32, any other factor would round the intercept that was certified.
        self.intercept_ = weights[-1].astype(weights.dtype if bias in (0, 1) else float) * bias
        self.classes_ = labels.classes
        self._multilabel = labels.multilabel

    def _read_new(self, X: Any) -> Features:
        self._require_fitted()
        return self._read(X, reset=False)

    def _scores(self, X: Any, *decide: Callable[[Array], Array]) -> tuple[Array, Features]:
        """(n, k) scores, or what `decide` makes of them, on the device where `X` lives."""
        features = self._read_new(X)
        return self._product(features, self._by_output, self.intercept_, *decide), features

    def _product(self, features: Features, coef: Any, intercept: Any, decide: Any = None) -> Array:
        return score_rows(features, self, coef, intercept, decide)


def decided(scores: Array, multilabel: bool) -> Array:
    """An indicator matrix, or positions in `classes_`."""
    if multilabel:
        return scores > 0
    return (scores[:, 0] > 0).view(np.int8) if scores.shape[1] == 1 else scores.argmax(1)


class LinearClassifier(Ranks, ClassifierMixin, LinearModel):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _read_targets(self, y: Any, rows: int) -> Labels:
        return read_labels(y, rows)

    def _read_more(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> TrainingSet:
        """For `partial_fit`."""
        features = self._read(X, reset=not hasattr(self, "coef_"))
        labels = self._more_labels(y, features.shape[0], classes)
        return TrainingSet.of(features, labels, sample_weight)

    def _extend(self, X: Any, y: Any, classes: Any) -> tuple[Features, Labels]:
        """Take on any further features of `X`, and read `y` under its new classes too."""
        rows, width = read_features(X).shape
        if width > self.coef_.shape[1] and not hasattr(self, "feature_names_in_"):
            self._add_features(width)
            self.n_features_in_ = width
        wider = copy.copy(self)
        wider.classes_ = extended_classes(self.classes_, self._multilabel, y, rows)
        return self._read(X, reset=False), wider._more_labels(y, rows, classes)

    def _add_features(self, width: int) -> None:
        known = union(width, *self._known_features(), np.zeros(1, int))
        self._narrow(known)
        self._widen(known, width)

    def _is_extending(self, extend: bool) -> bool:
        rules.require("extend", extend, rules.FLAG)
        return extend and hasattr(self, "coef_")

    def _more_labels(self, y: Any, rows: int, classes: Any) -> Labels:
        if not hasattr(self, "coef_"):
            if (
                classes is None
                and sparse_columns(y) is None
                and dense_array(y).shape[1:] in ((), (1,))
            ):
                raise ValueError("The first call of partial_fit needs `classes`, with every class.")
            return read_labels(y, rows, classes)
        if classes is not None and set(to_numpy(classes).tolist()) != set(self.classes_.tolist()):
            raise ValueError(
                f"`classes` differs from the model's, {self.classes_.tolist()}. To add those "
                "that y has, pass extend=True."
            )
        labels = read_labels(y, rows, self.classes_)
        if labels.multilabel != self._multilabel:
            form = "an indicator matrix" if self._multilabel else "one label for each row"
            raise ValueError(f"The model was trained on {form}, so y must have that form too.")
        return labels

    @lazy_on_dask
    def decision_function(self, X: Any) -> Any:
        """Return scores: (n,) for two classes, where above 0 means `classes_[1]`, or (n, k)."""
        scores, features = self._scores(X)
        return features.in_callers_library(scores[:, 0] if scores.shape[1] == 1 else scores)

    @lazy_on_dask
    def predict(self, X: Any) -> Any:
        """Return each row's class or, for a multilabel model, an indicator matrix of 0 and 1."""
        if self._multilabel and hasattr(X, "shape") and len(X.shape) == 2:
            rows, count = X.shape[0], len(self.classes_)
            purpose = f"An indicator matrix of {rows:,} rows x {count:,} labels"
            require_host_memory(9 * rows * count, purpose, "Use predict_top_k, or fewer rows.")
        codes, features = self._scores(X, self._decide)
        with features.device():
            if self._multilabel:
                return features.in_callers_library(codes.astype(np.int64))
            return features.in_callers_library(features.look_up(self.classes_, codes))

    def _ranked(self, X: Any, rank: Rank) -> tuple[Array, Features]:
        features, coef, best = self._read_new(X), self._by_output, None
        groups = output_groups(coef, features.values)
        if len(groups) == 1 or len(self.classes_) == 2:
            return self._product(features, coef, self.intercept_, rank), features
        for group in groups:
            found = self._product(features, coef[group], self.intercept_[group], rank)
            best = found if best is None else rank.merged(best, found, group.start)
        return best, features

    def _decide(self, scores: Array) -> Array:
        return decided(scores, self._multilabel)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. A multilabel row counts only if all its labels are right."""
        if is_dask(X):
            return score_chunks(self, X, y, sample_weight)
        if self._multilabel and (truth := sparse_columns(y)) is not None:
            return exact_matches(self, X, read_labels(truth, truth.shape[0]), sample_weight)
        predicted = dense_array(self.predict(X))
        truth = label_array(y, len(predicted))
        weights = read_sample_weight(sample_weight, truth)
        if truth.shape != predicted.shape:
            raise ValueError(f"y has shape {truth.shape}, but predictions have {predicted.shape}.")
        kinds = (truth.dtype.kind, predicted.dtype.kind)
        if "O" not in kinds and (kinds[0] in "US") != (kinds[1] in "US"):
            raise ValueError(f"y holds {truth.dtype}, but the classes are {predicted.dtype}.")
        truth, predicted, weights = together(truth, predicted, weights)
        with device_of(weights):
            require_weight(weights)
            right = (truth == predicted).reshape(len(truth), -1).all(axis=1)
            return float((right * weights).sum() / weights.sum())
