"""The classes that a file may name, and what of an object's state is kept."""

import inspect
import re
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import model_selection, preprocessing
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from gpulin._estimators.selection.calibration import Member
from gpulin._estimators.selection.folds import development_set
from gpulin._state import is_public, public_class
from gpulin._storage.container import Malformed
from gpulin._storage.migrations import PRIVATE
from gpulin._validation import warn

_SPLITTERS = """GroupKFold GroupShuffleSplit KFold LeaveOneGroupOut LeaveOneOut LeavePGroupsOut
    LeavePOut PredefinedSplit RepeatedKFold RepeatedStratifiedKFold ShuffleSplit
    StratifiedGroupKFold StratifiedKFold StratifiedShuffleSplit TimeSeriesSplit"""
_FROM_SKLEARN = [
    CalibratedClassifierCV,
    FrozenEstimator,
    Pipeline,
    TfidfTransformer,
    preprocessing.MaxAbsScaler,
    preprocessing.Normalizer,
    preprocessing.StandardScaler,
    *(getattr(model_selection, name) for name in _SPLITTERS.split()),
]
_BY_NAME = {f"sklearn.{kind.__name__}": kind for kind in _FROM_SKLEARN}
_MEMBERS = "calibrated_classifiers_"
_FITTED = re.compile(r"[A-Za-z]\w*_")


def name_of(kind: type) -> str | None:
    """None for a class that a file may not name."""
    if kind in _FROM_SKLEARN:
        return f"sklearn.{kind.__name__}"
    return kind.__name__ if issubclass(kind, BaseEstimator) and is_public(kind) else None


def arguments_of(model: Any) -> dict[str, Any]:
    if isinstance(model, BaseEstimator):
        arguments = model.get_params(deep=False)
        if development_set(arguments.get("cv"), None):  # it is the user's data, and not the model
            arguments["cv"] = inspect.signature(type(model)).parameters["cv"].default
        return arguments
    known = getattr(model, "cvargs", {}) | vars(model)  # a splitter
    return {name: known[name] for name in inspect.signature(type(model)).parameters}


def state_of(model: Any) -> dict[str, Any]:
    if not isinstance(model, BaseEstimator):
        return {}
    held = model.__getstate__()
    state = {name: value for name, value in held.items() if _FITTED.fullmatch(name)}
    if _MEMBERS in state:
        state[_MEMBERS] = [tuple(Member.of(member)) for member in state[_MEMBERS]]
    return state | {key: held[name] for key, name in PRIVATE.items() if name in held}


def rebuild(name: str, arguments: dict[str, Any], state: dict[str, Any]) -> Any:
    if (kind := _BY_NAME.get(name) or public_class(name)) is None:
        raise Malformed(f"it names the class {name!r:.60}, which this release does not know")
    if name.startswith("sklearn."):  # another version of it may have had more arguments
        for key in sorted(arguments.keys() - inspect.signature(kind).parameters):
            if (value := arguments.pop(key)) is not None and value is not False:
                warn(f"This version of {name} lacks the saved argument {key!r:.60}.")
    model = kind(**arguments)
    for key, value in state.items():
        if key not in PRIVATE and not _FITTED.fullmatch(key):
            raise Malformed(f"it gives {name} the unknown attribute {key!r:.60}")
        if key == _MEMBERS:
            value = [Member(*member).rebuilt() for member in value]
        if key == "coef_" and scipy.sparse.issparse(value):
            value = scipy.sparse.csr_matrix(value)
        vars(model)[PRIVATE.get(key, key)] = value
    if not _is_consistent(vars(model)):
        raise Malformed(f"the arrays of its {name} don't fit together")
    return model


def _is_consistent(state: dict[str, Any]) -> bool:
    """Kernels check no bounds, so what they index by must agree."""
    if "coef_" in state:
        coef = state["coef_"]
        coef = coef if scipy.sparse.issparse(coef) else np.atleast_2d(coef)
        columns, width = coef.shape
        classes = len(state["classes_"]) if "classes_" in state else columns
        is_binary = classes == 2 and "classes_" in state and not state.get("_multilabel")
        return (
            coef.dtype in (np.float32, np.float64)
            and np.size(state["intercept_"]) == columns == (1 if is_binary else classes)
            and _can_resume(state, width, columns)
        )
    if vocabulary := state.get("vocabulary_"):
        return 0 <= min(vocabulary.values()) <= max(vocabulary.values()) < len(vocabulary)
    return True


def _can_resume(state: dict[str, Any], width: int, columns: int) -> bool:
    """Whether what `partial_fit` goes on from suits `coef_`."""
    for name, shape in (("_unaveraged_weights", (width + 1, columns)), ("_origins", (width,))):
        if state.get(name) is not None and state[name].shape != shape:
            return False
    if state.get("_scale") is None:
        return True
    # SGD's mean squares, and a table whose first row lists features.
    squares, table = state["_scale"][0], state["_scale"][3:]
    if len(table) != 4 or squares.shape != (width,):
        return False
    features = table[0]
    are_in_range = features.dtype.kind == "i" and ((features >= 0) & (features < width)).all()
    return are_in_range and all(row.shape == (len(features),) for row in table)
