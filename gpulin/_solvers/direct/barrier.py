"""The primal-dual barrier for a term with kinks, whose dual variables lie between bounds.

The term is the largest `x * t - curvature * x**2 / 2` over those bounds. For the hinges `t` is
`1 - margin` and `x` is `alpha`; for the L1 norm `t` is a weight and `x` its subgradient. Each bound
has a slack and a multiplier, and their products are driven to zero together.
Arrays are (k, m), for k outputs, or have such a layer for each bound.
"""

import numpy as np


class Barrier:
    def __init__(
        self,
        x: np.ndarray,
        bounds: tuple[float, float],
        curvature: float,
        multipliers: np.ndarray | float,
        costs: np.ndarray | float,
    ) -> None:
        finite = np.isfinite(bounds)
        self.x, self._curvature, self._costs = x, curvature, costs
        self._signs = np.array([-1.0, 1.0])[finite, None, None]
        self._slacks = self._signs * (np.array(bounds)[finite, None, None] - x)
        self._multipliers = np.ones_like(self._slacks) * multipliers
        # The first point is on the central path, as each product keeps its first proportion.
        self._proportions = self._slacks * self._multipliers
        self._slack_steps = self._multiplier_steps = np.zeros_like(self._slacks)

    @property
    def least_slack(self) -> np.ndarray:
        return self._slacks.min(axis=0)

    def gaps(self, lengths: np.ndarray | None = None) -> np.ndarray:
        """The sum of products for each output: now, or after that much of the step."""
        slacks, multipliers = self._slacks, self._multipliers
        if lengths is not None:
            slacks = slacks + lengths * self._slack_steps
            multipliers = multipliers + lengths * self._multiplier_steps
        return (slacks * multipliers * self._costs).sum(axis=(0, 2))

    def linearise(self) -> np.ndarray:
        """How fast `x` changes with `t`."""
        self._ratios = self._multipliers / self._slacks
        self.rates = 1 / (self._curvature + self._ratios.sum(axis=0))
        return self.rates

    def aim(self, t: np.ndarray, level: np.ndarray | None) -> np.ndarray:
        """How `x` would change if `t` did not. With a level, it corrects the latest step."""
        self._pulls: np.ndarray | float = 0.0
        if self._curvature:
            t = t - self._curvature * self.x
        if level is not None:
            products = level * self._proportions - self._slack_steps * self._multiplier_steps
            self._pulls = products / self._slacks
            t = t - (self._signs * self._pulls).sum(axis=0)
        return self.rates * t

    def shorten(self, shares: np.ndarray) -> None:
        """Weigh the latest step less in the correction."""
        self._slack_steps = shares * self._slack_steps

    def set_step(self, step: np.ndarray) -> np.ndarray:
        """For each output, one over the length at which a slack or a multiplier would be zero."""
        self._step, self._slack_steps = step, -self._signs * step
        self._multiplier_steps = self._pulls - self._multipliers - self._ratios * self._slack_steps
        falls = np.minimum(
            self._slack_steps / self._slacks, self._multiplier_steps / self._multipliers
        )
        return -falls.min(axis=(0, 2), initial=0)

    def advance(self, lengths: np.ndarray) -> None:
        self.x = self.x + lengths * self._step
        self._slacks += lengths * self._slack_steps
        self._multipliers += lengths * self._multiplier_steps
