"""The table that chooses the solver, against the manual and against real fits."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_wine

import gpulin
from bench.generated import embeddings, tagged_text, word_counts, zipf_text
from gpulin._solvers import Status, retry, routes
from tests.support import ROOT, blobs, objective


def test_the_manual_shows_the_table():
    rows = []
    for takes, solver, budget, is_last in routes.ROUTES:
        ending = "; no row follows" if is_last else ""
        rows.append(f"| {takes.__doc__} | `{solver}` | {budget.__doc__}{ending} |\n")
    page = (ROOT / "docs" / "solvers.md").read_text(encoding="utf-8")
    assert f"| --- | --- | --- |\n{''.join(rows)}\n" in page


L1 = {"l1_ratio": 1}
PREDICTIONS = [
    ("direct", gpulin.RidgeClassifier(alpha=0), lambda: embeddings(10_000, 200, 2)),
    ("newton", gpulin.RidgeClassifier(alpha=0), lambda: embeddings(10_000, 400, 2)),
    ("working_set", gpulin.LinearSVC(), lambda: tagged_text(2000, 3000, 100, 15)),
    ("active_set", gpulin.LogisticRegression(**L1), lambda: word_counts(400, 3000, 200, 3)),
    ("active_set", gpulin.LogisticRegression(**L1), lambda: load_breast_cancer(return_X_y=True)),
    ("proximal", gpulin.LogisticRegression(**L1), lambda: zipf_text(3000, 5000, 30)),
    ("dual_cd", gpulin.LogisticRegression(), lambda: zipf_text(3000, 5000, 30, 4)),
    ("dual_cd", gpulin.LinearSVC(), lambda: embeddings(4000, 256, 2)),
    ("direct", gpulin.LinearSVC(loss="hinge"), lambda: load_wine(return_X_y=True)),
    ("direct", gpulin.LogisticRegression(), lambda: blobs(1000, 100)),
    ("newton", gpulin.LogisticRegression(), lambda: embeddings(4000, 256, 2)),
    ("newton", gpulin.LogisticRegression(), lambda: word_counts(20_000, 200, 15, 2)),
]


@pytest.mark.parametrize(("solver", "model", "rows"), PREDICTIONS, ids=[x[0] for x in PREDICTIONS])
def test_the_first_row_that_fits_finishes(solver, model, rows):
    assert model.set_params(device="cpu").fit(*rows()).solver_ == solver


def test_no_row_follows_a_stage_that_stalls(monkeypatch):
    direct = routes.SOLVERS["direct"]

    def stalls(*arguments):
        return replace(direct(*arguments), gaps=np.ones(1), status=Status.STALLED)

    monkeypatch.setattr(routes, "SOLVERS", {"direct": stalls})
    X, y = load_breast_cancer(return_X_y=True)
    assert gpulin.RidgeClassifier(alpha=0, device="cpu").fit(X, y).solver_ == "direct"


def test_the_next_solver_takes_only_the_outputs_that_are_left(monkeypatch):
    widths, direct = [], routes.SOLVERS["direct"]

    def spoils_one(*arguments):
        found = direct(*arguments)
        found.weights[:, 1], found.gaps[1] = 0, 1
        return replace(found, status=Status.STALLED, duals=None)

    def counts(problem, start, duals, stopping):
        widths.append(problem.count)
        return routes.SOLVERS["newton64"](problem, start, duals, stopping._replace(max_work=np.inf))

    monkeypatch.setitem(routes.SOLVERS, "direct", spoils_one)
    monkeypatch.setitem(routes.SOLVERS, "newton", counts)
    X, y = blobs(classes=4)
    model = gpulin.LinearSVC(device="cpu").fit(X, y)
    assert (widths, model.solver_) == ([1], "newton")
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-12)


@pytest.mark.parametrize("make", [gpulin.LinearSVC, gpulin.LogisticRegression])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_a_failed_certificate_is_retried_and_is_of_the_returned_weights(
    backend, monkeypatch, make, penalty
):
    calls, certify = [], retry.certify
    monkeypatch.setattr(retry, "_FIRST_AIM", 300)
    monkeypatch.setattr(retry, "certify", lambda *x: calls.append(1) or certify(*x))
    X, y = zipf_text(300, 200, 10, 3)
    options = (
        {"penalty": penalty} if make is gpulin.LinearSVC else {"l1_ratio": 1.0 * (penalty == "l1")}
    )
    model = make(C=3, tol=1e-5, device=backend.device, **options).fit(X, y)
    assert len(calls) > 1 or model.solver_ not in ("dual_cd", "proximal")  # a Newton step is long
    assert model.optimality_gap_ <= model.tol
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-12)
    if make is gpulin.LogisticRegression:
        assert abs(model.intercept_.sum()) < 1e-6 * np.abs(model.intercept_).max()
