"""Features from a table of numbers, categories, dates and text."""

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from gpulin import _validation as rules
from gpulin._jit.threads import map_in_threads, thread_count
from gpulin._state import Stateful
from gpulin._tables.blocks import side_by_side, width_of
from gpulin._tables.categories import Categories, Sightings
from gpulin._tables.encoders import Dates, Numbers, State, Texts, Vectors
from gpulin._tables.frames import Frame, read_frame
from gpulin._tables.kinds import IDENTIFIERS, KINDS, judge_kind
from gpulin._validation import option, warn
from gpulin.io._fields import listing, match_names
from gpulin.io._values import READINGS, Cells, choose_readings
from gpulin.text import TfidfVectorizer

MAX_CATEGORIES = 1_000_000
_ROWS_WORTH_THREADS = 20_000
_OVERRULE = "kinds= (--numeric, --categorical or --text)"
_ENCODERS: dict[str, Any] = {"number": Numbers, "date": Dates, "vector": Vectors, "text": Texts}
_ENCODERS["category"] = Categories


def _is_cross(names: Any) -> bool:
    return isinstance(names, list | tuple) and len(set(map(str, names))) == len(names) > 1


class TableVectorizer(Stateful, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turn a table's numbers, categories, dates and text into features, as a float32 CSR matrix.

    It takes a pandas, Polars or Arrow frame, a dict of columns, a list of dicts or a 2-D array.
    Numbers are scaled, categories are one-hot, text is tf-idf, and missing values are marked.
    Identifiers and constant columns are left out, with a warning. `transform` finds the columns by
    name, reads each as the kind that it had in the fit, and gives a new category no feature.

    Parameters
    ----------
    kinds : dict or None, default=None
        For some columns' names, "number", "category", "text", "date", "vector" or "ignore". The
        kinds of the others are judged from their types, values and names.
    crosses : list of tuples of names, or None, default=None
        Each gives a feature for every combination of its columns' categories, as
        `site=news & slot=top`. Numbers count by the tenth of the rows that they are in.
    hash_bits : int or None, default=None
        Hash all categories and crosses into `2**hash_bits` features, which have no names. The
        memory is then fixed, and any later category has its feature.
    min_count : int, default=2
        The rows that a category or a term needs for a feature. So a model holds no value that was
        seen once, such as an address.
    text_vectorizer : transformer or None, default=None
        What each text column gets a copy of. None is sublinear tf-idf of words and bigrams in
        any script.
    decimal : ".", "," or None, default=None
        The decimal mark in values like "1,234". None follows the column's other values, then the
        other columns, then the fit.
    day_first : bool or None, default=None
        Whether "01/02/2024" is in February. None is settled as for `decimal`, or else takes the
        month first.
    max_categories : int, default=1_000_000
        A column of more categories is refused.

    Attributes
    ----------
    kinds_ : dict
        The kind of each column, by its name. It is "ignore" for one that is left out.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The columns' names. Those of an array are `x0`, `x1` and so on.
    n_features_in_ : int
        The number of columns in the fit.

    Examples
    --------
    >>> from gpulin import TableVectorizer
    >>> vectorizer = TableVectorizer()
    >>> X = vectorizer.fit_transform({"price": ["$10", "$30"] * 2, "city": ["Oslo", "Rome"] * 2})
    >>> X[:2].toarray().tolist()
    [[-1.0, 1.0, 0.0], [1.0, 0.0, 1.0]]
    >>> vectorizer.get_feature_names_out().tolist()
    ['price', 'city=Oslo', 'city=Rome']
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {
        "kinds": rules.NONE
        | rules.Rule(
            f"a dict from names to any of {', '.join(map(repr, KINDS))}",
            lambda x: isinstance(x, Mapping) and all(map(rules.one_of(*KINDS).accepts, x.values())),
        ),
        "crosses": rules.NONE
        | rules.Rule(
            "a list of tuples, each of two names or more",
            lambda x: isinstance(x, list | tuple) and all(map(_is_cross, x)),
        ),
        "hash_bits": rules.NONE
        | rules.Rule("an integer from 1 to 30", lambda x: rules.COUNT.accepts(x) and x <= 30),
        "min_count": rules.COUNT,
        "text_vectorizer": rules.NONE
        | rules.Rule("a transformer", lambda x: hasattr(x, "fit_transform")),
        "decimal": rules.NONE | rules.one_of(".", ","),
        "day_first": rules.NONE | rules.FLAG,
        "max_categories": rules.COUNT,
    }
    _columns: list[State]
    _seen: Sightings | None = None

    def __init__(
        self,
        kinds: Mapping[Any, str] | None = None,
        *,
        crosses: Sequence[Sequence[Any]] | None = None,
        hash_bits: int | None = None,
        min_count: int = 2,
        text_vectorizer: Any = None,
        decimal: str | None = None,
        day_first: bool | None = None,
        max_categories: int = MAX_CATEGORIES,
    ) -> None:
        self.kinds = kinds
        self.crosses = crosses
        self.hash_bits = hash_bits
        self.min_count = min_count
        self.text_vectorizer = text_vectorizer
        self.decimal = decimal
        self.day_first = day_first
        self.max_categories = max_categories

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in super().__getstate__().items() if name != "_seen"}

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accepted for a pipeline's sake. The features stay a sparse matrix, as text's do."""
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's kind, and its scale, categories or terms."""
        with self._draft() as draft:
            draft._fit(read_frame(X), None)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Learn the columns, and return the rows' features as a canonical CSR matrix."""
        with self._draft() as draft:
            return draft._matrix(draft._fit(read_frame(X), None))

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn new categories, whose features follow all others. The first call is a fit."""
        self._learn(read_frame(X))
        return self

    def partial_fit_transform(self, X: Any, y: Any = None) -> Any:
        """`partial_fit` and then `transform`, in one reading of the rows."""
        return self._matrix(self._learn(read_frame(X)))

    def transform(self, X: Any) -> Any:
        """Return the rows' features as a canonical CSR matrix."""
        check_is_fitted(self)
        self._check_arguments()
        states, columns = self._columns, self._fitted_columns(read_frame(X))
        found = self._each(states, columns, lambda own, values: own.encode(values))
        return self._matrix([block for blocks in found for block in blocks])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name each feature by its column and value, as `age`, `city=Oslo` or `notes: late`."""
        check_is_fitted(self)
        own = self.feature_names_in_.tolist()
        if input_features is not None and len(input_features) != len(own):
            raise ValueError(f"input_features should have length equal to {len(own)}.")
        given = dict(zip(own, own if input_features is None else input_features, strict=True))
        start, places, names = 0, list[int](), list[str]()
        for state in self._columns:
            names += (added := _encoder(state).names(given))
            places += [start + x for x in state.get("positions", {}).values() or range(len(added))]
            start += len(added) - state.get("late", 0)
        return np.array(names, object)[np.argsort(places)]

    def _needed_columns(self) -> list[str]:
        return list(dict.fromkeys(part["name"] for part in _parts(self._columns)))

    def _fit(self, frame: Frame, seen: Sightings | None) -> list[Any]:
        """With `seen`, more rows will come, so a column of one category may yet vary."""
        self.feature_names_in_ = np.array(frame.names, object)
        self.n_features_in_, self._seen = len(frame.names), seen
        self.kinds_, self._columns = dict.fromkeys(frame.names, "ignore"), []
        left_out: dict[str, list[str]] = defaultdict(list)
        cells = functools.cache(frame.cells)
        states = self._judge_columns(frame.names, cells, left_out)
        columns = {part["name"]: cells(part.pop("place")) for part in _parts(states)}

        def fit_encode(encoder: Any, values: Any) -> list[Any] | None:
            if encoder.state["kind"] != "category":
                return encoder.fit_encode(values)
            if self.hash_bits:
                return encoder.encode(values) if seen or len(values.keys.unique()) > 1 else None
            slot = encoder.learn(values, self.min_count, seen, None)
            return [slot] if seen or slot.width > slot.values.all() else None

        blocks = []
        for state, own in zip(states, self._each(states, columns, fit_encode), strict=True):
            if own is None:
                left_out["empty, constant or never repeated"].append(state["name"])
            else:
                self._check_size(state)
                self.kinds_ |= {} if "parts" in state else {state["name"]: state["kind"]}
                self._columns.append(state)
                blocks += own
        reasons = "; ".join(f"as {why}, {listing(names)}" for why, names in left_out.items())
        advice = f" To use one, pass {_OVERRULE}." * (IDENTIFIERS in left_out)
        if not width_of(blocks) + self._last_features():
            raise ValueError(f"No column gives a feature. Left out: {reasons or 'all'}.{advice}")
        if left_out:
            warn(f"Columns are left out: {reasons}.{advice}")
        return blocks

    def _learn(self, frame: Frame) -> list[Any]:
        if not hasattr(self, "_columns"):
            with self._draft() as draft:
                return draft._fit(frame, Sightings())
        self._check_arguments()
        self._seen = self._seen or Sightings()

        def read(encoder: Any, values: Any) -> Any:
            return values if "positions" in encoder.state else encoder.encode(values)

        found = self._each(self._columns, self._fitted_columns(frame), read)
        pairs = list(zip(self._columns, found, strict=True))
        # The new features follow all others, and their positions count from their column's first.
        left = sum(Categories(x).width if "positions" in x else width_of(y) for x, y in pairs)
        late, blocks = self._last_features(), []
        for state, own in pairs:
            if "positions" in state:
                self._check_size(state)
                before = len(state["positions"])
                own = [Categories(state).learn(own, self.min_count, self._seen, left + late)]
                late += len(state["positions"]) - before
            left -= width_of(own)
            blocks += own
        return blocks

    def _check_size(self, state: State) -> None:
        if (count := len(state.get("positions", ()))) > self.max_categories:
            raise ValueError(
                f"{state['name']!r} has {count:,} categories, above the limit of "
                f"{self.max_categories:,}. Ignore it, pass {option('hash_bits')}, or raise "
                f"{option('max_categories')}."
            )

    def _last_features(self) -> int:
        """Those that follow the columns' own: hashed categories, or those learnt after the fit."""
        bits = max((state.get("hash_bits", 0) for state in self._columns), default=0)
        return 1 << bits if bits else sum(state.get("late", 0) for state in self._columns)

    def _matrix(self, blocks: list[Any]) -> Any:
        return side_by_side(blocks, self._last_features(), thread_count(None))

    def _each(self, states: list[State], columns: dict[str, Cells], work: Any) -> list[Any]:
        """`work(encoder, values)` for each state. Only a fit's readings are kept in the states."""
        if states is self._columns:
            states = list(map(_copied, states))
        parts = _parts(states)
        columns = {part["name"]: columns[part["name"]].without(part.get("unit")) for part in parts}
        given = {"number": self.decimal and self.decimal == ",", "date": self.day_first}
        for kind in READINGS:
            own = [part for part in parts if part["kind"] == kind]
            earlier = [part.get("second_reading") for part in own]
            chosen = choose_readings(kind, [columns[x["name"]] for x in own], given[kind], earlier)  # type: ignore[arg-type]
            for part, choice in zip(own, chosen, strict=True):
                part["second_reading"] = None if choice is None else bool(choice)

        def run(state: State) -> Any:
            encoder = _encoder(state)
            return work(encoder, encoder.read(*(columns[x["name"]] for x in _parts([state]))))

        is_large = any(cells.rows >= _ROWS_WORTH_THREADS for cells in columns.values())
        return map_in_threads(run, states, thread_count(None) if is_large else 1)

    def _judge_columns(
        self, names: list[str], cells: Callable[[int], Cells], left_out: dict[str, Any]
    ) -> list[State]:
        given = self.kinds or {}
        kinds = dict(zip(_places("kinds", given, names), given.values(), strict=True))
        states, used = [], (x for x in range(len(names)) if kinds.get(x) != "ignore")
        for place in used:
            if not cells(place).rows:
                raise ValueError("X has no rows.")
            kind, reason = (kinds[place], None) if place in kinds else judge_kind(cells(place))
            kinds[place] = kind
            if reason:
                left_out[reason].append(names[place])
            else:
                states.append(self._new_state(cells(place), kind) | {"place": place})
        for cross in self.crosses or ():
            parts = []
            for place in _places("crosses", cross, names):
                if (kind := kinds[place]) not in ("number", "category", "ignore"):
                    message = f"A cross takes categories and numbers, but {names[place]!r} is read"
                    raise ValueError(f"{message} as {kind}. See {_OVERRULE}.")
                part = self._new_state(cells(place), kind) if kind == "number" else {}
                parts.append({"name": names[place], "kind": "category", "place": place} | part)
            state = {"name": " & ".join(part["name"] for part in parts), "parts": parts}
            states.append(self._new_state(cells(place), "category") | state)
        return sorted(states, key=lambda state: "hash_bits" in state)

    def _new_state(self, cells: Cells, kind: str) -> State:
        state: State = {"name": cells.name, "kind": kind}
        if kind == "category":
            hashed: State = {"hash_bits": int(self.hash_bits or 0)}
            state |= hashed if self.hash_bits else {"positions": {}, "spellings": []}
        elif kind == "text" and self.text_vectorizer is not None:
            state["vectorizer"] = clone(self.text_vectorizer)
        elif kind == "text":
            least = min(self.min_count, cells.rows)
            words = {"ngram_range": (1, 2), "sublinear_tf": True, "all_scripts": True}
            state["vectorizer"] = TfidfVectorizer(**words, min_df=least)  # type: ignore[arg-type]
        elif kind == "date":
            state["local_time"] = True
        elif kind == "number" and cells.unit:
            state["unit"] = cells.unit
        return state

    def _fitted_columns(self, frame: Frame) -> dict[str, Cells]:
        names, own = frame.names, self.feature_names_in_.tolist()
        was_an_array = own == [f"x{i}" for i in range(len(own))]
        if not frame.is_named or (was_an_array and names == list(map(str, range(len(names))))):
            if len(names) != len(own):
                raise ValueError(
                    f"X has {len(names)} features, but TableVectorizer is expecting {len(own)} "
                    "features as input."
                )
            names = own
        wanted = self._needed_columns()
        places = dict(zip(wanted, match_names(wanted, names), strict=True))
        if absent := [name for name, place in places.items() if place is None]:
            raise ValueError(f"X lacks columns of the fit: {listing(absent)}.")
        return {name: frame.cells(place or 0) for name, place in places.items()}


def _encoder(state: State) -> Any:
    return _ENCODERS[state["kind"]](state)


def _copied(state: State) -> State:
    return state | ({"parts": list(map(dict, state["parts"]))} if "parts" in state else {})


def _parts(states: list[State]) -> list[State]:
    """What says how to read a column: a cross's parts, and any other state itself."""
    return [part for state in states for part in state.get("parts", [state])]


def _places(argument: str, given: Any, names: list[str]) -> list[Any]:
    places = match_names(wanted := list(map(str, given)), names)
    if None in places:
        absent = wanted[places.index(None)]
        raise ValueError(f"{argument} names {absent!r}, which is not among {listing(names)}.")
    return places
