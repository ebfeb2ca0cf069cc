"""The commands' input: text or svmlight, with labels as names."""

import os
import re
import sys
import unicodedata
import warnings
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpulin.io import read_documents, read_svmlight
from gpulin.io._svmlight_lines import looks_like_svmlight
from gpulin.io._text_file import TextFile

TEXT_OPTIONS = ("text", "label", "label_separator", "delimiter", "header", "quoted")
SVMLIGHT_OPTIONS = ("zero_based", "multilabel")


def name_of(label: Any) -> str:
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def refuse_options(options: Namespace, names: tuple[str, ...], reason: str) -> None:
    for name in names:
        if getattr(options, name) is not None:
            raise ValueError(f"--{name.replace('_', '-')} does not apply {reason}.")


def check_classes(names: list[Any], options: Namespace, *, complete: bool) -> None:
    if len(names) > options.max_classes:
        raise ValueError(
            f"{options.data} has {len(names):,} distinct labels{'' if complete else ' or more'}, "
            f"above the limit of {options.max_classes:,}. Check --label and --label-separator, or "
            "raise --max-classes."
        )
    if complete and len(names) < 2:
        raise ValueError(
            f"{options.data} needs two classes or more, not {list(map(name_of, names))}."
        )

    if complete and (alike := _lookalikes(names)):
        message = f"{options.data} has labels that look alike, and stay apart: {alike}."
        warnings.warn(message, stacklevel=1)


def _lookalikes(names: list[Any]) -> list[str]:
    spellings: dict[str, list[str]] = {}
    for name in map(name_of, names):
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        spellings.setdefault(plain, []).append(name)
    return next((group for group in spellings.values() if len(group) > 1), [])


def indicator(rows: list[list[str]], names: list[str]) -> np.ndarray:
    columns = {name: column for column, name in enumerate(names)}
    matrix = np.zeros((len(rows), len(names)), bool)
    for row, labels in enumerate(rows):
        matrix[row, [columns[label] for label in labels]] = True
    return matrix


class Source:
    """A file, a folder or standard input, which can be read once."""

    def __init__(self, path: str, options: Namespace) -> None:
        self._options, self._file = options, path
        self.name, self.is_svmlight, self._sample = path, False, ""
        if path == "-" or not os.path.isdir(path):
            source = sys.stdin.buffer if path == "-" else path
            file: Any = TextFile(source, options.encoding, options.max_line_length)
            self._file, self.name, self._sample = file, file.name, file.sample
            guess = options.format is None and looks_like_svmlight(file.sample)
            self.is_svmlight = guess or options.format == "svmlight"
        self.settled: dict[str, Any] = {}
        """The options under which a later file reads as this one did."""

    def svmlight(self, defaults: dict[str, Any], **reading: Any) -> Iterator[tuple[Any, Any]]:
        options = self._options
        refuse_options(options, TEXT_OPTIONS, f"to {self.name}, which is read as svmlight")
        chosen = self._chosen(SVMLIGHT_OPTIONS, defaults)
        if reading.get("labelled") is False and not self._sample.strip():
            return
        result = read_svmlight(self._file, max_index=options.max_index, **chosen, **reading)
        for chunk in result if reading.get("chunk_rows") else [result]:
            X, y = chunk
            self.settled = {"zero_based": chunk.zero_based}
            yield X, [list(map(name_of, row)) for row in y] if isinstance(y, list) else y

    def documents(self, defaults: dict[str, Any], **reading: Any) -> Iterator[tuple[Any, Any]]:
        options = self._options
        refuse_options(options, SVMLIGHT_OPTIONS, f"to {self.name}, which is read as text")
        # A later file need not have the training file's columns.
        top = self._sample[:100_000].split("\n", 20)[:20]
        cells = {cell.strip() for line in top for cell in re.split(r'[\t,;|"]', line)}
        cells = cells if len(top) > 2 or top[0].startswith("{") else set()
        usable = {
            k: x for k, x in defaults.items() if k == "label_separator" or str(x).strip() in cells
        }
        chosen = self._chosen(TEXT_OPTIONS, usable)
        limits = {"encoding": options.encoding, "max_line_length": options.max_line_length}
        result = read_documents(self._file, format=options.format, **limits, **chosen, **reading)
        yield from result if reading.get("chunk_rows") else [result]
        self.settled = dict(getattr(self._file, "columns", {}))
        self.settled |= (
            {"label_separator": options.label_separator} if options.label_separator else {}
        )

    def _chosen(self, names: tuple[str, ...], defaults: dict[str, Any]) -> dict[str, Any]:
        given = {name: getattr(self._options, name) for name in names}
        return {name: defaults.get(name) if x is None else x for name, x in given.items()}
