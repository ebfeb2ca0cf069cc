"""Which terms a vocabulary keeps."""

from numbers import Integral
from typing import NamedTuple

import numpy as np

from gpulin._validation import option

_ADVICE = f"Lower {option('min_df', flag='min-count')}, or raise max_df."


class Pruning(NamedTuple):
    min_df: float
    max_df: float
    max_features: int | None
    binary: bool
    why_empty: str
    """What would explain documents with no term at all."""

    def by_frequency(self, frequencies: np.ndarray, rows: int) -> np.ndarray:
        """The terms whose number of rows is within the bounds."""
        if not len(frequencies):
            cause = self.why_empty if rows else "there are no documents"
            raise ValueError(f"Fitting gave an empty vocabulary: {cause}.")
        low, high = (x if isinstance(x, Integral) else x * rows for x in (self.min_df, self.max_df))
        bounds = f"min_df={self.min_df} and max_df={self.max_df}"
        if high < low:
            raise ValueError(f"{bounds} leave no room in {rows:,} documents. {_ADVICE}")
        kept = np.flatnonzero((frequencies >= low) & (frequencies <= high))
        if not len(kept):
            raise ValueError(
                f"Fitting gave an empty vocabulary: no terms remain under {bounds}, of the "
                f"{len(frequencies):,} in {rows:,} documents. {_ADVICE}"
            )
        return kept

    def most_used(
        self, terms: np.ndarray, frequencies: np.ndarray, totals: np.ndarray
    ) -> np.ndarray:
        """Of terms in alphabetical order, up to `max_features`, still in that order."""
        if self.max_features is None or len(terms) <= self.max_features:
            return terms
        # NumPy's default sort, which is not stable, breaks ties as it does for scikit-learn.
        uses = (frequencies if self.binary else totals)[terms].astype(np.int64)
        return terms[np.sort(np.argsort(-uses)[: self.max_features])]
