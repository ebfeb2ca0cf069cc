"""`gpulin.train` and `gpulin.evaluate`, what they report, and the files that they write."""

import csv
import errno
import io
import json
import os
import signal
import sys
import warnings

import numpy as np
import pytest
from sklearn import metrics

import gpulin
from gpulin import evaluate, train
from gpulin._cli.main import main
from gpulin._workflow.lists import as_text
from tests.support import run_python
from tests.test_command_line import cli  # noqa: F401

# ruff: noqa: F811


def write_table(path, **columns):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def noisy_table(path, classes, rows=400, seed=0):
    generator = np.random.default_rng(seed)
    y = generator.choice(classes, rows, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    angles = 2 * np.pi * y / classes
    a, b = np.round(
        np.array([np.cos(angles), np.sin(angles)]) + generator.normal(size=(2, rows)), 3
    )
    columns = {"a": a, "b": b, "label": np.array([f"c{x}" for x in y])}
    write_table(path, **columns)
    return columns


def test_the_functions_give_what_the_commands_do(cli, tmp_path):
    handlers, filters = signal.getsignal(signal.SIGTERM), list(warnings.filters)
    options = {"model": "logistic", "ngrams": 1, "class_weight": {"pos": 2}}
    model, report = train(tmp_path / "train.csv", test="train.csv", suspects=True, **options)
    assert sorted(os.listdir()) == ["train.csv", "train.svm"]
    assert (signal.getsignal(signal.SIGTERM), warnings.filters) == (handlers, filters)
    cli("train train.csv -o m --model logistic --ngrams 1 --class-weight pos=2")
    np.testing.assert_array_equal(model[-1].coef_, gpulin.load("m")[-1].coef_)
    printed = json.loads(cli("evaluate m train.csv --json").out)
    assert printed == report["test"] == evaluate(model, "train.csv") == evaluate("m", "train.csv")
    assert (report["rows"], report["classes"], report["suspects"]) == (
        30,
        model.classes_.tolist(),
        [],
    )


def test_a_returned_model_remembers_its_file_and_is_kept_by_an_update(cli, tmp_path):
    (tmp_path / "tags.csv").write_text("body,tags\n" + "red apple,a+b\ngreen pear,a\n" * 9)
    model, _ = train("tags.csv", text=0, label="tags", label_separator="+", stream=True)
    gpulin.save(model, "m")
    assert cli("predict m -", "red apple").out == "a+b\n"
    before = model[-1].coef_.copy()
    (tmp_path / "tags.csv").write_text("body,tags\n" + "blue plum,b\ngreen pear,a\n" * 9)
    later, report = train(["tags.csv"] * 2, from_=model, device="cpu")
    assert (report["rows"], model[-1].device) == (36, "auto")
    assert (model[-1].coef_ == before).all() and (later[-1].coef_ != before).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"C": -1}, "C must be"),
        ({"C": 1, "cv": True}, "--cv does not apply with --C"),
        ({"model": "forest"}, "model must be"),
        ({"ngrams": (3, 2)}, "ngrams must be"),
        ({"text": [None]}, "text must be"),
        ({"scoring": "f1"}, "without --cv"),
    ],
)
def test_a_bad_argument_is_named(cli, options, message):
    with pytest.raises(ValueError, match=message):
        train("train.csv", **options)


@pytest.mark.parametrize("classes", [2, 7])
def test_the_reports_figures_are_scikit_learns(cli, monkeypatch, classes):
    monkeypatch.setattr("gpulin._workflow.reading.for_model.CHUNK_ROWS", 70)
    noisy_table("a.csv", classes)
    columns = noisy_table("b.csv", classes, seed=1)
    model, report = train("a.csv", model="logistic", test="b.csv", output="m")
    y, chances, report = columns["label"], model.predict_proba(columns), report["test"]
    expected = {
        "log_loss": metrics.log_loss(y, chances),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, model.predict(columns)),
    }
    if classes == 2:
        expected["roc_auc"] = metrics.roc_auc_score(y, chances[:, 1])
    else:
        expected["top_5_accuracy"] = metrics.top_k_accuracy_score(y, chances, k=5)
    assert {name: report[name] for name in expected} == pytest.approx(expected, rel=1e-5)
    assert ("roc_auc" in report) != ("top_5_accuracy" in report)
    commonest = max(set(y), key=y.tolist().count)
    assert report["baseline"] == {"class": commonest, "accuracy": np.mean(y == commonest)}
    assert f"log loss {expected['log_loss']:.4f}" in cli("evaluate m b.csv").out


@pytest.mark.parametrize("model", [None, "logistic"])
@pytest.mark.parametrize("kind", ["categories", "numbers"])
def test_a_table_with_little_signal_does_as_well_as_its_commonest_class(cli, model, kind):
    generator, rows = np.random.default_rng(0), 2000 if kind == "categories" else 150
    for path, count in (("a.csv", rows), ("b.csv", 2000)):
        codes = generator.integers(300, size=(8 if kind == "categories" else 60, count))
        is_yes = generator.random(count) < 0.2 + 0.06 * (codes[0] < 150)
        cells = np.char.add("v", codes.astype(str)) if kind == "categories" else codes / 7
        columns = {f"c{i}": own for i, own in enumerate(cells)}
        write_table(path, **columns, label=np.where(is_yes, "yes", "no"))
    report = train("a.csv", test="b.csv", model=model)[1]
    baseline = report["test"]["baseline"]["accuracy"]
    streamed = train("a.csv", test="b.csv", model=model, stream=True)[1]
    assert streamed["test"]["accuracy"] > baseline - 0.01
    assert report["test"]["accuracy"] > baseline - 0.01 and report["C"] < 1
    printed = cli("train a.csv -o m --test b.csv --C 1").out
    assert f"always answering 'no' would score {baseline:.4f}" in printed
    assert evaluate("m", "b.csv")["accuracy"] < baseline - 0.02


def test_a_column_that_mirrors_the_label_is_named(cli):
    generator = np.random.default_rng(0)
    y, city = generator.random(3000) < 0.02, generator.integers(900, size=3000).astype(str)
    status = np.where(y, "refunded", generator.choice(["paid", "open"], 3000))
    columns = {"city": np.char.add("c", city), "flat": np.arange(3000) == 7, "label": y}
    write_table("a.csv", **columns, status=status)
    assert "read off 'status' alone" in cli("train a.csv -o m").err
    assert "read off" not in cli("train a.csv -o m --ignore status").err


def test_no_output_takes_the_place_of_a_model_an_input_or_an_edit(cli, tmp_path):
    cli("train train.csv -o m.png")
    (tmp_path / "a.png").write_text("label,text\nneg,good fun;=1+1\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for image in ("m.png", "./a.png"):
        assert "Give a new name" in cli(f"evaluate m.png a.png --plot {image}", status=1).err
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}
    for _ in range(2):
        cli("evaluate m.png a.png --mistakes f")
    listed = (tmp_path / "f").read_text()
    assert listed.endswith(',"good fun;\'=1+1"\n')
    (tmp_path / "f").write_text(edited := listed.replace("neg", "pos"))
    for command in ("evaluate m.png a.png --mistakes f", "train train.csv -o n --suspects f"):
        assert "edited" in cli(command, status=1).err
    assert (tmp_path / "f").read_text() == edited


def test_only_what_could_run_is_marked():
    for cell in ("+ve", "-ve", "+44 20", "-1.5", "a;b", "a; -b", "x=1", "-"):
        assert as_text(cell) == cell
    for cell in ("=1", "@x", "+1+1", "-cmd|x", " =A1", "+SUM(A1)", "-a!b"):
        assert as_text(cell) == f"'{cell}"
    assert as_text("a\t=1;@b;-2") == "a\t'=1;'@b;-2"


def test_a_label_cannot_steer_the_terminal(cli):
    content = "label,text\n" + "\x1b[2Jx,good fun\n+ve,bad plot\n" * 5
    for command in ("train - -o m", "evaluate m -", "inspect m", "predict m -"):
        printed = cli(command, content)
        assert "\x1b" not in printed.out + printed.err
    assert printed.out == "\\x1b[2Jx\n+ve\n" * 5


def test_a_legend_shows_any_class():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    X, y = np.tile(np.eye(3), (3, 1)), ["$", "$$", "_x"] * 3
    model = gpulin.LogisticRegression().fit(X, y)
    for ax in (gpulin.plots.top_features(model), gpulin.plots.precision_recall(model, X, y)):
        ax.figure.savefig(io.BytesIO())
        assert len(ax.get_legend().get_texts()) == 3
        pyplot.close(ax.figure)


@pytest.mark.parametrize("code", [errno.EPIPE, errno.EINVAL])
def test_a_closed_pipe_ends_predict_quietly_however_the_system_reports_it(cli, monkeypatch, code):
    class Closed(io.StringIO):
        def write(self, _):
            raise OSError(code, os.strerror(code))

        def fileno(self):
            return file.fileno()

    cli("train train.csv -o m")
    with open("out", "w") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", Closed())
        assert main(["predict", "m", "train.csv"]) == 0


@pytest.mark.parametrize("module", ["numpy", "sklearn"])
def test_an_interrupt_while_the_command_imports_is_quiet(module):
    code = f"""
        import runpy, signal, sys
        class Interrupting:
            def find_spec(self, name, *_):
                if name == {module!r}:
                    signal.raise_signal(signal.SIGINT)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.meta_path.insert(0, Interrupting())
        sys.argv, sys.stderr = "gpulin train a -o m".split(), sys.stdout
        try:
            runpy.run_module("gpulin", run_name="__main__")
        except SystemExit as exit:
            print(exit.code)
    """
    assert run_python(code).strip() == "130"
