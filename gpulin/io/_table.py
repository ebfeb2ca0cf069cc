"""The documents of a CSV or TSV file, or of a workbook."""

from collections.abc import Iterator
from typing import Any

from gpulin._validation import option
from gpulin.io._dialect import Trial, is_well_quoted
from gpulin.io._fields import Record, Request, plain_name
from gpulin.io._grid import Grid
from gpulin.io._labels import marked_labels
from gpulin.io._layout import Layout, find_layout
from gpulin.io._text_file import TextFile


def grid_records(file: TextFile, grid: Grid, request: Request) -> Iterator[Record]:
    if not grid.sample:
        return
    layout, trial = find_layout(file, grid, request), grid.trial
    delimiter = trial.dialect.delimiter if trial else " "
    text_is_last, blank = layout.width - 1 in layout.text, None
    header = layout.header and list(map(plain_name, layout.header))
    watch = _QuoteWatch(file, trial, layout) if trial and request.quoted is None else None
    names = [layout.header[i].strip() if layout.header else f"column {i + 1}" for i in layout.label]
    for line, cells in grid.rows:
        if line < layout.first_line:
            continue
        # A row of one empty cell is written as "", to tell it from a blank line.
        if not any(map(str.strip, cells)) and (cells != [""] or layout.width > 1):
            blank = blank or line
            continue
        if blank:
            file.note("blank", f"empty rows are skipped, the first in line {blank}.")
        if header and len(cells) == len(header) and _is_repeat(cells, header, layout.text[0]):
            file.note("header", f"line {line} repeats the header, and is skipped.")
            continue
        while len(cells) > layout.width and not cells[-1].strip():
            cells.pop()
        if len(cells) < layout.width or (trial and len(cells) > layout.width and not text_is_last):
            raise wrong_width(file, line, len(cells), layout.width, delimiter)
        if watch:
            watch.check(line, cells)
        if len(cells) > layout.width and text_is_last:
            cells[layout.width - 1] = delimiter.join(cells[layout.width - 1 :])
            message = f"text that spills into unnamed columns is rejoined with {delimiter!r}"
            file.note("spill", f"{message}, the first in line {line}.")
        text = "\n".join([cells[i] for i in layout.text])
        if not text.strip():
            file.note("empty", f"rows with no text are kept, the first in line {line}.")
        if len(names) > 1:
            label: Any = marked_labels(file, line, names, [cells[i] for i in layout.label])
        else:
            label = cells[layout.label[0]] if names else None
        yield Record(line, text, label, None if layout.id is None else cells[layout.id])


def wrong_width(file: TextFile, line: int, found: int, width: int, delimiter: str) -> ValueError:
    return file.error(
        line,
        f"the row has {found} of {width} columns. Quote text that holds {delimiter!r} or a line "
        f"break, or see {option('delimiter')}, {option('quoted')} and {option('format')}.",
    )


def _is_repeat(cells: list[str], header: list[str], text: int) -> bool:
    return len(cells[text]) < 200 and list(map(plain_name, cells)) == header


class _QuoteWatch:
    """Says so if rows belie the guess about quotes."""

    def __init__(self, file: TextFile, trial: Trial, layout: Layout) -> None:
        self._file, self._dialect, self._layout = file, trial.dialect, layout
        column = self._column = layout.label[0] if layout.label else None
        rows = [] if column is None else [cells[column : column + 1] for _, cells in trial.rows]
        self._labels = {cell.strip() for cells in rows for cell in cells}
        if trial.doubtful:
            message = "quotes are read as plain text"
            file.note("quotes", f"{message}. If not, pass {option('quoted', True)}.")

    def check(self, line: int, cells: list[str]) -> None:
        text = cells[self._layout.text[0]]
        if not self._dialect.quoted:
            if text.startswith('"') and '""' in text[1:-1] and is_well_quoted(text):
                message = f"line {line} looks quoted, but quotes are read as plain text"
                self._file.note("quotes", f"{message}. If it is, pass {option('quoted', True)}.")
        elif "\n" in text and any(map(self._looks_like_a_row, text.split("\n")[1:])):
            message = f"the quoted text in line {line} holds what look like other rows"
            self._file.note("quotes", f"{message}. If they are, pass {option('quoted', False)}.")

    def _looks_like_a_row(self, line: str) -> bool:
        cells, column = line.split(self._dialect.delimiter), self._column
        if len(cells) < max(self._layout.width, 2):
            return False
        return self._dialect.delimiter == "\t" if column is None else cells[column] in self._labels
