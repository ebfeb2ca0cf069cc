"""Whether the penalty on the intercept has cost a fitted model accuracy.

A feature far from zero needs a large intercept, so that penalty holds its weight down. The test
looks for a better model, on a sample: it moves the weights the way that a free intercept would let
them go, as far as the objective then falls, and counts the mistakes that this mends.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpulin._arrays import NumpyOps, common_moments, evenly_spaced, to_numpy
from gpulin._losses import Loss
from gpulin._penalties import Penalty
from gpulin._solvers import Problem, Shard, Solution

# Rows to see whether features are far from zero, and rows to count mistakes on.
_GLANCE_ROWS, _SAMPLE_ROWS = 64, 2000
# Rows shorter than this many times the constant feature never need an intercept that costs much.
_SHORT_ROW = 4
# The intercept that a unit of score needs must cost this share of the objective, to be of account.
_LEAST_COST = 0.5
# What counts as harm: a share of the predictions, and standard deviations of the sample's noise.
_LEAST_LOSS, _LEAST_DEVIATIONS = 0.02, 3
# The moves that are tried either way, in standard deviations of the change in the scores.
_MOVES = 2.0 ** np.arange(-3, 3)


class Harm(NamedTuple):
    accuracy: float
    """At least about this share of the predictions is wrong for it."""
    feature: int
    """The one that is furthest from zero."""
    distance: float
    """Of the mean row from zero, in standard deviations."""


def harm_of_intercept_penalty(
    problem: Problem, solution: Solution, multiclass: bool
) -> Harm | None:
    summary = problem.summary
    if summary.feature_squares[:-1].sum() < _SHORT_ROW**2 * summary.feature_squares[-1]:
        return None
    least = 2 * _LEAST_COST * float(solution.objectives.min())
    # Under L1 an intercept costs its size, and under L2 half its square.
    least_distance = summary.bias * (least**0.5 if problem.penalty.smooth else least / 2)
    model = (solution.weights, problem.loss, problem.penalty, multiclass)
    rows, mended, noise, found = problem.rows.total(
        _try_free_intercept, *model, summary.rows, summary.total_costs, least_distance
    )
    if mended <= max(_LEAST_LOSS * rows, _LEAST_DEVIATIONS * noise**0.5):
        return None
    distance, feature = max(found)
    return Harm(mended / rows, feature, distance)


def _try_free_intercept(
    shard: Shard,
    weights: np.ndarray,
    loss: Loss,
    penalty: Penalty,
    multiclass: bool,
    all_rows: int,
    total_costs: np.ndarray,
    least_distance: float,
) -> tuple[float, float, float, list[tuple[float, int]]]:
    """The predictions tried, those mended, the variance of that, and a distance and feature."""
    backend, weighted = shard.backend, np.flatnonzero(shard.weighted_rows())
    count = max(_GLANCE_ROWS, _SAMPLE_ROWS * len(weighted) // all_rows)
    if not len(weighted):
        return 0, 0, 0, []
    for size in (_GLANCE_ROWS, count):
        rows = weighted[evenly_spaced(len(weighted), size)]
        sample = shard.take_rows(rows) if len(rows) < shard.matrix.shape[0] else shard
        moments = common_moments(sample.matrix)
        # The penalty on the weights adds to the variance, so a nearly constant feature is harmless.
        direction = moments.means / (moments.variances + 1 / total_costs.mean())
        offsets = direction * moments.means * (moments.variances > 0)
        if offsets.sum() <= least_distance**2:
            return 0, 0, 0, []

    both = np.zeros((len(weights), weights.shape[1] + 1))
    both[:, :-1], both[moments.features, -1] = weights, direction
    products = backend.xp.empty((len(rows), both.shape[1]))
    sample.scores(backend.from_host(both), products)
    scores, change = np.hsplit(backend.to_host(products), [-1])
    spread = change.std() + 1e-300
    change, direction = (change - change.mean()) / spread, direction[:, None] / spread

    targets, costs = to_numpy(sample.device_targets), to_numpy(sample.costs)
    costs = costs / (costs.mean(axis=0) + 1e-300)
    before = _are_right(scores, targets, multiclass)
    if (costs * ~before).mean() <= _LEAST_LOSS:
        return before.size, 0, 0, []
    moved, shares = weights[moments.features], costs * (total_costs / len(rows))

    def objectives(moves: np.ndarray) -> np.ndarray:
        losses = loss.value(NumpyOps, scores + moves * change, targets)
        penalties = penalty.value(NumpyOps, moved + moves * direction)
        return np.einsum("ij,ij->j", shares, losses) + penalties.sum(axis=0)

    if not (best := _best_moves(objectives, scores.shape[1])).any():
        return before.size, 0, 0, []
    after = _are_right(scores + best * change, targets, multiclass)
    gains = costs * (after.astype(float) - before)
    found = float(offsets.sum() ** 0.5), int(moments.features[offsets.argmax()])
    return gains.size, float(gains.sum()), float((gains**2).sum()), [found]


def _best_moves(objectives: Callable[[np.ndarray], np.ndarray], outputs: int) -> np.ndarray:
    """The objectives are convex, so each way is left at its first rise."""
    best = np.zeros(outputs)
    least = objectives(best)
    for sign in (-1, 1):
        for size in _MOVES:
            found = objectives(np.full(outputs, sign * size))
            if not (lower := found < least).any():
                break
            best[lower], least[lower] = sign * size, found[lower]
    return best


def _are_right(scores: np.ndarray, targets: np.ndarray, multiclass: bool) -> np.ndarray:
    if multiclass:
        return (scores.argmax(axis=1) == targets.argmax(axis=1))[:, None]
    return targets * scores > 0
