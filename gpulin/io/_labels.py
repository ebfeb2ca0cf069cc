"""Labels as people write them: one or several to a row, joined, listed or marked by 0 and 1."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpulin._validation import option, warn
from gpulin.io._cells import TRUTHS, as_text, is_list, pa, pc
from gpulin.io._values import factorize

_BITS = {"1": 1, "1.0": 1, "1.": 1, "true": 1, "0": 0, "0.0": 0, "0.": 0, "false": 0}
_MARKS = _BITS | TRUTHS | {"+1": 1, "y": 1, "t": 1, "x": 1, "-1": 0, "n": 0, "f": 0, "": 0}
QUOTED = r"""'((?:[^'\\]|\\.)*+)'|"((?:[^"\\]|\\.)*+)\""""
_ITEM = re.compile(rf"[,\s]*+(?:{QUOTED}|([^,]+))")
_ESCAPE = re.compile(r"\\u[0-9a-f]{4}|\\.")


class Written(NamedTuple):
    """Some rows' labels, as their file has them."""

    name: str
    lines: np.ndarray
    distinct: list[Any]
    """Strings, or tuples of them."""
    codes: np.ndarray
    are_lists: bool = False
    """Whether their format says so. fastText's tuples are lists only if some row has several."""

    def place(self, code: int) -> str:
        return f"{self.name}, line {self.lines[np.argmax(self.codes == code)]}"

    def of_rows(self, rows: np.ndarray) -> "Written":
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        distinct = [self.distinct[i] for i in used]
        return self._replace(lines=self.lines[rows], distinct=distinct, codes=codes)


def written_labels(name: str, lines: np.ndarray, columns: dict[str, Any]) -> Written:
    """From one column, or from a column of marks for each label."""
    first, *others = columns.values()
    if not others:
        if is_listed := is_list(first.type):
            lists = first.combine_chunks()
            ends = np.append(0, pc.list_value_length(lists).fill_null(0).to_numpy().cumsum())
            items = as_text(lists.flatten()).cast(pa.large_string()).combine_chunks()
            lists = pa.LargeListArray.from_arrays(ends, items)
            first = pc.binary_join(lists, pa.scalar("\0", items.type))
        distinct, codes = factorize(as_text(first))
        found = [tuple(x.split("\0")) if is_listed else x for x in distinct.to_pylist()]
        return Written(name, lines, found, codes, is_listed)
    rows: list[Any] = [[] for _ in lines]
    for label, column in columns.items():
        own = written_labels(name, lines, {label: as_text(column)})
        marks = [_MARKS.get(cell.strip().lower()) for cell in own.distinct]
        if None in marks:
            wrong = marks.index(None)
            raise ValueError(
                f"{own.place(wrong)}: {label!r} is {own.distinct[wrong][:30]!r}, "
                f"but each of several label columns must hold 0 or 1. See {option('label')}."
            )
        for row in np.flatnonzero(np.array(marks)[own.codes]).tolist():
            rows[row].append(label)
    known: dict[Any, int] = {}
    numbers = [known.setdefault(tuple(x), len(known)) for x in rows]
    return Written(name, lines, list(known), np.array(numbers, int), True)


class Labels:
    """Gives all rows one label or all a list, as the options or the first batches settle."""

    def __init__(
        self,
        separator: str | None,
        multilabel: bool | None,
        multi_hot: bool | None = None,
        *,
        may_split: bool = True,
    ) -> None:
        """Unless it `may_split`, strings stay strings if neither option asks for lists."""
        if separator and multilabel is False:
            single = option("multilabel", False)
            raise ValueError(f"{option('label_separator')} does not apply with {single}.")
        self.separator, self.several = separator, True if separator else multilabel
        self.multi_hot = multi_hot
        """Whether a row's list has a 0 or 1 for each label, whose name is then its position."""
        self._is_settled = self._bracketed = False
        self._may_split = may_split or bool(self.several)

    def settle(self, batches: Sequence[Written]) -> None:
        if self._is_settled or self.several is False:
            return
        self._is_settled, name = True, batches[0].name
        written = dict.fromkeys(x for batch in batches for x in batch.distinct)
        strings = [x.strip() for x in written if type(x) is str and x.strip()]
        reading = self._read_strings(strings)
        if reading and not self._may_split:
            warn(
                f"{name}: labels that look like several are kept whole. For lists, pass "
                f"{option('multilabel', True)} or {option('label_separator')}."
            )
            reading, self.separator, self._bracketed = None, None, False
        has_lists = any(batch.are_lists for batch in batches)
        rows = [items for items in map(self._items, written) if items]
        if self.multi_hot is None and (has_lists or reading or self.separator) and _are_bits(rows):
            self.multi_hot = True
            warn(
                f"{name}: lists of {len(rows[0])} zeros and ones are read as that many labels, "
                "named by their positions from 0."
            )
        elif reading and self.several is None:
            warn(f"{name}: {reading}. If each is one class, pass {option('multilabel', False)}.")
        self.several = bool(self.several or has_lists or reading)
        self.several |= any(len(set(items)) > 1 for items in rows)

    def _read_strings(self, strings: list[str]) -> str | None:
        """What makes them several labels each, if anything does."""
        lists = [listed(x) for x in strings]
        if lists and None not in lists:
            # Brackets around one bare word each may be part of the names.
            are_words = all(re.fullmatch(r".[^'\",]+.", x) for x in strings)
            are_words &= all(len(x or ()) == 1 for x in lists)
            self._bracketed = bool(self.several) or not are_words
            return "labels in brackets are read as lists" if self._bracketed else None
        if not self.separator:
            self.separator = next((x for x in ",|;" if are_joined(strings, x) == "clearly"), None)
            if self.separator:
                example = next(x for x in strings if self.separator in x)
                return (
                    f"labels such as {example[:40]!r} are read as several, as with "
                    f"{option('label_separator')} {self.separator!r}"
                )
        return None

    def read(self, batch: Written) -> list[Any]:
        self.settle([batch])
        known = [self._labels(batch, code) for code in range(len(batch.distinct))]
        if self.several:
            return [list(known[code]) for code in batch.codes.tolist()]
        return np.array([labels[0] for labels in known], object)[batch.codes].tolist()

    def _labels(self, batch: Written, code: int) -> list[str]:
        items = self._items(batch.distinct[code])
        if self.multi_hot:
            if not all(item.lower() in _BITS for item in items):
                message = "the labels must be zeros and ones, as in other rows."
                raise ValueError(f"{batch.place(code)}: {message}")
            return [str(i) for i, item in enumerate(items) if _BITS[item.lower()]]
        labels = list(dict.fromkeys(items))
        if not self.several and len(labels) != 1:
            raise ValueError(
                f"{batch.place(code)}: the row has {len(labels) or 'no'} labels. If rows may have "
                f"any number, pass {option('multilabel')} or {option('label_separator')}."
            )
        return labels

    def _items(self, label: Any) -> list[str]:
        if isinstance(label, str):
            items = listed(label.strip()) if self._bracketed else None
            if items is None:
                items = label.split(self.separator) if self.separator else [label]
            label = items
        return list(filter(None, map(str.strip, label)))


def listed(label: str) -> list[str] | None:
    """The items of a list, tuple or set, as Python, NumPy, JSON or PostgreSQL writes one."""
    if label[:1] + label[-1:] not in ("[]", "()", "{}"):
        return [] if label == "set()" else None
    inside = label[1:-1].strip()
    if re.fullmatch(r"[-0-9.\s]*", inside):
        return inside.split()
    if re.match(r"""[^'"()\[\]{}]*+[)\]}]""", inside):  # as in "[bug], [ui]"
        return None
    return [unquoted(*item) for item in _ITEM.findall(inside.rstrip(", "))]


def unquoted(single: str, double: str, bare: str) -> str:
    """Of the groups of `QUOTED`, and one for a value without quotes."""
    return _ESCAPE.sub(_unescaped, single or double) or bare.strip()


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[0][1:]
    return chr(int(code[1:], 16)) if code[1:] else {"n": "\n", "t": "\t", "r": "\r"}.get(code, code)


def are_joined(labels: Iterable[str], separator: str) -> str | None:
    """Whether the separator joins labels: "clearly", "perhaps", or None if it seems part of one."""
    rows = [[part.strip() for part in label.split(separator)] for label in labels]
    joined = [row for row in rows if len(row) > 1]
    if not joined:
        return None
    if len(joined) == len(rows) and len(joined[0]) > 2 and _are_bits(joined):
        return "clearly"
    alone = {row[0] for row in rows if len(row) == 1}
    parts = Counter(part for row in joined for part in row if part)
    share = sum(count for part, count in parts.items() if part in alone) / max(parts.total(), 1)
    # Tags recur in many sets of several sizes, though few may ever stand alone.
    are_tags = 2 * len(parts) <= parts.total() and len(set(map(len, joined))) > 1
    are_decimals = all(re.fullmatch("[0-9]+,[05]", separator.join(row)) for row in joined)
    if (share > 0.75 or (are_tags and len(joined) > 5)) and not are_decimals:
        return "clearly"
    return "perhaps" if share > 0 or len(parts) < parts.total() else None


def _are_bits(rows: list[list[str]]) -> bool:
    """As sets of the labels 0 and 1, such rows would repeat one, or all be the same."""
    is_regular = len(rows) > 1 and len(set(map(len, rows))) == 1 and len(rows[0]) > 1
    return is_regular and all(item.lower() in _BITS for row in rows for item in row)
