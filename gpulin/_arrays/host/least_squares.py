"""Small problems of non-negative least squares, in float64 on the CPU."""

import numpy as np
import scipy.optimize


def solve_non_negative(columns: np.ndarray, aim: np.ndarray) -> tuple[np.ndarray, float]:
    """The columns' multiples, and their sum's distance from `aim`. Both are NaN on a failure."""
    norms = np.sqrt(np.einsum("ij,ij->j", columns, columns)) + 1e-300
    try:
        found, distance = scipy.optimize.nnls(columns / norms, aim)
    except (RuntimeError, ValueError):  # it went round in circles, or a number overflowed
        return norms * np.nan, np.nan
    return found / norms, distance
