"""The svmlight reader, in Python and compiled."""

import bz2
import gzip
import io
import lzma
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_svmlight_file

from gpulin.io import _svmlight_lines, read_svmlight

SAMPLE = b"# a comment\n+1 qid:7 1:0.5 3:-2e1 # more\n\n-1\n2.5\tqid:8\t2:.25  \n"
DENSE = [[0.5, 0, -20], [0, 0, 0], [0, 0.25, 0]]


@pytest.fixture(params=["python", "compiled"])
def parser(request, monkeypatch):
    monkeypatch.setattr("gpulin.io._text_file.BLOCK_BYTES", 40)
    if request.param == "compiled":
        monkeypatch.setattr(_svmlight_lines, "MIN_COMPILED_CHARACTERS", 0)


def read(content, **options):
    return read_svmlight(io.BytesIO(content), **options)


@pytest.mark.parametrize(
    "save",
    [
        *(bytes, gzip.compress, bz2.compress, lzma.compress, bytes.rstrip),
        *(lambda data, end=end: data.replace(b"\n", end) for end in (b"\r\n", b"\r")),
        *(lambda data, x=x: data.decode().encode(x) for x in ("utf-8-sig", "utf-16")),
    ],
)
def test_every_way_to_save_a_file(parser, tmp_path, save):
    (tmp_path / "data").write_bytes(save(SAMPLE))
    X, y = data = read_svmlight(tmp_path / "data")
    assert (X.toarray().tolist(), y.tolist()) == (DENSE, [1, -1, 2.5])
    assert (data.query_ids.tolist(), data.zero_based, X.dtype) == ([7, -1, 8], False, np.float32)


numbers = st.floats(allow_nan=False, allow_infinity=False) | st.floats(-9, 9) | st.integers(-99, 99)
spellings = st.sampled_from(["{!r}", "{:.16g}", "{:.17g}", "{:+.3f}", "{:.5E}", "{:.25f}", "{:g}"])


@settings(max_examples=100)
@given(
    rows=st.lists(
        st.tuples(st.integers(-5, 5), st.dictionaries(st.integers(0, 300), numbers, max_size=6)),
        min_size=1,
    ),
    spelling=spellings,
    size=st.integers(1, 9),
)
def test_values_are_pythons_to_the_bit_whole_or_in_chunks(parser, rows, spelling, size):
    lines, expected = [], np.zeros((len(rows), 301))
    for row, (label, entries) in enumerate(rows):
        words = {
            index: spelling.format(np.clip(float(x), -1e300, 1e300).item())
            for index, x in sorted(entries.items())
        }
        lines.append(" ".join([str(label), *(f"{index}:{x}" for index, x in words.items())]))
        expected[row, list(words)] = list(map(float, words.values()))
    options = {"n_features": 301, "zero_based": True, "dtype": np.float64}
    content = "\n".join(lines).encode()
    chunks = list(read(content, chunk_rows=size, **options))
    assert all(X.shape[0] == size for X, _ in chunks[:-1])
    for parts in ([read(content, **options)], chunks):
        np.testing.assert_array_equal(np.vstack([X.toarray() for X, _ in parts]), expected)
        assert np.concatenate([y for _, y in parts]).tolist() == [label for label, _ in rows]


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from([*"0123 \t\n:,.-+e#é", "qid:", " 5:1", " 7:", "9" * 19]), max_size=14)
)
def test_the_kernel_accepts_only_what_python_reads_alike(pieces):
    block = "".join(pieces) + "\n"
    if compiled := _svmlight_lines._parse_compiled(1, block.encode(), 1000):
        for ours, theirs in zip(
            compiled, _svmlight_lines._parse_in_python(None, 1, block, 1000), strict=True
        ):
            np.testing.assert_array_equal(ours, theirs)


def test_long_decimals_are_rounded_correctly_by_the_kernel():
    generator = np.random.default_rng(0)
    digits, points = generator.integers(2**53, 10**18, 50_000), generator.integers(0, 21, 50_000)
    words = [f"{number}e-{point}" for number, point in zip(digits, points, strict=True)]
    rows = _svmlight_lines._parse_compiled(1, "".join(f"1 1:{x}\n" for x in words).encode(), 9)
    assert rows.values.tolist() == list(map(float, words))


def test_several_labels_and_none(parser):
    content = b"1,3 1:1\n 2:1\n2 2:5 1:4\n"
    X, y = read(content)
    assert (X.toarray().tolist(), y) == ([[1, 0], [0, 1], [4, 5]], [(1, 3), (), (2,)])
    assert read(content, labelled=False)[1] is None
    assert read(b"1 1:1\n2 1:1", multilabel=True)[1] == [(1,), (2,)]


def test_a_test_file_takes_the_training_files_base_and_width(parser):
    train = read(b"1 0:1 2:5", zero_based="auto")
    settled = {"n_features": train[0].shape[1], "zero_based": train.zero_based}
    assert read(b"1 1:7 2:5", **settled)[0].toarray().tolist() == [[0, 7, 5]]
    with pytest.warns(UserWarning, match="beyond the 3 expected.*line 2"):
        X, _ = read(b"1 1:7\n1 2:1 9:4\n1 0:2", **settled)
    assert X.toarray().tolist() == [[0, 7, 0], [0, 0, 1], [2, 0, 0]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"1 3000000000:1", "3000000000 is above the limit of 268,435,456"),
        (b"1 2:1 2:3", "occurs twice"),
        (b"1 2:nan", "'2:nan'"),
        (b"1 2:1e50", "too large for float32"),
        (b"1 2:1,5", "'2:1,5'"),
        (b"1 -2:1", "'-2:1'"),
        (b"1 2:", "'2:'"),
        (b"1 2 3:1", "'2'"),
        (b"spam 1:1", "numeric label"),
        (b"1:1", "no labels.*multilabel="),
        (b"1,2 1:1", "2 labels.*multilabel="),
        (b"1 0:1", "start at 1.*zero_based="),
        (b"1 " + b"1:1 " * 30, "longer than 100 bytes.*max_line_length="),
    ],
)
def test_a_bad_line_is_named(parser, line, message):
    content = b"1 1:1\n" * 20 + b"\n" + line + b"\n1 1:1\n"
    with pytest.raises(ValueError, match=f"line 22: .*{message}"):
        list(read(content, chunk_rows=5, max_line_length=100))


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"# nothing\n", "no rows"), (gzip.compress(SAMPLE, mtime=0)[:-9], "cut short")],
)
def test_a_bad_file(content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_an_endless_line_is_refused_in_little_memory():
    content = gzip.compress(b"1" * 10**7) * 100
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="line 1: the line is longer"):
            read(content, max_line_length=10**6)
        assert tracemalloc.get_traced_memory()[1] < 2 * 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["dna.scale.xz", "w8a.xz", "german.numer.xz", "a9a.t.xz"])
def test_public_files_read_as_in_scikit_learn(data_folder, name):
    X, y = read_svmlight(data_folder / name, dtype=np.float64)
    with lzma.open(data_folder / name) as file:
        expected, labels = load_svmlight_file(file)
    assert (X.shape, (expected != X).nnz) == (expected.shape, 0)
    np.testing.assert_array_equal(y, labels)
