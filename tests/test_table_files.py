"""The commands on tables of features, in every container and as people save them."""

import csv
import datetime
import gzip
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import gpulin
from tests.support import assert_same_model
from tests.test_command_line import cli  # noqa: F401

# ruff: noqa: F811

NAMES = ["id", "age", "pay", "city", "joined", "member", "income"]


def people(count=60):
    generator = np.random.default_rng(0)
    for row in range(count):
        age, pay = int(generator.integers(18, 70)), round(generator.uniform(900, 9000), 2)
        city = ["Zürich", "New York", "Paris"][row % 3]
        joined = datetime.date(2023, 1, 1) + datetime.timedelta(int(generator.integers(700)))
        label = "high" if age + pay / 200 + 20 * (city == "Paris") > 75 else "low"
        yield [f"p{row}", age, None if row % 9 == 4 else pay, city, joined, row % 2 == 0, label]


ROWS = list(people())
FRAME = pd.DataFrame(ROWS, columns=NAMES)


def text(rows=ROWS, header=NAMES, **options):
    out = io.StringIO()
    csv.writer(out, lineterminator="\n", **options).writerows([header] * bool(header) + rows)
    return out.getvalue()


def workbook(*sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets:
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def objects():
    return [dict(zip(NAMES, row, strict=True)) for row in ROWS]


def in_german(row):
    pay = row[2] and f"{row[2]:,.2f} €".translate(str.maketrans(",.", ".,"))
    return [*row[:2], pay or "n/a", f" {row[3].upper()}", f"{row[4]:%d.%m.%Y}", *row[5:]]


SAVINGS = {
    "german": lambda: text(list(map(in_german, ROWS)), delimiter=";").encode("cp1252"),
    "spaced": lambda: text().replace(",", ", "),
    "titles": lambda: "Staff, 2024\nExported:,2024-05-01,,,,,\n\n" + text(),
    "dashes": lambda: text([["", "-", "-", "", "", "", ""], *ROWS]),
    "r": lambda: text([[i + 1, *row] for i, row in enumerate(ROWS)], quoting=csv.QUOTE_NONNUMERIC),
    "groups": lambda: ",Person,,,Club,,\n" + text(),
    "units": lambda: text([["", "years", "EUR", "", "", "", ""], *ROWS]),
    "gaps": lambda: text(ROWS[:9]) + "\n,,,,,,\n" + text(ROWS[9:]) + "Total,99,,,,,\nSource: us\n",
    "fenced": lambda: f"```csv\n{text()}```\n",
    "padded": lambda: text().replace("\n", ",\n"),
    "header": lambda: text(header=[f"{name.upper()} " for name in NAMES]),
    "json": lambda: json.dumps(objects(), default=str),
    "indented": lambda: gzip.compress(json.dumps(objects(), default=str, indent=2).encode()),
    "jsonl": lambda: "\n".join(
        json.dumps({k: v for k, v in x.items() if v is not None}, default=str) for x in objects()
    ),
    "wrapped": lambda: json.dumps({"id": 1, "result": {"rows": objects()}}, default=str, indent=1),
    "objects": lambda: "\n".join(json.dumps(x, default=str, indent=1) for x in objects()),
    "lists": lambda: json.dumps(FRAME.to_dict("list"), default=str),
    **{
        f"orient-{x}": lambda x=x: FRAME.astype({"joined": str}).to_json(orient=x)
        for x in ("columns", "index", "split", "table")
    },
    "parquet": lambda: FRAME.astype({"city": "category"}).to_parquet(),
    "xlsx": lambda: workbook(("Notes", [["By us"]]), ("Staff", [["Title"], [], NAMES, *ROWS])),
}


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)

    return write


@pytest.fixture
def trained(cli, write):
    write("people.csv", text())
    return cli("train people.csv --label income -o m --C 1")


def test_a_table_trains_as_in_python_and_says_how(cli, trained):
    assert trained.out.startswith(
        "Label: income\nNumbers (2): age, pay\nCategories (2): city, member\nDates (1): joined\n"
        "Left out (1): id\n"
    )
    assert trained.err.count("\n") == 1 and "as identifiers, 'id'" in trained.err
    model = make_pipeline(gpulin.TableVectorizer({"id": "ignore"}), gpulin.LinearSVC())
    model.fit(FRAME.drop(columns="income"), FRAME["income"])
    assert_same_model(gpulin.load("m")[-1], model[-1])
    assert "'city=Paris'" in cli("inspect m").out.partition("  high: ")[2].partition("\n")[0]
    gpulin.save(model, "python")
    assert cli("predict python people.csv").out.split() == model.predict(FRAME).tolist()
    assert cli("evaluate python people.csv").out == cli("evaluate m people.csv").out


@pytest.mark.parametrize("saving", SAVINGS)
def test_every_saving_gives_the_clean_files_model_and_answers(cli, write, trained, saving):
    write("other", SAVINGS[saving]())
    expected = cli("predict m people.csv --scores --id id").out
    assert cli("predict m other --scores --id id").out == expected
    cli("train other --label income -o n --C 1")
    assert cli("predict n people.csv --scores --id id").out == expected


def test_later_columns_are_matched_by_name_or_else_by_order(cli, trained):
    expected = cli("predict m people.csv --scores").out
    changed = FRAME.drop(columns=["income", "id"]).assign(extra="x").iloc[:, ::-1]
    assert cli("predict m - --scores", changed.to_csv()).out == expected
    for rows in (ROWS, [row[:-1] for row in ROWS]):
        printed = cli("predict m - --scores", text(rows, None))
        assert printed.out == expected and "training file's order" in printed.err
    assert cli("predict m - --scores", text(ROWS[:1], None)).out[:10] == expected[:10]
    assert cli("predict m -", text([])).out == cli("predict m -").out == ""
    absent = cli("predict m -", FRAME.drop(columns="pay").to_csv(), status=1)
    assert "absent: 'pay'" in absent.err


def test_ids_and_labels_stay_text_in_a_spreadsheet(cli, trained):
    ids = ["=1+1", "@x", "007", "-5", "a,b\nc", "\t=A1"]
    rows = [[own, *row[1:]] for own, row in zip(ids, ROWS, strict=False)]
    printed = csv.reader(io.StringIO(cli("predict m - --id 1", text(rows)).out))
    assert [row[0] for row in printed] == ["'=1+1", "'@x", "007", "-5", "a,b c", "'=A1"]
    cli("train train.csv -o words")
    for content in ("key,text\n+k,good fun\n", '{"text": "good fun", "key": "+k"}'):
        assert cli("predict words - --id key", content).out == "+k,pos\n"


def test_flags_overrule_the_kinds(cli, trained):
    flags = "--categorical age --ignore joined --ignore 3 --text city --numeric member --ngrams 1"
    cli(f"train people.csv --label income -o m {flags}")
    kinds = {"id": "ignore", "age": "category", "pay": "ignore", "city": "text"}
    assert gpulin.load("m")[0].kinds_ == kinds | {"joined": "ignore", "member": "number"}


def test_three_numbers(cli):
    rows = [f"{41 + i % 9},{52000.5 + 90 * i},{i % 4},{['no', 'yes'][i > 19]}" for i in range(40)]
    cli("train - -o m", "\n".join(["age,income,visits,label", *rows]))
    assert gpulin.load("m")[0].get_feature_names_out().tolist() == ["age", "income", "visits"]
    assert cli("predict m -", "visits,income,age\n3,52100,41\n3,55500,41").out == "no\nyes\n"


def test_a_column_of_amounts_is_no_label_unless_it_is_given(cli):
    content = text([(i / 8, i * i / 4, i // 20) for i in range(40)], ["x", "y", "class"])
    assert cli("train - -o m", content).out.startswith("Label: class")
    assert "each becomes a class" in cli("train - -o m --label y", content).err


def test_hashed_text_in_a_table_can_be_inspected(cli, trained):
    cli("train people.csv --label income -o m --all-columns --text city --hash-bits 4")
    assert "Text (1): city" in cli("inspect m").out


@pytest.mark.parametrize("form", ["{0},{1},{2}", "{2};{0};{1}", "{0:>6}  {1:>5} {2}", "{0},{2}"])
def test_no_header(cli, form):
    rows = [form.format(i / 8, i * i / 4, "setosa" if i < 15 else "virginica") for i in range(30)]
    assert "is taken as the label" in cli("train - -o m", content := "\n".join(rows)).err
    assert cli("predict m -", content).out == "setosa\n" * 15 + "virginica\n" * 15


def test_a_file_of_text_stays_one_unless_all_columns_are_asked_for(cli):
    rows = [("good fun film", 9, "tv", "pos"), ("bad dull film", 2, "web", "neg")] * 5
    content = text(rows, ["review", "stars", "seen", "label"])
    assert "not 'stars', 'seen'. To use every column" in cli("train - -o m", content).err
    cli("train - -o n", text([(row[0], row[3]) for row in rows], ["text", "label"]))
    assert_same_model(gpulin.load("m")[-1], gpulin.load("n")[-1])
    printed = cli("train - -o m --all-columns --text review", content).out
    assert "Numbers (1): stars\nCategories (1): seen\nText (1): review" in printed


def test_names_amid_other_columns_are_not_documents(cli):
    rows = [(f"Smith{i}, Mr. John Paul", i % 7, "ab"[i % 2], i % 2) for i in range(30)]
    printed = cli("train - -o m --label lived", text(rows, ["Name", "Age", "Sex", "Lived"]))
    assert "Numbers (1): Age\nCategories (1): Sex\nText (1): Name" in printed.out
    assert "'Name' alone, pass --text" in printed.err


@pytest.mark.parametrize("line", ["the cup is won in round {}", "我们今天赢了第{}场比赛"])
def test_short_sentences_amid_other_columns_stay_documents(cli, line):
    rows = [(line.format(i), i % 7, "abc"[i % 3], i % 2) for i in range(30)]
    content = text(rows, ["headline", "page", "paper", "label"])
    assert "not 'page', 'paper'" in cli("train - -o m", content).err
    assert len(cli("predict m -", "a plain line").out.split()) == 1


def test_urls_beside_one_other_column_stay_documents(cli):
    rows = [(f"http://{['bank', 'prize'][i % 2]}.example/{i}", i % 3, i % 2) for i in range(30)]
    assert "not 'hops'" in cli("train - -o m", text(rows, ["url", "hops", "label"])).err
    assert cli("predict m -", "http://prize.example/new").out == "1\n"


def test_columns_given_by_number_are_remembered(cli):
    rows = [
        (f"{word} {i}", i % 3, "much the same long words " * 2, word[0])
        for i, word in enumerate(["good", "bad"] * 10)
    ]
    cli("train - -o m --text 1 --label 4", content := text(rows, None))
    assert json.loads(cli("evaluate m - --json", content).out)["accuracy"] == 1
    for later in (rows, [row[:3] for row in rows]):
        assert cli("predict m - --format table", text(later, None)).out == "g\nb\n" * 10


def test_the_index_of_a_pandas_sample_is_no_feature(cli, write):
    sample = FRAME.drop(columns="id").sample(40, random_state=0)
    for content in (sample.to_csv(), sample.to_parquet()):
        write("sample", content)
        printed = cli("train sample --label income -o m")
        assert "Numbers (2): age, pay" in printed.out and "left out" in printed.err


def test_the_label_is_the_word_after_measurements_that_repeat(cli):
    content = text([(i % 4 / 10, i // 5, "ab"[i // 15]) for i in range(30)], ["w", "h", "species"])
    assert "'species' is taken as the label" in cli("train - -o m", content).err


def test_a_later_header_of_years_is_no_row(cli):
    rows = [(i / 2, i * i, "ab"[i // 10]) for i in range(20)]
    cli("train - -o m", text(rows, [2023, 2024, "label"]))
    later = text([row[1::-1] for row in rows], [2024, 2023])
    assert (
        cli("predict m - --scores", later).out == cli("predict m - --scores", text(rows, None)).out
    )


def test_one_object_may_be_one_row(cli, trained):
    row = objects()[0] | {"orders": [{"id": 1, "pay": 3}, {"id": 2, "pay": 4}]}
    assert len(cli("predict m -", json.dumps(row, default=str, indent=1)).out.split()) == 1
    row = {"text": "in Oslo", "spans": [{"text": "in"}, {"text": "Oslo"}]}
    read = gpulin.io.read_documents
    assert read(io.StringIO(json.dumps(row)), labelled=False) == (["in Oslo"], None)
    row = {"review": row["text"], "label": "x", "spans": row["spans"]}
    assert read(io.StringIO(json.dumps(row))) == (["in Oslo"], ["x"])
    rows = [{"text": "a", "label": "x"}, {"text": "b", "label": "y"}]
    whole = json.dumps({"description": "Tickets", "test": rows[:1], "train": rows})
    with pytest.warns(UserWarning, match="only 'train' is read"):
        assert read(io.StringIO(whole)) == (["a", "b"], ["x", "y"])


def test_several_files_are_one(cli, write, trained):
    write("a.parquet", FRAME[:25].to_parquet())
    write("b.csv", FRAME[25:].iloc[:, ::-1].to_csv(index=False))
    cli("train a.parquet b.csv --label income -o n --C 1")
    assert_same_model(gpulin.load("m")[-1], gpulin.load("n")[-1])
    write("more.jsonl", '{"body": "good fun", "class": "pos"}')
    assert "31 rows" in cli("train train.csv more.jsonl -o n").out
    write("wide.svm", "1 5:1\n")
    assert "11 rows, 6 features" in cli("train train.svm wide.svm -o n").out


def test_a_table_streams_and_is_updated(cli, write):
    write("many.csv", text(list(people(400))))
    cli("train many.csv --label income -o m --stream")
    cli("train many.csv -o m --from m")
    assert json.loads(cli("evaluate m many.csv --json").out)["accuracy"] > 0.85


def test_rows_with_no_label_are_skipped_and_label_columns_are_marks(cli):
    printed = cli("train - --label income -o m", text([[*ROWS[0][:-1], ""], *ROWS[1:]]))
    assert "59 rows" in printed.out and "no label are skipped, such as line 2" in printed.err
    content = (
        FRAME.assign(rich=FRAME["income"] == "high").drop(columns="income").to_csv(index=False)
    )
    cli("train - --label rich --label member -o m --C 99", content)
    assert json.loads(cli("evaluate m - --json", content).out)["classes"]["rich"]["f1"] > 0.9


def test_nested_objects_become_columns(cli):
    rows = [{"user": {"age": i, "tags": ["a", "b"][: i % 3]}, "label": i > 5} for i in range(12)]
    assert "user.age\nCategories (1): user.tags" in cli("train - -o m", json.dumps(rows)).out


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (text(), "", "is the label. Pass label= (--label)"),
        (text(), "--label wealth", "no 'wealth' among 'id', 'age'"),
        (text(header=None), "--label income", "no header that has 'income'"),
        (text(), "--label income --numeric income", "a second role"),
        (text(), "--label income --model nb", "not the numbers in 'age', 'pay', 'joined'"),
        (text(), "--label income --label city", "must hold 0 or 1"),
        (text(), "--label income --sheet one", "is for xlsx files"),
        (text() + "p9,1,2\n" + text(header=None), "--label income", "line 62: the row has 3 of 7"),
        (text(), "--label income --max-rows 59", "limit of 59"),
        (text(), "--label income --max-columns 6", "7 columns, above the limit of 6"),
        (text(), "--label income --max-categories 2", "'city' has 3 categories"),
        ("," * 200_000, "", "above the limit of 100,000"),
        ('{"a":' * 200 + "1" + "}" * 200, "", "nested deeper than the limit of 100"),
        ('[{"a":' + "[" * 10**5, "", "nested deeper"),
        ('[{"a": 1},\n{"a": 2', "", "line 2: the JSON is cut short"),
        ('[{"a": 1}, 2]', "", "must be an object"),
        ('{\n"a": [1,\n', "", "line 1: the JSON is cut short"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "", "cut short or damaged"),
        ('[{"a": 1}] [', "", "more follows"),
        (lambda: SAVINGS["parquet"]()[:-20], "", "cut short or damaged"),
        (lambda: SAVINGS["parquet"](), "--label income --max-rows 9", "limit of 9"),
        (lambda: SAVINGS["xlsx"]()[:-20], "", "cut short"),
        (lambda: SAVINGS["xlsx"](), "--sheet Pay", "no sheet 'Pay' among 'Notes', 'Staff'"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
def test_a_refusal_names_the_cause(cli, write, tmp_path, content, flags, message):
    write("bad", content() if callable(content) else content)
    assert message in cli(f"train bad -o m {flags}", status=1).err.splitlines()[-1]
    assert not (tmp_path / "m").exists()


def test_documents_in_every_container(tmp_path, write, monkeypatch):
    rows = [["Good", "fun film", 1, 0], ["Bad", "dull, dull", 1, 1]] * 30
    frame = pd.DataFrame(rows, columns=["title", "body", "seen", "dull"])
    monkeypatch.setattr("gpulin.io._text_file.BLOCK_BYTES", 50)
    expected = (["Good\nfun film", "Bad\ndull, dull"] * 30, [["seen"], ["seen", "dull"]] * 30)
    for content in (
        frame.to_csv(index=False),
        frame.to_json(orient="records"),
        frame.to_json(orient="records", indent=1),
        frame.to_parquet(),
        gzip.compress(frame.to_parquet()),
        workbook(("One", [list(frame), *rows])),
    ):
        write("file", content)
        columns = {"text": ["title", "body"], "label": ["seen", "dull"], "max_line_length": 200}
        assert gpulin.io.read_documents(tmp_path / "file", **columns) == expected


def test_adult(cli, data_folder, tmp_path):
    (tmp_path / "data").symlink_to(data_folder)
    cli("train data/adult.data.xz -o m")
    kinds = list(gpulin.load("m")[0].kinds_.values())
    assert (len(kinds), kinds.count("number"), kinds.count("category")) == (14, 6, 8)
    printed = cli("evaluate m data/adult.test.xz --json")
    assert "taken as a title" in printed.err and "'<=50K.' as '<=50K'" in printed.err
    report = json.loads(printed.out)
    assert report["rows"] == 16_281 and report["accuracy"] >= 0.85
