"""train, predict, evaluate and inspect."""

import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpulin
from gpulin._cli.main import main
from gpulin._workflow.models import MODELS
from tests.support import ROOT

ROWS = [("pos", "good fun film"), ("neg", "bad dull film"), ("=1+1", "odd sum here")] * 10


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.csv").write_text("label,text\n" + "".join(f"{a},{b}\n" for a, b in ROWS))
    (tmp_path / "train.svm").write_text("1 0:1 2:5\n-1 1:3\n" * 5)

    def run(command, stdin="", status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        try:
            code = main(command.split())
        except SystemExit as exit:
            code = exit.code
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed

    return run


@pytest.mark.parametrize(
    "options",
    [
        *(f"--model {name}" for name in MODELS),
        *("--C 5 --ngrams 1", "--chars 2-3 --min-count 1", "--hash-bits 8", "--cv 2"),
        *("--min-precision 0.9", "--cv 2 --min-precision 0.9 --model logistic --hash-bits 9"),
    ],
)
def test_from_a_file_to_predictions(cli, options):
    assert (
        "accuracy 1.0000 on 30 rows" in cli(f"train train.csv -o m --test train.csv {options}").out
    )
    assert cli("predict m -", "bad and dull\ngood fun, really\n").out == "neg\npos\n"
    assert "Classes (3): =1+1, neg, pos" in cli("inspect m").out


def test_training_is_quiet_and_inspection_names_words(cli):
    assert cli("train train.csv -o m").err == ""
    printed = cli("inspect m --top 3").out
    assert "min_df=2, ngram_range=(1, 2), sublinear_tf=True)\nLinearSVC()" in printed
    assert "'good" in printed.partition("  pos: ")[2]


def test_labels_that_look_alike_get_a_note(cli):
    assert "['Pos', 'pos']" in cli("train - -o m", "label,text\npos,so good\nPos,so good\n").err


def test_one_line_for_each_row_with_scores_and_no_formula(cli, monkeypatch):
    monkeypatch.setattr("gpulin._workflow.reading.for_model.CHUNK_ROWS", 2)
    cli("train train.csv -o m")
    documents = ["odd sum", "", "good fun"]
    rows = list(csv.reader(io.StringIO(cli("predict m - --scores", "\n".join(documents)).out)))
    assert (rows[0][0], rows[2][0]) == ("'=1+1", "pos")
    scores = np.array([row[1:] for row in rows], float)
    np.testing.assert_allclose(scores, gpulin.load("m").decision_function(documents), rtol=1e-6)
    assert len(cli("predict m train.csv").out.splitlines()) == len(ROWS)
    assert cli("predict m -").out == ""


def test_the_evaluation_is_scikit_learns(cli, tmp_path):
    cli("train train.csv -o m")
    truth, texts = ["pos", "pos", "neg", "new"], ["good fun", "bad dull", "bad dull", "good fun"]
    content = "text\tlabel\n" + "".join(f"{a}\t{b}\n" for a, b in zip(texts, truth, strict=True))
    printed = cli("evaluate m - --json --plot curve.png", content)
    report, predicted = json.loads(printed.out), gpulin.load("m").predict(texts)
    assert "never saw, and so misses: 'new'" in printed.err
    assert report["accuracy"] == 0.5
    for entry, options in (
        (report["classes"]["neg"], {"labels": ["neg"], "average": "macro"}),
        *((report[name], {"average": name}) for name in ("macro", "micro")),
    ):
        expected = precision_recall_fscore_support(truth, predicted, zero_division=0, **options)
        assert [entry[key] for key in ("precision", "recall", "f1")] == pytest.approx(expected[:3])
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_label_names_and_columns_are_kept(cli):
    content = (
        "words,kinds,note\n" + "red apple,fruit|red,x\ngreen pear,fruit,y\nplain rock,,z\n" * 4
    )
    cli("train - -o m --text words --label 2 --header --label-separator | --C 9", content)
    assert cli("predict m -", "red apple\nplain rock\ngreen pear").out == "fruit|red\n\nfruit\n"
    assert "accuracy 1.0000" in cli("evaluate m -", content).out
    assert len(cli("predict m -", "fine words here\nMeet 10:30\nwords again").out.split("\n")) == 4


def test_labels_with_spaces_stay_apart(cli):
    rows = [{"text": "red apple", "labels": ["a fruit", "red"]}, {"text": "a rock", "labels": []}]
    content = "".join(json.dumps(row) + "\n" for row in rows * 3)
    cli("train - -o m --C 9", content)
    assert cli("predict m -", "red apple").out == '"a fruit,red"\n'
    assert "accuracy 1.0000" in cli("evaluate m -", content).out
    assert gpulin.to_sklearn(gpulin.load("m")).label_names_ == ["a fruit", "red"]


@pytest.mark.parametrize("how", ["", "--stream --hash-bits 8"])
def test_what_a_model_remembers_outlives_load_and_save(cli, how):
    content = "words,kinds\n" + "red apple,fruit|red\ngreen pear,fruit\n" * 4
    cli(f"train - -o m --text words --label kinds --label-separator | {how}", content)
    gpulin.save(model := gpulin.load("m"), "n")
    assert model.label_names_ == ["fruit", "red"]
    roles = {"text": "words", "label": "kinds", "label_separator": "|"}
    assert model.reader_options_ == roles | {"delimiter": ",", "quoted": True, "header": True}
    assert cli("predict n -", content).out == "fruit|red\nfruit\n" * 4


@pytest.mark.parametrize("options", ["", "--min-precision 0.9", "--cv 2 --min-precision 0.9"])
def test_a_model_does_not_keep_the_terminals_progress_bar(cli, monkeypatch, tmp_path, options):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "LinearSVC" in cli(f"train train.csv -o m {options}").err
    assert b'"verbose": 1' not in (tmp_path / "m").read_bytes()


def test_svmlight_keeps_the_models_base_and_width(cli):
    cli("train train.svm -o m")
    model, printed = gpulin.load("m"), cli("predict m - --scores", "1 1:7 2:5\n1:2 8:1\n")
    scores = [float(line.split(",")[1]) for line in printed.out.splitlines()]
    assert scores == pytest.approx(model.decision_function([[0, 7, 5], [0, 2, 0]]), rel=1e-5)
    assert "beyond the 3 expected" in printed.err
    assert cli("predict m train.svm").out == "1\n-1\n" * 5
    cli("train - -o m", "1,2 1:1\n2 2:1\n 3:1\n" * 3)
    assert cli("predict m -", "1:1\n3:1").out == '"1,2"\n\n'


def test_models_saved_from_python(cli):
    gpulin.save(make_pipeline(StandardScaler(), gpulin.Ridge(1e-6)).fit([[0], [2]], [1, 5]), "m")
    printed = cli("predict m -", "1:1")
    assert (float(printed.out), "start at 1" in printed.err) == (pytest.approx(3), True)
    assert "for classifiers" in cli("evaluate m train.svm", status=1).err


@pytest.mark.parametrize(
    ("command", "stdin", "message"),
    [
        ("train absent.csv -o n", "", "absent.csv: No such file"),
        ("train train.csv -o train.svm", "", "train.svm exists and is not a model"),
        ("train train.csv -o absent/n", "", "folder does not exist"),
        ("train train.csv -o m --test absent", "", "absent: No such file"),
        ("train train.svm -o m --ngrams 2", "", "--ngrams does not apply"),
        ("train train.csv -o m --model nb --C 2", "", "--C does not apply"),
        ("train train.csv -o m --max-classes 2", "", "3 distinct labels, above the limit of 2"),
        ("train train.csv -o m --min-count 99", "", "Lower min_df= (--min-count)"),
        ("train train.csv -o m --device cuda:99", "", "not available"),
        ("train - -o m", "label,text\na,one\nb\n", "line 3"),
        ("train - -o m", "label,text\na,one\n", "two classes"),
        (
            "train - -o m",
            "1 1:1\n1 3000000000:1\n",
            "line 2: the feature index 3000000000 is above",
        ),
        ("predict train.csv train.csv", "", "not a usable gpulin model"),
        ("predict m train.svm", "", "the model takes text"),
        ("predict m m", "", "not text"),
        ("predict m - --max-model-bytes 9", "", "above the limit of 9"),
        ("evaluate m train.csv --plot curve", "", "name of an image"),
        ("train train.csv -o m --C 0", "", "--C: must be"),
        ("train train.csv -o m --C 1 --cv", "", "not allowed with"),
    ],
)
def test_an_error_is_one_line_and_loses_nothing(cli, tmp_path, command, stdin, message):
    cli("train train.csv -o m")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    printed = cli(command, stdin, status=2 if "--C " in command and "nb" not in command else 1)
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert message in printed.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_closed_pipe_is_quiet(cli, tmp_path):
    cli("train train.svm -o m")
    (tmp_path / "many").write_text("1:1\n" * 60_000)
    command = [sys.executable, "-m", "gpulin", "predict", tmp_path / "m", tmp_path / "many"]
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        assert child.stdout.readline() == b"-1\n"
        child.stdout.close()
        assert (child.stderr.read(), child.wait(100)) == (b"", 0)


@pytest.mark.parametrize(
    ("train", "test", "least"),
    [
        ("imdb-train.tsv.xz", "imdb-test.tsv.xz", 0.90),
        ("a9a.xz", "a9a.t.xz", 0.848),
        ("sms-spam.csv", "sms-spam.csv", 0.99),
    ],
)
def test_public_data_with_no_option(cli, data_folder, tmp_path, train, test, least):
    (tmp_path / "data").symlink_to(data_folder)
    cli(f"train data/{train} -o m")
    assert json.loads(cli(f"evaluate m data/{test} --json").out)["accuracy"] >= least
