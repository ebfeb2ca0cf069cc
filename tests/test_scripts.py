"""`all_scripts`: its terms, the kernels against Python, and what it leaves as it was."""

import itertools
import pickle
import sys
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction import text as reference
from sklearn.pipeline import make_pipeline

import gpulin
from bench.data import read_table
from gpulin import text
from gpulin.text import _scripts
from gpulin.text._counting import long_ngrams
from tests.test_vectorizers import ANALYSIS, NAMES, PIECES, SURROGATES, assert_same_matrix, corpora

ZWNJ, ZWJ = "\u200c", "\u200d"
SPACED = [*"किताब़्ਕੀবোகொكِتَشָׁלéệÅᾳ", ZWNJ, ZWJ, "\u0323", "\u0345", "\ufe0f", "\u0338", "="]
UNSPACED = [*"好吃がーｶﾞ。เกี่ำ๑ລខ្မြ་ཀྱཱི한ㅋ𠮷", "\u3099", "\u1112\u1161", "\u11ab", "\U0002ebf0"]


def terms(document, **options):
    vectorizer = text.CountVectorizer(all_scripts=True, **options)
    counts = vectorizer.fit_transform([document]).toarray()[0].astype(int)
    return np.repeat(vectorizer.get_feature_names_out(), counts).tolist()


@pytest.mark.parametrize(
    "words",
    [
        "किताब अच्छी है",
        "বইটি খুব ভালো",
        "புத்தகம் நன்றாக உள்ளது",
        f"ශ්{ZWJ}රී ලංකාව",
        f"کتاب را می{ZWNJ}خواهم",
        "كِتَابٌ جَمِيلٌ",
        "סֵפֶר טוֹב",
        "ọ̀rẹ́ mi",
        "tiếng việt",
    ],
)
def test_words_keep_their_marks(text_path, words):
    expected = sorted(unicodedata.normalize("NFC", words).split())
    assert terms(words.replace(" ", f"{ZWNJ}, \u0301")) == expected


@pytest.mark.parametrize(
    "letters",
    [
        "很 好 吃",
        "お い し い ケ ー キ",
        "맛 있 어 요",
        "ดี ม า ก",
        "ແ ຊ ບ ດີ",
        "ល្ អ ណា ស់",
        "ကော င်း တ ယ်",
        "ཡ ག ་ པོ",
        "𠮷 \U0002ebf0",  # the second is newer than Python 3.12
    ],
)
def test_a_run_gives_one_or_two_letters_for_each_word(text_path, letters):
    units = [" ", *letters.split(), " "]
    for lengths, sizes in {(1, 1): [1, 2], (1, 2): [1, 2, 3, 4], (2, 2): [3, 4]}.items():
        grams = ["".join(units[i : i + n]) for n in sizes for i in range(len(units) - n + 1)]
        expected = sorted(gram for gram in grams if gram != " ")
        assert terms(letters.replace(" ", "") + "。", ngram_range=lengths) == expected


def test_mixed_text_and_stop_words(text_path):
    expected = ["new", "iphone", "new iphone", "12", "好", " 好", "好 ", " 好 "]
    found = terms("New, the iPhone好12 a 的", ngram_range=(1, 2), stop_words=["the", "的"])
    assert found == sorted(expected)
    assert terms("a好 न", token_pattern=r"\w+") == sorted(["a", "न", "好", " 好", "好 "])


def test_the_users_own_tokens_stay_whole(text_path):
    assert terms(["好吃", "x"], ngram_range=(1, 2)) == ["x", "好吃", "好吃 x"]
    for options in ({"tokenizer": str.split, "token_pattern": None}, {"token_pattern": r"\S+"}):
        assert terms("好吃 cafe\u0301", **options) == ["café", "好吃"]


def test_a_preprocessor_gets_nfc_and_a_record_as_it_is(text_path):
    assert terms("cafe\u0301", preprocessor=lambda x: x.replace("é", "ee")) == ["cafee"]
    assert terms({"body": "cafe\u0301"}, preprocessor=lambda x: x["body"]) == ["café"]
    assert terms("é 한", strip_accents="unicode") == [" 한", "한", "한 "]


def assert_kernels_count_as_python(name, options, documents):
    ours = getattr(text, name)(all_scripts=True, **options)
    analysed = list(map(ours.build_analyzer(), documents))
    if any(analysed):
        shared = {key: getattr(ours, key) for key in ("binary", "dtype")}
        theirs = getattr(reference, name)(analyzer=list, **shared)
        assert_same_matrix(ours.fit_transform(documents), theirs.fit_transform(analysed))
        assert_same_matrix(ours.transform(documents[::-1]), theirs.transform(analysed[::-1]))
        assert getattr(ours, "vocabulary_", None) == getattr(theirs, "vocabulary_", None)


@pytest.mark.parametrize("name", NAMES[::2])
@pytest.mark.filterwarnings("ignore")
@settings(max_examples=100)
@given(options=st.fixed_dictionaries({}, optional=ANALYSIS), data=st.data())
def test_the_kernels_give_pythons_terms(compiled_text, name, options, data):
    pieces = PIECES + 2 * (SPACED + UNSPACED) + SURROGATES * (name != "HashingVectorizer")
    token_lists = st.lists(st.lists(st.sampled_from(["", " ", "漢", "好吃", "ab"])), max_size=2)
    documents = data.draw(corpora(pieces)) + data.draw(token_lists)
    assert_kernels_count_as_python(name, options, data.draw(st.permutations(documents)))


def test_the_kernels_know_every_kind_of_character(compiled_text):
    edges = np.add.outer(list(itertools.chain(*_scripts.ranges().values())), [-1, 0, 1])
    codes = [*edges.ravel().tolist(), *range(0, sys.maxunicode + 1, 997)]
    document = "".join(f"{x} a{x}b 好{x}吃 " for x in map(chr, codes))
    assert_kernels_count_as_python("CountVectorizer", {}, [document, "a好" * 999, "a好"])
    assert_kernels_count_as_python("CountVectorizer", {"token_pattern": r"\w+"}, ["a好" * 999])


def test_no_mark_is_missed_or_is_also_a_letter():
    marks = {x for first, last in _scripts.ranges()[_scripts.MARK] for x in range(first, last + 1)}
    known = {x for x in range(0xE0000) if unicodedata.category(chr(x)) in ("Mn", "Mc")}
    assert marks == known - set(range(0xFE00, 0xFE10))
    assert not _scripts.token_regex(1).search("".join(map(chr, marks)))


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=100)
@given(st.fixed_dictionaries({}, optional=ANALYSIS), corpora(PIECES + SPACED + UNSPACED))
def test_every_normal_form_gives_the_same_terms(options, documents):
    analyse = text.CountVectorizer(all_scripts=True, **options).build_analyzer()
    for document in documents:
        for form in ("NFC", "NFD"):
            assert analyse(unicodedata.normalize(form, document)) == analyse(document)


def test_a_pile_of_marks_is_put_in_order_in_pieces(monkeypatch):
    sizes, normalize = [], unicodedata.normalize
    monkeypatch.setattr(
        unicodedata, "normalize", lambda form, x: sizes.append(len(x)) or normalize(form, x)
    )
    assert len(terms("x" + "\u0301\u0323" * 5000)[0]) == 10_001
    assert max(sizes) <= 256


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=60)
@given(
    st.fixed_dictionaries({}, optional=ANALYSIS),
    corpora([*"abAB_1 .'é£—²😀", "❤\ufe0f", "1\ufe0f\u20e3", f" 👩{ZWJ}💻", " the ", "ab "]),
)
def test_english_keeps_scikit_learns_terms(options, documents):
    ours = text.CountVectorizer(all_scripts=True, **options).build_analyzer()
    theirs = reference.CountVectorizer(**options).build_analyzer()
    known = set("abAB_1 .'é£—²😀❤\ufe0f\u20e3👩💻the" + ZWJ)
    for document in ("".join(x for x in each if x in known or x.isascii()) for each in documents):
        assert ours(document) == theirs(document)


@pytest.mark.parametrize(
    ("good", "bad"), [("किताब अच्छी है", "किताब बुरी है"), ("这家店很好吃", "这家店很难吃")]
)
def test_sentences_that_never_repeat_are_told_apart(good, bad):
    fillers = np.random.default_rng(0).choice(list("我们今天去了那个地方朋友说"), (300, 2, 6))
    documents = [(good, bad)[row % 2].join(map("".join, x)) for row, x in enumerate(fillers)]
    words, labels = text.TfidfVectorizer(all_scripts=True, min_df=2), np.arange(300) % 2
    model = make_pipeline(words, gpulin.LinearSVC()).fit(documents[:200], labels[:200])
    assert model.score(documents[200:], labels[200:]) > 0.95


def test_thai_scores_as_with_characters(data_folder):
    train, test = (read_table(data_folder / f"wisesight-{x}.tsv.xz") for x in ("train", "test"))
    scores = []
    for options in (
        {"all_scripts": True, "ngram_range": (1, 2)},
        {"analyzer": "char_wb", "ngram_range": (2, 5)},
    ):
        vectorizer = text.TfidfVectorizer(**options, min_df=2, sublinear_tf=True)
        scores.append(make_pipeline(vectorizer, gpulin.LinearSVC()).fit(*train).score(*test))
    assert scores[0] >= scores[1] - 0.005 > 0.71


@pytest.mark.parametrize("encode", [str, str.encode])
def test_long_ngrams_of_a_run_must_fit(monkeypatch, encode):
    monkeypatch.setattr(long_ngrams, "free_host_bytes", lambda: 2**28)
    run = "".join(map(chr, np.random.default_rng(0).integers(0x4E00, 0x9000, 20_000)))
    options = {"all_scripts": True, "ngram_range": (1, 500)}
    assert text.CountVectorizer(**options).fit_transform([encode("好")]).shape == (1, 4)
    with pytest.raises(MemoryError, match="ngram_range"):
        text.HashingVectorizer(**options).transform([encode(run)])
    with pytest.raises(MemoryError, match="ngram_range"):  # only the terms' letters are too many
        text.CountVectorizer(**options).fit([encode(run[:800])])


@pytest.mark.parametrize("name", NAMES)
def test_it_is_a_flag_that_gives_scikit_learns_tokens_when_off(name):
    with pytest.raises(ValueError, match=r"all_scripts .* True or False"):
        getattr(text, name)(all_scripts="no").fit_transform(["some words"])
    documents = ["किताब 好吃 cafe\u0301"]
    ours = getattr(text, name)(all_scripts=False).fit(documents)
    theirs = getattr(reference, name)(dtype=np.float32).fit_transform(documents)
    assert_same_matrix(ours.transform(documents), theirs)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("TfidfVectorizer", {"ngram_range": (1, 2)}),
        ("CountVectorizer", {"ngram_range": (1, 2), "token_pattern": r"\w+", "stop_words": ["no"]}),
        ("HashingVectorizer", {"analyzer": "char_wb", "ngram_range": (2, 3)}),
    ],
)
def test_scikit_learn_gives_the_same_features(name, options):
    train = ["किताब अच्छी है", "a good Café", "no good"]
    ours = getattr(text, name)(all_scripts=True, **options).fit(train)
    packed = pickle.dumps(gpulin.to_sklearn(ours))
    assert b"gpulin" not in packed
    test = [*train, "good好吃cafe\u0301", "good CAFE\u0301"]
    assert_same_matrix(ours.transform(test), pickle.loads(packed).transform(test))


@pytest.mark.parametrize(
    ("vectorizer", "cause"),
    [
        (text.TfidfVectorizer(), "that of '好'"),
        (text.CountVectorizer(analyzer="char", strip_accents="unicode"), "together with"),
    ],
)
def test_what_scikit_learn_cannot_do_is_refused(vectorizer, cause):
    with pytest.raises(ValueError, match=f"no equivalent of all_scripts .*{cause}"):
        gpulin.to_sklearn(vectorizer.set_params(all_scripts=True).fit(["good 好"]))


@pytest.mark.parametrize("name", ["CountVectorizer", "HashingVectorizer"])
def test_english_with_a_stray_letter_is_exported_with_a_warning(name):
    english = [f"word{number} café" for number in range(600)]
    ours = getattr(text, name)(all_scripts=True).fit([*english, "ツ"])
    with pytest.warns(UserWarning, match="cannot split scripts without spaces"):
        exported = gpulin.to_sklearn(ours)
    assert_same_matrix(ours.transform(english), exported.transform(english))
