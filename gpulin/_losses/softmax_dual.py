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
    label, top = 0, -math.inf
    for output in range(int(classes)):
        top = max(top, targets[output] * margins[output])
        if targets[output] > 0:
            label = output
    own, others = math.exp(max(margins[label] - top, -MAX_EXPONENT)), 0.0
    for output in range(int(classes)):
        exponent = max(-margins[output] - top, -MAX_EXPONENT)
        margins[output] = 0.0 if output == label else math.exp(exponent)
        others += margins[output]
    margins[label] = others
    scale = 1 / (own + others)
    # The entropy's least curvature on the way.
    curvature = distance = 0.0
    for output in range(int(classes)):
        old, best = alpha[output], margins[output] * scale
        largest = 1 - min(old, best) if output == label else max(old, best)
        curvature += (best - old) ** 2 / (largest + 1e-300)
        distance += (best - old) ** 2
        margins[output] = best
    length = curvature / (curvature + norm * distance + 1e-300)
    for output in range(int(classes)):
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
