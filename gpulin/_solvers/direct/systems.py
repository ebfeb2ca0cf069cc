"""The linear system of a step, factorised on the features or on the rows, whichever are fewer.

With `H` the rows' Hessians and `D` the penalty's, it is `D * dw + du @ A = by_feature` and
`du = H(dw @ A.T) + by_row`. The weights change by `dw`, (k, d), and the duals by `du`, (k, n).
"""

from typing import Any

import numpy as np

from gpulin._arrays import cholesky
from gpulin._solvers.direct.operators import Copy, InPlace

# A row with less curvature along itself than this, relative to the penalty's, is left out.
_NEGLIGIBLE = 1e-9


class _System:
    """Where `coupled`, a row's Hessian is `diag(h) - outer(h, h) / sum(h)`, and else `diag(h)`."""

    def __init__(self, matrix: Copy | InPlace, coupled: bool, each: Any) -> None:
        self.matrix, self.features = matrix, matrix.features
        self._coupled, self._each = coupled, each
        self.scores, self.gradient, self._gram = matrix.scores, matrix.gradient, matrix.gram
        self._kept: tuple[np.ndarray, np.ndarray] | None = None

    def _kept_gram(self, weights: np.ndarray) -> np.ndarray:
        """The features' weights never change under L2, nor the rows' under the squared error."""
        kept = self._kept
        if kept is None or not np.array_equal(kept[0], weights):
            kept = self._kept = weights.copy(), self._gram(weights)
        return kept[1]

    def weigh(self, changes: np.ndarray) -> np.ndarray:
        """The Hessians' product with changes in the scores."""
        weighted = self._by_row * changes
        if self._coupled:
            weighted -= self._by_row * (weighted.sum(axis=0) / self._totals)
        return weighted

    def set_curvature(self, by_row: np.ndarray) -> None:
        self._by_row = by_row
        if self._coupled:
            self._totals = by_row.sum(axis=0) + 1e-300

    def _keep(self, by_row: np.ndarray, outputs: list[int], alike: bool) -> list[int]:
        """Returns the outputs that need a factor of their own."""
        self.set_curvature(by_row)
        self._outputs = outputs
        return outputs[:1] if alike else outputs


class FeatureSystem(_System):
    def factorise(
        self, by_row: np.ndarray, by_feature: np.ndarray, outputs: list[int], alike: bool
    ) -> None:
        own = self._keep(by_row, outputs, alike)
        if self._coupled:
            self._factors = [cholesky.factorise(self._joint_hessian(), by_feature.ravel())]
            return
        self._factors = self._each(
            lambda x: cholesky.factorise(self._kept_gram(by_row[x]).copy("F"), by_feature[x]), own
        )

    def _joint_hessian(self) -> np.ndarray:
        by_row, width = self._by_row, len(self.features)
        hessian, shares = np.zeros((len(by_row) * width,) * 2, order="F"), by_row / self._totals
        # Each pair of outputs is a weighted Gram matrix, and a row of blocks sums to zero.
        blocks = hessian.reshape((width, len(by_row)) * 2, order="F")
        pairs = [(first, second) for first in range(len(by_row)) for second in range(first)]

        def pair_gram(pair: tuple[int, int]) -> np.ndarray:
            half = self._gram(by_row[pair[0]] * shares[pair[1]])
            return np.where(lower, half, half.T)

        lower = np.tri(width, dtype=bool)
        for (first, second), block in zip(pairs, self._each(pair_gram, pairs), strict=True):
            blocks[:, first, :, second] = -block
            blocks[:, first, :, first] += block
            blocks[:, second, :, second] += block
        return hessian

    def solve(self, by_feature: np.ndarray, by_row: np.ndarray | None) -> tuple[np.ndarray, ...]:
        """The changes in the weights, the scores and the duals."""
        right = by_feature if by_row is None else by_feature - self.gradient(by_row)
        if self._coupled:
            step = cholesky.solve(self._factors[0], right.ravel()).reshape(right.shape)
        else:
            step = np.zeros_like(right)
            for position, output in enumerate(self._outputs):
                step[output] = cholesky.solve(
                    self._factors[position % len(self._factors)], right[output]
                )
        changes = self.scores(step)
        return step, changes, self.weigh(changes) + (0 if by_row is None else by_row)


class RowSystem(_System):
    """It solves `(1 / H + A @ A.T / D) @ du = ...`. The last feature may have no penalty."""

    def __init__(self, matrix: Copy, coupled: bool, each: Any, free_bias: float) -> None:
        super().__init__(matrix, coupled, each)
        self._free_bias = free_bias

    def factorise(
        self, by_row: np.ndarray, by_feature: np.ndarray, outputs: list[int], alike: bool
    ) -> None:
        own = self._keep(by_row, outputs, alike)
        self._inverses = np.where(by_feature > 0, 1 / by_feature, 0)
        self._factors = self._each(self._factorise_output, own)
        if alike:
            self._inverses[...] = self._inverses[own[0]]
        if self._coupled:  # each row's duals must go on summing to zero
            total = np.zeros((by_row.shape[1],) * 2, order="F")
            inverses = self._each(cholesky.invert, [factor for _, factor in self._factors])
            for (rows, _), inverse in zip(self._factors, inverses, strict=True):
                total[np.ix_(rows, rows)] += inverse
            self._joint = cholesky.factorise(total, total.diagonal() == 0)
        if self._free_bias:
            self._prepare_intercepts()

    def _prepare_intercepts(self) -> None:
        """How the duals answer a rise in each intercept. Separate outputs rise all at once."""
        outputs, rows = self._by_row.shape
        rises = np.eye(outputs) if self._coupled else np.ones((1, outputs))
        self._answers = np.array([self._duals(np.outer(x, np.ones(rows))) for x in rises])
        sums = self._answers.sum(axis=2)
        if self._coupled:  # raising them all changes nothing, so that direction is kept out
            centring = rises - 1 / outputs
            self._schur = centring @ np.linalg.pinv(centring @ sums @ centring, 1e-12) @ centring
        else:
            self._schur = np.diag(np.where(sums[0] > 0, 1 / sums[0], 0))

    def _factorise_output(self, output: int) -> tuple[np.ndarray, np.ndarray]:
        curvature, kernel = self._by_row[output], self._kept_gram(self._inverses[output])
        floor = (
            0 if self._free_bias or self._coupled else _NEGLIGIBLE / (kernel.diagonal() + 1e-200)
        )
        rows = np.flatnonzero(curvature > floor)
        part = kernel.T[rows].T[rows] if len(rows) < len(kernel) else kernel.copy("F")
        return rows, cholesky.factorise(part, 1 / curvature[rows])

    def _solve_each(self, right: np.ndarray, out: np.ndarray) -> np.ndarray:
        for position, output in enumerate(self._outputs):
            rows, factor = self._factors[position % len(self._factors)]
            out[output, rows] = cholesky.solve(factor, right[output, rows])
        return out

    def _duals(self, right: np.ndarray) -> np.ndarray:
        duals = self._solve_each(right, np.zeros_like(right))
        if self._coupled:
            self._solve_each(right - cholesky.solve(self._joint, duals.sum(axis=0)), duals)
        return duals

    def solve(self, by_feature: np.ndarray, by_row: np.ndarray | None) -> tuple[np.ndarray, ...]:
        if by_row is None:
            duals = self._duals(self.scores(self._inverses * by_feature))
        else:
            duals = by_row.copy()  # a row that was left out takes just this
            for position, output in enumerate(self._outputs):
                duals[output, self._factors[position % len(self._factors)][0]] = 0
            right = self.scores(self._inverses * (by_feature - self.gradient(duals)))
            duals += self._duals(right + by_row / self._by_row)
        if self._free_bias:
            rises = self._schur @ (by_feature[:, -1] / self._free_bias - duals.sum(axis=1))
            if self._coupled:
                duals += np.tensordot(rises, self._answers, 1)
            else:
                duals += rises[:, None] * self._answers[0]
        step = self._inverses * (by_feature - self.gradient(duals))
        if self._free_bias:
            step[:, -1] = rises / self._free_bias
        return step, self.scores(step), duals
