"""What the `cv` argument means."""

import warnings
from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit, check_cv

from gpulin import _validation as rules
from gpulin._arrays import unwrapped
from gpulin._estimators.core.labels import Labels, row_count
from gpulin._jit.threads import spans

MAX_SCORES = 1 << 24


class Fold(NamedTuple):
    train: np.ndarray
    held_out: np.ndarray

    def weights(self, samples: np.ndarray) -> np.ndarray:
        """Each row's weight in training, where it may come up any number of times."""
        return samples * np.bincount(self.train, minlength=len(samples))


def development_set(cv: Any, groups: Any) -> tuple[Any, Any] | None:
    """`cv` if it is `(X, y)`, and not a pair of folds."""
    if not isinstance(cv, list | tuple) or len(cv) != 2 or all(map(_is_fold, cv)):
        return None
    if groups is not None:
        raise ValueError(
            "A development set would ignore groups. Pass a splitter, such as GroupKFold()."
        )
    return cv[0], cv[1]


def _is_fold(value: Any) -> bool:
    is_pair = isinstance(value, list | tuple) and len(value) == 2
    return is_pair and all(np.ndim(rows) == 1 for rows in value)


def cut_folds(cv: Any, X: Any, y: np.ndarray, groups: Any, *, stratify: bool) -> list[Fold]:
    rows, stratify = y.shape[0], stratify and y.ndim == 1
    if groups is not None and (cv is None or isinstance(cv, Real)):
        raise ValueError(f"cv={cv} would ignore groups. Pass a splitter, such as GroupKFold().")
    if rules.FRACTION.accepts(cv):
        cv = (StratifiedShuffleSplit if stratify else ShuffleSplit)(1, test_size=cv, random_state=0)
    try:
        splitter = check_cv(cv, y, classifier=stratify)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "cv must be a number of folds from 2 up, a share to hold out, a splitter, a list of "
            f"(train, held-out) rows, or a development set (X, y). {str(error)[:200]}"
        ) from None
    with warnings.catch_warnings():
        # `warn_of_missing_classes` says which.
        warnings.filterwarnings("ignore", "The least populated class")
        splits = list(splitter.split(X, y, groups))
    if not splits:
        raise ValueError("cv gave no fold. A generator of folds is used up by one fit.")
    return [Fold(*(_rows(part, rows, n) for part in split)) for n, split in enumerate(splits)]


def _rows(part: Any, rows: int, fold: int) -> np.ndarray:
    try:
        chosen = np.arange(rows)[np.asarray(part)] if len(part) else None
    except (IndexError, TypeError) as error:
        raise ValueError(f"Fold {fold} of cv does not list rows of X: {error}") from None
    if chosen is None or not chosen.size:
        raise ValueError(f"Fold {fold} of cv has no row to train on, or none held out.")
    return chosen


def warn_of_missing_classes(labels: Labels, totals: list[np.ndarray], where: str = "") -> None:
    """From the `Labels.class_totals` of each fold's training rows."""
    present = (np.array(totals)[..., 1] if labels.multilabel else np.array(totals)) > 0
    if not present.all():
        names = labels.classes[~present.all(axis=0)].tolist()
        listed = ", ".join(map(repr, names[:10])) + ", ..." * (len(names) > 10)
        where = where or f"In {np.sum(~present.all(axis=1))} of {len(present)} folds"
        rules.warn(
            f"{where}, the training rows lack a rare {'label' if labels.multilabel else 'class'}: "
            f"{listed}. Such a fold cannot learn it, and scores lower for that."
        )


def in_runs(X: Any, outputs: int) -> Iterator[Any]:
    """Copies of so few rows that their scores are small, or `X` itself if those are."""
    X = X if hasattr(X, "shape") or hasattr(X, "__len__") else list(X)
    runs = spans(row_count(X), max(MAX_SCORES // outputs, 1))
    return (take_rows(X, np.r_[run]) for run in runs) if runs[1:] else iter([X])


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """A copy of some rows of a matrix, a frame or a list of documents."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    found = unwrapped(X)
    X = X if found.from_torch else found.values
    if not hasattr(X, "shape"):
        X = X if hasattr(X, "__getitem__") else np.asarray(X)
        return [X[row] for row in rows.tolist()]
    with found.device():
        return (X.tocsr() if hasattr(X, "tocsr") else X)[rows]
