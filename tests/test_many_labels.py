"""Many labels: groups, rare labels, pruning, and scoring with sparse weights."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import f1_score, precision_recall_curve

import gpulin
from bench.generated import tagged_text
from gpulin._solvers import routes
from gpulin.text import top_features
from tests.support import blobs, each_storage, host, objective, run_python

X, Y = tagged_text(700, 1500, 120, 15)
X, Y = X.astype(float), Y[:, :40]
DENSE_Y, WEIGHTS = Y.toarray(), np.arange(700) % 3


@pytest.fixture
def small_groups(monkeypatch):
    monkeypatch.setattr("gpulin._arrays.room.outputs_at_once", lambda *_: 2)


@pytest.fixture
def panels(monkeypatch):
    """The widths of the panels that went to the solver for rare labels."""
    seen, solve = [], routes.SOLVERS["working_set"]
    monkeypatch.setitem(
        routes.SOLVERS, "working_set", lambda *x: seen.append(x[0].count) or solve(*x)
    )
    return seen


def dense_copy(model):
    return pickle.loads(pickle.dumps(model)).densify()


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "hinge", "tol": 1e-3},
        {"class_weight": "balanced", "intercept_scaling": 3, "n_jobs": 2},
        {"C": 20, "tol": 1e-9},
    ],
    ids=str,
)
def test_rare_labels_reach_the_optimum_over_every_row(panels, options):
    y = DENSE_Y.copy()
    y[:, 0], y[:, 1], y[:, 2] = False, False, np.arange(700) < 300
    model = gpulin.LinearSVC(**options).fit(X, scipy.sparse.coo_array(y), WEIGHTS)
    assert sum(panels) == 40
    costs = WEIGHTS[:, None]
    if "class_weight" in options:
        totals = np.where(y, WEIGHTS @ y, WEIGHTS @ ~y)
        costs = costs * WEIGHTS.sum() / (1 + (WEIGHTS @ y > 0)) / np.maximum(totals, 1e-9)
    assert model.objective_ == pytest.approx(objective(model, X, y, costs), rel=1e-10)
    at_once = clone(model).set_params(warm_start=True).fit(X, y, WEIGHTS)
    assert sum(panels) == 40
    assert model.objective_ * (1 - model.optimality_gap_) <= at_once.objective_
    assert model.objective_ == pytest.approx(at_once.objective_, rel=model.tol)
    assert model.optimality_gap_ <= model.tol


def test_the_certificate_sees_rows_that_the_working_sets_missed(monkeypatch, panels):
    monkeypatch.setattr("gpulin._solvers.working_set.solver._MAX_ROUNDS", 1)
    best = gpulin.LinearSVC().fit(X, Y)  # other solvers finish
    assert best.optimality_gap_ <= best.tol
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        rough = gpulin.LinearSVC(max_iter=1).fit(X, Y)
    assert sum(panels) == 80
    assert rough.objective_ == pytest.approx(objective(rough, X, DENSE_Y))
    assert rough.objective_ * (1 - rough.optimality_gap_) <= best.objective_ < rough.objective_


def test_many_classes_are_rare_labels_too(panels, capsys):
    y = np.array([f"c{x}" for x in np.arange(700) % 35])
    model = gpulin.LinearSVC(verbose=1).fit(X, y)
    assert sum(panels) == 35
    assert "35/35" in capsys.readouterr().err
    assert model.objective_ == pytest.approx(objective(model, X, y))
    assert model.optimality_gap_ <= model.tol


@pytest.mark.parametrize(
    "model",
    [
        gpulin.LinearSVC(class_weight="balanced"),
        gpulin.LogisticRegression(multi_class="ovr", l1_ratio=0.5),
        gpulin.RidgeClassifier([1, 2, 3, 4, 5]),
    ],
    ids=repr,
)
@pytest.mark.parametrize("multilabel", [False, True])
def test_groups_give_the_model_of_one_fit(request, model, multilabel):
    rows, y = blobs(80, 6, 5)
    y = scipy.sparse.csr_array(y[:, None] % 4 == np.arange(5)) if multilabel else y
    whole = clone(model).set_params(tol=1e-9).fit(rows, y, WEIGHTS[:80])
    request.getfixturevalue("small_groups")
    grouped = clone(whole).fit(rows, y, WEIGHTS[:80])
    assert grouped.objective_ == pytest.approx(whole.objective_, rel=1e-8)
    np.testing.assert_allclose(grouped.coef_, whole.coef_, atol=1e-3)
    np.testing.assert_allclose(grouped.intercept_, whole.intercept_, atol=1e-3)
    if "warm_start" in model.get_params():
        assert grouped.set_params(warm_start=True, tol=1e-3).fit(rows, y, WEIGHTS[:80]).n_iter_ <= 1


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (gpulin.LinearSVC(), DENSE_Y),
        (gpulin.LinearSVC(loss="hinge"), DENSE_Y[:, 5] | DENSE_Y[:, 6]),
        (gpulin.LogisticRegression(C=10), np.arange(700) % 3),
        (gpulin.LogisticRegression(C=30, l1_ratio=0.5), DENSE_Y[:, :3]),
    ],
    ids=["labels", "binary", "softmax", "elastic"],
)
def test_the_gap_is_that_of_the_weights_that_are_kept(monkeypatch, model, y):
    monkeypatch.setattr("gpulin._solvers.objective._MAX_COUPLED_SCORES", 1000)
    whole, pruned = clone(model).fit(X, y), clone(model).set_params(prune=0.05).fit(X, y)
    assert pruned.coef_.format == "csr"
    assert pruned.coef_.nnz == (abs(whole.coef_) >= 0.05).sum() < np.count_nonzero(whole.coef_)
    np.testing.assert_array_equal(pruned.coef_.toarray(), whole.coef_ * (abs(whole.coef_) >= 0.05))
    np.testing.assert_array_equal(pruned.intercept_, whole.intercept_)
    assert pruned.objective_ == pytest.approx(objective(dense_copy(pruned), X, y), rel=1e-10)
    assert pruned.optimality_gap_ >= 1 - whole.objective_ / pruned.objective_ > 0


@pytest.mark.parametrize(
    "model",
    [
        gpulin.LinearSVC(warm_start=True),
        gpulin.RidgeClassifier(),
        gpulin.NBSVM(),
        gpulin.LinearSVCCV([1], cv=2),
        gpulin.LogisticRegressionCV([10], cv=2, refit=False),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("multilabel", [False, True])
def test_a_pruned_model_is_saved_explained_and_exported(model, multilabel, tmp_path):
    wide = scipy.sparse.hstack([X[:200], scipy.sparse.csr_array((200, 90_000))], "csr")
    y = np.arange(200) % 3
    y = scipy.sparse.csr_array(np.eye(3)[y]) if multilabel else y
    model = clone(model).set_params(prune=0.03).fit(wide, y).fit(wide, y)
    dense = dense_copy(model)
    gpulin.save(model, tmp_path / "model")
    for copy in (model, gpulin.load(tmp_path / "model"), gpulin.to_sklearn(model)):
        np.testing.assert_allclose(copy.decision_function(wide), dense.decision_function(wide))
    assert abs(model.coef_.data).min() >= 0.03
    assert top_features(model, against=True) == top_features(dense, against=True)
    assert top_features(model, document=wide[:1]) == top_features(dense, document=wide[:1])


def test_an_l1_models_file_is_small(tmp_path):
    model = gpulin.LinearSVC(penalty="l1", tol=0.1).fit(X, Y[:, :10])
    gpulin.save(model, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 12 * np.count_nonzero(model.coef_) + 3000
    np.testing.assert_array_equal(gpulin.load(tmp_path / "model").coef_, model.coef_, strict=True)


@pytest.fixture(scope="module")
def tagger():
    return gpulin.LinearSVC(prune=0.05).fit(X, Y)


@each_storage
def test_sparse_weights_score_and_rank_in_runs_of_rows(monkeypatch, backend, tagger, store):
    for name in ("_SMALL_BYTES", "_HOST_RUN_BYTES", "_MAX_DEVICE_RUN_BYTES"):
        monkeypatch.setattr(f"gpulin._arrays.room.{name}", 8 * 40 * 9)
    monkeypatch.setattr("gpulin._arrays.room._MIN_HOST_RUN", 1)
    monkeypatch.setattr("gpulin._scoring.scores._MAX_GROUP_BYTES", 8 * 1500 * 16)
    monkeypatch.setattr("gpulin._scoring.sparse_weights._MIN_COMPILED_WORK", 0)
    monkeypatch.setattr("gpulin._scoring.sparse_weights.MIN_COMPILED_ROWS", 0)
    monkeypatch.setattr("gpulin._scoring.scores._MAX_DIRECT_WORK", 0)
    rows = X[:20].toarray()
    rows[3] = 0
    expected = rows @ tagger.coef_.toarray().T + tagger.intercept_
    placed = backend.put(store(rows))
    np.testing.assert_allclose(host(tagger.decision_function(placed)), expected)
    np.testing.assert_array_equal(host(tagger.predict(placed)), expected > 0)
    labels, scores = tagger.predict_top_k(placed, 3)
    assert hasattr(labels, "get") == hasattr(scores, "get") == (backend.device == "cuda")
    np.testing.assert_array_equal(host(labels), np.argsort(-expected, kind="stable")[:, :3])
    np.testing.assert_allclose(host(scores), -np.sort(-expected)[:, :3])
    rows[19, np.flatnonzero(tagger.coef_.getnnz(axis=0) == 0)[0]] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        tagger.predict_top_k(backend.put(store(rows)), 3)


@pytest.mark.parametrize("work", [0, np.inf], ids=["kernel", "scipy"])
def test_a_pruned_model_takes_no_room_for_unused_features(monkeypatch, tagger, work):
    monkeypatch.setattr("gpulin._scoring.sparse_weights._MIN_COMPILED_WORK", work)
    monkeypatch.setattr("gpulin._scoring.sparse_weights.MIN_COMPILED_ROWS", 0)
    spread = X.indices.astype(np.int64) << 24
    wide = scipy.sparse.csr_array((X.data, spread, X.indptr.astype(np.int64)), (700, 2**35))
    scores = clone(tagger).fit(wide, Y).decision_function(wide)
    np.testing.assert_allclose(scores, tagger.decision_function(X), atol=0.1)


def test_scores_follow_edits_to_a_sparse_coef(tagger):
    model = pickle.loads(pickle.dumps(tagger))
    for edit in (lambda x: None, lambda x: x.data[::2].fill(0), lambda x: x.eliminate_zeros()):
        edit(model.coef_)
        expected = X[:5] @ model.coef_.toarray().T + model.intercept_
        np.testing.assert_allclose(model.decision_function(X[:5]), expected)


@pytest.mark.parametrize(
    "model",
    [
        gpulin.LogisticRegression(),
        gpulin.Perceptron(),
        gpulin.BernoulliNB(),
        gpulin.ThresholdClassifier(gpulin.RidgeClassifier(), cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("classes", [2, 4])
def test_every_classifier_ranks_its_classes(monkeypatch, model, classes):
    monkeypatch.setattr("gpulin._estimators.selection.folds.MAX_SCORES", 100)
    rows, y = blobs(classes=classes)
    rows, y = pd.DataFrame(rows, columns=list("abcde")), np.array(list("wxyz"))[y]
    model = clone(model).fit(rows, y)
    expected = model.decision_function(rows)
    expected = np.column_stack([-expected, expected]) if classes == 2 else expected
    labels, scores = model.predict_top_k(rows, classes)
    np.testing.assert_array_equal(labels[:, 0], model.predict(rows))
    np.testing.assert_array_equal(labels, model.classes_[np.argsort(-expected, kind="stable")])
    np.testing.assert_allclose(scores, -np.sort(-expected))
    for k, message in ((0, "from 1 up"), (1.0, "integer"), (5, f"the {classes} classes")):
        with pytest.raises(ValueError, match=message):
            model.predict_top_k(rows, k)


@pytest.mark.parametrize("y", [Y, DENSE_Y], ids=["sparse", "dense"])
def test_a_shared_threshold_has_the_best_micro_f1(monkeypatch, tagger, y):
    monkeypatch.setattr("gpulin._estimators.selection.threshold.BEST_LABELS", 6)
    monkeypatch.setattr("gpulin._estimators.selection.folds.MAX_SCORES", 9000)
    weak = FrozenEstimator(clone(tagger).fit(X[:300], Y[:300]))
    model = gpulin.ThresholdClassifier(weak, average="micro").fit(X, y, WEIGHTS)
    scores, cells = weak.decision_function(X), np.repeat(WEIGHTS, 40)
    precision, recall, _ = precision_recall_curve(
        DENSE_Y.ravel(), scores.ravel(), sample_weight=cells
    )
    reached = f1_score(DENSE_Y, model.predict(X), average="micro", sample_weight=WEIGHTS)
    assert reached == pytest.approx(np.max(2 * precision * recall / (precision + recall + 1e-99)))
    model.set_params(keep_top_label=True).fit(X, y, WEIGHTS)
    options = {"average": None, "sample_weight": WEIGHTS, "zero_division": 0}
    np.testing.assert_allclose(model.f1_, f1_score(DENSE_Y, model.predict(X), **options))
    assert model.answered_precision_ == pytest.approx(model.score(X, DENSE_Y, WEIGHTS))
    with pytest.raises(ValueError, match="several labels a row"):
        gpulin.ThresholdClassifier(tagger, average="micro").fit(X, DENSE_Y.any(axis=1))


def test_a_sparse_y_scores_and_is_checked_as_a_dense_one(tagger):
    assert 0 < tagger.score(X, Y, WEIGHTS) == pytest.approx(tagger.score(X, DENSE_Y, WEIGHTS))
    twice = scipy.sparse.coo_array(([1, 1], ([0, 0], [1, 1])), (700, 40))
    for y, message in ((twice, "indicator matrix"), (Y[1:], "700"), (Y * np.nan, "indicator|NaN")):
        for call in (clone(tagger).fit, tagger.score):
            with pytest.raises(ValueError, match=f"{message}|699"):
                call(X, y)
    frame = pd.DataFrame(DENSE_Y.astype(int)).astype(pd.SparseDtype(int, 0))
    assert clone(tagger).fit(X, frame).objective_ == tagger.objective_


def test_a_sparse_y_of_20000_by_1000_stays_sparse():
    rows, y = tagged_text(20_000, 300, 1000, 5)
    model = gpulin.LinearSVC(prune=0.01, tol=0.5, n_jobs=1, device="cpu").fit(
        rows[:2000], y[:2000, :99]
    )
    # A panel's work takes 20 MB, and so would `y` at a byte a cell.
    assert peak_bytes(lambda: model.fit(rows, y)) < 30e6
    model.predict_top_k(rows, 1)
    assert peak_bytes(lambda: (model.predict_top_k(rows, 5), model.score(rows, y))) < 16e6
    assert peak_bytes(lambda: gpulin.MultinomialNB().fit(rows[:5000], y[:5000])) < 30e6


@pytest.mark.parametrize("unused", [0, 10**6])
def test_a_dense_coef_that_cannot_fit_is_refused_at_once(monkeypatch, panels, unused):
    monkeypatch.setattr("gpulin._arrays.host.memory._system_room", lambda: 2**27)
    rows = scipy.sparse.eye_array(20_000, 20_000 + unused, format="csr")
    with pytest.raises(MemoryError, match=r"prune=0\.01"):
        gpulin.LinearSVC(device="cpu").fit(rows, scipy.sparse.eye_array(20_000, 5000))
    assert not panels


def test_a_small_gpu_trains_in_groups_from_one_upload(counters):
    code = """
        import numpy as np, cudasim, gpulin
        from bench.generated import tagged_text
        from gpulin._arrays.cuda.backend import CudaBackend
        from gpulin._estimators.core.groups import Groups
        X, Y = tagged_text(600, 400, 40, 15)
        uploads, sizes, matrix, solved = [], [], CudaBackend.matrix, Groups._solved
        CudaBackend.matrix = lambda *x, **y: uploads.append(matrix(*x, **y)) or uploads[-1]
        Groups._solved = lambda *x: sizes.append(x[1].count) or solved(*x)
        model = gpulin.LinearSVC(C=0.1, tol=1e-3, prune=0.001, device="cuda").fit(X, Y)
        assert [x.min_batches for x in uploads] == [1] and len(sizes) > 1 and sum(sizes) == 40
        found, best = model.objective_, model.predict_top_k(X[:50], 3)[1]
        model.set_params(device="cpu")
        assert np.allclose(best, model.predict_top_k(X[:50], 3)[1], 0, 1e-5)
        print(abs(found / model.fit(X, Y).objective_ - 1) < 1e-3)
    """
    assert run_python(code, simulator=True, CUDASIM_MEMORY="2M").split() == ["True"]


def test_dask_rows_that_fit_no_worker_take_one_group_after_another(monkeypatch, small_groups):
    dask_array = pytest.importorskip("dask.array")
    monkeypatch.setattr("gpulin._estimators.core.certified.MIN_GROUP", 1)
    monkeypatch.setattr("gpulin._dask.cluster.free_host_bytes", lambda: 100)
    monkeypatch.setattr("gpulin._dask.cluster.joined_rows", None)
    rows, y = blobs(60, 4, 3)
    y, model = scipy.sparse.csr_matrix(np.eye(3)[y]), gpulin.RidgeClassifier(prune=0.05, tol=1e-9)
    found = clone(model).fit(dask_array.from_array(rows, (40, -1)), y)
    assert found.objective_ == pytest.approx(model.fit(rows, y).objective_, rel=1e-5)


def pruned_at_random(labels, width, share, seed=0):
    model, r = gpulin.LinearSVC(device="cpu"), np.random.default_rng(seed)
    table = r.integers(1, 4, (labels, width)) * (r.random((labels, width)) < share)
    model.coef_, model.intercept_ = scipy.sparse.csr_matrix(table, dtype="f4"), np.zeros(labels)
    model.classes_, model.n_features_in_ = np.arange(labels), width
    return model, table


@pytest.mark.parametrize("rows", [1, 3, 200])
@pytest.mark.parametrize("share", [0, 0.002, 0.3])
def test_a_pruned_model_ranks_alike_in_pieces_of_any_size(monkeypatch, rows, share):
    for name in ("_GROUP_WEIGHTS", "_INDEXED_WEIGHTS", "_LOOKED_UP_WEIGHTS"):
        monkeypatch.setattr(f"gpulin._scoring.sparse_weights.{name}", 100)
    monkeypatch.setattr("gpulin._scoring.scores._MAX_DIRECT_WORK", 500)
    model, table = pruned_at_random(60, 400, share)
    given = 1.0 * (np.random.default_rng(1).random((rows, 400)) < 0.02)
    expected = given @ table.T  # whole numbers, with many ties
    labels, scores = model.predict_top_k(scipy.sparse.csr_array(given), 7)
    np.testing.assert_array_equal(labels, np.argsort(-expected, kind="stable")[:, :7])
    np.testing.assert_array_equal(scores, -np.sort(-expected)[:, :7])


@pytest.mark.parametrize("rows", [1, 20, 600])
def test_ranking_adds_under_five_bytes_a_weight(monkeypatch, rows):
    for name in ("_GROUP_WEIGHTS", "_INDEXED_WEIGHTS", "_LOOKED_UP_WEIGHTS"):
        monkeypatch.setattr(f"gpulin._scoring.sparse_weights.{name}", 10_000)
    model, _ = pruned_at_random(2000, 2000, 0.3)
    given = scipy.sparse.random(rows, 2000, 0.003, "csr", np.float32, 0)
    model.predict_top_k(given.toarray(), 5)  # imports
    tracemalloc.start()
    model.predict_top_k(given, 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * model.coef_.nnz


def test_a_small_batch_loads_no_compiler():
    run_python(
        """
        import sys, numpy as np, scipy.sparse, gpulin
        model, r = gpulin.LinearSVC(device="cpu"), np.random.default_rng(0)
        model.classes_, model.n_features_in_ = np.arange(20), 2000
        model.coef_, model.intercept_ = r.normal(size=(2000, 20)).T, np.zeros(20)
        for form in (model.densify, model.sparsify):
            for rows in (1, 128, 2000):
                X = scipy.sparse.csr_array(1.0 * (r.random((rows, 2000)) < 0.05))
                expected = X.toarray() @ model.densify().coef_.T
                assert np.allclose(form().decision_function(X), expected)
        assert "numba" not in sys.modules
        """
    )
