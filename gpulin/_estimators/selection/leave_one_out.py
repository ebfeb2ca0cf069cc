"""What ridge regression predicts for each row when it is fitted without that row.

That is the row's target, less its residual over one minus its leverage (Rifkin and Lippert, Notes
on Regularized Least Squares, 2007). One spectrum, of the rows or the features, serves every alpha.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from gpulin._arrays import CsrParts, Features, output_backend, to_csr, to_numpy
from gpulin._arrays.unused import narrowed, used_features
from gpulin._estimators.selection.copies import first_copies
from gpulin._jit.threads import spans

# Beyond this condition number, a Gram matrix has lost the small eigenvalues that matter.
_MAX_CONDITION = 1e10
# With more features than rows, a row's residual is divided by its weight. This much stands for 0.
_LEAST_WEIGHT = 1e-12
_BLOCK_CELLS = 1 << 22

Predict = Callable[[float], np.ndarray]


def held_out_predictions(
    features: Features,
    targets: np.ndarray,
    weights: np.ndarray,
    alphas: list[float],
    intercept: bool,
) -> Predict:
    """From one of `alphas`, (n, k) on the host. `weights` are (n, 1), or each output's own."""
    if (used := used_features(features, targets.shape[1])) is not None:
        features = narrowed(features, used)
    X = output_backend("cpu", None).matrix(features.values).values  # which checks them
    if isinstance(X, CsrParts):
        X = to_csr((X.data.astype(float), X.indices, X.indptr), X.shape)
    firsts = first_copies(X, near=False)
    pairs = zip(np.hsplit(targets, weights.shape[1]), weights.T, strict=True)
    each = [_under_weights(X, *pair, np.array(alphas), intercept, firsts) for pair in pairs]
    return lambda alpha: np.hstack([predict(alphas.index(alpha)) for predict in each])


def _under_weights(
    X: Any,
    targets: np.ndarray,
    weights: np.ndarray,
    alphas: np.ndarray,
    intercept: bool,
    firsts: Any,
) -> Callable[[int], np.ndarray]:
    """Copies of a row, by `firsts`, are left out together."""
    places: Any = slice(None)
    if firsts is not None:  # they act as one row, with their mean target
        kept, places = np.unique(firsts, return_inverse=True)
        sums, totals = np.zeros((len(kept), targets.shape[1])), np.bincount(places, weights)
        np.add.at(sums, places, weights[:, None] * targets)
        X, targets, weights = X[kept], sums / np.maximum(totals, 1e-300)[:, None], totals
    is_wide = X.shape[0] <= X.shape[1] + 1
    weights = np.maximum(weights, is_wide * _LEAST_WEIGHT * weights[weights > 0].min())
    shares = intercept * weights / weights.sum()
    means = shares @ X
    if hasattr(X, "nnz"):  # only a column that is mostly full can lie far from zero
        is_full = X.getnnz(axis=0) > X.shape[0] // 2
        X = X - to_csr(np.ones((X.shape[0], 1))) @ to_csr((means * is_full)[None])
    else:
        X = X - means
    centred = targets - shares @ targets
    residuals = (_by_rows if is_wide else _by_features)(X, centred, weights, shares, alphas)
    return lambda index: (targets - residuals(index))[places]


def _blocks(X: Any) -> Iterator[tuple[slice, np.ndarray]]:
    for rows in spans(X.shape[0], max(_BLOCK_CELLS // X.shape[1], X.shape[1])):
        yield rows, to_numpy(X[rows])


def _scaled(X: Any, factors: np.ndarray) -> Any:
    return X.multiply(factors[:, None]).tocsr() if hasattr(X, "nnz") else X * factors[:, None]


def _spectrum(gram: np.ndarray, blocks: Iterable[np.ndarray], alpha: float) -> Any:
    """Eigenvalues and vectors. `blocks` are the rows of the matrix whose Gram matrix it is."""
    values, vectors = np.linalg.eigh(gram)
    if values[-1] <= _MAX_CONDITION * (max(values[0], 0) + alpha):
        return np.maximum(values, 0), vectors
    factor: Any = np.zeros_like(gram)
    for block in blocks:
        factor = np.linalg.qr(np.vstack([factor, block]), mode="r")
    _, singular, transposed = np.linalg.svd(factor)
    return singular**2, transposed.T


def _by_features(
    X: Any, targets: np.ndarray, weights: np.ndarray, shares: np.ndarray, alphas: np.ndarray
) -> Callable[[int], np.ndarray]:
    """What gives the held-out residuals."""
    roots, means = np.sqrt(weights), shares @ X
    scaled = X if (weights == 1).all() else _scaled(X, roots)
    gram = to_numpy(scaled.T @ scaled) - weights.sum() * np.outer(means, means)
    blocks = ((block - means) * roots[rows, None] for rows, block in _blocks(X))
    values, axes = _spectrum(gram, blocks, alphas.min())
    along = axes.T @ (X.T @ (weights[:, None] * targets))
    inverses, runs = 1 / (values + alphas[:, None]), spans(len(roots), _BLOCK_CELLS // len(axes))
    lengths = np.hstack([inverses @ np.square(X[x] @ axes - means @ axes).T for x in runs])

    def residuals(index: int) -> np.ndarray:
        coef = axes @ (inverses[index, :, None] * along)
        slack = 1 - shares - weights * lengths[index]  # one minus the leverage
        return (targets - X @ coef + means @ coef) / slack[:, None]

    return residuals


def _by_rows(
    X: Any, targets: np.ndarray, weights: np.ndarray, shares: np.ndarray, alphas: np.ndarray
) -> Callable[[int], np.ndarray]:
    """Likewise, with no difference of numbers near 1, as every leverage may be."""
    roots, constant = np.sqrt(weights), np.sqrt(shares)

    def centred(columns: np.ndarray) -> np.ndarray:
        return columns - np.outer(constant, constant @ columns)

    scaled = _scaled(X, roots)
    gram = centred(centred(to_numpy(scaled @ scaled.T)).T)
    values, axes = _spectrum(gram, (centred(x.T).T for _, x in _blocks(scaled.T)), alphas.min())
    axes, inverses = centred(axes), 1 / (values + alphas[:, None])
    along, diagonals = axes.T @ (roots[:, None] * targets), inverses @ np.square(axes).T * roots
    return lambda index: axes @ (inverses[index, :, None] * along) / diagonals[index, :, None]
