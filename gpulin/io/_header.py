"""Where a table of features starts: under which titles, and with or without a header."""

import re
import statistics
from collections import Counter
from typing import NamedTuple

from gpulin.io._cells import MISSING
from gpulin.io._dialect import MAX_TITLE_ROWS
from gpulin.io._fields import Request, plain_name
from gpulin.io._grid import Grid

# How numbers and most dates start, and names seldom do.
_FIGURE = re.compile(r"\W*\d")
_JUDGED_ROWS = 300


class Start(NamedTuple):
    """Positions among the grid's first rows."""

    header: int | None
    first: int
    is_guess: bool


def find_start(grid: Grid, request: Request) -> Start:
    rows = [[cell.strip() for cell in cells] for _, cells in grid.sample[:_JUDGED_ROWS]]
    columns, top = _Columns(rows, grid.width), rows[:MAX_TITLE_ROWS]
    titles = next((i for i, row in enumerate(top) if not _is_title(row, grid.width)), 0)
    header = None if request.header is False else _named(top, columns, request)
    is_guess = header is None and request.header is None
    if header is None and request.header is not False:
        header = _unlike_the_rest(top, columns, titles, request)
    if header is None:
        return Start(titles, titles + 1, False) if request.header else Start(None, titles, is_guess)
    has_units = header + 2 < len(rows) and columns.are_units(rows[header + 1])
    return Start(header, header + 1 + has_units, is_guess)


def _is_title(row: list[str], width: int) -> bool:
    is_comment = row[0].startswith(("#", "%", "//")) and len(row) != width
    return is_comment or row[0].lower().startswith("sep=") or len(row) == 1 < width


def _named(top: list[list[str]], columns: "_Columns", request: Request) -> int | None:
    """The row with the most of the names that are sought, or else with a usual one for labels."""
    # Names that are figures, as years are, count only all together. "0,1" is more likely data.
    shared = set(request.expected) & set(top[0])
    if len(shared) >= len(request.expected) - 1 and len(shared) > 1 and len("".join(shared)) > 2:
        return 0
    sought = {plain_name(x) for x in (*request.names, *request.expected) if not _FIGURE.match(x)}
    if sought:
        merits = [(len(sought & set(map(plain_name, row))), _filled(row)) for row in top]
    else:
        found = ([i for i in request.matches(row)[1] if columns.is_new(row, i)] for row in top)
        merits = [(bool(x), _filled(row)) for x, row in zip(found, top, strict=True)]
    best = max(merits)
    return merits.index(best) if best[0] and 2 * best[1] >= columns.filled else None


def _unlike_the_rest(
    top: list[list[str]], columns: "_Columns", titles: int, request: Request
) -> int | None:
    """The fullest row of names above the first full row of values."""
    if columns.width > 2 and top[titles] == list(map(str, range(columns.width))):
        return titles  # as pandas names columns
    if not columns.telling:
        return None if request.expected or any(map(_FIGURE.match, top[titles])) else titles
    found = []
    for position, row in enumerate(top[titles:], titles):
        if columns.are_names(row):
            found.append(position)
        elif 2 * _filled(row) > columns.filled:
            break
    return max(found, key=lambda i: len(set(top[i]) - {""}), default=None)


def _filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _is_present(cell: str) -> bool:
    return cell.lower() not in MISSING


class _Columns:
    """What the values of each column are like, so that a name stands out from them."""

    def __init__(self, rows: list[list[str]], width: int) -> None:
        body = [row for row in rows if len(row) == width]
        self.width, self._counts = width, [Counter(cells) for cells in zip(*body, strict=True)]
        self.filled = statistics.median(list(map(_filled, body)) or [width])
        """How many cells a typical row fills."""
        self._numeric, self._few_valued, self.telling = set(), set(), set()
        for i, cells in enumerate(zip(*body[max(len(body) // 4, 1) :], strict=True)):
            present = list(filter(_is_present, cells))
            if present and sum(map(bool, map(_FIGURE.match, present))) > 0.8 * len(present):
                self._numeric.add(i)
            if present and 10 * len(set(present)) <= len(present):
                self._few_valued.add(i)
            if i in self._numeric or (present and 2 * len(set(present)) <= len(present)):
                self.telling.add(i)

    def is_new(self, row: list[str], i: int) -> bool:
        """Whether the cell is a word that its column lacks. A header may come again, though."""
        if i >= min(len(row), self.width) or not _is_present(row[i]) or _FIGURE.match(row[i]):
            return False
        return i in self._numeric or self._counts[i][row[i]] <= 1

    def are_names(self, row: list[str]) -> bool:
        new = {i for i in self.telling if self.is_new(row, i)}
        is_new_class = bool(self._few_valued) and self._few_valued <= new
        is_full = _filled(row) >= self.filled - 1
        return 2 * len(new) > len(self.telling) or (is_new_class and is_full)

    def are_units(self, row: list[str]) -> bool:
        present = [i for i, cell in enumerate(row) if _is_present(cell)]
        has_one = self._numeric & set(present) or set(row) == {"", "-"}
        return bool(has_one) and all(self.is_new(row, i) for i in present)
