"""One column's cells, read as whichever kind of value is asked for."""

import contextlib
import functools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from gpulin._jit.threads import spans
from gpulin._tables.notation import Readings, date_readings, number_readings, serial_date
from gpulin._validation import warn
from gpulin.io._cells import MISSING, TRUTHS, as_strings

_SAMPLE_ROWS = 1000
_CACHED_ROWS = 4096
_TYPED = {"i": "number", "u": "number", "f": "number", "M": "date"}
# Among categories these could mean something.
_NO_VALUE = MISSING | {"none", "unknown", "missing", "nil", "inf", "-inf", "infinity", "-infinity"}
_PLAIN_NUMBERS = re.compile(r"(?:-?[0-9]++(?:\.[0-9]++)?+\n)*+")
_SURE_POINT = re.compile(r"\.(?![0-9]{3}\n)|\b0\.|[0-9]{4}\.")
_WHOLE = re.compile(r"(-?)([0-9]++)(?:\.0++)?")
# A lone letter with no space, as in "12A", is more often part of a code.
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,' ]{0,30}?(?:\s|(?=\D\D|[gm°]$))((?:[^\W\d]|°)\D{0,11}[23]?)")
READINGS: dict[str, Callable[[str], Readings]] = {"number": number_readings, "date": date_readings}


class Spelling(NamedTuple):
    """What a column's sample shows of how it writes numbers, or dates."""

    readable: float
    """The share of its values."""
    is_second: bool | None
    """Whether the second of two readings is the right one, if any value has only one."""
    ambiguous: str | None


class Cells:
    def __init__(self, name: str, array: np.ndarray, *, is_categorical: bool = False) -> None:
        """`array` holds numbers, NumPy's dates, or strings."""
        self.name, self.array, self.is_categorical = name, array, is_categorical
        self.typed = _TYPED.get(array.dtype.kind)
        """The kind that the array's own type gives, if any."""
        self._spellings: dict[str, Spelling] = {}

    @functools.cached_property
    def sample(self) -> list[str]:
        """Values that are not missing, from all over the column."""
        spaced = self.array[:: len(self.array) // _SAMPLE_ROWS | 1]
        sample = [x for x in map(_bare, as_strings(spaced).tolist()) if x.lower() not in _NO_VALUE]
        if len(sample) < 20 and len(spaced) < len(self.array):  # few cells are filled
            filled = (x for x in map(_bare, self.factorize()[0]) if x.lower() not in _NO_VALUE)
            return list(filled)[:_SAMPLE_ROWS]
        return sample

    @functools.cached_property
    def unit(self) -> str | None:
        """The only one that the numbers have, if nine values in ten have it, as in "12 kg"."""
        if self.typed or self.spelling("number").readable > 0.5:
            return None
        units = [found[1].lower() for x in self.sample if (found := _WITH_UNIT.fullmatch(x))]
        is_common = len(set(units)) == 1 and len(units) >= 0.9 * len(self.sample)
        return units[0] if is_common else None

    def without(self, unit: str | None) -> "Cells":
        """Values with another unit stay as they are, and so are not numbers."""
        if not unit or self.typed:
            return self
        distinct, codes = self.factorize()
        ending = re.compile(rf"(?<=\d)\s?{re.escape(unit)}\s*+$", re.IGNORECASE)
        return Cells(self.name, as_strings([ending.sub("", x) for x in distinct])[codes])

    def spelling(self, kind: str) -> Spelling:
        if self.typed:
            return Spelling(float(self.typed == kind), None, None)
        if kind not in self._spellings:
            self._spellings[kind] = _judge_spelling(self.sample, kind)
        return self._spellings[kind]

    def factorize(self) -> tuple[list[str], np.ndarray]:
        """The distinct values as text, and each row's position among them."""
        if self.typed:
            distinct, codes = np.unique(self.array, return_inverse=True)
            return as_strings(distinct).tolist(), codes
        positions: dict[str, int] = defaultdict(count().__next__)
        pieces = (self.array[part].tolist() for part in spans(len(self.array), _CACHED_ROWS))
        found = map(positions.__getitem__, chain.from_iterable(pieces))
        codes = np.fromiter(found, int, len(self.array))
        return list(positions), codes

    def values(self, kind: str, is_second: bool) -> np.ndarray:
        """Numbers, or dates in seconds from 1970. What is missing or unreadable is NaN."""
        if self.typed == kind == "date":
            return (self.array.astype("M8[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        if kind == "number" and self.typed != "date" and (self.typed or not is_second):
            with contextlib.suppress(ValueError), np.errstate(over="ignore"):
                numbers = self.array.astype(float)
                return np.where(np.isinf(numbers), np.nan, numbers)
        distinct, codes = self.factorize()
        read = _number if kind == "number" else _date
        found = [read(text, is_second) for text in distinct]
        wrong = (text for text, x in zip(distinct, found, strict=True) if x is None)
        if example := next((x for x in wrong if _bare(x).lower() not in _NO_VALUE), None):
            warn(
                f"In {self.name!r}, values that are not {kind}s are taken as missing, such as "
                f"{example[:40]!r}."
            )
        values = np.array(found, float)
        return np.where(np.isinf(values), np.nan, values)[codes]

    def documents(self) -> list[str]:
        texts = as_strings(self.array).tolist()
        return ["" if len(x) < 20 and _bare(x).lower() in MISSING else x for x in texts]


def category_key(text: str) -> str:
    """The same for every spelling of a category. That of a missing value is blank."""
    key = " ".join(unicodedata.normalize("NFKC", _bare(text)).casefold().split())
    if whole := _WHOLE.fullmatch(key):  # a spreadsheet drops the zero of a zip code
        return whole[1] + (whole[2].lstrip("0") or "0")
    return "" if key in MISSING else str(TRUTHS.get(key, key))


def _bare(text: str) -> str:
    return text.strip().strip("\0\ufeff")


def _judge_spelling(sample: list[str], kind: str) -> Spelling:
    if not sample:
        return Spelling(0.0, None, None)
    if kind == "number" and _PLAIN_NUMBERS.fullmatch(joined := "\n".join(sample) + "\n"):
        return Spelling(1.0, False if _SURE_POINT.search(joined) else None, None)
    votes, ambiguous, unread = [0, 0], None, 0
    for text, rows in Counter(sample).items():
        first, second = READINGS[kind](text)
        if first is None and second is None:
            if 2 * (unread := unread + rows) > len(sample):
                return Spelling(0.0, None, None)
        elif first is None or second is None:
            votes[first is None] += rows
        elif first != second and (kind == "date" or "," in text):
            ambiguous = ambiguous or text
    is_second = votes[1] > votes[0] if any(votes) else None
    return Spelling(1 - unread / len(sample), is_second, ambiguous)


def _number(text: str, is_comma: bool) -> float | None:
    if not is_comma or "." not in text:
        try:
            return float(text.replace(",", ".") if is_comma else text)
        except ValueError:
            pass
    text = _bare(text)
    return _either(number_readings(text), is_comma, TRUTHS.get(text.lower()))


def _date(text: str, is_day_first: bool) -> float | None:
    text = _bare(text)
    if (seconds := _either(date_readings(text), is_day_first, None)) is not None:
        return seconds
    return serial_date(_either(number_readings(text), False, None) or 0.0)


def _either(readings: Readings, is_second: bool, default: float | None) -> float | None:
    chosen, other = readings[is_second], readings[not is_second]
    return chosen if chosen is not None else other if other is not None else default
