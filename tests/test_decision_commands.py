"""The commands' flags for decisions, on documents, svmlight and tables alike."""

import csv
import io
import json
import lzma
import os
import queue
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

import gpulin
from gpulin._cli.main import main
from gpulin._estimators.selection import held_out
from tests.support import blobs
from tests.test_command_line import cli  # noqa: F401
from tests.test_updates import topics

# ruff: noqa: F811
each_kind = pytest.mark.parametrize("kind", ["text", "svmlight", "table"])


def write(kind, names, rows=120, name="data", seed=0, changed=()):
    """Classes are numbers, which every format can hold. Each 20 rows are a group."""
    texts, y = topics(names, rows, seed)
    lines = {"text": ["label,who,text"], "svmlight": [], "table": ["label,who,size,first,last"]}[
        kind
    ]
    for row, (text, label) in enumerate(zip(texts, y, strict=True)):
        shown, words = names[0] if row in changed else label, text.split()
        if kind == "text":
            lines.append(f"{shown},u{row // 20},={text}")
        elif kind == "table":
            lines.append(f"{shown},u{row // 20},{row % 7}.5,={words[0][:7]},k{words[-1][0]}")
        else:
            indices = {
                int(x[6:]) + 1 if x[0] == "c" else 60 * int(x[0]) + int(x[1:]) for x in words
            }
            lines.append(f"{shown} qid:{row // 20} " + " ".join(f"{x}:1" for x in sorted(indices)))
    Path(name).write_text("\n".join(lines) + "\n")
    return y


def table(text):
    return list(csv.reader(io.StringIO(text)))


@each_kind
def test_a_router(cli, kind):
    y = write(kind, [1, 2, 3], 300, changed=[100, 200])
    flags = "--calibrate --min-precision 0.9 --class-weight 2=1.5 --C 0.1"
    printed = cli(f"train data -o m {flags} --suspects suspects.csv").out
    assert "of the rows are answered" in printed
    header, *listed = table(Path("suspects.csv").read_text())
    assert header[:5] == ["file", "line", "label", "suggested", "strength"]
    first = 1 + (kind != "svmlight")
    assert sorted(row[:4] for row in listed[:2]) == [
        ["data", str(row + first), "1", str(y[row])] for row in (100, 200)
    ]
    assert not any(cell.startswith("=") for row in listed for cell in row)
    assert kind == "svmlight" or any(cell.startswith("'=") for cell in listed[0])

    header, *rows = table(cli("predict m data --probabilities --explain --top 2").out)
    assert header == ["prediction", "1", "2", "3", "for", "against"]
    given = np.array([row[1:4] for row in rows], float)
    np.testing.assert_allclose(given.sum(axis=1), 1, atol=1e-5)
    assert (given.argmax(axis=1) + 1 == y).all()
    assert all(row[0] in ("?", str(x)) for row, x in zip(rows, y, strict=True))
    assert rows[1][4].startswith(
        "for 2: " + {"text": "2", "svmlight": "1", "table": "last=k2"}[kind]
    )

    report = json.loads(cli("evaluate m data --json --mistakes wrong.csv --reliability r.png").out)
    answered = [row for row in range(300) if rows[row][0] != "?"]
    assert report["coverage"] == len(answered) / 300
    assert report["answered_precision"] == 1 - 2 / len(answered)
    assert sorted(pair["prediction"] for pair in report["confused"]) == ["2", "3"]
    assert 0 < report["calibration_error"] < 0.1
    wrong = table(Path("wrong.csv").read_text())[1:]
    assert sorted(int(row[1]) - first for row in wrong) == [100, 200]
    assert [float(row[4]) for row in wrong] == pytest.approx(
        sorted(given[[100, 200]].max(axis=1), reverse=True), abs=1e-5
    )
    assert Path("r.png").stat().st_size
    assert "the best class if its probability is above" in cli("inspect m").out


@each_kind
@pytest.mark.parametrize("flags", ["--min-recall 0.9", "--cv 2 --scoring f1", "--stream"])
def test_the_positive_class_is_named_and_kept(cli, kind, flags):
    write(kind, [1, 2, 2, 2])
    if "recall" in flags:
        assert "'2' has precision" in cli(f"train data -o m {flags} --positive 2").out
    printed = cli(f"train data -o m {flags} --positive 1.0 --class-weight 1=3")
    cli("evaluate m data --plot p.svg")
    assert "<!-- 1 (AP" in Path("p.svg").read_text()
    model = gpulin.load("m")
    final = model if kind == "svmlight" else model[-1]
    assert list(getattr(final, "estimator_", final).class_weight.values()) == [3]
    assert ("'1' has precision" in printed.out) == ("recall" in flags)
    assert "stream" in flags or " of 1" in cli("inspect m").out


@each_kind
def test_folds_by_group_and_in_time_order(cli, kind, monkeypatch):
    write(kind, [1, 2])
    found, cut = [], held_out.cut_folds
    monkeypatch.setattr(held_out, "cut_folds", lambda *x, **k: found.extend(cut(*x, **k)) or found)
    group = "qid" if kind == "svmlight" else "who"
    cli(f"train data -o m --cv 3 --calibrate --group {group}")
    assert len(found) == 3
    assert not any(set(train // 20) & set(held // 20) for train, held in found)
    assert "who=" not in cli("inspect m --top 100").out
    assert len(table(cli("predict m data --scores").out)[0]) == 2
    found.clear()
    cli("train data -o m --min-precision 0.9 --fallback unsure --time-order")
    assert [train.max() + 1 == held.min() for train, held in found] == [True] * 5
    assert "group" in cli("train data -o m --calibrate --group nobody", status=1).err


def test_an_unsure_row_is_explained_by_its_nearest_class(cli):
    write("text", [1, 2, 3], 300, changed=range(0, 300, 10))
    cli("train data -o m --min-precision 0.9 --hash-bits 18")
    (row,) = table(cli("predict m - --explain", "thanks").out)
    assert row[0] == "?"
    assert row[1].startswith("for ")
    (row,) = table(cli("predict m - --explain --top 1", "21 22 23 24 35").out)
    assert row[1].startswith("for 2: 2")
    assert row[2].startswith("against 2: 35 -")


def test_several_labels(cli):
    rows = ["a b,good fun", "b,bad fun", "a,good dull", ",bad dull"] * 10 + ["b,good fun"]
    Path("data").write_text("label,text\n" + "\n".join(rows) + "\n")
    train = ["train", "data", "-o", "m", "--label-separator", " ", "--model", "logistic"]
    assert main([*train, "--class-weight", "a=2", "--min-recall", "0.9", "--suspects", "s"]) == 0
    assert table(Path("s").read_text())[1][1:4] == ["42", "b", "add a"]
    cli("evaluate m data --mistakes wrong")
    assert table(Path("wrong").read_text())[1][1:4] == ["42", "b", "a b"]
    header, both, none = table(
        cli("predict m - --probabilities --explain", "good fun\nbad dull").out
    )
    assert header[:3] == ["prediction", "a", "b"]
    assert both[3].startswith("for a: good")
    assert " || for b: " in both[3]
    assert none[4].startswith("against ")
    assert main([*train, "--calibrate"]) == 1


def test_a_model_that_python_wrapped(cli):
    y = write("text", [1, 2, 3])
    cli("train data -o m")
    texts, frozen = topics([1, 2, 3], 120)[0], FrozenEstimator(gpulin.load("m"))
    gpulin.save(CalibratedClassifierCV(frozen).fit(texts, y.astype(str)), "m")
    rows = table(cli("predict m data --probabilities --scores --explain").out)
    assert [row[0] for row in rows[1:]] == y.astype(str).tolist()
    assert {len(row) for row in rows} == {9}
    assert "Strongest" in cli("inspect m").out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train train.csv -o m --positive pos", "for two classes"),
        ("train train.svm -o m --positive 7", "'7', which is not among"),
        ("train train.csv -o m --class-weight x=2", "'x', which is not among"),
        ("train train.csv -o m --class-weight balanced --model nb", "does not apply"),
        ("train train.csv -o m --class-weight balanced --stream", "LABEL=WEIGHT"),
        ("train train.csv -o m --calibrate --stream", "to streaming"),
        ("train train.csv -o m --time-order", "without --cv or"),
        ("train train.csv -o m --scoring f1", "without --cv"),
        ("train train.csv -o m --min-precision 0.9 --fallback pos", "is a class"),
        ("train train.csv -o m --suspects train.csv", "Give a new name"),
        ("evaluate svm train.csv --mistakes svm", "Give a new name"),
        ("evaluate svm train.csv --reliability r.png", "Train it with --calibrate"),
        ("predict svm train.csv --probabilities", "Train it with --calibrate"),
    ],
)
def test_refusals(cli, command, message):
    cli("train train.csv -o svm")
    printed = cli(command, status=1)
    assert message in printed.err
    assert not printed.out
    assert not Path("m").exists()


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        *(("text", x) for x in ("--model sgd", "--model nb", "--stream --hash-bits 14")),
        ("svmlight", "--model sgd"),
    ],
)
def test_an_update_with_a_new_class(cli, kind, flags):
    write(kind, [1, 3], 200)
    cli(f"train data -o m {flags}")
    write(kind, [2] if kind == "text" else [1, 2, 3], 90, "more", seed=1)
    notes = cli("train more -o m --from m").err
    assert "gains classes: '2'" in notes
    assert ("vocabulary gains" in notes) == (kind == "text" and "stream" not in flags)
    write(kind, [1, 2, 3], 150, "test", seed=2)
    report = json.loads(cli("evaluate m test --json").out)
    recalls = {name: entry["recall"] for name, entry in report["classes"].items()}
    assert min(recalls["1"], recalls["3"]) >= 0.98
    assert recalls["2"] > 0.8


def test_an_update_of_a_table_needs_old_rows_too(cli):
    X, y = blobs(150, features=3, classes=3)
    lines = [f"{a},{b},{c},k{own}" for (a, b, c), own in zip(X + 8 * np.eye(3)[y], y, strict=True)]
    for name, kept in (("old", "01"), ("new", "2"), ("all", "012")):
        Path(name).write_text("\n".join(["a,b,c,label", *(x for x in lines if x[-1] in kept)]))
    cli("train old -o m --stream")
    assert "some of their rows too" in cli("train new -o m --from m", status=1).err
    assert "accuracy 1.0" in cli("train all -o m --from m --test all").out


def test_an_update_with_a_new_label(cli):
    lines = ["__label__b __label__c good fun", "__label__b bad fun", "__label__c good dull"]
    Path("data").write_text("\n".join(lines * 30))
    cli("train data -o m --model sgd")
    cli("train - -o m --from m", "__label__a zany plot\n" * 20)
    assert cli("predict m -", "zany plot\ngood fun").out.endswith("a\nb c\n")


class _Lines(io.TextIOBase):
    """Gives another thread what has been flushed."""

    def __init__(self):
        self.flushed, self._held = queue.Queue(), ""

    def write(self, text):
        self._held += text

    def flush(self):
        for line in self._held.splitlines():
            self.flushed.put(line)
        self._held = ""


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot poll a pipe")
@pytest.mark.parametrize(
    ("kind", "header", "lines"),
    [
        ("text", "", ["11 12 13", "21 22, 23\r", "", "11 12 " * 3000]),
        ("text", "who,text\n", ["u,11 12 13", 'u,"21\n22"\n', "u,11 12"]),
        ("text", "", ['{"text": "11 12"}\n', '{"text": "21 22"}']),
        ("svmlight", "\n", ["61:1 62:1", "1 121:1 122:1\n"]),
        ("table", "who,size,last,first\n", ["u0,1.5,k1,x", "u0,2.5,k2,x"]),
        ("table", "", ["u0,1.5,x,k1", "u0,2.5,x,k2"]),
        ("table", "", ['{"size": 1}', '{"size": 1, "last": "k2"}', '{"size": 1, "last": "k1"}']),
    ],
)
def test_each_line_is_answered_while_the_pipe_is_open(cli, monkeypatch, kind, header, lines):
    write(kind, [1, 2])
    cli("train data -o m")
    expected = cli("predict m - --scores", header + "\n".join(lines) + "\n").out.splitlines()
    reading, writing = os.pipe()
    out, status = _Lines(), []
    with open(reading) as stdin, monkeypatch.context() as patch:
        patch.setattr(sys, "stdin", stdin)
        patch.setattr(sys, "stdout", out)
        worker = threading.Thread(
            target=lambda: status.append(main(["predict", "m", "-", "--scores"]))
        )
        worker.start()
        with open(writing, "wb", 0) as pipe:
            pipe.write(header.encode())
            for line, answer in zip(lines, expected, strict=True):
                worker.join(0.02)
                pipe.write(line.encode() + b"\n")
                found = out.flushed.get(timeout=60).split(",")
                assert found[0] == answer.split(",")[0]
                assert float(found[1]) == pytest.approx(float(answer.split(",")[1]), abs=1e-5)
        worker.join()
    assert status == [0]
    assert out.flushed.empty()


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot poll a pipe")
@pytest.mark.parametrize("pack", [bytes, lzma.compress])
def test_a_full_pipe_reads_as_a_file(cli, monkeypatch, capsys, pack):
    monkeypatch.setattr("gpulin._workflow.reading.for_model.CHUNK_ROWS", 70)
    cli("train train.csv -o m")
    rows = "".join(f'{i},"{"good é" if i % 3 else "bad"}\r\nfilm"\r\n' for i in range(2100))
    Path("file").write_bytes(content := pack(f"id,text\r\n{rows}9\r\n".encode()))
    expected = cli("predict m file --id id --quoted --delimiter ,", status=1)
    reading, writing = os.pipe()

    def feed():
        with open(writing, "wb", 0) as pipe:
            for start in range(0, len(content), 997):
                pipe.write(content[start : start + 997])

    threading.Thread(target=feed).start()
    with open(reading) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert main(["predict", "m", "-", "--id", "id", "--quoted", "--delimiter", ","]) == 1
    printed = capsys.readouterr()
    assert printed.out.startswith(expected.out)
    assert len(expected.out.splitlines()) == 2100
    assert "line 4202: the row has 1 of 2 columns" in printed.err


def test_sms_as_fraud_and_legit(cli, data_folder):
    content = (data_folder / "sms-spam.csv").read_bytes()
    Path("spam.csv").write_bytes(content)
    renamed = content.replace(b"\nspam,", b"\nfraud,").replace(b"\nham,", b"\nlegit,")
    Path("fraud.csv").write_bytes(renamed)
    decisions = []
    for name in ("spam", "fraud"):
        printed = cli(f"train {name}.csv -o m --min-precision 0.98").out
        assert float(printed.partition(f"{name!r} has precision ")[2][:6]) >= 0.98
        decisions.append([x == name for x in cli("predict m spam.csv").out.split()])
    assert decisions[0] == decisions[1]
    assert sum(decisions[0]) > 700


def test_an_update_of_the_default_svm(cli):
    write("text", [1, 3], 200)
    cli("train data -o m")
    write("text", [2], 90, "more", seed=1)
    notes = cli("train more -o new --from m").err
    assert "goes on as an SGDClassifier" in notes
    old, new = (gpulin.load(name)[-1].coef_ for name in ("m", "new"))
    np.testing.assert_allclose(new[2, : old.shape[1]], old[0], rtol=1e-6)
    write("text", [1, 2, 3], 150, "test", seed=2)
    report = json.loads(cli("evaluate new test --json").out)
    assert min(entry["recall"] for entry in report["classes"].values()) > 0.9
    cli("train test -o new --from new")


def test_an_update_of_a_pruned_svm_with_several_labels(cli):
    Path("data").write_text("0,1 1:1 2:1\n0 1:1\n1 2:1\n" * 20)
    cli("train data -o m")
    gpulin.save(gpulin.load("m").sparsify(), "m")
    cli("train data -o m --from m")
    assert "accuracy 1.0" in cli("evaluate m data").out


def test_a_list_replaces_only_a_list(cli):
    write("text", [1, 2], changed=(5, 6))
    write("text", [1, 2], name="other")
    before = Path("other").read_text()
    for _ in range(2):
        cli("train data -o m --suspects list")
    for command in ("train --suspects other data -o m", "evaluate m data --mistakes other"):
        assert "not such a list" in cli(command, status=1).err
    assert Path("other").read_text() == before


@pytest.mark.parametrize("names", [[-1, 1], [1, 2, 7]])
def test_a_temperature_for_classes_that_are_not_positions(cli, names):
    found = []
    for classes in (range(len(names)), names):
        X, y = blobs(90, classes=len(names))
        y = np.array(classes)[y]
        pairs = (" ".join(f"{i}:{x}" for i, x in enumerate(row, 1)) for row in X)
        Path("data").write_text("".join(f"{a} {b}\n" for a, b in zip(y, pairs, strict=True)))
        assert "likely wrong" not in cli("train data -o m --calibrate temperature").err
        found.append(gpulin.load("m").predict_proba(X))
    np.testing.assert_allclose(*found)
    # scikit-learn's own fit gets these wrong.
    theirs = CalibratedClassifierCV(gpulin.LinearSVC(), method="temperature", cv=2)
    theirs.fit(X, np.searchsorted(names, y)).classes_ = np.array(names)
    for member in theirs.calibrated_classifiers_:
        member.classes = theirs.classes_
    with pytest.warns(UserWarning, match="likely wrong"):
        gpulin.save(theirs, "m")
    with pytest.warns(UserWarning, match="likely wrong"):
        gpulin.ThresholdClassifier(FrozenEstimator(theirs), threshold=0.5, cv=None).fit(X, y)
