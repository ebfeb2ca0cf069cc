"""Where a table of documents starts, and which columns hold the text and the label."""

from typing import NamedTuple

from gpulin._validation import option
from gpulin.io._dialect import MAX_TITLE_ROWS, Row
from gpulin.io._fields import Request, find_fields, listing, one_or_list
from gpulin.io._grid import Grid
from gpulin.io._text_file import TextFile


class Layout(NamedTuple):
    first_line: int
    header: list[str] | None
    width: int
    """Up to the last column that has a name."""
    text: list[int]
    label: list[int]
    id: int | None


def find_layout(file: TextFile, grid: Grid, request: Request) -> Layout:
    rows = grid.sample
    titles = 0 if request.header is False or grid.width == 1 else _titles(rows)
    start = _named_header(rows, titles, request) if request.header is not False else None
    has_header = request.header if start is None else True
    if start is None:
        start = titles
    if any(not cells[0].lower().startswith("sep=") for _, cells in rows[:start]):
        file.note("title", f"what is above line {rows[start][0]} is taken as a title, and skipped.")
    (line, first), body = rows[start], [cells for _, cells in rows[start + 1 :]]
    if has_header is None and request.names:
        has_header = True
    width = max(i for i, cell in enumerate(first) if cell.strip()) + 1 if has_header else grid.width
    names = first[:width] if has_header else [""] * width
    columns = [[row[i].strip() for row in body or [first] if i < len(row)] for i in range(width)]

    text = find_fields(file, line, "text", request.text, names)
    label = find_fields(file, line, "label", request.label, names) if request.labelled else []
    text = text or _as_in_training(request, "text", width)
    if request.labelled and not label:
        label = _as_in_training(request, "label", width)
    role = request.id_role
    ids = [] if request.id is None else find_fields(file, line, role, [request.id], names)
    guessed = not text or (not label and request.labelled)
    if not (text := text or longest_column(columns, label + ids)):
        raise file.error(
            line,
            f"cannot tell which of {listing(first)} is the text. Pass "
            f"{option('text')}, or see {option('format')}.",
        )
    if request.labelled and not (label := label or repeating_column(columns, text + ids)):
        raise file.error(
            line, f"cannot tell which of {listing(first)} is the label. Pass {option('label')}."
        )
    if set(label) & set(text):
        raise file.error(line, f"{option('label')} and {option('text')} are the same column.")
    if has_header is None:
        has_header = width > 1 and _is_header(file, line, first, columns, text[0], label)
        guessed = True
    roles = {"text": text} | ({"label": label} if label else {})
    if guessed:
        places = {role: " and ".join(str(i + 1) for i in x) for role, x in roles.items()}
        file.note(
            "columns",
            f"line {line} is taken as {'the header' if has_header else 'data'}, and "
            + ", ".join(f"column {place} as the {role}" for role, place in places.items())
            + f". If not, pass {option('header')}, {option('text')} or {option('label')}.",
        )
    all_spill = len(body) > 2 and all(len(row) == width + 1 and row[-1] for row in body)
    if all_spill and label and len(set(columns[label[0]])) == len(body):  # R's row names
        raise file.error(line, "the header has one name too few. Add one for the first column.")
    if has_header:
        named = {role: [first[i] for i in positions] for role, positions in roles.items()}
        file.columns = {role: one_or_list(x) for role, x in named.items() if all(x)}
    elif width > 2 and (request.text or request.label):
        given = dict.fromkeys(request.text, "text") | dict.fromkeys(request.label, "label")
        file.columns = {"roles": [given.get(i, "") for i in range(width)]}
    first_line = line + 1 if has_header else line if start else 1
    header = first if has_header else None
    return Layout(first_line, header, width, text, label, ids[0] if ids else None)


def _as_in_training(request: Request, role: str, width: int) -> list[int]:
    """In a table that is as wide as the training file, with or without its labels."""
    roles = [x for x in request.roles if x != "label" or width == len(request.roles)]
    return [i for i, own in enumerate(roles) if own == role] if len(roles) == width else []


def _named_header(rows: list[Row], first: int, request: Request) -> int | None:
    """The first row that names both columns, or else the first after any titles that names one."""
    found = [request.matches(cells) for _, cells in rows[:MAX_TITLE_ROWS]]
    for position, (text, label) in enumerate(found):
        if text and label:
            return position
    if found[0][0] and not request.labelled and len(rows[0][1]) == 1:
        return 0
    named = [*found[first][0], *found[first][1]]
    later = [cells for _, cells in rows[first + 1 :]]
    # A class may be called "review", but then other rows have it too.
    recurs = any(cells[i : i + 1] == rows[first][1][i : i + 1] for i in named for cells in later)
    return first if named and not recurs else None


def _titles(rows: list[Row]) -> int:
    """How many rows of one filled cell stand above a wider table."""
    for position, (_, cells) in enumerate(rows[:MAX_TITLE_ROWS]):
        recurs = any(other[0] == cells[0] for _, other in rows[position + 1 :])
        if sum(bool(cell.strip()) for cell in cells) > 1 or (recurs and len(cells) > 1):
            return position
    return 0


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


def _is_header(
    file: TextFile,
    line: int,
    first: list[str],
    columns: list[list[str]],
    text: int,
    label: list[int],
) -> bool:
    """A header's cells don't recur below it, and its name for the text is short."""
    cells = [cell.strip() for cell in first] + [""] * len(columns)
    others = label or [i for i in range(len(columns)) if i != text]
    if any(cells[i] and cells[i] in columns[i] for i in others):
        return False
    if len(cells[text].split()) > 3 or len(cells[text]) > 40:
        return False
    repeats = any(2 * len(set(columns[i])) <= len(columns[i]) for i in others)
    if repeats and 2 * len(cells[text]) < mean_length(columns[text]):
        return True
    either = option("header", flag="header or --no-header")
    raise file.error(line, f"cannot tell whether this is a header. Pass {either}.")
