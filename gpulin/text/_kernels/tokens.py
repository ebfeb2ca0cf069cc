"""Cut UTF-8 documents into units, which are words or characters, and list their n-grams.

Units are copied to `clean`, so that every n-gram is one span of it: unit i starts at `marks[i]`,
and a word is followed by a space. N-grams stay within a run of units, from `runs[r]` to
`runs[r + 1]`. Document i ends at byte `ends[i]` of `text`, which must be well formed.
"""

import numpy as np
from numpy import ndarray

from gpulin._jit.compiler import helper, kernel
from gpulin._jit.intrinsics import load_eight_bytes, store_eight_bytes

_U = np.uint64
SPACE = 32
# No UTF-8 holds this byte. A document that starts with it is tokens, each followed by another.
TOKEN_END = 255


@helper
def read_character(text: ndarray, position: int) -> tuple[int, int]:
    """The code point, and its length in bytes."""
    lead = text[position] & 255
    if lead < 0x80:
        return lead, 1
    size = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    code = lead & (0x7F >> size)
    for offset in range(1, size):
        code = code << 6 | text[position + offset] & 0x3F
    return code, size


@helper
def _word_bounds(text: ndarray, start: int, stop: int, in_word: ndarray, bounds: ndarray) -> int:
    """Where each run of flagged characters starts and stops. Returns how many numbers that is."""
    count = inside = _U(0)
    for position in range(_U(start), _U(stop)):
        byte, was_inside = text[position], inside
        if byte < 0x80:
            inside = _U(in_word[byte])
        elif byte >= 0xC0:
            inside = _U(in_word[read_character(text, int(np.int64(position)))[0]])
        # No branch here, which would be mispredicted twice a word.
        bounds[count] = position
        count += inside ^ was_inside
    bounds[count] = stop
    return int(np.int64(count + inside))


@helper
def _token_bounds(text: ndarray, start: int, stop: int, bounds: ndarray) -> int:
    count = 0
    for position in range(start + 1, stop):
        if text[position] == TOKEN_END:
            bounds[count], bounds[count + 1] = start + 1, position
            start, count = position, count + 2
    return count


@helper
def copy_word(text: ndarray, first: int, length: int, clean: ndarray, size: int) -> None:
    """With a space after it. Both `text` and `clean` need 16 bytes to spare."""
    store_eight_bytes(clean, size, load_eight_bytes(text, first))
    store_eight_bytes(clean, size + 8, load_eight_bytes(text, first + 8))
    for offset in range(16, length):
        clean[size + offset] = text[first + offset]
    clean[_U(size + length)] = SPACE


@kernel
def split_words(
    text: ndarray,
    ends: ndarray,
    in_word: ndarray,
    drop_single: bool,
    bounds: ndarray,
    clean: ndarray,
    marks: ndarray,
    runs: ndarray,
) -> None:
    """Words are characters that `in_word` flags, and a run is a document. `bounds` is scratch."""
    start = size = words = marks[0] = runs[0] = 0
    for document in range(len(ends)):
        stop = ends[document]
        given = start < stop and text[start] == TOKEN_END
        if given:
            count = _token_bounds(text, start, stop, bounds)
        else:
            count = _word_bounds(text, start, stop, in_word, bounds)
        for index in range(_U(0), _U(count), _U(2)):
            first = bounds[index]
            length, lead = bounds[index + _U(1)] - first, text[_U(first)]
            copy_word(text, first, length, clean, size)
            single = length == 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)
            kept = given | (not (single & drop_single))
            size, words = size + kept * (length + 1), words + kept
            marks[_U(words)] = size
        start, runs[document + 1] = stop, words


@kernel
def drop_words(dropped: ndarray, clean: ndarray, marks: ndarray, runs: ndarray) -> None:
    """Close the gaps that the flagged words leave."""
    word = kept = 0
    size = start = marks[0]
    for run in range(1, len(runs)):
        while word < runs[run]:
            stop = marks[word + 1]
            if not dropped[word]:
                for source in range(start, stop):
                    clean[size] = clean[source]
                    size += 1
                kept += 1
                marks[kept] = size
            word, start = word + 1, stop
        runs[run] = kept


@kernel
def split_characters(
    text: ndarray,
    ends: ndarray,
    is_space: ndarray,
    by_word: bool,
    clean: ndarray,
    marks: ndarray,
    runs: ndarray,
    document_runs: ndarray,
) -> None:
    """A run is a word between two added spaces, or else a document with its gaps narrowed."""
    position = size = units = count = marks[0] = runs[0] = document_runs[0] = 0
    for document in range(len(ends)):
        stop, after_space = ends[document], by_word
        while position < stop:
            code, width = read_character(text, position)
            space = is_space[code] != 0
            if by_word and space != after_space:
                clean[size] = SPACE
                size, units, count = size + 1, units + 1, count + space
                marks[units] = size
                if space:
                    runs[count] = units
            if not space or not (by_word or after_space):
                for offset in range(width):
                    clean[size + offset] = text[position + offset]
                size, units = size + width, units + 1
                marks[units] = size
            elif not by_word:  # two or more blanks become one plain space
                clean[marks[units - 1]] = SPACE
                marks[units] = size = marks[units - 1] + 1
            position, after_space = position + width, space
        if by_word and not after_space:
            clean[size] = SPACE
            size, units = size + 1, units + 1
            marks[units] = size
        if not by_word or not after_space:
            count += 1
            runs[count] = units
        document_runs[document + 1] = count


@kernel
def list_ngrams(
    marks: ndarray,
    runs: ndarray,
    document_runs: ndarray,
    low: int,
    high: int,
    separator: int,
    keep_short_runs: bool,
    starts: ndarray,
    stops: ndarray,
    indptr: ndarray,
) -> None:
    """Spans of `low` to `high` units, less the last `separator` bytes."""
    count = indptr[0] = 0
    for document in range(1, len(document_runs)):
        for run in range(document_runs[document - 1], document_runs[document]):
            first, length = runs[run], runs[run + 1] - runs[run]
            shortest = length if keep_short_runs and length < low else low
            for n in range(shortest, (high if high < length else length) + 1):
                for unit in range(first, first + length - n + 1):
                    starts[_U(count)] = marks[_U(unit)]
                    stops[_U(count)] = marks[_U(unit + n)] - separator
                    count += 1
        indptr[document] = count
