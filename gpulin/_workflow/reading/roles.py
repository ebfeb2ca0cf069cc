"""Whether a file with columns holds documents or a table of features, and each column's role."""

import re
from typing import Any

from gpulin._tables.kinds import judge_kind, mean_words
from gpulin._validation import option
from gpulin._workflow.reading.options import Reading
from gpulin.io._cells import as_strings
from gpulin.io._columns import Table, unnamed
from gpulin.io._fields import as_columns, find_fields, listing, match_names, plain_name
from gpulin.io._formats import Content
from gpulin.io._layout import longest_column, mean_length, repeating_column
from gpulin.io._values import Cells

KIND_OPTIONS = {"numeric": "number", "categorical": "category", "date": "date", "ignore": "ignore"}
# Names, addresses and answers to a survey are shorter than this.
_LENGTH_OF_A_DOCUMENT = 40
_MANY_CLASSES = 30
# As in a URL or a path, which a table would leave out as an identifier.
_JOINED_WORDS = re.compile(r"[^\W\d_]{2}[./\\][^\W\d_]")


def text_columns(content: Content, table: Table, options: Reading) -> list[int] | None:
    """Those that make this a file of documents, if they are known. None if it is a table."""
    request, names, sample = content.request, table.names, table.sample
    if options.all_columns or any(getattr(options, name) for name in KIND_OPTIONS):
        return None
    if request.text or len(names) < 2:
        return _positions(request.text, names)
    try:
        labels = _given_labels(content, table)
    except ValueError:  # each way of reading has its own message for this
        labels = []
    groups = id_position(content, table)
    named = [i for i in request.matches(names)[0] if i not in labels + groups]
    if len(text := named or longest_column(sample, labels + groups)) != 1:
        return [] if len(names) == 2 and max(map(mean_words, sample)) >= 2 else None
    name, column = names[text[0]], sample[text[0]]
    is_asked = plain_name(name) == "text" or options.chars or options.ngrams
    if (kind := _kind(name, column)) in ("number", "date"):
        return text if is_asked and len(names) == 2 else None
    taken = text + groups + (labels or repeating_column(sample, text + groups) or [len(names) - 1])
    rest = ((names[i], sample[i]) for i in range(min(len(names), 100)) if i not in taken)
    others = sum(any(values) and _kind(own, values) != "ignore" for own, values in rest)
    if is_asked or named:
        return text if is_asked or others < 2 or mean_words(column) >= 2 else None
    if others > 1 and mean_length(column) < _LENGTH_OF_A_DOCUMENT and not _is_prose(column):
        if kind == "text":
            message = f"every column is used. For the text in {name!r} alone, pass --text."
            content.file.note("table", message)
        return None
    if others == 1 and kind == "ignore" and all(map(_JOINED_WORDS.search, filter(None, column))):
        return text
    # The longest column may be the label itself.
    fewest = min((len(set(values)) for values in sample if values is not column), default=0)
    is_label = not labels and 2 * len(set(column)) <= fewest
    return None if (others or is_label) and kind != "text" and mean_words(column) < 3 else text


def _is_prose(values: list[str]) -> bool:
    """Names and addresses have capitals and figures, and answers to a survey repeat."""
    filled = list(filter(None, values))
    words = [word for value in filled for word in value.split()]
    capitals = sum(word[0].isupper() or word[0].isdigit() for word in words)
    is_varied = 2 * len(set(filled)) > len(values)
    return is_varied and 2 * capitals < len(words) and mean_words(filled) >= 3


def guess_text_field(content: Content, table: Table, text: list[int]) -> None:
    """The reader of rows of cells makes this guess itself, but that of objects goes by names."""
    request = content.request
    if text and not (content.is_grid or request.text or request.matches(table.names)[0]):
        content.request = request._replace(text=(name := table.names[text[0]],))
        content.file.note("columns", f"{name!r} is taken as the text. If not, pass --text.")


def id_position(content: Content, table: Table) -> list[int]:
    """That of the column of ids or groups, if one is asked for."""
    request = content.request
    if request.id is None or not table.names:
        return []
    return find_fields(content.file, None, request.id_role, [request.id], table.names)


def _kind(name: str, values: list[str]) -> str:
    return judge_kind(Cells(name, as_strings(values)))[0]


def _positions(columns: Any, names: list[str]) -> list[int]:
    named = iter(match_names([x for x in columns if isinstance(x, str)], names))
    found = (x if isinstance(x, int) else next(named) for x in columns)
    return [position for position in found if position is not None]


def note_left_out(content: Content, table: Table, text: list[int]) -> None:
    """Once a file's documents are being read, so that the names of their columns are known."""
    roles = content.file.columns
    used = [str(x).strip() for role in ("text", "label") for x in as_columns(roles.get(role))]
    taken = _positions(used or content.request.label, table.names) + text
    taken += id_position(content, table)
    if not used and not content.request.label:
        taken += repeating_column(table.sample, taken)
    left = [
        name
        for i, name in enumerate(table.names)
        if i not in taken and any(table.sample[i]) and (name != unnamed(i) or not table.has_header)
    ]
    if left:
        message = f"only the text is used, and not {listing(left)}"
        content.file.note("left", f"{message}. To use every column, pass --all-columns.")


def _given_labels(content: Content, table: Table) -> list[int]:
    """Those that the caller gives, or the one with a usual name."""
    names = table.names
    if not table.has_header and (absent := [x for x in content.request.names if x not in names]):
        message = f"there is no header that has {listing(absent)}"
        raise content.file.error(None, f"{message}. Give the column's number, from 1.")
    if not content.request.label:  # `y` and `V1` are as usual for features
        amounts = {i for i in content.request.matches(names)[1] if _is_continuous(table.sample[i])}
        names = ["" if i in amounts else name for i, name in enumerate(names)]
    return find_fields(content.file, None, "label", content.request.label, names)


def _is_continuous(values: list[str]) -> bool:
    is_varied = len(set(values)) > max(len(values) / 2, _MANY_CLASSES)
    return is_varied and Cells("", as_strings(values[:50])).spelling("number").readable == 1


def training_roles(content: Content, table: Table, options: Reading) -> tuple[list[int], Any]:
    """The positions of the labels, and the kinds that the options give to other columns."""
    file, names, kinds = content.file, table.names, dict[str, str]()
    if not names or not table.sample[0]:
        raise file.error(None, "there are no rows.")
    if not (labels := _given_labels(content, table)):
        labels = _guess_label(table)
        if not labels:
            message = f"cannot tell which of {listing(names)} is the label"
            raise file.error(None, f"{message}. Pass {option('label')}.")
        file.note("label", f"{names[labels[0]]!r} is taken as the label. If not, pass --label.")
    if len(labels) == 1 and _is_continuous(table.sample[labels[0]]):
        message = f"the label, {names[labels[0]]!r}, has many numbers, and each becomes a class"
        file.note("amounts", f"{message}. To predict an amount, use a regressor from Python.")
    for flag, kind in {"text": "text", **KIND_OPTIONS}.items():
        columns = as_columns(getattr(options, flag))
        for position in find_fields(file, None, flag, columns, names) if columns else ():
            if position in labels or kinds.setdefault(names[position], kind) != kind:
                raise file.error(None, f"--{flag} gives {names[position]!r} a second role.")
    for position in id_position(content, table):  # a model must do without its groups' names
        kinds.setdefault(names[position], "ignore")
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
    ends = [] if table.has_header else [i for i in (len(table.names) - 1, 0) if i in repeats]
    if len(ends) == 2:  # numbers with many values are more likely a feature
        last, first = (len(set(table.sample[i])) for i in ends)
        return (
            [0]
            if last > max(first, _MANY_CLASSES) or mean_words(table.sample[-1]) >= 2
            else ends[:1]
        )
    words = (i for i in repeats if _kind("", table.sample[i]) != "number")
    if not ends and next(words, None) == len(table.names) - 1:  # measurements repeat too
        return repeats[-1:]
    return ends or (repeats if len(repeats) == 1 else [])


def later_roles(
    content: Content, table: Table, needed: list[str], label_names: list[str]
) -> tuple[Any, list[int]]:
    """Where a later file has each column that is `needed`, and its labels if they are sought."""
    file, request, names = content.file, content.request, table.names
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
        order = _in_order(content, table, len(features), labels)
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
    return found, labels or _later_labels(content, table, features, label_names)


def _in_order(content: Content, table: Table, count: int, labels: list[int]) -> list[int]:
    """The positions of so many features, which are all but the labels and any extra id."""
    request, rest = content.request, [i for i in range(len(table.names)) if i not in labels]
    if len(rest) > count and request.id is not None:
        rest = sorted(set(rest).difference(_positions([request.id], table.names)))
    if len(rest) != count or (request.labelled and not labels):
        raise content.file.error(
            None,
            f"there are {len(table.names)} columns with no names to match, but the model has "
            f"{count} and the label. See {option('header')} and {option('delimiter')}.",
        )
    return rest


def _later_labels(content: Content, table: Table, features: list[str], own: list[str]) -> list[int]:
    if own and len(labels := _positions(own, table.names)) == len(own):
        return labels
    taken = set(_positions(features, table.names))
    rest = ["" if i in taken else name for i, name in enumerate(table.names)]
    labels = find_fields(content.file, None, "label", (), rest) if len(own) < 2 else []
    if not own and not labels and len(taken) == len(rest) - 1:
        labels = [i for i in range(len(rest)) if i not in taken]
    if not labels:
        message = f"the label, {listing(own)}, is not" if own else "cannot tell the label"
        raise content.file.error(None, f"{message} among {listing(table.names)}. Pass --label.")
    return labels
