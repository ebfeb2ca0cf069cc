"""Tables and labelled text, in the formats that people keep them in."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

from gpulin import _validation as rules
from gpulin.io._cells import RECORD, pa
from gpulin.io._fields import MAX_COLUMNS, MAX_ROWS, Request, as_columns
from gpulin.io._formats import FORMATS, open_source, open_table
from gpulin.io._labels import Labels
from gpulin.io._roles import batches, document_roles
from gpulin.io._table import Table
from gpulin.io._text_file import MAX_EXPANSION, MAX_LINE_LENGTH
from gpulin.io._values import Cells, choose_readings, typed_column

WORD = rules.Rule("a string that is not empty", lambda x: isinstance(x, str) and bool(x))
COLUMN = WORD | rules.WHOLE
COLUMNS = rules.Rule(
    "a column's name or number, or a list of them",
    lambda x: all(map(COLUMN.accepts, x if isinstance(x, list | tuple) else [x])),
)
RULES = {
    **dict.fromkeys(["text", "label"], COLUMNS),
    **dict.fromkeys(["label_separator", "encoding", "sheet"], WORD),
    **dict.fromkeys(["multilabel", "header", "quoted", "day_first"], rules.FLAG),
    "chunk_rows": rules.COUNT,
    "format": rules.one_of(*FORMATS),
    "decimal": rules.one_of(".", ","),
    "delimiter": rules.Rule(
        "one character", lambda x: isinstance(x, str) and len(x) == 1 and x not in '"\r\n'
    ),
    "like": rules.Rule("a table from read_table", lambda x: RECORD in _metadata(x)),
}


def read_table(
    source: Any,
    *,
    like: Any = None,
    format: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    quoted: bool | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    sheet: str | None = None,
    chunk_rows: int | None = None,
    max_rows: int = MAX_ROWS,
    max_line_length: int = MAX_LINE_LENGTH,
    max_columns: int = MAX_COLUMNS,
    max_expansion: int = MAX_EXPANSION,
) -> Any:
    """Read typed columns from CSV, TSV, JSON, Parquet, a spreadsheet, ARFF or Vowpal Wabbit.

    Files may be compressed with gz, bz2, xz or zst. A guess comes with a warning, and what is
    ambiguous raises a `ValueError` that names the option to pass. A typed cell keeps its type. A
    column of text becomes numbers or dates if all its values are, unless they are codes like 007.

    Parameters
    ----------
    source : path or open file
        The file to read.
    like : pyarrow.Table, optional
        An earlier result. Where this file leaves room for doubt, it is read as that one was.
    format : str, optional
        "table", "jsonl", "json", "parquet", "xlsx" (also xls and ods), "arff", "vw", "fasttext"
        or "lines". By default, the content decides.
    encoding : str, optional
        By default UTF-8 or, if the file is not that, what chardet finds.
    delimiter : str, optional
        The character between a table's columns.
    header, quoted : bool, optional
        Whether a table has a header, and whether `"` encloses its fields.
    decimal : "." or ",", optional
        The decimal mark in values like "1,234".
    day_first : bool, optional
        Whether "01/02/2024" is in February.
    sheet : str, optional
        The name of a workbook's sheet. By default, the first that holds a table.
    chunk_rows : int, optional
        Return an iterator over this many rows at a time. Each chunk's types are its own.
    max_rows : int, default=100_000_000
        A longer table is refused, unless it is read in chunks.
    max_line_length : int, default=2**26
        A file with a line of more bytes is refused.
    max_columns : int, default=100_000
        A table with more columns is refused.
    max_expansion : int, default=1000
        Past 256 MiB, a file that unpacks to more than this many times its size is refused.

    Returns
    -------
    pyarrow.Table
        Its schema's metadata holds what was guessed, as JSON under the key `gpulin`.

    Examples
    --------
    >>> import io
    >>> from gpulin.io import read_table
    >>> read_table(io.StringIO("pay;zip;label\\n1.200,5;01234;yes\\n")).to_pylist()
    [{'pay': 1200.5, 'zip': '01234', 'label': 'yes'}]
    """
    request = _request(locals())
    record = json.loads(_metadata(like).get(RECORD, "{}"))
    given = {"number": decimal and decimal == ",", "date": day_first}

    def chunks(table: Table) -> Iterator[Any]:
        readings, is_empty = record.get("readings", {}), True
        for found in table.tables(range(len(table.names)), chunk_rows):
            columns = list(map(Cells, table.names, found.columns[1:]))
            arrays = {x.name: x.array for x in columns}
            stored = zip(table.names, found.columns[1:], strict=True)
            arrays |= {name: x for name, x in stored if pa.types.is_boolean(x.type)}
            for kind, choice in given.items():
                own = [x for x in columns if not x.typed and x.spelling(kind).readable == 1]
                own = [x for x in own if arrays[x.name] is x.array]
                chosen = choose_readings(kind, own, choice, [readings.get(x.name) for x in own])  # type: ignore[arg-type]
                readings = readings | {x.name: y for x, y in zip(own, chosen, strict=True)}
                arrays |= {x.name: typed_column(x, kind, bool(readings[x.name])) for x in own}
            settled = table.settled | {"columns": table.names, "readings": readings}
            yield pa.table(arrays, metadata={RECORD: json.dumps(settled)})
            is_empty = False
        if is_empty:
            raise table.file.error(None, "there are no rows.")

    found = _opened(source, request._replace(record=record), chunks)
    return found if chunk_rows else list(found).pop()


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
    max_expansion: int = MAX_EXPANSION,
) -> Any:
    """Read documents and labels from any file that `read_table` takes, or from class folders.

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
    format, encoding, delimiter, header, quoted, sheet, chunk_rows : optional
        As for `read_table`. The format "lines" is one unlabelled document to a line.
    max_line_length : int, default=2**26
        A file with a line of more bytes is refused.
    max_columns : int, default=100_000
        A table with more columns is refused.
    max_expansion : int, default=1000
        As for `read_table`.

    Returns
    -------
    documents, labels
        A list of strings, and a list that has a string, or a list of them, for each row.
    """
    request = _request(locals())
    # A caller's code depends on the type of the labels, so a guess must not change it.
    labels = Labels(label_separator, multilabel, may_split=False)

    def chunks(table: Table) -> Iterator[Any]:
        for batch in batches(table, document_roles(table), chunk_rows):
            yield batch.X, batch.labels and labels.read(batch.labels)

    found = _opened(source, request, chunks)
    return found if chunk_rows else (list(found) or [([], None)])[0]


def _request(arguments: dict[str, Any]) -> Request:
    for name, value in arguments.items():
        if name in RULES or name.startswith("max_"):
            rules.require(name, value, rules.NONE | RULES[name] if name in RULES else rules.COUNT)
    given: Any = arguments | {x: as_columns(arguments.get(x)) for x in ("text", "label")}
    return Request(**{name: given[name] for name in Request._fields if name in given})


def _metadata(table: Any) -> dict[bytes, bytes]:
    return getattr(getattr(table, "schema", None), "metadata", None) or {}


def _opened(source: Any, request: Request, read: Callable[[Table], Iterator[Any]]) -> Iterator[Any]:
    """A file that cannot be opened fails at once, and not at the first chunk."""
    with ExitStack() as opening:
        table = open_table(opening.enter_context(open_source(source, request)), request)
        stack = opening.pop_all()

    def chunks() -> Iterator[Any]:
        with stack:
            yield from read(table)

    return chunks()
