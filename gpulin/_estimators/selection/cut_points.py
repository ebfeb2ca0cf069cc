"""The best thresholds for held-out scores."""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from gpulin.metrics import precision_recall_curve

_MAX_ROUNDS = 8


class Aim(NamedTuple):
    """With neither, the aim is the best F1."""

    min_precision: float | None
    min_recall: float | None
    confidence: float | None = None
    repeats: float = 1.0
    """How often a row is held out. Its later scores are no new evidence."""

    def assured(self, share: Any, total: Any, squares: Any) -> Any:
        """The least that a share may truly be, given the sums of its rows' weights and squares.

        That is Wilson's one-sided bound with a continuity correction, on Kish's effective rows.
        """
        if self.confidence is None:
            return share
        z = NormalDist().inv_cdf(self.confidence)
        rows = np.maximum(total**2 / (self.repeats * squares + 1e-300), 1e-9)
        share = np.maximum(share - 0.5 / rows, 0)
        spread = z * np.sqrt(share * (1 - share) * rows + z * z / 4)
        return (share * rows + z * z / 2 - spread) / (rows + z * z)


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
            thresholds[output] = _best_threshold(present[:, output], leads, weights, aim)
            margins[:, output] = scores[:, output] - thresholds[output]
            won = margins[:, output] > best
            winners[won], best[won] = output, margins[won, output]
        rounds.append((_merit(present, margins, floor, weights, aim), thresholds.copy()))
        if np.array_equal(before, np.where(best > floor, winners, -1)):
            break
    return max(rounds, key=lambda entry: entry[0])[1]


def _merit(
    present: np.ndarray, margins: np.ndarray, floor: float, weights: np.ndarray, aim: Aim
) -> tuple[float, float]:
    """Minus the total shortfall from the aim, and then the sum of what should be high."""
    winners, count = margins.argmax(axis=1), margins.shape[1]
    answered = weights * (margins.max(axis=1) > floor)
    hits = np.bincount(winners, answered * present[np.arange(len(winners)), winners], count)
    predicted, true = np.bincount(winners, answered, count) + 1e-300, weights @ present + 1e-300
    precision, recall = hits / predicted, hits / true
    if aim.min_precision is not None:
        return -np.maximum(aim.min_precision - precision, 0).sum().round(9), recall.sum()
    if aim.min_recall is not None:
        return -np.maximum(aim.min_recall - recall, 0).sum().round(9), precision.sum()
    return 0.0, np.sum(hits / (predicted + true))


def _best_threshold(
    present: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray,
    aim: Aim,
    neutral: float = 0.0,
    least_score: float | None = None,
) -> float:
    """Halfway between two scores, or `neutral` without rows on both sides of the label."""
    known = np.isfinite(scores) & (weights > 0)
    present, scores, weights = present[known], scores[known], weights[known]
    if present.all() or not present.any():
        return neutral
    precision, recall, levels = precision_recall_curve(present, scores, sample_weight=weights)
    precision, recall = precision[:-1], recall[:-1]
    min_precision, min_recall = aim[:2]
    if min_precision is not None:
        keys = [precision, recall, np.minimum(precision, min_precision)]
    elif min_recall is not None:
        keys = [recall, precision, np.minimum(recall, min_recall)]
    else:
        keys = [precision, precision * recall / np.maximum(precision + recall, 1e-300)]
    if aim.confidence is not None:
        if min_precision is not None:
            places = np.searchsorted(levels, scores)
            sums = (np.bincount(places, x)[::-1].cumsum()[::-1] for x in (weights, weights**2))
            bound = np.minimum(aim.assured(precision, *sums), min_precision)
        else:
            bound = aim.assured(recall, weights @ present, weights**2 @ present)
            bound = np.minimum(bound, min_recall or 0)
        # Where no threshold is sure enough, the surest of those that reach the aim at all.
        reaches = keys[-1] >= (min_precision or min_recall or 0) - 1e-12
        keys = [*keys[:2], bound, reaches]
    best = np.lexsort(np.round(keys, 12))[-1]  # the last key counts most
    lowest = levels[0] - 1 if least_score is None else least_score
    below = levels[best - 1] if best else lowest
    return float(min(0.5 * (below + levels[best]), np.nextafter(levels[best], -np.inf)))
