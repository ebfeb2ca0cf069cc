"""The rows of a JSON file: its objects, or those that its one object holds."""

import functools
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from gpulin._validation import option
from gpulin.io._fields import Request, match_names
from gpulin.io._table import SAMPLE_ROWS, Objects, parsed_lines
from gpulin.io._text_file import BLOCK_BYTES, TextFile

MAX_DEPTH = 100
LINES_SUFFIXES = (".jsonl", ".ndjson")
_TOO_DEEP = f"values are nested deeper than the limit of {MAX_DEPTH}."
_GAP = re.compile(r"[\s,]*")
_NESTED = frozenset([dict, list])

Row = dict[str, Any]


def json_objects(file: TextFile, request: Request, format: str) -> Objects:
    as_lines = parsed_lines(file, functools.partial(_object, file))
    blocks = as_lines if format == "jsonl" else _grouped(_items(file))
    first = next(blocks, [])
    may_hold_rows = file.sample.lstrip().startswith("{") and file.suffix not in LINES_SUFFIXES
    if len(first) == 1 and may_hold_rows:
        line, whole = first[0]
        if (rows := _inner_rows(file, request, whole, _flattened(file, line, whole))) is not None:
            first, blocks = [], itertools.chain(_grouped((line, x) for x in rows), blocks)
    for block in filter(None, itertools.chain([first], blocks)):
        yield [(line, _flattened(file, line, record)) for line, record in block]


def _grouped(objects: Iterator[tuple[int, Row]]) -> Objects:
    return iter(lambda: list(itertools.islice(objects, SAMPLE_ROWS)), [])


def _object(file: TextFile, number: int, line: str) -> Row:
    try:
        record = json.loads(line)
    except RecursionError:
        raise file.error(number, _TOO_DEEP) from None
    except ValueError as error:
        record = getattr(error, "msg", "a number is too long")
    if not isinstance(record, dict):
        cause = f" ({record:.60})" if isinstance(record, str) else ""
        cause = ", and not an array" if line.lstrip().startswith("[") else cause
        message = f"JSON Lines needs one whole object on each line{cause}"
        raise file.error(number, f"{message}. For one array of objects, see {option('format')}.")
    return record


def _items(file: TextFile) -> Iterator[tuple[int, Row]]:
    """An array's objects, or objects that follow each other. Only one need fit in memory."""
    blocks, decode = (block for _, block in file.blocks()), json.JSONDecoder().raw_decode
    text, line = next(blocks, "[]"), 1
    if not text.lstrip().startswith(("[", "{")):
        raise file.error(None, f"JSON needs an array of objects. See {option('format')}.")
    is_array = text.lstrip().startswith("[")
    counted, position = 0, text.index("[") + 1 if is_array else 0
    while True:
        position = gap.end() if (gap := _GAP.match(text, position)) else position
        line, counted = line + text.count("\n", counted, position), position
        if is_array and text.startswith("]", position):
            break
        try:
            record, position = decode(text, position)
        except RecursionError:
            raise file.error(line, _TOO_DEEP) from None
        except ValueError as error:  # the item may go on in the next block
            text, counted, position = text[position:], 0, 0
            if len(text) > file.max_line_length:
                message = f"a JSON object is malformed, or over {file.max_line_length:,} long"
                raise file.past_limit(line, message, "max_line_length") from None
            # Doubling keeps the time linear.
            if not (more := "".join(itertools.islice(blocks, len(text) // BLOCK_BYTES + 1))):
                if not is_array and not text:
                    return
                cause = getattr(error, "msg", "a number is too long")
                raise file.error(line, f"the JSON is cut short or malformed ({cause}).") from None
            text += more
            continue
        if not isinstance(record, dict):
            raise file.error(line, "each item of a JSON array must be an object.")
        yield line, record
    if text[position + 1 :].strip() or any(map(str.strip, blocks)):
        raise file.error(line, "more follows the end of the JSON array.")


def _flattened(file: TextFile, line: int, record: dict[str, Any]) -> dict[str, Any]:
    """The fields of an inner object become the row's own, as `outer.inner`."""
    if _NESTED.isdisjoint(map(type, record.values())):
        return record
    level: list[Any] = [record]
    for _ in range(MAX_DEPTH):
        inner = (x for y in level for x in (y.values() if type(y) is dict else y))
        if not (level := [x for x in inner if type(x) in _NESTED]):
            return dict(_fields(record, ""))
    raise file.error(line, _TOO_DEEP)


def _fields(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if type(value) is dict:
            yield from _fields(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _inner_rows(file: TextFile, request: Request, whole: Row, fields: Row) -> Iterable[Row] | None:
    """None if the file's one object is itself a row."""
    arrays = [key for key, x in fields.items() if type(x) is list and _all_are(dict, x)]
    name = max(arrays, key=lambda key: len(fields[key]), default=None)
    # In pandas' "table" layout, the columns' descriptions may outnumber the rows.
    name = "data" if "data" in arrays else name
    rows = iter(_from_columns(whole) if name is None else fields[name])
    if (first := next(rows, None)) is None:
        return None
    scalars = (key for key, value in fields.items() if type(value) is not list)
    own = list(itertools.islice(scalars, request.max_columns))
    inner = list(_flattened(file, 1, first))
    if request.expected:
        absent = [match_names(request.expected, names).count(None) for names in (own, inner)]
        is_a_row = absent[0] <= absent[1]
    else:
        has_the_text = any(position < len(own) for position in request.matches(own + inner)[0])
        is_a_row = has_the_text or all(request.matches(own))
    if is_a_row:
        return None
    if len(set(arrays) - {"schema.fields"}) > 1:
        file.note("rows", f"of the arrays of objects, only {name!r} is read.")
    return itertools.chain([first], rows)


def _from_columns(whole: Row) -> Iterable[Row]:
    """The rows of a dict of columns, or of pandas' layouts "split", "columns" and "index"."""
    names: Any = whole.get("columns")
    values: Any = whole.get("data")
    if not (_all_are(list, [names, values]) and _all_are(list, values)):
        names, values = list(whole), list(whole.values())
        if _all_are(dict, values) and all(x.keys() == values[0].keys() for x in values):
            keys = list(values[0])
            # Rows are numbered or, failing that, more than the columns.
            outer, inner = ((all(map(str.isdecimal, x)), len(x)) for x in (names, keys))
            if outer > inner:
                return values
            values = [[column[key] for key in keys] for column in values]
        if not _all_are(list, values) or len(set(map(len, values))) > 1:
            return ()
        values = zip(*values, strict=True)
    elif any(len(row) != len(names) for row in values):
        return ()
    return (dict(zip(map(str, names), row, strict=True)) for row in values)


def _all_are(kind: type, values: Any) -> bool:
    return set(map(type, values)) == {kind}
