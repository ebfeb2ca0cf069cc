"""Streams and `--from` learn what is new, and keep what the model knew."""

import numpy as np
import pytest

import gpulin
from tests.test_command_line import cli  # noqa: F401
from tests.test_workflow import write_table

# ruff: noqa: F811


@pytest.fixture(scope="module")
def posts(data_folder, tmp_path_factory):
    """600 posts of three newsgroups, 200 more of one, and the rest."""
    path, folder = data_folder / "20news-train.tsv.xz", tmp_path_factory.mktemp("posts")
    texts, y = (np.array(x, object) for x in gpulin.io.read_documents(path, quoted=False))
    rows = np.flatnonzero(np.isin(y, ["sci.space", "rec.autos", "comp.graphics"]))
    more = rows[600:][y[rows[600:]] == "sci.space"][:200]
    for name, own in (
        ("old", rows[:600]),
        ("more", more),
        ("test", np.setdiff1d(rows[600:], more)),
    ):
        write_table(folder / f"{name}.csv", text=texts[own], label=y[own])
    return folder


@pytest.mark.parametrize(
    "options",
    [{}, *({"model": x} for x in ("logistic", "sgd", "perceptron")), {"stream": True}, {"bare": 1}],
    ids=str,
)
def test_rows_of_one_class_cost_the_others_little(posts, options):
    given = {name: x for name, x in options.items() if name != "bare"}
    model, before = gpulin.train(posts / "old.csv", test=posts / "test.csv", **given)
    if "bare" in options:  # as one that was fitted in Python
        del model[-1].feature_sums_
    later, after = gpulin.train(posts / "more.csv", test=posts / "test.csv", from_=model)
    assert after["test"]["accuracy"] > before["test"]["accuracy"] - 0.03
    assert type(later[-1]) is type(model[-1]) and not hasattr(later[-1], "optimality_gap_")
    own = [gpulin.evaluate(x, posts / "more.csv")["accuracy"] for x in (model, later)]
    assert own[1] > own[0]


@pytest.fixture(scope="module")
def reviews(data_folder, tmp_path_factory):
    """600 reviews, 4,000 more of one class, 4,000 of both, and 2,000 to test on."""
    path, folder = data_folder / "imdb-train.tsv.xz", tmp_path_factory.mktemp("reviews")
    texts, y = (np.array(x, object) for x in gpulin.io.read_documents(path, quoted=False))
    old, test, rest = np.split(np.random.default_rng(1).permutation(len(y)), [600, 2600])
    parts = {"old": old, "test": test, "one": rest[y[rest] == y[0]][:4000], "both": rest[:4000]}
    for name, rows in parts.items():
        write_table(folder / f"{name}.csv", text=texts[rows], label=y[rows])
    return folder


@pytest.mark.parametrize("name", ["svm", "logistic"])
def test_a_large_update_counts_in_full_only_if_it_has_both_classes(reviews, name, monkeypatch):
    monkeypatch.setattr("gpulin._workflow.streaming.spool._ENTRIES_IN_A_ROUND", 1 << 18)
    test = {"test": reviews / "test.csv"}
    model, before = gpulin.train(reviews / "old.csv", model=name, **test)
    with pytest.warns(UserWarning, match="vocabulary gains"):
        one, both = (
            gpulin.train(reviews / x, from_=model, **test) for x in ("one.csv", "both.csv")
        )
    assert one[1]["test"]["accuracy"] > before["test"]["accuracy"] - 0.03
    assert both[1]["test"]["accuracy"] > before["test"]["accuracy"] + 0.04
    own = [gpulin.evaluate(x, reviews / "one.csv")["accuracy"] for x in (model, one[0])]
    assert own[1] > own[0] + 0.05


@pytest.mark.parametrize("options", [{}, {"stream": True}], ids=str)
def test_a_logistic_model_learns_a_new_class(data_folder, posts, tmp_path, options):
    texts, y = gpulin.io.read_documents(data_folder / "20news-train.tsv.xz", quoted=False)
    own = [text for text, label in zip(texts, y, strict=True) if label == "sci.med"]
    for name, part in (("new.csv", own[:200]), ("test.csv", own[200:400])):
        write_table(tmp_path / name, text=part, label=["sci.med"] * 200)
    test = {"test": posts / "test.csv"}
    model, before = gpulin.train(posts / "old.csv", model="logistic", **test, **options)
    with pytest.warns(UserWarning):
        later, after = gpulin.train(tmp_path / "new.csv", from_=model, **test)
    assert after["test"]["accuracy"] > before["test"]["accuracy"] - 0.03
    assert gpulin.evaluate(later, tmp_path / "test.csv")["accuracy"] > 0.5


def clicks(path, rows, seed, ads=range(40), classes=2):
    truth, generator = np.random.default_rng(0), np.random.default_rng(seed)
    ad, site, price = (
        generator.choice(ads, rows),
        generator.integers(9, size=rows),
        generator.normal(size=rows),
    )
    scores = truth.normal(size=(50, classes))[ad] + truth.normal(size=(9, classes))[site]
    y = (scores + np.outer(price, np.arange(classes)) + generator.gumbel(size=scores.shape)).argmax(
        1
    )
    write_table(
        path,
        ad=[f"ad {x}" for x in ad],
        site=[f"s{x}" for x in site],
        price=price.round(2),
        label=y,
    )


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("bits", [None, 14])
def test_an_updated_logistic_model_is_nearly_that_of_all_the_rows(cli, classes, bits):
    clicks("old.csv", 3000, 1, classes=classes)
    clicks("new.csv", 1500, 2, range(30, 50), classes)
    clicks("test.csv", 3000, 3, range(50), classes)
    options = {"model": "logistic", "C": 1, "hash_bits": bits}
    before, whole = (
        gpulin.train(paths, test="test.csv", output=output, **options)[1]["test"]["log_loss"]
        for paths, output in (("old.csv", "m"), (["old.csv", "new.csv"], None))
    )
    assert "m: LogisticRegression on 1,500 rows" in cli("train new.csv -o m --from m").out
    assert gpulin.evaluate("m", "test.csv")["log_loss"] < whole + 0.2 * (before - whole)


@pytest.mark.parametrize("flags", ["", "--hash-bits 10"])
def test_a_stream_learns_late_categories(cli, monkeypatch, flags):
    monkeypatch.setattr("gpulin._workflow.training.CHUNK_ROWS", 20)
    monkeypatch.setattr("gpulin._workflow.streaming.features._ROWS_THAT_FIT_A_TABLE", 1000)
    cities = ["Oslo", "Rome"] * 1000 + ["Lima", "Kyiv"] * 100
    write_table("a.csv", city=cities, size=np.arange(2200) % 7, label=["a", "b"] * 1100)
    cli(f"train a.csv -o m --stream {flags}")
    assert cli("predict m -", "city,size\nKyiv,1\nLima,1\nRome,1\n").out == "b\na\nb\n"


@pytest.mark.parametrize(
    "flags", ["--hash-bits 12", "--hash-bits 20", "--hash-bits 25", "--stream"]
)
def test_unseen_words_change_nothing_until_they_are_learnt(cli, flags):
    write_table("a.csv", text=["good fun film", "bad dull plot"] * 10, label=["pos", "neg"] * 10)
    cli(f"train a.csv -o m --ngrams 1 {flags}")
    lines = "good fun\ngood fun " + " ".join(f"new{x}" for x in range(30))
    plain, padded = cli("predict m - --scores", lines).out.split()
    assert plain == padded
    write_table("b.csv", text=["superb acting", "awful pace"] * 10, label=["pos", "neg"] * 10)
    cli("train b.csv -o m --from m")
    assert cli("predict m -", "superb\nawful\ngood\ndull").out.split() == ["pos", "neg"] * 2


@pytest.mark.parametrize("flags", ["--model logistic", "--stream"])
def test_a_cross_is_learnt_and_named(cli, flags):
    site, slot = np.random.default_rng(0).integers(2, size=(2, 400))
    columns = {"site": np.array(["news", "shop"])[site], "slot": np.array(["top", "side"])[slot]}
    write_table("a.csv", **columns, label=site ^ slot)
    printed = cli(f"train a.csv -o m --cross site,2 --test a.csv {flags}").out
    assert "Crosses (1): site & slot" in printed and "accuracy 1.0000" in printed
    assert "'site=news & slot=top'" in cli("inspect m").out
    assert (
        "for 1: site=shop & slot=top +" in cli("predict m - --explain", "site,slot\nshop,top").out
    )
    assert "--cross does not apply" in cli("train train.svm -o m --cross 1,2", status=1).err
    assert "'x'" in cli("train a.csv -o m --cross site,x", status=1).err


@pytest.mark.parametrize("flags", ["--model logistic --C 1", "--model nb --stream"])
def test_a_weight_counts_as_that_many_rows(cli, flags):
    generator = np.random.default_rng(0)
    columns = {x: generator.choice(list("pqr"), 60) for x in ("a", "b", "label")}
    counts = generator.integers(4, size=60)
    write_table("weighted.csv", **columns, n=counts)
    write_table("repeated.csv", **{name: x.repeat(counts) for name, x in columns.items()})
    cli(f"train weighted.csv -o w --weight n {flags}")
    cli(f"train repeated.csv -o r {flags}")
    np.testing.assert_allclose(*(gpulin.load(x).predict_proba(columns) for x in "wr"), atol=5e-3)
    weighted, plain = (
        gpulin.evaluate("r", "weighted.csv", weight="n"),
        gpulin.evaluate("r", "repeated.csv"),
    )
    for name in ("accuracy", "log_loss", "balanced_accuracy", "calibration_error"):
        assert weighted[name] == pytest.approx(plain[name])


def test_one_pass_over_many_rows_nearly_reaches_the_optimum(tmp_path):
    for name, rows, seed in (("train.csv", 200_000, 1), ("test.csv", 20_000, 2)):
        clicks(tmp_path / name, rows, seed)
    options = {"model": "logistic", "test": tmp_path / "test.csv"}
    exact, streamed = (
        gpulin.train(tmp_path / "train.csv", **options, **own)[1]["test"]["log_loss"]
        for own in ({}, {"stream": True, "epochs": 1})
    )
    assert streamed < exact + 0.0003


def test_large_updates_follow_a_fall_in_the_rate_of_clicks(tmp_path):
    generator = np.random.default_rng(0)
    for name, rows, level in (("old.csv", 10_000, -3), ("new.csv", 200_000, -4.5)):
        ad = generator.integers(50, size=rows)
        y = np.sin(ad) + level + generator.logistic(size=rows) > 0
        write_table(tmp_path / name, ad=[f"ad {x}" for x in ad], label=y.astype(int))
    model = later = gpulin.train(tmp_path / "old.csv", model="logistic")[0]
    for _ in range(3):
        later = gpulin.train(tmp_path / "new.csv", from_=later)[0]
    ads = {"ad": [f"ad {x}" for x in range(50)]}
    before, after = (x.predict_proba(ads)[:, 1].mean() / y.mean() for x in (model, later))
    assert before > 3.5
    assert 0.9 < after < 1.7
