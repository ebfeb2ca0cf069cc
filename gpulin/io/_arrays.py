"""Files of vectors: NumPy's .npy and .npz, and safetensors. What is not compressed is mapped."""

import io
import json
import math
import re
import struct
import zipfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpulin.io._fields import listing
from gpulin.io._text_file import TextFile

ARRAY_FORMATS = ("npy", "npz", "safetensors")
_NAMES = {"X": "x x_train embeddings features", "y": "y y_train labels label targets target"}
_NPY_HEADER_BYTES = 1 << 16


def read_array(file: TextFile, role: str, part: str, *, alone: bool = False) -> np.ndarray | None:
    """The rows, as `X`, or their labels, as `y`: by name, or else the only array of that shape.

    For the `part` "test", `X_test` and `y_test` come first. A file may hold labels `alone`.
    """
    with file.named_errors():
        arrays = _arrays(file)
        if {"indptr", "format"} <= arrays.keys():
            raise file.error(None, "this is a sparse matrix. Save it in the svmlight format.")
        plain = {re.sub(r"^(train|test)_(.*)", r"\2_\1", name.lower()): name for name in arrays}
        is_test = part == "test" and "x_test" in plain
        usual = [f"{role.lower()}_test"] if is_test else _NAMES[role].split()
        names = [plain[own] for own in usual if own in plain][:1]
        if is_test and role == "X":
            file.note("part", f"its test part, {names[0]!r}, is read.")
        if len(arrays) == 1:
            names = list(arrays) if role == "X" or alone else []
        elif not names:
            names = [name for name, load in arrays.items() if (load().ndim == 1) == (role == "y")]
        if len(names) > 1 or (role == "X" and not names):
            raise file.error(None, f"of the arrays {listing(list(arrays))}, name one {role}.")
        return arrays[names[0]]() if names else None


def _arrays(file: TextFile) -> dict[str, Callable[[], np.ndarray]]:
    source: Any = file.binary
    if hasattr(source, "getbuffer"):
        whole = np.frombuffer(source.getbuffer().toreadonly(), np.uint8)
    else:
        whole = np.asarray(np.memmap(source, np.uint8, "r"))
    if file.binary_format == "npy":
        return {"X": lambda: _npy(file, whole)}
    if file.binary_format == "npz":
        archive = zipfile.ZipFile(source)
        return {
            x.filename[:-4]: partial(_member, file, archive, x, whole) for x in archive.filelist
        }
    start = 8 + int(whole[:8].view("<u8")[0])
    header = json.loads(whole[8:start].tobytes())
    header.pop("__metadata__", None)
    return {name: partial(_tensor, file, x, whole[start:]) for name, x in header.items()}


def _member(file: TextFile, archive: zipfile.ZipFile, member: Any, whole: np.ndarray) -> np.ndarray:
    file.check_unpacked(member.file_size)
    if member.compress_type != zipfile.ZIP_STORED:
        return _npy(file, np.frombuffer(archive.read(member), np.uint8))
    start = member.header_offset + 30
    start += sum(struct.unpack("<HH", whole[start - 4 : start].tobytes()))
    return _npy(file, whole[start : start + member.file_size])


def _npy(file: TextFile, data: np.ndarray) -> np.ndarray:
    head, format = io.BytesIO(data[:_NPY_HEADER_BYTES].tobytes()), np.lib.format
    is_first = format.read_magic(head) == (1, 0)
    read = format.read_array_header_1_0 if is_first else format.read_array_header_2_0
    shape, is_fortran, dtype = read(head)
    if dtype.hasobject:
        message = "an array of objects is a pickle, which could run any code"
        raise file.error(None, f"{message}. Save it as numbers, or after .astype(str).")
    values = data[head.tell() :][: math.prod(shape) * dtype.itemsize].view(dtype)
    return values.reshape(shape, order="F" if is_fortran else "C")


def _tensor(file: TextFile, entry: dict[str, Any], data: np.ndarray) -> np.ndarray:
    from ml_dtypes import bfloat16

    name, (start, end) = entry["dtype"], entry["data_offsets"]
    types = {f"{x.upper()}{8 * size}": f"<{x}{size}" for x in "fiu" for size in (1, 2, 4, 8)}
    if not (dtype := {"BF16": bfloat16, "BOOL": bool, **types}.get(name)):
        message = f"tensors of the type {name!r:.20} cannot be read"
        raise file.error(None, f"{message}. Save them as F16.")
    return data[start:end].view(dtype).reshape(entry["shape"])
