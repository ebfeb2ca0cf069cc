"""Fast linear classifiers for dense and sparse data, on CPU and CUDA."""

import importlib as _importlib
import typing as _typing

from gpulin._jit.waiting import loading as _loading

if _typing.TYPE_CHECKING:
    from gpulin import accel, io, metrics, plots, text
    from gpulin._arrays.devices import devices
    from gpulin._estimators import (
        NBSVM,
        BernoulliNB,
        ComplementNB,
        ElasticNet,
        Lasso,
        LinearSVC,
        LinearSVCCV,
        LinearSVR,
        LogisticRegression,
        LogisticRegressionCV,
        MultinomialNB,
        Perceptron,
        Ridge,
        RidgeClassifier,
        RidgeClassifierCV,
        RidgeCV,
        SGDClassifier,
        SGDRegressor,
        ThresholdClassifier,
    )
    from gpulin._storage import load, save
    from gpulin._storage.export import to_sklearn
    from gpulin._storage.layer import to_torch
    from gpulin._storage.liblinear import load_liblinear, save_liblinear
    from gpulin._storage.onnx_graph import to_onnx
    from gpulin._tables import TableVectorizer
    from gpulin._workflow import evaluate, train

__version__ = "0.1.0"

__all__ = [
    "NBSVM",
    "BernoulliNB",
    "ComplementNB",
    "ElasticNet",
    "Lasso",
    "LinearSVC",
    "LinearSVCCV",
    "LinearSVR",
    "LogisticRegression",
    "LogisticRegressionCV",
    "MultinomialNB",
    "Perceptron",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "RidgeClassifierCV",
    "SGDClassifier",
    "SGDRegressor",
    "TableVectorizer",
    "ThresholdClassifier",
    "accel",
    "devices",
    "evaluate",
    "io",
    "load",
    "load_liblinear",
    "metrics",
    "plots",
    "save",
    "save_liblinear",
    "text",
    "to_onnx",
    "to_sklearn",
    "to_torch",
    "train",
]

# Each name is imported on first use, so that a program waits only for what it needs.
_MODULES = ("accel", "io", "metrics", "plots", "text")
_HOMES = {
    "_arrays": "devices",
    "_state": "_blank_v3",
    "_storage": "load save",
    "_storage.export": "to_sklearn",
    "_storage.layer": "to_torch",
    "_storage.liblinear": "load_liblinear save_liblinear",
    "_storage.migrations": "_blank",
    "_storage.onnx_graph": "to_onnx",
    "_tables": "TableVectorizer",
    "_workflow": "evaluate train",
}


def _import(name: str) -> _typing.Any:
    if name in _MODULES:
        return _importlib.import_module(f"gpulin.{name}")
    if name not in (*__all__, "_blank", "_blank_v3"):
        raise AttributeError(f"module 'gpulin' has no attribute {name!r}")
    home = next((x for x, names in _HOMES.items() if name in names.split()), "_estimators")
    with _loading():
        value = globals()[name] = getattr(_importlib.import_module(f"gpulin.{home}"), name)
    if not isinstance(value, type):
        value.__module__ = __name__  # so that pickles name it by its public path
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not _typing.TYPE_CHECKING:  # or a checker would accept any misspelt name
    __getattr__ = _import
