"""LIBLINEAR's model files: a header of `key values` lines, `w`, and a line for each feature."""

import contextlib
import itertools
import math
import os
from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from gpulin import _estimators as own
from gpulin import _validation as rules
from gpulin._estimators.core.base import LinearModel
from gpulin._losses.logistic import Logistic
from gpulin._storage.container import MAX_BYTES, replacing
from gpulin.io._text_file import MAX_LINE_LENGTH, TextFile, split_lines

_JOINT = "MCSVM_CS"
# Each solver's model. A file that is written names the first solver that suits it.
_SOLVERS: dict[str, tuple[Any, dict[str, Any]]] = {
    "L2R_L2LOSS_SVC": (own.LinearSVC, {}),
    "L2R_L2LOSS_SVC_DUAL": (own.LinearSVC, {}),
    "L2R_L1LOSS_SVC_DUAL": (own.LinearSVC, {"loss": "hinge"}),
    "L1R_L2LOSS_SVC": (own.LinearSVC, {"penalty": "l1"}),
    _JOINT: (own.LinearSVC, {"multi_class": "crammer_singer"}),
    "L2R_LR": (own.LogisticRegression, {"solver": "liblinear"}),
    "L2R_LR_DUAL": (own.LogisticRegression, {"solver": "liblinear"}),
    "L1R_LR": (own.LogisticRegression, {"solver": "liblinear", "l1_ratio": 1.0}),
    "L2R_L2LOSS_SVR": (own.LinearSVR, {"loss": "squared_epsilon_insensitive"}),
    "L2R_L2LOSS_SVR_DUAL": (own.LinearSVR, {"loss": "squared_epsilon_insensitive"}),
    "L2R_L1LOSS_SVR_DUAL": (own.LinearSVR, {"loss": "epsilon_insensitive"}),
}
_KEYS = ("solver_type", "nr_class", "label", "nr_feature", "bias")
_INT32 = range(-(2**31), 2**31)
# LIBLINEAR breaks ties by the order of its labels, and gpulin by the sorted one. Rows with no known
# feature do tie. So a favoured class gets this much intercept, which even float32 can hold.
_NUDGE = 1e-30
_CELLS_AT_ONCE = 1 << 16


class _Header(NamedTuple):
    solver: str
    labels: list[int]
    """Empty for regression."""
    features: int
    bias: float
    """The value of a last, constant feature. Below 0 there is none."""

    @property
    def shape(self) -> tuple[int, int]:
        one = len(self.labels) <= 2 and self.solver != _JOINT
        return self.features + (self.bias >= 0), 1 if one else len(self.labels)


def load_liblinear(path: Any, *, max_bytes: int = MAX_BYTES) -> Any:
    """Read a model file of LIBLINEAR's `train`, as a model that predicts the same.

    LIBLINEAR's feature 1 is column 0. The file holds no `C` or `epsilon`, so those have their
    defaults. A one-class SVM, or a file that is malformed or cut short, raises `ValueError`.

    Parameters
    ----------
    path : str or path
        The file to read, which may be compressed.
    max_bytes : int, default=2**32
        A limit on the memory that the weights take, at 8 bytes each.

    Returns
    -------
    LinearSVC, LogisticRegression or LinearSVR
        A fitted model, with the loss and the penalty of the file's solver.
    """
    rules.require("max_bytes", max_bytes, rules.COUNT)
    with TextFile(path, None, MAX_LINE_LENGTH) as file:
        lines = _numbered_lines(file)
        header = _read_header(file, lines)
        if (size := 8 * math.prod(header.shape)) > max_bytes:
            raise file.error(
                None,
                f"the weights need {size:,} bytes, which is above the limit of {max_bytes:,}. If "
                f"you trust it, raise {rules.option('max_bytes', flag='max-model-bytes')}.",
            )
        return _model(header, _read_weights(file, lines, header))


def starts_as_liblinear(path: Any) -> bool:
    """Or as LIBSVM's model, which the reader then names."""
    if os.path.isfile(path):  # a pipe can be read only once
        with (
            contextlib.suppress(ValueError),
            TextFile(path, None, MAX_LINE_LENGTH, said={"encoding"}) as file,
        ):
            return file.sample.lstrip().startswith(("solver_type", "svm_type"))
    return False


def _numbered_lines(file: TextFile) -> Iterator[tuple[int, str]]:
    for first, block in file.blocks():
        yield from (pair for pair in enumerate(split_lines(block), first) if pair[1].strip())


def _read_header(file: TextFile, lines: Iterator[tuple[int, str]]) -> _Header:
    found: dict[str, tuple[int, list[str]]] = {}
    for number, line in lines:
        key, *words = line.split()
        if key == "w" and not words:
            break
        if key == "svm_type":
            raise file.error(None, "this is a model of LIBSVM, whose format is not LIBLINEAR's.")
        if words == ["ONECLASS_SVM"]:
            raise file.error(number, "gpulin has no one-class SVM (ONECLASS_SVM, -s 21).")
        if key not in _KEYS or key in found:
            left = ", ".join(x for x in (*_KEYS, "w") if x not in found)
            raise file.error(number, f"a LIBLINEAR model has one of {left} here, not {line!r:.60}.")
        found[key] = number, words
    else:
        raise file.error(None, "the file ends before its weights, so it is empty or cut short.")

    def values(key: str, kind: Any, accepts: Any, expected: str, count: int = 1) -> list[Any]:
        if key not in found:
            raise file.error(None, f"the header has no {key} line.")
        number, words = found[key]
        with contextlib.suppress(ValueError):
            parsed = list(map(kind, words))
            if len(set(parsed)) == len(parsed) == count and all(map(accepts, parsed)):
                return parsed
        raise file.error(number, f"{key} must be {expected}, not {' '.join(words)!r:.60}.")

    (solver,) = values("solver_type", str, _SOLVERS.__contains__, f"one of {', '.join(_SOLVERS)}")
    (classes,) = values("nr_class", int, lambda x: x >= 2, "2 or more")
    (features,) = values("nr_feature", int, lambda x: x >= 1, "1 or more")
    (bias,) = values("bias", float, math.isfinite, "a finite number")
    if _SOLVERS[solver][0] is own.LinearSVR:
        return _Header(solver, [], features, bias)
    labels = values("label", int, _INT32.__contains__, f"{classes} distinct integers", classes)
    return _Header(solver, labels, features, bias)


def _read_weights(file: TextFile, lines: Iterator[tuple[int, str]], header: _Header) -> np.ndarray:
    """With the columns in the order of the sorted labels. It grows only by what is there."""
    (rows, columns), held, count = header.shape, bytearray(), 0
    order = np.argsort(header.labels) if columns > 1 else [0]
    step, first, last = max(_CELLS_AT_ONCE // columns, 1), "", ""
    while batch := list(itertools.islice(lines, min(step, rows - count))):
        held += _numbers(file, batch, columns)[:, order].tobytes()
        count, first, last = count + len(batch), first or batch[0][1], batch[-1][1]
    promise = f"the header promises {rows:,} lines of weights"
    if count < rows:
        raise file.error(None, f"{promise}, but there are {count:,}. The file is cut short.")
    if extra := next(lines, None):
        raise file.error(extra[0], f"{promise}, but there are more.")
    if first.endswith(" ") and not last.endswith(" "):
        raise file.error(
            None, "the last weight lacks the space that ends the other lines, so it is cut short."
        )
    return np.frombuffer(held).reshape(rows, columns)


def _numbers(file: TextFile, batch: list[tuple[int, str]], columns: int) -> np.ndarray:
    with contextlib.suppress(ValueError):
        table = np.loadtxt([line for _, line in batch], comments=None, ndmin=2)
        if table.shape == (len(batch), columns) and np.isfinite(table).all():
            return table
    if (half := len(batch) // 2) > 0:  # to find the line at fault
        return np.vstack([_numbers(file, part, columns) for part in (batch[:half], batch[half:])])
    ((number, line),) = batch
    expected = "one finite number" if columns == 1 else f"{columns} finite numbers"
    raise file.error(number, f"a line of weights must hold {expected}, not {line!r:.60}.")


def _model(header: _Header, weights: np.ndarray) -> Any:
    kind, arguments = _SOLVERS[header.solver]
    model, labels = kind(**arguments, fit_intercept=header.bias > 0), np.array(header.labels)
    if len(labels) == 2:
        # LIBLINEAR decides by the first label's score. In a joint model the other is its negative.
        first = int(labels[0] > labels[1])
        scale = (1 if first else -1) * weights.shape[1]
        weights = scale * (weights[:, [first]] if header.solver == _JOINT else weights)
    intercept = weights[-1] * header.bias if header.bias > 0 else np.zeros(weights.shape[1])
    model.intercept_scaling = header.bias if header.bias > 0 else 1.0
    model.coef_, model.intercept_ = weights[: header.features].T, intercept
    model.n_features_in_ = header.features
    if not len(labels):
        model.coef_ = model.coef_[0]
        return model
    model.classes_, model._multilabel = np.sort(labels), False
    favoured = labels[::-1] if len(labels) == 2 else labels
    if (favoured != model.classes_).any():
        intercept += _NUDGE * (1 if len(labels) == 2 else len(labels) - np.argsort(labels))
    return model


def save_liblinear(model: Any, path: Any) -> None:
    """Write a linear model as a file that LIBLINEAR's `predict` reads, and answers the same.

    Column 0 is LIBLINEAR's feature 1. What the format cannot hold raises `ValueError`: a pipeline,
    classes that are not integers, and several labels or targets a row. If it cannot hold the
    model's probabilities, as for a softmax, the file gives none and there is a warning.

    Parameters
    ----------
    model : fitted linear classifier or regressor
        Any of gpulin's.
    path : str or path
        The file to write. It is replaced in one step, so a failure leaves any earlier one whole.

    Examples
    --------
    >>> import tempfile
    >>> import gpulin
    >>> model = gpulin.LinearSVC().fit([[-1], [1]], [3, 7])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gpulin.save_liblinear(model, f"{folder}/svm.model")
    ...     gpulin.load_liblinear(f"{folder}/svm.model").predict([[2]]).tolist()
    [7]
    """
    _require_one_linear_model(model)
    labels, intercept = _labels(model), np.atleast_1d(model.intercept_).astype(float)
    coef = model.coef_.reshape(len(intercept), -1)
    header = _Header(_solver(model), labels, coef.shape[1], 1.0 if intercept.any() else -1.0)
    by_feature = coef.T.tocsr() if scipy.sparse.issparse(coef) else coef.T
    step = max(_CELLS_AT_ONCE // len(intercept), 1)
    blocks = (by_feature[i : i + step] for i in range(0, header.features, step))
    head = [f"solver_type {header.solver}", f"nr_class {len(labels) or 2}"]
    head += [f"label {' '.join(map(str, labels))}"] if labels else []
    head += [f"nr_feature {header.features}", f"bias {header.bias:g}", "w", ""]
    with replacing(path) as file:
        file.write("\n".join(head).encode())
        for block in itertools.chain(blocks, [intercept[None]] if header.bias > 0 else []):
            file.write(_as_lines(block, header.shape[1]))


def _require_one_linear_model(model: Any) -> None:
    if isinstance(model, Pipeline):
        fault = "transformers. Save the pipeline's last step, model[-1], or use gpulin.save"
    elif not isinstance(model, LinearModel):
        fault = f"a {type(model).__name__}. Pass one of gpulin's linear models, or use gpulin.save"
    else:
        check_is_fitted(model)
        if getattr(model, "binarize", None) is not None:
            fault = "a step that binarises X. Binarise it yourself, and set binarize=None"
        elif model._multilabel or (not is_classifier(model) and np.size(model.intercept_) > 1):
            fault = "several labels or targets a row. Train a model for each, or use gpulin.save"
        else:
            return
    raise ValueError(f"LIBLINEAR's format cannot hold {fault}.")


def _labels(model: Any) -> list[int]:
    """In the file's order: of two classes, the one that a positive score stands for is first."""
    classes = model.classes_.tolist() if is_classifier(model) else []
    for label in classes:
        if not isinstance(label, Real) or int(float(label)) not in _INT32:
            raise ValueError(
                f"LIBLINEAR's classes must be 32-bit integers, not {label!r:.60}. "
                "Number them with sklearn.preprocessing.LabelEncoder, or use gpulin.save."
            )
    return [int(label) for label in (classes[::-1] if len(classes) == 2 else classes)]


def _solver(model: Any) -> str:
    """LIBLINEAR's predictions depend only on whether it is a regressor, logistic, or neither."""
    kind: Any = own.LinearSVC if is_classifier(model) else own.LinearSVR
    if hasattr(model, "predict_proba"):
        if isinstance(model._probability_loss(np.size(model.intercept_)), Logistic):
            kind = own.LogisticRegression
        else:
            rules.warn(
                f"LIBLINEAR cannot compute this {type(model).__name__}'s probabilities, so the "
                "file gives only its classes and scores. LogisticRegression(multi_class='ovr') "
                "has probabilities that the format holds."
            )
    given = model.get_params() | {"solver": "liblinear"}
    if kind is own.LogisticRegression and hasattr(model, "_l1_ratio"):
        given["l1_ratio"] = model._l1_ratio()
    names = [name for name, (other, _) in _SOLVERS.items() if other is kind]
    suited = [name for name in names if _SOLVERS[name][1].items() <= given.items()]
    return max(suited, key=lambda name: (name == _JOINT, len(_SOLVERS[name][1])), default=names[0])


def _as_lines(block: Any, columns: int) -> bytes:
    block = (block.toarray() if scipy.sparse.issparse(block) else block).astype(float)
    if not np.isfinite(block).all():
        raise ValueError(
            "LIBLINEAR's format cannot hold weights that are infinite or NaN. Use gpulin.save."
        )
    if block.shape[1] < columns:  # a joint model of two classes
        block = block * [0.5, -0.5]
    return ((("%.17g " * columns + "\n") * len(block)) % tuple(block.ravel().tolist())).encode()
