"""What the `cv` argument means."""

import copy
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit, check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from gpulin import _validation as rules
from gpulin._arrays import unwrapped
from gpulin._estimators.core.labels import Labels, row_count
from gpulin._estimators.selection.copies import first_copies
from gpulin._jit.threads import spans

MAX_SCORES = 1 << 24


class Given(NamedTuple):
    """The arguments of `fit`, as they came."""

    X: Any
    y: Any
    sample_weight: Any
    groups: Any


class Fold(NamedTuple):
    train: np.ndarray
    held_out: np.ndarray

    def weights(self, samples: np.ndarray) -> np.ndarray:
        """Each row's weight in training, where it may come up any number of times."""
        return samples * np.bincount(self.train, minlength=len(samples))


class HeldOut(NamedTuple):
    """Scores of rows, each from a model that did not train on it."""

    rows: np.ndarray
    """Their numbers. A splitter may hold a row out never, or several times."""
    scores: np.ndarray
    """(n, outputs). A class that the fold's model never saw scores minus infinity."""
    labels: Labels
    weights: np.ndarray
    originals: np.ndarray
    """The number of the first row that each is a copy of, or its own."""
    is_unknown: np.ndarray
    """Whether that model had a weight for none of the row's features."""
    columns: np.ndarray | None = None
    """If only each row's best `scores` were kept: their labels, best first."""


def development_set(cv: Any, groups: Any) -> tuple[Any, Any] | None:
    """`cv` if it is `(X, y)`, and not a pair of folds."""
    if not isinstance(cv, list | tuple) or len(cv) != 2 or all(map(_is_fold, cv)):
        return None
    if groups is not None:
        raise ValueError(
            "A development set would ignore groups. Pass a splitter, such as GroupKFold()."
        )
    return cv[0], cv[1]


def with_requests(request: Any, cv: Any, estimator: Any = None) -> Any:
    """A `fit`'s metadata request, which asks for what its splitter and its estimator do."""
    request = copy.deepcopy(request)
    for owner, method in ((cv, "split"), (estimator, "fit")):
        for name in get_routing_for_object(owner).consumes(method, ["groups", "sample_weight"]):
            if request.fit.requests.get(name) is None:
                request.fit.add_request(param=name, alias=True)
    return request


def _is_fold(value: Any) -> bool:
    is_pair = isinstance(value, list | tuple) and len(value) == 2
    return is_pair and all(np.ndim(rows) == 1 for rows in value)


def fold_count(cv: Any) -> Any:
    """The default number, or else `cv` itself."""
    return 5 if cv is None or (isinstance(cv, str) and cv == "auto") else cv


def cut_folds(
    cv: Any,
    X: Any,
    y: np.ndarray,
    groups: Any,
    *,
    stratify: bool,
    apart: bool = False,
    find_copies: Any = first_copies,
) -> list[Fold]:
    """Under a number of folds or a share, copies of a row stay together.

    A splitter is followed as it is or, if `apart`, less the training rows that copy held-out ones.
    """
    rows, stratify = y.shape[0], stratify and y.ndim == 1
    cv = fold_count(cv)
    if isinstance(cv, Real):
        if groups is not None:
            raise ValueError(f"cv={cv} would ignore groups. Pass a splitter, such as GroupKFold().")
        return _own_folds(cv, find_copies(X), y, stratify)
    try:
        splitter = check_cv(cv)
    except (TypeError, ValueError):
        raise _bad_cv(cv) from None
    is_plain = hasattr(X, "shape") and unwrapped(X).gpu is None  # or a splitter could not read it
    if not (splits := list(splitter.split(X if is_plain else np.empty((rows, 1)), y, groups))):
        raise ValueError("cv gave no fold. A generator of folds is used up by one fit.")
    if apart and (firsts := find_copies(X)) is not None:
        splits = [(x[~np.isin(firsts[x], firsts[held])], held) for x, held in splits]
    return [Fold(*(_rows(part, rows, n) for part in split)) for n, split in enumerate(splits)]


def _bad_cv(cv: Any) -> ValueError:
    return ValueError(
        "cv must be a number of folds from 2 up to that of the rows, a share to hold out, a "
        f"splitter, a list of (train, held-out) rows, or a development set (X, y), not {cv!r:.60}."
    )


def _own_folds(cv: Any, firsts: np.ndarray | None, y: np.ndarray, stratify: bool) -> list[Fold]:
    """Without copies, those of scikit-learn's `KFold`, `ShuffleSplit` and their stratified kin."""
    rows = np.arange(y.shape[0])
    distinct, places = np.unique(rows if firsts is None else firsts, return_inverse=True)
    classes = y[distinct] if stratify else np.zeros(len(distinct))
    if rules.FRACTION.accepts(cv):
        kind = StratifiedShuffleSplit if stratify else ShuffleSplit
        ((_, held),) = kind(1, test_size=cv, random_state=0).split(distinct, classes)
        held_out = [np.isin(places, held)]
    elif rules.COUNT.accepts(cv) and cv > len(distinct):
        raise ValueError(f"cv={cv} needs that many distinct rows, but n_samples={len(distinct)}.")
    elif rules.COUNT.accepts(cv) and cv > 1:
        # Classes in turn deal their rows to the folds, and each fold's are consecutive.
        _, first_rows, codes = np.unique(classes, return_index=True, return_inverse=True)
        order, dealt = first_rows[codes].argsort(kind="stable"), np.arange(len(distinct)) % cv
        dealt[order] = dealt[np.lexsort((dealt, first_rows[codes][order]))]
        held_out = [dealt[places] == fold for fold in range(cv)]
    else:
        raise _bad_cv(cv)
    return [Fold(rows[~flags], rows[flags]) for flags in held_out]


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
        listed = ", ".join(map(repr, names[:10])) + (", ..." if len(names) > 10 else "")
        where = where or f"In {np.sum(~present.all(axis=1))} of {len(present)} folds"
        rules.warn(
            f"{where}, the training rows lack a rare {'label' if labels.multilabel else 'class'}: "
            f"{listed}. Such a fold cannot learn it, and scores lower for that."
        )


def in_runs(X: Any, outputs: int) -> Iterator[Any]:
    """Copies of so few rows that their scores are small, or `X` itself if those are."""
    X = X if hasattr(X, "shape") or hasattr(X, "__len__") else list(X)
    rows = row_count(next(iter(X.values())) if _is_columns(X) else X)
    runs = spans(rows, max(MAX_SCORES // outputs, 1))
    return (take_rows(X, np.r_[run]) for run in runs) if runs[1:] else iter([X])


def _is_columns(X: Any) -> bool:
    return isinstance(X, Mapping) and not hasattr(X, "shape")  # a DOK matrix is a dict too


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """A copy of some rows of a matrix, a table or a list of documents."""
    if _is_columns(X):
        return {name: take_rows(column, rows) for name, column in X.items()}
    if hasattr(X, "column_names"):  # Arrow's
        return X.take(rows)
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    found = unwrapped(X)
    X = X if found.from_torch else found.values
    if not hasattr(X, "shape"):
        X = X if hasattr(X, "__getitem__") else np.asarray(X)
        return [X[row] for row in rows.tolist()]
    with found.device():
        return (X.tocsr() if hasattr(X, "tocsr") else X)[rows]
