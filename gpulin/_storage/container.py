"""A model file as a ZIP archive of one JSON document and arrays, sealed with a checksum."""

import contextlib
import hashlib
import json
import math
import os
import secrets
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from gpulin._validation import option

MAX_BYTES = 1 << 32
_DOCUMENT = "model.json"
# Parsed JSON takes up to this many times the room of its text.
_JSON_GROWTH = 30
_ZIP, _FIRST_NAME = b"PK\3\4", 30
_COMPRESSIONS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_SEAL = b"gpulin sha256 "
_DIGEST_LENGTH = 64


class Refused(Exception):
    """Why a file is not loaded, in words that follow its name."""


class Malformed(Refused):
    def __str__(self) -> str:
        return f"is not a usable gpulin model: {self.args[0]}"


@contextlib.contextmanager
def replacing(path: Any) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` in one step once it is whole and on disk."""
    target = os.path.realpath(path)
    if os.path.exists(target) and not os.path.isfile(target):
        raise ValueError(f"{path} is a folder or a device. Give the name of a file.")
    draft = os.path.join(os.path.dirname(target), f".gpulin-{secrets.token_hex(6)}.part")
    try:
        mode = os.stat(target).st_mode & 0o7777 if os.path.exists(target) else None
        with _named_when_whole(draft, 0o666 if mode is None else mode) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if mode is not None:
            os.chmod(draft, mode)
        os.replace(draft, target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)


@contextlib.contextmanager
def _named_when_whole(path: str, mode: int) -> Iterator[Any]:
    """On Linux the file has no name while it is written, so a killed process leaves nothing."""
    with contextlib.ExitStack() as stack:
        try:
            own_files = os.open("/proc/self/fd", os.O_RDONLY)
            stack.callback(os.close, own_files)
            nameless = os.open(os.path.dirname(path), os.O_TMPFILE | os.O_RDWR, mode)
        except (AttributeError, OSError):  # another system, or a file system that cannot
            nameless = None
        if nameless is None:
            yield stack.enter_context(open(path, "x+b", opener=partial(os.open, mode=mode)))
        else:
            yield stack.enter_context(open(nameless, "w+b"))
            os.link(str(nameless), path, src_dir_fd=own_files)


def starts_as_model(path: Any) -> bool:
    """Even if it is damaged further on."""
    with open(path, "rb") as file:
        head = file.read(_FIRST_NAME + len(_DOCUMENT))
    return head.startswith(_ZIP) and head.endswith(_DOCUMENT.encode())


def write_archive(path: Any, document: Any, arrays: list[np.ndarray]) -> None:
    with replacing(path) as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = _SEAL + bytes(_DIGEST_LENGTH)
            # Members have no dates, so that one model always gives the same bytes.
            archive.writestr(_member(_DOCUMENT), json.dumps(document, allow_nan=False))
            for number, array in enumerate(arrays):
                with archive.open(_member(f"{number}.npy"), "w", force_zip64=True) as stream:
                    npy.write_array(stream, array, (1, 0), allow_pickle=False)
        digest = _digest(file)
        file.seek(-_DIGEST_LENGTH, os.SEEK_END)
        file.write(digest)


def _member(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)
    member.external_attr = 0o644 << 16
    return member


def _digest(file: BinaryIO) -> bytes:
    """Of all the file but the digest at its end."""
    left, digest = file.seek(0, os.SEEK_END) - _DIGEST_LENGTH, hashlib.sha256()
    file.seek(0)
    while left > 0 and (block := file.read(min(left, 1 << 20))):
        digest.update(block)
        left -= len(block)
    return digest.hexdigest().encode()


class Archive:
    """Counts what is unpacked against a limit, before unpacking it."""

    def __init__(self, file: BinaryIO, max_bytes: int) -> None:
        self._limit, self._used = max_bytes, 0
        if file.read(len(_ZIP)) != _ZIP:
            raise Malformed("it does not start as one does. Pickles are never opened")
        size = file.seek(0, os.SEEK_END)
        if size > max_bytes:
            self.charge(size)  # raises, before so large a file is read
        file.seek(max(size - len(_SEAL) - _DIGEST_LENGTH, 0))
        seal = file.read()
        if not seal.startswith(_SEAL):
            raise Malformed("its checksum is missing, so it is cut short or of another kind")
        if seal != _SEAL + _digest(file):
            raise Malformed("its checksum is wrong, so it has been altered or damaged")
        self._archive = zipfile.ZipFile(file)

    def charge(self, size: int) -> None:
        self._used += size
        if self._used > self._limit:
            raise Refused(
                f"needs {self._used:,} bytes or more, which is above the limit of {self._limit:,}. "
                f"If you trust it, raise {option('max_bytes', flag='max-model-bytes')}"
            )

    def document(self) -> Any:
        size = self._archive.getinfo(_DOCUMENT).file_size
        self.charge(_JSON_GROWTH * size)
        with self._open(_DOCUMENT) as stream:
            return json.loads(stream.read(size))

    def array(self, number: int) -> np.ndarray:
        name = f"{number:d}.npy"
        size = self._archive.getinfo(name).file_size
        self.charge(size)
        with self._open(name) as stream:
            if npy.read_magic(stream) != (1, 0):
                raise Malformed(f"{name} has an unknown version")
            shape, _, dtype = npy.read_array_header_1_0(stream)
            if dtype.kind not in "biufcSUMm" or math.prod(shape) * max(dtype.itemsize, 1) > size:
                raise Malformed(f"{name} holds objects, or less than it says")
            stream.seek(0)
            array = npy.read_array(stream, allow_pickle=False)
        return array.astype(array.dtype.newbyteorder("="), copy=False)

    def _open(self, name: str) -> Any:
        if self._archive.getinfo(name).compress_type not in _COMPRESSIONS:
            raise Malformed(f"{name} is compressed in an unknown way")
        return self._archive.open(name)
