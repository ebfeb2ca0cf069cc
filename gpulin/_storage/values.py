"""Python values as JSON and arrays, and back. docs/model-files.md lists the forms."""

import itertools
import math
import operator
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.frozen import FrozenEstimator

from gpulin._arrays import read_features, to_numpy
from gpulin._arrays.host.memory import require_address_space
from gpulin._arrays.unused import touched_bytes, widened
from gpulin._storage import classes
from gpulin._storage.container import Archive, Malformed
from gpulin._storage.migrations import upgrade

# Longer lists of strings or integers go into arrays.
_MAX_INLINE_ITEMS = 100
_BYTES_OF_AN_ITEM = 80
# Larger arrays that are mostly zero are stored without their zeros.
MIN_SPARSE_BYTES = 1 << 16
# Repeats inside repeats could make a small file into a model that never finishes a prediction.
_MAX_REPEATED_OBJECTS = 100_000
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_CONSTANTS = {"float": float, "int": int, "bool": bool, "str.split": str.split}
_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


class Encoder:
    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._frozen: list[Any] = []

    def encode(self, value: Any, where: str) -> Any:
        """`where` names the value, for the error if it cannot be saved."""
        # A frozen model is both an argument and an attribute of whatever wraps it.
        if type(value) is FrozenEstimator and value in self._frozen:
            return {"repeat": self._frozen.index(value)}
        if name := classes.name_of(type(value)):
            arguments, state = (
                {key: self.encode(x, f"{key} of {name}") for key, x in part(value).items()}
                for part in (classes.arguments_of, classes.state_of)
            )
            if type(value) is FrozenEstimator:
                self._frozen.append(value)
            return {"object": [name, arguments, state]}
        if isinstance(value, np.generic):
            return {"scalar": self._store(np.asarray(value))}
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": repr(value)}
        if isinstance(value, list | range):
            return self._encode_list(list(value), where)
        for tag, kind in _COLLECTIONS.items():
            if isinstance(value, kind):
                items = list(value) if tag == "tuple" else sorted(value, key=repr)
                return {tag: self._encode_list(items, where)}
        if isinstance(value, Mapping):
            return {"dict": [self._encode_list(list(x), where) for x in (value, value.values())]}
        return self._encode_other(value, where)

    def _encode_other(self, value: Any, where: str) -> Any:
        for name, constant in _CONSTANTS.items():
            if value is constant:
                return {"constant": name}
        if isinstance(value, np.dtype) or (
            isinstance(value, type) and issubclass(value, np.generic)
        ):
            return {"dtype" if isinstance(value, np.dtype) else "type": np.dtype(value).name}
        if isinstance(value, np.random.RandomState):
            return {"random_state": self.encode(value.get_state(legacy=False), where)}
        if isinstance(value, np.random.Generator):
            return {"generator": self.encode(value.bit_generator.state, where)}
        if isinstance(value, bytes):
            return {"bytes": value.hex()}
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if hasattr(value, "tocsr"):
            matrix = scipy.sparse.csr_array(value if scipy.sparse.issparse(value) else value.get())
            indices = (
                matrix.indices.astype(np.uint16) if matrix.shape[1] <= 2**16 else matrix.indices
            )
            parts = (matrix.data, indices, matrix.indptr)
            return {"csr": [*map(self._store, parts), list(map(int, matrix.shape))]}
        if hasattr(value, "shape") and not isinstance(value, type):
            array = to_numpy(value)
            if array.dtype.kind in "OT":
                return {"objects": [self._encode_list(array.ravel().tolist(), where), array.shape]}
            return self._encode_array(array)
        what = getattr(value, "__qualname__", type(value).__qualname__)
        raise ValueError(
            f"Cannot save {where}, which is {what}: a model file holds no code, and only the "
            "classes that it knows. Replace it, or use pickle if you trust who will send the file."
        )

    def _encode_array(self, array: np.ndarray) -> Any:
        is_large = array.dtype.kind == "f" and array.nbytes >= MIN_SPARSE_BYTES
        if not is_large or np.count_nonzero(array) > array.size // 4:
            return {"array": self._store(array)}
        order = "F" if array.flags.f_contiguous else "C"
        flat = array.ravel(order)  # type: ignore[arg-type]
        positions: Any = np.flatnonzero(flat).astype(np.int32 if flat.size < 2**31 else np.int64)
        return {"sparse": [*map(self._store, (positions, flat[positions])), array.shape, order]}

    def _encode_list(self, items: list[Any], where: str) -> Any:
        kinds = set(map(type, items)) if len(items) > _MAX_INLINE_ITEMS else set()
        if kinds and kinds <= {str, np.str_}:
            text = np.frombuffer("".join(items).encode("utf-8", "surrogatepass"), np.uint8)
            return {"strings": [self._store(text), self._store(_narrow(list(map(len, items))))]}
        if kinds and kinds <= {int, np.int32, np.int64} and max(map(abs, items)) < 2**63:
            return {"integers": self._store(_narrow(items))}
        return [self.encode(item, where) for item in items]

    def _store(self, array: np.ndarray) -> int:
        self.arrays.append(array)
        return len(self.arrays) - 1


def _narrow(integers: list[int]) -> np.ndarray:
    array = np.array(integers, np.int64)
    return array.astype(np.min_scalar_type(array.max())) if array.min() >= 0 else array


class Decoder:
    def __init__(self, archive: Archive, version: int) -> None:
        self._archive, self._version, self._objects_made = archive, version, 0
        self._frozen: list[tuple[Any, int]] = []
        """Each with the number of objects in it."""
        self._forms: dict[str, Callable[[Any], Any]] = {
            "array": archive.array,
            "bytes": bytes.fromhex,
            "constant": _CONSTANTS.__getitem__,
            "csr": self._csr,
            "dict": lambda pair: dict(zip(*self.decode(pair), strict=True)),
            "dtype": _numeric_type,
            "float": float,
            "generator": lambda state: np.random.Generator(self._bits(state)),
            "integers": self._integers,
            "object": self._object,
            "objects": self._objects,
            "random_state": self._random_state,
            "repeat": self._repeat,
            "scalar": lambda number: archive.array(number)[()],
            "sparse": self._sparse,
            "strings": self._strings,
            "type": lambda name: _numeric_type(name).type,
        }

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](self.decode(content))
        if tag not in self._forms:
            raise Malformed(f"it has a value of the unknown form {tag!r:.40}")
        return self._forms[tag](content)

    def _object(self, content: Any) -> Any:
        (name, *parts), before = content, self._objects_made
        arguments, state = ({key: self.decode(x[key]) for key in x} for x in parts)
        upgrade(self._version, name, arguments, state)
        model = classes.rebuild(name, arguments, state)
        self._objects_made += 1
        if type(model) is FrozenEstimator:
            self._frozen.append((model, self._objects_made - before))
        return model

    def _repeat(self, number: int) -> Any:
        model, size = self._frozen[number]
        self._objects_made += size
        if self._objects_made > _MAX_REPEATED_OBJECTS:
            raise Malformed("it repeats its parts too often")
        return model

    def _integers(self, number: int) -> list[int]:
        array = self._archive.array(number)
        self._archive.charge(_BYTES_OF_AN_ITEM * array.size)
        return array.astype(np.int64, casting="same_kind").tolist()

    def _strings(self, numbers: Any) -> list[str]:
        text = self._archive.array(numbers[0]).tobytes().decode("utf-8", "surrogatepass")
        ends = list(itertools.accumulate(lengths := self._integers(numbers[1]), initial=0))
        if min(lengths) < 0 or ends[-1] != len(text):
            raise Malformed("its strings don't have the lengths that it gives")
        return [text[start:end] for start, end in itertools.pairwise(ends)]

    def _objects(self, content: Any) -> np.ndarray:
        items = self.decode(content[0])
        return np.fromiter(items, object, len(items)).reshape(content[1])

    def _csr(self, content: Any) -> Any:
        matrix = scipy.sparse.csr_array(
            tuple(map(self._archive.array, content[:3])), tuple(content[3])
        )
        read_features(matrix)  # checks the indices
        return matrix

    def _sparse(self, content: Any) -> np.ndarray:
        (positions, values), (shape, order) = map(self._archive.array, content[:2]), content[2:]
        if min(shape) < 0 or positions.shape != values.shape or positions.min(initial=0) < 0:
            raise Malformed("its sparse array does not fit its shape")
        size = math.prod(map(operator.index, shape))
        self._archive.charge(touched_bytes(positions, size, values.itemsize))
        require_address_space(size * values.itemsize, "The model", "Open it on a larger machine.")
        return widened(values, positions, size).reshape(shape, order=order)

    def _bits(self, encoded: Any) -> Any:
        state = self.decode(encoded)
        if state["bit_generator"] not in _GENERATORS:
            raise Malformed("it has a random generator of an unknown kind")
        if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
            raise Malformed("its random generator is out of range")
        bits = getattr(np.random, state["bit_generator"])()
        bits.state = state
        return bits

    def _random_state(self, encoded: Any) -> np.random.RandomState:
        generator = np.random.RandomState(self._bits(encoded))
        generator.set_state(self.decode(encoded))
        return generator


def _numeric_type(name: str) -> np.dtype:
    dtype = np.dtype(str(name))
    if dtype.kind not in "biufc":
        raise Malformed(f"{name!r:.40} is not a type of number")
    return dtype
