"""Training, ranking and judging a tagger from the command line."""

import csv
import json

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import ndcg_score

import gpulin
from bench.generated import tagged_text
from gpulin._cli.main import main

X, Y = tagged_text(600, 900, 300, 15)


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        assert (main([str(word) for word in words]) or 0) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def write(path, rows, labels):
    with open(path, "wb") as file:
        file.write(b"%d %d %d\n" % (*rows.shape, labels.shape[1]))
        dump_svmlight_file(rows, labels.astype(int), file, multilabel=True)


@pytest.mark.parametrize("labels", [3, 300])
def test_ranks_are_printed_and_judged(command, labels):
    y = Y if labels == 300 else Y[:, np.argsort(np.ravel(-Y.sum(axis=0)))[:3]]
    write("train.txt", X[:500], y[:500])
    write("test.txt", X[500:], y[500:])
    command("train", "train.txt", "-o", "m", "--prune", 0.02, "--keep-top-label")
    model = gpulin.load("m")
    assert abs(model.estimator_.coef_.data).min() >= 0.02
    best, scores = model.predict_top_k(X[500:], min(5, labels))
    best = np.array(model.label_names_, int)[best]

    rows = list(
        csv.reader(command("predict", "m", "test.txt", "--top", 5, "--scores").splitlines())
    )
    assert [row[0].split(",") for row in rows] == best.astype(str).tolist()
    np.testing.assert_allclose(np.array(rows)[:, 1:].astype(float), scores, atol=1e-5)
    assert all(command("predict", "m", "test.txt").splitlines())

    report, truth = json.loads(command("evaluate", "m", "test.txt", "--json")), y[500:].toarray()
    ranks = np.zeros(truth.shape)
    np.put_along_axis(ranks, best, np.arange(5, 0, -1)[: best.shape[1]], axis=1)
    for k in (1, 3, 5):
        hits = np.take_along_axis(truth, best[:, :k], axis=1).sum()
        assert report[f"precision_at_{k}"] == pytest.approx(hits / (100 * k))
        assert report[f"ndcg_at_{k}"] == pytest.approx(ndcg_score(truth, ranks, k=k))
    table = command("evaluate", "m", "test.txt")
    assert f"P@1 {report['precision_at_1']:.4f}" in table
    assert len(table.splitlines()) < 15
    assert ("in 1 to 9 rows" in table) == (labels == 300)
    assert f"Weights kept: {model.estimator_.coef_.nnz:,}" in command("inspect", "m")


def test_one_class_a_row(command, tmp_path):
    lines = (f"__label__{x} about {x} {x}s\n" for x in ["cat", "dog", "eel"] * 10)
    (tmp_path / "pets").write_text("".join(lines))
    command("train", "pets", "-o", "m", "--model", "logistic", "--tune-thresholds")
    head, first, *_ = csv.reader(
        command("predict", "m", "pets", "--top", 2, "--probabilities").splitlines()
    )
    assert head == ["prediction", "probability 1", "probability 2"]
    assert first[0].split()[0] == "cat" and float(first[1]) > float(first[2]) > 0
    for options in (["--keep-top-label"], ["--prune", "--model", "nb"], ["--prune", "--stream"]):
        assert options[0] in command("train", "pets", "-o", "m", *options, status=1)


def test_cooking(command, data_folder, tmp_path):
    train, test = (data_folder / f"cooking-{part}.txt.xz" for part in ("train", "test"))
    command("train", train, "-o", "whole", "--device", "cpu")
    command("train", train, "-o", "small", "--prune", "--tune-thresholds", "--device", "cpu")
    whole, small = (json.loads(command("evaluate", x, test, "--json")) for x in ("whole", "small"))
    assert small["precision_at_1"] > max(whole["precision_at_1"] - 0.005, 0.70)
    assert small["micro"]["f1"] >= 0.52
    assert (tmp_path / "small").stat().st_size < 5e6


@pytest.mark.parametrize("option", ["--calibrate", "--tune-thresholds"])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_best_have_the_scores_that_all_have(command, option, classes):
    y = np.arange(60) % classes
    dump_svmlight_file(np.random.default_rng(0).normal(2 * np.eye(3)[y]), y, "rows")
    command("train", "rows", "-o", "m", option)
    whole, best = (
        np.array(list(csv.reader(command("predict", "m", "rows", "--scores", *x).splitlines())))
        for x in ([], ["--top", 1])
    )
    scores = whole[:, 1:].astype(float)
    scores = scores * [-1, 1] if classes == 2 else scores
    assert best[:, 1].astype(float).tolist() == scores[range(60), best[:, 0].astype(int)].tolist()


def test_an_update_says_that_it_does_not_prune(command, capsys):
    dump_svmlight_file(np.eye(3), [0, 1, 2], "rows")
    command("train", "rows", "-o", "m", "--prune")
    assert not main(["train", "rows", "-o", "m", "--from", "m"])
    assert "does not prune" in capsys.readouterr().err
