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

from gpulin import _estimators, _tables, text
from gpulin._estimators.selection.calibration import Member
from gpulin._storage.container import Malformed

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
_OWN = [getattr(module, name) for module in (_estimators, _tables, text) for name in module.__all__]

CLASSES: dict[str, type] = {
    **{kind.__name__: kind for kind in _OWN if isinstance(kind, type)},
    **{f"sklearn.{kind.__name__}": kind for kind in _FROM_SKLEARN},
}
NAMES = {kind: name for name, kind in CLASSES.items()}

# State that is not public. The keys are part of the format, and outlive any renaming of the values.
_PRIVATE = {
    "added_columns": "_added",
    "averaged_steps": "_averaged_steps",
    "columns": "_columns",
    "duals": "_duals",
    "error_size": "_error_size",
    "idf": "_idf",
    "multilabel": "_multilabel",
    "output": "_sklearn_output_config",
    "step_scale": "_scale",
    "sublinear_and_norm": "_fitted_scaling",
    "unaveraged_weights": "_unaveraged_weights",
}
_MEMBERS = "calibrated_classifiers_"
_FITTED = re.compile(r"[A-Za-z]\w*_")


def arguments_of(model: Any) -> dict[str, Any]:
    if isinstance(model, BaseEstimator):
        return model.get_params(deep=False)
    known = getattr(model, "cvargs", {}) | vars(model)  # a splitter
    return {name: known[name] for name in inspect.signature(type(model)).parameters}


def state_of(model: Any) -> dict[str, Any]:
    if not isinstance(model, BaseEstimator):
        return {}
    held = model.__getstate__()
    state = {name: value for name, value in held.items() if _FITTED.fullmatch(name)}
    if _MEMBERS in state:
        state[_MEMBERS] = [tuple(Member.of(member)) for member in state[_MEMBERS]]
    return state | {key: held[name] for key, name in _PRIVATE.items() if name in held}


def rebuild(name: str, arguments: dict[str, Any], state: dict[str, Any]) -> Any:
    if name not in CLASSES:
        raise Malformed(f"it names the class {name!r:.60}, which this release does not know")
    model = CLASSES[name](**arguments)
    for key, value in state.items():
        if key not in _PRIVATE and not _FITTED.fullmatch(key):
            raise Malformed(f"it gives {name} the unknown attribute {key!r:.60}")
        if key == _MEMBERS:
            value = [Member(*member).rebuilt() for member in value]
        if key == "coef_" and scipy.sparse.issparse(value):
            value = scipy.sparse.csr_matrix(value)
        vars(model)[_PRIVATE.get(key, key)] = value
    if not _is_consistent(vars(model)):
        raise Malformed(f"the arrays of its {name} don't fit together")
    return model


def _is_consistent(state: dict[str, Any]) -> bool:
    """Kernels check no bounds, so what they index by must agree."""
    if "coef_" in state:
        coef, scale = state["coef_"], state.get("_scale")
        coef = coef if scipy.sparse.issparse(coef) else np.atleast_2d(coef)
        columns, width = coef.shape
        unaveraged = state.get("_unaveraged_weights")
        classes = len(state["classes_"]) if "classes_" in state else columns
        is_binary = classes == 2 and "classes_" in state and not state.get("_multilabel")
        return (
            coef.dtype in (np.float32, np.float64)
            and np.size(state["intercept_"]) == columns == (1 if is_binary else classes)
            and (unaveraged is None or unaveraged.shape == (width + 1, columns))
            and (scale is None or _fits_width(scale, width))
        )
    if vocabulary := state.get("vocabulary_"):
        return 0 <= min(vocabulary.values()) <= max(vocabulary.values()) < len(vocabulary)
    return True


def _fits_width(scale: tuple[Any, ...], width: int) -> bool:
    """SGD's mean squares and, in newer files, a table whose first row lists features."""
    squares, table = scale[0], scale[3:]
    if table and not (table[0].dtype.kind == "i" and ((table[0] >= 0) & (table[0] < width)).all()):
        return False
    return squares.shape == (width,) and all(x.shape == (len(table[0]),) for x in table)
