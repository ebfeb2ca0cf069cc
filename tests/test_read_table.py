"""read_table, and seeded fuzzing of what gpulin parses itself."""

import csv
import datetime
import io
import json
import random
import warnings
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from gpulin.io import read_documents, read_svmlight, read_table
from gpulin.io._arrays import read_array
from gpulin.io._fields import Request
from gpulin.io._formats import delimited, open_source
from tests.test_file_cases import ARFF, ods, parquet
from tests.test_table_files import FRAME, NAMES, ROWS, SAVINGS, text
from tests.test_vector_files import FILES


def read(content, **options):
    data = content.encode() if isinstance(content, str) else content
    return read_table(io.BytesIO(data), **options)


@pytest.mark.parametrize(
    "saving", ["spaced", "titles", "gaps", "jsonl", "parquet", "xlsx", "german"]
)
def test_every_saving_gives_typed_columns(saving):
    table = read(SAVINGS[saving]())
    assert table.column_names == NAMES
    assert table["age"].to_pylist() == FRAME["age"].tolist()
    assert table["pay"].to_pylist() == [row[2] for row in ROWS]
    assert table["joined"].cast(pa.date32()).to_pylist() == FRAME["joined"].tolist()
    assert table["income"].to_pylist() == FRAME["income"].tolist()


def test_no_value_is_lost_to_a_type():
    columns = {
        "zip": ["01234", "1234"],
        "long": ["12345678901234567890123", "1"],
        "zoned": ["2024-01-13T00:30:00+02:00"] * 2,
        "time": ["09:01", "21:01"],
        "none": ["NA", "EU"],
    }
    rows = list(zip(*columns.values(), strict=True))
    assert read(text(rows, list(columns))).to_pydict() == columns
    late = read("label,x\n" + "a,1\n" * 5000 + "a,about 5\n" + "a,1\n" * 5000)
    assert late["x"][5000].as_py() == "about 5"
    assert read("y,x\na,1234567890123456789\na,NA\n")["x"].to_pylist() == [
        1234567890123456789,
        None,
    ]


def test_a_later_file_is_read_like_an_earlier_where_there_is_doubt():
    first = read("pay^day^label\n1.200,5^31/01/2024^a\n", delimiter="^")
    record = json.loads(first.schema.metadata[b"gpulin"])
    assert (record["delimiter"], record["header"]) == ("^", True)
    later, february = "pay^day^label\n1.500^01/02/2024^a\n", datetime.datetime(2024, 2, 1)
    assert read(later, like=first).to_pylist() == [{"pay": 1500, "day": february, "label": "a"}]
    assert read(later, like=first, decimal=".")["pay"].to_pylist() == [1.5]
    assert read("pay,label\n1.500,a\n2.5,a\n", like=first)["pay"].to_pylist() == [1.5, 2.5]


def test_chunks_keep_the_first_ones_readings():
    chunks = read("label;x\na;2,5\na;1.500\n", chunk_rows=1)
    assert [chunk["x"].to_pylist() for chunk in chunks] == [[2.5], [1500]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_rows": 59}, "more rows than the limit of 59"),
        ({"max_columns": 6}, "7 columns"),
        ({"like": {}}, "like must be"),
        ({"decimal": ";"}, "decimal must be"),
    ],
)
def test_a_refusal_names_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        read(text(), **options)


def outcome(content, **options):
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        try:
            found = read_documents(io.BytesIO(content), text="text", **options)
        except ValueError as error:
            return str(error)
    return found, sorted(str(note.message) for note in notes if "quote" not in str(note.message))


@pytest.mark.parametrize("seed", range(60))
def test_arrow_and_the_csv_module_read_any_blocks_alike(monkeypatch, seed):
    generator, delimiter = random.Random(seed), ",;\t"[seed % 3]
    pieces = ["a", "bc", " ", "é", '"', "\n", delimiter, "1"]
    rows = [["xy"[i % 2], "w" + "".join(generator.choices(pieces, k=4))] for i in range(60)]
    lines = text(rows, ["label", "text"], delimiter=delimiter).split("\n")
    odd = ["", delimiter, f"Label{delimiter}Text", f'x{delimiter}5" wide', "x", f'x{delimiter}"a"b']
    for _ in range(seed // 3 % 3):
        lines.insert(generator.randrange(1, len(lines)), generator.choice(odd))
    content = generator.choice(["\n", "\r\n"]).join(lines).encode()
    options = {"delimiter": delimiter, "quoted": True}
    monkeypatch.setattr("gpulin.io._text_file.BLOCK_BYTES", generator.randrange(20, 200))
    expected = outcome(content, **options)
    monkeypatch.setattr(delimited, "_MIN_ARROW_BYTES", 0)
    monkeypatch.setattr("pyarrow.csv.open_csv", arrow := mock.Mock(wraps=pa.csv.open_csv))
    assert outcome(content, **options) == expected
    if not seed // 3 % 3:
        assert arrow.called
        plain = list(csv.reader(io.StringIO("\n".join(lines)), delimiter=delimiter))[1:]
        assert expected[0][0] == [row[1] for row in plain]


def read_arrays(source):
    with open_source(source, Request()) as file:
        return file.binary_format in ("npz", "safetensors") and np.array(read_array(file, "X", ""))


SAMPLES = {
    "arff": (read_table, ARFF.encode),
    "vw": (read_table, lambda: b"1 2 'a|u:2 age:3 c=d |w late parcel\n-1 |u age:1 x\n" * 2),
    "svmlight": (read_svmlight, lambda: b"1 qid:3 1:0.5 7:-2e1 # c\n-1,2 2:.25\n" * 3),
    "fasttext": (read_documents, lambda: b"__label__a, __label__b good fun\n__label__b bad\n"),
    "json": (read_table, lambda: b'[{"a": {"b": [1, 2.5]}, "c": "x"},\n{"a": 1, "c": [null]}]'),
    "jsonl": (read_documents, lambda: b'{"text": "a", "label": [1]}\n{"text": "", "label": 2}\n'),
    "csv": (read_table, lambda: SAVINGS["titles"]()[:250].encode()),
    "ods": (read_table, lambda: ods([["a", "b"], [1, "x"]])),
    "parquet": (read_table, lambda: parquet(a=[1, 2], b=["x", "y"])),
    "npz": (read_arrays, FILES["npz"]),
    "safetensors": (read_arrays, FILES["bfloat16"]),
}


@pytest.mark.parametrize("form", SAMPLES)
def test_a_damaged_file_is_read_or_refused(form, trials=40):
    reader, make = SAMPLES[form]
    generator, clean = random.Random(0), make()
    for _ in range(trials):
        content = bytearray(clean)
        for _ in range(generator.randrange(1, 4)):
            start = generator.randrange(min(len(content), 400))
            new = generator.choices(b"\n\"',;:|{}[] 09-.e\\@\0\xff", k=generator.randrange(3))
            content[start : start + generator.randrange(3)] = new
        try:
            reader(io.BytesIO(content))
        except ValueError as error:
            assert str(error).startswith("<stream>"), bytes(content)
