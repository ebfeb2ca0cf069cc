"""Adapters for the text vectorizers."""

from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from gpulin import _jit
from gpulin._arrays import CsrParts, csr_output, evenly_spaced, output_backend
from gpulin._jit.threads import thread_count
from gpulin.accel._calls import Arguments, Call, Declined
from gpulin.text._counting import compiled
from gpulin.text._counting.pruning import Pruning
from gpulin.text._vectorizers.analysis import compiled_splitter, has_compiled_form, overrides

# What scikit-learn takes for a character of text, with single words. gpulin takes as long to
# index a term of a fitted vocabulary as scikit-learn takes for about two characters.
_SECONDS_A_CHARACTER, _CHARACTERS_A_TERM = 1e-7, 2
_SECONDS_TO_LOAD = 0.4
_SAMPLED_DOCUMENTS, _CHARACTERS_IN_A_FILE = 64, 1000
_SKIPPED_METHODS = {"_count_vocab", "_limit_features", "_sort_features", "_get_hasher"}
_SPLITTING_METHODS = "build_analyzer build_tokenizer _word_ngrams _char_ngrams _char_wb_ngrams"


def count(call: Call, given: Arguments) -> tuple[dict[str, Any], Any]:
    """A new vocabulary comes pruned and sorted, in the order in which its terms first occur."""
    vectorizer = given.self
    if given.fixed_vocab:
        vocabulary = vectorizer.vocabulary_
        corpus = _open(call, given.raw_documents, len(vocabulary))
        index = compiled.Index.of(list(vocabulary), list(vocabulary.values()))
        if type(vocabulary) is not dict or np.any(np.asarray(index.columns) >= index.width):
            raise Declined("its vocabulary_ was edited")
        return vocabulary, _matrix(call, compiled.look_up(corpus, index))
    limits = (vectorizer.min_df, vectorizer.max_df, vectorizer.max_features, vectorizer.binary)
    corpus = _open(call, given.raw_documents)
    counts, index, _, order = compiled.learn(corpus, Pruning(*limits, "there are no terms"))
    columns = order()
    numbers = columns.tolist() if vectorizer.max_features is None else columns  # as NumPy's
    return dict(zip(index.terms(columns), numbers, strict=True)), _matrix(call, counts)


def already_done(call: Call, given: Arguments) -> Any:
    if not call.devices:
        raise Declined("a subclass does the counting")
    return given.X


def hashed(call: Call, given: Arguments) -> Any:
    vectorizer = given.self
    hasher = vectorizer._get_hasher()
    hasher._validate_params()
    corpus = _open(call, given.X)
    counts = compiled.hash_terms(corpus, int(hasher.n_features), bool(hasher.alternate_sign))
    if vectorizer.binary:
        counts.data.fill(1)
    X = _matrix(call, counts)
    return X if vectorizer.norm is None else normalize(X, norm=vectorizer.norm, copy=False)


def _open(call: Call, documents: Any, known_terms: int = 0) -> compiled.EncodedCorpus:
    vectorizer = call.estimator
    if vectorizer.input == "file" or not _can_be_read_again(documents):
        raise Declined("the documents can be read only once, or there are none")
    if not has_compiled_form(vectorizer) or _has_own_methods(vectorizer):
        raise Declined("it splits text in a way that gpulin has no kernel for")
    characters = _characters(vectorizer, documents) - _CHARACTERS_A_TERM * known_terms
    call.require_size(seconds := characters * _SECONDS_A_CHARACTER)
    if call.method == "transform":  # scikit-learn gives the same bits, so earlier calls may count
        is_repaid = _jit.is_loaded() or seconds >= _SECONDS_TO_LOAD
        call.require_speed(is_repaid, "the job ends sooner than gpulin's kernels load")
    vectorizer.build_analyzer()  # for its warnings
    if not _jit.available():
        raise Declined("Numba is missing")
    splitter = compiled_splitter(vectorizer)
    decode, preprocess = vectorizer.decode, vectorizer.build_preprocessor()
    encoded = (str.encode(preprocess(decode(document))) for document in documents)
    dtype = np.dtype(vectorizer.dtype)
    if dtype.kind not in "iuf" or dtype == np.float16:
        raise Declined(f"gpulin does not count in {dtype}")
    return compiled.EncodedCorpus(encoded, splitter, thread_count(None), dtype)


def _has_own_methods(vectorizer: Any) -> bool:
    """A script may also assign to those of scikit-learn's class."""
    methods = (getattr(vectorizer, name) for name in _SPLITTING_METHODS.split())
    is_patched = any(getattr(x, "__module__", None) != CountVectorizer.__module__ for x in methods)
    return is_patched or bool(overrides(vectorizer) & _SKIPPED_METHODS)


def _can_be_read_again(documents: Any) -> bool:
    """As scikit-learn must, should gpulin fail."""
    is_column = getattr(documents, "ndim", None) == 1 and hasattr(documents, "__array__")
    return (isinstance(documents, list | tuple) or is_column) and len(documents) > 0


def _characters(vectorizer: Any, documents: Any) -> float:
    """The text's length by a sample, as if it were split into single words."""
    rows, length = getattr(documents, "iloc", documents), float(_CHARACTERS_IN_A_FILE)
    if vectorizer.input == "content":
        sample = evenly_spaced(len(documents), _SAMPLED_DOCUMENTS).tolist()
        length = sum(len(rows[row]) for row in sample) / len(sample)
    low, high = vectorizer.ngram_range
    return len(documents) * length * (high - low + 1) * (1 if vectorizer.analyzer == "word" else 3)


def _matrix(call: Call, counts: CsrParts) -> Any:
    call.devices.add("cpu")
    return csr_output(counts, output_backend("cpu", 1))
