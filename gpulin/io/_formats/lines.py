"""Formats with a row to a line: plain documents, fastText, Vowpal Wabbit and ARFF."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpulin.io._cells import pa
from gpulin.io._fields import Request
from gpulin.io._labels import QUOTED, unquoted
from gpulin.io._svmlight_lines import NUMBER
from gpulin.io._table import ObjectTable, Table, check_cells, line_blocks, numbered, parsed_lines
from gpulin.io._text_file import TextFile, split_lines

# `re` searches many times faster for a pattern that starts with plain text.
_FASTTEXT_LABEL = re.compile(r"__label__(?<!\S__label__)(\S+)\s*")
_FASTTEXT_LINE = re.compile(r"((?:__label__\S++[^\S\n]*+)*+)(.*+)\n")
_JOINED_LABELS = re.compile(r"[,;]__label__")
# A label, an importance, a base that is not used, and a tag.
VOWPAL_START = re.compile(
    rf"\s*+(?:(?P<label>{NUMBER}(?:,\d+)*+)\s++(?:(?P<weight>{NUMBER})\s++(?:{NUMBER}\s++)?)?)?"
    r"(?:'(?P<quoted>[^\s|]*+)\s*+|(?P<tag>[^\s|]++))?\|"
)
_ATTRIBUTE = re.compile(rf"\s*@attribute\s+(?:{QUOTED}|([^\s{{]+))\s*(.*)", re.IGNORECASE)
_ARFF_VALUE = re.compile(rf"\s*+(?:{QUOTED}|([^,]*+))\s*+,")
_ARFF_PAIR = re.compile(rf"\s*+(\d+)\s++(?:{QUOTED}|([^,]*+))\s*+,")
_ARFF_KINDS = {"{": "category", "d": "date", "n": "number", "r": "number", "i": "number"}


class Lines(Table):
    """A document to a line. Without labels a blank one counts, so that answers line up."""

    has_columns = False

    def __init__(self, file: TextFile, request: Request, format: str) -> None:
        super().__init__(file, request, format)
        self.names = ["text", "label"] if format == "fasttext" else ["text"]
        self.sample = [[] for _ in self.names]

    def blocks(self, columns: Sequence[int]) -> Iterator[Any]:
        for first, block in line_blocks(self.file):
            found = [split_lines(block)] if self.format == "lines" else self._fasttext(first, block)
            table = numbered(first + np.arange(len(found[0])), [found[i] for i in columns])
            if self.request.labelled and "" in found[0]:
                table = table.filter(np.array([bool(x.strip()) for x in split_lines(block)]))
            yield table

    def _fasttext(self, first: int, block: str) -> list[Any]:
        """The labels that start a line recur, so each such start is read once."""
        starts: dict[str, int] = {}
        texts, codes = [], []
        for start, text in _FASTTEXT_LINE.findall(block):
            if "__label__" in text:
                parts = _FASTTEXT_LABEL.split(text)
                start, text = " __label__".join([start, *parts[1::2]]), "".join(parts[::2])
            texts.append(text.strip())
            codes.append(starts.setdefault(start, len(starts)))
        labels = list(map(_FASTTEXT_LABEL.findall, starts))
        for code, own in enumerate(labels):
            if "," in (joined := "".join(own)) or ";" in joined:
                written = [x for part in own for x in _JOINED_LABELS.split(part)]
                labels[code] = [label.rstrip(",;") or label for label in written]
                if labels[code] != written:
                    place = f"the first in line {first + codes.index(code)}"
                    self.file.note("commas", f"commas after labels are dropped, {place}.")
        return [texts, pa.array(labels, pa.list_(pa.string())).take(np.array(codes))]


def vowpal_wabbit(file: TextFile, request: Request) -> Table:
    """A namespace's plain words are one column. `a:1` and `a=b` each make another."""
    table = ObjectTable(file, request, "vw", parsed_lines(file, functools.partial(_example, file)))
    for name, values in zip(table.names, table.sample, strict=True):
        if "." not in name and any(" " in x for x in values):
            table.roles[name] = "text"
    table.settled["format"] = "vw"
    own = {"label": "label", "weight": "weight", "tag": "ignore"}
    table.roles |= {name: role for name, role in own.items() if name in table.names}
    return table


def _example(file: TextFile, number: int, line: str) -> dict[str, Any]:
    if not (start := VOWPAL_START.match(line)):
        message = "of Vowpal Wabbit's format, only `label importance tag|features` can be read"
        raise file.error(number, f"{message}, and not {line[:40]!r}.")
    row: dict[str, Any] = {}
    for part in line[start.end() :].split("|"):
        space, *features = (f"features{part}" if part[:1].isspace() else part).split() or [""]
        space, _, scale = space.partition(":")
        for feature in features:
            name, has_value, value = feature.partition(":")
            if has_value and not all(re.fullmatch(NUMBER, x) for x in (value, scale or "1")):
                raise file.error(number, f"expected name:number, but found {feature[:40]!r}.")
            if has_value:
                row[f"{space}.{name}"] = float(value) * float(scale or 1)
            else:
                name, has_name, word = feature.partition("=")
                key, word = (f"{space}.{name}", word) if has_name else (f"|{space}", name)
                row[key] = f"{row[key]} {word}" if key in row else word
    tag = start["quoted"] or start["tag"]
    own = {"label": start["label"], "weight": start["weight"], "tag": tag}
    return row | {name: value for name, value in own.items() if value}


def arff(file: TextFile, request: Request) -> Table:
    """Weka's format, dense or sparse. By its custom, the last attribute is the label."""
    zeros: dict[str, str] = {}
    kinds: dict[str, str] = {}
    has_data, cells, filled = False, 0, 0

    def parse(number: int, line: str) -> dict[str, Any] | None:
        nonlocal has_data, cells, filled
        line = line.strip()
        if not has_data and (found := _ATTRIBUTE.match(line)):
            name, kind = unquoted(*found.groups("")[:3]), found[4]
            if name in zeros or kind.lower().startswith("relational"):
                raise file.error(number, f"the attribute {name!r} is relational, or comes twice.")
            first = _ARFF_VALUE.match(kind.strip("{} ") + ",") if kind[:1] == "{" else None
            zeros[name] = unquoted(*first.groups("")) if first else "0"
            kinds[name] = _ARFF_KINDS.get(kind[:1].lower(), "")
        if not has_data or line.startswith("%"):
            has_data |= line.lower().startswith("@data")
            return None
        if not line.startswith("{"):
            values = [unquoted(*x) for x in _ARFF_VALUE.findall(line + ",")]
            if len(values) != len(zeros):
                raise file.error(number, f"the row has {len(values)} of {len(zeros)} values.")
            return dict(zip(zeros, values, strict=True))
        names, pairs = list(zeros), _ARFF_PAIR.findall(line.strip("{} ") + ",")
        if any(len(x[0]) > 9 or int(x[0]) >= len(names) for x in pairs):
            raise file.error(number, f"an index is outside the {len(names)} attributes.")
        cells += len(names)
        filled += len(pairs)
        check_cells(file, cells, filled, "Save it in the svmlight format")
        return zeros | {names[int(x[0])]: unquoted(*x[1:]) for x in pairs}

    table = ObjectTable(file, request, "arff", parsed_lines(file, parse))
    table.roles = {name: kinds[name] for name in table.names if kinds.get(name)}
    if table.names and not request.matches(table.names)[1]:
        table.roles[table.names[-1]] = "label"
    return table
