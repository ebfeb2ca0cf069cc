"""scikit-learn's interface: check the input once, encode labels, call a solver, warn."""

from gpulin._estimators.logistic import LogisticRegression
from gpulin._estimators.naive_bayes import BernoulliNB, MultinomialNB
from gpulin._estimators.nbsvm import NBSVM
from gpulin._estimators.perceptron import Perceptron
from gpulin._estimators.ridge import Ridge, RidgeClassifier
from gpulin._estimators.sgd import SGDClassifier
from gpulin._estimators.svm import LinearSVC
from gpulin._estimators.threshold import ThresholdClassifier
from gpulin._estimators.tuned import LinearSVCCV, LogisticRegressionCV, RidgeCV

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
]
