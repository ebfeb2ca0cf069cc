"""Labelled text, in the formats that people keep it in."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from gpulin import _validation as rules
from gpulin.io._fields import MAX_COLUMNS, Batch, Record, Request, as_columns
from gpulin.io._folder import folder_files
from gpulin.io._formats import FORMATS, Content
from gpulin.io._labels import Labels
from gpulin.io._text_file import MAX_LINE_LENGTH, TextFile, batched

_TEXT = rules.Rule("a string", lambda value: isinstance(value, str) and value != "")
_COLUMN = _TEXT | rules.WHOLE
_COLUMNS = _COLUMN | rules.Rule(
    "a list of those", lambda x: isinstance(x, list | tuple) and all(map(_COLUMN.accepts, x))
)
DELIMITER = rules.Rule(
    "one character", lambda x: isinstance(x, str) and len(x) == 1 and x not in '"\r\n'
)


def read_documents(
    source: Any,
    *,
    text: str | int | list[str | int] | None = None,
    label: str | int | list[str | int] | None = None,
    label_separator: str | None = None,
    multilabel: bool | None = None,
    labelled: bool = True,
    format: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    quoted: bool | None = None,
    sheet: str | None = None,
    chunk_rows: int | None = None,
    max_line_length: int = MAX_LINE_LENGTH,
    max_columns: int = MAX_COLUMNS,
) -> Any:
    """Read documents and labels from CSV, TSV, JSON, Parquet, xlsx, fastText or class folders.

    Files may be compressed with gz, bz2, xz or zst. A guess comes with a warning, and what is
    ambiguous raises a `ValueError` that names the option to pass.

    Parameters
    ----------
    source : path or open file
        A file, plain or compressed, or a folder with a subfolder for each class.
    text, label : str, int or list, optional
        A column's name, in any case, or its position from 0. By default the usual names are sought.
        Several text columns are joined by line breaks. Several label columns each hold 0 or 1.
    label_separator : str, optional
        What separates several labels in a row. With it, every row's labels are a list.
    multilabel : bool, optional
        Whether every row's labels are a list. By default they are if the file's format has lists.
        True also splits strings such as "billing,login" and "['billing', 'login']".
    labelled : bool, default=True
        False ignores labels, which may then be absent, and gives None for them.
    format : "table", "jsonl", "json", "fasttext", "lines", "parquet" or "xlsx", optional
        By default, the content decides. "lines" is one unlabelled document to a line.
    encoding : str, optional
        By default that of a byte-order mark, or UTF-8, with other bytes read as Windows-1252.
    delimiter : str, optional
        The character between a table's columns.
    header, quoted : bool, optional
        Whether a table has a header, and whether `"` encloses its fields.
    sheet : str, optional
        The name of a workbook's sheet. By default, the first that holds a table.
    chunk_rows : int, optional
        Return an iterator over this many rows at a time.
    max_line_length : int, default=2**26
        A limit, in characters, past which a file is refused.
    max_columns : int, default=100_000
        A table with more columns is refused.

    Returns
    -------
    documents, labels
        A list of strings, and a list that has a string, or a list of them, for each row.
    """
    for name, value, rule in (
        ("text", text, _COLUMNS),
        ("label", label, _COLUMNS),
        ("multilabel", multilabel, rules.FLAG),
        ("sheet", sheet, _TEXT),
        ("label_separator", label_separator, _TEXT),
        ("format", format, rules.one_of(*FORMATS)),
        ("delimiter", delimiter, DELIMITER),
        ("header", header, rules.FLAG),
        ("quoted", quoted, rules.FLAG),
        ("chunk_rows", chunk_rows, rules.COUNT),
    ):
        rules.require(name, value, rules.NONE | rule)
    rules.require("max_columns", max_columns, rules.COUNT)
    columns = (as_columns(text), as_columns(label))
    request = Request(*columns, bool(labelled), delimiter, header, quoted, sheet)
    request = request._replace(max_columns=max_columns)
    # A caller's code depends on the type of the labels, so a guess must not change it.
    labels = Labels(label_separator, multilabel, may_split=False)
    with ExitStack() as opening:
        if isinstance(source, str | os.PathLike) and os.path.isdir(source):
            refuse_for_folder(source, request, format)
            name = str(source)
            records = folder_files(Path(source), labelled, encoding, max_line_length)
        else:
            file = TextFile(source, encoding, max_line_length, may_be_packed=True)
            opening.enter_context(file)
            name = file.name
            records = Content(file, request, format, described=request.describes_a_table).records()
        stack = opening.pop_all()

    def chunks() -> Any:
        with stack:
            for batch in document_batches(name, batched(None, records, chunk_rows), labelled):
                yield batch.X, labels.read(batch) if labelled else None

    return chunks() if chunk_rows else (list(chunks()) or [([], None)])[0]


def refuse_for_folder(folder: Any, request: Request, format: str | None) -> None:
    others = (format, request.quoted, request.sheet)
    if request.describes_a_table or request.label or any(x is not None for x in others):
        raise ValueError(f"{folder} is a folder, so options for columns and formats don't apply.")


def document_batches(name: str, chunks: Iterator[list[Record]], labelled: bool) -> Iterator[Batch]:
    empty = True
    for chunk in chunks:
        lines, texts, labels, ids = zip(*chunk, strict=True)
        yield Batch(name, lines, list(texts), labels, ids)
        empty = False
    if empty and labelled:
        raise ValueError(f"{name}: there are no rows.")
