"""The compiled form of an analyzer: from a chunk of prepared documents to their terms."""

import functools
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gpulin._jit import LazyModule
from gpulin.text import _scripts
from gpulin.text._counting.term_table import PADDING, Spans, TermTable, encode

_kernels = LazyModule("gpulin.text._kernels.tokens")
_script_kernels = LazyModule("gpulin.text._kernels.scripts")

# Patterns that match whole runs of one class of characters: the class, and the shortest run.
TOKEN_PATTERNS = {
    flags + pattern: meaning
    for flags in ("", "(?u)")
    for meaning, patterns in {
        (r"\w", 2): (r"\b\w\w+\b", r"\w\w+", r"\w{2,}", r"\b\w{2,}\b"),
        (r"\w", 1): (r"\b\w+\b", r"\w+"),
        (r"\S", 1): (r"\S+", r"[^\s]+"),
    }.items()
    for pattern in patterns
}


@functools.cache
def _character_flags(character_class: str) -> np.ndarray:
    """By code point. Asking `re` keeps them in step with this Python's version of Unicode."""
    codes = np.arange(sys.maxunicode + 1, dtype="<u4")
    flags = np.zeros(len(codes), np.uint8)
    for run in re.finditer(character_class + "+", str(codes.data, "utf-32-le", "surrogatepass")):
        flags[run.start() : run.end()] = 1
    return flags


@functools.cache
def _character_kinds() -> np.ndarray:
    kinds = _character_flags(r"\w") * np.uint8(_scripts.LETTER)
    for kind, ranges in _scripts.ranges().items():
        for first, last in ranges:
            kinds[first : last + 1] = kind
    return kinds


def character_ranges(kind: int | str) -> _scripts.Ranges:
    """The first and last code points of the runs of a kind of character, or of a class of `re`."""
    members = _character_flags(kind) if isinstance(kind, str) else _character_kinds() == kind
    edges = np.flatnonzero(np.diff(members.astype(np.int8), prepend=0, append=0)).tolist()
    return [(first, stop - 1) for first, stop in zip(edges[::2], edges[1::2], strict=True)]


def encode_tokens(tokens: Sequence[str]) -> bytes:
    """In the form that the kernel takes as words already split."""
    joined = "\0".join(["", *tokens, ""])
    if joined.count("\0") == len(tokens) + 1:
        return encode(joined).replace(b"\0", b"\xff")
    return b"\xff".join([b"", *map(encode, tokens), b""])


class Splitter:
    def __init__(
        self, analyzer: str, pattern: str, ngram_range: tuple[int, int], stop_words: Iterable[Any]
    ) -> None:
        self._analyzer = analyzer
        self._low, self._high = (min(int(n), 2**31) for n in ngram_range)
        members, self._shortest = TOKEN_PATTERNS[pattern] if analyzer == "word" else (r"\s", 1)
        self.density = min(self._high - self._low + 1, 16) * (1 if analyzer == "word" else 2)
        """Roughly, the memory that a byte of text takes, over that for single words."""
        self._flags = _character_flags(members)
        words = [word for word in stop_words if isinstance(word, str)]
        self._stop_words = TermTable.from_terms(words) if words else None

    def split(self, documents: list[bytes]) -> tuple[Spans, np.ndarray]:
        """Every use of a term, and where each document's uses start and end."""
        text = np.frombuffer(b"".join([*documents, bytes(PADDING)]), np.uint8)
        ends = np.fromiter(map(len, documents), np.int64, len(documents)).cumsum()
        return self._split(text, ends)

    def _split(self, text: np.ndarray, ends: np.ndarray) -> tuple[Spans, np.ndarray]:
        by_word, of_words = self._analyzer == "char_wb", self._analyzer == "word"
        room = (1 + by_word) * len(text) + len(ends) + 1
        clean, marks = np.empty(room + PADDING, np.uint8), np.empty(room, np.int64)
        runs, document_runs = (self._words if of_words else self._characters)(
            text, ends, clean, marks
        )

        lengths = np.diff(runs)
        longest = np.minimum(lengths, self._high)
        sizes = np.maximum(longest - self._low + 1, 0)
        count = sizes @ (2 * lengths + 2 - self._low - longest) // 2 + np.sum(sizes == 0)
        starts, stops = np.empty((2, count), np.int64)
        indptr = np.empty(len(ends) + 1, np.int64)
        rule = (self._low, self._high, int(of_words), by_word)
        _kernels.list_ngrams(marks, runs, document_runs, *rule, starts, stops, indptr)
        return Spans(clean, starts[: indptr[-1]], stops[: indptr[-1]]), indptr

    def _words(
        self, text: np.ndarray, ends: np.ndarray, clean: np.ndarray, marks: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        runs = np.empty(len(ends) + 1, np.int64)
        bounds = np.empty(2 * np.diff(ends, prepend=0).max(initial=0) + 2, np.int64)
        _kernels.split_words(
            text, ends, self._flags, self._shortest > 1, bounds, clean, marks, runs
        )
        self._drop_stop_words(clean, marks, runs)
        return runs, np.arange(len(runs), dtype=np.int64)

    def _drop_stop_words(
        self, clean: np.ndarray, marks: np.ndarray, runs: np.ndarray
    ) -> np.ndarray | slice:
        """Returns which words are kept."""
        if self._stop_words is None:
            return slice(None)
        words = Spans(clean, marks[: runs[-1]], marks[1 : runs[-1] + 1] - 1)
        dropped = self._stop_words.find(words, add=False) >= 0
        _kernels.drop_words(dropped, clean, marks, runs)
        return ~dropped

    def _characters(
        self, text: np.ndarray, ends: np.ndarray, clean: np.ndarray, marks: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        by_word = self._analyzer == "char_wb"
        runs = np.empty(by_word * len(text) // 2 + len(ends) + 1, np.int64)
        document_runs = np.empty(len(ends) + 1, np.int64)
        outputs = (clean, marks, runs, document_runs)
        _kernels.split_characters(text, ends, self._flags, by_word, *outputs)
        return runs[: document_runs[-1] + 1], document_runs


class ScriptSplitter(Splitter):
    """Words under `all_scripts`."""

    def _split(self, text: np.ndarray, ends: np.ndarray) -> tuple[Spans, np.ndarray]:
        kinds = _character_kinds()
        if _script_kernels.has_only_plain_words(text, len(text) - PADDING, kinds):
            return super()._split(text, ends)  # the same terms, sooner
        # No byte of the text parts a word from a run, and each gains a space.
        clean, marks = np.empty(2 * len(text), np.uint8), np.empty(len(text), np.int64)
        runs, indptr = np.empty((2, len(ends) + 1), np.int64)
        unspaced = np.empty(len(text), np.bool_)
        _script_kernels.split_tokens(
            text, ends, kinds, self._shortest > 1, clean, marks, runs, unspaced
        )
        unspaced = unspaced[: runs[-1]][self._drop_stop_words(clean, marks, runs)]
        of_words = (self._low, self._high)
        lengths = np.array([of_words, _scripts.run_lengths(*of_words)], np.int64)
        edges = np.empty(np.diff(ends, prepend=0).max(initial=0) + 3, np.int64)
        given = (clean, marks, runs, unspaced, kinds, lengths, edges)
        _script_kernels.list_terms(*given, edges[:0], edges[:0], indptr)
        starts, stops = np.empty((2, indptr[-1]), np.int64)
        _script_kernels.list_terms(*given, starts, stops, indptr)
        return Spans(clean, starts, stops), indptr
