"""Rows of cells, from delimited text or from a workbook."""

import itertools
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any, NamedTuple

from gpulin._validation import option
from gpulin.io._cells import cell_text
from gpulin.io._dialect import DELIMITERS, SAMPLE_LINES, Row, Trial, choose_dialect
from gpulin.io._fields import Request, check_width, listing, match_names
from gpulin.io._text_file import MAX_PACKED_BYTES, NOT_TEXT, TextFile, split_lines

_ROWS_THAT_SIZE_A_SHEET = 100


class Grid(NamedTuple):
    sample: list[Row]
    """The first rows that are not blank."""
    width: int
    rows: Iterator[Row]
    trial: Trial | None = None
    """How delimited text is read."""


def delimited_grid(file: TextFile, request: Request) -> Grid:
    first = file.sample.partition("\n")[0]
    if '"' not in first:  # before so many cells are made
        check_width(file, 1 + max(map(first.count, request.delimiter or DELIMITERS)), request)
    trial = choose_dialect(file, request)
    if trial.width <= 1 and not request.delimiter and (request.labelled or request.expected):
        trial = _by_spaces(file, request) or trial
    if trial.share_read < 1:  # raises, before the few rows read can mislead
        list(trial.dialect.rows(file, split_lines(file.sample)))
    check_width(file, trial.width, request)
    return Grid(trial.rows, trial.width, trial.dialect.rows(file, file.lines()), trial)


def _by_spaces(file: TextFile, request: Request) -> Trial | None:
    """Lines of words are a table only if all have as many, and some are numbers."""
    trial = choose_dialect(file, request._replace(delimiter=" "))
    is_regular = trial.width > 2 and trial.regularity == 1
    return trial if is_regular and any(x[-1:].isdigit() for x in trial.rows[-1][1]) else None


def workbook_grid(file: TextFile, request: Request) -> Grid:
    rows = _sheet_rows(file, _choose_sheet(file, _open_workbook(file), request.sheet))
    first: list[Row] = []
    sample: list[Row] = []
    for row in rows:
        first.append(row)
        if row[1]:
            sample.append(row)
        if len(sample) == SAMPLE_LINES:
            break
    width = max((len(cells) for _, cells in sample), default=0)
    check_width(file, width, request)

    def padded(row: Row) -> Row:
        return row[0], row[1] + [""] * (width - len(row[1])) if row[1] else []

    return Grid(list(map(padded, sample)), width, map(padded, itertools.chain(first, rows)))


def _open_workbook(file: TextFile) -> Any:
    import openpyxl

    if not zipfile.is_zipfile(file.packed):
        raise file.error(None, "this is not text, but the start of an archive that is cut short.")
    with file.named_errors(Exception):
        members = zipfile.ZipFile(file.packed).infolist()
    if not any(member.filename == "xl/workbook.xml" for member in members):
        raise file.error(None, NOT_TEXT)
    if sum(member.file_size for member in members) > MAX_PACKED_BYTES:
        limit = f"{MAX_PACKED_BYTES / 2**30:g} GiB"
        raise file.error(None, f"unpacked, it is above the limit of {limit}. Save it as CSV.")
    # Its warnings are of styles and the like, which it leaves out.
    with file.named_errors(Exception), warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(file.packed, read_only=True, data_only=True, keep_links=False)
    file.callback(book.close)
    return book


def _choose_sheet(file: TextFile, book: Any, name: str | None) -> Any:
    """The one named, or else the first that is not much smaller than another, as notes are."""
    if name is not None:
        titles = [sheet.title for sheet in book.worksheets]
        if (position := match_names([name], titles)[0]) is None:
            raise file.error(None, f"there is no sheet {name!r} among {listing(titles)}.")
        return book.worksheets[position]
    sheets = [x for x in book.worksheets if x.sheet_state == "visible"] or book.worksheets
    if not sheets:
        raise file.error(None, "there are no rows.")
    tops = (itertools.islice(_sheet_rows(file, x), _ROWS_THAT_SIZE_A_SHEET) for x in sheets)
    sizes = [sum(len(cells) for _, cells in top) for top in tops]
    chosen = next(x for x, size in zip(sheets, sizes, strict=True) if 2 * size >= max(sizes))
    if sum(map(bool, sizes)) > 1:
        message = f"only the sheet {chosen.title!r} is read"
        file.note("sheet", f"{message}. For another, pass {option('sheet')}.")
    return chosen


def _sheet_rows(file: TextFile, sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs write a wrong size
    with file.named_errors(Exception):
        for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
            cells = list(map(cell_text, values))
            while cells and not cells[-1].strip():
                cells.pop()
            yield number, cells
