"""A table's cells as text, whatever type their file or frame gave them."""

import datetime
from collections.abc import Iterable
from typing import Any

import numpy as np

STRINGS = np.dtypes.StringDType()
# In lower case. The last of them are a spreadsheet's errors.
MISSING = frozenset(
    ["", "?", "-", "--", ".", "\N{EM DASH}", "\N{EN DASH}", "na", "n/a", "n.a.", "nan", "nat"]
) | {"null", "<na>", "\\n", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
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


def as_strings(values: Iterable[Any]) -> np.ndarray:
    if isinstance(values, np.ndarray):
        if values.dtype.kind in "TUiu":
            return values.astype(STRINGS, copy=False)
        # As a list, float32 would gain digits, and some times would be integers.
        values = values if values.dtype.kind in "fM" else values.tolist()
    texts = [x if type(x) is str else cell_text(x) for x in values]
    try:
        return np.array(texts, STRINGS)
    except UnicodeError:  # half of a surrogate pair, as where JSON was cut inside an emoji
        return np.array([x.encode(errors="replace").decode() for x in texts], STRINGS)


def as_column(values: Any) -> np.ndarray:
    """Floats stay numbers: as text, 1.234 could be read with a decimal comma, as 1234."""
    if isinstance(values, np.ndarray) and values.dtype.kind != "O":
        return as_strings(values)
    types = set(map(type, values)) - {type(None)}
    is_exact = (type(x) is not int or abs(x) < 2**53 for x in values)
    if float in types and types <= {int, float} and all(is_exact):
        return np.array(list(values), float)
    return as_strings(values)


def join_columns(parts: list[np.ndarray]) -> np.ndarray:
    if len({part.dtype.kind for part in parts} - set("iuf")):
        parts = list(map(as_strings, parts))
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
