"""The best thresholds for held-out scores."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc

_MAX_ROUNDS = 8


class Aim(NamedTuple):
    """With neither minimum, the aim is the best F1."""

    min_precision: float | None
    min_recall: float | None
    confidence: float | None = None
    with_copies: np.ndarray | None = None
    """Each row's weight and its copies' together. A row that is held out again is a copy too."""

    @property
    def minimum(self) -> float | None:
        return self.min_recall if self.min_precision is None else self.min_precision

    @property
    def is_promised(self) -> bool:
        return self.confidence is not None and bool(self.minimum)

    def squares(self, weights: np.ndarray) -> np.ndarray:
        return weights * (weights if self.with_copies is None else self.with_copies)

    def is_met(self, hits: Any, total: Any, squares: Any) -> np.ndarray:
        """Whether shares reach the minimum, from sums of rows' weights and of their `squares`.

        The test of a promise is the binomial tail, on Kish's effective number of rows.
        """
        is_met = hits >= ((self.minimum or 0) - 1e-9) * np.maximum(total, 1e-200)
        if self.confidence is not None and self.minimum:
            rows_per_weight = total / (squares + 1e-300)
            right, wrong = ((x * rows_per_weight)[is_met] for x in (hits, abs(total - hits)))
            is_met[is_met] = betainc(right, wrong + 1, self.minimum) <= 1 - self.confidence
        return is_met

    def of_many_tries(self, rows: float) -> "Aim":
        """For each of the thresholds that take up to so many rows, so that all hold together.

        If the true precision is just short at all of them, some would pass a plain test by luck.
        That chance grows with the logarithm of the range of rows in which a test can pass. The
        constants bound the exact chance, which the tests work out.
        """
        assert self.confidence is not None
        risk = 1 - self.confidence
        span = np.log(max(rows * np.log(self.minimum or 1) / np.log(risk), 1))
        return self._replace(confidence=1 - risk / (1 - 0.6 * np.log(risk) * span**1.25))


def label_thresholds(
    present: np.ndarray, scores: np.ndarray, weights: np.ndarray, aim: Aim, *, probabilities: bool
) -> np.ndarray:
    scale = (0.5, 0.0) if probabilities else (0.0, None)
    outputs = zip(present.T, scores.T, strict=True)
    return np.array([_best_threshold(own, x, weights, aim, *scale) for own, x in outputs])


def shared_threshold(
    present: np.ndarray, scores: np.ndarray, weights: np.ndarray, missed: float, neutral: float
) -> float:
    """For the best micro-F1, from some of each row's labels. `missed` weighs the true others."""
    weights = np.broadcast_to(weights[:, None], scores.shape)
    floor = scores[np.isfinite(scores)].min(initial=neutral) - 1
    # A true label at the very bottom stands for those, and a heavy false one keeps it out of reach.
    present, scores = np.append(present, [True, False]), np.append(scores, [floor, floor])
    weights = np.append(weights, [missed, 1e6 * weights.sum() * (missed > 0)])
    return _best_threshold(present, scores, weights, Aim(None, None), neutral)


def answer_cutoff(right: np.ndarray, sureness: np.ndarray, weights: np.ndarray, aim: Aim) -> float:
    """The one above which most rows are answered, at the aim's precision. Sureness is from 0 up."""
    return _best_threshold(right, sureness, weights, aim, 0.0, 0.0)


def class_thresholds(
    present: np.ndarray, scores: np.ndarray, weights: np.ndarray, aim: Aim, *, may_abstain: bool
) -> np.ndarray:
    """Classes compete for rows, so each in turn takes its best threshold against the others'.

    They may outbid one another, so the best round is kept, or else thresholds of zero.
    """
    thresholds, floor = np.zeros(scores.shape[1]), 0.0 if may_abstain else -np.inf
    margins = scores.copy()
    rounds = [(_merit(present, margins, floor, weights, aim), thresholds.copy())]
    for _ in range(_MAX_ROUNDS):
        winners, best = margins.argmax(axis=1), margins.max(axis=1)
        before = np.where(best > floor, winners, -1)
        for output in range(len(thresholds)):
            own, margins[:, output] = winners == output, -np.inf
            winners[own], best[own] = margins[own].argmax(axis=1), margins[own].max(axis=1)
            leads = scores[:, output] - np.maximum(best, floor)
            cut = _best_threshold(present[:, output], leads, weights, aim)
            if np.isinf(cut):  # every row needs a class, so it comes as near as it can
                unpromised = aim._replace(confidence=None)
                cut = _best_threshold(present[:, output], leads, weights, unpromised)
            thresholds[output] = cut
            margins[:, output] = scores[:, output] - thresholds[output]
            won = margins[:, output] > best
            winners[won], best[won] = output, margins[won, output]
        rounds.append((_merit(present, margins, floor, weights, aim), thresholds.copy()))
        if np.array_equal(before, np.where(best > floor, winners, -1)):
            break
    return max(rounds, key=lambda entry: entry[0])[1]


def _merit(
    present: np.ndarray, margins: np.ndarray, floor: float, weights: np.ndarray, aim: Aim
) -> tuple[Any, ...]:
    """Whether all classes meet the aim, minus the total shortfall, and what should be high."""
    winners, count = margins.argmax(axis=1), margins.shape[1]
    is_answered, squares = margins.max(axis=1) > floor, aim.squares(weights)
    right = is_answered & present[np.arange(len(winners)), winners]
    hits, predicted, predicted_squares = (
        np.bincount(winners, x, count).astype(float)
        for x in (weights * right, weights * is_answered, squares * is_answered)
    )
    predicted, true = predicted + 1e-300, weights @ present + 1e-300
    if aim.minimum is None:
        return (np.sum(hits / (predicted + true)),)
    judged, other = (true, squares @ present), predicted
    if aim.min_precision is not None:
        judged, other = (predicted, predicted_squares), true
    shortfall = np.maximum(aim.minimum - hits / judged[0], 0).sum().round(9)
    return aim.is_met(hits, *judged).all(), -shortfall, np.sum(hits / other)


def _best_threshold(
    present: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray,
    aim: Aim,
    neutral: float = 0.0,
    least_score: float | None = None,
) -> float:
    """Halfway between two scores, or `neutral` without rows on both sides of the label.

    Where no score keeps a promise, infinity does: the label is never predicted, or always.
    """
    known, squares = np.isfinite(scores) & (weights > 0), aim.squares(weights)
    present, scores, weights, squares = (x[known] for x in (present, scores, weights, squares))
    safest = -np.inf if aim.min_precision is None else np.inf
    if not present.any() or (present.all() and not aim.is_promised):
        return safest if aim.is_promised else neutral
    levels, places = np.unique(-scores, return_inverse=True)
    hits, total = (np.bincount(places, x).cumsum() for x in (weights * present, weights))
    precision, recall = hits / total, hits / hits[-1]
    if aim.minimum is None:
        keys = [precision, precision * recall / np.maximum(precision + recall, 1e-300)]
    else:
        keys = [recall, precision] if aim.min_precision is None else [precision, recall]
        keys.append(np.minimum(keys[0], aim.minimum))
    if aim.is_promised:
        if aim.min_precision is None:  # it only grows, so there is no luck of many tries
            keys[-1] = aim.is_met(hits, hits[-1], squares @ present)
        else:
            squares = np.bincount(places, squares).cumsum()
            most = min(hits[-1] / aim.min_precision, total[-1]) * total[-1] / squares[-1]
            keys[-1] = aim.of_many_tries(most).is_met(hits, total, squares)
        if not keys[-1].any():
            return safest
    # The last key counts most, and the highest threshold wins a tie.
    best = np.lexsort([-levels, *np.round(keys, 12)])[-1]
    lowest = -levels[-1] - 1 if least_score is None else least_score
    above, below = -levels[best], -levels[best + 1] if best + 1 < len(levels) else lowest
    return float(min(0.5 * (below + above), np.nextafter(above, -np.inf)))
