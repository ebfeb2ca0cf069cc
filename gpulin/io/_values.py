"""One column's cells, read as whichever kind of value is asked for."""

import contextlib
import functools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpulin._validation import option, warn
from gpulin.io._cells import (
    MISSING,
    TRUTHS,
    as_arrow,
    as_text,
    is_compact,
    is_list,
    is_text,
    pa,
    pc,
)
from gpulin.io._notation import Readings, date_readings, number_readings, serial_dates

_SAMPLE_ROWS = 1000
# Among categories these could mean something.
_NO_VALUE = MISSING | {"none", "unknown", "missing", "nil", "inf", "-inf", "infinity", "-infinity"}
_PLAIN_NUMBERS = re.compile(r"(?:-?[0-9]++(?:\.[0-9]++)?+\n)*+")
_SURE_POINT = re.compile(r"\.(?![0-9]{3}\n)|\b0\.|[0-9]{4}\.")
_LONG_VECTOR = 16
_LISTS_OF_IDS = re.compile("ids?$|mask|label|tag|token", re.IGNORECASE)
_VECTOR = re.compile(r"[-+.\d][-+.\deE]*+\s[-+.\deE\s]++")
# A bin, as pandas and R write one.
_INTERVAL = re.compile(r"\([^][()]++\]|\[[^][()]++\)")
# What Python prints around the numbers of an array, of a tensor, or of a list of NumPy's scalars.
_WRAPPING = r"(np\.float\d+|array|tensor)\(|(dtype|device|grad_fn)=[^)]*"
VECTOR_START = re.compile(
    r"(?:array\(|tensor\()?[\[{(]+\s*[-+.\dn]|(?:-?\d*+\.[-+\deE]++,? *+){16}"
)
# A lone letter with no space, as in "12A", is more often part of a code.
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,' ]{0,30}?(?:\s|(?=\D\D|[gm°]$))((?:[^\W\d]|°)\D{0,11}[23]?)")
READINGS: dict[str, Callable[[str], Readings]] = {"number": number_readings, "date": date_readings}


class Spelling(NamedTuple):
    """What a column's sample shows of how it writes numbers, or dates."""

    readable: float
    """The share of its values."""
    is_second: bool | None = None
    """Whether the second of two readings is the right one, if the values agree on that."""
    ambiguous: str | None = None
    """A value that the first reading may well get wrong."""


class _kept(functools.cached_property):
    """Python 3.11's holds one lock for all instances, so columns could not share the cores."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return vars(instance).setdefault(self.attrname, self.func(instance)) if instance else self


class Cells:
    def __init__(
        self, name: str, values: Any, *, is_categorical: bool = False, is_quiet: bool = False
    ) -> None:
        self.name, self.is_categorical, self._is_quiet = name, is_categorical, is_quiet
        self._stored = as_arrow(values, compact=True)
        self.rows, kind = len(self._stored), self._stored.type
        own = "vector" if is_list(kind) else "date" if pa.types.is_temporal(kind) else "number"
        self.typed = None if is_text(kind) or is_compact(kind) else own
        """The kind that the array's own type gives, if any."""
        self._spellings: dict[str, Spelling] = {}

    @_kept
    def array(self) -> Any:
        return as_arrow(self._stored)

    @_kept
    def sample(self) -> list[str]:
        """Values that are not missing, from all over the column."""
        step = self.rows // _SAMPLE_ROWS | 1
        sample = _present(as_text(_spaced(self._stored, step) if step > 1 else self._stored))
        if len(sample) < 20 and step > 1:  # few cells are filled
            return _present(self.factorized[0][: 2 * _SAMPLE_ROWS])
        return sample

    @_kept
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
        ending = rf"(?i)(\pN)[\s\pZ]?\Q{unit}\E[\s\pZ]*$"
        return Cells(self.name, pc.replace_substring_regex(self.array, ending, r"\1"))

    def spelling(self, kind: str) -> Spelling:
        if self.typed:
            return Spelling(float(self.typed == kind))
        if kind not in self._spellings:
            self._spellings[kind] = _judge_spelling(self.sample, kind)
        return self._spellings[kind]

    @_kept
    def factorized(self) -> tuple[Any, np.ndarray]:
        """The distinct values as text, and each row's position among them."""
        if self.rows == 1:
            return pa.array(as_text(self._stored).to_pylist(), pa.large_string()), np.zeros(1, int)
        is_exact = not self.typed or pa.types.is_integer(self._stored.type)
        distinct, codes = factorize(self._stored if is_exact else as_text(self._stored))
        return as_text(distinct).cast(pa.large_string()).combine_chunks(), codes

    def values(self, kind: str, is_second: bool, *, in_utc: bool = False) -> np.ndarray:
        """Numbers, or dates in seconds from 1970. What is missing or unreadable is NaN."""
        with np.errstate(all="ignore"):
            is_date = kind == "date"
            values = self._dates(is_second, in_utc) if is_date else self._numbers(is_second)
        return np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values

    def _numbers(self, is_comma: bool) -> np.ndarray:
        array = self.array
        if self.typed == "number":
            return array.to_numpy().astype(float, copy=False)
        if not self.typed and is_comma:  # a point, which may group thousands, must fail the cast
            array = pc.replace_substring(pc.replace_substring(array, ".", "'"), ",", ".")
        if not self.typed and (numbers := _cast(array, pa.float64())) is not None:
            return numbers.to_numpy()
        return self._read_each("number", lambda text: _number(text, is_comma))

    def _dates(self, is_day_first: bool, in_utc: bool) -> np.ndarray:
        if self.spelling("number").readable == 1:
            numbers = self._numbers(bool(self.spelling("number").is_second))
            seconds = serial_dates(numbers)
            self._note_unread("date", map(str, numbers[np.isnan(seconds) & ~np.isnan(numbers)]))
            return seconds
        array = self.array if self.typed == "date" else None
        if not self.typed:
            array = _cast(self.array, pa.timestamp("us"))
        if array is None:
            return self._read_each("date", lambda text: _date(text, is_day_first, in_utc))
        if getattr(array.type, "tz", None) and not in_utc:
            array = pc.local_timestamp(array)
        return (array.to_numpy().astype("M8[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "s")

    def _read_each(self, kind: str, read: Callable[[str], float | None]) -> np.ndarray:
        distinct, codes = self.factorized
        found = list(map(read, texts := distinct.to_pylist()))
        self._note_unread(kind, (text for text, x in zip(texts, found, strict=True) if x is None))
        return np.array(found, float)[codes]

    def _note_unread(self, kind: str, texts: Any) -> None:
        example = next((x for x in texts if bare(x).lower() not in _NO_VALUE), None)
        if example and not self._is_quiet:
            message = f"In {self.name!r}, values that are not {kind}s are taken as missing"
            warn(f"{message}, such as {example[:40]!r}.")

    def documents(self) -> list[str]:
        texts = as_text(self.array).to_pylist()
        return ["" if len(x) < 20 and bare(x).lower() in MISSING else x for x in texts]

    @_kept
    def are_vectors(self) -> bool:
        """Lists of equally many numbers. Whole ones are often ids, of tokens or of labels."""
        top = Cells(self.name, self._stored[:100].drop_null()[:20])
        if not top.sample or not (top.typed == "vector" or _are_listed(top.sample)):
            return False
        if top.spelling("number").readable == 1:  # a ledger's "(1,234.50)" is one amount
            return False
        try:
            rows = top.vectors()
        except ValueError:  # NumPy prints a long one with a gap, which then is refused
            return not top.typed and " ... " in top.sample[0]
        may_be_whole = rows.shape[1] >= _LONG_VECTOR and not _LISTS_OF_IDS.search(self.name)
        return may_be_whole or bool((rows[np.isfinite(rows)] % 1).any())

    def vectors(self) -> np.ndarray:
        """A row for each cell, which is NaN where it is missing."""
        lists = self.array
        try:
            if not self.typed:
                lists = pc.ascii_split_whitespace(_bare_numbers(_without_markers(lists)))
            while is_list(lists.type.value_type):  # a model gives a batch of one
                if pc.max(pc.list_value_length(lists)).as_py() != 1:
                    raise ValueError(f"{self.name!r} holds lists of lists, and not of numbers.")
                lists = pc.list_element(lists, 0)
            sizes, values = pc.unique(pc.list_value_length(lists)), pc.list_flatten(lists)
            if not pa.types.is_floating(values.type):
                values = values.cast(pa.float32(), safe=False)
        except (pa.ArrowException, AttributeError) as error:
            raise ValueError(f"{self.name!r} must hold lists of numbers ({error}).") from None
        if len(lengths := sizes.drop_null().to_pylist()) > 1:
            message = f"has vectors of {lengths[0]} and of {lengths[1]} numbers"
            raise ValueError(f"{self.name!r} {message}.")
        rows = values.to_numpy().reshape(len(lists) - lists.null_count, sum(lengths))
        if not lists.null_count:
            return rows
        filled = np.full((len(lists), rows.shape[1]), np.nan, rows.dtype)
        filled[lists.is_valid().to_numpy()] = rows
        return filled


def choose_readings(
    kind: str, columns: Sequence[Cells], given: bool | None, earlier: Sequence[bool | None]
) -> list[bool | None]:
    """Whether each column has a decimal comma, or the day first. None if nothing depends on it.

    What is `given` decides, then its values, the other columns, and its `earlier` reading.
    """
    own = [(cells, cells.spelling(kind), x) for cells, x in zip(columns, earlier, strict=True)]
    # Only a column that has changed its ways speaks for the others.
    votes = {x.is_second for _, x, before in own if x.is_second != before} - {None}
    vote, chosen = votes.pop() if len(votes) == 1 else None, []
    for cells, spelling, before in own:
        choice = next((x for x in (given, spelling.is_second, vote, before) if x is not None), None)
        if choice is None and spelling.ambiguous:
            choice = kind == "number" and "," not in spelling.ambiguous
            guess = f"a {'point' if choice else 'comma'} is taken to group thousands"
            flag = option("decimal")
            if kind == "date":
                guess, flag = "the month is taken to come first", option("day_first", True)
            warn(f"In {cells.name!r}, as in {spelling.ambiguous!r}, {guess}. If not, pass {flag}.")
        chosen.append(choice)
    return chosen


def typed_column(cells: Cells, kind: str, is_second: bool) -> Any:
    """Text as numbers or dates, unless a value, a code's zeros or a zone would be lost."""
    texts = _without_markers(pc.utf8_trim_whitespace(cells.array))
    if kind == "number" and not _has(texts, r"^-?0[0-9]|[^-0-9]"):
        with contextlib.suppress(pa.ArrowInvalid):
            return texts.cast(pa.int64())
    if kind == "date" and (times := _cast(texts, pa.timestamp("us"))) is not None:
        return times if _has(texts, r"\.0*[1-9]") else times.cast(pa.timestamp("s"))
    code, time = r"^-?(0[0-9]|[0-9]{16,}$)|^\+[0-9]{7,}$", r"^\d\d?:|:.*([-+]\d|\.0*[1-9])"
    if _has(texts, code if kind == "number" else time):
        return cells.array
    values = Cells(cells.name, texts, is_quiet=True).values(kind, is_second)
    if np.isnan(values).sum() > texts.null_count:
        return cells.array
    numbers = pa.array(values, from_pandas=True)
    return numbers if kind == "number" else numbers.cast(pa.int64()).cast(pa.timestamp("s"))


def factorize(column: Any) -> tuple[Any, np.ndarray]:
    """The distinct values, and each row's position among them."""
    column = as_arrow(column, compact=True)
    if not len(column):
        return as_arrow(column).combine_chunks(), np.zeros(0, np.int32)
    if pa.types.is_dictionary(column.type):  # which may have values that no row has
        chunks = column.unify_dictionaries().chunks
        used, codes = factorize(pa.chunked_array([chunk.indices for chunk in chunks]))
        return chunks[0].dictionary.take(used), codes
    chunks = pc.dictionary_encode(column, null_encoding="encode").chunks
    return chunks[-1].dictionary, pa.chunked_array([x.indices for x in chunks]).to_numpy()


def bare(text: str) -> str:
    return text.strip().strip("\0\ufeff")


def _bare_numbers(texts: Any) -> Any:
    """Lists with only spaces between their numbers."""
    if _has(texts, r"\("):
        texts = pc.replace_substring(pc.replace_substring_regex(texts, _WRAPPING, ""), ")", "")
    return pc.utf8_trim(pc.replace_substring(texts, ",", " "), "[](){} \n")


def _are_listed(texts: list[str]) -> bool:
    if not all(map(VECTOR_START.match, texts)) or any(map(_INTERVAL.fullmatch, texts)):
        return False
    return all(map(_VECTOR.fullmatch, _bare_numbers(pa.array(texts)).to_pylist()))


def _has(texts: Any, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


def _spaced(column: Any, step: int) -> Any:
    """Chunk by chunk, since `take` would first join them."""
    parts = [x.take(np.arange(0, len(x), step)) for x in column.chunks]
    return pa.chunked_array(parts, column.type)


def _present(texts: Any) -> list[str]:
    return [x for x in map(bare, texts.to_pylist()) if len(x) > 9 or x.lower() not in _NO_VALUE]


def _without_markers(texts: Any) -> Any:
    markers = pa.array([y for x in _NO_VALUE for y in (x, x.upper(), x.title())], texts.type)
    return pc.if_else(pc.is_in(texts, markers), None, texts)


def _cast(texts: Any, kind: Any) -> Any:
    """Arrow's own reading, or None unless every value has one or is missing."""
    for clean in (as_arrow, lambda x: _without_markers(pc.ascii_trim_whitespace(x))):
        with contextlib.suppress(pa.ArrowInvalid):
            clean(texts[:_SAMPLE_ROWS]).cast(kind)  # a cast goes on after a fault, and slowly
            return clean(texts).cast(kind)
    return None


def _judge_spelling(sample: list[str], kind: str) -> Spelling:
    if not sample:
        return Spelling(0.0)
    are_plain = kind == "number" and _PLAIN_NUMBERS.fullmatch(joined := "\n".join(sample) + "\n")
    if are_plain and ("." not in joined or _SURE_POINT.search(joined)):
        return Spelling(1.0, False if "." in joined else None)
    votes, ambiguous, unread = [0, 0], [], 0
    for text, rows in Counter(sample).items():
        first, second = READINGS[kind](text)
        if first is None and second is None:
            if 2 * (unread := unread + rows) > len(sample):
                return Spelling(0.0)
        elif first is None or second is None:
            votes[first is None] += rows
        elif first != second:
            ambiguous += [text] * rows
    # Three decimals in every value are a format. Beside 950, though, 1.200 is likely 1200.
    if kind == "number" and len(ambiguous) + unread == len(sample):
        ambiguous = [text for text in ambiguous if "," in text]
    is_second = votes[1] > votes[0] if max(votes) > 2 * min(votes) else None
    return Spelling(1 - unread / len(sample), is_second, next(iter(ambiguous), None))


def _number(text: str, is_comma: bool) -> float | None:
    if not is_comma or "." not in text:
        with contextlib.suppress(ValueError):
            return float(text.replace(",", ".") if is_comma else text)
    return _either(number_readings(bare(text)), is_comma, TRUTHS.get(bare(text).lower()))


def _date(text: str, is_day_first: bool, in_utc: bool) -> float | None:
    seconds = _either(date_readings(bare(text), in_utc), is_day_first, None)
    if seconds is None and (number := _either(number_readings(bare(text)), False, None)):
        seconds = float(serial_dates(np.array([number]))[0])
    return seconds if seconds == seconds else None


def _either(readings: Readings, is_second: bool, default: float | None) -> float | None:
    chosen, other = readings[is_second], readings[not is_second]
    return chosen if chosen is not None else other if other is not None else default
