"""The commands on files of embeddings."""

import gzip
import io
import json
import mmap
import pickle
import struct

import ml_dtypes
import numpy as np
import pandas as pd
import pytest

import gpulin
from gpulin._workflow.reading import Reading, Source
from tests.support import assert_same_model
from tests.test_command_line import cli  # noqa: F401
from tests.test_table_files import write  # noqa: F401

# ruff: noqa: F811

Y = np.arange(48) % 12
# Eighths, which every type holds exactly.
X = np.round(8 * (np.random.default_rng(0).normal(size=(48, 12)) / 4 + 3 * np.eye(12)[Y])) / 8
X = X.astype(np.float32)
FRAME = pd.DataFrame({"name": [f"the row {i}" for i in Y], "embedding": list(X), "label": Y})
LISTED = FRAME.assign(embedding=X.tolist())
ANSWERS = "".join(f"{label}\n" for label in Y)


def saved(save, *arrays, **named):
    save(out := io.BytesIO(), *arrays, **named)
    return out.getvalue()


def tensors(**arrays):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, x in arrays.items():
        kind = "BF16" if x.dtype.name == "bfloat16" else f"{x.dtype.kind.upper()}{8 * x.itemsize}"
        ends = [len(data), len(data := data + x.tobytes())]
        header[name] = {"dtype": kind, "shape": x.shape, "data_offsets": ends}
    return struct.pack("<Q", len(own := json.dumps(header).encode())) + own + data


FILES = {
    "npz": lambda: saved(np.savez, X=X, y=Y),
    "compressed": lambda: saved(np.savez_compressed, X.astype(">f4", order="F"), Y.astype(str)),
    "gzip": lambda: gzip.compress(saved(np.savez, features=X, labels=np.eye(12)[Y])),
    "safetensors": lambda: tensors(embeddings=X.astype(np.float16), labels=Y),
    "bfloat16": lambda: tensors(X=X.astype(ml_dtypes.bfloat16), y=Y[:, None].astype(np.float32)),
    "parquet": FRAME.to_parquet,
    "jsonl": lambda: LISTED.to_json(orient="records", lines=True),
    "csv": lambda: LISTED.to_csv(index=False),
    "numpy's csv": lambda: FRAME.to_csv(index=False),
}


@pytest.mark.parametrize("form", FILES)
def test_every_form_gives_pythons_model(cli, write, form):
    write("data", FILES[form]())
    cli("train data -o m --model logistic --C 9")
    model, expected = gpulin.load("m"), gpulin.LogisticRegression(C=9).fit(X, Y)
    assert model.classes_.tolist() == list(range(12))
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=0.02)
    gpulin.save(expected, "python")
    for name in ("m", "python"):
        assert cli(f"predict {name} data").out == ANSWERS
        assert json.loads(cli(f"evaluate {name} data --json").out)["accuracy"] == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("y.npy", saved(np.save, Y)),
        ("y.txt", ANSWERS),
        ("y", "label\n" + ANSWERS),
        ("y.csv", FRAME.drop(columns="embedding").to_csv()),
        ("y.parquet", FRAME[["label"]].to_parquet()),
    ],
    ids=lambda x: x if len(x) < 10 else "",
)
def test_labels_from_a_second_file(cli, write, name, content):
    write(name, content)
    write("x.npy", saved(np.save, X))
    write("x.csv", LISTED[["embedding"]].to_csv(index=False))
    for data in ("x.npy", "x.csv"):
        cli(f"train {data} --labels {name} -o m")
        assert_same_model(gpulin.load("m"), gpulin.LinearSVC().fit(X, Y))
    assert json.loads(cli(f"evaluate m x.npy --labels {name} --json").out)["accuracy"] == 1
    printed = cli(f"train x.npy x.npy --labels {name} -o m", status=1)
    assert "48 labels, but there are 96 rows" in printed.err


def test_a_file_with_a_test_part_and_a_stream(cli, write):
    write("data", saved(np.savez, X=X, y=Y, X_test=X[:12], y_test=Y[:12]))
    assert "accuracy 1.0000 on 12 rows" in cli("train data -o m --test data --stream").out


def test_several_labels_a_row(cli, write):
    marks = np.column_stack([Y < 6, Y % 2, Y > 8])
    write("data", saved(np.savez, X=X, y=marks))
    cli("train data -o m --C 9")
    np.testing.assert_array_equal(gpulin.load("m").predict(X), marks)


@pytest.mark.parametrize(
    "content", [saved(np.save, X.astype("f2")), tensors(X=X.astype("f2"))], ids="ns"
)
def test_arrays_are_mapped_in_their_own_type(tmp_path, content):
    (tmp_path / "x").write_bytes(content if content[:1] == b"\x93" else aligned(content))
    ((found, _),) = Source([str(tmp_path / "x")], Reading(), "svmlight", labelled=False).read()
    assert found.dtype == np.float16 and (found == X).all()
    while isinstance(found, np.ndarray):
        found = found.base
    assert isinstance(found, mmap.mmap)


def aligned(content):
    """As the library writes it."""
    size = struct.unpack("<Q", content[:8])[0]
    header = content[8 : 8 + size] + b" " * (-size % 8)
    return struct.pack("<Q", len(header)) + header + content[8 + size :]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved(np.savez, X=X, y=Y.astype(object)), "is a pickle"),
        (saved(np.save, {"X": X}), "is a pickle"),
        (pickle.dumps(X), "is a pickle"),
        (saved(np.save, X), "Pass a file of them as --labels"),
        (saved(np.save, X)[:-9], "cut short"),
        (tensors(X=X, y=Y)[:-900], "cut short"),
        (saved(np.savez, X=X, y=Y[1:]), "48 rows, but 47 labels"),
        (saved(np.savez, a=X, b=X, y=Y), "name one X"),
        (saved(np.savez, X=X[:, :, None], y=Y), "the shape (48, 12, 1)"),
        (LISTED.to_csv() + '9,x,"[1.5, 2]",1\n', "vectors of 12 and of 2 numbers"),
        (pd.DataFrame({"e": [np.ones(2000) / 3] * 2, "y": [0, 1]}).to_csv(), "'...'"),
        (LISTED.to_csv() + "9,x,,1\n", "line 50: there is no vector"),
    ],
    ids=lambda x: x if len(x) < 40 else "",
)
def test_a_refusal_names_the_cause(cli, write, content, message):
    write("bad", content)
    assert message in cli("train bad -o m", status=1).err


def test_long_lists_of_whole_numbers_are_vectors_unless_they_are_ids(cli):
    whole = np.tile(8 * X, 2).astype(int).tolist()
    cli("train - -o m", pd.DataFrame({"input_ids": whole, "e": whole, "y": Y}).to_csv())
    assert gpulin.load("m").n_features_in_ == 24


@pytest.mark.parametrize(
    ("form", "kind"),
    [
        ("({}.5)", "number"),
        ("(1,23{}.50)", "number"),
        ("[{}.5]", "category"),
        ("({}.5, 2)", "vector"),
        ("[{}] and so ... on and on", "text"),
        ("(news) Spurs win {} ... 2 more", "text"),
        ("({}.5, 25.0]", "category"),
        ("[{}.5, 25.0)", "category"),
        ("({}.5, inf]", "category"),
    ],
)
def test_only_several_numbers_in_brackets_are_a_vector(form, kind):
    column = [form.format(i % 9) for i in range(30)]
    assert gpulin.TableVectorizer().fit({"x": column}).kinds_ == {"x": kind}


def test_vectors_beside_other_columns(cli):
    cli("train - -o m --all-columns --C 9", content := LISTED.to_csv(index=False))
    assert gpulin.load("m")[0].kinds_["embedding"] == "vector"
    assert cli("predict m -", content).out == ANSWERS
