"""Whether a file with columns holds documents, vectors or a table, and each column's role."""

import re
from typing import Any

from gpulin._tables.kinds import judge_kind, mean_words
from gpulin._validation import option
from gpulin._workflow.reading.options import Reading
from gpulin.io._fields import as_columns, find_fields, listing, match_names, plain_name
from gpulin.io._roles import (
    Roles,
    extra_columns,
    given_columns,
    guessed,
    longest_column,
    mean_length,
    repeating_column,
)
from gpulin.io._table import Table, unnamed
from gpulin.io._values import VECTOR_START, Cells

KIND_OPTIONS = {"numeric": "number", "categorical": "category", "date": "date", "ignore": "ignore"}
# Names, addresses and answers to a survey are shorter than this.
_LENGTH_OF_A_DOCUMENT = 40
_MANY_CLASSES = 30
# As in a URL or a path, which a table would leave out as an identifier.
_JOINED_WORDS = re.compile(r"[^\W\d_]{2}[./\\][^\W\d_]")


def _is_a_table(table: Table, options: Reading) -> bool:
    """By what the caller says, or the format."""
    flags = ("all_columns", "cross", *KIND_OPTIONS)
    return bool(table.roles) or any(getattr(options, name, None) for name in flags)


def _vector_columns(table: Table) -> list[int]:
    places = (i for i, x in enumerate(table.sample) if any(map(VECTOR_START.match, x[:20])))
    return [i for i in places if Cells(table.names[i], table.sample[i]).are_vectors]


def holds_vectors(table: Table, options: Reading) -> bool:
    return not options.text and not _is_a_table(table, options) and len(_vector_columns(table)) == 1


def vector_roles(table: Table) -> Roles:
    request, names = table.request, table.names
    found = _positions(as_columns(request.record.get("vector")), names) or _vector_columns(table)
    if len(found) != 1:
        message = f"the model takes svmlight or vectors, but no one column of {listing(names)}"
        raise table.file.error(None, f"{message} holds vectors.")
    labels = _given_labels(table) if request.labelled else []
    taken = found + extra_columns(table)
    if request.labelled:
        labels = labels or guessed(table, "label", repeating_column(table.sample, taken))
    table.settled["vector"] = names[found[0]]
    table.settled |= {"label": [names[i] for i in labels]} if labels else {}
    return Roles(labels, [], {names[found[0]]: found[0]})


def holds_documents(table: Table, options: Reading) -> bool:
    request, names, sample = table.request, table.names, table.sample
    if _is_a_table(table, options):
        return False
    if request.text or len(names) < 2:
        return True
    try:
        labels = _given_labels(table)
    except ValueError:  # each way of reading has its own message for this
        labels = []
    extra = extra_columns(table)
    named = [i for i in request.matches(names)[0] if i not in labels + extra]
    if len(text := named or longest_column(sample, labels + extra)) != 1:
        return len(names) == 2 and max(map(mean_words, sample)) >= 2
    name, column = names[text[0]], sample[text[0]]
    is_asked = bool(plain_name(name) == "text" or options.chars or options.ngrams)
    if (kind := _kind(name, column)) in ("number", "date", "vector"):
        return is_asked and len(names) == 2
    taken = text + extra + (labels or repeating_column(sample, text + extra) or [len(names) - 1])
    rest = ((names[i], sample[i]) for i in range(min(len(names), 100)) if i not in taken)
    others = sum(any(values) and _kind(own, values) != "ignore" for own, values in rest)
    if is_asked or named:
        return is_asked or others < 2 or mean_words(column) >= 2
    if others > 1 and mean_length(column) < _LENGTH_OF_A_DOCUMENT and not _is_prose(column):
        if kind == "text":
            message = f"every column is used. For the text in {name!r} alone, pass --text."
            table.file.note("table", message)
        return False
    if others == 1 and kind == "ignore" and all(map(_JOINED_WORDS.search, filter(None, column))):
        return True
    # The longest column may be the label itself.
    fewest = min((len(set(values)) for values in sample if values is not column), default=0)
    is_label = not labels and 2 * len(set(column)) <= fewest
    return not (others or is_label) or kind == "text" or mean_words(column) >= 3


def _is_prose(values: list[str]) -> bool:
    """Names and addresses have capitals and figures, and answers to a survey repeat."""
    filled = list(filter(None, values))
    words = [word for value in filled for word in value.split()]
    capitals = sum(word[0].isupper() or word[0].isdigit() for word in words)
    is_varied = 2 * len(set(filled)) > len(values)
    return is_varied and 2 * capitals < len(words) and mean_words(filled) >= 3


def _kind(name: str, values: list[str]) -> str:
    return judge_kind(Cells(name, values))[0]


def _positions(columns: Any, names: list[str]) -> list[int]:
    named = iter(match_names([x for x in columns if isinstance(x, str)], names))
    found = (x if isinstance(x, int) else next(named) for x in columns)
    return [position for position in found if position is not None]


def note_left_out(table: Table, used: Roles) -> None:
    taken = {*used.label, *used.text, *used.features.values(), *extra_columns(table)}
    left = [
        name
        for i, name in enumerate(table.names)
        if i not in taken and any(table.sample[i]) and (name != unnamed(i) or not table.has_header)
    ]
    if left:
        message = f"only the {'text' if used.text else 'vector'} is used, and not {listing(left)}"
        table.file.note("left", f"{message}. To use every column, pass --all-columns.")


def _given_labels(table: Table) -> list[int]:
    """`y` and `V1` are as usual for features, so amounts under such a name are no labels."""
    usual = [] if table.request.label else table.request.matches(table.names)[1]
    amounts = {i for i in usual if _is_continuous(table.sample[i])}
    return given_columns(table, "label", amounts)


def _is_continuous(values: list[str]) -> bool:
    is_varied = len(set(values)) > max(len(values) / 2, _MANY_CLASSES)
    return is_varied and Cells("", values[:50]).spelling("number").readable == 1


def training_roles(table: Table, options: Reading) -> tuple[list[int], Any]:
    """The positions of the labels, and the kinds that the options give to other columns."""
    file, names, kinds = table.file, table.names, dict[str, str]()
    if not names or not table.sample[0]:
        raise file.error(None, "there are no rows.")
    labels = _given_labels(table) or guessed(table, "label", _guess_label(table))
    if len(labels) == 1 and _is_continuous(table.sample[labels[0]]):
        message = f"the label, {names[labels[0]]!r}, has many numbers, and each becomes a class"
        file.note("amounts", f"{message}. To predict an amount, use a regressor from Python.")
    for flag, kind in {"text": "text", **KIND_OPTIONS}.items():
        columns = as_columns(getattr(options, flag))
        for position in find_fields(file, None, flag, columns, names) if columns else ():
            if position in labels or kinds.setdefault(names[position], kind) != kind:
                raise file.error(None, f"--{flag} gives {names[position]!r} a second role.")
    for position in extra_columns(table):  # a model must do without groups and weights
        kinds.setdefault(names[position], "ignore")
    stated = (x for x, own in table.roles.items() if own != "label")
    kinds = {x: table.roles[x] for x in stated if names.index(x) not in labels} | kinds
    # pandas and R write their index first, with no name.
    is_index = table.has_header and names[0] == unnamed(0) and 0 not in labels
    if is_index and names[0] not in kinds and _kind("index", table.sample[0]) == "ignore":
        kinds[names[0]] = "ignore"
        file.note("index", "the first column is left out, as it has no name and tells rows apart.")
    if len(labels) == len(names):
        raise file.error(None, "there is no column but the labels.")
    return labels, kinds


def _guess_label(table: Table) -> list[int]:
    """Without a header it is by custom at one end. Otherwise it is the only one that repeats."""
    repeats = [i for i, x in enumerate(table.sample) if any(x) and 2 * len(set(x)) <= len(x)]
    if len(table.names) == 2 and not repeats and len(set(table.sample[1])) < len(table.sample[1]):
        return [1]
    ends = [] if table.has_header else [i for i in (len(table.names) - 1, 0) if i in repeats]
    if len(ends) == 2:  # numbers with many values are more likely a feature
        last, first = (len(set(table.sample[i])) for i in ends)
        is_first = last > max(first, _MANY_CLASSES) or mean_words(table.sample[-1]) >= 2
        return [0] if is_first else ends[:1]
    words = (i for i in repeats if _kind("", table.sample[i]) != "number")
    if not ends and next(words, None) == len(table.names) - 1:  # measurements repeat too
        return repeats[-1:]
    return ends or (repeats if len(repeats) == 1 else [])


def later_roles(table: Table, needed: list[str], label_names: list[str]) -> tuple[Any, list[int]]:
    """Where a later file has each column that is `needed`, and its labels if they are sought."""
    file, request, names = table.file, table.request, table.names
    features = [name for name in request.expected if name not in label_names]
    had_header = any(x not in (unnamed(i), f"x{i}") for i, x in enumerate(request.expected))
    is_given = request.label and (request.labelled or len(names) > len(features))
    labels = find_fields(file, None, "label", request.label, names) if is_given else []
    found = match_names(needed, names)
    if not table.has_header or (None in found and not had_header):
        if not labels and len(names) == len(request.expected):
            labels = [i for i, name in enumerate(request.expected) if name in label_names]
        elif not labels and not label_names and len(names) > len(features):
            labels = [len(names) - 1]
        order = _in_order(table, len(features), labels)
        positions = dict(zip(features, order, strict=True))
        if had_header:
            file.note("order", "with no header, columns are taken in the training file's order.")
        return [positions[name] for name in needed], labels if request.labelled else []
    if absent := [name for name, i in zip(needed, found, strict=True) if i is None]:
        message = f"columns that the model needs are absent: {listing(absent)}"
        if not table.is_sparse or len(absent) == len(needed):
            raise file.error(None, f"{message}. There are {listing(names)}.")
        file.note("absent", f"{message}. They are taken as missing values.")
    if not request.labelled:
        return found, []
    return found, labels or _later_labels(table, features, label_names)


def _in_order(table: Table, count: int, labels: list[int]) -> list[int]:
    """The positions of so many features, which are all but the labels and any extra id."""
    request, rest = table.request, [i for i in range(len(table.names)) if i not in labels]
    if len(rest) > count and request.id is not None:
        rest = sorted(set(rest).difference(_positions([request.id], table.names)))
    if len(rest) != count or (request.labelled and not labels):
        raise table.file.error(
            None,
            f"there are {len(table.names)} columns with no names to match, but the model has "
            f"{count} and the label. See {option('header')} and {option('delimiter')}.",
        )
    return rest


def _later_labels(table: Table, features: list[str], own: list[str]) -> list[int]:
    if own and len(labels := _positions(own, table.names)) == len(own):
        return labels
    taken = set(_positions(features, table.names))
    rest = ["" if i in taken else name for i, name in enumerate(table.names)]
    labels = find_fields(table.file, None, "label", (), rest) if len(own) < 2 else []
    if not own and not labels and len(taken) == len(rest) - 1:
        labels = [i for i in range(len(rest)) if i not in taken]
    if not labels:
        message = f"the label, {listing(own)}, is not" if own else "cannot tell the label"
        raise table.file.error(None, f"{message} among {listing(table.names)}. Pass --label.")
    return labels
