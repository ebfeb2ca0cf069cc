"""A vocabulary in two forms: the dict that users see, and the table that the kernels read."""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np

from gpulin._arrays import CsrParts
from gpulin.text import _compiled, _general
from gpulin.text._analysis import open_corpus
from gpulin.text._pruning import Pruning
from gpulin.text._term_table import TermTable


class _Index(NamedTuple):
    table: TermTable
    width: int
    columns: np.ndarray | None = None
    source: tuple[list[Any], list[int]] | None = None
    """The keys and values of the dict that it was made from."""


class KeepsVocabulary:
    """A mixin that goes before one of scikit-learn's vectorizers."""

    _index: _Index | None = None

    @functools.cached_property
    def vocabulary_(self) -> dict[Any, int]:
        """Built when first read, since that takes as long as a large fit. It then rules."""
        if self._index is None or self._index.source:
            raise AttributeError(f"{type(self).__name__} has no vocabulary_ until it is fitted.")
        terms = self._index.table.terms()
        return dict(zip(terms, range(len(terms)), strict=True))

    def __getstate__(self) -> dict[str, Any]:
        hasattr(self, "vocabulary_")  # builds it
        state: Any = super().__getstate__()
        return {name: value for name, value in state.items() if name != "_index"}

    def _has_vocabulary(self) -> bool:
        return "vocabulary_" in vars(self) or self._index is not None

    def _forget_vocabulary(self) -> None:
        for name in ("vocabulary_", "_index"):
            vars(self).pop(name, None)

    def _learn(self, documents: Any, pruning: Pruning) -> tuple[CsrParts, np.ndarray]:
        """The counts, and how many rows have each term."""
        corpus = open_corpus(self, documents)
        if isinstance(corpus, _compiled.EncodedCorpus):
            counts, table, frequencies = _compiled.learn(corpus, pruning)
            self._index = _Index(table, len(table))
        else:
            counts, self.vocabulary_, frequencies = _general.learn(corpus, pruning)
        return counts, frequencies

    def _look_up(self, documents: Any) -> CsrParts:
        corpus = open_corpus(self, documents)
        if isinstance(corpus, _compiled.EncodedCorpus):
            return _compiled.look_up(corpus, *self._current_index()[:3])
        return _general.look_up(corpus, self.vocabulary_)

    def _current_index(self) -> _Index:
        index = self._index
        if "vocabulary_" not in vars(self) and index:
            return index
        # Contents are compared, because a caller may edit the dict in place.
        terms, columns = source = list(self.vocabulary_), list(self.vocabulary_.values())
        if index is None or index.source != source:
            # The kernels see only strings, so no other key could match.
            named = [isinstance(term, str) for term in terms]
            table = TermTable.from_terms(list(itertools.compress(terms, named)))
            numbers = np.array(columns, np.int32)[named]
            index = self._index = _Index(table, len(terms), numbers, source)
        return index
