"""Files as spreadsheets, databases and notebooks save them give the clean file's result."""

import datetime
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

import gpulin
from gpulin.io import read_documents, read_table
from tests.test_command_line import cli  # noqa: F401
from tests.test_file_cases import answers, ods, parquet, sheet  # noqa: F401
from tests.test_table_files import text, workbook, write  # noqa: F401

# ruff: noqa: F811

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NAMES = ["shop", "sales", "staff", "city", "rent", "label"]
ROWS = [[f"s{i}", 10 * i, i % 4, "ab"[i % 2], 7 + i, "xy"[i // 6]] for i in range(12)]
CLEAN = text(ROWS, NAMES)
LABELS = np.arange(30) % 2
VECTORS = np.random.default_rng(0).normal(size=(30, 20)).astype("f4") + 3 * np.eye(20)[LABELS]
VECTORS = VECTORS.astype("f4")
CLASSES = list(map(str, LABELS))


def read(content):
    return read_table(io.BytesIO(content.encode() if isinstance(content, str) else content))


def zipped(**members):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


def under_groups():
    top = [["shop", "Size", None, "city", "rent", "label"], [None, "sales", "staff"]]
    merged = ("A1:A2", "B1:C1", "D1:D2", "E1:E2", "F1:F2")
    return sheet(top + ROWS, lambda page: list(map(page.merge_cells, merged)))


SAVINGS = {
    "padded remarks": lambda: CLEAN + ",,,,,\nRows: 12,,,,,\nSource: the till,,,,,\n",
    "an average": lambda: CLEAN + "Average,55,,,,\n",
    "joined by DOS": lambda: CLEAN + "\x1a",
    "a rule": lambda: text([["----"] * 6, *ROWS], NAMES),
    "a zip": lambda: zipped(**{"shops.csv": CLEAN, "__MACOSX/._shops.csv": "x"}),
    "an unsaved total": lambda: workbook(("One", [NAMES, *ROWS, ["Total", "=SUM(B2:B13)"]])),
    "names under groups": under_groups,
}


@pytest.mark.parametrize("how", SAVINGS)
def test_a_saving_has_the_clean_rows_and_answers(cli, answers, how):
    assert read(SAVINGS[how]()).to_pylist() == [dict(zip(NAMES, x, strict=True)) for x in ROWS]
    cli("train - -o m --C 99", CLEAN)
    assert answers(SAVINGS[how]()) == [row[-1] for row in ROWS]


def test_rows_that_only_look_like_a_footer_are_kept():
    assert len(read(CLEAN + "average,5,1,a,,x\n")) == len(read(CLEAN + "s99,,,,,\n")) == 13
    assert len(read("text,label,note\n" + "good,a,\n" * 5 + "\nbad film,,\n")) == 6


def test_a_row_may_lack_only_last_cells_that_are_mostly_empty():
    content = text([[*row, "new"] if row[2] == 3 else row for row in ROWS], [*NAMES, "note"])
    assert read(content)["note"].to_pylist() == ["", "", "", "new"] * 3
    with pytest.raises(ValueError, match="line 14: the row has 5 of 7"):
        read(content + "s,1,2,a,3\n")


@pytest.mark.parametrize("rows", [2, 500])
def test_quotes_after_backslashes(rows):
    content = "text,label\n" + '"a \\"big\\", bad C:\\\\",neg\nfine,pos\n' * rows
    texts, labels = read_documents(io.StringIO(content))
    assert (texts, labels) == (['a "big", bad C:\\', "fine"] * rows, ["neg", "pos"] * rows)


def test_an_unknown_delimiter_is_named_as_the_cause():
    with pytest.raises(ValueError, match=r"only one column, as in 'bad~neg'.*delimiter="):
        read_documents(io.StringIO("text~label\ngood~pos\nbad~neg\n"))


def test_an_archive_of_several_files_is_refused():
    with pytest.raises(ValueError, match="archive"):
        read(zipped(a=CLEAN, b=CLEAN))


def test_an_ods_formula_needs_its_value():
    rows = [["amount"], [3], ['<table:table-cell table:formula="of:=900*2"/>']]
    with pytest.raises(ValueError, match="line 3: a formula has no saved value"):
        read(ods(rows))


NOON = datetime.datetime(2024, 3, 9, 12)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "20,25"], [1.5, 20.25]),
        (["1.234,50-", "7,-"], [-1234.5, 7]),
        (["+4420123456", "+4420123457"], ["+4420123456", "+4420123457"]),
        (["2024年3月9日 12:00", "2024년 3월 9일 12:00"], [NOON, NOON]),
        (["Sat Mar 09 12:00:00 PDT 2024", "Sat Mar  9 12:00:00 2024"], [NOON, NOON]),
        (["2024-03", "03/2024", "March 2024"], [datetime.datetime(2024, 3, 1)] * 3),
        (["2024-03-09T12:00:00.000"] * 2, [NOON, NOON]),
        (["2024-03-09 12:00:00.25"] * 2, [NOON.replace(microsecond=250_000)] * 2),
    ],
)
def test_spellings_in_a_lone_column(cells, values):
    assert read("\n".join(["value", *cells])).to_pydict() == {"value": values}


def test_a_later_lone_column_is_not_split_at_its_commas(cli, answers):
    cli("train - -o m --C 9", text([[f"{i},000", i // 10] for i in range(1, 20)], ["pay", "label"]))
    assert answers("pay\n19,000\n2,000\n") == ["1", "0"]


def test_a_first_row_of_missing_values_is_answered(cli, answers):
    cli("train - -o m", CLEAN)
    assert len(answers(text([["-"] * 6, *ROWS], NAMES))) == 13


def test_vowpal_wabbit_with_numbered_features_and_no_labels(cli, answers):
    cli("train - -o m", "1 | 1:0.5 2:1\n-1 | 1:-1 3:1\n" * 9)
    assert answers("| 1:0.5 2:1\n| 3:1 1:-1\n") == ["1", "-1"]


def test_truths_keep_their_type_and_match_in_any_language():
    truths = [True, False, None] * 2
    for content in (parquet(on=truths), json.dumps([{"on": x} for x in truths])):
        assert read(content)["on"].to_pylist() == truths
    german = {"on": ["WAHR", "FALSCH", ""] * 2}
    for first, later in (({"on": truths}, german), (german, {"on": truths})):
        vectorizer = gpulin.TableVectorizer()
        assert (vectorizer.fit_transform(first) != vectorizer.transform(later)).nnz == 0


def test_a_row_alone_has_the_features_that_it_has_among_many():
    cities = ["Oslo", " OSLO", "Köln", "NA", "007", "7.0", "yes", None, *map(str, range(60))]
    rows = [{"city": x, "on": i % 3 == 0, "pay": f"{i},5"} for i, x in enumerate(cities * 2)]
    vectorizer = gpulin.TableVectorizer({"city": "category"})
    together = vectorizer.fit_transform(rows)[:10]
    assert (
        together != scipy.sparse.vstack([vectorizer.transform([x]) for x in rows[:10]])
    ).nnz == 0


def test_fasttext_labels_may_stand_anywhere():
    content = "__label__a __label__b one\n\n__label__a two __label__c too\nx__label__y __label__b\n"
    assert read_documents(io.StringIO(content + "__label__a\n")) == (
        ["one", "two too", "x__label__y", ""],
        [["a", "b"], ["a", "c"], ["b"], ["a"]],
    )


PRINTINGS = {
    "repr": repr,
    "scalars": lambda x: "[" + ", ".join(f"np.float32({y})" for y in x) + "]",
    "tensor": lambda x: f"tensor([{x.tolist()}], device='cuda:0')",
    "spaces": lambda x: " ".join(map(str, x)),
    "commas": lambda x: ",".join(map(str, x)),
}


@pytest.mark.parametrize("how", [*PRINTINGS, "batches", "arrow"])
def test_a_column_of_vectors_as_python_writes_it(cli, write, answers, how):
    if how in PRINTINGS:
        content = text([[PRINTINGS[how](x), i % 2] for i, x in enumerate(VECTORS)], ["v", "label"])
    elif how == "batches":
        content = parquet(v=VECTORS[:, None].tolist(), label=LABELS)
    else:
        content = parquet(v=pa.FixedShapeTensorArray.from_numpy_ndarray(VECTORS), label=LABELS)
    write("data", content)
    model, _ = gpulin.train("data", model="logistic", C=1, output="m")
    expected = gpulin.LogisticRegression().fit(VECTORS, LABELS).decision_function(VECTORS)
    np.testing.assert_allclose(model.decision_function(VECTORS), expected, atol=0.02)
    assert answers(content) == CLASSES


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("y.txt", lambda path: np.savetxt(path, LABELS)),
        ("y.csv", lambda path: pd.Series(LABELS).to_csv(path)),
        ("y.csv", lambda path: pd.DataFrame({"n": range(30), "kind": LABELS}).to_csv(path)),
        ("y.json", lambda path: pd.Series(LABELS).to_json(path, orient="values")),
    ],
)
def test_a_second_file_of_labels(cli, name, save):
    np.save("X.npy", VECTORS[:, None])
    np.save("one.npy", VECTORS[1])
    save(name)
    cli(f"train X.npy --labels {name} -o m")
    assert cli("predict m X.npy").out.split() == CLASSES
    assert cli("predict m one.npy").out == "1\n"


def test_the_names_of_arrays(cli):
    np.savez("a.npz", train_x=VECTORS, train_y=LABELS, test_x=VECTORS[:4], test_y=LABELS[:4])
    assert "on 30 rows" in cli("train a.npz -o m").out
    assert gpulin.evaluate("m", "a.npz")["rows"] == 4
    scipy.sparse.save_npz("s.npz", scipy.sparse.csr_matrix(VECTORS))
    assert "sparse matrix" in cli("predict m s.npz", status=1).err
