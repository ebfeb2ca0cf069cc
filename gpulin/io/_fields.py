"""What a caller asks of a file, and finding columns by their names."""

import functools
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from gpulin._validation import option
from gpulin.io._text_file import MAX_EXPANSION, MAX_LINE_LENGTH, TextFile

MAX_ROWS, MAX_COLUMNS = 100_000_000, 100_000
# The first name wins over the others, which are equals.
_USUAL_NAMES = {
    "text": "text review message sentence content body comment tweet document doc sms post "
    "question description utterance v2 reviewtext commenttext messagetext tweettext",
    "label": "label labels class classes category categories target sentiment tag tags topic "
    "topics intent polarity y v1 classlabel",
}

Column = str | int
"""A name, or a position from 0."""


class Request(NamedTuple):
    """The caller's options, which beat the file's own evidence, which beats the `record`."""

    text: tuple[Column, ...] = ()
    label: tuple[Column, ...] = ()
    labelled: bool = True
    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    quoted: bool | None = None
    sheet: str | None = None
    id: Column | None = None
    """A further column to give, which messages call `id_role`."""
    id_role: str = "id"
    weight: Column | None = None
    max_rows: int = MAX_ROWS
    max_columns: int = MAX_COLUMNS
    max_line_length: int = MAX_LINE_LENGTH
    max_expansion: int = MAX_EXPANSION
    record: Mapping[str, Any] = {}
    """What was settled of an earlier file, such as the one that a model was trained on."""

    @property
    def expected(self) -> list[str]:
        """All the columns of the earlier file, if it was a table of features."""
        return self.record.get("columns", [])

    def columns(self, role: str, names: list[str]) -> tuple[Column, ...]:
        """Those given for the text or the label, or else the record's if the file has any."""
        given, earlier = getattr(self, role), as_columns(self.record.get(role))
        return earlier if not given and any(matches(role, x, names) for x in earlier) else given

    def matches(self, names: list[str]) -> tuple[list[int], list[int]]:
        """Where the text could be, and where the label could."""
        return self._places("text", names), self._places("label", names)

    def _places(self, role: str, names: list[str]) -> list[int]:
        return [i for x in self.columns(role, names) or [None] for i in matches(role, x, names)]

    @property
    def describes_a_table(self) -> bool:
        given = (self.delimiter, self.header, self.id)
        return bool(self.text or self.expected) or any(x is not None for x in given)

    @property
    def sought(self) -> list[str]:
        """The names that would show a row to be the header."""
        earlier = (x for role in ("text", "label") for x in as_columns(self.record.get(role)))
        given = (x for x in (*self.text, *self.label, self.id, self.weight) if isinstance(x, str))
        return [*given, *self.expected, *map(str, earlier)]


def as_columns(given: Any) -> tuple[Column, ...]:
    """One column, several or None."""
    several = given if isinstance(given, list | tuple) else [] if given is None else [given]
    return tuple(dict.fromkeys(x if isinstance(x, str) else int(x) for x in several))


def one_or_list(names: list[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else names


@functools.lru_cache(maxsize=1 << 12)
def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name)).casefold() or name.strip()


def plain_name(name: str) -> str:
    """Without case, spaces or punctuation. What is too long for a name stays as it is."""
    return _plain(name) if len(name) < 200 else name


def match_names(wanted: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """The position of each name, or else of the only other that differs just in its spelling."""
    exact, taken = {name: position for position, name in enumerate(names)}, set(wanted)
    if taken <= exact.keys():
        return [exact[name] for name in wanted]
    loose: dict[str, int | None] = {}
    for position, name in enumerate(names):
        if name not in taken:
            loose[plain_name(name)] = None if plain_name(name) in loose else position
    return [exact[name] if name in exact else loose.pop(plain_name(name), None) for name in wanted]


def matches(role: str, given: Column | None, names: list[str]) -> list[int]:
    """The positions of the names that could be the field of this role."""
    if isinstance(given, str) and given in names:
        return [position for position, name in enumerate(names) if name == given]
    plain = list(map(plain_name, names))
    usual = [plain_name(given)] if isinstance(given, str) else _USUAL_NAMES[role].split()
    wanted = usual[:1] if usual[0] in plain else usual
    return [position for position, name in enumerate(plain) if name in wanted]


def find_fields(
    file: TextFile, line: int | None, role: str, columns: Sequence[Column], names: list[str]
) -> list[int]:
    """The positions of the fields that were given, or of one with a usual name, if any has."""
    positions = []
    for given in columns if columns else (None,):
        if isinstance(given, int) and not 0 <= given < len(names):
            raise file.error(line, f"{option(role)} is outside the {len(names)} columns.")
        found = [given] if isinstance(given, int) else matches(role, given, names)
        if len(found) > 1:
            listed = ", ".join(repr(names[position]) for position in found)
            raise file.error(line, f"any of {listed} could be the {role}. Pass {option(role)}.")
        if given is not None and not found:
            message = f"there is no {given!r} among {listing(names)}"
            raise file.error(line, f"{message}. See {option(role)}, which also takes a number.")
        positions += found
    return list(dict.fromkeys(positions))


def check_width(file: TextFile, width: int, request: Request) -> None:
    if width > request.max_columns:
        message = f"there are {width:,} columns, above the limit of {request.max_columns:,}"
        raise file.past_limit(None, message, "max_columns")


def listing(names: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(repr(name[:30]) for name in names[:most])
    return f"{shown}, ..." if len(names) > most else shown
