"""Count or hash terms in Python: for any analyzer, and for input too small to repay a kernel."""

import itertools
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.feature_extraction import FeatureHasher

from gpulin._arrays import CsrParts
from gpulin.text._counting.pruning import Pruning
from gpulin.text._counting.term_table import encode

Analysed = Iterable[Iterable[Any]]


def learn(documents: Analysed, pruning: Pruning) -> tuple[CsrParts, dict[Any, int], np.ndarray]:
    """The counts, the vocabulary, and how many rows have each term."""
    numbers: dict[Any, int] = {}
    values, terms, indptr = array("i"), array("i"), [0]
    for document in documents:
        counts = Counter(iter(document))
        terms.extend([numbers.setdefault(term, len(numbers)) for term in counts])
        values.extend(counts.values())
        indptr.append(len(terms))
    frequencies, totals = (np.bincount(terms, x, len(numbers)) for x in (None, values))

    names = list(numbers)
    kept = pruning.by_frequency(frequencies, len(indptr) - 1).tolist()
    kept = pruning.most_used(np.array(sorted(kept, key=names.__getitem__)), frequencies, totals)
    X = scipy.sparse.csr_matrix((values, terms, indptr), (len(indptr) - 1, len(names)))[:, kept]
    X.sort_indices()
    vocabulary = {names[number]: column for column, number in enumerate(kept.tolist())}
    return CsrParts(X.data, X.indices, X.indptr, X.shape, True), vocabulary, frequencies[kept]


def look_up(documents: Analysed, vocabulary: Mapping[Any, int]) -> CsrParts:
    values, columns, indptr = array("i"), array("i"), [0]
    for document in documents:
        counts: dict[Any, int] = Counter(map(vocabulary.get, document))
        counts.pop(None, None)
        known = sorted(counts)
        columns.extend(known)
        values.extend(map(counts.__getitem__, known))
        indptr.append(len(columns))
    index_type = np.int32 if len(columns) < 2**31 else np.int64
    indexing = (np.array(columns, index_type), np.array(indptr, index_type))
    return CsrParts(np.array(values), *indexing, (len(indptr) - 1, len(vocabulary)), True)


def hash_terms(documents: Analysed, width: int, signed: bool) -> CsrParts:
    encoded = (
        [encode(term) if isinstance(term, str) else term for term in document]
        for document in documents
    )
    hasher = FeatureHasher(width, input_type="string", dtype=np.int32, alternate_sign=signed)
    X = hasher.transform(itertools.chain([[]], encoded))  # it refuses an empty corpus
    return CsrParts(X.data, X.indices, X.indptr[1:], (X.shape[0] - 1, width), True)
