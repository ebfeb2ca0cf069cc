"""A numbered set of terms, kept as UTF-8 for the kernels. A hash only says where to compare."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpulin._jit import LazyModule
from gpulin._jit.threads import run_in_threads

term_kernels = LazyModule("gpulin.text._kernels.terms")

# Kernels read and write this many bytes at a time.
PADDING = 16
# Unknown outside the process, so that nobody can write text whose terms all collide.
HASH_FACTOR = 0x1E3779B97F4A7C15 ^ secrets.randbits(40) << 8


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


class Spans(NamedTuple):
    text: np.ndarray
    starts: np.ndarray
    stops: np.ndarray


class TermTable:
    def __init__(self, terms: int = 1024, letters: int = 8192) -> None:
        self._count = 0
        self._slots = np.zeros(2 << max(terms - 1, 1).bit_length(), np.uint64)
        self._offsets = np.zeros(max(terms, 1) + 1, np.int64)
        self._letters = np.empty(letters + 2 * PADDING, np.uint8)

    @classmethod
    def from_spans(cls, spans: Spans) -> "TermTable":
        """Distinct terms keep their order."""
        count = len(spans.starts)
        table = cls(count, int(spans.stops.sum() - spans.starts.sum()) + count)
        table.find(spans, add=True)
        return table

    @classmethod
    def from_terms(cls, terms: Sequence[str]) -> "TermTable":
        text = np.frombuffer(bytearray(encode("\0".join([*terms, " " * PADDING]))), np.uint8)
        stops = np.flatnonzero(text == 0)
        if len(stops) != len(terms):  # some term holds a NUL
            stops = np.cumsum([len(encode(term)) + 1 for term in terms]) - 1
        return cls.from_spans(Spans(text, np.append(0, stops + 1)[:-1], stops))

    def __len__(self) -> int:
        return self._count

    def find(self, spans: Spans, *, add: bool) -> np.ndarray:
        """Each span's number. Unless it may `add`, threads can share this, and unknown is -1."""
        size = len(spans.starts)
        hashes, numbers = np.empty(size, np.uint32), np.empty(size, np.int32)
        term_kernels.hash_spans(*spans, HASH_FACTOR, hashes)
        done = 0
        while True:
            table = (self._slots, self._offsets, self._letters, self._count)
            done, self._count = term_kernels.find_terms(*spans, hashes, done, *table, add, numbers)
            if done == size:
                return numbers
            self._grow(int(spans.stops[done] - spans.starts[done]))

    def _grow(self, length: int) -> None:
        if self._count + 1 < len(self._offsets):
            self._letters = enlarged(self._letters, 2 * len(self._letters) + length)
            return
        if 2 * self._count >= 2**31:
            raise ValueError("There are over a billion distinct terms. Use HashingVectorizer.")
        self._offsets = enlarged(self._offsets, 2 * self._count + 1)
        slots = np.zeros(2 * len(self._slots), np.uint64)
        term_kernels.move_slots(self._slots, slots)
        self._slots = slots

    def spans(self, numbers: np.ndarray | slice = slice(None)) -> Spans:
        offsets = self._offsets[: self._count + 1]
        return Spans(self._letters, offsets[:-1][numbers], offsets[1:][numbers] - 1)

    def terms(self) -> list[str]:
        text = self._letters[: self._offsets[self._count]].tobytes()
        terms = text.decode("utf-8", "surrogatepass").split("\0")[:-1]
        if len(terms) == self._count:
            return terms
        bounds = zip(*(x.tolist() for x in self.spans()[1:]), strict=True)
        return [text[start:stop].decode("utf-8", "surrogatepass") for start, stop in bounds]

    def sort(self, numbers: np.ndarray, threads: int) -> np.ndarray:
        """In Python's order of strings, which is also that of their UTF-8."""
        heads = np.empty(len(numbers), np.uint64)
        term_kernels.read_heads(self._letters, self._offsets, numbers, heads)
        order = heads.byteswap(inplace=True).argsort()
        heads, numbers = heads[order], numbers[order]
        cuts = np.searchsorted(heads, heads[:: 1 + len(heads) // (4 * threads)]).tolist()

        def sort_ties(_thread: int, part: slice) -> None:
            term_kernels.sort_ties(
                self._letters, self._offsets, heads[part], numbers[part], order[part]
            )

        run_in_threads(sort_ties, list(map(slice, cuts, [*cuts[1:], len(heads)])), threads)
        return numbers


def enlarged(array: np.ndarray, length: int) -> np.ndarray:
    larger = np.zeros((length, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
