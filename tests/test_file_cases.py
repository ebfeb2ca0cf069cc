"""Files that are easily misread, each through `train` and `predict`."""

import gzip
import io
import json
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import xlwt
import xopen

import gpulin
from tests.test_command_line import cli  # noqa: F401
from tests.test_table_files import text, workbook, write  # noqa: F401

# ruff: noqa: F811, RUF001

REVIEWS = [["good fun film", "pos"], ["bad dull plot", "neg"]] * 10
AMOUNTS = [[f"{x},5", "low"] for x in range(1, 5)]
AMOUNTS += [[f"{x},5", "high"] for x in range(1100, 1801, 100)]


@pytest.fixture
def answers(cli, write):
    def answers(content, flags="", name="later"):
        write(name, content)
        return cli(f"predict m {name} {flags}").out.split("\n")[:-1]

    return answers


@pytest.fixture
def amounts(cli):
    cli("train - -o m --C 9", text(AMOUNTS, ["amount", "label"], delimiter=";"))


def parquet(**columns):
    pa.parquet.write_table(pa.table(columns), out := io.BytesIO())
    return out.getvalue()


def sheet(rows, change):
    book = openpyxl.load_workbook(io.BytesIO(workbook(("One", rows))))
    change(book.active)
    book.save(out := io.BytesIO())
    return out.getvalue()


def xls(rows, merged=()):
    book, out = xlwt.Workbook(), io.BytesIO()
    page = book.add_sheet("One", cell_overwrite_ok=True)
    for i, row in enumerate(rows):
        for j, value in enumerate(row):
            page.write(i, j, value)
    for top, bottom in merged:
        page.write_merge(top, bottom, 1, 1, rows[top][1])
    book.save(out)
    return out.getvalue()


def ods(rows):
    def cell(x):
        if str(x).startswith("<"):
            return x
        own = '"string"' if isinstance(x, str) else f'"float" office:value="{x}"'
        return f"<table:table-cell office:value-type={own}><text:p>{x}</text:p></table:table-cell>"

    body = "".join(f"<table:table-row>{''.join(map(cell, x))}</table:table-row>" for x in rows)
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        table = f'<table:table table:name="One">{body}</table:table>'
        archive.writestr(
            "content.xml", f"<office:document-content>{table}</office:document-content>"
        )
    return out.getvalue()


@pytest.mark.parametrize("save", [lambda x: workbook(("One", x)), xls, ods], ids=range(3))
def test_a_typed_cell_keeps_its_type(amounts, answers, save):
    assert answers(save([["amount"], [1.125], [1500]])) == ["low", "high"]
    assert answers(save([["amount"], [1.125], ["1.500"]]), "--decimal ,") == ["low", "high"]
    assert answers('{"amount": 1.125}\n{"amount": "1500,5"}') == ["low", "high"]


def test_a_flag_beats_the_file_which_beats_the_record(amounts, answers):
    assert answers("1.500\n2.5\n", "--decimal ,") == ["high", "low"]
    assert answers("1.500\n2.5\n") == ["low", "low"]
    assert answers("1.500\n2\n") == answers("1500,5\n2,5\n") == ["high", "low"]
    assert (
        answers("amount\n1500,5\n2,5\n")
        == answers("amount,x\n1500.5,1\n2.5,1\n")
        == ["high", "low"]
    )


def test_the_order_of_dates(cli, answers):
    rows = [[f"{day}/0{month}/2024", f"m{month}"] for day in range(10, 29) for month in (1, 9)]
    cli("train - -o m --day-first", text(rows, ["when", "label"]))
    assert answers("01/09/2024\n01/25/2024\n", "--day-first") == ["m9", "m1"]
    assert answers("01/09/2024\n01/25/2024\n") == ["m1", "m1"]
    assert answers("01/09/2024\n") == ["m9"]


@pytest.mark.parametrize("header", ["", "amount;label\n"])
def test_points_that_group_thousands(cli, answers, header):
    cli("train - -o m --C 99", header + "950;low\n1.200;low\n12.000;high\n")
    assert answers("12000\n1200\n") == ["high", "low"]


def test_long_integers_stay_apart(cli, write, answers):
    ids = [1234567890123456789, 1234567890123456790, None]
    write("p", parquet(account=ids * 4, label=["a", "b", "c"] * 4))
    cli("train p -o m --categorical account --C 9")
    assert answers(parquet(account=ids)) == ["a", "b", "c"]
    assert answers("\n".join(json.dumps({"account": x}) for x in ids)) == ["a", "b", "c"]


@pytest.mark.parametrize("header", [["text", "label"], None])
@pytest.mark.parametrize("delimiter", "^~")
def test_a_model_remembers_its_delimiter(cli, write, answers, header, delimiter):
    write("data", content := text(REVIEWS, header, delimiter=delimiter))
    gpulin.train("data", delimiter=delimiter, output="m")
    assert answers(content) == ["pos", "neg"] * 10
    assert answers("good fun\nbad, dull plot\n") == ["pos", "neg"]


def test_a_model_remembers_that_quotes_are_text(cli, answers):
    cli("train - -o m --no-quoted", text(REVIEWS, ["text", "label"]))
    assert answers('text,label\n"good fun,\nbad plot 5",\n') == ["pos", "neg"]


def test_each_row_has_one_answer(cli, answers):
    numbers = text([[20 + i, 50 + 2 * i] for i in range(5)], None)
    cli(
        "train - -o m",
        text([[20 + i, 50 + 2 * i, i // 10] for i in range(20)], ["age", "weight", "y"]),
    )
    assert len(answers("age,weight\nteen,light\n" + numbers)) == 6
    assert len(answers("age,weight\nyears,[kg]\n" + numbers)) == 5
    cli("train - -o m", text(REVIEWS, ["text", "label"]))
    for name in ("later", "later.csv"):
        for word in ("Text!", "text", "Total", "message"):
            assert len(answers(f"text\ngood fun\n{word}\nbad plot\n", name=name)) == 3
        assert len(answers("good fun\nText!\nbad plot\n", name=name)) == 3
        assert len(answers("odd\n" + "good fun\n" * 30, name=name)) == 31
    assert len(answers("id,text\n1,good\n2,\n3,Text\nsum,\n")) == 4


@pytest.mark.parametrize(("spell", "flags"), [(str, "--date at"), (None, "")])
def test_times(cli, answers, spell, flags):
    def at(day, hour):
        return 1_704_067_200 + 86_400 * day + 3600 * hour if spell else f"{hour:02}:{day:02}"

    rows = [[at(day, hour), f"h{hour}"] for day in range(30) for hour in (9, 21)]
    cli(f"train - -o m {flags}", text(rows, ["at", "label"]))
    assert answers(f"at\n{at(31, 21)}\n{at(32, 9)}\n") == ["h21", "h9"]


@pytest.mark.parametrize("header", [["label", "a", "b"], ["sold", "a", "b"], None])
def test_values_that_are_usual_names_make_no_header(cli, header):
    rows = [[i % 2, f"v{1 + i % 3}", f"v{2 - i % 2}"] for i in range(30)]
    assert "on 30 rows" in cli("train - -o m --label 1", text(rows, header)).out


def test_codes(cli, answers):
    cli("train - -o m --categorical 1 --C 9", "01234,a\n1234,b\n02134,c\n" * 5)
    assert answers("1234\n01234\n2134\n") == ["b", "a", "c"]


@pytest.mark.parametrize(("count", "classes"), [(3, ["a", "b"]), (20, ["NA", "a", "b"])])
@pytest.mark.parametrize("how", ["", "--stream"])
def test_a_missing_label_is_no_class_unless_it_is_as_common(cli, count, classes, how):
    rows = [[i % 7, i % 5, x] for i, x in enumerate(["a", "b"] * 20 + ["NA"] * count)]
    printed = cli(f"train - -o m {how}", content := text(rows, ["u", "v", "label"]))
    assert gpulin.load("m").classes_.tolist() == classes
    assert ("such as line 42, which has 'NA'" in printed.err) == (count == 3)
    assert json.loads(cli("evaluate m - --json", content).out)["rows"] == 40 + count * (count > 3)


def test_merged_labels_are_each_rows():
    rows = [["text", "label"], *sorted(REVIEWS[:6])]
    merged = sheet(rows, lambda x: [x.merge_cells(cells) for cells in ("B2:B4", "B5:B7")])
    spanning = '<table:table-cell table:number-rows-spanned="3" office:value-type="string">'
    spanning += "<text:p>{}</text:p></table:table-cell>"
    covered = "<table:covered-table-cell/>"
    own = [[x, covered if i % 3 else spanning.format(y)] for i, (x, y) in enumerate(rows[1:])]
    for content in (merged, xls(rows, [(1, 3), (4, 6)]), ods([rows[0], *own])):
        assert gpulin.io.read_documents(io.BytesIO(content))[1] == ["neg"] * 3 + ["pos"] * 3


def test_a_formula_needs_its_value_where_it_is_used(cli, write, amounts, answers):
    write("bad", workbook(("One", [["amount"], [3], ["=900*2"]])))
    assert "line 3: a formula has no saved value" in cli("predict m bad", status=1).err
    assert answers(workbook(("One", [["amount", "twice"], [1800, "=A2*2"]]))) == ["high"]


@pytest.mark.parametrize("encoding", ["cp1251", "koi8-r", "utf-16-le"])
def test_the_encoding_is_found_and_remembered(cli, write, answers, encoding):
    rows = [["очень хороший фильм", "да"], ["скучный и плохой сюжет", "нет"]] * 10
    write("data", text(rows, ["text", "label"]).encode(encoding))
    cli("train data -o m")
    assert answers("плохой\nхороший фильм\n".encode(encoding)) == ["нет", "да"]


def test_zstandard_with_a_skippable_frame():
    with xopen.xopen(out := io.BytesIO(), "wb", format="zst", threads=0) as file:
        file.write(b"label,text\na,b\n")
    frame = b"\x50\x2a\x4d\x18\4\0\0\0abcd" + out.getvalue()
    assert gpulin.io.read_documents(io.BytesIO(frame * 2), header=True)[1] == ["a", "a"]


def test_vowpal_wabbit(cli, answers):
    cli("train - -o m", "1 |f price:1 red\n-1 |f price:-1 red\n" * 5)
    assert answers("|f price:2 red\n1 'x|f price:-2\n") == ["1", "-1"]
    lines = "1 2.5 'a|user:2 age:3 city=Oslo |words late parcel\n-1 b| late\n"
    assert gpulin.io.read_table(io.StringIO(lines), format="vw").to_pylist()[0] == {
        **{"user.age": 6, "user.city": "Oslo", "|words": "late parcel", "|features": None},
        **{"label": 1, "weight": 2.5, "tag": "a"},
    }
    cli("train - -o m --C 9", "1 9 |u a\n-1 |u a\n-1 |u a\n-1 |u b\n" * 3)
    assert answers("|u a\n|u b\n") == ["1", "-1"]


def test_bars_between_columns_are_no_namespaces():
    for line in ("1|good film", "1 | good film", "1|at 12:30 we met"):
        content = io.StringIO(f"{line}\n0{line[1:]}\n" * 2)
        with pytest.warns(UserWarning, match="taken as data"):
            assert gpulin.io.read_documents(content)[1] == ["1", "0"] * 2


ARFF = """% Weather
@RELATION 'the weather'

@attribute 'sky type' {sunny, 'over, cast'}
@attribute heat REAL
@ATTRIBUTE grade {1,2}
@attribute play {yes, no}

@data
sunny, 30.5, 1, no
% a comment
'over, cast',?,2,yes
{0 "over, cast", 1 12}
"""


def test_arff(cli, answers):
    table = gpulin.io.read_table(io.StringIO(ARFF))
    assert table.to_pydict() == {
        **{"sky type": ["sunny", "over, cast", "over, cast"], "heat": [30.5, None, 12]},
        **{"grade": [1, 2, 1], "play": ["no", "yes", "yes"]},
    }
    printed = cli("train - -o m", ARFF + ARFF.partition("@data")[2] * 3).out
    assert printed.startswith("Label: play\nNumbers (1): heat\nCategories (2): sky type, grade")
    assert answers(ARFF.replace("no\n", "?\n")) == ["no", "yes", "yes"]


@pytest.mark.parametrize("first", ["text", "size"])
def test_a_column_of_weights(cli, answers, first):
    same, other = ("good fun", "bad plot") if first == "text" else (1, 5)
    rows = [[same, "a", "9,5"], [same, "b", 1], [same, "b", 1], [other, "b", 0.5]] * 3
    cli("train - -o m --weight w --C 9", content := text(rows, [first, "label", "w"]))
    assert answers(f"{first}\n{same}\n{other}\n") == ["a", "b"]
    for bad in ("-1", ""):
        printed = cli("train - -o m --weight w", content.replace("0.5", bad), status=1)
        assert "line 5: a weight must be" in printed.err


def test_one_index_has_one_column_in_every_file():
    read = gpulin.io.read_svmlight
    with pytest.raises(ValueError, match=r"line 2.*zero_based=True"):
        read(io.StringIO("1 2:1\n-1 0:1\n"))
    for content in ("1 2:1\n", "1 2:1\n-1 0:1\n"):
        assert read(io.StringIO(content), zero_based=True)[0][0].indices.tolist() == [2]


def far_cell(place):
    return sheet([["text", "label"], *REVIEWS * 100], lambda x: x.__setitem__(place, "x"))


def long_strings():
    column = pa.DictionaryArray.from_arrays([0] * 2500, ["word " * 200_000])
    table = pa.table({"text": column, "label": [0, 1] * 1250})
    pa.parquet.write_table(table, out := io.BytesIO(), store_schema=False)
    return out.getvalue()


def new_keys():
    rows = ({f"k{i}_{j}": j for j in range(10)} | {"label": i % 2} for i in range(2000))
    return "\n".join(map(json.dumps, rows))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: far_cell("XFD2"),
            "limit of 100 cells for each. The sheet 'One' reaches to XFD2001",
        ),
        (lambda: far_cell("Z1048576"), "reaches to Z1048576"),
        (new_keys, "limit of 100 cells for each"),
        (long_strings, "limit of 1,000 times its size"),
        (lambda: lzma.compress(b"a,b\n" + b"x" * 10**7 + b",y\n", preset=0) * 50, "1,000 times"),
    ],
    ids=range(5),
)
def test_a_small_file_with_a_large_cost_is_refused(cli, write, monkeypatch, make, message):
    monkeypatch.setattr("gpulin.io._text_file._ALWAYS_UNPACKED_BYTES", 1 << 22)
    write("bad", make())
    assert message in cli("train bad -o m", status=1).err


def test_documents_among_many_new_fields_are_read():
    rows = ({f"k{i}_{j}": j for j in range(10)} | {"text": "a", "label": i} for i in range(700))
    content = gzip.compress("\n".join(map(json.dumps, rows)).encode())
    assert len(gpulin.io.read_documents(io.BytesIO(content))[0]) == 700


def test_an_ignored_column_may_be_crossed(write, cli, answers):
    site, slot = np.random.default_rng(0).integers(2, size=(2, 80))
    frame = pd.DataFrame({"site": site, "slot": np.array(["up", "down"])[slot], "y": site ^ slot})
    cli("train - -o m --cross 1,slot --ignore site --C 9", frame.to_csv(index=False))
    assert answers(frame.to_csv()) == list(map(str, frame["y"]))
