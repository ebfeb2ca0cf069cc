"""A vocabulary in two forms: the dict that users see, and the table that the kernels read."""

import functools
from typing import Any

import numpy as np

from gpulin._arrays import CsrParts
from gpulin.text._counting import compiled, general
from gpulin.text._counting.pruning import Pruning
from gpulin.text._vectorizers.analysis import count_terms

_CACHES = ("_index", "_indexed")


class KeepsVocabulary:
    """A mixin that goes before one of scikit-learn's vectorizers."""

    _index: compiled.Index | None = None
    _indexed: tuple[list[Any], list[int]] | None = None
    """The keys and values of the dict that the index was made from, if any."""

    @functools.cached_property
    def vocabulary_(self) -> dict[Any, int]:
        """Built when first read, since that takes as long as a large fit. It then rules."""
        if self._index is None or self._indexed:
            raise AttributeError(f"{type(self).__name__} has no vocabulary_ until it is fitted.")
        return self._index.vocabulary()

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        kept = {name: value for name, value in state.items() if name not in _CACHES}
        return kept | ({"vocabulary_": self.vocabulary_} if self._has_vocabulary() else {})

    def _has_vocabulary(self) -> bool:
        return "vocabulary_" in vars(self) or self._index is not None

    def _forget_vocabulary(self) -> None:
        for name in ("vocabulary_", *_CACHES):
            vars(self).pop(name, None)

    def _learn(
        self, documents: Any, dtype: np.dtype, pruning: Pruning
    ) -> tuple[CsrParts, np.ndarray]:
        """The counts, and how many rows have each term."""

        def in_kernels(corpus: compiled.EncodedCorpus) -> tuple[CsrParts, np.ndarray]:
            counts, self._index, frequencies, _ = compiled.learn(corpus, pruning)
            return counts, frequencies

        def in_python(terms: general.Analysed) -> tuple[CsrParts, np.ndarray]:
            counts, self.vocabulary_, frequencies = general.learn(terms, pruning)
            return counts, frequencies

        return count_terms(self, documents, dtype, in_kernels, in_python, learning=True)

    def _look_up(self, documents: Any, dtype: np.dtype) -> CsrParts:
        return count_terms(
            self,
            documents,
            dtype,
            lambda corpus: compiled.look_up(corpus, self._current_index()),
            lambda terms: general.look_up(terms, self.vocabulary_),
        )

    def _current_index(self) -> compiled.Index:
        # Read in the opposite order to their writing, which is safe between threads.
        indexed, index = self._indexed, self._index
        if "vocabulary_" not in vars(self) and index:
            return index
        # Contents are compared, because a caller may edit the dict in place.
        source = list(self.vocabulary_), list(self.vocabulary_.values())
        if index is None or indexed != source:
            index = self._index = compiled.Index.of(*source)
            self._indexed = source
        return index
