"""The minimum of a small quadratic model plus an L1 norm.

Source: Moré and Toraldo (SIAM Journal on Optimization, 1991) for the projected search; Lawson and
Hanson (Solving Least Squares Problems, 1974, chapter 23) for the least distance.
"""

import numpy as np

from gpulin._arrays import cholesky, least_squares

# Least squares takes in one weight at a time, which is quick only for fewer than this.
_MANY_WEIGHTS = 64
# A model that takes more rounds is far from the last, and a rough step on it will do.
_MAX_ROUNDS = 12
# The lengths that a round tries, and the shortest where a new weight sets off the wrong way.
_LENGTHS, _SHORTEST = 10, 1e-6


def solve_lasso(
    hessian: np.ndarray, gradient: np.ndarray, weights: np.ndarray, bounds: np.ndarray, scale: float
) -> np.ndarray:
    """The change in `weights`, or NaN if it was not found.

    `bounds`, (2, d), are those of each weight's subgradient at zero. `scale` is about the size of
    the objective.
    """
    if len(weights) < _MANY_WEIGHTS:
        return _by_distance(hessian, gradient, weights, bounds, scale)
    return _by_signs(hessian, gradient, weights, bounds)


def _by_signs(
    hessian: np.ndarray, gradient: np.ndarray, weights: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """Solve for fixed signs. Drop the weights that would cross zero or, if none, take in more."""
    moved, signs, has_kink = weights, np.sign(weights), bounds[0] < bounds[1]
    is_settled = True
    for done in range(_MAX_ROUNDS):
        pull = -gradient - hessian @ (moved - weights)
        if is_settled:
            entering = (moved == 0) & has_kink & ((pull < bounds[0]) | (pull > bounds[1]))
            if done and not entering.any():
                break
            signs[entering] = np.sign(pull[entering])
        used, step = np.flatnonzero((signs != 0) | ~has_kink), np.zeros(len(moved))
        factor = cholesky.factorise(hessian[used][:, used].T, step[used])
        step[used] = cholesky.solve(factor, (pull - np.where(signs < 0, *bounds))[used])
        crossing = has_kink & (signs * (moved + step) < 0)
        if is_settled := not crossing.any():
            moved = moved + step
            continue
        first = (-moved[crossing] / step[crossing]).min() or _SHORTEST
        tried = moved + np.append(0, np.geomspace(first, 1, _LENGTHS))[:, None] * step
        tried[has_kink & (signs * tried <= 1e-12 * np.abs(moved))] = 0
        changes = tried - weights
        values = np.einsum("ij,ij->i", gradient + 0.5 * changes @ hessian, changes)
        moved = tried[np.argmin(values + (np.abs(tried) - np.abs(weights)) @ bounds[1])]
        signs[crossing & (moved == 0)] = 0
    return moved - weights


def _by_distance(
    hessian: np.ndarray, gradient: np.ndarray, weights: np.ndarray, bounds: np.ndarray, scale: float
) -> np.ndarray:
    """The dual asks for the shortest vector within some half-spaces.

    That is one problem of non-negative least squares, whose multipliers are the weights.
    """
    size = len(weights)
    factor = np.tril(cholesky.factorise(hessian, np.zeros(size)))
    reach = weights @ factor
    linear, root = gradient - factor @ reach, np.sqrt(scale + reach @ reach)
    # A column for each weight's rise, and then one for its fall.
    columns, aim = np.empty((size + 1, 2 * size)), np.zeros(size + 1)
    columns[:-1, :size], columns[:-1, size:] = factor.T, -factor.T
    columns[-1, :size], columns[-1, size:] = -linear - bounds[1], linear + bounds[0]
    columns[-1], aim[-1] = columns[-1] / root, 1
    columns[:, np.isinf(columns[-1])] = 0
    found, distance = least_squares.solve_non_negative(columns, aim)
    found *= np.divide(root, distance**2)
    return found[:size] - found[size:] - weights
