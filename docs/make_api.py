"""Write docs/api.md from the docstrings. Run `python -m docs.make_api` in the repository's root."""

import inspect
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from numpydoc.docscrape import NumpyDocString

import gpulin

PAGE = Path(__file__).with_name("api.md")
TOPICS = {
    gpulin: "[Estimators](estimators.md), [Choosing and judging](selection.md), "
    "[Tables](tables.md), [Saving models](model-files.md), [Devices](devices.md)",
    gpulin.accel: "[Unedited scripts](accel.md)",
    gpulin.text: "[Text](text.md)",
    gpulin.io: "[Reading files](files.md)",
    gpulin.metrics: "[Metrics](selection.md#metrics)",
    gpulin.plots: "[Plots](selection.md#plots)",
}
_INTRODUCTION = """\
<!-- Made from the docstrings by `python -m docs.make_api`. Edit those, not this page. -->

# API reference

These are all the public names. They keep working in every later release. What several names of a
module have in common is described once, in that module's shared tables. `help(name)` gives all of a
name's entries in one place and, for a class, an example. Methods that are inherited unchanged from
scikit-learn are not listed: `get_params` and `set_params`, for instance, and some transformers'
`fit_transform` and `get_feature_names_out`."""
_HEADERS = {
    "arguments": ("Argument", "Type", "Default", "Meaning"),
    "attributes": ("Attribute", "Type", "Meaning"),
    "methods": ("Method", "Arguments", "Meaning"),
}
# A row that fewer names have is easier to read in place than to look up.
_MIN_SHARERS = 3

Row = tuple[str, ...]


class Entry(NamedTuple):
    """An argument or attribute, as its docstring gives it."""

    name: str
    type: str
    default: str
    meaning: str


def public_objects(module: ModuleType) -> dict[str, Any]:
    """Its classes and then its functions, by their full names."""
    found = [getattr(module, name) for name in module.__all__]
    ordered = sorted(filter(callable, found), key=lambda x: (not inspect.isclass(x), x.__name__))
    return {f"{module.__name__}.{x.__name__}": x for x in ordered}


def own_methods(item: Any) -> dict[str, Any]:
    """The public methods that gpulin defines, since scikit-learn's change with its version."""
    methods = inspect.getmembers(item, inspect.isfunction) if inspect.isclass(item) else []
    return {
        name: method
        for name, method in methods
        if not name.startswith("_") and method.__module__.startswith("gpulin")
    }


def parse(item: Any) -> NumpyDocString:
    # `inspect.getdoc` would fall back on a parent's docstring.
    return NumpyDocString(inspect.cleandoc(item.__doc__ or ""))


def entries(item: Any, section: str) -> list[Entry]:
    """One for each name, also where a line such as `a, b : int` has several."""
    found = []
    for names, kind, lines in parse(item)[section]:
        kind, _, default = kind.partition(", default=")
        if kind.endswith("optional"):
            kind, default = kind.removesuffix("optional").rstrip(", "), "None"
        found += [Entry(name, kind, default, _joined(lines)) for name in names.split(", ")]
    return found


def _joined(lines: list[str]) -> str:
    return " ".join(" ".join(lines).split())


def _arguments(function: Any) -> str:
    """The signature, without `self` or annotations."""
    given = inspect.signature(function).parameters.values()
    bare = [x.replace(annotation=x.empty) for x in given if x.name != "self"]
    return re.sub(r"<class '(.*?)'>", r"\1", str(inspect.Signature(bare)))


def _rows(item: Any) -> dict[str, list[Row]]:
    real = inspect.signature(item).parameters

    def default(entry: Entry) -> str:
        if entry.name.startswith("**"):
            return ""
        value = real[entry.name].default
        return "required" if value is inspect.Parameter.empty else f"`{entry.default or value}`"

    return {
        "arguments": [
            (f"`{x.name}`", x.type, default(x), x.meaning) for x in entries(item, "Parameters")
        ],
        "attributes": [(f"`{x.name}`", x.type, x.meaning) for x in entries(item, "Attributes")],
        "methods": [
            (f"`{name}`", f"`{_arguments(method)}`", _joined(parse(method)["Summary"]))
            for name, method in own_methods(item).items()
        ],
    }


def _shared(rows: list[Row]) -> list[Row]:
    """Of each name's rows the commonest, if it is common enough."""
    chosen: dict[str, Row] = {}
    for row, count in Counter(rows).most_common():
        if count >= _MIN_SHARERS:
            chosen.setdefault(row[0], row)
    return sorted(chosen.values(), key=lambda row: row[0].strip("`").lower())


def _table(header: Row, rows: list[Row]) -> str:
    lines = [header, ("---",) * len(header), *rows]
    cells = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _link(text: str, heading: str) -> str:
    return f"[{text}](#{heading.lower().replace('.', '').replace(' ', '-')})"


def _module_blocks(module: ModuleType) -> Iterator[str]:
    objects = public_objects(module)
    rows = {name: _rows(item) for name, item in objects.items()}
    shared = {kind: _shared([x for own in rows.values() for x in own[kind]]) for kind in _HEADERS}
    shared_heading = f"Shared in {module.__name__}"
    yield f"## {module.__name__}"
    if any(shared.values()):
        yield f"### {shared_heading}"
        yield from (_table(_HEADERS[kind], found) for kind, found in shared.items() if found)
    for name, item in objects.items():
        doc = parse(item)
        yield f"### {name}"
        if not inspect.isclass(item):
            yield f"`{item.__name__}{_arguments(item)}`"
        yield "\n".join(doc["Summary"] + doc["Extended Summary"])
        for kind, header in _HEADERS.items():
            if own := [row for row in rows[name][kind] if row not in shared[kind]]:
                yield _table(header, own)
        if common := [
            f"- {_link(f'Shared {kind}', shared_heading)}: {names}."
            for kind in _HEADERS
            if (names := ", ".join(row[0] for row in rows[name][kind] if row in shared[kind]))
        ]:
            yield "\n".join(common)
        for names, kind, lines in doc["Returns"]:
            yield f"**Returns** ({names or kind}): {_joined(lines)}"


def render() -> str:
    index: list[Row] = []
    for module, topics in TOPICS.items():
        links = (_link(f"`{x.__name__}`", name) for name, x in public_objects(module).items())
        index.append((f"`{module.__name__}`", ", ".join(links), topics))
    blocks = [_INTRODUCTION, _table(("Module", "Names", "Topic pages"), index)]
    blocks += [block for module in TOPICS for block in _module_blocks(module)]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8", newline="\n")
