"""The features of a stream's chunks, from vectorizers that learn new words and categories."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer

from gpulin._storage.record import ModelRecord
from gpulin._tables import TableVectorizer
from gpulin._validation import warn
from gpulin._workflow.reading import joined_rows
from gpulin.text import CountVectorizer, HashingVectorizer

# A vocabulary is indexed again each time that it grows, and a table's first rows fix its scales.
_ROWS_THAT_ADD_WORDS, _ROWS_THAT_FIT_A_TABLE = 50_000, 100_000


class Features:
    """It changes the record's steps, and so takes chunks one at a time."""

    def __init__(self, record: ModelRecord) -> None:
        self._record, (*earlier, _) = record, record.steps
        self._first: Any = earlier[0] if earlier else None
        self._is_table = len(earlier) == 1 and isinstance(self._first, TableVectorizer)
        has_words = len(earlier) == 1 and isinstance(earlier[0], CountVectorizer)
        self._terms = len(earlier[0].vocabulary_) if has_words and not earlier[0].vocabulary else 0
        is_hashed = list(map(type, earlier)) == [HashingVectorizer, TfidfTransformer]
        self._idf = earlier[1] if is_hashed and earlier[1].use_idf else None
        """It is zero for the terms that no row has had, so that they count for nothing."""
        self._top_idf = self._idf.idf_.max() if self._idf and record.names else 1
        if not self._terms and hasattr(self._first, "vocabulary_"):
            warn("This model's features are fixed, so it ignores new words.")

    def regrouped(self, chunks: Iterable[Any]) -> Iterator[tuple[Any, list[Any], Any]]:
        """Chunks `(X, y, weights)` of as many rows as should be learnt from together."""
        is_new_table = self._is_table and not hasattr(self._first, "kinds_")
        usual = _ROWS_THAT_ADD_WORDS if self._terms else 0
        least, group = _ROWS_THAT_FIT_A_TABLE if is_new_table else usual, []
        for chunk in chunks:
            group.append(chunk)
            if sum(len(y) for _, y, _ in group) >= least:
                yield _joined(group)
                least, group = usual, []
        if group:
            yield _joined(group)

    def of(self, X: Any) -> Any:
        if self._is_table:
            return self._first.partial_fit_transform(X)
        if self._terms:
            self._first.partial_fit(X)
        return self._hashed(X) if self._idf else self._record.transform(X)

    def _hashed(self, documents: list[str]) -> Any:
        assert self._idf
        X, idf = self._first.transform(documents), self._idf.idf_
        if self._top_idf == 1 and self._first.norm == self._idf.norm and not self._idf.sublinear_tf:
            # A stream's own, which then changes nothing in these rows.
            idf[X.indices.astype(np.intp)] = 1
            return X
        idf[X.indices[idf[X.indices] == 0]] = self._top_idf
        return self._idf.transform(X)

    def note_growth(self) -> None:
        if self._terms and (added := len(self._first.vocabulary_) - self._terms):
            warn(f"The vocabulary gains {added:,} terms.")


def _joined(chunks: list[Any]) -> tuple[Any, list[Any], Any]:
    inputs, labels, weights = zip(*chunks, strict=True)
    y = joined_rows([own.tolist() if isinstance(own, np.ndarray) else own for own in labels])
    if all(own is None for own in weights):
        return joined_rows(list(inputs)), y, None
    parts = [np.ones(len(y)) if own is None else own for _, y, own in chunks]
    return joined_rows(list(inputs)), y, np.concatenate(parts)
