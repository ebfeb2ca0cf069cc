"""The records of a folder with a subfolder for each class."""

import os
from collections.abc import Iterator
from pathlib import Path

from gpulin._validation import option, warn
from gpulin.io._fields import Record, listing
from gpulin.io._text_file import TextFile

_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx")


def folder_files(
    folder: Path, labelled: bool, encoding: str | None, limit: int, fallback: str | None = None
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
        warn(f"{folder}: these are not classes, and are skipped: {left}.")
    said: set[str] = set()
    for group in classes or [folder]:
        for path in _files_under(group):
            with TextFile(path, encoding, limit, said, fallback=fallback) as file:
                yield Record(0, _whole_text(file), group.name, str(path))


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
