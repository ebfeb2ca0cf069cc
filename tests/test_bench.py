"""The benchmark: its judge, its peers, its files, and the manual's tables."""

import gzip
import io
import json
import multiprocessing
import re
import tarfile
import zipfile
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import gpulin
from bench import entrants, generated, own_file, sources, timing
from bench.__main__ import main
from bench.entrants import Entrant
from bench.objectives import L1_RATIOS, SVR_LOSSES, objective
from bench.race import ACCURACY, Race
from bench.workers import Cut, Task, Workers
from docs import make_performance
from tests.test_commands import run


def test_the_race_holds_every_entrant_to_the_optimum():
    X, y = generated.zipf_text(300, 200, 10)
    workers = Workers()
    try:
        race = Race(Task(X, y, "logistic"), workers, limit=60, repeats=1)
        own, peer = race.tuned(Entrant("gpulin", ""), [Entrant("scikit-learn", "lbfgs")])
        assert max(own.excess, peer.excess) <= ACCURACY
        with pytest.raises(Cut, match="failed"):
            workers.fit(Entrant("scikit-learn", "unknown"), 0.1, race.task, 60)
    finally:
        workers.close()


@pytest.fixture(scope="module")
def other_process():
    """Importing Snap ML makes a process flush subnormal numbers to zero, for good."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.mark.parametrize(
    "loss",
    [
        *("hinge", "squared_hinge", "logistic", "softmax", "l1_logistic", "crammer_singer"),
        *(*SVR_LOSSES, *L1_RATIOS),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_installed_peers_solve_the_same_problem(other_process, loss):
    X, y = generated.zipf_text(200, 30, 10, 3 if loss in ("softmax", "crammer_singer") else 2)
    y = y - 0.5 if loss in (*SVR_LOSSES, *L1_RATIOS) else y
    expected = entrants.fit(Entrant("gpulin", ""), 1e-8, loss, X.astype(float), y)
    model = entrants.gpulin_model(loss, len(y), C=1).fit(X, y)
    stated = model.objective_ * (len(y) if loss in L1_RATIOS else 1)
    assert objective(X, y, loss, model.coef_) == pytest.approx(stated, rel=1e-6)
    for peer in entrants.peers(loss, X, y):
        coef = other_process.submit(
            entrants.fit, peer, 1e-5, loss, X.astype(peer.dtype), y
        ).result()
        assert np.linalg.norm(coef - expected) < 0.03 * np.linalg.norm(expected), peer


def test_the_cuda_benchmark_gives_counts_and_no_times_on_the_simulator(counters):
    done = run("-m", "bench", "--device", "cuda", "--size", "tiny")
    assert done.returncode == 0, done.stderr
    assert "launches and calls an epoch" in done.stdout
    # The table of what "auto" assumes has those constants beside the measurements.
    measured = re.sub(r"\| (A tiny fit|A launch) \|.*?\|", "", done.stdout)
    assert not re.search(r"\d (s|ms|µs|GB/s)\b", measured)
    assert "cannot give times" in run("-m", "bench", "--device", "cuda").stderr


@pytest.mark.skipif(entrants.CORES == 1, reason="one core has one setting")
def test_a_peer_that_uses_blas_races_on_one_thread_and_on_all():
    peers = entrants.peers("softmax", *generated.embeddings(50, 8, 3))
    lbfgs = {x.threads for x in peers if (x.library, x.solver) == ("scikit-learn", "lbfgs")}
    assert lbfgs == {1, entrants.CORES}

    def threads():
        return max(pool["num_threads"] for pool in threadpool_info())

    ours, theirs = [], []
    timing.beside(lambda: ours.append(threads()), lambda: theirs.append(threads()), repeats=1)
    assert (set(ours), set(theirs)) == ({threads()}, {1, threads()})


def test_a_missing_file_skips_its_rows_and_the_rest_are_saved(tmp_path, capsys):
    (tmp_path / "a9a").write_text("+1 1:1 3:1\n-1 2:1\n" * 20)
    saved = tmp_path / "run.json"
    flags = f"--sections files jobs --rows a9a|IMDB --repeats 1 --data {tmp_path} --json {saved}"
    main(flags.split())
    out, notes = capsys.readouterr()
    assert notes.count("aclImdb_v1.tar.gz from https://") == 1
    results = json.loads(saved.read_text("utf-8"))
    assert results["machine"]["cores"] == entrants.CORES
    assert results["versions"]["NumPy"] == np.__version__
    ((name, _, ours, theirs, speedup),) = results["tables"][0]["rows"]
    assert speedup["value"] == pytest.approx(theirs["value"] / ours["value"])
    assert re.search(rf"\| {name} .* {speedup['text']} \|", out)
    assert "Everyday" not in out


def test_a_missing_peer_is_skipped_with_advice(monkeypatch, capsys):
    monkeypatch.setitem(entrants.PEERS, "Absent", ("absent_peer", "pip install it"))
    assert not entrants.is_installed("Absent")
    assert "pip install it" in capsys.readouterr().err


def test_data_sets_are_read_in_their_published_layouts(tmp_path):
    def tar(name, members):
        with tarfile.open(tmp_path / name, "w:gz") as archive:
            for path, content in members.items():
                info = tarfile.TarInfo(path)
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))

    def zipped(name, members):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            for path, content in members.items():
                archive.writestr(path, content)

    parts = ("train/pos/1_9", "train/unsup/2_0", "train/urls_pos", "test/neg/3_1")
    tar("aclImdb_v1.tar.gz", {f"aclImdb/{x}.txt": f"{x}\té".encode() for x in parts})
    post = b"From: a\nSubject: hi\nNewsgroups: sci.med\n\nna\xefve\n"
    tar("20news-bydate.tar.gz", {f"20news-bydate-{x}/sci.med/1": post for x in ("train", "test")})
    lines = b"__label__a __label__b first one\n" + b"__label__c later\n" * 3000
    tar("cooking.stackexchange.tar.gz", {"readme.txt": b"x", "cooking.stackexchange.txt": lines})
    news = {"cats.txt": "test/1 corn\ntraining/2 corn oil\n", "test/1": "x", "training/2": "y\nz"}
    zipped("reuters.zip", {f"reuters/{name}": text for name, text in news.items()})
    zipped("sms+spam+collection.zip", {"SMSSpamCollection": 'ham\t"ok\r\nspam\twin\r\n'})
    (tmp_path / "train.tsv").write_text('"a ""b"""\t3,7\tid\n')
    for part in ("train", "test"):
        (tmp_path / f"{part}.txt").write_text("ดี\n", "utf-8")
        (tmp_path / f"{part}_label.txt").write_text("pos\n")
    expected = {
        "IMDB": (["train/pos/1_9 é"], ["pos"]),
        "20 Newsgroups": (["Subject: hi naïve"], ["sci.med"]),
        "cooking": (["first one"], ["__label__a __label__b"]),
        "Reuters": (["y z"], ["corn oil"]),
        "SMS": (['"ok', "win"], ["ham", "spam"]),
        "GoEmotions": (['a "b"'], ["3 7"]),
        "Wisesight": (["ดี"], ["pos"]),
    }
    assert {name: sources.read(tmp_path, name) for name in expected} == expected
    assert sources.read(tmp_path, "IMDB", "test")[1] == ["neg"]
    for name in sources.SOURCES["Fashion-MNIST"].published.files:
        content = bytes(16) + b"\x07" * 784 if "images" in name else bytes(8) + b"\x09"
        (tmp_path / name).write_bytes(gzip.compress(content))
    X, y = sources.read(tmp_path, "Fashion-MNIST", "test")
    assert (X.tolist(), y.tolist()) == ([[7] * 784], [9])


@pytest.mark.parametrize(
    ("name", "content", "shape"),
    [
        ("a.csv", "text,label\n" + "good fun,pos\nbad plot,neg\n" * 9, (18,)),
        ("b.csv", "size;town;label\n" + "1,5;Oslo;a\n9,5;Rome;b\n4;Lima;c\n" * 9, (27,)),
        ("c.svm", "1 1:1\n-1 2:1\n" * 9, (18,)),
        ("d.txt", "__label__a __label__b good fun\n__label__c bad plot\n" * 9, (18, 3)),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_users_file_becomes_a_problem(tmp_path, name, content, shape):
    (tmp_path / name).write_text(content)
    X, y = own_file.features(tmp_path / name)
    assert y.shape == shape
    assert gpulin.LinearSVC().fit(X, y).score(X, y) == 1


def test_a_users_file_that_is_missing_gets_one_line(tmp_path):
    with pytest.raises(SystemExit, match=r"absent\.csv"):
        main(["--file", str(tmp_path / "absent.csv")])


@pytest.mark.parametrize("page", make_performance.PAGES, ids=lambda path: path.name)
def test_published_tables_are_those_of_the_saved_runs(page):
    text = page.read_text("utf-8")
    emptied = re.sub(r"(?ms)(^<!-- table: .*? -->\n).*?(?=<!-- end -->)", r"\1", text)
    assert emptied != text
    assert make_performance.render(emptied, make_performance.load_runs()) == text


def test_a_job_has_one_published_figure():
    saved = make_performance.load_runs()[0]
    with pytest.raises(ValueError, match="Two runs have"):
        make_performance.joined_tables([saved, saved])
