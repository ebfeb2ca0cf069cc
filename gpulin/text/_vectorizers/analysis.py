"""What the text vectorizers add to scikit-learn's analyzers, and which path a corpus takes."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterable, Iterator
from numbers import Integral
from typing import Any, NoReturn, TypeVar

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer

from gpulin import _jit
from gpulin._jit.threads import thread_count
from gpulin._jit.waiting import NotCompiled
from gpulin.text import _scripts
from gpulin.text._counting.compiled import EncodedCorpus
from gpulin.text._counting.corpus import (
    TOKEN_LISTS,
    NotText,
    check_corpus,
    checked_tokens,
    choose_kernels,
    read_each,
)
from gpulin.text._counting.long_ngrams import within_memory
from gpulin.text._counting.splitter import TOKEN_PATTERNS, ScriptSplitter, Splitter, encode_tokens
from gpulin.text._counting.term_table import encode

Result = TypeVar("Result")

WORDS = r"(?u)\b\w\w+\b"
_HOOKS = frozenset(x for x in dir(CountVectorizer) + dir(HashingVectorizer) if x[:2] != "__")


class _Reached(Exception):
    pass


class _Unread:
    def __iter__(self) -> NoReturn:
        raise _Reached


def check_settings(method: Callable[[Any, Any], Any], vectorizer: Any, documents: Any) -> None:
    """Run one of scikit-learn's methods until it asks for a document, for its checks."""
    with contextlib.suppress(_Reached):
        method(vectorizer, documents if isinstance(documents, str) else _Unread())


class TakesTokens:
    """A mixin that goes before one of scikit-learn's vectorizers."""

    def build_analyzer(self: Any) -> Callable[[Any], list[str]]:
        """Return a function from a document, which may be a list of tokens, to its terms."""
        analyse = super().build_analyzer()  # type: ignore[misc]
        return analyse if _user_takes_documents(self) else _Analyzer(self, analyse)


class ReadsAllScripts:
    """A mixin that goes before one of scikit-learn's vectorizers."""

    def build_preprocessor(self: Any) -> Callable[[Any], Any]:
        """Return the function that prepares a document's text for splitting."""
        preprocess = super().build_preprocessor()  # type: ignore[misc]
        if not reads_all_scripts(self):
            return preprocess
        # Lowering the case treats every normal form alike, which another function may not.
        return functools.partial(_in_nfc, preprocess, bool(self.preprocessor or self.strip_accents))

    def build_tokenizer(self: Any) -> Callable[[str], list[str]]:
        """Return a function from prepared text to its tokens."""
        tokenize = super().build_tokenizer()  # type: ignore[misc]
        if not splits_by_script(self):
            return tokenize
        return functools.partial(_scripts.tokens, tokenize, TOKEN_PATTERNS[self.token_pattern][1])

    def _word_ngrams(self: Any, tokens: list[str], stop_words: Any = None) -> list[str]:
        of_words = super()._word_ngrams  # type: ignore[misc]
        if not splits_by_script(self) or _scripts.is_plain("".join(tokens)):
            return of_words(tokens, stop_words)
        kept = [token for token in tokens if token not in stop_words] if stop_words else tokens
        return list(_scripts.ngrams(kept, self.ngram_range, of_words))


def _in_nfc(preprocess: Callable[[Any], Any], before_too: bool, text: Any) -> Any:
    return _scripts.composed(preprocess(_scripts.composed(text) if before_too else text))


def reads_all_scripts(vectorizer: Any) -> bool:
    setting = getattr(vectorizer, "all_scripts", False)
    if setting != "auto":
        return bool(setting)
    is_default = vectorizer.token_pattern == WORDS and vectorizer.tokenizer is None
    return is_default and "build_tokenizer" not in overrides(vectorizer)


def splits_by_script(vectorizer: Any) -> bool:
    """A tokenizer or a pattern of the user's own keeps its tokens."""
    is_ours = isinstance(vectorizer, ReadsAllScripts)
    if not (is_ours and reads_all_scripts(vectorizer)):
        return False
    is_by_pattern = vectorizer.analyzer == "word" and vectorizer.tokenizer is None
    return is_by_pattern and r"\w" in TOKEN_PATTERNS.get(vectorizer.token_pattern, ())


def script_regex(vectorizer: Any) -> re.Pattern[str] | None:
    """What `all_scripts` puts in place of `token_pattern`, if anything."""
    if not splits_by_script(vectorizer):
        return None
    return _scripts.token_regex(TOKEN_PATTERNS[vectorizer.token_pattern][1])


def _user_takes_documents(vectorizer: Any) -> bool:
    """Whether scikit-learn would give a document of any type to the user's own function."""
    if vectorizer.input != "content" or callable(vectorizer.analyzer) or vectorizer.preprocessor:
        return True
    own = overrides(vectorizer)
    if "decode" in own or "build_preprocessor" in own:
        return True
    untouched = not vectorizer.lowercase and not vectorizer.strip_accents
    return untouched and (vectorizer.tokenizer not in (None, str.split) or "build_tokenizer" in own)


class _Analyzer:
    def __init__(self, vectorizer: Any, analyse: Callable[[Any], list[str]]) -> None:
        self._vectorizer, self._analyse = vectorizer, analyse

    def __call__(self, document: Any) -> list[str]:
        if isinstance(document, TOKEN_LISTS):
            return self._from_tokens(checked_tokens(document))
        _require_text(self._vectorizer, document)
        return self._analyse(document)

    def _from_tokens(self, tokens: list[str]) -> list[str]:
        vectorizer = self._vectorizer
        if vectorizer.analyzer != "word":
            plain = CountVectorizer(
                analyzer=vectorizer.analyzer, ngram_range=vectorizer.ngram_range, lowercase=False
            )
            return plain.build_analyzer()(" ".join(tokens))
        # scikit-learn's own method, since tokens are never split by script.
        return CountVectorizer._word_ngrams(vectorizer, tokens, vectorizer.get_stop_words())


def _require_text(vectorizer: Any, document: Any) -> None:
    if not isinstance(document, str | bytes) and not isinstance(vectorizer.decode(document), str):
        raise NotText(f"is of type {type(document).__name__}")


def count_terms(
    vectorizer: Any,
    documents: Any,
    dtype: np.dtype,
    in_kernels: Callable[[EncodedCorpus], Result],
    in_python: Callable[[Iterator[Iterable[Any]]], Result],
    *,
    learning: bool = False,
) -> Result:
    """Give the corpus to the kernels if that pays, and else each document's terms to Python."""
    check_corpus(documents)
    are_files = vectorizer.input != "content"
    analyse = vectorizer.build_analyzer()
    checked = functools.partial(
        within_memory, vectorizer, learning=learning, by_script=splits_by_script(vectorizer)
    )
    if has_compiled_form(vectorizer):
        documents, kernels = choose_kernels(documents, are_files, learning)
        if kernels and _jit.available():
            encoded = read_each(_encoder(vectorizer), checked(documents), are_files)
            threads = thread_count(vectorizer.n_jobs)
            with contextlib.suppress(NotCompiled), kernels():
                return in_kernels(
                    EncodedCorpus(encoded, compiled_splitter(vectorizer), threads, dtype)
                )
    return in_python(read_each(analyse, checked(documents), are_files))


def compiled_splitter(vectorizer: Any) -> Splitter:
    """For a vectorizer that has a compiled form."""
    stop_words = vectorizer.get_stop_words() if vectorizer.analyzer == "word" else None
    kind = ScriptSplitter if splits_by_script(vectorizer) else Splitter
    return kind(
        vectorizer.analyzer, token_pattern(vectorizer), vectorizer.ngram_range, stop_words or ()
    )


def token_pattern(vectorizer: Any) -> str:
    return r"\S+" if vectorizer.tokenizer is str.split else vectorizer.token_pattern


def has_compiled_form(vectorizer: Any) -> bool:
    splitting_hooks = ("build_analyzer", "build_tokenizer", "_ngrams")
    if any(name.endswith(splitting_hooks) for name in overrides(vectorizer)):
        return False
    if vectorizer.analyzer == "word":
        has_own_tokenizer = vectorizer.tokenizer not in (None, str.split)
        if has_own_tokenizer or token_pattern(vectorizer) not in TOKEN_PATTERNS:
            return False
    elif vectorizer.analyzer not in ("char", "char_wb"):
        return False
    low, high = vectorizer.ngram_range
    return isinstance(low, Integral) and isinstance(high, Integral) and 1 <= int(low) <= int(high)


@functools.lru_cache(maxsize=64)
def _names_from_outside(kind: type) -> frozenset[str]:
    libraries = ("gpulin.", "sklearn.", "builtins")
    own = [base for base in kind.__mro__ if not base.__module__.startswith(libraries)]
    return frozenset(name for base in own for name in vars(base))


def overrides(vectorizer: Any) -> frozenset[str]:
    """What a subclass or a mixin defines, as stemming vectorizers do, or the instance itself."""
    kind: Any = type(vectorizer)
    return _names_from_outside(kind) | (_HOOKS & vars(vectorizer).keys())


def _encoder(vectorizer: Any) -> Callable[[Any], bytes]:
    """Python lowers the case, because that depends on context and can change the length."""
    decode, preprocess = vectorizer.decode, vectorizer.build_preprocessor()
    checked, of_words = not _user_takes_documents(vectorizer), vectorizer.analyzer == "word"

    def prepare(document: Any) -> bytes:
        if checked and not isinstance(document, str):
            if isinstance(document, TOKEN_LISTS):
                tokens = checked_tokens(document)
                return encode_tokens(tokens) if of_words else encode(" ".join(tokens))
            _require_text(vectorizer, document)
        # Called on the class, so that no other type can hand the kernels bytes that aren't UTF-8.
        return str.encode(preprocess(decode(document)), "utf-8", "surrogatepass")

    return prepare
