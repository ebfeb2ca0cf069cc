"""Fast linear classifiers for dense and sparse data, on CPU and CUDA."""

from gpulin import metrics, plots, text
from gpulin._arrays import devices
from gpulin._estimators import (
    NBSVM,
    BernoulliNB,
    LinearSVC,
    LinearSVCCV,
    LogisticRegression,
    LogisticRegressionCV,
    MultinomialNB,
    Perceptron,
    Ridge,
    RidgeClassifier,
    RidgeCV,
    SGDClassifier,
    ThresholdClassifier,
)

__version__ = "0.1.0"

__all__ = [
    "NBSVM",
    "BernoulliNB",
    "LinearSVC",
    "LinearSVCCV",
    "LogisticRegression",
    "LogisticRegressionCV",
    "MultinomialNB",
    "Perceptron",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "SGDClassifier",
    "ThresholdClassifier",
    "devices",
    "metrics",
    "plots",
    "text",
]

# Pickles then name the public path, and outlive any move of a private module.
for _name in __all__:
    if callable(globals()[_name]):
        globals()[_name].__module__ = __name__
