"""What `gpulin train` promises from held-out rows holds for new ones."""

import json

import numpy as np
import pytest
from sklearn.base import clone

import gpulin
from gpulin._workflow.fold_features import fold_vectorizer
from tests.test_command_line import cli  # noqa: F401
from tests.test_updates import topics
from tests.test_workflow import write_table

# ruff: noqa: F811


def reviews(rows, seed, share=0.5, signal=3, names=("no", "yes")):
    """Noisy: each of a few telling words takes the label's side three times in four."""
    generator = np.random.default_rng(seed)
    y = generator.random(rows) < share
    sides = (generator.random((rows, signal)) < 0.75) == y[:, None]
    words = np.hstack(
        [
            generator.integers(20, size=sides.shape) + 20 * sides,
            generator.integers(40, 3000, (rows, 12)),
        ]
    )
    return {
        "text": [" ".join(f"w{x}" for x in row) for row in words],
        "label": np.array(names)[1 * y],
    }


def test_copies_do_not_flatter_the_precision(cli):
    write_table("a.csv", **{name: [*x, *x] for name, x in reviews(600, 0, signal=9).items()})
    write_table("b.csv", **reviews(2000, 1, signal=9))
    report = gpulin.train("a.csv", min_precision=0.9, positive="yes", test="b.csv")[1]
    reached = report["test"]["classes"]["yes"]
    assert reached["precision"] >= 0.9 and reached["recall"] > 0.1


def test_an_aim_beyond_the_rows_is_answered_by_none(cli):
    write_table("a.csv", **reviews(300, 0, 0.4))
    write_table("b.csv", **reviews(500, 1, 0.4))
    assert "cannot be assured" in cli("train a.csv -o m --min-precision 0.99").err
    assert set(cli("predict m b.csv").out.split()) == {"no"}


def test_unknown_words_get_no_class(cli):
    texts, y = topics(["aa", "bb", "cc"], 300)
    write_table("a.csv", text=texts, label=y)
    cli("train a.csv -o m --min-precision 0.9")
    assert cli("predict m -", f"zzz qqq\n{texts[0]}").out == "?\naa\n"


def test_recall_protects_the_rarer_class(cli):
    for seed, path in enumerate(("a.csv", "b.csv")):
        write_table(path, **reviews(2500, seed, 0.1, 9, ("legit", "fraud")))
    assert "'fraud' has precision" in cli("train a.csv -o m --min-recall 0.95").out
    classes = json.loads(cli("evaluate m b.csv --json").out)["classes"]
    assert classes["fraud"]["recall"] >= 0.95 and classes["legit"]["recall"] > 0.2


def test_class_weights_move_a_calibrated_models_answers(cli):
    write_table("a.csv", **reviews(1500, 0, 0.1))
    write_table("b.csv", **reviews(1500, 1, 0.1))
    plain, balanced = (
        gpulin.train("a.csv", calibrate=True, class_weight=x, test="b.csv")[1]["test"]["classes"]
        for x in (None, "balanced")
    )
    assert balanced["yes"]["recall"] > plain["yes"]["recall"] + 0.3


def test_a_models_file_lacks_what_one_row_had(cli):
    mail = [f"person{x}@example.org" for x in range(20)] + ["shop@example.org"] * 20
    write_table("a.csv", mail=mail, size=np.arange(40) % 7, label=np.arange(40) // 20)
    cli("train a.csv -o m --categorical mail")
    assert gpulin.load("m")[0].get_feature_names_out().tolist() == ["mail=shop@example.org", "size"]


@pytest.mark.parametrize("options", [{}, {"model": "nb"}, {"hash_bits": 19}])
def test_a_folds_features_are_those_of_its_own_rows_alone(cli, options):
    columns = reviews(200, 0)
    write_table("all.csv", **columns)
    write_table("fold.csv", **{name: x[:120] for name, x in columns.items()})
    whole, alone = (gpulin.train(x, **options)[0][:-1] for x in ("all.csv", "fold.csv"))
    steps, texts = [step for _, step in whole.steps], columns["text"]
    vectorizer, rows = fold_vectorizer(steps, texts, whole.transform(texts))
    found, expected = clone(vectorizer).fit(rows[:120]).transform(rows), alone.transform(texts)
    np.testing.assert_allclose(
        (found @ found.T).toarray(), (expected @ expected.T).toarray(), atol=1e-5
    )


@pytest.mark.parametrize("kind", ["text", "table"])
def test_a_search_in_time_order_has_features_of_the_past_alone(cli, kind, monkeypatch):
    columns = reviews(240, 0)
    if kind == "table":
        noise = np.random.default_rng(0).normal(size=240)
        columns["text"] = [text.split()[0] for text in columns["text"]]
        columns["size"] = np.round(noise + (columns["label"] == "yes") + np.arange(240) / 30, 3)
    write_table("a.csv", **columns)
    found, fit = [], gpulin.LinearSVCCV._fit_on_folds

    def watched(search, X, y, weights, folds, features_of):
        found.extend((fold.train, features_of(fold)) for fold in folds)
        return fit(search, X, y, weights, folds, features_of)

    monkeypatch.setattr(gpulin.LinearSVCCV, "_fit_on_folds", watched)
    model, _ = gpulin.train("a.csv", cv=3, time_order=True, all_columns=kind == "table")
    del columns["label"]
    for end, (train, X) in zip((60, 120, 180), found, strict=True):
        assert train.tolist() == list(range(end))
        past = {name: own[:end] for name, own in columns.items()}
        past, every = (x["text"] if kind == "text" else x for x in (past, columns))
        expected = clone(model[0]).fit(past).transform(every)
        np.testing.assert_allclose(
            (X @ X.T).toarray(), (expected @ expected.T).toarray(), atol=1e-4
        )
