"""Losses, as functions of scores and targets alone. Each has a file of its own."""

from gpulin._losses.base import CertifiedLoss, Loss
from gpulin._losses.margin import MarginLoss
from gpulin._losses.residual import ResidualLoss
