"""The multiclass hinge, against LIBLINEAR's optimum."""

import numpy as np
import pytest
import scipy.sparse
from sklearn import svm

import gpulin
from tests.support import blobs

# It says so after 1,000 passes, and goes on.
pytestmark = pytest.mark.filterwarnings("ignore:Liblinear failed")


def objective(model, X, y, weights):
    table = np.column_stack([model.coef_, model.intercept_])
    table = np.vstack([-table, table]) / 2 if len(table) == 1 else table
    scores, right = X @ table[:, :-1].T + table[:, -1], y[:, None] == model.classes_
    losses = (scores + ~right).max(axis=1) - scores[right]
    return np.sum(table**2) / 2 + model.C * weights @ losses


def check(X, y, given, C=0.5, **options):
    shared = {"multi_class": "crammer_singer", "C": C, "class_weight": {0: 2.0}}
    model = gpulin.LinearSVC(**shared, **options).fit(given, y)
    peer = svm.LinearSVC(**shared, tol=1e-11, random_state=0).fit(X, y)
    own, optimum = (objective(x, X, y, 1 + (y == 0)) for x in (model, peer))
    assert model.objective_ == pytest.approx(own, rel=1e-9)
    assert model.optimality_gap_ <= model.tol
    assert own * (1 - model.optimality_gap_) <= optimum * (1 + 1e-9) <= own * (1 + 1e-6)
    return model


def test_on_every_device(backend):
    X, y = blobs(classes=4)
    check(X, y, backend.put(scipy.sparse.csr_array(X)), device=backend.device)


@pytest.mark.parametrize("classes", [2, 3, 12])
@pytest.mark.parametrize(("rows", "features", "C"), [(70, 5, 0.5), (30, 60, 10.0)])
@pytest.mark.parametrize("solvers", [None, "iterative", "compiled"])
def test_under_each_solver(classes, rows, features, C, solvers, request):
    if solvers:
        request.getfixturevalue(solvers)
    X, y = blobs(rows, features, classes)
    X[0] = 0
    check(X, y, scipy.sparse.csr_array(X) if solvers == "compiled" else X, C, device="cpu")


@pytest.mark.parametrize("C", [1.0, 10.0, 100.0])
@pytest.mark.parametrize("seed", range(3))
def test_newton_certifies_many_separable_classes_in_few_steps(iterative, seed, C):
    X, y = blobs(30, 60, 12, seed=seed)
    assert check(X, y, X, C, device="cpu").n_iter_ <= 200


def test_several_labels_a_row_are_refused():
    X, y = blobs(classes=3)
    with pytest.raises(ValueError, match="needs one class a row"):
        gpulin.LinearSVC(multi_class="crammer_singer").fit(X, np.eye(3)[y])
