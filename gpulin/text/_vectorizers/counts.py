"""The vectorizers that keep a vocabulary."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer as BaseCount
from sklearn.feature_extraction.text import TfidfVectorizer as BaseTfidf

from gpulin import _validation as rules
from gpulin._arrays import CsrParts
from gpulin._state import Stateful
from gpulin.text._counting.pruning import Pruning
from gpulin.text._vectorizers.analysis import WORDS, ReadsAllScripts, TakesTokens, check_settings
from gpulin.text._vectorizers.new_terms import add_terms
from gpulin.text._vectorizers.output import finish, open_device, output_dtype
from gpulin.text._vectorizers.vocabulary import KeepsVocabulary
from gpulin.text._weighting import Weighting


class CountVectorizer(Stateful, TakesTokens, ReadsAllScripts, KeepsVocabulary, BaseCount):
    r"""Count the words or character n-grams of documents.

    On English it gives the same matrix as scikit-learn's `CountVectorizer`, in float32 by default.
    A document
    is a string, bytes, or a list of tokens.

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
    max_df : float or int, default=1.0
        Drop terms that are in more than this share of the documents or, as an int, this number.
    min_df : int or float, default=1
        Drop terms that are in fewer than this number of documents or, as a float, this share.
    max_features : int or None, default=None
        Keep at most this many terms: those with the highest total counts or, under `binary`, in the
        most documents.
    vocabulary : mapping, iterable of terms, or None, default=None
        Fixed terms, in order or mapped to their features' numbers. `min_df`, `max_df` and
        `max_features` then don't apply.
    binary : bool, default=False
        Count a term at most once in a document.
    dtype : NumPy type, default=np.float32
        The type of the matrix's values. On a GPU it must be float32 or float64.
    all_scripts : bool or "auto", default="auto"
        Put the text in Unicode's form NFC, keep vowel signs and other marks in their words, and
        take n-grams of letters from Chinese, Japanese, Korean, Thai and the like. "auto" does so
        unless you give a `token_pattern` or a tokenizer. False gives scikit-learn's tokens.
    device : "cpu", "auto", "cuda" or "cuda:N", default="cpu"
        Where the matrix goes: SciPy's CSR on the CPU, or CuPy's on a GPU. "auto" is "cpu".
    n_jobs : int or None, default=None
        CPU threads, which never change the result. None is every core allowed, up to
        `OMP_NUM_THREADS`; -1 ignores that cap.

    Attributes
    ----------
    vocabulary_ : dict
        The number of each term's feature. Learnt terms are numbered in sorted order.
    fixed_vocabulary_ : bool
        Whether the terms came from `vocabulary`, and were not learnt.

    Examples
    --------
    >>> from gpulin.text import CountVectorizer
    >>> vectorizer = CountVectorizer()
    >>> vectorizer.fit_transform(["Good, good fun", "no fun"]).toarray().tolist()
    [[1.0, 2.0, 0.0], [1.0, 0.0, 1.0]]
    >>> vectorizer.get_feature_names_out().tolist()
    ['fun', 'good', 'no']
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {"all_scripts": rules.FLAG | rules.one_of("auto")}
    _is_weighted = False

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
        max_df: float = 1.0,
        min_df: float = 1,
        max_features: int | None = None,
        vocabulary: Any = None,
        binary: bool = False,
        dtype: Any = np.float32,
        all_scripts: bool | str = "auto",
        device: str = "cpu",
        n_jobs: int | None = None,
    ) -> None:
        rules.store_arguments(locals())

    def __sklearn_is_fitted__(self) -> bool:
        return self._has_vocabulary()

    def fit(self, raw_documents: Any, y: Any = None) -> Self:
        """Learn the vocabulary from an iterable of documents, which is read once."""
        self.fit_transform(raw_documents)
        return self

    def partial_fit(self, raw_documents: Any, y: Any = None) -> Self:
        """Add these documents' new terms after the known ones, which stay as they are.

        `min_df` and `max_df` count in these documents alone, and `max_features` caps the total.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(raw_documents)
        if self.vocabulary is not None:
            raise ValueError("A vocabulary that was given takes no new terms.")
        with self._draft() as draft:
            draft._check_settings(raw_documents)
            add_terms(draft, raw_documents)
        return self

    def fit_transform(self, raw_documents: Any, y: Any = None) -> Any:
        """Learn the vocabulary, and return a canonical CSR matrix with a row for each document."""
        backend = open_device(self, fitting=True)
        with self._draft() as draft:
            draft._forget_vocabulary()
            draft._check_settings(raw_documents)
            dtype = output_dtype(self.dtype, backend, weighted=self._is_weighted)
            counts = draft._fit(raw_documents, dtype)
            return finish(counts, self.binary, dtype, draft._weighting(counts.shape[1]), backend)

    def transform(self, raw_documents: Any) -> Any:
        """Return a canonical CSR matrix with a row for each document. New terms are ignored."""
        if isinstance(raw_documents, str) or not self._has_vocabulary():
            # It refuses a bare string, and takes up a fixed vocabulary that was never fitted.
            check_settings(BaseCount.transform, self, raw_documents)
        backend = open_device(self, fitting=False)
        dtype = output_dtype(self.dtype, backend, weighted=self._is_weighted)
        counts = self._look_up(raw_documents, dtype)
        return finish(counts, self.binary, dtype, self._weighting(counts.shape[1]), backend)

    def _fit(self, documents: Any, dtype: np.dtype) -> CsrParts:
        if self.fixed_vocabulary_:
            counts = self._look_up(documents, dtype)
            frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
        else:
            limits = (self.min_df, self.max_df, self.max_features, self.binary)
            pruning = Pruning(*limits, self._why_empty())
            counts, frequencies = self._learn(documents, dtype, pruning)
        self._fit_weighting(
            frequencies.astype(dtype if self._is_weighted else int), counts.shape[0]
        )
        return counts

    def _check_settings(self, documents: Any) -> None:
        check_settings(BaseCount.fit_transform, self, documents)

    def _why_empty(self) -> str:
        if callable(self.analyzer):
            return "the analyzer found no term in any document"
        shortest = self.ngram_range[0]
        if self.analyzer == "char":
            return f"no document has {shortest} characters, the shortest n-gram length"
        if self.analyzer == "char_wb":
            return "the documents are blank"
        words = "a token" if shortest == 1 else f"{shortest} tokens, the shortest n-gram length"
        aside = ", stop words aside" if self.stop_words else ""
        rule = "the tokenizer" if self.tokenizer else f"token_pattern={self.token_pattern}"
        return f"under {rule}, no document has {words}{aside}"

    def _fit_weighting(self, frequencies: np.ndarray, rows: int) -> None:
        pass

    def _weighting(self, width: int) -> Weighting:
        return Weighting()


class TfidfVectorizer(CountVectorizer, BaseTfidf):
    r"""Count the words or character n-grams of documents, and weigh them by tf-idf.

    On English it gives the same matrix as scikit-learn's `TfidfVectorizer`, in float32 by default.
    A document
    is a string, bytes, or a list of tokens. On a GPU, the weighting runs there.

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
    max_df : float or int, default=1.0
        Drop terms that are in more than this share of the documents or, as an int, this number.
    min_df : int or float, default=1
        Drop terms that are in fewer than this number of documents or, as a float, this share.
    max_features : int or None, default=None
        Keep at most this many terms: those with the highest total counts or, under `binary`, in the
        most documents.
    vocabulary : mapping, iterable of terms, or None, default=None
        Fixed terms, in order or mapped to their features' numbers. `min_df`, `max_df` and
        `max_features` then don't apply.
    binary : bool, default=False
        Count a term at most once in a document.
    dtype : NumPy type, default=np.float32
        The type of the matrix's values: float32 or float64. Any other gives float64.
    norm : "l2", "l1" or None, default="l2"
        Scale each row so that its squares ("l2") or its absolute values ("l1") add up to 1.
    use_idf : bool, default=True
        Multiply each term's count by its `idf_`.
    smooth_idf : bool, default=True
        Add 1 to both `n` and `df` in `idf_`, which keeps it finite for a term in no document.
    sublinear_tf : bool, default=False
        Use `1 + log(count)` in place of a count above zero.
    all_scripts : bool or "auto", default="auto"
        Put the text in Unicode's form NFC, keep vowel signs and other marks in their words, and
        take n-grams of letters from Chinese, Japanese, Korean, Thai and the like. "auto" does so
        unless you give a `token_pattern` or a tokenizer. False gives scikit-learn's tokens.
    device : "cpu", "auto", "cuda" or "cuda:N", default="cpu"
        Where the matrix goes: SciPy's CSR on the CPU, or CuPy's on a GPU. "auto" is "cpu".
    n_jobs : int or None, default=None
        CPU threads, which never change the result. None is every core allowed, up to
        `OMP_NUM_THREADS`; -1 ignores that cap.

    Attributes
    ----------
    vocabulary_ : dict
        The number of each term's feature. Learnt terms are numbered in sorted order.
    fixed_vocabulary_ : bool
        Whether the terms came from `vocabulary`, and were not learnt.
    idf_ : ndarray of shape (n_features,)
        Each term's inverse document frequency: `1 + log(n / df)`, where `df` of the `n` documents
        have it. It exists only under `use_idf`.

    Examples
    --------
    >>> from gpulin.text import TfidfVectorizer
    >>> vectorizer = TfidfVectorizer()
    >>> X = vectorizer.fit_transform(["good fun", "no fun"])
    >>> X.toarray().astype(float).round(2).tolist()
    [[0.58, 0.81, 0.0], [0.58, 0.0, 0.81]]
    >>> vectorizer.get_feature_names_out().tolist()
    ['fun', 'good', 'no']
    """

    _is_weighted = True
    _idf: np.ndarray | None = None
    _fitted_scaling: tuple[bool, str | None] | None = None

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
        max_df: float = 1.0,
        min_df: float = 1,
        max_features: int | None = None,
        vocabulary: Any = None,
        binary: bool = False,
        dtype: Any = np.float32,
        norm: str | None = "l2",
        use_idf: bool = True,
        smooth_idf: bool = True,
        sublinear_tf: bool = False,
        all_scripts: bool | str = "auto",
        device: str = "cpu",
        n_jobs: int | None = None,
    ) -> None:
        rules.store_arguments(locals())

    @property
    def idf_(self) -> np.ndarray:
        """Each term's inverse document frequency, if `use_idf` was set."""
        if self._idf is None:
            raise NotFittedError(
                "This TfidfVectorizer has no idf_ until it is fitted with use_idf."
            )
        return self._idf

    @idf_.setter
    def idf_(self, values: Any) -> None:
        BaseTfidf.idf_.fset(self, values)  # for its checks
        self._idf = np.asarray(values)
        self._fitted_scaling = self._fitted_scaling or (self.sublinear_tf, self.norm)

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted_scaling is not None

    def fit(self, raw_documents: Any, y: Any = None) -> Self:
        """Learn the vocabulary and its weights from an iterable of documents."""
        CountVectorizer.fit_transform(self, raw_documents)  # as in scikit-learn, not a subclass's
        return self

    def transform(self, raw_documents: Any) -> Any:
        """Return a canonical CSR matrix with a row for each document. New terms are ignored."""
        if self._fitted_scaling is None and not isinstance(raw_documents, str):
            raise NotFittedError("This TfidfVectorizer is not fitted yet. Call fit first.")
        return super().transform(raw_documents)

    def _check_settings(self, documents: Any) -> None:
        check_settings(BaseTfidf.fit, self, documents)

    def _fit_weighting(self, frequencies: np.ndarray, rows: int) -> None:
        if not rows:
            raise ValueError("Fitting tf-idf needs documents, and there are none.")
        extra = int(self.smooth_idf)
        self._idf = np.log((rows + extra) / (frequencies + extra)) + 1 if self.use_idf else None
        self._fitted_scaling = (self.sublinear_tf, self.norm)

    def _weighting(self, width: int) -> Weighting:
        if self._idf is not None and len(self._idf) != width:
            raise ValueError(f"vocabulary_ has {width} terms, but idf_ has {len(self._idf)}.")
        assert self._fitted_scaling is not None
        sublinear, norm = self._fitted_scaling
        return Weighting(sublinear, self._idf, norm)
