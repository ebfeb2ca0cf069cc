"""The vectorizer that keeps nothing."""

import copy
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.feature_extraction import text as sklearn_text

from gpulin import _validation as rules
from gpulin._arrays import is_dask
from gpulin._state import Stateful
from gpulin.text._counting import compiled, general
from gpulin.text._vectorizers.analysis import WORDS, ReadsAllScripts, TakesTokens, count_terms
from gpulin.text._vectorizers.output import HASHED_WIDTH, finish, open_device, output_dtype
from gpulin.text._weighting import Weighting

# It works unfitted, so `transform` has to check what the kernels rely on.
_RULES = {
    "n_features": HASHED_WIDTH,
    "norm": rules.NONE | rules.one_of("l1", "l2"),
    "all_scripts": rules.FLAG | rules.one_of("auto"),
}


class HashingVectorizer(
    Stateful,
    TakesTokens,
    ReadsAllScripts,
    sklearn_text.HashingVectorizer,
    auto_wrap_output_keys=None,  # type: ignore[call-arg]
):
    r"""Count the words or character n-grams of documents, in features that a hash picks.

    On English it gives the same matrix as scikit-learn's `HashingVectorizer`, in float32 by
    default. It needs no fitting, so it has no fitted attributes, and its features have no names. A
    document is a string, bytes, or a list of tokens.

    Parameters
    ----------
    input : "content", "filename" or "file", default="content"
        What the corpus holds: the documents themselves, their paths, or open files.
    encoding : str, default="utf-8"
        How to decode documents that come as bytes.
    decode_error : "strict", "ignore" or "replace", default="strict"
        Whether bytes that don't decode raise an error, are dropped, or become U+FFFD.
    strip_accents : "ascii", "unicode", callable or None, default=None
        "unicode" takes the accents off letters. "ascii" also drops whatever is then not ASCII. A
        function maps a string to a string.
    lowercase : bool, default=True
        Put the text in lower case before it is split.
    preprocessor : callable or None, default=None
        A function from a string to a string, which runs in place of `lowercase` and
        `strip_accents`.
    tokenizer : callable or None, default=None
        For the "word" analyzer: a function from a string to its tokens, in place of
        `token_pattern`.
    stop_words : "english", list of str, or None, default=None
        For the "word" analyzer: tokens to drop before n-grams are formed. "english" is
        scikit-learn's list.
    token_pattern : str or None, default=r"(?u)\b\w\w+\b"
        For the "word" analyzer: a regular expression whose matches, or whose one group, are the
        tokens. The default takes runs of two or more word characters.
    ngram_range : tuple of two ints, default=(1, 1)
        The shortest and longest n-grams, in tokens or characters. `(1, 2)` adds bigrams.
    analyzer : "word", "char", "char_wb" or callable, default="word"
        Whether terms are n-grams of tokens, of characters, or of the characters of one word with a
        space at each end. A function gets the decoded document, and returns its terms.
    n_features : int, default=2**20
        The number of features that terms are hashed to. With fewer, more terms share one.
    binary : bool, default=False
        Set every feature that a document's terms reach to 1, before `norm` applies.
    norm : "l2", "l1" or None, default="l2"
        Scale each row so that its squares ("l2") or its absolute values ("l1") add up to 1.
    alternate_sign : bool, default=True
        Let the hash give each term a sign too, so that collisions tend to cancel. Naive Bayes and
        `NBSVM` refuse negative values, and need False.
    dtype : NumPy type, default=np.float32
        The type of the matrix's values. With a `norm`, any but float32 gives float64. A GPU holds
        only those two.
    all_scripts : bool or "auto", default="auto"
        Put the text in Unicode's form NFC, keep vowel signs and other marks in their words, and
        take n-grams of letters from Chinese, Japanese, Korean, Thai and the like. "auto" does so
        unless you give a `token_pattern` or a tokenizer. False gives scikit-learn's tokens.
    device : "cpu", "auto", "cuda" or "cuda:N", default="cpu"
        Where the matrix goes: SciPy's CSR on the CPU, or CuPy's on a GPU. "auto" is "cpu".
    n_jobs : int or None, default=None
        CPU threads, which never change the result. None is every core allowed, up to
        `OMP_NUM_THREADS`; -1 ignores that cap.

    Examples
    --------
    >>> from gpulin.text import HashingVectorizer
    >>> vectorizer = HashingVectorizer(n_features=1024, alternate_sign=False, norm=None)
    >>> X = vectorizer.transform(["good, good fun"])
    >>> X.shape, sorted(X.data.tolist())
    ((1, 1024), [1.0, 2.0])
    """

    def __init__(
        self,
        *,
        input: str = "content",
        encoding: str = "utf-8",
        decode_error: str = "strict",
        strip_accents: Any = None,
        lowercase: bool = True,
        preprocessor: Any = None,
        tokenizer: Any = None,
        stop_words: Any = None,
        token_pattern: str | None = WORDS,
        ngram_range: tuple[int, int] = (1, 1),
        analyzer: Any = "word",
        n_features: int = 2**20,
        binary: bool = False,
        norm: str | None = "l2",
        alternate_sign: bool = True,
        dtype: Any = np.float32,
        all_scripts: bool | str = "auto",
        device: str = "cpu",
        n_jobs: int | None = None,
    ) -> None:
        rules.store_arguments(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the settings. No document is read."""
        open_device(self, fitting=True)
        return super().fit(X, y)

    def transform(self, X: Any) -> Any:
        """Return a canonical CSR matrix with a row for each document."""
        if isinstance(X, str) or self.ngram_range[0] > self.ngram_range[1]:
            super().fit(X)  # refuses both
        rules.check_parameters(self, _RULES)
        if is_dask(X):
            return self._transform_lazily(X)
        backend = open_device(self, fitting=False)
        dtype = output_dtype(self.dtype, backend, weighted=self.norm is not None)
        rule = (int(self.n_features), bool(self.alternate_sign))
        counts = count_terms(
            self,
            X,
            dtype,
            lambda corpus: compiled.hash_terms(corpus, *rule),
            lambda terms: general.hash_terms(terms, *rule),
        )
        return finish(counts, self.binary, dtype, Weighting(norm=self.norm), backend)

    def _transform_lazily(self, documents: Any) -> Any:
        from gpulin._dask import map_partitions

        if getattr(documents, "ndim", 1) != 1:
            raise ValueError("The corpus is a table. Pass its column of text, such as X['text'].")
        empty = scipy.sparse.csr_matrix(copy.copy(self).set_params(device="cpu").transform([]))
        # A copy, so that later settings don't change what is already promised.
        return map_partitions(copy.copy(self).transform, documents, empty)
