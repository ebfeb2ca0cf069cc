"""Limits on memory, and signals."""

import os
import signal
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer

import gpulin
from gpulin._arrays.host import memory
from gpulin.text._counting import long_ngrams
from tests.support import assert_same_model, blobs, run_python
from tests.test_command_line import cli  # noqa: F401

GIB = 2**30
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit and /proc")


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Describe a machine with 64 GiB free, by its files."""

    def describe(files, free=64 * GIB):
        monkeypatch.setattr(memory, "_system_room", lambda: free)
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(content).replace("HERE", str(tmp_path)) + "\n")

    monkeypatch.setattr(memory, "_PROC", tmp_path)
    return describe


V2 = "30 24 0:26 / HERE/cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1 = "31 24 0:27 {} HERE/{} rw - cgroup cgroup rw,{}"
MACHINES = {
    "no container": ({}, 64),
    "version 2, limited further out": (
        {
            "self/cgroup": "0::/jobs/7/step",
            "self/mountinfo": V2,
            "cg/jobs/7/step/memory.max": "max",
            "cg/jobs/7/memory.max": 8 * GIB,
            "cg/jobs/7/memory.stat": f"anon_thp 0\nanon {GIB}\nfile {6 * GIB}",
            "cg/jobs/memory.max": 20 * GIB,
            "cg/jobs/8/memory.max": GIB,
        },
        7,
    ),
    "version 2, in a namespace": (
        {"self/cgroup": "0::/", "self/mountinfo": V2, "cg/memory.max": 2 * GIB},
        2,
    ),
    "version 1, of which a part is mounted": (
        {
            "self/cgroup": "5:cpu,cpuacct:/other\n4:memory:/docker/a/inner\n0::/",
            "self/mountinfo": "\n".join(
                [V1.format("/", "cpu", "cpu,cpuacct"), V1.format("/docker/a", "mem", "memory"), V2]
            ),
            "mem/memory.limit_in_bytes": 2**63 - 4096,
            "mem/inner/memory.limit_in_bytes": 5 * GIB,
            "mem/inner/memory.stat": f"rss 0\ntotal_rss {2 * GIB}",
        },
        3,
    ),
}


@pytest.mark.parametrize(("files", "free"), MACHINES.values(), ids=MACHINES)
def test_a_containers_limit_counts(system, files, free):
    system(files)
    assert memory.free_host_bytes() == free * GIB


@pytest.fixture(params=[("RLIMIT_AS", "VmSize"), ("RLIMIT_DATA", "VmData")], ids=["-v", "-d"])
def one_more_gib(request):
    import resource

    kind = getattr(resource, request.param[0])
    before = resource.getrlimit(kind)
    with open("/proc/self/status") as status:
        taken = 1024 * int(status.read().partition(request.param[1] + ":")[2].split()[0])
    resource.setrlimit(kind, (taken + GIB, before[1]))
    yield
    resource.setrlimit(kind, before)


@linux_only
@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ("--hash-bits 28", "--hash-bits"),
        ("--ngrams 1000", "--ngrams"),
        ("--ngrams 20000 --model nb", "--ngrams"),
    ],
)
def test_what_exceeds_ulimit_is_refused_by_its_flag(cli, tmp_path, one_more_gib, options, flag):  # noqa: F811
    words = np.random.default_rng(0).integers(10**4, 10**5, (20, 1000))
    rows = (f"__label__{i % 2} {' '.join(map(str, row))}\n" for i, row in enumerate(words))
    (tmp_path / "long.txt").write_text("".join(rows))
    error = cli(f"train long.txt -o m {options}", status=1).err
    assert "needs about" in error
    assert flag in error


def test_a_fit_that_lacks_memory_names_the_flags_for_features(cli, system, monkeypatch):  # noqa: F811
    system({}, 1024 << 10)
    assert "lower --hash-bits" in cli("train train.csv -o m --stream --model nb", status=1).err
    monkeypatch.setattr("gpulin._arrays.interface.MIN_CHECKED_BYTES", 0)
    system({}, 1 << 10)
    assert "raise --min-count or lower --chars" in cli("train train.csv -o m --chars", status=1).err


@pytest.mark.parametrize(("analyzer", "text"), [("word", "abc " * 30), ("char", "abcdef" * 20)])
def test_the_size_of_ngrams_is_that_of_scikit_learns(analyzer, text):
    terms = CountVectorizer(analyzer=analyzer, ngram_range=(5, 60)).build_analyzer()(text)
    letters = sum(len(term) + (analyzer == "word") for term in terms)
    assert long_ngrams._bytes_of(text, analyzer, 5, 60, True) == 100 * len(terms) + 3 * letters


def test_ngrams_that_repeat_count_once(system, monkeypatch):
    system({}, 4096 << 10)
    monkeypatch.setattr(long_ngrams, "MIN_CHECKED_BYTES", 0)
    vectorizer, words = gpulin.text.CountVectorizer(ngram_range=(8, 12)), range(100)
    logs = [f"id{row} " + " ".join(f"w{word}" for word in words) for row in range(100)]
    assert vectorizer.fit_transform(logs).shape == (100, 455 + 5 * 100)
    with pytest.raises(MemoryError, match="ngram_range"):
        vectorizer.fit(" ".join(f"w{row}x{word}" for word in words) for row in range(100))


def test_each_documents_ngrams_and_the_matrix_must_fit_to_be_hashed(system):
    system({}, GIB)
    vectorizer = gpulin.text.HashingVectorizer(analyzer="char", ngram_range=(1, 5000))
    assert vectorizer.transform(iter(["short"] * 3)).shape[0] == 3
    with pytest.raises(MemoryError, match=r"ngram_range= \(--chars\)"):
        vectorizer.transform(["short", "long" * 5000])
    with pytest.raises(MemoryError, match="ngram_range"):
        vectorizer.transform(["long" * 200] * 1000)


@linux_only
def test_a_signal_leaves_neither_a_spool_nor_half_a_model(tmp_path):
    code = f"""
        import os, signal, zipfile, gpulin
        from tests.test_streaming import fit_stream
        def die(*_, **__):
            os.kill(os.getpid(), signal.SIGHUP)
            os.kill(os.getpid(), signal.SIGTERM)
        def ending(owner, name):
            if not os.fork():
                setattr(owner, name, die)
                chunks = [([[0], [1]], [0, 1])]
                fit_stream(gpulin.Perceptron(), chunks, output={str(tmp_path / "m")!r})
            return os.waitstatus_to_exitcode(os.wait()[1])
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # as under nohup
        print(ending(gpulin.Perceptron, "partial_fit"), ending(zipfile.ZipFile, "writestr"))
    """
    assert run_python(code).split() == [str(-signal.SIGTERM)] * 2
    assert not os.listdir(tmp_path)


WIDTH = 2**18


def spread_out(X):
    """The same rows, with their features far apart."""
    X, used = scipy.sparse.csr_array(X), np.linspace(3, WIDTH - 1, X.shape[1]).astype(np.int32)
    return scipy.sparse.csr_array((X.data, used[X.indices], X.indptr), (X.shape[0], WIDTH)), used


def assert_spread_out(wide, narrow, used):
    expected = np.zeros((*narrow.coef_.shape[:-1], WIDTH))
    expected[..., used] = narrow.coef_
    assert np.array_equal(wide.coef_, expected)
    assert np.array_equal(wide.intercept_, narrow.intercept_)
    assert wide.n_features_in_ == WIDTH


@pytest.mark.parametrize(
    "model",
    [
        gpulin.LinearSVC(warm_start=True),
        gpulin.LogisticRegression(l1_ratio=1),
        gpulin.Ridge(),
        gpulin.RidgeCV([0.1, 10], cv=2, scoring="neg_max_error"),
        gpulin.SGDClassifier(random_state=0, average=True, warm_start=True),
    ],
    ids=lambda model: type(model).__name__,
)
def test_unused_features_change_nothing(model):
    X, y = blobs(classes=3)
    wide, used = spread_out(X)
    found, expected = clone(model), clone(model)
    for _ in range(2):
        assert_spread_out(found.fit(wide, y), expected.fit(scipy.sparse.csr_array(X), y), used)


@pytest.mark.parametrize("value", [np.nan, 1e200])
def test_a_bad_value_is_named_by_the_callers_column(value):
    X, y = blobs()
    X[7, 3] = value
    wide, used = spread_out(X)
    with pytest.raises(ValueError, match=f"in column {used[3]}\\."):
        gpulin.LinearSVC().fit(wide, y)


def test_rows_of_another_type_are_scored_without_converting_every_weight():
    X, y = blobs(400, 200, classes=3)
    wide, used = spread_out(X)
    model = gpulin.Perceptron(max_iter=1, tol=None).fit(wide.astype(np.float32), y)
    expected = X @ model.coef_[:, used].T + model.intercept_
    tracemalloc.start()
    try:
        found, peak = model.decision_function(wide), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(found, expected, atol=1e-9)
    assert peak < 2 * model.coef_.nbytes


def test_a_development_set_may_have_features_that_training_lacks():
    X, y = blobs()
    X[:40, 2] = 0
    narrow, (wide, used) = scipy.sparse.csr_array(X), spread_out(X)
    found, expected = (
        gpulin.LogisticRegressionCV([0.1, 1], cv=(x[40:], y[40:]), scoring="neg_log_loss").fit(
            x[:40], y[:40]
        )
        for x in (wide, narrow)
    )
    assert_spread_out(found, expected, used)
    assert np.array_equal(found.validation_scores_, expected.validation_scores_)


def test_partial_fit_keeps_the_features_that_a_chunk_lacks():
    X, y = blobs()
    X[:, 4] += 50
    X[40:, [1, 4]] = 0
    narrow, (wide, used) = scipy.sparse.csr_array(X), spread_out(X)
    found, expected = (gpulin.SGDClassifier(random_state=0, average=True) for _ in range(2))
    for rows in (slice(40), slice(40, 60), slice(60)):
        found.partial_fit(wide[rows], y[rows], [0, 1])
        assert_spread_out(found, expected.partial_fit(narrow[rows], y[rows], [0, 1]), used)


def test_a_file_leaves_out_the_zeros_of_a_large_array(tmp_path, monkeypatch):
    monkeypatch.setattr("gpulin._storage.values.MIN_SPARSE_BYTES", WIDTH)
    X, y = blobs(classes=3)
    model, path = gpulin.Perceptron(average=True).fit(spread_out(X)[0], y), tmp_path / "m"
    gpulin.save(model, path)
    assert path.stat().st_size < 10_000
    assert_same_model(gpulin.load(path), model)
    with pytest.raises(ValueError, match="above the limit"):
        gpulin.load(path, max_bytes=20_000)
    if sys.platform == "linux":  # the zeros take no memory
        assert_same_model(gpulin.load(path, max_bytes=model.coef_.nbytes // 2), model)


@linux_only
def test_unused_features_take_no_memory(cli, tmp_path):  # noqa: F811
    def peak():
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])

    (tmp_path / "wide.svm").write_text("1 1:1 30000000:1\n0 2:1\n1 30000000:2\n0 2:1 3:1\n")
    cli("train train.csv -o m --hash-bits 10")  # loads what the others need
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = peak()
    assert "'30000000'" in cli("train wide.svm -o m").out + cli("inspect m").out
    assert cli("predict m wide.svm").out.split() == ["1", "0", "1", "0"]
    cli("train wide.svm -o m --stream --epochs 1")
    cli("train wide.svm -o m --from m --epochs 1")
    cli("train train.csv -o m --hash-bits 25 --test train.csv")
    assert peak() - before < 60e6
    assert (tmp_path / "m").stat().st_size < 1e6
