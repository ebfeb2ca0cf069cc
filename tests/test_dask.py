"""Dask arrays: on the local scheduler, and on a cluster of two worker processes."""

import os
import signal
import sys
import time
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone

import gpulin
from bench import data, generated
from tests.support import assert_same_model, blobs, each_storage, host, objective, run_python

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

CERTIFIED = [
    gpulin.LinearSVC(class_weight="balanced"),
    gpulin.LinearSVC(loss="hinge", tol=1e-3),
    gpulin.LogisticRegression(),
    gpulin.LogisticRegression(l1_ratio=1, C=0.3, tol=1e-3),
    gpulin.RidgeClassifier(),
    gpulin.Ridge(),
]


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def chunked(X, cuts=(7, 7, 40), known=True, convert=lambda block: block):
    """Uneven chunks, one of them empty."""
    bounds = list(zip((0, *cuts), (*cuts, X.shape[0]), strict=True))
    parts = [
        da.from_delayed(
            dask.delayed(convert)(dask.delayed(X[a:b], traverse=False)),
            (b - a if known else np.nan, X.shape[1]),
            meta=X[:0],
        )
        for a, b in bounds
    ]
    return da.concatenate(parts, allow_unknown_chunksizes=True)


def sorted_blobs(classes):
    X, y = blobs(70, 4, classes)
    return X[np.argsort(y)][3:], np.sort(y)[3:]


@pytest.mark.parametrize("model", CERTIFIED, ids=repr)
@pytest.mark.parametrize("task", ["binary", "classes", "labels"])
def test_blocks_reach_the_single_machines_optimum(model, task):
    X, y = sorted_blobs(2 if task == "binary" else 3)
    y = np.column_stack([y == 0, y > 0, y > 9]).astype(int) if task == "labels" else y
    X = scipy.sparse.csr_array(X) if task == "classes" else X
    weights, blocks = np.arange(len(y)) % 3, chunked(X, known=task != "classes")
    single = clone(model).fit(X, y, weights)
    model = clone(model).fit(blocks, da.from_array(y, chunks=11), weights)
    assert model.optimality_gap_ <= model.tol
    assert model.objective_ == pytest.approx(single.objective_, rel=model.tol)
    predicted = model.predict(blocks)
    assert isinstance(predicted, da.Array)
    np.testing.assert_allclose(predicted.compute(), model.predict(X))
    assert model.score(blocks, y, weights) == pytest.approx(model.score(X, y, weights))


@each_storage
@pytest.mark.parametrize("model", [gpulin.MultinomialNB(), gpulin.BernoulliNB()])
def test_naive_bayes_adds_up(store, model):
    X, y = sorted_blobs(3)
    X, y = store(np.abs(X)), np.array(["a", "b", "c"])[y]
    assert_same_model(clone(model).fit(chunked(X), y), model.fit(X, y), atol=1e-12)
    np.testing.assert_allclose(model.predict_proba(chunked(X)).compute(), model.predict_proba(X))


@pytest.mark.parametrize(
    "search", [gpulin.LinearSVCCV, gpulin.LogisticRegressionCV, gpulin.RidgeCV]
)
def test_a_search_scores_the_folds_that_it_says(search):
    X, y = sorted_blobs(2)
    model = search([0.01, 1], cv=2, tol=1e-8).fit(chunked(X, cuts=(30,)), y)
    turns = np.concatenate([np.arange(30), 1 + np.arange(len(y) - 30)]) % 2
    single = (
        clone(model).set_params(cv=[(turns != fold, turns == fold) for fold in (0, 1)]).fit(X, y)
    )
    for name in ("train_scores_", "validation_scores_", "coef_"):
        np.testing.assert_allclose(getattr(model, name), getattr(single, name), atol=1e-3)


@pytest.mark.parametrize(
    "model",
    [
        gpulin.Perceptron(average=True),
        gpulin.SGDClassifier(random_state=0),
        gpulin.SGDClassifier("modified_huber", random_state=0),
    ],
)
def test_mixing_learns_even_from_sorted_blocks(model):
    X, y = blobs(300, 6, 3, spread=3)
    X, y = X[np.argsort(y)], np.sort(y)
    mixed = clone(model).fit(chunked(X, (50, 130, 220)), y)
    assert mixed.score(X, y) > model.fit(X, y).score(X, y) - 0.05
    if hasattr(model, "predict_proba"):
        lazy = mixed.predict_proba(chunked(X))
        np.testing.assert_allclose(lazy.compute(), mixed.predict_proba(X))
    assert mixed.partial_fit(X, y).score(X, y) > 0.8


def test_mixing_is_the_mean_of_the_blocks_epochs():
    X, y = blobs()
    model = gpulin.Perceptron(max_iter=1, tol=None, shuffle=False)
    parts = [clone(model).fit(X[rows], y[rows]).coef_ for rows in (slice(20), slice(20, None))]
    np.testing.assert_allclose(model.fit(chunked(X, (20,)), y).coef_, (parts[0] + 2 * parts[1]) / 3)


@pytest.fixture
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),
        dask.config.set(scheduler=None),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_many_labels_are_spread_over_the_workers(client):
    (X, y), weights = generated.tagged_text(400, 1500, 70, 15), np.arange(400) % 3
    single = gpulin.LinearSVC(class_weight="balanced", prune=1e-9).fit(X, y, weights)
    blocks = chunked(X, known=False)
    with dask.config.set(scheduler=client):
        model = clone(single).fit(blocks, y, weights)
    # Only a worker that has trained rare labels from start to finish has loaded their kernels.
    loaded = client.run(lambda: "gpulin._solvers.working_set.kernels" in sys.modules)
    assert list(loaded.values()) == [True, True]
    for each in (model, clone(single).fit(blocks, y, weights)):
        assert each.objective_ == pytest.approx(single.objective_, rel=single.tol)
    labels, scores = dask.compute(*model.predict_top_k(blocks, 2))
    np.testing.assert_array_equal(labels, model.predict_top_k(X, 2)[0])
    exact = X.astype(float) @ model.coef_.toarray().T + model.intercept_
    np.testing.assert_allclose(scores, np.take_along_axis(exact, labels, 1), atol=1e-6)
    assert model.score(blocks, y) == pytest.approx(model.score(X, y.toarray()))


def test_cupy_blocks_on_two_workers(cuda, client):
    X, y = sorted_blobs(3)
    expected = gpulin.LogisticRegression().fit(X, y).objective_
    for stored in (X, scipy.sparse.csr_array(X)):
        blocks = chunked(stored, (30,), convert=cuda.put)
        model = gpulin.LogisticRegression().fit(blocks, y)
        assert model.device_ == "cuda:0"
        assert objective(model, X, y) == pytest.approx(expected, rel=1e-4)
        # On one worker, since Dask moves a CuPy array with a driver that the simulator lacks.
        lazy = model.predict(chunked(stored, (30,), convert=cuda.put)).map_blocks(host, meta=y[:0])
        labels = client.compute(lazy, workers=[min(client.nthreads())]).result(timeout=60)
        np.testing.assert_array_equal(labels, model.predict(X))


def test_rows_stay_on_their_workers_even_if_one_has_them_all(client):
    X, y = blobs(1600, 60)
    blocks = da.from_array(X, (100, 60)).map_blocks(np.copy)
    blocks = client.persist(blocks, workers=[min(client.nthreads())])
    distributed.wait(blocks)

    def largest_arrival(dask_worker):
        log = dask_worker.transfer_incoming_log
        return max((size for entry in log for size in entry["keys"].values()), default=0)

    model = gpulin.LogisticRegression().fit(blocks, y)
    assert objective(model, X, y) == pytest.approx(clone(model).fit(X, y).objective_, rel=1e-4)
    assert 0 < max(client.run(largest_arrival).values()) < X[:100].nbytes


def test_labels_of_unknown_size_are_held_until_the_fit_starts(client, monkeypatch):
    from gpulin._dask import cluster as module

    X, y = blobs()
    cluster = module._Cluster
    monkeypatch.setattr(module, "_Cluster", lambda *given: time.sleep(0.3) or cluster(*given))
    rows, labels = da.from_array(X, (20, -1)), da.from_array(y, 20)
    kept = rows[:, 0] > -np.inf
    model = gpulin.Ridge().fit(rows[kept], labels[kept])
    assert model.objective_ == pytest.approx(clone(model).fit(X, y).objective_, rel=1e-4)


def test_thresholds_apply_to_an_array_of_unknown_width():
    X, y = blobs()
    model = gpulin.ThresholdClassifier(gpulin.LinearSVC(), cv=2).fit(X, y)
    rows = da.from_array(X, (20, -1))[:, da.ones(X.shape[1], dtype=bool)]
    assert np.isnan(rows.shape[1])
    np.testing.assert_array_equal(model.predict(rows).compute(), model.predict(X))


def test_lazy_results_keep_their_persisted_input(client):
    X, y = blobs()
    model, vectorizer = gpulin.LinearSVC().fit(X, y), gpulin.text.HashingVectorizer(n_features=64)
    texts = ["good fun", "bad plot", "fun film"]
    bag = pytest.importorskip("dask.bag").from_sequence(texts, npartitions=2)
    series = pytest.importorskip("dask.dataframe").from_pandas(pd.Series(texts), 2)
    labels = model.predict(da.from_array(X, (20, -1)).map_blocks(np.copy).persist())
    hashed = [vectorizer.transform(x.persist()) for x in (bag.map(str.lower), series.str.lower())]
    time.sleep(0.3)  # for the scheduler to forget whatever was released
    np.testing.assert_array_equal(labels.compute(), model.predict(X))
    assert all((x.compute() != vectorizer.transform(texts)).nnz == 0 for x in hashed)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_worker_killed_while_it_holds_a_finished_sum(client, monkeypatch):
    X, y = blobs()
    gather, rounds = client.gather, []

    def gather_too_late(results):
        rounds.append(None)
        if len(rounds) == 6:
            distributed.wait(results)
            holder = client.who_has(results)[results[0].key][0]
            os.kill(client.run(os.getpid)[holder], signal.SIGKILL)
        return gather(results)

    blocks = da.from_array(X, (10, -1)).map_blocks(np.copy)
    monkeypatch.setattr(client, "gather", gather_too_late)
    model = gpulin.LogisticRegression().fit(blocks, y)
    assert len(rounds) > 6
    assert model.objective_ == pytest.approx(clone(model).fit(X, y).objective_, rel=1e-4)


@pytest.mark.parametrize("known", [True, False])
def test_rows_and_labels_from_one_source_are_read_once(known, tmp_path):
    X, y = blobs()

    def read(block):
        with open(tmp_path / "reads", "a") as log:
            log.write("x")
        return block

    table = chunked(np.column_stack([X, y]), (20, 40), known, read)
    model = gpulin.Ridge().fit(table[:, :-1], table[:, -1])
    assert (tmp_path / "reads").read_text() == "xxx"
    assert model.objective_ == pytest.approx(clone(model).fit(X, y).objective_, rel=1e-4)


@pytest.mark.parametrize("kind", ["bag", "series"])
def test_hashing_maps_over_documents(kind):
    texts, labels = ["good fun", "bad plot", "fun film", "bad film", "so good"], [1, 0, 1, 0, 1]
    if kind == "bag":
        documents = pytest.importorskip("dask.bag").from_sequence(texts, npartitions=3)
    else:
        documents = pytest.importorskip("dask.dataframe").from_pandas(pd.Series(texts), 3)
    vectorizer = gpulin.text.HashingVectorizer(n_features=64)
    X = vectorizer.fit_transform(documents)
    assert (X.compute() != vectorizer.transform(texts)).nnz == 0
    assert gpulin.LinearSVC().fit(X, labels).predict(X).compute().tolist() == labels


def test_errors_name_the_chunk_and_keep_the_fit():
    X, y = blobs()
    model = gpulin.LinearSVC().fit(X, y)
    before, X[50, 1] = model.coef_, np.nan
    with pytest.raises(ValueError, match="In chunk 2: X contains NaN, in column 1"):
        model.fit(chunked(X), y)
    with pytest.raises(ValueError, match="In chunk 2: Scores are not finite"):
        model.predict(chunked(X)).compute()
    with pytest.raises(ValueError, match="60 rows, but y has"):
        model.fit(chunked(X), y[1:])
    for other in (gpulin.NBSVM().fit, gpulin.SGDClassifier().partial_fit):
        with pytest.raises(ValueError, match="Dask"):
            other(chunked(X), y)
    assert model.coef_ is before


def test_frames_keep_their_names_and_labels_their_checks():
    from_pandas = pytest.importorskip("dask.dataframe").from_pandas
    X, y = blobs(features=3)
    frame = pd.DataFrame(X, columns=list("abc"))
    model = gpulin.LinearSVC().fit(from_pandas(frame, 2), y)
    assert model.score(from_pandas(frame, 3), y) == model.score(frame, y)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(from_pandas(frame[list("cba")], 2))
    with pytest.raises(ValueError, match="missing label"):
        model.fit(chunked(X), ["a", "b"] * 29 + ["a", np.nan])
    wrapped = gpulin.ThresholdClassifier(gpulin.LinearSVC()).fit(X, y)
    np.testing.assert_array_equal(wrapped.predict(chunked(X)).compute(), wrapped.predict(X))


def test_tiny_targets_that_are_constant_in_each_block():
    X, y = blobs()[0].astype(np.float32), (np.arange(60) >= 30) * 1e-25
    expected = gpulin.Ridge().fit(X, y).objective_
    assert gpulin.Ridge().fit(chunked(X, (30,)), y).objective_ == pytest.approx(expected, 1e-4, 0)


def test_importing_gpulin_does_not_import_dask():
    assert run_python("import sys, gpulin; print('dask' in sys.modules)").strip() == "False"


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_imdb_on_two_workers_of_which_one_is_killed(data_folder, client, monkeypatch):
    from gpulin._dask.cluster import Lost, _Cluster

    X, y, _, _ = data.load(data_folder, "IMDB tf-idf")
    X, expected = X.astype(np.float32), gpulin.LinearSVC(C=0.1).fit(X, y).objective_
    total, rounds = _Cluster.total, []

    def watched(*arguments):
        if len(rounds) == victim_round:
            os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
        rounds.append(total(*arguments))
        return rounds[-1]

    monkeypatch.setattr(_Cluster, "total", watched)
    blocks = chunked(X, (6000, 12_000, 19_000))
    for victim_round in (None, 9):
        rounds.clear()
        model = gpulin.LinearSVC(C=0.1).fit(blocks, y)
        assert objective(model, X, y) == pytest.approx(expected, rel=1e-4)
        assert any(isinstance(x, Lost) for x in rounds) == (victim_round is not None)
