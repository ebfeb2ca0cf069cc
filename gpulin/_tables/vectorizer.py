"""Features from a table of numbers, categories, dates and text."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from gpulin import _validation as rules
from gpulin._state import Stateful
from gpulin._tables.cells import READINGS, Cells
from gpulin._tables.encoders import ENCODERS, State
from gpulin._tables.frames import Frame, read_frame
from gpulin._tables.kinds import IDENTIFIERS, KINDS, judge_kind
from gpulin._validation import option, warn
from gpulin.io._fields import listing, match_names
from gpulin.text import TfidfVectorizer

MAX_CATEGORIES = 1_000_000
# In fewer rows, too few words would be in two.
_MIN_PRUNED_ROWS = 100
_OVERRULE = "kinds= (--numeric, --categorical or --text)"
_DEFAULT_READINGS = {
    "number": f"a comma is taken to group thousands. If not, pass {option('decimal')}",
    "date": f"the month is taken to come first. If not, pass {option('day_first', True)}",
}


class TableVectorizer(Stateful, TransformerMixin, BaseEstimator):
    """Turn a table's numbers, categories, dates and text into features, as a float32 CSR matrix.

    It takes a pandas, Polars or Arrow frame, a dict of columns, a list of dicts or a 2-D array.
    Numbers are scaled, categories are one-hot, text is tf-idf, and missing values are marked.
    Identifiers and constant columns are left out, with a warning. `transform` finds the columns by
    name, reads each as the kind that it had in the fit, and gives a new category no feature.

    Parameters
    ----------
    kinds : dict or None, default=None
        For some columns' names, "number", "category", "text", "date" or "ignore". The kinds of the
        others are judged from their types, values and names.
    text_vectorizer : transformer or None, default=None
        What each text column gets a copy of. None is sublinear tf-idf of words and bigrams in
        any script, which from 100 rows up must be in two.
    decimal : ".", "," or None, default=None
        The decimal mark of a column of strings whose values, like "1,234", don't show it. None
        follows the other columns, or else takes a point.
    day_first : bool or None, default=None
        Whether "01/02/2024" is in February, in a column whose values don't show it. None follows
        the other columns, or else takes the month first.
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
    >>> X = vectorizer.fit_transform({"price": ["$10", "$30"], "city": ["Oslo", "Rome"]})
    >>> X.toarray().tolist()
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
        "text_vectorizer": rules.NONE
        | rules.Rule("a transformer", lambda x: hasattr(x, "fit_transform")),
        "decimal": rules.NONE | rules.one_of(".", ","),
        "day_first": rules.NONE | rules.FLAG,
        "max_categories": rules.COUNT,
    }
    _columns: list[State]

    def __init__(
        self,
        kinds: Mapping[Any, str] | None = None,
        *,
        text_vectorizer: Any = None,
        decimal: str | None = None,
        day_first: bool | None = None,
        max_categories: int = MAX_CATEGORIES,
    ) -> None:
        self.kinds = kinds
        self.text_vectorizer = text_vectorizer
        self.decimal = decimal
        self.day_first = day_first
        self.max_categories = max_categories

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's kind, and its scale, categories or terms."""
        with self._draft() as draft:
            draft._fit(read_frame(X))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Learn the columns, and return the rows' features as a canonical CSR matrix."""
        with self._draft() as draft:
            return _side_by_side(draft._fit(read_frame(X)))

    def transform(self, X: Any) -> Any:
        """Return the rows' features as a canonical CSR matrix."""
        check_is_fitted(self)
        self._check_arguments()
        states = [dict(state) for state in self._columns]
        columns = _without_units(self._fitted_columns(read_frame(X)), states)
        self._choose_readings(columns, states)
        encoders = (ENCODERS[state["kind"]](state) for state in states)
        pairs = zip(encoders, columns, strict=True)
        return _side_by_side([x for own, cells in pairs for x in own.encode(own.read(cells))])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name each feature by its column and value, as `age`, `city=Oslo` or `notes: late`."""
        check_is_fitted(self)
        own = self.feature_names_in_.tolist()
        if input_features is not None and len(input_features) != len(own):
            raise ValueError(f"input_features should have length equal to {len(own)}.")
        given = dict(zip(own, own if input_features is None else input_features, strict=True))
        names = [
            f"{given[state['name']]}{suffix}"
            for state in self._columns
            for suffix in ENCODERS[state["kind"]](state).suffixes()
        ]
        return np.array(names, object)

    def _fit(self, frame: Frame) -> list[Any]:
        self.feature_names_in_ = np.array(frame.names, object)
        self.n_features_in_ = len(frame.names)
        self.kinds_, self._columns = dict.fromkeys(frame.names, "ignore"), []
        left_out: dict[str, list[str]] = defaultdict(list)
        columns, states, blocks = self._judge_columns(frame, left_out), [], []
        for cells, kind in columns:
            states.append({"name": cells.name, "kind": kind})
            if kind == "text":
                states[-1]["vectorizer"] = self._new_text_vectorizer(len(cells.array))
            elif kind == "number" and cells.unit:
                states[-1]["unit"] = cells.unit
        plain = _without_units([cells for cells, _ in columns], states)
        self._choose_readings(plain, states)
        for cells, state in zip(plain, states, strict=True):
            encoder = ENCODERS[kind := state["kind"]](state)
            if (own := encoder.fit_encode(encoder.read(cells))) is None:
                reason = "text with no term to keep" if kind == "text" else "empty or constant"
                left_out[reason].append(cells.name)
                continue
            if (count := len(state.get("positions", ()))) > self.max_categories:
                raise ValueError(
                    f"{cells.name!r} has {count:,} categories, above the limit of "
                    f"{self.max_categories:,}. Ignore it, or raise {option('max_categories')}."
                )
            self.kinds_[cells.name] = kind
            self._columns.append(state)
            blocks += own
        reasons = "; ".join(f"as {why}, {listing(names)}" for why, names in left_out.items())
        advice = f" To use one, pass {_OVERRULE}." * (IDENTIFIERS in left_out)
        if not blocks:
            raise ValueError(f"No column gives a feature. Left out: {reasons or 'all'}.{advice}")
        if left_out:
            warn(f"Columns are left out: {reasons}.{advice}")
        return blocks

    def _judge_columns(self, frame: Frame, left_out: dict[str, Any]) -> list[tuple[Cells, str]]:
        given = {str(name): kind for name, kind in (self.kinds or {}).items()}
        positions = match_names(list(given), frame.names)
        if None in positions:
            absent = list(given)[positions.index(None)]
            raise ValueError(f"kinds names {absent!r}, which is not among {listing(frame.names)}.")
        kinds, columns = dict(zip(positions, given.values(), strict=True)), []
        for position in range(len(frame.names)):
            if (kind := kinds.get(position)) == "ignore":
                continue
            if not len((cells := frame.column(position)).array):
                raise ValueError("X has no rows.")
            kind, reason = (kind, None) if kind else judge_kind(cells)
            if reason:
                left_out[reason].append(cells.name)
            else:
                columns.append((cells, kind))
        return columns

    def _new_text_vectorizer(self, rows: int) -> Any:
        if self.text_vectorizer is not None:
            return clone(self.text_vectorizer)
        min_df = 2 if rows >= _MIN_PRUNED_ROWS else 1
        return TfidfVectorizer(
            ngram_range=(1, 2), min_df=min_df, sublinear_tf=True, all_scripts=True
        )

    def _choose_readings(self, columns: list[Cells], states: list[State]) -> None:
        """By a column's values, the arguments, the other columns, or else as in the fit."""
        given = {"number": self.decimal and self.decimal == ",", "date": self.day_first}
        for kind in READINGS:
            pairs = zip(columns, states, strict=True)
            own = [(cells.spelling(kind), state) for cells, state in pairs if state["kind"] == kind]
            # After the fit, only a column that has changed its ways speaks for the others.
            votes = {x.is_second for x, state in own if x.is_second != state.get("second_reading")}
            votes.discard(None)
            vote = next(iter(votes)) if len(votes) == 1 else None
            for spelling, state in own:
                choices = (spelling.is_second, given[kind], vote, state.get("second_reading"))
                choice = next((x for x in choices if x is not None), None)
                if choice is None and spelling.ambiguous:
                    place = f"In {state['name']!r}, which has {spelling.ambiguous!r}"
                    warn(f"{place}, {_DEFAULT_READINGS[kind]}.")
                    choice = False
                state["second_reading"] = None if choice is None else bool(choice)

    def _fitted_columns(self, frame: Frame) -> list[Cells]:
        names, own = frame.names, self.feature_names_in_.tolist()
        was_an_array = own == [f"x{i}" for i in range(len(own))]
        if not frame.is_named or (was_an_array and names == list(map(str, range(len(names))))):
            if len(names) != len(own):
                raise ValueError(
                    f"X has {len(names)} features, but TableVectorizer is expecting {len(own)} "
                    "features as input."
                )
            names = own
        wanted = [state["name"] for state in self._columns]
        positions = match_names(wanted, names)
        if absent := [x for x, position in zip(wanted, positions, strict=True) if position is None]:
            raise ValueError(f"X lacks columns of the fit: {listing(absent)}.")
        return [frame.column(position) for position in positions if position is not None]


def _without_units(columns: list[Cells], states: list[State]) -> list[Cells]:
    return [cells.without(x.get("unit")) for cells, x in zip(columns, states, strict=True)]


def _side_by_side(blocks: list[Any]) -> Any:
    matrix = scipy.sparse.hstack(blocks, "csr", np.float32)
    matrix.sum_duplicates()
    return matrix
