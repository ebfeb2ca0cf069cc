"""Which format a file has, and opening it as a table."""

import contextlib
import io
import os
import re
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

from gpulin._validation import option
from gpulin.io._fields import Request, plain_name
from gpulin.io._formats import lines as by_line
from gpulin.io._formats.delimited import Delimited
from gpulin.io._formats.dialect import MAX_TITLE_ROWS, Trial, choose_dialect, names_in
from gpulin.io._formats.folder import folder_objects
from gpulin.io._formats.json import LINES_SUFFIXES, json_objects
from gpulin.io._formats.parquet import Parquet
from gpulin.io._formats.workbook import Workbook
from gpulin.io._table import ObjectTable, Table, open_file
from gpulin.io._text_file import JSON_ARRAY, MAX_LINE_LENGTH, NOT_TEXT, TextFile, split_lines

FORMATS = ("table", "jsonl", "json", "fasttext", "lines", "parquet", "xlsx", "vw", "arff")
# Bars also separate a table's columns, but not with a space on just one side.
_NAMESPACE = re.compile(r"(^|\s|'\S+)\|(\S+\s|.*\s\S+:[-+.\d]+(\s|$))")
_READERS: dict[str, Any] = {
    "table": Delimited,
    "lines": partial(by_line.Lines, format="lines"),
    "fasttext": partial(by_line.Lines, format="fasttext"),
    "vw": by_line.vowpal_wabbit,
    "arff": by_line.arff,
}


def open_source(source: Any, request: Request, *, live: bool = False) -> TextFile:
    """A file whose format can be judged. A folder is one with a name, and no content."""
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):
        file = TextFile(io.BytesIO(), None, MAX_LINE_LENGTH)
        file.name, file.binary_format = os.fspath(source), "folder"
        return file
    with contextlib.ExitStack() as opening:
        file = opening.enter_context(open_file(source, request, may_be_binary=True, live=live))
        while file.is_live and _says_too_little(file, request) and file.wait_for_more():
            pass
        if file.binary_format == "zip":
            file = _open_archive(file, request)
        opening.pop_all()
    return file


def open_table(file: TextFile, request: Request) -> Table:
    binary, given = file.binary_format, request.format
    if binary == "folder":
        return ObjectTable(file, request, binary, folder_objects(Path(file.name), request))
    if binary in ("npy", "npz", "safetensors"):
        raise file.error(None, "this file holds arrays, and not text or a table.")
    own = "xlsx" if binary == "xls" else binary
    if given in ("parquet", "xlsx") and given != own:
        raise file.error(None, f"the file is not {given}. See {option('format')}.")
    if request.sheet is not None and own != "xlsx":
        raise file.error(None, f"{option('sheet')} is for xlsx files.")
    if own == "xlsx":
        return Workbook(file, request, None if binary == "xls" else zipfile.ZipFile(file.binary))
    if own == "parquet":
        return Parquet(file, request)
    format = given if given and file.sample.strip() else _detect(file, request)
    if format in _READERS:
        return _READERS[format](file, request)
    return ObjectTable(file, request, format, json_objects(file, request, format))


def _open_archive(file: TextFile, request: Request) -> TextFile:
    """The same file with its true format, or else the only one in it."""
    if not zipfile.is_zipfile(file.binary):
        raise file.error(None, "this is not text, but the start of an archive that is cut short.")
    with file.named_errors():
        archive = zipfile.ZipFile(file.binary)
    names = [x for x in archive.namelist() if not x.endswith("/") and "__MACOSX/" not in x]
    if any(name.endswith(".pkl") for name in names):
        raise file.error(None, "this holds a pickle, which could run any code. Use safetensors.")
    is_workbook = "xl/workbook.xml" in names or "content.xml" in names
    if is_workbook or all(name.endswith(".npy") for name in names):
        file.binary_format = "xlsx" if is_workbook else "npz"
        return file
    if len(names) > 1:
        raise file.error(None, NOT_TEXT)
    file.check_unpacked(archive.getinfo(names[0]).file_size)
    with file.named_errors():
        member: Any = file.enter_context(archive.open(names[0]))
    member.name = f"{file.name}/{names[0]}"
    inner = open_file(member, request)
    inner.push(file)
    return inner


def _says_too_little(file: TextFile, request: Request) -> bool:
    """Whether a pipe has so far brought no row, but only blank lines or a header."""
    lines, given = list(filter(str.strip, file.sample.split("\n"))), request.format
    if given == "lines" or len(lines) > 1:
        return False
    if not lines:  # as a document, a blank line is due its answer
        return bool(request.describes_a_table or given or "zero_based" in request.record)
    marks = re.escape("\t,;|" + (request.delimiter or request.record.get("delimiter", "")))
    cells = [cell.strip('" ') for cell in re.split(f"[{marks}]", lines[0])]
    is_named = not {*map(plain_name, request.sought), "text"}.isdisjoint(map(plain_name, cells))
    is_usual = len(cells) > 1 and all(request.matches(cells))
    is_prose = not request.describes_a_table and given is None and ", " in lines[0]
    is_json = lines[0].lstrip().startswith("{")
    return bool(request.header or is_named or is_usual) and not is_prose and not is_json


def _detect(file: TextFile, request: Request) -> str:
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
    if re.match(r"(?:\s|%.*+)*+@relation\s(?s:.*)\n\s*@attribute\s", file.sample, re.IGNORECASE):
        return "arff"
    is_vowpal = all(_NAMESPACE.search(line[:999]) for line in lines)
    is_vowpal &= request.labelled and bool(by_line.VOWPAL_START.match(lines[0]))
    is_vowpal |= request.record.get("format") == "vw" and "|" in lines[0]
    if file.suffix == ".vw" or (is_vowpal and not request.delimiter):
        return "vw"
    if request.labelled or request.describes_a_table or file.suffix in (".csv", ".tsv", ".tab"):
        return "table"
    return _table_or_lines(file, request, lines)


def _table_or_lines(file: TextFile, request: Request, lines: list[str]) -> str:
    """For documents with no labels, any line of which might be one."""
    trial, record = choose_dialect(file, request), request.record
    regular = trial.width > 1 and trial.regularity == 1 and not trial.dialect.spaced
    is_its_name = lines[0].strip('"').lower() in ("text", str(record.get("text")).lower())
    delimiter = trial.dialect.delimiter
    # Prose has spaces and commas too. After a header, a later table would have one.
    is_as_before = delimiter == record.get("delimiter") and delimiter != " "
    is_as_before &= delimiter != "," or record.get("header") is False
    is_as_before &= all(len(cells) == trial.width for _, cells in trial.rows)
    if (is_its_name and len(lines) > 1) or (regular and delimiter == "\t"):
        return "table"
    is_named = any(request.columns("text", cells) for _, cells in trial.rows[:MAX_TITLE_ROWS])
    if trial.names_found >= 2 or (is_named and trial.width > 1):
        is_table, is_spaced = _judge_header(trial, request)
        if is_table and not is_spaced:
            return "table"
    elif regular and len(lines) > 1:
        is_table = trial.names_found > 0 or is_as_before
    else:
        return "lines"
    kind = "table" if is_table else "lines"
    file.guess(f"the format is taken to be {kind!r}", "format")
    return kind


def _judge_header(trial: Trial, request: Request) -> tuple[bool, bool]:
    """Whether most rows are as wide as the one that has the names, and if that reads as prose."""
    rows = [cells for _, cells in trial.rows]
    found = [names_in(cells, request) for cells in rows[:MAX_TITLE_ROWS]]
    titles = found.index(trial.names_found)
    header, *body = rows[titles:]
    width = max(i for i, cell in enumerate(header) if cell.strip()) + 1
    is_spaced = trial.dialect.spaced or all(cell.startswith(" ") for cell in header[1:] or [""])
    fitting = sum(len(cells) >= width for cells in body)
    if is_spaced and (not body or (titles and trial.names_found < 2)):
        return False, True
    return 2 * fitting > len(body) or not body, is_spaced
