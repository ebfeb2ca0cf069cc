"""Losses, as functions of scores alone."""

from gpulin._losses.base import CertifiedLoss, Loss
from gpulin._losses.hinge import Hinge, SquaredHinge
from gpulin._losses.logistic import Logistic
from gpulin._losses.perceptron import Mistakes
from gpulin._losses.softmax import Softmax
from gpulin._losses.squared import SquaredError

__all__ = [
    "CertifiedLoss",
    "Hinge",
    "Logistic",
    "Loss",
    "Mistakes",
    "Softmax",
    "SquaredError",
    "SquaredHinge",
]
