"""Training on chunks of rows, from Python and by `gpulin train --stream`."""

import io
import json
import os
import shutil

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import gpulin
from gpulin._storage.record import ModelRecord
from gpulin._workflow import Training
from gpulin._workflow.streaming import fit
from tests.support import ROOT, assert_same_model
from tests.test_command_line import cli  # noqa: F401

COUNTS = np.random.default_rng(0).poisson(1 + 4 * np.repeat(np.eye(3), 40, axis=0)).astype(float)
CLASSES = np.repeat([7, -1, 3], 40)


def fit_stream(model, chunks, job=(), **options):
    record = model if isinstance(model, ModelRecord) else ModelRecord.of(model)
    weighted = ((X, y, None) for X, y in chunks)
    return fit.fit_stream(record, weighted, Training(**options), dict(job))


def chunks(X=COUNTS, y=CLASSES, size=25):
    return ((X[start : start + size], y[start : start + size]) for start in range(0, len(y), size))


@pytest.mark.parametrize("y", [CLASSES, CLASSES > 0, CLASSES / 1, list(map(str, CLASSES))])
def test_chunks_count_as_the_whole_does(y):
    model = gpulin.MultinomialNB()
    record, rows = fit_stream(model, chunks(y=y))
    whole = gpulin.MultinomialNB().fit(COUNTS, y)
    assert_same_model(record.model, whole, atol=1e-12)
    assert (record.model.classes_.tolist(), rows) == (whole.classes_.tolist(), 120)


def test_a_trained_model_goes_on():
    model = gpulin.MultinomialNB().fit(COUNTS, CLASSES)
    record, _ = fit_stream(model, [(COUNTS[:2], ["7", 3.0])])
    assert record.model.class_count_.tolist() == [40, 41, 41]


def test_a_pipeline_on_a_readers_chunks_keeps_the_names_of_labels(tmp_path):
    file = io.StringIO("__label__b __label__a red apple\n__label__a green pear\n" * 20)
    model = make_pipeline(gpulin.text.HashingVectorizer(n_features=64), gpulin.SGDClassifier())
    record, rows = fit_stream(
        ModelRecord(model, {"label_separator": "|"}),
        gpulin.io.read_documents(file, chunk_rows=7),
        epochs=3,
        output=tmp_path / "m",
    )
    assert (record.final.alpha, record.final.t_) == (1 / rows, 3 * rows + 1)
    assert [path.name for path in tmp_path.iterdir()] == ["m"]
    saved = gpulin.load(tmp_path / "m")
    assert (saved.label_names_, saved.reader_options_) == (["a", "b"], {"label_separator": "|"})
    assert saved.predict(["red apple", "green pear"]).tolist() == [[1, 1], [1, 0]]


def test_svmlights_chunks_may_widen_and_have_several_labels():
    file = io.StringIO("1,2 1:1\n" * 5 + "2 4:1\n" * 5)
    record, _ = fit_stream(gpulin.Perceptron(), gpulin.io.read_svmlight(file, chunk_rows=2))
    assert (record.names, record.model.coef_.shape) == (["1", "2"], (2, 4))


@pytest.mark.parametrize(
    ("model", "rows", "options", "message"),
    [
        (gpulin.MultinomialNB(), chunks(), {"epochs": 2}, "does not apply to naive Bayes"),
        (gpulin.Perceptron(), [], {}, "no labelled rows"),
        (gpulin.Perceptron(), [(COUNTS[:2], ["a", ["a", "b"]])], {}, "several labels"),
        (gpulin.Perceptron().fit(COUNTS, CLASSES), [(COUNTS[:1], ["x"])], {}, "cannot take 'x'"),
    ],
)
def test_what_cannot_be_streamed_is_named(tmp_path, model, rows, options, message):
    with pytest.raises(ValueError, match=message):
        fit_stream(model, rows, output=tmp_path / "m", **options)
    assert not list(tmp_path.iterdir())


def test_a_checkpoint_outlives_a_failed_save_and_needs_no_second_read(tmp_path):
    model, folder = gpulin.SGDClassifier(random_state=0), tmp_path / "checkpoint"
    run = {"checkpoint": folder, "job": {"data": "counts"}}
    with pytest.raises(FileNotFoundError):
        fit_stream(clone(model), chunks(), output=tmp_path / "absent" / "m", **run)
    with pytest.raises(ValueError, match="other data or options"):
        fit_stream(model, chunks(), **run | {"job": {"data": "more"}})
    record, rows = fit_stream(model, [], device="cpu", **run)
    assert_same_model(record.model, fit_stream(clone(model), chunks())[0].model)
    assert (rows, record.model.device, folder.exists()) == (120, "cpu", False)
    assert not hasattr(record.model, "progress_")


@pytest.fixture
def sorted_files(tmp_path, monkeypatch):
    monkeypatch.setattr("gpulin._workflow.training.CHUNK_ROWS", 50)
    monkeypatch.setattr("gpulin._workflow.streaming.spool._ENTRIES_IN_A_CHUNK", 900)
    monkeypatch.setattr("gpulin._workflow.streaming.spool._MAX_ROWS_IN_A_ROUND", 70)
    generator = np.random.default_rng(0)
    labels = np.repeat([3, 1, 2], 200)
    words = [
        sorted({*generator.integers(10, 60, 8), label + 3 * (row % 2)})
        for row, label in enumerate(labels)
    ]
    rows = list(zip(labels, words, strict=True))
    (tmp_path / "sorted.svm").write_text(
        "".join(f"{y} {' '.join(f'{x}:1' for x in xs)}\n" for y, xs in rows)
    )
    (tmp_path / "sorted.txt").write_text(
        "".join(f"__label__{y} {' '.join(f'w{x}' for x in xs)}\n" for y, xs in rows)
    )


@pytest.mark.parametrize("file", ["sorted.svm", "sorted.txt"])
@pytest.mark.parametrize("model", ["sgd", "logistic", "perceptron", "nb", "cnb"])
def test_a_stream_learns_from_a_sorted_file(cli, sorted_files, tmp_path, file, model):  # noqa: F811
    before = set(tmp_path.iterdir())
    assert "600 rows" in cli(f"train {file} -o m --stream --model {model}").out
    assert json.loads(cli(f"evaluate m {file} --json").out)["accuracy"] > 0.97
    assert set(tmp_path.iterdir()) - before == {tmp_path / "m"}


def test_a_stream_counts_each_row_once_and_can_be_updated(cli, sorted_files):  # noqa: F811
    cli("train sorted.svm -o whole --model nb")
    cli("train sorted.svm -o m --stream --model nb")
    assert_same_model(gpulin.load("m"), gpulin.load("whole"), atol=1e-12)
    cli("train - -o m --from m", "2 1:5\n")
    assert gpulin.load("m").class_count_.tolist() == [200, 201, 200]
    assert "cannot take '9.5'" in cli("train - -o m --from m", "9.5 1:5\n", status=1).err
    cli("train sorted.svm -o ridge --model ridge")
    assert "cannot be updated" in cli("train sorted.svm -o m --from ridge", status=1).err


def test_a_stream_with_several_labels(cli):  # noqa: F811
    content = "__label__b __label__a red apple\n__label__a green pear\n" * 20
    cli("train - -o m --stream --hash-bits 10", content)
    cli("train - -o m --from m", content)
    cli("train - -o n --stream", "3,3,1 1:1\n2 2:1\n" * 9)
    assert cli("predict n -", "1:1").out == '"1,3"\n'
    assert cli("predict m -", "red apple\ngreen pear").out == "a b\na\n"


def test_a_stopped_run_goes_on_to_the_same_model(cli, sorted_files, tmp_path, monkeypatch):  # noqa: F811
    command = "train sorted.txt --stream --hash-bits 10 -o"
    cli(f"{command} expected")
    monkeypatch.setattr("gpulin._workflow.streaming.fit.SECONDS_BETWEEN_CHECKPOINTS", 0)
    calls, partial_fit = [], gpulin.SGDClassifier.partial_fit

    def stop_once(*arguments, **options):
        calls.append(1)
        if len(calls) == 12:
            raise KeyboardInterrupt
        return partial_fit(*arguments, **options)

    monkeypatch.setattr(gpulin.SGDClassifier, "partial_fit", stop_once)
    cli(f"{command} m --checkpoint saved", status=130)
    assert (
        "other data or options" in cli(f"{command} m --checkpoint saved --epochs 9", status=1).err
    )
    assert "in the checkpoint" in cli(f"{command} saved/m --checkpoint saved", status=1).err
    assert "folder of its own" in cli(f"{command} same --checkpoint same", status=1).err
    assert not (tmp_path / "same").exists()
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "entries").write_text("notes")
    assert "other files" in cli(f"{command} m --checkpoint mine", status=1).err
    cli(f"{command} m --checkpoint saved")
    assert len(calls) == 5 * 9 + 1
    assert_same_model(gpulin.load("m")[-1], gpulin.load("expected")[-1])
    assert not (tmp_path / "saved").exists()


@pytest.mark.parametrize("release", ["v1", "v2"])
def test_a_run_that_an_earlier_release_stopped_goes_on(cli, release):  # noqa: F811
    """Each stopped after two of its five epochs. Never write these folders again."""
    shutil.copytree(ROOT / "tests" / "checkpoints", ".", dirs_exist_ok=True)
    os.utime("rows.csv", (1e9, 1e9))
    command = f"train rows.csv -o m --hash-bits 8 --checkpoint {release} --ngrams"
    assert "other data or options" in cli(f"{command} 2", status=1).err
    assert "accuracy 1.0000" in cli(f"{command} 1 --test rows.csv").out
    assert (gpulin.load("m")[-1].t_, os.path.exists(release)) == (101, False)
