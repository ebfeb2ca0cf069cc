"""Any column as Arrow's, and its cells as text, whatever type their file or frame gave them."""

import contextlib
import datetime
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from gpulin._jit import LazyModule

pa: Any = LazyModule("pyarrow")
pc: Any = LazyModule("pyarrow.compute")
# In lower case. The last of them are a spreadsheet's errors.
MISSING = frozenset(
    ["", "?", "-", "--", ".", "\N{EM DASH}", "\N{EN DASH}", "na", "n/a", "n.a.", "nan", "nat"]
) | {"null", "<na>", "\\n", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
_THOUSANDS = re.compile(r"\.[0-9]{3}$")
_ROWS_OF_A_CHUNK = 200
_LISTS = (list, tuple, np.ndarray)
RECORD = b"gpulin"
"""The key of the metadata that marks a table as read from a file."""
TRUTHS = {"true": 1, "yes": 1, "false": 0, "no": 0}


def cell_text(value: Any) -> str:
    """A missing value is blank, and a whole number has no point."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating):
        is_whole = value.is_integer() and abs(float(value)) < 2**63
        return str(int(value)) if is_whole else str(value) if value == value else ""
    if isinstance(value, list | tuple | np.ndarray):
        return ", ".join(map(cell_text, value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, datetime.timedelta):
        return cell_text(value.total_seconds())
    text = "" if value is None else str(value)
    if isinstance(value, datetime.datetime):  # a spreadsheet has no date without a time
        text = text.removesuffix(" 00:00:00")
    return "" if text in ("<NA>", "NaT") else text


def as_text(values: Any) -> Any:
    """Any column as Arrow's strings, with none missing."""
    column = as_arrow(values)
    if pa.types.is_floating(column.type) or pa.types.is_temporal(column.type):
        distinct, codes = np.unique(column.to_numpy(), return_inverse=True)
        column = _texts(distinct).take(codes)
    elif is_list(column.type):
        column = _texts(column.to_pylist())
    elif not is_text(column.type):
        column = column.cast(pa.string())
    return column.fill_null("") if column.null_count else column


def is_text(kind: Any) -> bool:
    return kind.id in (pa.lib.Type_STRING, pa.lib.Type_LARGE_STRING)


def is_compact(kind: Any) -> bool:
    """Whether it stands for strings, which need not be made for each row."""
    return pa.types.is_boolean(kind) or (pa.types.is_dictionary(kind) and is_text(kind.value_type))


def is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def as_arrow(values: Any, *, compact: bool = False) -> Any:
    """Any column as a chunked array of numbers, dates, lists or strings, maybe `compact` ones."""
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        values = _converted(values)
    column = pa.chunked_array([values]) if isinstance(values, pa.Array) else values
    kind, types = column.type, pa.types
    is_number = types.is_integer(kind) or types.is_floating(kind)
    if is_number or is_text(kind) or is_list(kind) or (compact and is_compact(kind)):
        return column
    if is_list(getattr(kind, "storage_type", None)):  # a tensor
        return pa.chunked_array([x.storage for x in column.chunks], kind.storage_type)
    if types.is_dictionary(kind):
        parts = [y for x in column.chunks for y in as_arrow(x.dictionary).take(x.indices).chunks]
        return as_arrow(pa.chunked_array(parts) if parts else [])
    if types.is_duration(kind):
        return pc.divide(column.cast(pa.duration("us"), safe=False).cast(pa.int64()), 1e6)
    if types.is_decimal(kind) and kind.scale:
        return column.cast(pa.float64())
    if types.is_timestamp(kind) or types.is_date(kind):
        return column
    try:
        return column.cast(pa.large_string() if types.is_string_view(kind) else pa.string())
    except pa.ArrowException:
        return _texts(column.to_pylist())


def _converted(values: Any) -> Any:
    if hasattr(values, "to_arrow"):
        return values.to_arrow()
    if getattr(getattr(values, "dtype", None), "kind", "O") not in "OTUS" or hasattr(values, "cat"):
        with contextlib.suppress(pa.ArrowException, TypeError):
            array = pa.array(values, from_pandas=True)
            if "extension" not in str(array.type):  # such as the intervals of pandas' `cut`
                return array
    if not (type(values) is list and values and type(values[0]) in (int, float)):  # a slow failure
        with contextlib.suppress(pa.ArrowException, TypeError, UnicodeError):
            return pa.array(values, pa.string(), from_pandas=True)
    values = values.tolist() if hasattr(values, "tolist") else list(values)
    types = set(map(type, values)) - {type(None)}
    are_lists = not types.isdisjoint(_LISTS)
    if types == {bool}:
        return pa.array(values, pa.bool_())
    if types == {list}:
        with contextlib.suppress(pa.ArrowException, UnicodeError):
            return pa.array(values, pa.list_(pa.string()))
    if are_lists:
        values = [x if type(x) in _LISTS else [x] if cell_text(x) else None for x in values]
        types = set().union(*(map(type, x[:1] if hasattr(x, "dtype") else x or ()) for x in values))
    # Arrow would take other mixtures too, such as a number among dates for a time.
    if all(issubclass(x, int | float | np.number) and x is not bool for x in types):
        with contextlib.suppress(pa.ArrowException, OverflowError):
            return pa.array(values, from_pandas=True)
    if are_lists:
        ends = np.cumsum([0, *(0 if x is None else len(x) for x in values)])
        items = _texts(y for x in values if x is not None for y in x)
        return pa.LargeListArray.from_arrays(ends, items.combine_chunks())
    # Among text, the number 1.125 must not be open to a reading as 1125.
    return _texts(
        f"{x}0" if isinstance(x, float) and _THOUSANDS.search(str(x)) else x for x in values
    )


def _texts(values: Iterable[Any]) -> Any:
    """Half of a surrogate pair, as where JSON was cut inside an emoji, becomes "?"."""
    texts = [cell_text(x).encode(errors="replace") for x in values]
    return pa.chunked_array([pa.array(texts, pa.large_string())])


def joined_tables(tables: list[Any]) -> Any:
    """Of the same columns, whose types may differ as those of a JSON field do."""
    if any(table.schema != tables[0].schema for table in tables):
        columns = map(_joined, zip(*(table.columns for table in tables), strict=True))
        table = pa.table(list(columns), tables[0].column_names, metadata=tables[0].schema.metadata)
    else:
        table = pa.concat_tables(tables)
    return table.combine_chunks() if len(table) < _ROWS_OF_A_CHUNK * len(tables) else table


def _joined(parts: Any) -> Any:
    parts = list(map(as_arrow, parts))
    if all(is_text(part.type) for part in parts):
        parts = [part.cast(pa.large_string()) for part in parts]
    if len({part.type for part in parts}) > 1:
        return as_arrow([x for part in parts for x in part.to_pylist()])
    return pa.chunked_array([x for part in parts for x in part.chunks], parts[0].type)
