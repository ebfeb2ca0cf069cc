"""Which columns hold the text, the label, the ids and the weights, and rows read by those roles."""

from collections.abc import Container, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpulin._validation import option
from gpulin.io._cells import RECORD, as_text, pa, pc
from gpulin.io._fields import find_fields, listing, one_or_list
from gpulin.io._labels import written_labels
from gpulin.io._table import Table
from gpulin.io._values import Cells


class Roles(NamedTuple):
    """Positions among a table's columns."""

    label: list[int]
    text: list[int] = []  # noqa: RUF012
    features: dict[str, int | None] = {}  # noqa: RUF012
    """By their names in the model. One that is None is blank."""


class Batch(NamedTuple):
    """Rows of one file."""

    name: str
    lines: np.ndarray
    X: Any
    labels: Any = None
    ids: Any = ()
    weights: np.ndarray | None = None


def given_columns(table: Table, role: str, barred: Container[int] = ()) -> list[int]:
    """Of the text or the label: by the caller, the record, the format or a usual name."""
    columns = table.request.columns(role, table.names)
    absent = [x for x in columns if x not in table.names and type(x) is str]
    if absent and not table.has_header:
        message = f"there is no header that has {listing(absent)}"
        raise table.file.error(None, f"{message}. Give the column's number, from 1.")
    stated = [i for i, name in enumerate(table.names) if table.roles.get(name) == role == "label"]
    names = ["" if i in barred else name for i, name in enumerate(table.names)]
    return stated if stated and not columns else find_fields(table.file, None, role, columns, names)


def extra_columns(table: Table) -> list[int]:
    """Those that are neither features nor labels."""
    ids, weights = _ids_and_weights(table)
    return ids + weights


def _ids_and_weights(table: Table) -> tuple[list[int], list[int]]:
    request, file, names = table.request, table.file, table.names
    if not table.has_columns and (request.id, request.weight) != (None, None):
        flag = option("weight" if request.id is None else request.id_role)
        raise file.error(None, f"lines have no columns, so {flag} does not apply.")
    ids = [i for i, name in enumerate(names) if name == "path" and table.format == "folder"]
    weights = [i for i, name in enumerate(names) if table.roles.get(name) == "weight"]
    if request.id is not None and names:
        ids = find_fields(file, None, request.id_role, [request.id], names)
    if request.weight is not None and names:
        weights = find_fields(file, None, "weight", [request.weight], names)
    return ids, weights


def document_roles(table: Table) -> Roles:
    request, file, names, sample = table.request, table.file, table.names, table.sample
    if request.labelled and table.format == "lines" and file.sample.strip():
        raise file.error(None, "plain lines have no labels.")
    if not table.has_columns or not names:
        return Roles([1] if request.labelled and len(names) > 1 else [], [0] if names else [])
    if request.labelled and len(names) == 1:
        message = f"there is only one column, as in {(sample[0] or names)[-1][:40]!r}, and no label"
        raise file.error(None, f"{message}. See {option('delimiter')} and {option('quoted')}.")
    taken = extra_columns(table)
    text = given_columns(table, "text") or _as_in_training(table, "text")
    label = []
    if request.labelled:
        label = given_columns(table, "label") or _as_in_training(table, "label")
    if likely := text or longest_column(sample, label + taken):
        table.hold_documents(likely)
    text = text or guessed(table, "text", likely)
    if request.labelled:
        label = label or guessed(table, "label", repeating_column(sample, text + taken))
    if set(label) & set(text):
        raise file.error(None, f"{option('label')} and {option('text')} are the same column.")
    if table.has_header:
        found = {role: [names[i] for i in x] for role, x in (("text", text), ("label", label)) if x}
        table.settled |= {role: one_or_list(own) for role, own in found.items()}
    elif len(names) > 2 and (request.text or request.label):
        given = dict.fromkeys(request.text, "text") | dict.fromkeys(request.label, "label")
        table.settled["roles"] = [given.get(i, "") for i in range(len(names))]
    return Roles(label, text)


def guessed(table: Table, role: str, found: list[int]) -> list[int]:
    """The same column, once the guess is said. There must be one."""
    if not found:
        message = f"cannot tell which of {listing(table.names)} is the {role}. Pass {option(role)}"
        also = f", or see {option('format')}" if role == "text" else ""
        raise table.file.error(None, f"{message}{also}.")
    if len(table.names) > 1:
        table.file.guess(f"{table.names[found[0]]!r} is taken as the {role}", role)
    return found


def _as_in_training(table: Table, role: str) -> list[int]:
    """In a table that is as wide as a headerless training file, with or without its labels."""
    earlier, width = table.request.record.get("roles", ()), len(table.names)
    roles = [x for x in earlier if x != "label" or width == len(earlier)]
    return [i for i, own in enumerate(roles) if own == role] if len(roles) == width else []


def mean_length(column: list[str]) -> float:
    return sum(map(len, column)) / max(len(column), 1)


def longest_column(columns: list[list[str]], taken: list[int]) -> list[int]:
    """The one that is clearly so, or none."""
    lengths = sorted((mean_length(x), i) for i, x in enumerate(columns) if i not in taken)
    is_clear = len(lengths) == 1 or (lengths and lengths[-1][0] > 1.5 * lengths[-2][0])
    return [lengths[-1][1]] if is_clear else []


def repeating_column(columns: list[list[str]], taken: list[int]) -> list[int]:
    """The only other column that is filled, and is neither identifiers nor text, or none."""
    others = [i for i, column in enumerate(columns) if i not in taken and any(column)]
    if len(others) == 1 and max(map(len, columns)) < 10:
        return others
    for is_like_a_label in (
        lambda column: len(set(column)) < len(column),
        lambda column: 2 * len(set(column)) <= len(column),
        lambda column: sum(cell.count(" ") for cell in column) < len(column),
    ):
        if len(others := [i for i in others if is_like_a_label(columns[i])]) == 1:
            return others
    return []


def batches(table: Table, roles: Roles, rows: int | None) -> Iterator[Batch]:
    """Each `X` is a list of documents if the roles have text, or else an Arrow table."""
    file, is_empty = table.file, True
    ids, weights = _ids_and_weights(table)
    used = [*roles.text, *roles.features.values(), *roles.label, *ids, *weights]
    wanted = list(dict.fromkeys(i for i in used if i is not None))
    for found in table.tables(wanted, rows):
        lines, columns = found[0].to_numpy(), dict(zip(wanted, found.columns[1:], strict=True))
        if roles.text:
            X: Any = _documents(table, lines, [as_text(columns[i]) for i in roles.text])
        else:
            blank = pa.nulls(len(lines), pa.string())
            X = {name: blank if i is None else columns[i] for name, i in roles.features.items()}
            X = pa.table(X, metadata={RECORD: "{}"})
        batch, is_empty = Batch(file.name, lines, X), False
        if roles.label:
            named = {table.names[i]: columns[i] for i in roles.label}
            labels = written_labels(file.name, lines, named)
            labels = labels if table.has_columns else labels._replace(are_lists=False)
            batch = batch._replace(labels=labels)
        if weights and table.request.labelled:
            batch = batch._replace(weights=_weights(table, lines, weights[0], columns[weights[0]]))
        yield batch._replace(ids=as_text(columns[ids[0]]).to_pylist()) if ids else batch
    if is_empty and table.request.labelled and not table.request.record:
        raise file.error(None, "there are no rows.")


def _documents(table: Table, lines: np.ndarray, columns: list[Any]) -> list[str]:
    if len(columns) > 1:
        parts = [x.cast(pa.large_string()) for x in columns]
        columns = [pc.binary_join_element_wise(*parts, pa.scalar("\n", pa.large_string()))]
    texts = columns[0].to_pylist()
    blank = (i for i, text in enumerate(texts) if not text or text.isspace())
    if table.has_columns and (row := next(blank, None)) is not None:
        table.file.note("empty", f"rows with no text are kept, the first in line {lines[row]}.")
    return texts


def _weights(table: Table, lines: np.ndarray, position: int, column: Any) -> np.ndarray:
    cells = Cells(table.names[position], column)
    weights = cells.values("number", bool(cells.spelling("number").is_second))
    if table.roles.get(cells.name) == "weight":  # the format's own may be left out
        weights = np.where(np.isnan(weights), 1, weights)
    if not (weights >= 0).all():
        row = int(np.argmin(weights >= 0))
        value = as_text(column[row : row + 1])[0].as_py()
        message = f"a weight must be a number from 0 up, not {value[:30]!r}"
        raise table.file.error(int(lines[row]), f"{message}. See {option('weight')}.")
    return weights
