"""A vectorizer for a runtime that only lowers each letter's case and matches RE2's patterns."""

import re
from collections.abc import Callable
from typing import Any, NoReturn

from gpulin.text import _scripts
from gpulin.text._counting.splitter import TOKEN_PATTERNS, character_ranges
from gpulin.text._vectorizers.analysis import splits_by_script, token_pattern


def portable_terms(
    vectorizer: Any, refuse: Callable[[str], NoReturn]
) -> tuple[str, dict[tuple[str, ...], int]]:
    """The tokens' pattern, and the column of each term that a document can have, by its tokens."""
    letters, stop_words = "".join(map(str, vectorizer.vocabulary_)), vectorizer.get_stop_words()
    by_script = splits_by_script(vectorizer)
    unsupported = {
        "analyzer": vectorizer.analyzer != "word",
        "input": vectorizer.input != "content",
        "preprocessor": vectorizer.preprocessor,
        "strip_accents": vectorizer.strip_accents,
        "tokenizer": vectorizer.tokenizer not in (None, str.split),
        "token_pattern": token_pattern(vectorizer) not in TOKEN_PATTERNS,
        "stop_words": stop_words and vectorizer.ngram_range[1] > 1,
        # Python lowers a final sigma by its context, and a dotted capital I to two characters.
        "lowercase": vectorizer.lowercase and re.search("\u03c2|i\u0307", letters),
        "all_scripts": by_script and _scripts.unspaced_regex().search(letters),
    }
    for name in filter(unsupported.get, unsupported):
        refuse(f"{name}={getattr(vectorizer, name)!r:.60}{_WHEN.get(name, '')}")
    members, shortest = TOKEN_PATTERNS[token_pattern(vectorizer)]
    if by_script:
        pattern = _scripts.token_pattern(shortest, lambda kind: _class(character_ranges(kind)))
    else:
        pattern = f"{_class(character_ranges(members))}{{{shortest},}}"
    (low, high), dropped = vectorizer.ngram_range, stop_words or ()
    split = ((tuple(str(x).split(" ")), int(i)) for x, i in vectorizer.vocabulary_.items())
    return pattern, {x: i for x, i in split if low <= len(x) <= high and x[0] not in dropped}


_WHEN = {
    "stop_words": " together with n-grams",
    "lowercase": " on Greek or Turkish",
    "all_scripts": " on a script without spaces. Train with all_scripts=False",
}


def _class(ranges: _scripts.Ranges) -> str:
    return "[" + "".join(rf"\x{{{first:x}}}-\x{{{last:x}}}" for first, last in ranges) + "]"
