"""The text and the labels of rows with named fields, as JSON and Parquet have."""

import json
from collections.abc import Iterator
from typing import Any

from gpulin._validation import option
from gpulin.io._cells import cell_text
from gpulin.io._fields import Record, Request, find_fields, listing, one_or_list
from gpulin.io._labels import marked_labels
from gpulin.io._text_file import TextFile

Objects = Iterator[tuple[int, dict[str, Any]]]
"""Each with the number of its first line."""


def object_records(file: TextFile, objects: Objects, request: Request) -> Iterator[Record]:
    keys: dict[str, Any] = {"text": request.text}
    keys |= {"label": request.label} if request.labelled else {}
    keys |= {} if request.id is None else {request.id_role: [request.id]}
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
        label = own_id = None
        if request.labelled:
            label = object_label(file, line, keys["label"], [record[x] for x in keys["label"]])
        if request.id is not None:
            own_id = cell_text(record[keys[request.id_role][0]])
        yield Record(line, "\n".join([text or "" for text in texts]), label, own_id)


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
