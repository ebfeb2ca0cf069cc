"""read_documents, on files as people save them."""

import bz2
import contextlib
import csv
import gzip
import io
import json
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpulin.io import read_documents

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TEXTS = ["A café, and “more”", 'He said "no"; twice', "plain words here", "fine film indeed"]
LABELS = ["pos", "neg", "pos", "neg"]
ROWS = list(zip(LABELS, TEXTS, strict=True))


def table(rows=ROWS, header=("label", "text"), **options):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n", **options}).writerows([header] * bool(header) + rows)
    return out.getvalue()


def read(content, **options):
    return read_documents(
        io.BytesIO(content.encode() if isinstance(content, str) else content), **options
    )


FORMS = {
    "csv": table(),
    "semicolons": table(delimiter=";"),
    "declared": "sep=;\n" + table(delimiter=";"),
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "quoted tsv": table(delimiter="\t"),
    "plain tsv": "label\ttext\n" + "".join(f"{a}\t{b}\n" for a, b in ROWS),
    "other names": table([(9, b, a) for a, b in ROWS], ("", " Review Text", "SENTIMENT ")),
    "padded": table([(a, b, "") for a, b in ROWS], ("label", "text", "")) + ",,\n\n",
    "jsonl": "".join(json.dumps({"id": 1, "Text": b, "label": a}) + "\n" for a, b in ROWS),
    "fasttext": "".join(f"__label__{a} {b}\n" for a, b in ROWS),
}
SAVINGS = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "cr": lambda text: text.replace("\n", "\r").rstrip().encode(),
    **{x.__name__: lambda text, x=x: x.compress(text.encode()) for x in (gzip, bz2, lzma)},
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("saving", SAVINGS)
def test_clean_forms_read_alike_and_in_silence(form, saving):
    content = SAVINGS[saving](FORMS[form])
    assert read(content) == (TEXTS, LABELS)
    assert read(content, labelled=False) == (TEXTS, None)
    assert list(read(content, chunk_rows=3)) == [(TEXTS[:3], LABELS[:3]), (TEXTS[3:], LABELS[3:])]


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (table().encode("cp1252"), "read as Windows-1252"),
        (table().encode("utf-16-le"), "utf-16-le"),
        ("Reviews, March 2026\n\n" + table(), "above line 3 is taken as a title"),
        ("Reviews;\n" + table(delimiter=";"), "title"),
        (table(ROWS[:2]) + "\n,\n" + table(ROWS[2:], None), "empty rows are skipped.*line 4"),
        (
            table(ROWS[:2]) + "\ufeff" + table(ROWS[2:], ("Label", "Text")),
            "line 4 repeats the header",
        ),
        (table().replace('"A café, and “more”"', TEXTS[0]), "rejoined with ','.*line 2"),
    ],
)
def test_a_guess_is_said(content, note):
    with pytest.warns(UserWarning, match=note):
        assert read(content) == (TEXTS, LABELS)


@pytest.mark.filterwarnings("ignore:.*no text")
@given(
    st.lists(st.text('ab ,;\t"\n|é\x0c\u2028', min_size=1).map(lambda x: "x" + x), min_size=1),
    st.sampled_from(",;"),
)
def test_any_quoted_text_comes_back(texts, delimiter):
    content = table([("pos", text) for text in texts], delimiter=delimiter)
    assert read(content) == (texts, ["pos"] * len(texts))


@pytest.mark.parametrize(
    ("content", "first", "text"),
    [
        (table(header=None), "data", "column 2"),
        (table([row[::-1] for row in ROWS], None, delimiter="\t"), "data", "column 1"),
        (table(header=("mood", "blurb")), "the header", "blurb"),
    ],
)
def test_guesses_at_the_columns_are_said(content, first, text):
    with pytest.warns(UserWarning) as notes:
        assert read(content) == (TEXTS, LABELS)
    said = " ".join(str(note.message) for note in notes)
    assert f"line 1 is taken as {first}" in said and f"{text!r} is taken as the text" in said


def test_quoted_line_breaks_and_stray_quotes_in_a_tsv():
    texts = ["one\ntwo", "three"]
    assert read(table([("a", x) for x in texts], delimiter="\t"))[0] == texts
    stray = ['"Jaws is great', "so is this", 'it measures 12"', '"Wow" she said']
    content = ["label\ttext", *(f"a\t{line}" for line in stray)]
    assert read("\n".join(content))[0] == stray
    with pytest.warns(UserWarning, match="quotes are read as plain text"):
        assert read("\n".join(content[:4]))[0] == stray[:3]


@pytest.mark.parametrize(
    ("tail", "note"),
    [
        ('a,"open\nb,middle\nb,it is 5"\n', "line 2502 hold what look like other rows"),
        ('a\t"she said ""hi"" ok"\n', "line 2502 looks quoted"),
    ],
)
def test_late_quotes_that_belie_the_guess_are_said(tail, note):
    start = table([("a", "some words"), ("b", "more words")] * 1250, delimiter=tail[1])
    with pytest.warns(UserWarning, match=note):
        assert len(read(start + tail)[0]) == 2501


@pytest.mark.parametrize("header", ["", "text\n"])
def test_one_column_has_no_title(tmp_path, header):
    lines = ["good fun", "bad dull", "well, the plot was bad"]
    (tmp_path / "one.csv").write_text(header + "\n".join(lines))
    with pytest.warns(UserWarning):
        assert read_documents(tmp_path / "one.csv", labelled=False)[0] == lines


def test_a_long_field_and_a_late_windows_byte():
    long = "word " * 400_000
    with pytest.warns(UserWarning, match="read as Windows"):
        assert read(f'label,text\na,"{long}"\nb,café'.encode("cp1252"))[0] == [long, "café"]


class Pipe:
    """It cannot seek, and gives a byte at a time."""

    def __init__(self, content):
        self._content = io.BytesIO(content)

    def read(self, size):
        return self._content.read(min(size, 1))


@pytest.mark.parametrize("saving", SAVINGS)
def test_the_content_decides_and_the_callers_stream_stays_open(tmp_path, monkeypatch, saving):
    monkeypatch.setattr("subprocess.Popen", None)
    content, path = SAVINGS[saving](table()), tmp_path / "misnamed.csv.gz"
    path.write_bytes(content)
    with path.open("rb") as file:
        for source in (path, file, Pipe(content)):
            assert read_documents(source) == (TEXTS, LABELS)
        assert not file.closed


def test_zstandard():
    frame = bytes.fromhex("28b52ffd200f790000") + b"label,text\na,b\n"
    assert read(frame) == (["b"], ["a"])
    with pytest.raises(ValueError, match="cut short or damaged"):
        read(frame[:4] + b"\xff" * 20)


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_compressed_files_in_parts_or_damaged(compress):
    first, second = compress(table(ROWS[:2]).encode()), compress(table(ROWS[2:], None).encode())
    assert read(first + second) == (TEXTS, LABELS)
    for content in (first[:-9], first[:10] + b"\xff" * 9 + first[19:]):
        with pytest.raises(ValueError, match="cut short or damaged"):
            read(content)


@pytest.mark.parametrize(
    ("content", "text", "note"),
    [
        (b"BZh is how bzip2 starts", "BZh is how bzip2 starts", None),
        (b"one zero \0 byte \x1b", "one zero \0 byte \x1b", None),
        ("é".encode("utf-32"), "é", None),
        (b"\xfe\xff" + "é".encode("utf-16-be"), "é", None),
        ("“so” good".encode("utf-16-be"), "“so” good", "utf-16-be"),
        (b"n\xe9e", "née", "Windows-1252"),
    ],
)
def test_short_files(content, text, note):
    with pytest.warns(UserWarning, match=note) if note else contextlib.nullcontext():
        assert read(content, labelled=False, format="lines")[0] == [text]


def test_several_labels():
    expected = (["one", "two", "three"], [["a", "b"], [], ["b"]])
    assert read("tags,text\na | b,one\n,two\nb|b,three", label_separator="|") == expected
    assert read("__label__a __label__b one\ntwo\nthree __label__b") == expected
    rows = zip(*expected, strict=True)
    assert read("\n".join(json.dumps({"text": x, "labels": y}) for x, y in rows)) == expected


def test_columns_can_be_given():
    content = "title,body,stars,kind\nT,B,5,k\n"
    assert read(content, text="Title", label="stars") == (["T"], ["5"])
    assert read(content, text=1, label=3, header=True) == (["B"], ["k"])
    assert read('{"q": "x", "a": 1.0}', text="q", label="a") == (["x"], ["1"])


def test_unlabelled_lines_keep_their_places():
    lines = ["Good, I think", "", 'a "film", no?']
    assert read("\n".join(lines), labelled=False) == (lines, None)
    assert read("Question, is it good?", labelled=False)[0] == ["Question, is it good?"]
    with pytest.warns(UserWarning, match="taken to be 'lines'"):
        read("id,blurb\n1,good fun", labelled=False)
    assert read("text\nfine\n", labelled=False) == (["fine"], None)
    assert read("", labelled=False) == ([], None)


def test_a_folder_of_classes(tmp_path):
    files = {
        "pos/1.txt": "good\nfilm\n",
        "neg/2.txt": "bad",
        "neg/.DS_Store": "",
        "unsup/3.txt": "?",
    }
    for name, content in files.items():
        (tmp_path / "train" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "train" / name).write_text(content, "utf-16")
    with pytest.warns(UserWarning, match="skipped: 'unsup'"):
        assert read_documents(tmp_path / "train") == (["bad", "good\nfilm"], ["neg", "pos"])
    assert read_documents(tmp_path / "train" / "unsup", labelled=False) == (["?"], None)
    with pytest.raises(ValueError, match="holds a train folder"):
        read_documents(tmp_path)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("label,review,comment\na,b,c", {}, "'review', 'comment' could be the text. Pass text="),
        ("text,a,b\nlong text,x,y\nmore text,x,y", {}, "is the label. Pass label="),
        ("id,text\n" + "".join(f"{i},words\n" for i in range(20)), {}, "is the label"),
        ("x,good film\ny,bad film", {}, "whether this is a header"),
        (table(), {"label": "stars"}, "no 'stars' among 'label', 'text'"),
        ("label,text\na,one\nbroken off\n", {}, "line 3: the row has 1 of 2 columns"),
        ("text,label\none,a\ntwo, three,b\n", {}, "line 3: the row has 3 of 2"),
        ('label,text\na,"one, two"\nb,"never ends\nc,three\n', {}, "line 3: a quoted field"),
        ("label,text\na,one\n,two\n", {}, "line 3: the row has no labels"),
        (
            table().encode() * 12_000 + b"a,caf\xe9\n",
            {"header": True},
            "not in its encoding.*--encoding",
        ),
        ('{"text": "a", "label": 1}\n{"text": "b"', {}, "line 2: JSON Lines needs"),
        ('{"text": "a", "label": 1}\n{"text": "b"}', {}, "line 2: the row has no labels"),
        ("__label__a x\n__label__a __label__b y", {"chunk_rows": 1}, "line 2.*label_separator="),
        (table(), {"max_line_length": 12}, "line 2: the line is longer"),
        (table().encode("cp1252"), {"encoding": "utf-8"}, "encoding="),
        (table(), {"encoding": "klingon"}, "not a text encoding"),
        (b"PK\3\4 a spreadsheet", {}, "not text"),
        (table(ROWS[2:] * 9, quoting=csv.QUOTE_ALL) + '"pos","cut of', {}, "line 20: a quoted"),
        (bytes(257) + b"ustar", {}, "tar archive"),
        ('[{"text": "a"}]', {"format": "jsonl"}, "not an array"),
        ("label,text\n", {}, "no rows"),
        ("", {}, "no rows"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(content, options, message):
    with pytest.raises(ValueError, match=message):
        list(read(content, **options))


def test_the_sms_collection(data_folder):
    with pytest.warns(UserWarning) as notes:
        texts, labels = read_documents(data_folder / "sms-spam.csv")
    assert (len(texts), labels.count("spam")) == (5572, 747)
    assert any(text.endswith('FML, PO Box 5249, MK17 92H. 450Ppw 16"') for text in texts)
    said = " ".join(str(note.message) for note in notes)
    assert "Windows-1252" in said
    assert "rejoined" in said


@pytest.mark.filterwarnings("ignore:.*no text")
@pytest.mark.parametrize("name", ["imdb-test", "20news-train", "reuters-train", "stsb-train"])
def test_public_tables_split_at_their_tabs(data_folder, name):
    with lzma.open(data_folder / f"{name}.tsv.xz", "rt", encoding="utf-8", newline="\n") as file:
        rows = [line.rstrip("\n").split("\t") for line in file][1:]
    expected = ([row[1] for row in rows], [row[0] for row in rows])
    assert read_documents(data_folder / f"{name}.tsv.xz") == expected
