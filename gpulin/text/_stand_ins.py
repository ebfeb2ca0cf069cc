"""Made-up rows of a model's old classes, against which a new class can be learnt.

Trained on its own rows alone, a new class learns that every common word speaks for it. A stand-in
is one of those rows, in which each word that is more frequent there than in an old class has been
swapped, in that proportion, for a word that is more frequent in the old class.
"""

from typing import Any

import numpy as np
import scipy.sparse

# For each real row. Most rows that the model will meet are of its old classes.
_STAND_INS = 24
_MIN_ROWS, _MAX_ENTRIES = 256, 1 << 24
# A class's rows are taken to have each word this much more often than estimated. Documents on one
# topic share more words than independent draws do.
_CAUTION = 1.5
# And this much more again, where the old rows' frequencies are only guessed from the weights.
_CAUTION_OF_A_GUESS = 2
_COMMON_SHARE = 0.1


def are_like_words(X: Any) -> bool:
    """Whether a CSR matrix has mostly zeros and no negative value, so that entries may be moved."""
    return 0 < 2 * X.nnz <= X.shape[0] * X.shape[1] and X.data.min() >= 0


def with_stand_ins(
    X: Any, is_new: np.ndarray, weights: np.ndarray, squares: Any, generator: np.random.Generator
) -> Any:
    """`X` and then stand-ins, by the old classes' (k, d) `weights` and any mean `squares`."""
    return scipy.sparse.vstack([X, _stand_ins(X[is_new], weights, squares, generator)], "csr")


def _guessed_squares(X: Any, new: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """For a model that has no record of its old rows' mean squares.

    Known words whose weights are of one size are taken to be, on average, as frequent there as in
    the new rows. The commonest have no larger weights for that, so each keeps its own frequency.
    """
    is_known = evidence > 1e-200
    sizes = np.unique(np.rint(np.log2(evidence)), return_inverse=True)[1]
    is_common = np.bincount(X.indices, minlength=len(new)) >= _COMMON_SHARE * X.shape[0]
    means = np.bincount(sizes, new) / np.bincount(sizes)
    return _CAUTION_OF_A_GUESS * is_known * np.maximum(means[sizes], new * is_common)


def _stand_ins(X: Any, weights: np.ndarray, squares: Any, generator: np.random.Generator) -> Any:
    count = min(max(_STAND_INS * X.shape[0], _MIN_ROWS), _MAX_ENTRIES * X.shape[0] // X.nnz + 1)
    rows = X[generator.integers(X.shape[0], size=count)].astype(float)
    new = np.bincount(X.indices, np.square(X.data, dtype=float), X.shape[1]) / X.shape[0]
    evidence = np.einsum("ij,ij->j", weights, weights, dtype=float) + 1e-300
    if squares is None:
        squares = _guessed_squares(X, new, evidence)
    classes = generator.permutation(len(weights))[:count]
    ends = rows.indptr[np.arange(len(classes) + 1) * count // len(classes)]
    for own, start, stop in zip(classes, ends, ends[1:], strict=False):
        # A word is the more frequent in a class, the larger that class's share of its weight.
        share = np.maximum(weights[own], 0, dtype=float) ** 2 / evidence
        old, features = _CAUTION * squares * (1 + len(weights) * share), rows.indices[start:stop]
        is_swapped = generator.random(stop - start) * new[features] > old[features]
        lacking = np.maximum(old - new, 0).cumsum()
        draws = generator.random(np.count_nonzero(is_swapped)) * lacking[-1]
        features[is_swapped] = np.searchsorted(lacking, draws)
    # Entries that now share a feature add up their squares, which keeps the row's length.
    rows = scipy.sparse.csr_matrix((rows.data**2, rows.indices, rows.indptr), rows.shape)
    rows.sum_duplicates()
    return rows.sqrt().astype(X.dtype)
