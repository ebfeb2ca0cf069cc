"""Fast linear classifiers for dense and sparse data, on CPU and CUDA."""

from gpulin import text
from gpulin._arrays import devices
from gpulin._estimators import LinearSVC, LogisticRegression, Perceptron, SGDClassifier

__version__ = "0.1.0"

__all__ = ["LinearSVC", "LogisticRegression", "Perceptron", "SGDClassifier", "devices", "text"]

# Pickles then name the public path, and outlive any move of a private module.
for _name in __all__:
    if callable(globals()[_name]):
        globals()[_name].__module__ = __name__
