"""The main job, on public data."""

import numpy as np
import pytest
from sklearn.metrics import f1_score

import gpulin
from bench.data import load
from tests.support import each_certified, objective


@pytest.mark.parametrize(
    ("name", "model", "low", "high"),
    [
        ("IMDB tf-idf", gpulin.LinearSVC(C=0.1), 0.882, 0.886),
        ("IMDB tf-idf", gpulin.SGDClassifier(random_state=0), 0.875, 1),
        ("IMDB tf-idf", gpulin.Perceptron(average=True), 0.86, 1),
        ("IMDB tf-idf", gpulin.Perceptron(average=True, batch_size=256), 0.86, 1),
        ("IMDB counts", gpulin.SGDClassifier(random_state=0), 0.85, 1),
        ("20 Newsgroups", gpulin.LinearSVC(), 0.838, 0.844),
        ("Reuters", gpulin.LinearSVC(device="cpu"), 0.857, 0.867),
        ("Fashion-MNIST", gpulin.SGDClassifier(random_state=0), 0.82, 1),
    ],
    ids=str,
)
def test_scores_on_the_test_set(data_folder, name, model, low, high):
    X, y, test_X, test_y = load(data_folder, name)
    # Micro-F1 is the accuracy when each row has one label.
    assert low <= f1_score(test_y, model.fit(X, y).predict(test_X), average="micro") <= high


def test_imdb_on_cuda(cuda, data_folder):
    X, y, test_X, test_y = load(data_folder, "IMDB tf-idf")
    model = gpulin.LinearSVC(C=0.1, device="cuda").fit(X, y)
    assert model.score(test_X, test_y) == pytest.approx(0.884, abs=0.002)


@each_certified
def test_devices_and_storage_agree_on_imdb(cuda, data_folder, make):
    X, y, _, _ = load(data_folder, "IMDB tf-idf")
    X = X[:8000]
    frequent = X[:3000, np.argsort(-X.getnnz(axis=0))[:600]].astype(np.float32)
    for matrix, forms in ((X, [X]), (frequent, [frequent, frequent.toarray()])):
        labels = y[: matrix.shape[0]]
        fits = [
            make(device=device).fit(form, labels) for device in ("cpu", "cuda") for form in forms
        ]
        values = [objective(model, matrix, labels) for model in fits]
        assert max(values) - min(values) <= 1e-4 * max(values)


@each_certified
@pytest.mark.parametrize(
    "name", ["IMDB counts", "a9a", "w8a", "german.numer", "splice", "dna.scale"]
)
def test_hard_sets_converge_with_defaults(data_folder, make, name):
    X, y, _, _ = load(data_folder, name)
    model = make().fit(X, y)
    assert model.optimality_gap_ <= 1e-4
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-10)


@pytest.mark.parametrize(("model", "least"), [("svm", 0.90), ("sgd", 0.90), ("perceptron", 0.89)])
def test_the_main_job_from_its_files(data_folder, model, least):
    data, test = (data_folder / f"imdb-{part}.tsv.xz" for part in ("train", "test"))
    assert gpulin.train(data, test=test, model=model)[1]["test"]["accuracy"] >= least
