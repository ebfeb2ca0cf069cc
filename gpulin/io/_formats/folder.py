"""The documents of a folder with a subfolder for each class."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from gpulin._validation import warn
from gpulin.io._fields import Request, listing
from gpulin.io._table import Objects, open_file

_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx")
_FILES_AT_A_TIME = 200


def folder_objects(folder: Path, request: Request) -> Objects:
    """A document's line is 0, and its id is its path."""
    given = (request.format, request.quoted, request.sheet, request.weight)
    if request.describes_a_table or request.label or any(x is not None for x in given):
        raise ValueError(f"{folder} is a folder, so options for columns and formats don't apply.")
    entries = sorted(filter(_is_visible, folder.iterdir()))
    classes = [path for path in entries if path.is_dir() and path.name != "unsup"]
    if any(path.name == "train" and any(x.is_dir() for x in path.iterdir()) for path in classes):
        raise ValueError(
            f"{folder} holds a train folder, and not classes. Pass {folder / 'train'}."
        )
    if request.labelled and not classes:
        raise ValueError(f"{folder} needs a subfolder of documents for each class.")
    if classes and len(classes) < len(entries):
        left = listing([path.name for path in entries if path not in classes])
        warn(f"{folder}: these are not classes, and are skipped: {left}.")
    said: set[str] = set()
    for group in classes or [folder]:
        paths = _files_under(group)
        while some := list(itertools.islice(paths, _FILES_AT_A_TIME)):
            texts = ((_whole_text(path, request, said), str(path)) for path in some)
            yield [(0, {"text": x, "label": group.name, "path": path}) for x, path in texts]


def _is_visible(path: Path) -> bool:
    return not path.name.startswith(".") and path.name.lower() not in _SYSTEM_FILES


def _files_under(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if _is_visible(Path(name)))
        yield from filter(_is_visible, (Path(parent, name) for name in sorted(names)))


def _whole_text(path: Path, request: Request, said: set[str]) -> str:
    blocks, size = [], 0
    with open_file(path, request, said=said) as file:
        for _, block in file.blocks():
            blocks.append(block)
            if (size := size + len(block)) > file.max_line_length + 1:
                message = f"the document is longer than {file.max_line_length:,} characters"
                raise file.past_limit(None, message, "max_line_length")
    return "".join(blocks).removesuffix("\n")
