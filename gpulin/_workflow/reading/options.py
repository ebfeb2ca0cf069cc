"""How the caller asks for files to be read. The fields have the names of the command's flags."""

# ruff: noqa: RUF009

import dataclasses
import os
from typing import Any, ClassVar

from gpulin import _validation as rules
from gpulin.io._fields import MAX_COLUMNS, MAX_ROWS, as_columns
from gpulin.io._formats import FORMATS
from gpulin.io._read import COLUMN, COLUMNS, RULES, WORD
from gpulin.io._svmlight import MAX_INDEX
from gpulin.io._text_file import MAX_EXPANSION, MAX_LINE_LENGTH

PATH = rules.Rule("a path", lambda x: isinstance(x, str | os.PathLike))


def setting(rule: rules.Rule, default: Any = None, *, on: Any = None) -> Any:
    """A field. If True stands for `on`, as a flag with no value does, False stands for None."""
    return dataclasses.field(default=default, metadata={"rule": rule, "on": on})


def switch() -> Any:
    return setting(rules.FLAG, on=True)


def flag(name: str) -> str:
    return "--" + name.strip("_").replace("_", "-")


def refuse_options(options: Any, names: tuple[str, ...], reason: str) -> None:
    for name in names:
        if getattr(options, name, None) is not None:
            raise ValueError(f"{flag(name)} does not apply {reason}.")


@dataclasses.dataclass(kw_only=True)
class Reading:
    """None leaves a choice to the model's record, or to the file. Columns count from 0."""

    text: Any = setting(COLUMNS)
    label: Any = setting(COLUMNS)
    labels: Any = setting(PATH)
    weight: Any = setting(COLUMN)
    label_separator: str | None = setting(WORD)
    format: str | None = setting(rules.one_of(*FORMATS, "svmlight"))
    encoding: str | None = setting(WORD)
    delimiter: str | None = setting(RULES["delimiter"])
    header: bool | None = setting(rules.FLAG)
    quoted: bool | None = setting(rules.FLAG)
    sheet: str | None = setting(WORD)
    decimal: str | None = setting(rules.one_of(".", ","))
    day_first: bool | None = setting(rules.FLAG)
    zero_based: bool | None = setting(rules.FLAG)
    multilabel: bool | None = setting(rules.FLAG)
    max_index: int = setting(rules.COUNT, MAX_INDEX)
    max_columns: int = setting(rules.COUNT, MAX_COLUMNS)
    max_line_length: int = setting(rules.COUNT, MAX_LINE_LENGTH)
    max_expansion: int = setting(rules.COUNT, MAX_EXPANSION)
    # These settle the features, so only the options of training make them fields.
    all_columns = numeric = categorical = date = ignore = ngrams = chars = None  # type: Any
    max_rows = MAX_ROWS

    _exclusive: ClassVar[tuple[tuple[str, ...], ...]] = ()

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, rule, on = getattr(self, field.name), *field.metadata.values()
            if on is not None and rules.FLAG.accepts(value):
                value = on if value else None
            if value is None:
                value = field.default
            else:
                rules.require(field.name, value, rule)
            if rule is COLUMNS and isinstance(value, tuple):
                value = list(as_columns(value))
            setattr(self, field.name, os.fspath(value) if isinstance(value, os.PathLike) else value)
        for names in self._exclusive:
            if given := [name for name in names if getattr(self, name) is not None]:
                refuse_options(self, tuple(given[1:]), f"with {flag(given[0])}")
