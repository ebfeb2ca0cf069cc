"""One row of Crammer and Singer's dual problem. The functions are those of `softmax_dual.py`."""

import math

from gpulin._arrays import Array


def dual_step(
    classes: float, alpha: Array, margins: Array, targets: Array, norm: float, updated: Array
) -> float:
    """The exact step, a projection. `margins` becomes each class's distance below the top."""
    count, label, first, top, second = int(classes), 0, 0, -math.inf, -math.inf
    for output in range(count):
        if targets[output] > 0:
            label = output
        else:
            margins[output] = 1 - margins[output]
        if margins[output] > top:
            first, top, second = output, margins[output], top
        else:
            second = max(second, margins[output])
    if top > second and alpha[first] == (first != label):
        return top - second

    rate, level = 1 / (norm + 1e-100), -math.inf
    for output in range(count):
        margins[output] = top - margins[output]
        share = 1 - alpha[output] if output == label else alpha[output]
        updated[output] = share - rate * margins[output]
        level = max(level, updated[output] - 1)
    inside = count + 1
    while True:  # Michelot's method
        total, before, inside = -1.0, inside, 0
        for output in range(count):
            total += updated[output] * (updated[output] > level)
            inside += updated[output] > level
        if not 0 < inside < before:
            break
        level = total / inside
    others, has_own = 0.0, updated[label] > level
    for output in range(count):
        # A vertex must be exact, for the row to rest there.
        share = min(updated[output] - level, 1.0) if inside > 1 else 1.0
        updated[output] = share if updated[output] > level and output != label else 0.0
        others += updated[output]
    updated[label] = min(others, 1.0) if has_own else 1.0
    return 0.0


def dual_gap(classes: float, alpha: Array, below: Array, targets: Array) -> float:
    gap = 0.0
    for output in range(int(classes)):
        gap += below[output] * (1 - alpha[output] if targets[output] > 0 else alpha[output])
    return gap


def dual_value(alpha: float, target: float, _unused: float) -> float:
    return 0.0 if target > 0 else alpha
