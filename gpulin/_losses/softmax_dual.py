"""One row of softmax's dual problem, in the Python that Numba compiles.

These are `MarginLoss`'s three dual functions, for a vector of `alpha`: a wrong class's is its
probability, and the right class's is the sum of those. A step may instead leave a row at rest, and
return how far its margins could move before that changed.
"""

import math

from gpulin._arrays import Array
from gpulin._losses.logistic import MAX_EXPONENT


def dual_step(
    classes: float, alpha: Array, margins: Array, targets: Array, norm: float, updated: Array
) -> float:
    """Move towards the scores' own `alpha`, which replaces `margins`, and never overshoot."""
    # No loop branches or calls, so that each becomes vector code.
    count, label, top = int(classes), 0, -math.inf
    for output in range(count):
        label += output * (targets[output] > 0)
    margins[label] = -margins[label]
    for output in range(count):
        top = max(top, -margins[output])
    for output in range(count):
        # The exponential, as the 256th power of a Taylor series. It is good to seven digits.
        x = max(-margins[output] - top, -MAX_EXPONENT) * (1 / 256)
        square = x * x
        high = (1 / 24 + x * (1 / 120)) + square * (1 / 720 + x * (1 / 5040))
        power = (1 + x) + square * (1 / 2 + x * (1 / 6)) + square * square * high
        for _ in range(8):
            power *= power
        margins[output] = power
    own, margins[label], others = margins[label], 0.0, 0.0
    for output in range(count):
        others += margins[output]
    scale, given, alpha[label] = 1 / (own + others), alpha[label], 0.0
    # The entropy's least curvature on the way.
    distance = (others * scale - given) ** 2
    curvature = distance / (1 - min(given, others * scale) + 1e-300)
    for output in range(count):
        old, best = alpha[output], margins[output] * scale
        curvature += (best - old) ** 2 / (max(old, best) + 1e-300)
        distance += (best - old) ** 2
        margins[output] = best
    alpha[label], margins[label] = given, others * scale
    length = curvature / (curvature + norm * distance + 1e-300)
    for output in range(count):
        updated[output] = alpha[output] + length * (margins[output] - alpha[output])
    return 0.0


def dual_gap(classes: float, alpha: Array, best: Array, targets: Array) -> float:
    """The Kullback-Leibler divergence, to second order."""
    gap = 0.0
    for output in range(int(classes)):
        middle = 0.5 * (alpha[output] + best[output])
        middle = 1 - middle if targets[output] > 0 else middle
        gap += 0.5 * (alpha[output] - best[output]) ** 2 / max(middle, 1e-300)
    return gap


def dual_value(alpha: float, target: float, _unused: float) -> float:
    """One class's term of the entropy."""
    probability = 1 - alpha if target > 0 else alpha
    return -probability * math.log(probability) if probability > 0 else 0.0
