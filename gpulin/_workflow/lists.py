"""Cells of CSV that a spreadsheet shows as they are, and files that list rows of the input."""

import csv
import io
import os
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from gpulin._storage.container import replacing, starts_as_model

_NUMBER = re.compile(r"[-+]?[0-9]*\.?[0-9]+")
# A spreadsheet's cell holds 32,767.
_MAX_CELL_CHARACTERS = 32_000
_REPORT_START = b"file,line,label,"


def as_text(cell: str) -> str:
    """On one line, and marked so that a spreadsheet doesn't run it as a formula."""
    cell = " ".join(cell.splitlines())
    risky = cell.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell.strip())
    return f"'{cell}" if risky else cell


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


class Listing(NamedTuple):
    """Rows of the input. Five cells say where each stands and why it is listed."""

    header: list[str]
    rows: list[list[Any]]

    def records(self) -> list[dict[str, Any]]:
        def record(row: list[Any]) -> dict[str, Any]:
            cells = list(zip(self.header, row, strict=True))
            return dict(cells[:5], input=dict(cells[5:]))

        return list(map(record, self.rows))

    def write(self, path: str) -> None:
        def cell(value: Any) -> str:
            if isinstance(value, float):
                return f"{value:.6g}"
            return as_text(str(value)[:_MAX_CELL_CHARACTERS])

        with replacing(path) as file:
            text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
            writer = csv.writer(text, lineterminator="\n")
            writer.writerows(map(cell, row) for row in (self.header, *self.rows))
            text.detach()
