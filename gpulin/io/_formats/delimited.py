"""CSV and TSV. PyArrow reads blocks of plain rows, and the `csv` module those with any other."""

import functools
import itertools
import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpulin._jit.threads import map_stream, thread_count
from gpulin.io._cells import pa, pc
from gpulin.io._fields import Request
from gpulin.io._formats.dialect import Row, choose_dialect
from gpulin.io._formats.grid import Grid
from gpulin.io._table import numbered, up_to_a_fault
from gpulin.io._text_file import TextFile, split_lines

_MIN_ARROW_BYTES = 4096
_BLANK = r"^[\s\pZ\x0b\x1c-\x1f\x85]*$"
_QUOTED_CELL = rb'"(?<![^\n%s]")[^"\t\n]*+(""[^"\t\n]*+)++"(?=[\n%s])'

Block = tuple[int, bytes, Any]
"""The number of its first line, its text, and what `_plain_rows` made of it, if it has run."""


class Delimited(Grid):
    def __init__(self, file: TextFile, request: Request) -> None:
        trial = self._trial = choose_dialect(file, request)
        if trial.share_read < 1:  # raises, before the few rows read can mislead
            list(trial.dialect.rows(file, split_lines(file.sample)))
        super().__init__(file, request, "table", trial.rows, trial.width)
        self.delimiter = trial.dialect.delimiter
        self.settled |= {"delimiter": self.delimiter, "quoted": trial.dialect.quoted}
        self._mark = rf"\x{{{ord(self.delimiter):x}}}"

    def _body(self, columns: Sequence[int]) -> Iterator[Any]:
        if self._trial.doubtful:
            self.file.guess("quotes are read as plain text", "quoted", True)
        threads = 1 if self.file.is_live or self.file.has_ended else thread_count(None)
        ahead = map_stream(lambda _, x: (*x, self._plain_rows(*x)), self._texts(), threads)
        waiting: list[Block] = []
        while block := waiting.pop() if waiting else next(ahead, None):
            first, text, plain = block
            table, end = plain or self._plain_rows(first, text)
            if self._footer or self._blank:  # the next row settles what becomes of those
                end = 0
            line = first + text.count(b"\n", 0, end) if end < len(text) else first
            others = up_to_a_fault(self._kept(self._any_rows(line, text[end:], ahead, waiting)))
            for own in itertools.chain([table] if end else [], map(_as_table, others)):
                if self.request.quoted is None and b'"' in text:
                    self._watch(first, text, own)
                yield numbered(own[0], [own[i + 1] for i in columns])

    def _texts(self) -> Iterator[tuple[int, bytes]]:
        """Without the lines above the first row."""
        above = self._rows[self._start.first - 1][1] if self._start.first else []
        top = self._line_above + "".join(above).count("\n")
        for first, text in self.file.byte_blocks():
            if first == 1:
                first, text = top + 1, text.split(b"\n", top)[-1]
            yield first, text

    def _any_rows(self, first: int, text: bytes, ahead: Any, waiting: list[Block]) -> Iterator[Row]:
        """A block's. If it ends inside quotes, the rest of the block that closes them must wait."""
        lines, last = deque(split_lines(text.decode())), first + text.count(b"\n")
        following = first

        def supply() -> Iterator[str]:
            nonlocal following
            while lines:
                following += 1
                yield lines.popleft()
                if not lines and (block := next(ahead, None)):
                    lines.extend(split_lines(block[1].decode()))

        rows = self._trial.dialect.rows(self.file, supply(), first)
        while following < last:
            yield next(rows)
        if lines:
            waiting.append((following, "\n".join([*lines, ""]).encode(), None))

    def _plain_rows(self, first: int, text: bytes) -> tuple[Any, int]:
        """The block's whole rows and where they end, unless one needs a closer look."""
        from pyarrow import csv

        (delimiter, quoted, spaced, escaped), end = self._trial.dialect, len(text)
        is_apt = delimiter.isascii() and not (spaced and delimiter == " ")
        is_apt &= not (escaped and b"\\" in text)
        if len(text) < _MIN_ARROW_BYTES or not is_apt or text.startswith("\ufeff".encode()):
            return None, 0
        if quoted := quoted and b'"' in text:
            is_open = text.count(b'"') % 2
            while is_open and end:
                end, later = text.rfind(b"\n", 0, end - 1) + 1, end
                is_open ^= text.count(b'"', end, later) % 2
            # Arrow would let a stray quote swallow the rows after it.
            cell = rf'(?:"(?:[^"]|"")*"|[^"\n{self._mark}][^\n{self._mark}]*)?[\n{self._mark}]'
            is_proper = pc.match_substring_regex(pa.array([text[:end]]), f"^(?:{cell})+$")
            if spaced or not is_proper[0].as_py():
                return None, 0
        names = list(map(str, range(self._width)))
        reading = csv.ReadOptions(use_threads=False, block_size=end + 1, column_names=names)
        parsing = csv.ParseOptions(delimiter=delimiter, quote_char=quoted and '"')
        parsing.newlines_in_values, parsing.ignore_empty_lines = quoted, False
        types = csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, "string"))
        try:  # `read_csv` would set a signal handler
            table = csv.open_csv(pa.py_buffer(text)[:end], reading, parsing, types).read_all()
        except pa.ArrowInvalid:
            return None, 0
        cells = [pc.ascii_ltrim(x, " ") for x in table.columns] if spaced else table.columns
        starts = (name.partition("\\")[0] for name in self._header)
        named = (rf'(?i)^[ "\x{{feff}}]*\Q{start}\E' for start in starts)
        if (
            _has_a_row(cells, [_BLANK] * len(cells))
            or (len(self._header) == len(cells) > 1 and _has_a_row(cells, named))
            or any(_has_a_row([x], [r"\S"]) for x in cells[self._most :])
            or self._may_be_a_footer([x[-1].as_py() for x in cells])
        ):
            return None, 0
        lengths = np.ones(len(table), int)
        if quoted and text.count(b"\n", 0, end) > len(table):
            lengths += sum(pc.count_substring(x, "\n").to_numpy() for x in cells)
        return numbered(first + lengths.cumsum() - lengths, cells), end

    def _watch(self, first: int, text: bytes, table: Any) -> None:
        """Say so if rows belie the guess about quotes."""
        if not self._trial.dialect.quoted:
            mark = re.escape(self._trial.dialect.delimiter.encode())
            if b'""' in text and (found := re.search(_QUOTED_CELL % (mark, mark), text)):
                line = first + text.count(b"\n", 0, found.end() - 1)
                message = f"line {line} looks quoted, but quotes are read as plain text"
                self.file.guess(message, "quoted", True)
        elif self._least > 1 and text.count(b"\n") > len(table) and (pattern := self._inner_row):
            for column in table.columns[1:]:
                if (row := pc.index(pc.match_substring_regex(column, pattern), True).as_py()) >= 0:
                    message = f"quotes in line {table[0][row]} hold what look like other rows"
                    self.file.guess(message, "quoted", False)

    @functools.cached_property
    def _inner_row(self) -> str | None:
        """A pattern for a line that has one of a column's few values in its place."""
        mark = self._mark
        for i, values in enumerate(self.sample[:100]):
            if 0 < len(own := set(values) - {""}) <= min(len(values) / 2, 100):
                choice = "|".join(rf"\Q{x}\E" for x in own if "\\" not in x)
                end = rf"({mark}|\n|$)" if i else mark
                return rf"\n([^\n{mark}]*{mark}){{{i}}}({choice}){end}"
        return r"\n.*\t" if self.delimiter == "\t" else None


def _has_a_row(columns: Sequence[Any], patterns: Any) -> bool:
    """Whether in some row each cell has its column's pattern."""
    rows = None
    for column, pattern in zip(columns, patterns, strict=True):
        found = pc.match_substring_regex(column if rows is None else column.take(rows), pattern)
        rows = np.flatnonzero(found) if rows is None else rows[np.asarray(found)]
        if not len(rows):
            return False
    return True


def _as_table(rows: list[Row]) -> Any:
    lines, cells = zip(*rows, strict=True)
    return numbered(lines, list(zip(*cells, strict=True)))
