"""The commands on labels, layouts and scripts as people's files have them."""

import io
import json
import unicodedata

import numpy as np
import pytest

import gpulin
from tests.test_command_line import cli  # noqa: F401
from tests.test_table_files import text, write  # noqa: F401

# ruff: noqa: F811

TICKETS = ["wrong invoice amount", "forgot my password", "invoice and password trouble"]
TAGS = [["billing"], ["login"], ["billing", "login"]]


def labelled(labels, documents=TICKETS):
    return text(list(zip(documents, labels, strict=True)) * 4, ["text", "label"])


def accuracy(cli, content):
    return json.loads(cli("evaluate m - --json", content).out)["accuracy"]


@pytest.mark.parametrize(
    "spell",
    [",".join, ", ".join, "|".join, "; ".join, str, json.dumps, tuple, set, np.array],
    ids=range(9),
)
def test_joined_and_listed_labels(cli, spell):
    content = labelled([str(spell(tags)) for tags in TAGS])
    assert "--no-multilabel" in cli("train - -o m --C 9", content).err
    assert gpulin.load("m").label_names_ == ["billing", "login"]
    assert accuracy(cli, content) == 1
    assert cli("train - -o m --no-multilabel", content).err == ""
    assert len(gpulin.load("m").classes_) == 3
    assert accuracy(cli, content) == 1


@pytest.mark.parametrize(
    ("labels", "note"),
    [
        (["Austin, TX", "Reno, NV", "Oslo"], None),
        (["very good", "good", "very bad"], None),
        (["[urgent]", "[low]", "[mid]"], None),
        (["(0, 10]", "(20, 30]", "(40, 50]"], None),
        (["Yes", "Yes, often", "No, never"], "--label-separator ','"),
        (["1", "1,5", "5"], "--label-separator ','"),
        (["grain", "corn", "grain corn"], "--label-separator ' '"),
        (["a", "b", "?"], "'?' is taken as a label"),
    ],
)
def test_what_may_be_one_class_stays_one(cli, labels, note):
    printed = cli("train - -o m", labelled(labels)).err
    assert gpulin.load("m").classes_.tolist() == sorted(labels)
    assert note in printed if note else printed == ""


@pytest.mark.parametrize("spell", [",".join, str])
def test_in_python_strings_stay_strings_unless_lists_are_asked_for(spell):
    written = [spell(tags) for tags in TAGS]
    content, read = labelled(written), gpulin.io.read_documents
    with pytest.warns(UserWarning, match="kept whole.*multilabel=True"):
        assert read(io.StringIO(content))[1] == written * 4
    assert read(io.StringIO(content), multilabel=True)[1] == TAGS * 4


def test_joined_labels_keep_their_own_brackets():
    content = io.StringIO(labelled(["[bug]", "[ui]", "[bug],[ui]"]))
    labels = gpulin.io.read_documents(content, label_separator=",")[1]
    assert labels == [["[bug]"], ["[ui]"], ["[bug]", "[ui]"]] * 4


def test_peoples_names_stay_whole(cli):
    names = [f"{x}, {y}" for x in ("Smith", "Doe", "Ng") for y in ("John", "Jane")] + ["Nobody"]
    cli("train - -o m", labelled(names, TICKETS[:1] * 7))
    assert gpulin.load("m").classes_.tolist() == sorted(names)


@pytest.mark.parametrize("form", ["jsonl", "listed", "joined"])
def test_a_zero_or_one_for_each_label(cli, form):
    marks = [[1, 0, 1], [0, 1, 0], [1, 1, 0]]
    rows = [json.dumps({"text": x, "labels": y}) for x, y in zip(TICKETS, marks, strict=True)]
    cells = [str(row) if form == "listed" else str(row)[1:-1] for row in marks]
    content = "\n".join(rows * 4) if form == "jsonl" else labelled(cells)
    assert "lists of 3 zeros and ones" in cli("train - -o m --C 9", content).err
    assert gpulin.load("m").predict(TICKETS).tolist() == marks
    assert accuracy(cli, rows[0]) == 1


def test_lists_of_the_numbers_zero_and_one_are_not_marks(cli):
    rows = [
        json.dumps({"text": x, "labels": y})
        for x, y in zip(TICKETS, [[0], [1], [0, 1]], strict=True)
    ]
    cli("train - -o m --C 9", "\n".join(rows * 4))
    assert accuracy(cli, rows[2] + "\n" + rows[2].replace("0, 1", "1, 0")) == 1


@pytest.mark.parametrize("between", [", ", ",", " "])
def test_commas_between_fasttexts_labels(cli, between):
    pairs = list(zip(TAGS, TICKETS, strict=True))[::-1]
    lines = [f"{between.join(f'__label__{x}' for x in tags)} {own}" for tags, own in pairs]
    cli("train - -o m --C 9", "\n".join(lines * 4))
    assert gpulin.load("m").label_names_ == ["billing", "login"]


@pytest.mark.parametrize("how", ["", "--stream --hash-bits 8"])
def test_one_number_is_one_label(cli, how):
    documents = ["good fun", "bad dull"]
    printed = cli(f"train - -o m {how}", labelled(["1", "0", "1.0", "0.0"], documents * 2))
    assert "'0.0' as '0', '1.0' as '1'" in printed.err
    assert gpulin.load("m").classes_.tolist() == ["0", "1"]
    for labels in (["1.0", "0.0"], ["+1", "0.000e+00"], ["True", "FALSE"]):
        assert accuracy(cli, labelled(labels, documents)) == 1
    cli("train - -o m", labelled(["1.0", "0.0"], documents))
    assert cli("predict m -", "good fun").out == "1.0\n"
    assert accuracy(cli, labelled(["1", "0"], documents)) == 1


def test_repeated_text_and_label_columns(cli):
    rows = [("awful", "you fool", 1, 1), ("awful", "this rain", 1, 0), ("nice", "this rain", 0, 0)]
    content = text(rows * 4, ["title", "body", "toxic", "insult"])
    cli("train - -o m --C 9 --text title --text body --label toxic --label insult", content)
    assert cli("predict m -", content).out == "insult toxic\ntoxic\n\n" * 4
    assert accuracy(cli, content) == 1
    assert "no 'title'" in cli("predict m -", "id,body\n1,you fool\n", status=1).err


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array(cli, indent):
    rows = [{"text": x, "label": y} for x, y in zip(TICKETS, "abc", strict=True)] * 4
    assert cli("train - -o m", json.dumps(rows, indent=indent)).err == ""
    assert cli("predict m -", json.dumps(rows, indent=indent)).out == "a\nb\nc\n" * 4
    renamed = json.dumps(rows, indent=indent).replace('"text"', '"headline"')
    assert "'headline' is taken as the text" in cli("train - -o m", renamed).err
    assert cli("predict m -", renamed).out == "a\nb\nc\n" * 4


def test_the_label_is_the_column_that_repeats(cli):
    rows = [
        f'"{3 + i % 2}","A short title {i // 2}","A longer description of {word}, number {i}"'
        for i, word in enumerate(["trade", "sport"] * 10)
    ]
    assert "'column 1' is taken as the label" in cli("train - -o m", "\n".join(rows)).err
    assert cli("predict m -", "of sport").out == "4\n"


def test_svmlight_under_a_line_of_sizes(cli):
    rows = "0,1 0:1\n1 1:1\n0 0:2\n1 1:2\n"
    assert "4 rows, 3 features and 2 classes" in cli("train - -o m", "4 3 2\n" + rows).out
    assert len(cli("predict m -", "4 3 2\n" + rows).out.splitlines()) == 4
    assert "above the limit" in cli("train - -o m", "4 3000000000 2\n" + rows, status=1).err


@pytest.mark.parametrize(
    "rows", ["0.5,1.2,3.0\n" * 3, "1,1,1\n-1,1,1\n", "a,b,c\n1,2,3\n", "0.5\n"]
)
def test_a_table_for_a_model_of_svmlight(cli, rows):
    cli("train train.svm -o m")
    assert "takes the svmlight format" in cli("predict m -", rows, status=1).err


@pytest.mark.parametrize("encoding", ["cp1251", "shift_jis", "utf-16-be"])
def test_a_model_remembers_its_encoding(cli, write, encoding):
    documents = ["хороший фильм", "плохой фильм"]
    write("train", labelled(["pos", "neg"], documents).encode(encoding))
    cli(f"train train -o m --encoding {encoding}")
    for later in (encoding, "utf-8"):
        write("later", "\n".join(documents).encode(later))
        assert cli("predict m later") == ("pos\nneg\n", "")


@pytest.mark.parametrize("more", [[], ["good fun"], ["good fun", "bad, dull", "odd sum"]])
def test_lines_whose_first_looks_like_a_header(cli, more):
    cli("train train.csv -o m")
    printed = cli("predict m -", "\n".join(["text, tag, share", *more]))
    assert len(printed.out.splitlines()) == 1 + len(more) and "--format" in printed.err


def test_a_later_line_that_looks_like_a_header(cli):
    cli("train train.csv -o m")
    assert cli("predict m -", "bad dull\ntext, good fun\ngood, fun\n").out == "neg\npos\npos\n"


@pytest.mark.parametrize("header", ["text\n", ""])
def test_an_empty_cell_in_one_column_gets_its_answer(cli, write, header):
    cli("train train.csv -o m")
    write("one.csv", header + '""\ngood fun\n""\nbad dull\n')
    assert cli("predict m one.csv").out.splitlines()[1::2] == ["pos", "neg"]


def test_hindi_words_stay_whole(cli):
    documents = ["किताब अच्छी है", "किताब बुरी है"]
    cli("train - -o m", content := labelled(["pos", "neg"], documents))
    assert {"अच्छी", "बुरी"} <= gpulin.load("m")[0].vocabulary_.keys()
    assert accuracy(cli, content) == 1


def test_chinese_sentences_that_never_repeat(cli):
    generator, phrases = np.random.default_rng(0), ["这家店很好吃", "这家店很难吃"]

    def sample():
        around = ["".join(map(chr, row)) for row in generator.integers(0x5000, 0x5800, (40, 8))]
        documents = [x[:4] + phrases[i % 2] + x[4:] for i, x in enumerate(around)]
        return text(list(zip(documents, ["pos", "neg"] * 20, strict=True)), ["text", "label"])

    cli("train - -o m", sample())
    assert accuracy(cli, sample()) == 1


def test_composed_and_decomposed_accents_are_one_term(cli):
    cli("train - -o m", labelled(["pos", "neg"], ["un café", "un cafe"]))
    assert cli("predict m -", unicodedata.normalize("NFD", "café\ncafe")).out == "pos\nneg\n"


def test_goemotions(cli, data_folder, tmp_path):
    (tmp_path / "data").symlink_to(data_folder)
    assert "28 classes" in cli("train data/goemotions-train.tsv.xz -o m").out
    report = json.loads(cli("evaluate m data/goemotions-test.tsv.xz --json").out)
    assert report["micro"]["f1"] >= 0.48


def test_wisesight(cli, data_folder, tmp_path):
    (tmp_path / "data").symlink_to(data_folder)
    cli("train data/wisesight-train.tsv.xz -o m")
    report = json.loads(cli("evaluate m data/wisesight-test.tsv.xz --json").out)
    assert report["accuracy"] >= 0.7230 - 0.005  # what --chars gives, in several times as long
