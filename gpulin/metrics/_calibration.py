"""How well probabilities match the rates at which they come true."""

import numpy as np

_BINS = 15


def reliability_sums(
    probabilities: np.ndarray, present: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """(3, bins): in equal ranges of probability, the cases, their probabilities and the true ones.

    Both arrays have a column for each class or label, which are pooled.
    """
    given = np.ravel(probabilities).astype(float)
    bins = np.minimum((given * _BINS).astype(np.intp), _BINS - 1)
    cases = np.ones(len(given)) if weights is None else weights.repeat(len(given) // len(weights))
    return np.array([np.bincount(bins, cases * x, _BINS) for x in (1, given, np.ravel(present))])


def top_class(probabilities: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's highest probability, and whether that class is the row's."""
    best = probabilities.argmax(axis=1)
    return probabilities.max(axis=1), present[np.arange(len(best)), best]


def calibration_error(sums: np.ndarray) -> float:
    """The expected calibration error: the bins' gaps, weighted by their cases."""
    return float(np.abs(sums[1] - sums[2]).sum() / sums[0].sum())
