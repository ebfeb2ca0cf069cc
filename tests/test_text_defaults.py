"""What the transformers do with no argument, and where their results go."""

import json
import zipfile

import numpy as np
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import feature_extraction
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import gpulin
from gpulin import text
from gpulin._storage.container import write_archive
from gpulin.text import _scripts
from tests.support import blobs, run_python

HINDI = "अच्छी किताब"
each_vectorizer = pytest.mark.parametrize(
    "kind", [text.CountVectorizer, text.TfidfVectorizer, text.HashingVectorizer]
)


@each_vectorizer
def test_every_script_is_read_unless_the_user_says_how_to_split(kind, either_path):
    class OwnTokens(kind):
        def build_tokenizer(self):
            return str.split

    assert kind().build_analyzer()(HINDI) == HINDI.split()
    assert kind().fit_transform([HINDI]).nnz == 2
    assert kind(all_scripts=False).build_analyzer()(HINDI) == ["अच"]
    assert kind(token_pattern=r"\w\w+").build_analyzer()(HINDI) == ["अच"]
    for own in (kind(tokenizer=str.split, token_pattern=None), OwnTokens()):
        assert own.build_analyzer()("cafe\u0301") == ["cafe\u0301"]


def test_text_that_is_taken_as_plain_has_no_special_character():
    for ranges in _scripts.ranges().values():
        for first, last in ranges:
            assert not any(_scripts.is_plain(chr(code)) for code in range(first, last + 1))


def test_english_exports_as_scikit_learns_own_and_hindi_with_its_tokens():
    english = gpulin.to_sklearn(text.TfidfVectorizer().fit(["a café with a view"]))
    assert english.get_params() == type(english)(dtype=np.float32).get_params()
    hindi = gpulin.to_sklearn(text.TfidfVectorizer().fit([HINDI]))
    assert hindi.transform([HINDI]).nnz == 2


def write_model(path, version, name, arguments):
    model = {"object": [name, arguments, {}]}
    write_archive(path, {"format": "gpulin", "version": version, "model": model}, [])
    return path


@each_vectorizer
def test_a_vectorizer_saved_without_the_argument_keeps_its_tokens(kind, tmp_path):
    old = gpulin.load(write_model(tmp_path / "old", 1, kind.__name__, {}))
    assert old.build_analyzer()(HINDI) == ["अच"]


def test_a_scaler_from_another_scikit_learn_opens(tmp_path):
    arguments = {"with_mean": False, "newer": False}
    scaler = gpulin.load(write_model(tmp_path / "m", 2, "sklearn.StandardScaler", arguments))
    assert scaler.get_params() == StandardScaler(with_mean=False).get_params()
    with pytest.warns(UserWarning, match="lacks the saved argument 'newer'"):
        gpulin.load(write_model(tmp_path / "m", 2, "sklearn.StandardScaler", {"newer": 1}))


@pytest.mark.filterwarnings("ignore:The best .* is at the edge")
@pytest.mark.parametrize(
    "make",
    [
        lambda cv: gpulin.LinearSVCCV([0.1, 1], cv=cv),
        lambda cv: make_pipeline(gpulin.ThresholdClassifier(gpulin.LinearSVC(), cv=cv)),
    ],
)
def test_a_development_set_is_not_saved(make, tmp_path):
    X, y = blobs(classes=2)
    secret = X + 0.123
    gpulin.save(model := make((secret, y)).fit(X, y), path := tmp_path / "m")
    assert secret[0, 0].tobytes() not in path.read_bytes()
    assert json.loads(zipfile.ZipFile(path).read("model.json"))["version"] == 3
    np.testing.assert_array_equal(gpulin.load(path).predict(X), model.predict(X))


@pytest.mark.parametrize("step", [text.FeatureCrosser(), text.FeatureSampler(0.5)], ids=str)
@pytest.mark.parametrize("first", [text.TfidfVectorizer(), text.DictVectorizer()], ids=str)
def test_asking_for_data_frames_leaves_sparse_results_as_they_are(first, step):
    pytest.importorskip("pandas")
    X, y = ["good fun", "bad plot", "good plot", "bad fun"], [1, 0, 1, 0]
    X = [{"words": x.split()} for x in X] if isinstance(first, text.DictVectorizer) else X
    model = make_pipeline(first, step, gpulin.LinearSVC())
    expected = model.fit(X, y).decision_function(X)
    with sklearn.config_context(transform_output="pandas"):
        np.testing.assert_array_equal(model.fit(X, y).decision_function(X), expected)


def test_a_sampler_is_left_out_of_an_export():
    class Sampler(sklearn.base.BaseEstimator):
        def fit_resample(self, X, y):
            return X, y

    X, y = blobs()
    svm = gpulin.LinearSVC().fit(X, y)
    portable = gpulin.to_sklearn(Pipeline([("sampler", Sampler()), ("svm", svm)]))
    assert portable.score(X, y) == svm.score(X, y)


strings = st.sampled_from(["a", "b", "a=b", ""])
values = strings | st.integers(-2, 2) | st.floats(-1, 1, width=16) | st.booleans() | st.none()
values |= st.lists(strings, max_size=3) | st.tuples(strings, strings) | st.sets(strings)
dicts = st.lists(st.dictionaries(strings, values), min_size=1, max_size=5)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(dicts, dicts, st.booleans(), st.sampled_from([2, 1000]))
def test_dicts_give_scikit_learns_matrix(seen, later, sort, block):
    seen = [*seen, {"a": 1}]
    ours = text.DictVectorizer(sort=sort)
    theirs = feature_extraction.DictVectorizer(sort=sort, dtype=np.float32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gpulin.text._counting.dicts._BLOCK_ENTRIES", block)
        pairs = [(ours.fit_transform(iter(seen)), theirs.fit_transform(seen))]
        pairs += [(ours.transform(x), theirs.transform(x)) for x in (later, later[0], later[:1])]
    assert ours.feature_names_ == theirs.feature_names_
    for found, expected in pairs:
        found.check_format()
        assert all((np.diff(row.indices) > 0).all() for row in found)
        np.testing.assert_array_equal(found.toarray(), expected.toarray(), strict=True)


@pytest.mark.parametrize(
    ("input_type", "rows"),
    [
        ("dict", [{"word": "a", "length": 2}, {}]),
        ("pair", [[("a", 2), ("a", 1)], []]),
        ("string", [["a", "b", "a"], []]),
    ],
)
def test_the_feature_hasher_is_scikit_learns_and_is_saved(input_type, rows, tmp_path):
    gpulin.save(text.FeatureHasher(16, input_type=input_type), tmp_path / "m")
    hasher = gpulin.load(tmp_path / "m")
    theirs = feature_extraction.FeatureHasher(16, input_type=input_type, dtype=np.float32)
    for model in (hasher, gpulin.to_sklearn(hasher)):
        found = model.fit_transform(rows).toarray()
        np.testing.assert_array_equal(found, theirs.transform(rows).toarray(), strict=True)


def test_a_service_loads_kernels_late_and_never_compiles(tmp_path):
    texts = [f"the word{row % 2} and word{row} " * 40 for row in range(128)]
    model = make_pipeline(text.TfidfVectorizer(), gpulin.LinearSVC()).fit(texts, np.arange(128) % 2)
    gpulin.save(model, tmp_path / "m")
    code = f"""
        import sys, gpulin
        texts = [f"the word{{row % 2}} and word{{row}} " * 40 for row in range(128)]
        model = gpulin.load({str(tmp_path / "m")!r})
        first = model.decision_function(texts).tolist()
        print("numba" in sys.modules)
        print(all(model.decision_function(texts).tolist() == first for _ in range(40)))
        print("numba" in sys.modules)
    """
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)).split() == ["False", "True", "True"]
    assert not list(tmp_path.rglob("*.nbc"))
