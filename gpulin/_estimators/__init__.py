"""scikit-learn's interface: check the input once, encode labels, call a solver, warn."""

from gpulin._estimators.lasso import ElasticNet, Lasso
from gpulin._estimators.logistic import LogisticRegression
from gpulin._estimators.logistic_cv import LogisticRegressionCV
from gpulin._estimators.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB
from gpulin._estimators.nbsvm import NBSVM
from gpulin._estimators.perceptron import Perceptron
from gpulin._estimators.ridge import Ridge, RidgeClassifier
from gpulin._estimators.ridge_cv import RidgeClassifierCV, RidgeCV
from gpulin._estimators.sgd import SGDClassifier
from gpulin._estimators.sgd_regressor import SGDRegressor
from gpulin._estimators.svm import LinearSVC
from gpulin._estimators.svm_cv import LinearSVCCV
from gpulin._estimators.svr import LinearSVR
from gpulin._estimators.threshold import ThresholdClassifier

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
    "ThresholdClassifier",
]
