"""A pytest plugin that records each test's outcome, and where its fits ran."""

import json
from collections import Counter
from pathlib import Path

import pytest

# Every class for which gpulin.accel has an adapter, but the one that is never fitted.
_SUPPORTED = (
    "LogisticRegression LinearSVC LinearSVR Ridge RidgeClassifier Lasso ElasticNet MultinomialNB "
    "BernoulliNB ComplementNB TfidfVectorizer CountVectorizer"
)
SUPPORTED = _SUPPORTED.split()

_outcomes, _fits = {}, Counter()


def pytest_addoption(parser):
    parser.addoption("--record", type=Path)
    parser.addoption("--accel", action="store_true")


def pytest_configure(config):
    if config.getoption("accel"):
        import gpulin.accel
        from gpulin.accel import _calls

        gpulin.accel.install(force=True)
        _calls.report = _count


def _count(call):
    names = (kind.__name__ for kind in type(call.estimator).__mro__)
    if "fit" in call.method and (name := next((x for x in names if x in SUPPORTED), None)):
        _fits[name, call.reason] += 1


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    name = f"{item.module.__name__.removeprefix('sklearn.').replace('.tests', '')}::{item.name}"
    name = name.removeprefix("tests.")
    if _outcomes.get(name, "passed") == "passed":  # in set-up, call and tear-down alike
        _outcomes[name] = report.outcome
    return report


def pytest_sessionfinish(session):
    fits = [[*key, count] for key, count in _fits.items()]
    session.config.getoption("record").write_text(json.dumps({"tests": _outcomes, "fits": fits}))
