"""scikit-learn's interface: check the input once, encode labels, call a solver, warn."""

from gpulin._estimators.models.lasso import ElasticNet, Lasso
from gpulin._estimators.models.logistic import LogisticRegression
from gpulin._estimators.models.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB
from gpulin._estimators.models.nbsvm import NBSVM
from gpulin._estimators.models.ridge import Ridge, RidgeClassifier
from gpulin._estimators.models.svm import LinearSVC
from gpulin._estimators.models.svr import LinearSVR
from gpulin._estimators.online.perceptron import Perceptron
from gpulin._estimators.online.sgd import SGDClassifier
from gpulin._estimators.online.sgd_regressor import SGDRegressor
from gpulin._estimators.selection.logistic_cv import LogisticRegressionCV
from gpulin._estimators.selection.ridge_cv import RidgeClassifierCV, RidgeCV
from gpulin._estimators.selection.svm_cv import LinearSVCCV
from gpulin._estimators.selection.threshold import ThresholdClassifier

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
