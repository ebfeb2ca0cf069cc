"""The compiled form of `all_scripts`. The arrays are those that `tokens.py` describes."""

import numpy as np
from numpy import ndarray

from gpulin._jit.compiler import helper, kernel
from gpulin._jit.intrinsics import load_eight_bytes
from gpulin.text._kernels.tokens import SPACE, TOKEN_END, copy_word, read_character
from gpulin.text._scripts import JOINER, LETTER, MARK, UNSPACED

_U = np.uint64
_HIGH_BITS = _U(0x8080808080808080)


@kernel
def has_only_plain_words(text: ndarray, stop: int, kinds: ndarray) -> bool:
    """Whether no character is a mark, a joiner or a letter of a run."""
    position = 0
    while position < stop:
        if not load_eight_bytes(text, position) & _HIGH_BITS:
            position += 8
        elif text[position] == TOKEN_END:
            position += 1
        else:
            code, width = read_character(text, position)
            if kinds[_U(code)] > LETTER:
                return False
            position += width
    return True


@helper
def _token_stop(text: ndarray, position: int, stop: int, kinds: ndarray, kind: int) -> int:
    """Of a token that goes on at `position`."""
    last = position
    while position < stop:
        code, width = read_character(text, position)
        found = kinds[_U(code)]
        position += width
        if found == kind or found == MARK:  # noqa: SIM109
            last = position
        elif found != JOINER:
            break
    return last


@kernel
def split_tokens(
    text: ndarray,
    ends: ndarray,
    kinds: ndarray,
    drop_single: bool,
    clean: ndarray,
    marks: ndarray,
    runs: ndarray,
    unspaced: ndarray,
) -> None:
    """As `split_words`, with a space before the first token too, and a flag for each token."""
    position = tokens = runs[0] = 0
    clean[0], marks[0] = SPACE, 1
    for document in range(len(ends)):
        stop = ends[document]
        given = position < stop and text[position] == TOKEN_END
        position += given
        while position < stop:
            first, kind = position, LETTER
            if given:
                while text[position] != TOKEN_END:
                    position += 1
                length, position = position - first, position + 1
            else:
                code, width = read_character(text, position)
                kind, position = kinds[_U(code)], position + width
                if kind != LETTER and kind != UNSPACED:
                    continue
                position = _token_stop(text, position, stop, kinds, kind)
                length = position - first
                if drop_single and length == width and kind == LETTER:
                    continue
            size = marks[_U(tokens)]
            copy_word(text, first, length, clean, size)
            unspaced[_U(tokens)], marks[_U(tokens + 1)] = kind == UNSPACED, size + length + 1
            tokens += 1
        runs[document + 1] = tokens


@helper
def _letter_edges(clean: ndarray, start: int, stop: int, kinds: ndarray, edges: ndarray) -> int:
    """Cut a run into its letters, with their marks, and the space on each side. Counts those."""
    edges[0], count = start - 1, 1
    while start < stop:
        code, width = read_character(clean, start)
        edges[_U(count)] = start
        start, count = start + width, count + (kinds[_U(code)] == UNSPACED)
    edges[count], edges[count + 1] = stop, stop + 1
    return count + 1


@kernel
def list_terms(
    clean: ndarray,
    marks: ndarray,
    runs: ndarray,
    unspaced: ndarray,
    kinds: ndarray,
    lengths: ndarray,
    edges: ndarray,
    starts: ndarray,
    stops: ndarray,
    indptr: ndarray,
) -> None:
    """`lengths` has the n-gram range of words, then of letters. `edges` is work space.

    If `starts` is empty, the terms are only counted.
    """
    count = token = indptr[0] = 0
    for document in range(1, len(runs)):
        while token < runs[document]:
            is_run, units = int(unspaced[token]), 0
            if is_run:
                units = _letter_edges(clean, marks[token], marks[token + 1] - 1, kinds, edges)
                token += 1
            else:
                edges[0] = marks[token]
                while token < runs[document] and not unspaced[token]:
                    token, units = token + 1, units + 1
                    edges[units] = marks[token]
            high = lengths[is_run, 1]
            for n in range(lengths[is_run, 0], (high if high < units else units) + 1):
                first = is_run * (n == 1)  # a space alone is no term
                terms = units - n + 1 - 2 * first
                for term in range(terms if len(starts) else 0):
                    starts[_U(count + term)] = edges[_U(first + term)]
                    stops[_U(count + term)] = edges[_U(first + term + n)] - 1 + is_run
                count += terms
        indptr[document] = count
