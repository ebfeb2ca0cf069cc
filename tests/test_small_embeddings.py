"""Embeddings so short that the whole default grid of C penalises too strongly."""

import numpy as np

import gpulin


def test_a_search_goes_past_a_grid_whose_scores_nearly_tie():
    generator, y = np.random.default_rng(0), np.arange(900) % 12
    X = generator.normal(size=(900, 96)) + 0.4 * generator.normal(size=(12, 96))[y]
    X = (X[:, :32] * 1e-3).astype(np.float32)
    search = gpulin.LogisticRegressionCV(cv=3, device="cpu").fit(X[:300], y[:300])
    assert search.C_ > 100
    assert search.score(X[300:], y[300:]) > 0.55
