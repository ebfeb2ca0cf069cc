"""Imports go down the layers of docs/architecture.md, and never in a circle."""

import ast
import graphlib
import importlib.util
import re
from collections import Counter

import pytest

from tests.support import ROOT

# From the top down. Packages in one row don't import each other.
LAYERS = [
    "__main__",
    "_cli",
    "__init__",
    "_workflow",
    "accel plots _ahead _diagnostics",
    "_storage",
    "_estimators _tables",
    "text io metrics",
    "_dask",
    "_solvers",
    "_scoring",
    "_losses _penalties",
    "_arrays",
    "_state",
    "_jit _validation",
]
DEPTH = {name: depth for depth, row in enumerate(LAYERS) for name in row.split()}
# Where a library may be imported, as a pattern of module names.
HOMES = {
    "cupy cupyx": r"\._arrays\.|\.cuda$",
    "numba llvmlite": r"\._jit\.",
    "dask distributed": r"\._dask\.",
    "scipy": r"^gpulin\.(?!_solvers|_losses|_penalties|_jit|_dask|_estimators|metrics)|\.selection",
    "sklearn": r"^gpulin\.(?!_solvers|_losses|_penalties|_jit|_dask)",
}
PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for path in sorted((ROOT / "gpulin").rglob("*.py"))
}


def resolved(name):
    """The file that holds a dotted name, or else its library."""
    if name.partition(".")[0] != "gpulin":
        return name.partition(".")[0]
    own = next((x for x in (name, f"{name}.__init__") if x in PATHS), None)
    return own or resolved(name.rpartition(".")[0])


def imports(source, module):
    """Wherever they stand, and also those that are made from a string."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (resolved(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            relative = "." * node.level + (node.module or "")
            base = importlib.util.resolve_name(relative, module.rpartition(".")[0])
            yield from (resolved(f"{base}.{alias.name}") for alias in node.names)
        elif isinstance(node, ast.Call) and re.search(
            "LazyModule|import_module", ast.unparse(node.func)
        ):
            yield from (resolved(x.value) for x in node.args if isinstance(x, ast.Constant))


GRAPH = {module: set(imports(path.read_text(), module)) for module, path in PATHS.items()}


def test_every_form_of_import_is_seen():
    source = """
import os, gpulin.io
from gpulin import text, LinearSVC
from .._cli import main
def later():
    LazyModule("gpulin._dask")
"""
    found = " ".join(sorted(imports(source, "gpulin._arrays.place"))).replace("gpulin.", "")
    assert found == "__init__ _cli.main _dask.__init__ io.__init__ text.__init__ os"


@pytest.mark.parametrize("module", GRAPH)
def test_imports_go_down_the_layers(module):
    own = module.split(".")[1]
    for name in GRAPH[module] & PATHS.keys():
        other = name.split(".")[1]
        assert other == own or DEPTH[other] > DEPTH[own], f"it imports {name}"
    for libraries, home in HOMES.items():
        assert re.search(home, module) or not GRAPH[module] & set(libraries.split())


def test_there_is_no_import_cycle():
    graphlib.TopologicalSorter(GRAPH).prepare()


def test_the_array_layer_names_no_token_file_format_or_solver():
    words = r"token|n-?gram|svmlight|csv|newton|coordinate|minibatch|proximal|softmax|hinge|solver"
    for path in (ROOT / "gpulin" / "_arrays").rglob("*.py"):
        assert not re.findall(words, path.read_text().lower()), path


def test_solvers_do_not_know_which_loss_they_have():
    general = {f"gpulin._losses.{name}" for name in ("__init__", "base", "margin")}
    for module, names in GRAPH.items():
        if module.startswith("gpulin._solvers"):
            assert {name for name in names if "._losses" in name} <= general, module


def test_the_command_imports_only_the_workflow_and_public_names():
    for module, names in GRAPH.items():
        if module.startswith("gpulin._cli"):
            private = {x for x in names & PATHS.keys() if re.search(r"\._(?!_init__|cli)", x)}
            assert private <= {"gpulin._workflow.__init__"}, module


def test_only_the_array_layer_asks_whether_it_is_on_the_host():
    asking = [name for name, path in PATHS.items() if re.search(r"\bis_host\b", path.read_text())]
    assert asking
    assert [name for name in asking if "._arrays." not in name] == []


def test_no_folder_has_over_twenty_files():
    assert max(Counter(path.parent for path in PATHS.values()).values()) <= 20
