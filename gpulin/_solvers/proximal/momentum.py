"""Nesterov's momentum between steps, for a loss that couples its outputs.

The model takes each row's Hessian as diagonal. So it is stiff against a move of several classes
together, which the loss hardly feels, and plain steps creep that way thousands of times.
Source: Beck and Teboulle (SIAM Journal on Imaging Sciences, 2009), with the restart of O'Donoghue
and Candès (Foundations of Computational Mathematics, 2015).
"""

import numpy as np


class Momentum:
    def __init__(self, weights: np.ndarray) -> None:
        self._last, self._objective, self._streak = weights.copy(), np.inf, 0

    def extrapolate(self, weights: np.ndarray, objective: float) -> np.ndarray:
        """From where a step has ended, to where the next should start."""
        self._streak = 0 if objective > self._objective else self._streak + 1
        moved = weights + self._streak / (self._streak + 3) * (weights - self._last)
        moved[:-1] *= moved[:-1] * weights[:-1] > 0  # a weight stops at zero
        self._last, self._objective = weights, objective
        return moved
