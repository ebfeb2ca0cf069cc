"""Cells of CSV that a spreadsheet shows as they are, and files that list rows of the input."""

import csv
import io
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

from gpulin._storage.container import replacing, starts_as_model
from gpulin.io._cells import cell_text
from gpulin.io._fields import Batch

_NUMBER = re.compile(r"[-+]?[0-9]*\.?[0-9]+")
# A spreadsheet's cell holds 32,767.
_MAX_CELL_CHARACTERS = 32_000
_REPORT_START = b"file,line,label,"


def as_text(cell: str) -> str:
    """On one line, and marked so that a spreadsheet doesn't run it as a formula."""
    cell = " ".join(cell.splitlines())
    risky = cell.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell.strip())
    return f"'{cell}" if risky else cell


class Origins:
    """Where the rows of the latest chunk stand in their files, and their ids or groups."""

    def __init__(self) -> None:
        self.places: list[tuple[str, int | str]] = []
        self.ids: list[Any] = []

    def note(self, batches: Iterable[Batch]) -> None:
        self.places, self.ids = [], []
        for batch in batches:
            ids = batch.ids or [None] * len(batch.lines)
            # A folder's document has no line, and its file for an id.
            pairs = zip(batch.lines, ids, strict=True)
            self.places += [(batch.name, line) if line else (own, "") for line, own in pairs]
            self.ids += ids


def input_cells(X: Any, row: int) -> dict[str, str]:
    """A row's text, or a table's columns. svmlight's pairs would tell a reader nothing."""
    if isinstance(X, list):
        return {"text": X[row]}
    columns = X.items() if isinstance(X, dict) else ()
    return {name: cell_text(column[row : row + 1].tolist()[0]) for name, column in columns}


def check_report_path(path: str | None, others: Iterable[str | None]) -> None:
    """Before the work, and so that no file but an earlier list is written over."""
    if path is None:
        return
    if not os.path.isdir(os.path.dirname(os.path.realpath(path))):
        raise ValueError(f"{path}: its folder does not exist.")
    if path == "-" or (os.path.exists(path) and not os.path.isfile(path)):
        raise ValueError(f"{path} is a folder or a device. Give the name of a file.")
    is_taken = os.path.realpath(path) in map(os.path.realpath, filter(None, others))
    if is_taken or (os.path.exists(path) and starts_as_model(path)):
        raise ValueError(f"{path} is a model, or another of this command's files. Give a new name.")
    if os.path.exists(path):
        with open(path, "rb") as file:
            if file.read(len(_REPORT_START)) not in (b"", _REPORT_START):
                raise ValueError(f"{path} exists and is not such a list. Give a new name.")


def write_rows(path: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.6g}"
        return as_text(str(value)[:_MAX_CELL_CHARACTERS])

    with replacing(path) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(map(cell, header))
        writer.writerows(map(cell, row) for row in rows)
        text.detach()
