"""What `all_scripts` means: the kinds of character, and the terms that Python makes of them.

A token is a word with its marks, or a run of letters from scripts whose words cannot be told by
spaces. Saved models rely on these rules, so other rules need another value of the argument.
"""

import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any

LETTER, UNSPACED, MARK, JOINER = range(1, 5)

Ranges = list[tuple[int, int]]

# Whole blocks, so that a letter counts before this Python's Unicode has it. Korean has spaces, but
# its particles and endings are written on to the word.
_UNSPACED_LETTERS = [
    (0x0F0B, 0x0F0C),  # the dot between Tibetan syllables
    (0x1100, 0x11FF),  # Hangul jamo
    (0x3005, 0x3007),  # Han's repeat signs and zero
    (0x3400, 0x4DBF),  # Han
    (0x4E00, 0x9FFF),
    (0xAC00, 0xD7FF),  # Hangul
    (0xF900, 0xFAFF),  # Han
    (0xFF66, 0xFFDC),  # half-width katakana and Hangul
    (0x1AFF0, 0x1B16F),  # kana
    (0x20000, 0x3FFFF),  # Han
]
# These also hold marks, digits or punctuation.
_UNSPACED_BLOCKS = [
    (0x0E00, 0x109F),  # Thai, Lao, Tibetan, Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x19DF),  # Tai Le, New Tai Lue
    (0x1A20, 0x1AAF),  # Tai Tham
    (0x1B00, 0x1B7F),  # Balinese
    (0x3031, 0x31BF),  # kana, Bopomofo, Hangul jamo
    (0x31F0, 0x31FF),  # katakana
    (0xA000, 0xA48F),  # Yi
    (0xA960, 0xA9FF),  # Hangul jamo, Javanese, Myanmar
    (0xAA60, 0xAADF),  # Myanmar, Tai Viet
]
# Without the variation selectors, which follow emoji in any language.
_BLOCKS_WITH_MARKS = [(0x0300, 0x33FF), (0xA000, 0xABFF), (0xFB00, 0xFDFF), (0xFE10, 0x1FFFF)]

# Python takes quadratic time to put a row of marks in order. No language has such a row.
_PILE_OF_MARKS = re.compile(r"([^\w\s]{256})")
# All but Latin, Greek and Cyrillic letters, punctuation and symbols.
_MAYBE_NOT_PLAIN = re.compile(
    "[^\0-\u02ff\u0370-\u0482\u048a-\u052f\u1e00-\u200b\u200e-\u20cf\u2100-\u2bff"
    "\ufe00-\ufe0f\ufeff\ufffd\U0001f000-\U0001faff]"
)


def is_plain(text: str) -> bool:
    """Whether it is quick to see that scikit-learn's tokens are the right ones."""
    return text.isascii() or not _MAYBE_NOT_PLAIN.search(text)


def tokens(plain: Callable[[str], list[str]], shortest: int, text: str) -> list[str]:
    return plain(text) if is_plain(text) else token_regex(shortest).findall(text)


def _select(blocks: Ranges, *categories: str) -> Ranges:
    def is_wanted(code: int) -> bool:
        return unicodedata.category(chr(code)) in categories

    groups = (itertools.groupby(range(first, last + 1), is_wanted) for first, last in blocks)
    runs = (list(codes) for wanted, codes in itertools.chain(*groups) if wanted)
    return [(codes[0], codes[-1]) for codes in runs]


@functools.cache
def ranges() -> dict[int, Ranges]:
    """The first and last code points of each kind. A `LETTER` is any other word character."""
    return {
        UNSPACED: _UNSPACED_LETTERS + _select(_UNSPACED_BLOCKS, "Lo", "Lm", "Cn"),
        MARK: _select(_BLOCKS_WITH_MARKS, "Mn", "Mc"),
        JOINER: [(0x200C, 0x200D)],
    }


def _members(kind: int) -> str:
    return "".join(f"{chr(first)}-{chr(last)}" for first, last in ranges()[kind])


def token_pattern(shortest: int, class_of: Callable[[int], str]) -> str:
    """Words of at least one or two characters, and runs. A joiner counts only inside either."""
    letter, unspaced, mark, joiner = map(class_of, (LETTER, UNSPACED, MARK, JOINER))
    word, run = (f"{x}(?:{joiner}*(?:{x}+|{mark}+))" for x in (letter, unspaced))
    return f"{word}{'+' if shortest > 1 else '*'}|{run}*"


@functools.cache
def token_regex(shortest: int) -> re.Pattern[str]:
    def class_of(kind: int) -> str:
        return rf"[^\W{_members(UNSPACED)}]" if kind == LETTER else f"[{_members(kind)}]"

    return re.compile(token_pattern(shortest, class_of))


@functools.cache
def unspaced_regex() -> re.Pattern[str]:
    """One letter of a run, with its marks."""
    return re.compile(f"[{_members(UNSPACED)}][^{_members(UNSPACED)}]*")


def has_marks(text: str) -> bool:
    return not is_plain(text) and bool(re.search(f"[{_members(MARK)}{_members(JOINER)}]", text))


def is_run(token: str) -> bool:
    return not token.isascii() and unspaced_regex().match(token) is not None


def run_lengths(low: int, high: int) -> tuple[int, int]:
    """In a run, one or two letters stand for a word."""
    return 2 * low - 1, 2 * high


def ngrams(
    tokens: Iterable[str], lengths: tuple[int, int], of_words: Callable[[list[str]], list[str]]
) -> Iterator[str]:
    """Those of each run's letters, between two spaces, and those of the words between runs."""
    low, high = run_lengths(*lengths)
    for are_runs, group in itertools.groupby(tokens, is_run):
        if not are_runs:
            yield from of_words(list(group))
            continue
        for run in group:
            units = [" ", *unspaced_regex().findall(run), " "]
            for n in range(low, min(high, len(units)) + 1):
                terms = ("".join(units[first : first + n]) for first in range(len(units) - n + 1))
                yield from (term for term in terms if term != " ")


def composed(text: Any) -> Any:
    """In NFC. A record that is meant for the user's own function stays as it is."""
    if not isinstance(text, str) or unicodedata.is_normalized("NFC", text):
        return text
    return "".join([unicodedata.normalize("NFC", part) for part in _PILE_OF_MARKS.split(text)])
