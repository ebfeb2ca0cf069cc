"""Which format a file has, and the records of those with a document to a line."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any

from gpulin._validation import option
from gpulin.io._dialect import MAX_TITLE_ROWS, SAMPLE_LINES, Trial, choose_dialect
from gpulin.io._fields import Record, Request
from gpulin.io._grid import Grid, delimited_grid, workbook_grid
from gpulin.io._json import LINES_SUFFIXES, json_objects
from gpulin.io._objects import Objects, object_records
from gpulin.io._parquet import Parquet
from gpulin.io._table import grid_records
from gpulin.io._text_file import JSON_ARRAY, TextFile, split_lines

FORMATS = ("table", "jsonl", "json", "fasttext", "lines", "parquet", "xlsx")
# `re` searches many times faster for a pattern that starts with plain text.
_FASTTEXT_LABEL = re.compile(r"__label__(?<!\S__label__)(\S+)\s*")
_JOINED_LABELS = re.compile(r"[,;]__label__")


class Content:
    """A file in its format. Its first rows may be looked at before all are read, once."""

    def __init__(
        self, file: TextFile, request: Request, format: str | None, *, described: bool
    ) -> None:
        """`described` says that the caller has spoken of columns, and so expects a table."""
        if format in ("parquet", "xlsx") and format != file.packed_format:
            raise file.error(None, f"the file is not {format}. See {option('format')}.")
        self.file, self.request = file, request
        self.format = file.packed_format or format or _detect_format(file, request, described)
        if request.sheet is not None and self.format != "xlsx":
            raise file.error(None, f"{option('sheet')} is for xlsx files.")
        self.has_columns = self.format not in ("fasttext", "lines")
        self.is_grid = self.format in ("table", "xlsx")

    @functools.cached_property
    def grid(self) -> Grid:
        return (workbook_grid if self.format == "xlsx" else delimited_grid)(self.file, self.request)

    @functools.cached_property
    def parquet(self) -> Parquet:
        return Parquet(self.file)

    @functools.cached_property
    def objects(self) -> tuple[list[dict[str, Any]], Objects]:
        """The first ones, and all."""
        if self.format == "parquet":
            objects = self.parquet.objects()
        else:
            objects = json_objects(self.file, self.request, self.format)
        first, last_line = [], self.file.sample.rstrip().count("\n") + 1
        for line, record in itertools.islice(objects, SAMPLE_LINES):
            first.append((line, record))
            # The sample's lines bound the memory that this takes. A pipe may have no more yet.
            if self.format == "jsonl" and line >= last_line:
                break
        return [record for _, record in first], itertools.chain(first, objects)

    def records(self) -> Iterator[Record]:
        if self.is_grid:
            yield from grid_records(self.file, self.grid, self.request)
        elif self.has_columns:
            yield from object_records(self.file, self.objects[1], self.request)
        elif self.request.id is not None:
            name = option(self.request.id_role)
            raise self.file.error(None, f"lines have no columns, so {name} does not apply.")
        else:
            read = _plain_lines if self.format == "lines" else _fasttext_lines
            yield from read(self.file, self.request)


def _detect_format(file: TextFile, request: Request, described: bool) -> str:
    if re.match(r"\s*\[" if file.suffix == ".json" else JSON_ARRAY, file.sample):
        return "json"
    lines = [line.strip() for line in split_lines(file.sample)[:50] if line.strip()]
    if not lines:
        return "lines"
    is_indented = re.match(r'\s*\{\s*"', file.sample) and lines[0].endswith(("{", "[", ","))
    if is_indented and file.suffix not in LINES_SUFFIXES:
        return "json"
    if file.suffix in (*LINES_SUFFIXES, ".json") or re.match(r'\{\s*"', lines[0]):
        return "jsonl"
    if re.match(r"__label__[^\s,;]+(\s|$)|\S.*\s__label__\S+$", lines[0]):
        return "fasttext"
    # With one label to a line, a comma after it would be a table's.
    several = (re.match(r"__label__[^\s,;]+[,;]\s*__label__", line) for line in lines)
    if lines[0].startswith("__label__") and any(several):
        return "fasttext"
    if request.labelled or described or file.suffix in (".csv", ".tsv", ".tab"):
        return "table"
    return _table_or_lines(file, request, lines)


def _table_or_lines(file: TextFile, request: Request, lines: list[str]) -> str:
    trial = choose_dialect(file, request)
    regular = trial.width > 1 and trial.regularity == 1 and not trial.dialect.spaced
    is_its_name = request.matches([lines[0]])[0] if request.text else lines[0].lower() == "text"
    if (is_its_name and len(lines) > 1) or (regular and trial.dialect.delimiter == "\t"):
        return "table"
    if trial.names_found == 2 or (trial.names_found and request.text):
        is_table, is_spaced = _judge_header(trial, request)
        if is_table and not is_spaced:
            return "table"
    elif regular and len(lines) > 1:
        is_table = trial.names_found > 0
    else:
        return "lines"
    kind = "table" if is_table else "lines"
    file.note("format", f"the format is taken to be {kind!r}. If not, pass {option('format')}.")
    return kind


def _judge_header(trial: Trial, request: Request) -> tuple[bool, bool]:
    """Whether most rows are as wide as the one that has the names, and if that reads as prose."""
    rows = [cells for _, cells in trial.rows]
    found = [sum(map(bool, request.matches(cells))) for cells in rows[:MAX_TITLE_ROWS]]
    header, *body = rows[(titles := found.index(trial.names_found)) :]
    width = max(i for i, cell in enumerate(header) if cell.strip()) + 1
    is_spaced = trial.dialect.spaced or all(cell.startswith(" ") for cell in header[1:] or [""])
    fitting = sum(len(cells) >= width for cells in body)
    if is_spaced and (not body or (titles and trial.names_found < 2)):
        return False, True
    return 2 * fitting > len(body) or not body, is_spaced


def _plain_lines(file: TextFile, request: Request) -> Iterator[Record]:
    """A blank line is a document too, so that results line up with the input."""
    if request.labelled and file.sample.strip():
        raise file.error(None, "plain lines have no labels.")
    if not request.labelled:
        yield from (Record(number, line, None) for number, line in enumerate(file.lines(), 1))


def _fasttext_lines(file: TextFile, request: Request) -> Iterator[Record]:
    for number, line in enumerate(file.lines(), 1):
        if line.strip() or not request.labelled:
            parts = _FASTTEXT_LABEL.split(line)
            labels = [x for part in parts[1::2] for x in _JOINED_LABELS.split(part)]
            if (bare := [label.rstrip(",;") or label for label in labels]) != labels:
                file.note("commas", f"commas after labels are dropped, the first in line {number}.")
            yield Record(number, "".join(parts[::2]).strip(), tuple(bare))
