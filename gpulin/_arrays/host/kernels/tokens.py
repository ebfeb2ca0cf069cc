"""Cut UTF-8 documents into units, which are words or characters, and list their n-grams.

Units are copied to `clean`, so that every n-gram is one span of it: unit i starts at `marks[i]`,
and a word is followed by a space. N-grams stay within a run of units, from `runs[r]` to
`runs[r + 1]`. Document i ends at byte `ends[i]` of `text`, which must be well formed.
"""

from numpy import ndarray

from gpulin._arrays.host.kernels.compiling import helper, kernel

_SPACE = 32
# No UTF-8 holds this byte. A document that starts with it is tokens, each followed by another.
_TOKEN_END = 255


@helper
def _read_character(text: ndarray, position: int) -> tuple[int, int]:
    """The code point, and its length in bytes."""
    lead = text[position] & 255
    if lead < 0x80:
        return lead, 1
    size = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    code = lead & (0x7F >> size)
    for offset in range(1, size):
        code = code << 6 | text[position + offset] & 0x3F
    return code, size


@kernel
def split_words(
    text: ndarray,
    ends: ndarray,
    in_word: ndarray,
    shortest: int,
    clean: ndarray,
    marks: ndarray,
    runs: ndarray,
) -> None:
    """A word is `shortest` or more characters that `in_word` flags. A run is a document."""
    position = size = words = marks[0] = runs[0] = 0
    for document in range(len(ends)):
        stop, begin, length = ends[document], size, 0
        if position < stop and text[position] == _TOKEN_END:
            for source in range(position + 1, stop):
                is_end = text[source] == _TOKEN_END
                clean[size] = _SPACE if is_end else text[source]
                size += 1
                if is_end:
                    words += 1
                    marks[words] = begin = size
            position = stop
        while position < stop:
            byte = text[position] & 255
            if byte < 0x80:
                inside = in_word[byte] & 1
                position += 1
            else:
                code, width = _read_character(text, position)
                inside = in_word[code] & 1
                for offset in range(width - 1):
                    clean[size] = text[position + offset]
                    size += inside
                byte = text[position + width - 1] & 255
                position += width
            # Arithmetic in place of branches, which would be mispredicted twice a word.
            clean[size] = _SPACE + inside * (byte - _SPACE)
            complete = (1 - inside) & (length >= shortest)
            size = begin + ((size + 1 - begin) & -(inside | complete))
            begin += (size - begin) & -complete
            words += complete
            marks[words] = begin
            length = (length + 1) & -inside
        if length >= shortest:
            clean[size] = _SPACE
            words += 1
            marks[words] = begin = size + 1
        size, runs[document + 1] = begin, words


@kernel
def drop_words(dropped: ndarray, clean: ndarray, marks: ndarray, runs: ndarray) -> None:
    """Close the gaps that the flagged words leave."""
    word = kept = size = start = 0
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
            code, width = _read_character(text, position)
            space = is_space[code] != 0
            if by_word and space != after_space:
                clean[size] = _SPACE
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
                clean[marks[units - 1]] = _SPACE
                marks[units] = size = marks[units - 1] + 1
            position, after_space = position + width, space
        if by_word and not after_space:
            clean[size] = _SPACE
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
                    starts[count], stops[count] = marks[unit], marks[unit + n] - separator
                    count += 1
        indptr[document] = count
