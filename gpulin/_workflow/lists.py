"""Cells of CSV that a spreadsheet shows as they are, and files that list rows of the input."""

import os
import re
import time
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

from gpulin._storage.container import replacing, starts_as_model

# Where a cell starts, also for a spreadsheet that cuts lines at semicolons or tabs.
_FORMULA = re.compile(r"(^|[;\t])(?=[^\S\t]*([-+=@][^;\t]*))")
_HARMLESS = re.compile(r"[-+]([0-9]*\.?[0-9]+|([^\W_]| )*)")
_CONTROLS = re.compile(r"[\x00-\x08\n-\x1f\x7f-\x9f]")
_NEEDS_QUOTES = re.compile(r'[,;\t"]')
# A spreadsheet's cell holds 32,767.
_MAX_CELL_CHARACTERS = 32_000


def printable(line: str) -> str:
    """With the characters that steer a terminal spelled out."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], line)


def as_text(cell: str) -> str:
    """On one line, and marked so that a spreadsheet doesn't run it as a formula."""
    cell = printable(" ".join(cell.splitlines()))
    return _FORMULA.sub(lambda x: x[1] if _HARMLESS.fullmatch(x[2].strip()) else x[1] + "'", cell)


def check_output_path(
    path: str | None, others: Iterable[str | None], is_model: bool = False
) -> None:
    """So that none of the `others` is lost, nor a model but to a model."""
    if path is None:
        return
    if not os.path.isdir(os.path.dirname(os.path.realpath(path))):
        raise ValueError(f"{path}: its folder does not exist.")
    is_device = path == "-" or (os.path.exists(path) and not os.path.isfile(path))
    if os.path.isdir(path) or (is_device and not is_model):
        raise ValueError(f"{path} is a folder or a device. Give the name of a file.")
    is_full = os.path.isfile(path) and os.path.getsize(path)
    holds_model = is_full and starts_as_model(path)
    if is_model and is_full and not holds_model:
        raise ValueError(f"{path} exists and is not a model. Remove it, or give another name.")
    is_taken = os.path.realpath(path) in map(os.path.realpath, filter(None, others))
    if is_taken or (holds_model and not is_model):
        raise ValueError(f"{path} is a model, or another of this command's files. Give a new name.")


def check_list_path(path: str | None, others: Iterable[str | None] = ()) -> None:
    """Only an earlier list, as it was written, may be replaced."""
    check_output_path(path, others)
    if path is None or not os.path.exists(path) or not os.path.getsize(path):
        return
    with open(path, "rb") as file:
        if (start := file.read(16)) != b"file,line,label,":
            raise ValueError(f"{path} exists and is not such a list. Give a new name.")
        if os.stat(path).st_mtime_ns % 10**9 != _stamp(start + file.read()):
            raise ValueError(f"{path} may have been edited. Remove it, or give a new name.")


def _stamp(content: bytes) -> int:
    """A checksum as the nanoseconds of a list's date, since CSV has no room for one."""
    return zlib.crc32(content) % 10**6 * 1000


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
            text = as_text(str(value)[:_MAX_CELL_CHARACTERS])
            return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text

        lines = (",".join(map(cell, row)) + "\n" for row in (self.header, *self.rows))
        content = "".join(lines).encode("utf-8", "backslashreplace")
        check_list_path(path)  # again, as the work may have been long
        with replacing(path) as file:
            file.write(content)
        os.utime(path, ns=(time.time_ns(), int(time.time() - 1) * 10**9 + _stamp(content)))
