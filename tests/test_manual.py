"""The docstrings against the code, and the API reference against the docstrings."""

import ast
import doctest
import inspect
import re

import numpy as np
import pytest
from sklearn.base import is_regressor

import gpulin
from docs import make_api
from docs.make_api import entries, own_methods
from tests.support import blobs

MODULES = [gpulin, *filter(inspect.ismodule, (getattr(gpulin, x) for x in gpulin.__all__))]
PUBLIC = {name: x for module in MODULES for name, x in make_api.public_objects(module).items()}
CLASSES = {name: x for name, x in PUBLIC.items() if inspect.isclass(x)}
each_name = pytest.mark.parametrize("item", PUBLIC.values(), ids=PUBLIC.keys())
each_class = pytest.mark.parametrize("kind", CLASSES.values(), ids=CLASSES.keys())


def examples(item):
    texts = [item.__doc__, *(method.__doc__ or "" for method in own_methods(item).values())]
    return [doctest.DocTestParser().get_doctest(x, {}, item.__name__, None, 0) for x in texts]


def fitted(kind):
    """An instance with every attribute that it can have: a data frame gives the names."""
    pandas = pytest.importorskip("pandas")
    X, y = blobs()
    X = pandas.DataFrame(np.abs(X), columns=list("abcde"))
    if kind is gpulin.ThresholdClassifier:
        return kind(gpulin.LinearSVC()).fit(X, y)
    if kind is gpulin.RidgeClassifierCV:
        return kind(cv=3).fit(X, y)
    if kind is gpulin.text.DictVectorizer:
        return kind().fit(X.to_dict("records"))
    if "analyzer" in inspect.signature(kind).parameters:
        return kind().fit(["good fun", "bad plot"])
    return kind().fit(X, y / 2 if is_regressor(kind()) else y)


@each_name
def test_every_argument_is_documented(item):
    documented = [entry.name.lstrip("*") for entry in entries(item, "Parameters")]
    assert sorted(documented) == sorted(inspect.signature(item).parameters)


@each_name
def test_documented_defaults_are_the_real_ones(item):
    real = inspect.signature(item).parameters
    for name, _, default, _ in entries(item, "Parameters"):
        expected = real[name.lstrip("*")].default
        if default:
            value = eval(default, {"np": np, **vars(np)})
            # The type matters too: `min_df=1` is a number of documents, and 1.0 a share.
            assert (value, type(value)) == (expected, type(expected)), name
        elif inspect.isclass(item):
            assert expected is inspect.Parameter.empty, f"{name} has no documented default"


@each_class
def test_every_entry_has_a_type_and_its_own_description(kind):
    for entry in entries(kind, "Parameters") + entries(kind, "Attributes"):
        assert entry.type and entry.meaning, entry.name
        assert not re.search(r"\b(as in|those of) `", f"{entry.type} {entry.meaning}", re.I)
    assert [name for name, method in own_methods(kind).items() if not method.__doc__] == []


@each_class
def test_the_documented_attributes_are_the_fitted_ones(kind):
    model = fitted(kind)
    real = [x for x in dir(model) if re.fullmatch(r"[A-Za-z]\w*_", x) and hasattr(model, x)]
    documented = entries(kind, "Attributes")
    assert sorted(entry.name for entry in documented) == real
    for entry in documented:
        if entry.type != "classifier":
            assert type(getattr(model, entry.name)).__name__ in entry.type, entry.name


@each_class
def test_a_class_has_an_example_in_a_docstring_that_editors_can_see(kind):
    (definition,) = ast.parse(inspect.getsource(kind)).body
    assert ast.get_docstring(definition) == inspect.cleandoc(kind.__doc__)
    assert make_api.parse(kind)["Examples"]
    assert any(step.want for step in examples(kind)[0].examples)


@pytest.mark.parametrize(
    "name", [name for name, x in PUBLIC.items() if any(test.examples for test in examples(x))]
)
def test_the_example_prints_what_it_says(name, request):
    if name.startswith("gpulin.plots."):
        pyplot = pytest.importorskip("matplotlib.pyplot")
        pyplot.switch_backend("agg")
        request.addfinalizer(lambda: pyplot.close("all"))
    runner = doctest.DocTestRunner(verbose=False)  # it prints what differs
    assert not sum(runner.run(test).failed for test in examples(PUBLIC[name]))


def test_the_api_reference_is_whole_and_up_to_date():
    page = make_api.PAGE.read_text("utf-8")
    assert page == make_api.render(), "Run `python -m docs.make_api`."
    assert sorted(re.findall(r"^### (gpulin\.\S+)$", page, re.M)) == sorted(PUBLIC)
