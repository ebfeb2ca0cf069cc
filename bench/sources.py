"""The public data sets: where each is published, and how it is read.

A folder may hold a set as it is published, or as the smaller prepared files that the tests use.
"""

import csv
import gzip
import io
import lzma
import random
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import load_svmlight_file

Documents = tuple[list[str], list[str]]
"""Texts and labels. Several labels of one text are separated by spaces."""
_LIBSVM = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets"
_GITHUB = "https://github.com/"
_PARTS = ("train", "test")


class Form(NamedTuple):
    files: list[str]
    read: Callable[[Path, str], Any]
    """From the folder, and "train" or "test"."""


class Source(NamedTuple):
    address: str
    published: Form
    prepared: Form


def read_table(path: Path) -> Documents:
    """A prepared file: tab-separated, with a header, and with the label and the text first."""
    with lzma.open(path, "rt", encoding="utf-8", newline="\n") as file:
        rows = [line.rstrip("\n").split("\t") for line in file][1:]
    return [row[1] for row in rows], [row[0] for row in rows]


def _tables(stem: str) -> Form:
    files = [f"{stem}-{part}.tsv.xz" for part in _PARTS]
    return Form(files, lambda folder, part: read_table(folder / f"{stem}-{part}.tsv.xz"))


def _columns(pairs: Any) -> Documents:
    texts, labels = zip(*pairs, strict=True)
    return list(texts), list(labels)


def _shuffled(pairs: Any) -> Documents:
    """Archives are in the order of their classes, which would spoil samples and folds."""
    rows = sorted((" ".join(text.split()), label) for text, label in pairs)
    random.Random(0).shuffle(rows)
    return _columns(rows)


def _members(path: Path) -> Iterator[tuple[list[str], bytes]]:
    with tarfile.open(path) as archive:
        for member in archive:
            if member.isfile() and (file := archive.extractfile(member)):
                yield member.name.split("/"), file.read()


def _imdb(folder: Path, part: str) -> Documents:
    return _shuffled(
        (content.decode(), name[2])
        for name, content in _members(folder / "aclImdb_v1.tar.gz")
        if name[1:-1] in ([part, "neg"], [part, "pos"])
    )


def _newsgroups(folder: Path, part: str) -> Documents:
    def text(post: str) -> str:
        """The other headers give the group away."""
        head, _, body = post.partition("\n\n")
        return " ".join([*(x for x in head.splitlines() if x.startswith("Subject:")), body])

    return _shuffled(
        (text(content.decode("latin-1")), name[1])
        for name, content in _members(folder / "20news-bydate.tar.gz")
        if name[0].endswith(part)
    )


def _reuters(folder: Path, part: str) -> Documents:
    with zipfile.ZipFile(folder / "reuters.zip") as archive:
        rows = (x.split(" ", 1) for x in archive.read("reuters/cats.txt").decode().splitlines())
        return _shuffled(
            (archive.read(f"reuters/{name}").decode("latin-1"), topics)
            for name, topics in rows
            if name.startswith(part)
        )


def _fasttext(content: bytes) -> Documents:
    rows = [line.split() for line in content.decode().strip().split("\n")]
    return _columns(
        [" ".join(x for x in row if x.startswith("__label__") == is_label) for is_label in (0, 1)]
        for row in rows
    )


def _cooking(folder: Path, part: str) -> Documents:
    members = _members(folder / "cooking.stackexchange.tar.gz")
    texts, tags = _fasttext(next(x for name, x in members if name[-1].endswith("exchange.txt")))
    rows = slice(-3000) if part == "train" else slice(-3000, None)
    return texts[rows], tags[rows]


def _prepared_cooking(folder: Path, part: str) -> Documents:
    return _fasttext(lzma.decompress((folder / f"cooking-{part}.txt.xz").read_bytes()))


def _sms(folder: Path, _part: str) -> Documents:
    with zipfile.ZipFile(folder / "sms+spam+collection.zip") as archive:
        lines = archive.read("SMSSpamCollection").decode().strip().split("\n")
    return _columns(line.rstrip().split("\t", 1)[::-1] for line in lines)


def _prepared_sms(folder: Path, _part: str) -> Documents:
    with open(folder / "sms-spam.csv", encoding="latin-1", newline="") as file:
        return _columns([(row[1], row[0]) for row in csv.reader(file)][1:])


def _goemotions(name: str, unpack: Callable[[bytes], bytes]) -> Form:
    def read(folder: Path, _part: str) -> Documents:
        rows = csv.reader(io.StringIO(unpack((folder / name).read_bytes()).decode()), "excel-tab")
        return _columns((row[0], row[1].replace(",", " ")) for row in rows)

    return Form([name], read)


def _wisesight(folder: Path, part: str) -> Documents:
    texts, labels = (
        (folder / name).read_text("utf-8").removesuffix("\n").split("\n")
        for name in (f"{part}.txt", f"{part}_label.txt")
    )
    return texts, labels


def _fashion(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    stem = "train" if part == "train" else "t10k"
    images, labels = (
        np.frombuffer(gzip.decompress((folder / f"{stem}-{x}-ubyte.gz").read_bytes()), np.uint8)
        for x in ("images-idx3", "labels-idx1")
    )
    return images[16:].reshape(-1, 784), labels[8:]


def _prepared_fashion(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    files = [np.load(path) for path in sorted(folder.glob(f"fashion-mnist-{part}*.npz"))]
    return np.concatenate([x["X"] for x in files]), np.concatenate([x["y"] for x in files])


def _banking(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    from sentence_transformers import SentenceTransformer

    with open(folder / f"{part}.csv", encoding="utf-8", newline="") as file:
        texts, labels = _columns(list(csv.reader(file))[1:])
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    return model.encode(texts, normalize_embeddings=True).astype(np.float16), np.array(labels)


def _prepared_banking(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    arrays, ending = np.load(folder / "banking77-minilm.npz"), "_test" * (part == "test")
    return arrays[f"X{ending}"], arrays[f"y{ending}"]


def _libsvm(name: str, kind: str = "binary") -> Source:
    def form(file: str, unpack: Callable[[bytes], bytes]) -> Form:
        def read(folder: Path, _part: str) -> Any:
            X, y = load_svmlight_file(io.BytesIO(unpack((folder / file).read_bytes())))
            X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
            return X, y

        return Form([file], read)

    return Source(
        f"{_LIBSVM}/{kind}/{name}", form(name, bytes), form(f"{name}.xz", lzma.decompress)
    )


SOURCES = {
    "IMDB": Source(
        "https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz",
        Form(["aclImdb_v1.tar.gz"], _imdb),
        _tables("imdb"),
    ),
    "20 Newsgroups": Source(
        "http://qwone.com/~jason/20Newsgroups/20news-bydate.tar.gz",
        Form(["20news-bydate.tar.gz"], _newsgroups),
        _tables("20news"),
    ),
    "Reuters": Source(
        _GITHUB + "nltk/nltk_data/raw/gh-pages/packages/corpora/reuters.zip",
        Form(["reuters.zip"], _reuters),
        _tables("reuters"),
    ),
    "cooking": Source(
        "https://dl.fbaipublicfiles.com/fasttext/data/cooking.stackexchange.tar.gz",
        Form(["cooking.stackexchange.tar.gz"], _cooking),
        Form([f"cooking-{part}.txt.xz" for part in _PARTS], _prepared_cooking),
    ),
    "SMS": Source(
        "https://archive.ics.uci.edu/static/public/228/sms+spam+collection.zip",
        Form(["sms+spam+collection.zip"], _sms),
        Form(["sms-spam.csv"], _prepared_sms),
    ),
    "GoEmotions": Source(
        _GITHUB + "google-research/google-research/raw/master/goemotions/data/train.tsv",
        _goemotions("train.tsv", bytes),
        _goemotions("goemotions-train.tsv.xz", lzma.decompress),
    ),
    "Wisesight": Source(
        _GITHUB + "PyThaiNLP/wisesight-sentiment/tree/master/kaggle-competition",
        Form([f"{part}{x}.txt" for part in _PARTS for x in ("", "_label")], _wisesight),
        _tables("wisesight"),
    ),
    "Fashion-MNIST": Source(
        _GITHUB + "zalandoresearch/fashion-mnist",
        Form(
            [
                f"{stem}-{kind}-ubyte.gz"
                for stem in ("train", "t10k")
                for kind in ("images-idx3", "labels-idx1")
            ],
            _fashion,
        ),
        Form([f"fashion-mnist-{x}.npz" for x in ("train-1", "train-2", "test")], _prepared_fashion),
    ),
    "Banking77": Source(
        _GITHUB + "PolyAI-LDN/task-specific-datasets/tree/master/banking_data",
        Form(["train.csv", "test.csv"], _banking),
        Form(["banking77-minilm.npz"], _prepared_banking),
    ),
    **{name: _libsvm(name) for name in ("a9a", "w8a", "german.numer", "splice")},
    "dna.scale": _libsvm("dna.scale", "multiclass"),
}


def source_of(dataset: str) -> str | None:
    """The public set that a name such as "2,000 IMDB counts" draws on."""
    return next((name for name in SOURCES if name in dataset), None)


def form_in(folder: Path | None, name: str) -> Form | None:
    forms = (SOURCES[name].prepared, SOURCES[name].published)
    return next((x for x in forms if folder and all((folder / f).exists() for f in x.files)), None)


def how_to_get(name: str) -> str:
    source = SOURCES[name]
    return f"put {', '.join(source.published.files)} from {source.address} in the --data folder"


def read(folder: Path, name: str, part: str = "train") -> Any:
    if (form := form_in(folder, name)) is None:
        raise FileNotFoundError(f"{name} is missing: {how_to_get(name)}.")
    return form.read(folder, part)
