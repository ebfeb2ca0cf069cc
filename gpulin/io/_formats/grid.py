"""Rows of cells as people lay them out, among titles, empty rows, repeated headers and totals."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gpulin._validation import option
from gpulin.io._fields import Request, check_width
from gpulin.io._formats.dialect import Row
from gpulin.io._formats.header import FIGURE, Start, find_start
from gpulin.io._table import Table, distinct_names, unnamed
from gpulin.io._text_file import TextFile

_TOTALS = re.compile(
    r"\W*+(grand )?(totals?|totale|totaal|sum|summe|gesamt|итого|合[计計])\W*+", re.IGNORECASE
)
# These could be a category, so their row must be mostly empty too.
_AVERAGES = ("average", "avg", "mean", "median", "count")
_MAX_FOOTER_ROWS = 20


class Grid(Table):
    delimiter: str | None = None
    """None for a workbook, whose rows cannot have the wrong width."""

    def __init__(
        self, file: TextFile, request: Request, format: str, rows: list[Row], width: int
    ) -> None:
        """`rows` are the first that are not blank, as text, and `width` is their commonest."""
        super().__init__(file, request, format)
        check_width(file, width, request)
        start = find_start(rows, width, request) if rows else Start(0, 0)
        self._rows, self._start = rows, start
        self._top_line = rows[start.top][0] if rows else 0
        self._line_above = rows[start.first - 1][0] if start.first else 0
        body = [cells for _, cells in rows[start.first :]]
        header = rows[start.top][1] if start.first > start.top else []
        self._header = list(map(folded, header))
        if _has_row_names(header, body):
            header = ["", *header]
        self._width = self._most = len(header) or width
        """The cells of a row, and how many of them may be filled."""
        columns = itertools.zip_longest(*body, [""] * self._width, fillvalue="")
        self.sample = [[cell.strip() for cell in cells[:-1]] for cells in columns][: self._width]
        names = [name.strip() for name in header] or [""] * self._width
        while len(names) > 1 and not names[-1] and not any(self.sample[-1]):
            if len(names) == len(request.expected) and not header:
                break
            del names[-1], self.sample[-1]
        self._named = max((i + 1 for i, name in enumerate(names) if name), default=len(names))
        self._least, self._spills = len(names), False
        self._usual = [i for i, x in enumerate(self.sample) if 2 * x.count("") < len(x)]
        """The columns that most rows fill."""
        self.names = distinct_names([name or unnamed(i) for i, name in enumerate(names)])
        self.settled["header"] = self.has_header = bool(header)
        self._blank: int | None = None
        self._footer: list[Row] = []

    def hold_documents(self, text: list[int]) -> None:
        if self._start.is_doubtful:
            message = "cannot tell whether this is a header. Pass header= (--header or --no-header)"
            raise self.file.error(self._top_line, f"{message}.")
        if max(text) < self._named:
            self._least = self._most = self._named
            self._spills = self._named - 1 in text

    def blocks(self, columns: Sequence[int]) -> Iterator[Any]:
        if not self._rows:
            return
        start, rows, note = self._start, self._rows, self.file.note
        if any(x < self._top_line and not cells[0].lower().startswith("sep=") for x, cells in rows):
            note("title", f"what is above line {self._top_line} is taken as a title, and skipped.")
        if start.first > start.top + 1:
            note("units", f"line {self._line_above} is taken as units, and skipped.")
        if start.is_guess:
            role, flag = "the header" if self.has_header else "data", not self.has_header
            self.file.guess(f"line {self._top_line} is taken as {role}", "header", flag)
        yield from self._body(columns)
        if self._footer:
            message = f"from line {self._footer[0][0]} on, the rows are taken as totals or a footer"
            note("footer", f"{message}, and skipped.")

    def _body(self, columns: Sequence[int]) -> Iterator[Any]:
        raise NotImplementedError

    def _kept(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Those that hold data, each of the full width. A footer waits to see what follows."""
        above, note = self._line_above, self.file.note
        for line, cells in rows:
            if line <= above:
                continue
            # A row of one empty cell is written as "", to tell it from a blank line.
            if not any(map(_is_filled, cells)) and (cells != [""] or self._width > 1):
                self._blank = self._blank or line
            elif self._is_header(cells):
                note("header", f"line {line} repeats the header, and is skipped.")
            elif len(self._footer) < _MAX_FOOTER_ROWS and self._may_be_a_footer(cells):
                self._footer.append((line, cells))
            else:
                if self._blank:
                    note("blank", f"empty rows are skipped, the first in line {self._blank}.")
                held, self._blank, self._footer = self._footer, None, []
                yield from itertools.starmap(self._fitted, [*held, (line, cells)])

    def _is_header(self, cells: list[Any]) -> bool:
        """In a single column, a value may well be the column's name."""
        is_like = len(cells) == len(self._header) > 1 and folded(cells[0]) == self._header[0]
        return is_like and list(map(folded, cells)) == self._header

    def _may_be_a_footer(self, cells: list[Any]) -> bool:
        first = str(next(filter(_is_filled, cells), ""))
        is_apart = bool(self._blank or self._footer)
        if len(cells) == 1 < self._least:  # and not a row that was cut short
            is_remark = self._least > 2 and " " in first.strip()
            return is_apart or is_remark or first in ("```", "\x1a")
        is_total, is_average = _TOTALS.fullmatch(first), first.strip(": ").lower() in _AVERAGES
        if not (is_total or is_average or is_apart):
            return False
        filled = [str(x) for x in cells if _is_filled(x)]
        if is_apart and len(filled) == 1 and len(self._usual) > 2:  # a spreadsheet pads its remarks
            return True
        most = self._least if is_total else len(self._usual) / 2 if is_average else 0
        return len(filled) < most and any(map(FIGURE.match, filled))

    def _fitted(self, line: int, cells: list[Any]) -> Row:
        if len(cells) == self._width == self._most:
            return line, cells
        last = max((i for i, x in enumerate(cells) if _is_filled(x)), default=0)
        if last >= self._most and self._spills:
            between, text = self.delimiter or " ", self._most - 1
            cells = [*cells[:text], between.join(map(str, cells[text : last + 1]))]
            message = f"text that spills into unnamed columns is rejoined with {between!r}"
            self.file.note("spill", f"{message}, the first in line {line}.")
        elif self.delimiter and max([1, *self._usual[-1:]]) < len(cells) < self._least:
            self.file.note("short", f"short rows are filled with blanks, the first in line {line}.")
        elif self.delimiter and (len(cells) < self._least or last >= self._most):
            raise self.file.error(
                line,
                f"the row has {len(cells)} of {self._least} columns. Quote text that holds "
                f"{self.delimiter!r} or a line break, or see {option('delimiter')}, "
                f"{option('quoted')} and {option('format')}.",
            )
        return line, (cells + [""] * self._width)[: self._width]


def folded(cell: Any) -> str:
    return str(cell)[:200].strip(' "\ufeff').lower()


def _is_filled(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _has_row_names(header: list[str], body: list[list[str]]) -> bool:
    """R gives them no name. Text that spills over looks much the same."""
    is_wider = all(len(x) == len(header) + 1 and x[-1][:1].strip() for x in body)
    names = {cells[0] for cells in body}
    are_names = len(names) == len(body) > 0 and (len(body) > 5 or all(map(str.isdecimal, names)))
    return len(header) > 1 and is_wider and are_names
