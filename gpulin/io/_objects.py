"""Rows with named fields: JSON Lines, and JSON arrays of objects."""

import json
import re
from collections.abc import Iterator
from typing import Any

from gpulin._validation import option
from gpulin.io._cells import cell_text
from gpulin.io._fields import Record, Request, find_fields, listing, one_or_list
from gpulin.io._labels import marked_labels
from gpulin.io._text_file import TextFile

MAX_DEPTH = 100
_TOO_DEEP = f"values are nested deeper than the limit of {MAX_DEPTH}."
_GAP = re.compile(r"[\s,]*")
_NESTED = frozenset([dict, list])

Objects = Iterator[tuple[int, dict[str, Any]]]
"""Each with the number of its first line."""


def json_lines(file: TextFile) -> Objects:
    for number, line in enumerate(file.lines(), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except RecursionError:
            raise file.error(number, _TOO_DEEP) from None
        except ValueError as error:
            record = getattr(error, "msg", "a number is too long")
        if not isinstance(record, dict):
            cause = f" ({record:.60})" if isinstance(record, str) else ""
            cause = ", and not an array" if line.lstrip().startswith("[") else cause
            raise file.error(
                number,
                f"JSON Lines needs one whole object on each line{cause}. For one array of objects, "
                f"see {option('format')}.",
            )
        yield number, _flattened(file, number, record)


def json_array(file: TextFile) -> Objects:
    """One item at a time, so that the array need not fit in memory."""
    blocks, decode = (block for _, block in file.blocks()), json.JSONDecoder().raw_decode
    text, line = next(blocks, "[]"), 1
    if not text.lstrip().startswith("["):
        raise file.error(None, f"JSON needs an array of objects. See {option('format')}.")
    counted, position = 0, text.index("[") + 1
    while True:
        position = gap.end() if (gap := _GAP.match(text, position)) else position
        line, counted = line + text.count("\n", counted, position), position
        if text.startswith("]", position):
            break
        try:
            record, position = decode(text, position)
        except RecursionError:
            raise file.error(line, _TOO_DEEP) from None
        except ValueError as error:  # the item may go on in the next block
            text, counted, position = text[position:], 0, 0
            if len(text) > file.max_line_length or not (more := next(blocks, "")):
                cause = getattr(error, "msg", "a number is too long")
                raise file.error(line, f"the JSON is cut short or malformed ({cause}).") from None
            text += more
            continue
        if not isinstance(record, dict):
            raise file.error(line, "each item of a JSON array must be an object.")
        yield line, _flattened(file, line, record)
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


def object_records(file: TextFile, objects: Objects, request: Request) -> Iterator[Record]:
    keys: dict[str, Any] = {"text": request.text}
    if request.labelled or request.id is not None:
        keys |= {"label": request.label} if request.labelled else {"id": [request.id]}
    for line, record in objects:
        for role, own in keys.items():
            if role not in file.columns or any(key not in record for key in own):
                keys[role] = _find_keys(file, line, role, own, list(record))
                file.columns[role] = one_or_list(keys[role])
        texts = [record[key] for key in keys["text"]]
        for text in texts:
            if not isinstance(text, str | None):
                raise file.error(line, f"the text must be a string, not {_shown(text)}.")
        if texts.count(None) == len(texts):
            file.note("empty", f"rows with no text are kept, the first in line {line}.")
        if request.labelled:
            other = object_label(file, line, keys["label"], [record[x] for x in keys["label"]])
        else:
            other = cell_text(record[keys["id"][0]]) if "id" in keys else None
        yield Record(line, "\n".join([text or "" for text in texts]), other)


def _find_keys(file: TextFile, line: int, role: str, given: Any, names: list[str]) -> list[str]:
    if not (positions := find_fields(file, line, role, given, names)):
        message = f"none of {listing(names)} is known as the {role}. Pass {option(role)}."
        raise file.error(line, message)
    return [names[position] for position in positions]


def object_label(file: TextFile, line: int, names: list[str], values: Any) -> Any:
    """A string or a list of them, from one field or from a 0/1 field for each label."""
    if len(names) > 1:
        return marked_labels(file, line, names, list(map(cell_text, values)))
    items = values[0] if isinstance(values[0], list) else values
    for item in items:
        if not isinstance(item, str | int | float) or item != item:
            raise file.error(line, f"a label must be a string or a number, not {_shown(item)}.")
    return list(map(cell_text, items)) if items is values[0] else cell_text(values[0])


def _shown(value: Any) -> str:
    return json.dumps(value, default=str)[:40]
