"""A table's delimiter and quoting, judged from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from gpulin._validation import option
from gpulin.io._fields import Request, check_width, plain_name
from gpulin.io._table import SAMPLE_ROWS
from gpulin.io._text_file import TextFile, split_lines

MAX_TITLE_ROWS = 20
DELIMITERS = "\t;,|"
_AMOUNT = re.compile(r"[^,\w]*\d+([. ]\d{3})*(,\d+)?\W*")
_WELL_QUOTED = re.compile(r'"(?:[^"]++|"")*+"')

Row = tuple[int, list[Any]]
"""The number of its first line, and its cells."""


class Dialect(NamedTuple):
    delimiter: str
    quoted: bool
    spaced: bool
    """Whether a space follows each delimiter, as people type them."""
    escaped: bool = False
    """Whether a quote inside quotes follows a backslash, as Spark and MySQL write it."""

    def rows(self, file: TextFile, lines: Iterable[str], first: int = 1) -> Iterator[Row]:
        # The limit is the whole process's, so it is only ever raised.
        csv.field_size_limit(max(csv.field_size_limit(), min(file.max_line_length, 2**31 - 1)))
        reader = csv.reader(
            (line + "\n" for line in lines),
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            escapechar="\\" if self.escaped else None,
            skipinitialspace=self.spaced,
            strict=True,
        )
        line = first
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + first
        except csv.Error as error:
            raise file.error(
                line,
                f"a quoted field does not end properly ({error}). Double the quotes inside it or, "
                f"if quotes are plain text here, pass {option('quoted', False)}.",
            ) from None


class Trial(NamedTuple):
    dialect: Dialect
    rows: list[Row]
    """Those that are not blank, up to any fault."""
    share_read: float
    names_found: int
    width: int
    """The commonest."""
    regularity: float
    doubtful: bool = False
    """Whether quotes are read as text, though they might enclose fields."""


def choose_dialect(file: TextFile, request: Request) -> Trial:
    lines, recorded = split_lines(file.sample)[:SAMPLE_ROWS], request.record.get("delimiter", "")
    declared = re.fullmatch(r'"?sep=(.)"?', lines[0], re.IGNORECASE)
    delimiters = request.delimiter or (declared[1] if declared else DELIMITERS + recorded)
    if '"' not in lines[0]:  # before so many cells are made
        check_width(file, 1 + max(map(lines[0].count, delimiters)), request)
    # After another delimiter, or under one name, a comma in numbers is their decimal mark.
    is_lone = "," not in lines[0] or (len(request.expected) == 2 and _AMOUNT.fullmatch(lines[0]))
    are_amounts = 2 * sum(map(bool, map(_AMOUNT.fullmatch, lines))) >= len(lines)
    has_one_name = lines[0].isidentifier()
    is_other = recorded not in ("", ",") or (has_one_name and len(request.expected) <= 2)
    if is_other and delimiters != "," and is_lone and are_amounts:
        delimiters = delimiters.replace(",", "")
    usual = {".csv": ",", ".tsv": "\t", ".tab": "\t"}.get(file.suffix, ",")

    def merit(trial: Trial) -> tuple[float, ...]:
        is_table, own = trial.width > 1, trial.dialect.delimiter
        # Commas are common in text, so they lose a tie to a delimiter that is not.
        doubt = (own == recorded != "," and is_table, own == usual and not is_table)
        return trial.names_found, round(trial.regularity, 1) if is_table else 0, *doubt

    trials = (_choose_quoting(file, lines, x, request) for x in dict.fromkeys(delimiters))
    best = max(trials, key=merit)
    may_be_aligned = request.labelled or len(request.expected) > 2
    if best.width > 1 or request.delimiter or has_one_name or not may_be_aligned:
        return best
    # Lines of words are a table only if all have as many, and some are numbers.
    spaced = _choose_quoting(file, lines, " ", request)
    is_regular = spaced.width > 2 and spaced.regularity == 1
    return spaced if is_regular and any(x[-1:].isdigit() for x in spaced.rows[-1][1]) else best


def _choose_quoting(file: TextFile, lines: list[str], delimiter: str, request: Request) -> Trial:
    bare = _WELL_QUOTED.sub('""', "\n".join(lines)).split("\n") if delimiter in ",;" else []
    follows = [line.partition(delimiter)[2][:1] == " " for line in bare if delimiter in line]
    spaced = sum(follows) > 0.6 * len(follows) > 0.6
    # Runs of spaces line up columns, where single ones would give rows of unequal widths.
    if delimiter == " " and len({line.count(" ") for line in lines if line}) > 1:
        spaced |= len({len(line.split()) for line in lines if line}) == 1
    quoted = _try(file, lines, Dialect(delimiter, request.quoted is not False, spaced), request)
    if quoted.share_read < 1 and '\\"' in file.sample:
        escaped = _try(file, lines, Dialect(delimiter, True, spaced, True), request)
        if escaped.regularity == 1 and escaped.width > 1:
            return escaped
    if request.quoted is not None:
        return quoted
    plain = quoted._replace(dialect=Dialect(delimiter, False, spaced))
    if '"' in file.sample:
        plain = _try(file, lines, plain.dialect, request)
    is_open = quoted.share_read == 1 and quoted.regularity == plain.regularity
    cells = [cell for _, row in plain.rows for cell in row if '"' in cell]
    mostly_quoted = 2 * sum(map(bool, map(_WELL_QUOTED.fullmatch, cells))) > len(cells)
    if is_open and not mostly_quoted and request.record.get("delimiter") == delimiter:
        return quoted if request.record["quoted"] else plain
    if delimiter != "\t":
        stray = quoted.share_read < 1 and plain.regularity == 1 and plain.width > 1
        return plain._replace(doubtful=True) if stray and not mostly_quoted else quoted
    # Many programs write tabs and never quote, so quoting has to show itself.
    if mostly_quoted or (quoted.share_read == 1 and quoted.regularity > plain.regularity):
        return quoted
    return plain._replace(doubtful=quoted.regularity == 1 and len(quoted.rows) < len(plain.rows))


def _try(file: TextFile, lines: list[str], dialect: Dialect, request: Request) -> Trial:
    rows, share_read, unread = [], 1.0, iter(lines)
    try:
        for row in dialect.rows(file, unread):
            if any(map(str.strip, row[1])):
                rows.append(row)
    except ValueError:
        # A sample may end inside a quoted field.
        was_cut = len(lines) == SAMPLE_ROWS or not file.has_ended
        if next(unread, None) is not None or not was_cut:
            share_read = (rows[-1][0] if rows else 0) / (len(lines) + 1)
    widths = Counter(len(cells) for _, cells in rows)
    width = max(widths, key=lambda size: (widths[size], size), default=0)
    body = [len(cells) for _, cells in rows]
    body = body[body.index(width) :] if body else [1]
    found = (names_in(cells, request) for _, cells in rows[:MAX_TITLE_ROWS])
    regularity = share_read * body.count(width) / len(body)
    return Trial(dialect, rows, share_read, max(found, default=0), width, regularity)


def names_in(cells: list[str], request: Request) -> int:
    """Whether they name the text, the label, or all the columns that are expected but one."""
    expected = set(map(plain_name, request.expected))
    has_all = len(expected) > 2 and len(expected.difference(map(plain_name, cells))) <= 1
    return sum(map(bool, request.matches(cells))) + has_all
