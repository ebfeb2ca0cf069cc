"""More terms for a fitted vocabulary."""

import copy
from numbers import Integral
from typing import Any

import numpy as np

from gpulin.text._counting.pruning import Pruning


class _NoTerms(Exception):
    pass


class _Unpruned(Pruning):
    def by_frequency(self, frequencies: np.ndarray, rows: int) -> np.ndarray:
        if not len(frequencies):
            raise _NoTerms
        return np.arange(len(frequencies))


def add_terms(vectorizer: Any, documents: Any) -> None:
    """They come after the old terms, which keep their numbers and their weights."""
    counter = copy.copy(vectorizer)
    counter._forget_vocabulary()
    try:
        counts, frequencies = counter._learn(
            documents, np.dtype(np.float32), _Unpruned(1, 1.0, None, False, "")
        )
    except _NoTerms:
        return
    known, rows, most = vectorizer.vocabulary_, counts.shape[0], vectorizer.max_features
    low, high = (
        x if isinstance(x, Integral) else x * rows for x in (vectorizer.min_df, vectorizer.max_df)
    )
    terms = counter.get_feature_names_out()
    kept = np.flatnonzero((frequencies >= low) & (frequencies <= high))
    kept = kept[np.array([term not in known for term in terms[kept]], bool)]
    if most is not None:
        commonest = kept[np.argsort(-frequencies[kept], kind="stable")]
        kept = np.sort(commonest[: max(most - len(known), 0)])
    vectorizer.vocabulary_ = known | {term: len(known) + i for i, term in enumerate(terms[kept])}
    if (idf := getattr(vectorizer, "_idf", None)) is not None:
        # As if those many of the first fit's documents had had them. A model does not keep its
        # number of documents, but its rarest term shows it.
        fewest, extra = max(float(low), 1), int(vectorizer.smooth_idf)
        rarity = np.log((fewest + extra) / (frequencies[kept] + extra))
        vectorizer._idf = np.append(idf, np.maximum(idf.max() + rarity, 1).astype(idf.dtype))
