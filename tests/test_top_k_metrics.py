"""Precision, recall and nDCG at k, against their definitions row by row."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.metrics import ndcg_score

from gpulin.metrics import label_propensities, ndcg_at_k, precision_at_k, recall_at_k

GENERATOR = np.random.default_rng(0)
TRUTH, SCORES = GENERATOR.random((30, 70)) < np.linspace(0, 0.1, 70), GENERATOR.random((30, 70))
WEIGHTS, RANKED = GENERATOR.random(30), np.argsort(-SCORES)


def gains(metric, ranked, k, worth):
    for truth, labels in zip(TRUTH, ranked, strict=True):
        found, count = (truth * worth)[labels[:k]], truth.sum()
        if metric is ndcg_at_k:
            most = sum(1 / np.log2(2 + rank) for rank in range(min(count, k)))
            yield count and sum(x / np.log2(2 + rank) for rank, x in enumerate(found)) / most
        else:
            yield count and found.sum() / (k if metric is precision_at_k else count)


@pytest.mark.parametrize("metric", [precision_at_k, recall_at_k, ndcg_at_k])
@pytest.mark.parametrize("k", [1, 3, 66])
def test_every_form_of_input_gives_the_definition(metric, k):
    expected = np.average(list(gains(metric, RANKED, k, 1)), weights=WEIGHTS)
    for truth in (TRUTH, scipy.sparse.csc_array(TRUTH), TRUTH.astype(int).tolist()):
        for ranking in (SCORES, RANKED, (RANKED[:, :k], SCORES[:, :k])):
            assert metric(truth, ranking, k, sample_weight=WEIGHTS) == pytest.approx(expected)
    assert metric(TRUTH, RANKED[:, :k]) == metric(TRUTH, RANKED, k)

    chances = label_propensities(scipy.sparse.csr_array(TRUTH))
    own, best = (
        sum(gains(metric, x, k, 1 / chances)) for x in (RANKED, np.argsort(-(TRUTH / chances)))
    )
    assert metric(TRUTH, RANKED, k, propensities=chances) == pytest.approx(own / best)


def test_known_values(backend):
    truth, scores = backend.put(scipy.sparse.csr_array(1.0 * TRUTH)), backend.put(SCORES)
    assert ndcg_at_k(truth, scores, 5) == pytest.approx(ndcg_score(TRUTH, SCORES, k=5))
    assert recall_at_k(["a", "b", "c"], [["b", "a"], ["b", "c"], ["a", "b"]]) == pytest.approx(
        2 / 3
    )
    constant = (np.log(30) - 1) * 2.5**0.55
    expected = 1 / (1 + constant * np.exp(-0.55 * np.log(TRUTH.sum(axis=0) + 1.5)))
    np.testing.assert_allclose(label_propensities(truth), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((TRUTH, RANKED[:, :2], 3), "only 2 columns"),
        ((TRUTH, RANKED, 0), "from 1 up"),
        ((TRUTH, RANKED[1:]), "30 rows"),
        ((TRUTH, RANKED + 1), "column numbers"),
        ((TRUTH, TRUTH.astype(int), 1), "pass floats"),
        ((TRUTH, SCORES), "need k"),
        ((TRUTH, SCORES[:, :5], 1), "pass the labels"),
        ((TRUTH, SCORES * np.nan, 1), "NaN"),
        ((2 * TRUTH, RANKED), "indicator"),
        (([[0, 1], [2]], [[0], [1]]), "indicator"),
        ((RANKED[:, 0], SCORES, 1), "predict_top_k"),
        ((["1"] * 30, RANKED), "holds"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        precision_at_k(*arguments)
