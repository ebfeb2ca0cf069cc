"""The text vectorizers against scikit-learn's, on the general path and on the compiled one."""

import io
import itertools
import pickle
import sys
import threading

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction import text as reference
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import gpulin
from bench.data import read_table
from gpulin import text
from gpulin.text._counting import general
from tests.support import run_python

NAMES = ["CountVectorizer", "TfidfVectorizer", "HashingVectorizer"]
each_name = pytest.mark.parametrize("name", NAMES)
CORPUS = ["the cat sat on the mat", "The dog, the DOG!", "", "a naïve café cat"]

PIECES = [
    *"abAB_1 .-'İıßẞΣσςǅﬁ²٣",
    *("ΟΔΟΣ", "e\u0301", "\u0307", "漢", "字", "😀", "𐐀", "\0", "\xff", "  ", "\t", "\n", "\r\n"),
    *("\x1c", "\x85", "\xa0", "\u2028", "\u3000", "\u200b", " the ", " and ", "abababab", "ab "),
]
SURROGATES = ["\ud800", "\udfff", "\ud83d\ude00"]


def corpora(pieces):
    piece = st.sampled_from(pieces) | st.sampled_from(pieces) | st.characters(codec="utf-8")
    return st.lists(st.lists(piece, max_size=25).map("".join), min_size=1, max_size=8)


ANALYSIS = {
    "analyzer": st.sampled_from(["word", "word", "char", "char_wb"]),
    "ngram_range": st.sampled_from([(1, 1), (1, 2), (2, 2), (1, 3), (2, 4), (5, 9)]),
    "lowercase": st.booleans(),
    "strip_accents": st.sampled_from([None, None, "unicode", "ascii"]),
    "token_pattern": st.sampled_from([r"(?u)\b\w\w+\b", r"\S+", r"(?u)\b\w+\b"]),
    "stop_words": st.sampled_from([None, "english", ["ab", "ß", "漢"]]),
    "binary": st.booleans(),
    "dtype": st.sampled_from([np.float32, np.float64]),
}
PRUNING = {
    "min_df": st.sampled_from([1, 2, 0.3]),
    "max_df": st.sampled_from([1.0, 0.7, 3]),
    "max_features": st.sampled_from([None, 3, 20]),
    "vocabulary": st.sampled_from([None, None, None, ["ab", " a", "\0", "the ab", "ß", "b"]]),
}
NORM = {"norm": st.sampled_from(["l1", "l2", None])}
OPTIONS = {
    "CountVectorizer": PRUNING,
    "TfidfVectorizer": PRUNING
    | NORM
    | {"use_idf": st.booleans(), "sublinear_tf": st.booleans(), "smooth_idf": st.booleans()},
    "HashingVectorizer": NORM
    | {"n_features": st.sampled_from([1, 7, 2**20, 2**31 - 2]), "alternate_sign": st.booleans()},
}


def assert_same_matrix(ours, theirs):
    ours = ours.get() if hasattr(ours, "get") and not scipy.sparse.issparse(ours) else ours
    theirs = theirs.sorted_indices()
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    np.testing.assert_array_equal(ours.indptr, theirs.indptr)
    np.testing.assert_array_equal(ours.indices, theirs.indices)
    rounding = 8 * np.finfo(ours.dtype).eps if ours.dtype.kind == "f" else 0
    np.testing.assert_allclose(ours.data, theirs.data, rtol=rounding)


def assert_like_sklearn(name, options, train, test, **own_options):
    theirs = getattr(reference, name)(**{"dtype": np.float32, **options})
    ours = getattr(text, name)(**options, **own_options)
    try:
        expected = theirs.fit_transform(train)
    except ValueError:
        with pytest.raises(ValueError, match=r"empty vocabulary|leave no room"):
            ours.fit_transform(train)
        return
    if not np.isfinite(getattr(theirs, "idf_", 0)).all():
        return  # an unsmoothed idf of a term that never occurs
    assert_same_matrix(ours.fit_transform(iter(train)), expected)
    assert_same_matrix(ours.transform(iter(test)), theirs.transform(test))
    assert getattr(ours, "vocabulary_", None) == getattr(theirs, "vocabulary_", None)


@each_name
@pytest.mark.filterwarnings("ignore")
@settings(max_examples=150)
@given(data=st.data())
def test_any_text_and_settings_give_sklearns_matrix(text_path, name, data):
    options = data.draw(st.fixed_dictionaries({}, optional=ANALYSIS | OPTIONS[name]))
    # scikit-learn cannot hash a surrogate.
    documents = corpora(PIECES + SURROGATES * (name != "HashingVectorizer"))
    train, test, threads = data.draw(st.tuples(documents, documents, st.integers(1, 3)))
    assert_like_sklearn(name, options, train, test + train, n_jobs=threads, all_scripts=False)


@pytest.mark.parametrize("pattern", text._counting.splitter.TOKEN_PATTERNS)
def test_every_compiled_pattern_on_every_kind_of_character(compiled_text, pattern):
    codes = [*range(0x3100), *range(0x3100, sys.maxunicode + 1, 211)]
    document = "".join(f"{chr(code)} x{chr(code)}y " for code in codes)
    options = {"token_pattern": pattern}
    assert_like_sklearn("CountVectorizer", options, [document], [document], all_scripts=False)


@each_name
def test_a_ten_megabyte_token(name):
    giant = "é" * 2**20 + "a" * 8 * 2**20
    train = [f"{giant}c small {giant}b", f"{giant} words {giant}c"]
    assert_like_sklearn(name, {}, train, train[::-1])


@pytest.mark.parametrize("name", NAMES[:2])
def test_no_hash_is_trusted(compiled_text, monkeypatch, name):
    monkeypatch.setattr("gpulin.text._counting.term_table.HASH_FACTOR", 0)  # every term collides
    words = [f"{stem}{number}" for stem in ("w", "a_long_shared_stem") for number in range(600)]
    train = [" ".join(words[first::7]) for first in range(5)]
    assert_like_sklearn(name, {"stop_words": ["w1"]}, train, [" ".join(words)])


@pytest.mark.parametrize("dtype", [np.int64, np.float32, np.float64])
def test_ties_in_max_features_break_as_in_sklearn(text_path, dtype):
    generator = np.random.default_rng(0)
    train = [" ".join(f"w{rank}" for rank in generator.zipf(1.2, 200) % 9000) for _ in range(30)]
    assert_like_sklearn("CountVectorizer", {"max_features": 700, "dtype": dtype}, train, train)


@pytest.mark.parametrize(
    ("corpus", "name", "options"),
    [
        ("imdb", "TfidfVectorizer", {}),
        ("imdb", "HashingVectorizer", {}),
        ("20news", "CountVectorizer", {"stop_words": "english", "max_features": 20_000}),
        ("20news", "TfidfVectorizer", {"ngram_range": (1, 2), "min_df": 2, "sublinear_tf": True}),
        ("20news", "CountVectorizer", {"analyzer": "char_wb", "ngram_range": (3, 3)}),
    ],
)
def test_real_text(data_folder, corpus, name, options):
    train, test = (read_table(data_folder / f"{corpus}-{x}.tsv.xz")[0] for x in ("train", "test"))
    whole = name == "TfidfVectorizer" and not options  # the others take scikit-learn much longer
    assert_like_sklearn(name, options, train if whole else train[::4], test[:1000])


@each_name
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "options",
    [
        {"token_pattern": r"[a-c]+"},
        {"tokenizer": lambda document: document.split("t"), "ngram_range": (1, 2)},
        {"tokenizer": str.split},
        {"preprocessor": str.upper},
        {"analyzer": lambda document: (word[::-1] for word in document.split())},
        {"encoding": "utf-16"},
    ],
)
def test_custom_functions_and_patterns(either_path, name, options):
    corpus = [x.encode(options["encoding"]) for x in CORPUS] if "encoding" in options else CORPUS
    assert_like_sklearn(name, options, corpus, corpus)


def test_terms_need_not_be_strings():
    options = {"analyzer": lambda document: [(len(word), word[0]) for word in document.split()]}
    assert_like_sklearn("CountVectorizer", options, CORPUS, CORPUS)


def test_a_subclass_keeps_its_own_analyzer(either_path):
    class Stemming(text.CountVectorizer):
        def build_analyzer(self):
            analyse = super().build_analyzer()
            return lambda document: [term[:2] for term in analyse(document)]

    assert list(Stemming().fit(["cats catch dogs"]).get_feature_names_out()) == ["ca", "do"]


def test_a_mixin_or_a_hook_counts_on_either_path(either_path):
    class Stems(reference.CountVectorizer):
        def build_tokenizer(self):
            return lambda document: [word[:2] for word in document.split()]

    class Mixed(text.TfidfVectorizer, Stems):
        pass

    class Records(text.CountVectorizer):
        def decode(self, doc):
            return doc[1]

    assert list(Mixed().fit(["cats catch dogs"]).vocabulary_) == ["ca", "do"]
    assert list(Records().fit([("id", "some text")]).vocabulary_) == ["some", "text"]


def test_lazy_records_are_not_read_past():
    groups = (group for _, group in itertools.groupby(["aa", "ab", "bb"], key=lambda x: x[0]))
    X = text.CountVectorizer(preprocessor=" ".join).fit_transform(groups)
    assert X.toarray().tolist() == [[1, 1, 0], [0, 0, 1]]


def test_synonyms_share_a_column_and_idf_must_match(text_path):
    counts, weighted = (
        make().fit(["aa bb"]) for make in (text.CountVectorizer, text.TfidfVectorizer)
    )
    counts.vocabulary_["cc"] = weighted.vocabulary_["cc"] = 0
    assert counts.transform(["aa cc"]).data.tolist() == [2]
    with pytest.raises(ValueError, match="3 terms, but idf_ has 2"):
        weighted.transform(["cc"])


@each_name
def test_files_and_file_names(text_path, tmp_path, name):
    expected = getattr(reference, name)(dtype=np.float32).fit_transform(CORPUS)
    paths = [tmp_path / f"{row}.txt" for row in range(len(CORPUS))]
    for path, document in zip(paths, CORPUS, strict=True):
        path.write_text(document, "utf-8")

    def opened():
        for path in paths:
            with path.open("rb") as file:
                yield file

    assert_same_matrix(getattr(text, name)(input="filename").fit_transform(paths), expected)
    assert_same_matrix(getattr(text, name)(input="file").fit_transform(opened()), expected)
    with pytest.raises(UnicodeDecodeError, match="row 1"):
        getattr(text, name)(input="file").fit_transform([io.BytesIO(b"ok"), io.BytesIO(b"\xe9")])


@each_name
@pytest.mark.filterwarnings("ignore")
@given(
    st.lists(st.lists(st.sampled_from(["The", "the", "a b", "", "\0", "é", "b"])), min_size=1),
    st.sampled_from([(1, 1), (1, 2), (2, 3)]),
)
def test_token_lists_are_taken_as_they_are(text_path, name, documents, ngram_range):
    documents = [*documents, ["b", "b", "b"]]
    options = {"ngram_range": ngram_range, "stop_words": ["the"], "dtype": np.float64}
    theirs = getattr(reference, name)(preprocessor=list, tokenizer=list, **options)
    assert_same_matrix(
        getattr(text, name)(**options).fit_transform(documents), theirs.fit_transform(documents)
    )


def test_strings_and_tokens_mix(text_path):
    documents = ["Good film", ["Good", "film"], ("x",), np.array(["good"]), b"film"]
    vectorizer = text.CountVectorizer()
    counts = vectorizer.fit_transform(documents).toarray()
    assert list(vectorizer.get_feature_names_out()) == ["Good", "film", "good", "x"]
    assert counts.tolist() == [[0, 1, 1, 0], [1, 1, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0], [0, 1, 0, 0]]
    by_character = text.CountVectorizer(analyzer="char", lowercase=False).fit(["Good film"])
    assert_same_matrix(
        by_character.transform(documents[1:2]), by_character.transform(documents[:1])
    )


def test_a_custom_preprocessor_gets_whole_records(text_path):
    records = [["title", "Some body"], ["other", "more body"]]
    assert_like_sklearn("CountVectorizer", {"preprocessor": lambda row: row[1]}, records, records)


def test_a_corpus_is_read_in_the_callers_thread_and_a_chunk_at_a_time(compiled_text, monkeypatch):
    split, done, readers = text._counting.splitter.Splitter.split, [], set()
    monkeypatch.setattr(
        text._counting.splitter.Splitter,
        "split",
        lambda self, chunk: done.extend(chunk) or split(self, chunk),
    )

    def documents():
        for row in range(500):
            readers.add(threading.current_thread())
            assert row - len(done) < 20
            yield f"word{row} again"

    assert text.CountVectorizer(n_jobs=2).fit_transform(documents()).shape == (500, 501)
    assert readers == {threading.current_thread()}


def test_short_words_and_empty_rows(text_path):
    X = text.CountVectorizer(analyzer="char_wb", ngram_range=(2, 3)).fit_transform(
        ["ab c", "", "x"]
    )
    assert (X.shape, X.sum(axis=1).ravel().tolist()) == ((3, 11), [[8, 0, 3]])


@pytest.mark.parametrize(
    ("options", "documents", "cause"),
    [
        (
            {"analyzer": "char", "ngram_range": (2, 3)},
            ["a", "b"],
            "2 characters, the shortest n-gram",
        ),
        ({"stop_words": "english"}, ["the and"], "stop words aside"),
        ({"min_df": 2}, ["one", "two"], "Lower min_df"),
        ({}, [], "no documents"),
    ],
)
def test_an_empty_vocabulary_names_its_cause(either_path, options, documents, cause):
    with pytest.raises(ValueError, match=f"empty vocabulary.*{cause}"):
        text.TfidfVectorizer(**options).fit(documents)


@each_name
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (None, "row 2 is missing"),
        (np.nan, "row 2 is missing"),
        (float("nan"), "row 2 is missing"),
        (pd.NA, "row 2 is missing"),
        (17, "row 2 is of type int"),
        ({"a": 1}, "row 2 is of type dict"),
        (["ok", None], "row 2 holds the token None"),
        (b"caf\xe9", "row 2"),
    ],
)
def test_a_bad_document_names_its_row_and_keeps_the_fit(text_path, name, bad, message):
    vectorizer = getattr(text, name)().fit(CORPUS)
    before = vectorizer.transform(CORPUS)
    for method in (vectorizer.fit_transform, vectorizer.transform):
        with pytest.raises(ValueError, match=message):
            method(["new words", "more", bad, "last"])
    assert_same_matrix(vectorizer.transform(CORPUS), before)


@each_name
@pytest.mark.parametrize(
    ("corpus", "message"),
    [
        ("one text", "string object"),
        (b"one text", "one bytes object"),
        (None, "iterable"),
        (pd.DataFrame({"text": CORPUS}), "column of text"),
        (np.array(CORPUS)[:, None], "column of text"),
    ],
)
def test_a_bad_corpus(name, corpus, message):
    vectorizer = getattr(text, name)().fit(CORPUS)
    for method in (vectorizer.fit_transform, vectorizer.transform):
        with pytest.raises(ValueError, match=message):
            method(corpus)


@each_name
@pytest.mark.parametrize(
    "options",
    [{"n_jobs": 0}, {"device": "gpu"}, {"ngram_range": (2, 1)}, {"analyzer": "words"}],
)
def test_bad_settings(name, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        getattr(text, name)(**options).fit_transform(CORPUS)


@pytest.mark.parametrize("name", NAMES[:2])
def test_use_before_fit(name):
    with pytest.raises(NotFittedError):
        getattr(text, name)().transform(CORPUS)
    assert not hasattr(getattr(text, name)(), "vocabulary_")


@each_name
def test_pickles_clones_and_pipelines(text_path, name):
    vectorizer = getattr(text, name)(ngram_range=(1, 2))
    X = vectorizer.fit_transform(CORPUS)
    pickled = pickle.dumps(vectorizer)
    assert b"gpulin.text._" not in pickled
    assert_same_matrix(pickle.loads(pickled).transform(CORPUS), X)
    assert_same_matrix(clone(vectorizer).fit(CORPUS).transform(pd.Series(CORPUS)), X)
    assert vectorizer.transform([]).shape == (0, X.shape[1])
    assert isinstance(vectorizer, getattr(reference, name))

    pipeline = make_pipeline(vectorizer, gpulin.Perceptron())
    search = GridSearchCV(pipeline, {f"{name.lower()}__binary": [False, True]}, cv=2)
    search.fit(["good fun", "bad mess"] * 4, [1, 0] * 4)
    assert search.predict(["fun", "mess"]).tolist() == [1, 0]


def test_an_edited_vocabulary_rules(text_path):
    vectorizer = text.CountVectorizer().fit(["aa bb bb"])
    assert vectorizer.transform(["aa bb bb"]).toarray().tolist() == [[1, 2]]
    vectorizer.vocabulary_.update(aa=1, bb=0)
    assert vectorizer.transform(["aa bb bb"]).toarray().tolist() == [[2, 1]]
    vectorizer.vocabulary_ = {"cc": 0, 5: 1}
    assert vectorizer.transform(["aa cc"]).toarray().tolist() == [[1, 0]]
    assert vectorizer.fit(["dd"]).vocabulary_ == {"dd": 0}


def test_a_surrogate_hashes_alike_on_both_paths(compiled_text):
    vectorizer = text.HashingVectorizer(analyzer="char", norm=None)
    in_python = general.hash_terms([["a", "\ud800"]], 2**20, True)
    assert vectorizer.transform(["a\ud800"]).indices.tolist() == in_python.indices.tolist()


@each_name
@pytest.mark.parametrize("options", [{}, {"dtype": np.float64, "binary": True}])
def test_cuda_output(cuda, name, options):
    import cupyx.scipy.sparse

    extra = {"sublinear_tf": True, "norm": "l1"} if name == "TfidfVectorizer" and options else {}
    assert_like_sklearn(name, options | extra, CORPUS, ["cat", "", "unknown"], device="cuda")
    X = getattr(text, name)(device="cuda").fit_transform(CORPUS)
    assert cupyx.scipy.sparse.issparse(X)
    assert gpulin.Perceptron(max_iter=1, tol=None).fit(X, [0, 1, 0, 1]).device_ == "cuda:0"


def test_without_a_gpu_fitting_refuses_and_transforming_warns(monkeypatch):
    fitted = text.TfidfVectorizer().fit(CORPUS).set_params(device="cuda:99")
    with pytest.raises(RuntimeError, match="not available"):
        fitted.fit(CORPUS)
    with pytest.warns(UserWarning, match="stay on the CPU"):
        assert scipy.sparse.issparse(fitted.transform(CORPUS))


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="a recent setting")
def test_the_sparse_interface_follows_sklearns_setting():
    with sklearn.config_context(sparse_interface="sparray"):
        assert isinstance(text.TfidfVectorizer().fit_transform(CORPUS), scipy.sparse.csr_array)


def test_small_text_loads_no_numba_and_large_text_needs_none():
    code = """
        import sys
        from gpulin.text import TfidfVectorizer
        TfidfVectorizer().fit_transform(["a few words"] * 100)
        print("numba" in sys.modules)
        sys.modules["numba"] = None
        print(TfidfVectorizer().fit_transform(["a few words"] * 20_000).nnz)
    """
    assert run_python(code).split() == ["False", "40000"]
