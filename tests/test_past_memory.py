"""Data that does not fit: on a GPU, in memory, or in one read of a file."""

import json
import tracemalloc

import numpy as np
import pytest
import scipy.sparse

import gpulin
from bench import generated
from gpulin._cli import stream
from tests.support import assert_same_model, run_python
from tests.test_command_line import cli  # noqa: F401


@pytest.mark.parametrize("form", ["dense", "csr"])
def test_a_gpu_with_a_quarter_of_the_room_gives_the_same_models(counters, form):
    code = f"""
        import numpy as np, cudasim, gpulin
        from bench.data import size_in_bytes
        from bench.generated import embeddings, zipf_text
        X, y = embeddings(1400, 3000, 3) if {form == "dense"} else zipf_text(3300, 3000, 1000, 3)
        X = np.abs(X) if {form == "dense"} else X
        assert size_in_bytes(X) >= 4 * 3 * 2**20
        few = {{"max_iter": 1, "tol": None, "batch_size": 100, "random_state": 0}}
        for model, labels in (
            (gpulin.LogisticRegression(C=0.03, tol=1e-3), y),
            (gpulin.LinearSVC(C=0.003, tol=1e-3), y == 0),
            (gpulin.SGDClassifier("log_loss", **few), y == 0),
            (gpulin.MultinomialNB(), y),
        ):
            expected = model.set_params(device="cpu").fit(X, labels).decision_function(X)
            objective = getattr(model, "objective_", 1)
            model.set_params(device="cuda").fit(X, labels)
            with cudasim.counters() as counts:
                found = model.decision_function(X)
            assert counts.h2d_bytes >= size_in_bytes(X) and model.device_ == "cuda:0"
            assert abs(getattr(model, "objective_", 1) / objective - 1) <= 1e-3
            on_cpu = model.set_params(device="cpu").decision_function(X)
            assert np.allclose(found, on_cpu, 1e-4, 1e-4)
            assert np.abs(found - expected).max() < 0.1
        print("same")
    """
    assert "same" in run_python(code, simulator=True, CUDASIM_MEMORY="3M")


def test_running_out_all_the_same_gives_sizes_and_frees_the_memory(counters):
    code = """
        import cupy, numpy as np, gpulin
        try:
            gpulin.LinearSVC(device="cuda").fit(np.ones((60_000, 2)), np.arange(60_000) % 9)
        except MemoryError as error:
            print(error, cupy.get_default_memory_pool().total_bytes() < 2**16)
    """
    printed = run_python(code, simulator=True, CUDASIM_MEMORY="16M")
    assert "of 16 MiB" in printed
    assert printed.split()[-1] == "True"


def mapped(array, path):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


@pytest.mark.parametrize("form", ["dense", "csr"])
@pytest.mark.parametrize(
    "model",
    [
        gpulin.LinearSVC(tol=0.01),
        gpulin.LogisticRegression(l1_ratio=0.5, C=0.01, tol=0.1),
        gpulin.SGDClassifier(max_iter=1, tol=None, random_state=0),
        gpulin.RidgeClassifier(tol=0.01),
        gpulin.MultinomialNB(),
        gpulin.BernoulliNB(),
        gpulin.NBSVM(tol=0.01),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_memory_map_is_never_copied(tmp_path, form, model):
    if form == "dense":
        X, y = generated.embeddings(30_000, 300, 2)
        X = mapped(np.abs(X), tmp_path / "X.npy")
        size = X.nbytes
    else:
        X, y = generated.zipf_text(12_000, 5000, 600)
        parts = [
            mapped(getattr(X, x), tmp_path / f"{x}.npy") for x in ("data", "indices", "indptr")
        ]
        X, size = scipy.sparse.csr_array(tuple(parts), X.shape), 2 * X.data.nbytes
    model.set_params(device="cpu", n_jobs=2).fit(X[:1000], y[:1000]).fit(X, y)
    tracemalloc.start()
    try:
        model.fit(X, y).predict(X)
        assert tracemalloc.get_traced_memory()[1] < 0.4 * size
    finally:
        tracemalloc.stop()


@pytest.fixture
def sorted_files(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "CHUNK_ROWS", 50)
    monkeypatch.setattr("gpulin._cli.spool._MAX_ROWS_IN_A_ROUND", 70)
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
@pytest.mark.parametrize("model", ["sgd", "logistic", "perceptron", "nb"])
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
    assert "lacks: '9'" in cli("train - -o m --from m", "9 1:5\n", status=1).err
    cli("train sorted.svm -o svm")
    assert "cannot be updated" in cli("train sorted.svm -o m --from svm", status=1).err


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
    monkeypatch.setattr(stream, "SECONDS_BETWEEN_CHECKPOINTS", 0)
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
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "entries").write_text("notes")
    assert "other files" in cli(f"{command} m --checkpoint mine", status=1).err
    cli(f"{command} m --checkpoint saved")
    assert len(calls) == 5 * 9 + 1
    assert_same_model(gpulin.load("m")[-1], gpulin.load("expected")[-1])
    assert not (tmp_path / "saved").exists()
