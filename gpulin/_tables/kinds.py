"""What a column holds, judged from its type, its values and its name."""

import re

import numpy as np

from gpulin._tables.categories import keys_and_spellings
from gpulin.io._cells import pc
from gpulin.io._notation import number_readings
from gpulin.io._values import Cells
from gpulin.text._scripts import unspaced_regex

KINDS = ("number", "category", "text", "date", "vector", "ignore")
IDENTIFIERS = "identifiers"

_MIN_READABLE = 0.9
_FEW_VALUES = 12
# In Parquet and Arrow.
_PANDAS_INDEX = "__index_level_0__"
# With fewer rows, values may all differ by chance.
_MIN_JUDGED_ROWS = 20
# The last word of the name of a column whose whole numbers are names, and not amounts.
_CODES = re.compile("id|uuid|guid|sku|zip|fips|plz|phone|postal|(?:zip|post)?code|(?:user|cust)id")
# Or of one that may count its rows.
_SERIALS = re.compile("no|nr|num|number|index|idx|key|row|rowid|unnamed")


def judge_kind(cells: Cells) -> tuple[str, str | None]:
    """One of `KINDS` and, for "ignore", what such columns are called."""
    name = _words_of(cells.name)
    if name in (["id"], ["uuid"], ["guid"]) or cells.name == _PANDAS_INDEX:
        return "ignore", IDENTIFIERS
    if cells.is_categorical:
        return "category", None
    if cells.are_vectors:
        return "vector", None
    if _are_numbers(cells):
        return _kind_of_numbers(cells, name)
    if cells.spelling("date").readable >= _MIN_READABLE:
        return "date", None
    if len(set(cells.sample)) > _FEW_VALUES and cells.unit:
        return "number", None
    words, sample = mean_words(cells.sample), cells.sample
    if words >= 4:
        return "text", None
    if len(distinct := set(sample)) >= _MIN_JUDGED_ROWS:
        if words >= 2.5 or (words >= 1.5 and 2 * len(distinct) > len(sample)):
            return "text", None
        if len(distinct) > 0.9 * len(sample) and _all_differ(cells):
            return "ignore", IDENTIFIERS
    return "category", None


def mean_words(values: list[str]) -> float:
    """Of the distinct values. Two letters of a script without spaces count as a word."""
    distinct = {value[:200] for value in values if value}
    words = sum(len(x.split()) for x in distinct)
    words += sum(len(unspaced_regex().findall(x)) // 2 for x in distinct if not x.isascii())
    return words / max(len(distinct), 1)


def _words_of(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _are_numbers(cells: Cells) -> bool:
    """A few others may be slips. But among few values, one that recurs is a category, as "3+"."""
    readable = cells.spelling("number").readable
    if readable == 1 or readable < _MIN_READABLE:
        return readable == 1
    others = [x for x in cells.sample if number_readings(x) == (None, None)]
    return len(set(cells.sample)) > _FEW_VALUES or len(set(others)) == len(others)


def _kind_of_numbers(cells: Cells, name: list[str]) -> tuple[str, str | None]:
    sample = cells.sample
    if not sample or not all(re.fullmatch(r"[0-9]{1,30}(\.0*)?", x) for x in sample):
        return "number", None
    is_padded = len(set(map(len, sample))) == 1 and any(re.match("0[0-9]{2}", x) for x in sample)
    is_code = is_padded or (name and _CODES.fullmatch(name[-1]))
    is_serial = name[-1:] == ["id"] or (name and _SERIALS.fullmatch(name[-1]))
    is_judged = len(sample) >= (3 if is_serial else _MIN_JUDGED_ROWS)
    may_differ = is_judged and len(set(sample)) > 0.9 * len(sample)
    if may_differ and ((is_code and _all_differ(cells)) or _numbers_rows(cells, bool(is_serial))):
        return "ignore", IDENTIFIERS
    return "category" if is_code else "number", None


def _all_differ(cells: Cells) -> bool:
    """Or nearly all, as a file may have some rows twice."""
    distinct, codes = cells.factorized
    is_filled = np.asarray(pc.not_equal(keys_and_spellings(distinct)[0], ""))
    return bool(is_filled.sum() > 0.9 * is_filled[codes].sum())


def _numbers_rows(cells: Cells, is_serial: bool) -> bool:
    """Whether each row has its own, and their name or their run without gaps says why."""
    numbers = np.sort(cells.values("number", False))
    steps = np.diff(numbers)
    is_run = (steps == 1).all() and (numbers[0] <= 1 or len(numbers) >= 100)
    return bool(is_run or (is_serial and (steps > 0).all()))
