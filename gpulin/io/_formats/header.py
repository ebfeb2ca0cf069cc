"""Where a table starts: under which titles, and with or without a header."""

import re
import statistics
from collections import Counter
from typing import NamedTuple

from gpulin.io._cells import MISSING
from gpulin.io._fields import Request, plain_name
from gpulin.io._formats.dialect import MAX_TITLE_ROWS, Row

# How numbers and most dates start, and names seldom do.
FIGURE = re.compile(r"\W*\d")
_UNIT = re.compile(
    r"[\[(].*[\])]|in .+|.*[/%°$€£²³].*|-|[mck]?[mgl]|m?s|sec|min|h|lbs?|oz|ft|k?wh?|"
    r"usd|eur|gbp|chf|(second|minute|hour|day|week|month|year|yr|unit|count|percent)s?",
    re.IGNORECASE,
)
_JUDGED_ROWS = 300


class Start(NamedTuple):
    """Where the table and its data start among the first rows. They differ if it has a header."""

    top: int
    first: int
    is_guess: bool = False
    is_doubtful: bool = False
    """Whether nothing at all speaks for the guess."""


def find_start(sample: list[Row], width: int, request: Request) -> Start:
    rows = [[cell.strip() for cell in cells] for _, cells in sample[:_JUDGED_ROWS]]
    columns, top = _Columns(rows, width, request.labelled), rows[:MAX_TITLE_ROWS]
    titles = next((i for i, row in enumerate(top) if not _is_title(row, width)), 0)
    if request.header is False:
        return Start(titles, titles)
    header = _named(top, columns, titles, request)
    is_guess = header is None and request.header is None
    numbers = list(map(str, range(width)))  # as pandas names columns, also after its index
    is_numbered = top[titles] == ["", *numbers[:-1]] or (top[titles] == numbers and width > 2)
    if header is None and is_numbered:
        header = titles
    if header is None and (columns.telling or request.header):
        header = _unlike_the_rest(top, columns, titles)
        header = titles if header is None and request.header else header
    elif header is None:
        is_known = request.expected or request.record.get("header") is False
        if not is_known and (request.labelled or width > 1) and columns.may_be_names(top[titles]):
            return Start(titles, titles + 1, True, True)
    if header is None:
        return Start(titles, titles, is_guess)
    has_units = header + 2 < len(rows) and columns.are_units(rows[header + 1])
    return Start(header, header + 1 + has_units, is_guess)


def _is_title(row: list[str], width: int) -> bool:
    is_comment = row[0].startswith(("#", "%", "//")) and len(row) != width
    return is_comment or row[0].lower().startswith("sep=") or len(row) == 1 < width


def _named(top: list[list[str]], columns: "_Columns", titles: int, request: Request) -> int | None:
    """The row with the most of the names that are sought, and then of the usual ones."""
    # Names that are figures, as years are, count only all together. "0,1" is more likely data.
    shared = set(request.expected) & set(top[0])
    if len(shared) >= len(request.expected) - 1 and len(shared) > 1 and len("".join(shared)) > 2:
        return 0
    sought = {plain_name(x) for x in request.sought if not FIGURE.match(x)}

    def merit(position: int) -> tuple[int, ...]:
        row = top[position]
        text, label = ([], []) if request.expected else request.matches(row)
        # A class may be called "review", but then other rows have it too.
        is_pair = bool(text and label) and all(columns.is_new(row, i, True) for i in text + label)
        is_usual = is_pair or any(len(row) == 1 or columns.is_new(row, i) for i in text + label)
        named = len(sought & set(map(plain_name, row)))
        is_lone = len(row) == 1 and not position and text and not request.labelled
        is_full = 2 * _filled(row) >= columns.filled and position >= titles
        # Rows above it would get no answer, so one word that is somewhat like a name is not enough.
        is_exact = not set(row).isdisjoint(request.sought)
        is_sure = position == titles or is_pair or named > 1 or is_exact
        is_sure |= request.labelled and all(_filled(x) < _filled(row) for x in top[:position])
        is_named = (named or is_usual) and (is_lone or (is_full and is_sure))
        return (named, is_usual, _filled(row), is_pair) if is_named else ()

    best = max(range(len(top)), key=merit)
    return best if merit(best) else None


def _unlike_the_rest(top: list[list[str]], columns: "_Columns", titles: int) -> int | None:
    """The fullest row of names above the first full row of values."""
    found = []
    for position, row in enumerate(top[titles:], titles):
        if columns.are_names(row):
            found.append(position)
        elif 2 * _filled(row) > columns.filled:
            break
    return max(found, key=lambda i: len(set(top[i]) - {""}), default=None)


def _filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _is_prose(cell: str) -> bool:
    return len(cell) > 40 or len(cell.split()) > 3


def _is_present(cell: str) -> bool:
    return cell.lower() not in MISSING


class _Columns:
    """What the values of each column are like, so that a name stands out from them."""

    def __init__(self, rows: list[list[str]], width: int, labelled: bool) -> None:
        """Unless rows are `labelled`, a new word among few is more likely a value than a name."""
        body = self._body = [row for row in rows if len(row) == width]
        self.width, self._counts = width, [Counter(cells) for cells in zip(*body, strict=True)]
        self.filled = statistics.median(list(map(_filled, body)) or [width])
        """How many cells a typical row fills."""
        self._labelled = labelled
        self._numeric, self._few_valued, self.telling = set[int](), set[int](), set[int]()
        for i, cells in enumerate(zip(*body[max(len(body) // 4, 1) :], strict=True)):
            present = list(filter(_is_present, cells))
            if present and sum(map(bool, map(FIGURE.match, present))) > 0.8 * len(present):
                self._numeric.add(i)
            repeats = len(present) / len(set(present)) if present and labelled else 0
            if repeats >= 10:
                self._few_valued.add(i)
            if i in self._numeric or repeats >= 2:
                self.telling.add(i)

    def is_new(self, row: list[str], i: int, may_recur: bool = False) -> bool:
        """Whether the cell is a word that its column lacks, but where the whole row `may_recur`."""
        if i >= min(len(row), self.width) or not _is_present(row[i]) or FIGURE.match(row[i]):
            return False
        most = max(self._body.count(row), 1) if may_recur else 1
        return i in self._numeric or not self._counts or self._counts[i][row[i]] <= most

    def are_names(self, row: list[str]) -> bool:
        new = {i for i in self.telling if self.is_new(row, i)}
        is_new_class = bool(self._few_valued) and self._few_valued <= new
        is_full = _filled(row) >= self.filled - 1
        if len(new) == 1 and any(_is_prose(x) for i, x in enumerate(row) if i not in new):
            return False
        are_words = len(self._numeric) > 1 and self._numeric <= new
        return 2 * len(new) > len(self.telling) or ((is_new_class or are_words) and is_full)

    def may_be_names(self, row: list[str]) -> bool:
        return all(self.is_new(row, i) and not _is_prose(x) for i, x in enumerate(row) if x)

    def are_units(self, row: list[str]) -> bool:
        present = [i for i, cell in enumerate(row) if _is_present(cell)]
        if len(row) > 1 and not "".join(row).strip("-:=") and max(map(len, row)) > 2:  # a rule
            return True
        has_one = self._numeric & set(present) or set(row) == {"", "-"}
        is_sure = self._labelled or all(_UNIT.fullmatch(row[i]) for i in present)
        return bool(has_one) and is_sure and all(self.is_new(row, i) for i in present)
