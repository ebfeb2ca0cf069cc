"""The minimum of a small quadratic model plus an L1 norm.

Source: the projected search of Moré and Toraldo (SIAM Journal on Optimization, 1991).
"""

import numpy as np

from gpulin._arrays import cholesky

# A model that takes more rounds is far from the last, and a rough step on it will do.
_MAX_ROUNDS = 12
# The lengths that a round tries, and the shortest where a new weight sets off the wrong way.
_LENGTHS, _SHORTEST = 10, 1e-6


def solve_lasso(
    hessian: np.ndarray, gradient: np.ndarray, weights: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """The change in `weights`. `bounds`, (2, d), are those of each weight's subgradient at zero.

    It solves for fixed signs, and drops the weights that would cross zero or, if none, takes more.
    """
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
