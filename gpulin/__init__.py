"""Fast linear classifiers for dense and sparse data, on CPU and CUDA."""

from gpulin import _state, accel, io, metrics, plots, text
from gpulin._arrays import devices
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
from gpulin._state import _blank as _blank
from gpulin._storage import load, load_liblinear, save, save_liblinear, to_sklearn
from gpulin._tables import TableVectorizer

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
    "io",
    "load",
    "load_liblinear",
    "metrics",
    "plots",
    "save",
    "save_liblinear",
    "text",
    "to_sklearn",
]

_state.publish_functions(globals())
