"""The features of a column of categories, or of a cross of several columns."""

import itertools
import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np

from gpulin._tables.blocks import Slot
from gpulin._tables.encoders import MIN_COMPARED_ROWS, MISSING_NAME, Encoder, State
from gpulin._validation import warn
from gpulin.io._cells import MISSING, TRUTHS, pa, pc
from gpulin.io._values import Cells, bare, factorize

BETWEEN = "\x1f"
"""It joins the parts of a cross. No key holds it, as it counts as a space."""
_WHOLE = re.compile(r"(-?[0-9]++)\.0++")
_PADDING = re.compile(r"(?<![^\x1f])(-?)0+(?=[0-9]+(?![^\x1f]))")
# A spreadsheet saves its TRUE and FALSE in the user's language.
_LOCAL_TRUTHS: dict[str, Any] = {
    **dict.fromkeys(["1", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"], True),
    **dict.fromkeys(["0", "falsch", "faux", "falso", "onwaar"], False),
}
_BINS = 10
# Each of its calls costs as much as so many values do in Python.
_WORTH_ARROW = 50
_SIGHTINGS = 1 << 21


class Distinct(NamedTuple):
    keys: Any
    spellings: Any
    codes: np.ndarray
    """Each row's position among the others."""


def keys_and_spellings(texts: Any) -> tuple[Any, Any]:
    """A key is the same for every spelling of a category. Both are blank for a missing value."""
    if len(texts) < _WORTH_ARROW:
        return _spelled(texts)
    keys = pc.ascii_lower(texts)
    is_special = pc.is_in(keys, pa.array([*MISSING, *TRUTHS], keys.type))
    is_odd = pc.or_(is_special, pc.match_substring_regex(keys, r"[^ -~]|^ | $|  |\.0+$"))
    own, spellings = _spelled(texts.filter(is_odd))
    return pc.replace_with_mask(keys, is_odd, own), pc.replace_with_mask(texts, is_odd, spellings)


def _spelled(texts: Any) -> tuple[Any, Any]:
    keys = list(map(_key, written := texts.to_pylist()))
    spellings = [key and " ".join(text.split()) for key, text in zip(keys, written, strict=True)]
    return pa.array(keys, texts.type), pa.array(spellings, texts.type)


def _key(text: str) -> str:
    key = " ".join(unicodedata.normalize("NFKC", bare(text)).casefold().split())
    if whole := _WHOLE.fullmatch(key):
        return whole[1]
    return "" if key in MISSING else str(TRUTHS.get(key, key))


def _mixed(numbers: np.ndarray) -> np.ndarray:
    """SplitMix64's finalizer."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers = (numbers ^ (numbers >> np.uint64(shift))) * np.uint64(factor)
    return numbers ^ (numbers >> np.uint64(31))


def hashes(name: str, keys: Any) -> np.ndarray:
    """64 bits for each of a column's keys. Models hold them, so they must never change."""
    large = pa.large_string()
    texts = pc.binary_join_element_wise(pa.scalar(name, large), keys, pa.scalar("=", large))
    ends = np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1)
    letters = np.frombuffer(texts.buffers()[2] or b"", np.uint8, ends[-1])
    places = np.arange(len(letters)) - np.repeat(ends[:-1], np.diff(ends))
    terms = _mixed((places << 8 | letters).view(np.uint64))
    return _mixed(np.add.reduceat(terms, ends[:-1]))


class Sightings:
    """The rows so far of categories that have too few, by their hashes, in a fixed memory."""

    def __init__(self) -> None:
        self._hashes, self._counts = np.zeros(_SIGHTINGS, np.uint64), np.zeros(_SIGHTINGS, np.int32)

    def add(self, own: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Returns the totals. A later category may take the place of an earlier one."""
        places = (own % np.uint64(_SIGHTINGS)).astype(int)
        totals = rows + self._counts[places] * (self._hashes[places] == own)
        self._hashes[places], self._counts[places] = own, totals
        return totals


class Categories(Encoder):
    """`positions` gives each key's feature. The last `late` of them were learnt after the fit.

    A cross has the `parts` that it is made of. With `hash_bits`, nothing is kept of the keys.
    """

    def read(self, *columns: Cells) -> Distinct:
        first, *others = map(_distinct, columns, self.state.get("parts", [self.state]))
        between = pa.scalar(BETWEEN, pa.large_string())
        for other in others:
            pairs, codes = factorize(first.codes.astype(np.int64) * len(other.keys) + other.codes)
            left, right = np.divmod(pairs.to_numpy(), len(other.keys))
            keys, spellings = (
                pc.binary_join_element_wise(x.take(left), y.take(right), between)
                for x, y in zip(first[:2], other[:2], strict=True)
            )
            first = Distinct(keys, spellings, codes)
        return first

    def encode(self, values: Distinct) -> list[Any]:
        name, codes = self.state["name"], values.codes
        if bits := self.state.get("hash_bits"):
            positions = (hashes(name, values.keys) >> np.uint64(64 - bits)).astype(np.int32)
            return [Slot(0, positions[codes], np.ones(len(codes), bool))]
        positions = self._find(values.keys)
        is_judged = len(codes) >= MIN_COMPARED_ROWS and "parts" not in self.state
        if is_judged and self.state["positions"] and positions.max() < 0:
            example = values.spellings[0].as_py()[:40]
            warn(f"In {name!r}, the training rows had none of the values, such as {example!r}.")
        return [self._slot(positions, codes)]

    @property
    def width(self) -> int:
        return len(self.state.get("positions", ())) - self.state.get("late", 0)

    def _slot(self, positions: np.ndarray, codes: np.ndarray) -> Slot:
        positions = positions.take(codes)
        return Slot(self.width, positions, positions >= 0)

    def _find(self, keys: Any) -> np.ndarray:
        """A spreadsheet drops the zero of a zip code, so 2134 finds 02134 if it is the only one."""
        known, padded = self.state["positions"], self.state.get("padded", {})
        if not known:
            return np.full(len(keys), -1, np.int32)
        positions = np.fromiter(map(known.get, keys.to_pylist(), itertools.repeat(-1)), np.int32)
        lost = np.flatnonzero(positions < 0)
        for i, plain in _unpadded(keys, lost, "[0-9]" if padded else "0[0-9]"):
            positions[i] = known.get(plain, padded.get(plain, -1))
        if len(lost) and len(known) <= 3 and known.keys() <= {"", *_LOCAL_TRUTHS}:
            places = {_LOCAL_TRUTHS[key]: place for key, place in known.items() if key}
            for i in np.flatnonzero(positions < 0).tolist():
                positions[i] = places.get(_LOCAL_TRUTHS.get(keys[i].as_py()), -1)
        return positions

    def learn(self, values: Distinct, least: int, seen: Sightings | None, late: int | None) -> Slot:
        """Number the new categories that have been in `least` rows: after the fit, from `late`."""
        state, first = self.state, late or 0
        keys, owners = factorize(values.keys)
        rows, positions = np.zeros(len(owners), int), self._find(keys)
        np.add.at(rows, values.codes, 1)
        counts = np.bincount(owners, rows, len(keys)) * (positions < 0)
        counts[np.asarray(pc.equal(keys, ""))] *= least  # a missing value tells nothing of anyone
        if seen:
            few = np.flatnonzero((counts > 0) & (counts < least))
            counts[few] = seen.add(hashes(state["name"], keys.take(few)), counts[few])
        new = np.flatnonzero(counts >= least)
        new = new[pc.sort_indices(keys.take(new)).to_numpy()]
        positions[new] = np.arange(first, first + len(new))
        commonest, order = np.zeros(len(keys), int), np.argsort(rows, kind="stable")
        commonest[owners[order]] = order
        state["late"] = state.get("late", 0) + len(new) * (late is not None)
        state["positions"].update(zip(keys.take(new).to_pylist(), itertools.count(first)))
        state["spellings"] += values.spellings.take(commonest[new]).to_pylist()
        for i, plain in _unpadded(keys, new, "0[0-9]"):
            padded = state.setdefault("padded", {})
            padded[plain] = -1 if plain in padded else int(positions[i])
        lost = np.flatnonzero(positions < 0)
        if state.get("padded") or _unpadded(keys, lost, "0[0-9]"):
            positions[lost] = self._find(keys.take(lost))
        return self._slot(positions[owners], values.codes)

    def names(self, given: dict[str, str]) -> list[str]:
        if self.state.get("hash_bits"):
            raise ValueError(f"The features of {self.state['name']!r} have no names.")
        columns = [given[part["name"]] for part in self.state.get("parts", [self.state])]
        rows = (zip(columns, x.split(BETWEEN), strict=True) for x in self.state["spellings"])
        return [" & ".join(x + (f"={y}" if y else MISSING_NAME) for x, y in row) for row in rows]


def _unpadded(keys: Any, places: np.ndarray, start: str) -> list[tuple[int, str]]:
    """Of the keys at these places, each that has a whole number with this start, without zeros."""
    if not len(places):
        return []
    pattern = rf"(^|{BETWEEN})-?{start}[0-9]*($|{BETWEEN})"
    places = places[np.asarray(pc.match_substring_regex(keys.take(places), pattern))]
    plain = (_PADDING.sub(r"\1", key) for key in keys.take(places).to_pylist())
    return list(zip(places.tolist(), plain, strict=True))


def _distinct(cells: Cells, state: State) -> Distinct:
    """In a cross, numbers count by the tenth of the rows that they are in."""
    if state["kind"] == "category":
        texts, codes = cells.factorized
        return Distinct(*keys_and_spellings(texts), codes)
    values = cells.values("number", bool(state["second_reading"]))
    if "edges" not in state:
        present = [0.0] if np.isnan(values).all() else values[~np.isnan(values)]
        cuts = np.quantile(present, np.arange(1, _BINS + 1) / _BINS, method="lower")
        state["edges"] = np.unique(cuts)[:-1].tolist()
    names = [f"({x:g}, {y:g}]" for x, y in itertools.pairwise([-np.inf, *state["edges"], np.inf])]
    codes = np.where(np.isnan(values), len(names), np.searchsorted(state["edges"], values))
    keys = [f"bin {i}" for i in range(len(names))]
    return Distinct(
        pa.array([*keys, ""], "large_string"), pa.array([*names, ""], "large_string"), codes
    )
