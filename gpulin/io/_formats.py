"""Which format a file has, and the records of those with one to a line."""

import json
import re
from collections.abc import Iterator
from typing import Any

from gpulin._validation import option
from gpulin.io._dialect import choose_dialect
from gpulin.io._fields import Record, Request, find_field, listing
from gpulin.io._text_file import TextFile, split_lines

# `re` searches many times faster for a pattern that starts with plain text.
_FASTTEXT_LABEL = re.compile(r"__label__(?<!\S__label__)(\S+)\s*")


def detect_format(file: TextFile, request: Request) -> str:
    lines = [line.strip() for line in split_lines(file.sample)[:50] if line.strip()]
    if not lines:
        return "lines"
    if file.suffix in (".jsonl", ".ndjson", ".json") or re.match(r'\{\s*"', lines[0]):
        return "jsonl"
    if re.match(r"__label__[^\s,;]+(\s|$)|\S.*\s__label__\S+$", lines[0]):
        return "fasttext"
    described = any(x is not None for x in (request.text, request.delimiter, request.header))
    if request.labelled or described or file.suffix in (".csv", ".tsv", ".tab"):
        return "table"
    trial = choose_dialect(file, request)
    regular = trial.width > 1 and trial.regularity == 1 and not trial.dialect.spaced
    if lines[0].lower() == "text" and len(lines) > 1:
        return "table"
    if trial.names_found == 2 or (regular and trial.dialect.delimiter == "\t"):
        return "table"
    if regular and len(lines) > 1:
        kind = "table" if trial.names_found else "lines"
        file.note("format", f"the format is taken to be {kind!r}. If not, pass {option('format')}.")
        return kind
    return "lines"


def plain_lines(file: TextFile, request: Request) -> Iterator[Record]:
    """A blank line is a document too, so that results line up with the input."""
    if request.labelled and file.sample.strip():
        raise file.error(None, "plain lines have no labels.")
    if not request.labelled:
        yield from (Record(number, line, None) for number, line in enumerate(file.lines(), 1))


def fasttext_lines(file: TextFile, request: Request) -> Iterator[Record]:
    for number, line in enumerate(file.lines(), 1):
        if line.strip() or not request.labelled:
            parts = _FASTTEXT_LABEL.split(line)
            yield Record(number, "".join(parts[::2]).strip(), tuple(parts[1::2]))


def json_lines(file: TextFile, request: Request) -> Iterator[Record]:
    keys: dict[str, str] = {}
    for number, line in enumerate(file.lines(), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            record = getattr(error, "msg", "it is too large or too deep")
        if not isinstance(record, dict):
            cause = f" ({record:.60})" if isinstance(record, str) else ""
            cause = ", and not an array" if line.lstrip().startswith("[") else cause
            raise file.error(number, f"JSON Lines needs one whole object on each line{cause}.")
        for role in ("text", "label")[: 1 + request.labelled]:
            if keys.get(role) not in record:
                names = list(record)
                position = find_field(
                    file, number, role, keys.get(role, getattr(request, role)), names
                )
                if position is None:
                    message = (
                        f"none of {listing(names)} is known as the {role}. Pass {option(role)}."
                    )
                    raise file.error(number, message)
                keys[role] = file.columns[role] = names[position]
        text = record[keys["text"]]
        if text is None:
            file.note("empty", f"rows with no text are kept, the first in line {number}.")
            text = ""
        if not isinstance(text, str):
            raise file.error(number, f"the text must be a string, not {json.dumps(text):.40}.")
        label = _json_label(file, number, record[keys["label"]]) if request.labelled else None
        yield Record(number, text, label)


def _json_label(file: TextFile, number: int, value: Any, *, nested: bool = False) -> Any:
    if isinstance(value, list) and not nested:
        return [_json_label(file, number, item, nested=True) for item in value]
    if not isinstance(value, str | int | float) or value != value:
        raise file.error(
            number, f"a label must be a string or a number, not {json.dumps(value):.40}."
        )
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if isinstance(value, str) else json.dumps(value)
