"""The highest scores of each row, chosen where the scores are."""

import numpy as np

from gpulin._arrays import Array, namespace

# A sort takes about as long as this many searches for the highest.
_MAX_SEARCHES = 64


def top_k(scores: Array, k: int) -> tuple[Array, Array]:
    """Their columns and values, best first. Earlier columns win ties. `scores` is overwritten."""
    xp = namespace(scores)
    rows = xp.arange(len(scores))
    if k > _MAX_SEARCHES or (k > 1 and scores.min() == -np.inf):
        columns = xp.argsort(-scores, axis=1, kind="stable")[:, :k]
        return columns, scores[rows[:, None], columns]
    columns, values = xp.empty((len(rows), k), np.int64), xp.empty((len(rows), k), scores.dtype)
    for rank in range(k):
        columns[:, rank] = best = scores.argmax(axis=1)
        values[:, rank] = scores[rows, best]
        scores[rows, best] = -np.inf
    return columns, values
