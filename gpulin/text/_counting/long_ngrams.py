"""The memory that long n-grams take, which grows with the cube of a document's length."""

import itertools
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any, NamedTuple

from gpulin._arrays.host.memory import MIN_CHECKED_BYTES, free_host_bytes, require_room
from gpulin._validation import option
from gpulin.text import _scripts
from gpulin.text._counting.corpus import TOKEN_LISTS
from gpulin.text._counting.term_table import encode

# From this many words or characters, an n-gram occurs twice only in repeated text.
_LONG = {"word": 8, "char": 40, "char_wb": 40}
# Besides its letters, for a term's span, hash, slot, counts and sort key.
_BYTES_OF_A_TERM = 100
# A table that doubles holds its old letters and twice that room at once.
_COPIES_OF_A_LETTER = 3
_BYTES_OF_AN_ENTRY = 8
_CHARACTERS_READ_AHEAD = 1 << 22
# One n-gram in this many is remembered.
_SAMPLING = 16


class _Part(NamedTuple):
    """Text, and the n-grams that are taken of it."""

    text: str | bytes
    analyzer: str
    low: int
    high: int


def within_memory(
    vectorizer: Any, documents: Iterable[Any], *, learning: bool, by_script: bool
) -> Iterable[Any]:
    """The same documents, unless their n-grams cannot fit. A fit keeps all documents' terms."""
    analyzer, lengths = vectorizer.analyzer, vectorizer.ngram_range
    if callable(analyzer) or analyzer not in _LONG or vectorizer.input != "content":
        return documents
    if not all(isinstance(n, Integral) for n in lengths) or lengths[1] < _LONG[analyzer]:
        return documents
    return _checked(vectorizer, documents, learning, by_script)


def _checked(
    vectorizer: Any, documents: Iterable[Any], learning: bool, by_script: bool
) -> Iterator[Any]:
    analyzer, (low, high) = vectorizer.analyzer, map(int, vectorizer.ngram_range)
    hashed = int(getattr(vectorizer, "n_features", 0))  # then every term gets a feature
    flag = option("ngram_range", flag="ngrams" if analyzer == "word" else "chars")
    purpose, advice = f"Taking n-grams of lengths up to {high:,}", f"Lower {flag}."
    seen, ahead, characters, needed, free = set[int](), [], 0, 0, None
    total = 0.0
    for document in documents:
        text, is_text = _as_text(document), isinstance(document, str | bytes)
        parts = [_Part(text, analyzer, low, high)]
        if by_script and is_text:
            parts = _words_and_runs(parts[0], vectorizer.encoding)
        own = sum(_bytes_of(*part, False) for part in parts)
        if learning:
            total += sum(_bytes_of_new_terms(part, seen) for part in parts)
        else:
            total += _BYTES_OF_AN_ENTRY * min(own // _BYTES_OF_A_TERM, hashed)
        needed = max(needed, int(own + total))
        if free is None and needed >= MIN_CHECKED_BYTES:
            free = free_host_bytes()
        ahead.append(document)
        characters += 1 + len(text)
        # Anything but text may be changed or closed by reading past it.
        if characters >= _CHARACTERS_READ_AHEAD or not is_text:
            require_room(needed, free, purpose, advice)
            yield from ahead
            ahead, characters = [], 0
    require_room(needed, free, purpose, advice)
    yield from ahead


def _words_and_runs(whole: _Part, encoding: str) -> list[_Part]:
    text = whole.text.decode(encoding, "ignore") if isinstance(whole.text, bytes) else whole.text
    tokens = _scripts.token_regex(1).findall(_scripts.composed(text))
    runs = " ".join(filter(_scripts.is_run, tokens))
    words = " ".join(itertools.filterfalse(_scripts.is_run, tokens))
    lengths = _scripts.run_lengths(whole.low, whole.high)
    return [whole._replace(text=words), _Part(runs, "char_wb", *lengths)]


def _bytes_of_new_terms(part: _Part, seen: set[int]) -> float:
    size = _bytes_of(*part._replace(low=max(part.low, _LONG[part.analyzer])), True)
    return size * _new_share(part.text, part.analyzer, seen) if size else 0


def _new_share(text: str | bytes, analyzer: str, seen: set[int]) -> float:
    """Of its shortest long n-grams, by a sample of their hashes. Logs and templates repeat most."""
    length = _LONG[analyzer]
    units = tuple(text.split()) if analyzer == "word" else text
    count, before = max(len(units) - length + 1, 1), len(seen)
    hashes = (hash(units[start : start + length]) for start in range(count))
    seen.update(x for x in hashes if not x % _SAMPLING)
    return _SAMPLING * (len(seen) - before) / count


def _as_text(document: Any) -> str | bytes:
    if isinstance(document, TOKEN_LISTS) and getattr(document, "ndim", None) != 0:
        return " ".join(map(str, document))
    return document if isinstance(document, str | bytes) else ""


def _bytes_of(text: str | bytes, analyzer: str, low: int, high: int, kept: bool) -> int:
    if analyzer == "word":
        runs = [len(text.split())]
    else:
        runs = [len(text)] if analyzer == "char" else [len(word) + 2 for word in text.split()]
    terms = units = 0
    for run in runs:
        if (last := min(high, run)) >= low:
            # A run has `run + 1 - n` n-grams of each length n.
            lengths = (low + last) * (last - low + 1) // 2
            terms += (run + 1) * (last - low + 1) - lengths
            units += (run + 1) * lengths - (_sum_of_squares(last) - _sum_of_squares(low - 1))
    letters = units * len(encode(text) if isinstance(text, str) else text) // max(sum(runs), 1)
    return _BYTES_OF_A_TERM * terms + kept * _COPIES_OF_A_LETTER * letters


def _sum_of_squares(n: int) -> int:
    return n * (n + 1) * (2 * n + 1) // 6
