"""The records of each format of documents."""

import json
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gpulin.io._dialect import choose_dialect
from gpulin.io._fields import Record, Request, find_field, listing, plain_name
from gpulin.io._layout import find_layout
from gpulin.io._text_file import TextFile, option, split_lines

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx")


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
    has_tabs = trial.dialect.delimiter == "\t" and trial.width > 1 and trial.regularity == 1
    is_named = trial.names_found == 2 or (
        trial.names_found and trial.width > 1 and trial.regularity == 1
    )
    return "table" if has_tabs or is_named or plain_name(lines[0]) == "text" else "lines"


def plain_lines(file: TextFile, request: Request) -> Iterator[Record]:
    """A blank line is a document too, so that results line up with the input."""
    if request.labelled and file.sample.strip():
        raise file.error(None, "plain lines have no labels.")
    if not request.labelled:
        yield from (Record(number, line, None) for number, line in enumerate(file.lines(), 1))


def fasttext_lines(file: TextFile, request: Request) -> Iterator[Record]:
    for number, line in enumerate(file.lines(), 1):
        if line.strip() or not request.labelled:
            labels = _FASTTEXT_LABEL.findall(line)
            yield Record(number, _FASTTEXT_LABEL.sub("", line).strip(), labels)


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
                keys[role] = names[position]
        text = record[keys["text"]]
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


def table_rows(file: TextFile, request: Request) -> Iterator[Record]:
    trial = choose_dialect(file, request)
    if trial.share_read < 1:  # raises, before the few rows read can mislead
        list(trial.dialect.rows(file, split_lines(file.sample)))
    if not trial.rows:
        return
    layout, delimiter = find_layout(file, trial, request), trial.dialect.delimiter
    text_is_last, blank = layout.text == layout.width - 1, None
    for line, cells in trial.dialect.rows(file, file.lines()):
        if line < layout.first_line:
            continue
        if not any(map(str.strip, cells)):
            blank = blank or line
            continue
        if blank:
            file.note("blank", f"empty rows are skipped, the first in line {blank}.")
        if cells == layout.header:
            file.note("header", f"line {line} repeats the header, and is skipped.")
            continue
        while len(cells) > layout.width and not cells[-1].strip():
            cells.pop()
        if len(cells) < layout.width or (len(cells) > layout.width and not text_is_last):
            raise file.error(
                line,
                f"the row has {len(cells)} of {layout.width} columns. Quote text that holds "
                f"{delimiter!r} or a line break, or see {option('delimiter')}.",
            )
        text = cells[layout.text]
        if len(cells) > layout.width:
            text = delimiter.join(cells[layout.text :])
            message = f"text that spills into unnamed columns is rejoined with {delimiter!r}"
            file.note("spill", f"{message}, the first in line {line}.")
        if not text.strip():
            file.note("empty", f"rows with no text are kept, the first in line {line}.")
        yield Record(line, text, None if layout.label is None else cells[layout.label])


def folder_files(
    folder: Path, labelled: bool, encoding: str | None, limit: int
) -> Iterator[Record]:
    entries = sorted(filter(_is_visible, folder.iterdir()))
    classes = [path for path in entries if path.is_dir() and path.name != "unsup"]
    if any(path.name == "train" and any(x.is_dir() for x in path.iterdir()) for path in classes):
        raise ValueError(
            f"{folder} holds a train folder, and not classes. Pass {folder / 'train'}."
        )
    if labelled and not classes:
        raise ValueError(f"{folder} needs a subfolder of documents for each class.")
    if classes and len(classes) < len(entries):
        left = listing([path.name for path in entries if path not in classes])
        warnings.warn(f"{folder}: these are not classes, and are skipped: {left}.", stacklevel=2)
    said: set[str] = set()
    for group in classes or [folder]:
        for path in _files_under(group):
            with TextFile(path, encoding, limit, said) as file:
                yield Record(0, _whole_text(file), group.name)


def _is_visible(path: Path) -> bool:
    return not path.name.startswith(".") and path.name.lower() not in _SYSTEM_FILES


def _files_under(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if _is_visible(Path(name)))
        yield from filter(_is_visible, (Path(parent, name) for name in sorted(names)))


def _whole_text(file: TextFile) -> str:
    blocks, size = [], 0
    for _, block in file.blocks():
        blocks.append(block)
        if (size := size + len(block)) > file.max_line_length + 1:
            message = f"the document is longer than {file.max_line_length:,} characters"
            raise file.error(None, f"{message}. Raise {option('max_line_length')}.")
    return "".join(blocks).removesuffix("\n")
