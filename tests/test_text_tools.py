"""DictVectorizer, FeatureCrosser, FeatureSampler and top_features."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn import feature_extraction
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpulin
from gpulin.text import (
    CountVectorizer,
    DictVectorizer,
    FeatureCrosser,
    FeatureSampler,
    HashingVectorizer,
    TfidfVectorizer,
    top_features,
)
from tests.support import each_storage

ROWS = [{"city": "Oslo", "age": 3, "new": True}, {"city": "Lima", "tags": ["a", "a", "b"]}]
REVIEWS = ["great fun film", "dull film", "great cast", "dull and long", "odd film", "odd cast"]


def dense(X):
    X = X.toarray() if hasattr(X, "toarray") else X
    return X if isinstance(X, np.ndarray) else X.get()


def random_rows(seed, shape=(7, 6)):
    generator = np.random.default_rng(seed)
    return generator.integers(-3, 4, shape) * (generator.random(shape) < 0.7).astype(float)


@pytest.mark.parametrize("sparse", [True, False])
def test_dicts(backend, sparse):
    vectorizer = DictVectorizer(sparse=sparse, device=backend.device)
    X, theirs = vectorizer.fit_transform(iter(ROWS)), feature_extraction.DictVectorizer().fit(ROWS)
    assert X.dtype == np.float32
    assert type(X).__module__.startswith("cupy") == (backend.device == "cuda")
    np.testing.assert_array_equal(dense(X), theirs.transform(ROWS).toarray())
    assert list(vectorizer.get_feature_names_out()) == list(theirs.get_feature_names_out())
    assert not sparse or X.nnz == 6
    restored = pickle.loads(pickle.dumps(vectorizer))
    assert dense(restored.transform({"new": np.True_, "other": 2})).sum() == 1


def test_a_series_of_dicts_keeps_its_index():
    vectorizer = DictVectorizer(sparse=False).set_output(transform="pandas")
    assert vectorizer.fit_transform(pd.Series(ROWS, index=[5, 6])).index.tolist() == [5, 6]


@pytest.mark.parametrize(
    ("rows", "message"),
    [([{"a": 1}, None], "row 1 is None"), ("text", "row 0"), ([{}], "empty vocabulary")],
)
def test_bad_dicts_keep_the_fit(rows, message):
    vectorizer = DictVectorizer().fit(ROWS)
    with pytest.raises(ValueError, match=message):
        vectorizer.fit(rows)
    assert vectorizer.transform(ROWS).shape == (2, 6)


@parametrize_with_checks(
    [
        FeatureCrosser(),
        FeatureCrosser(64, hashed=True),
        FeatureSampler(2),
        FeatureSampler(0.5, strategy="frequency"),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("hashed", [False, True])
def test_pairs_let_a_perceptron_learn_negation(hashed):
    phrases, labels = ["very good", "not bad", "very bad", "not good"], [1, 1, 0, 0]
    perceptron = gpulin.Perceptron(max_iter=100, tol=None)
    plain = make_pipeline(CountVectorizer(), perceptron)
    assert plain.fit(phrases, labels).score(phrases, labels) < 1
    crossed = make_pipeline(CountVectorizer(), FeatureCrosser(1000, hashed=hashed), perceptron)
    assert crossed.fit(phrases, labels).score(phrases, labels) == 1
    assert hashed or "bad & not" in crossed[:-1].get_feature_names_out()


@each_storage
@given(seed=st.integers(0, 10**6), limit=st.integers(1, 7), cap=st.integers(1, 20))
def test_named_pairs_equal_plain_loops(store, monkeypatch, seed, limit, cap):
    monkeypatch.setattr("gpulin.text._transformers.crosser._BLOCK_PAIRS", 20)

    def pairs(row):
        largest = sorted(np.flatnonzero(row), key=lambda column: -abs(row[column]))[:limit]
        return list(itertools.combinations(sorted(largest), 2))

    X, test = random_rows(seed), random_rows(seed + 1)
    seen = [pair for row in X for pair in pairs(row)]
    kept = sorted(sorted(set(seen), key=lambda pair: (-seen.count(pair), pair))[:cap])
    expected = [
        [*row, *(row[a] * row[b] * ((a, b) in pairs(row)) for a, b in kept)] for row in test
    ]
    crosser = FeatureCrosser(cap, max_row_features=limit).fit(store(X))
    assert crosser.pairs_.tolist() == [list(pair) for pair in kept]
    np.testing.assert_array_equal(crosser.transform(store(test)).toarray(), expected)


def test_hashed_pairs_keep_their_sum_and_their_columns():
    X = random_rows(0)
    crossed = FeatureCrosser(5, hashed=True).fit_transform(X).toarray()
    assert crossed.shape == (7, 11)
    np.testing.assert_allclose(crossed[:, 6:].sum(1), (X.sum(1) ** 2 - (X**2).sum(1)) / 2)

    mixed = 1 << 32 | 2  # the pair (1, 2), through SplitMix64's finaliser
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB % 2**64
    row = FeatureCrosser(1000, hashed=True).fit_transform([[0, 1, 1]])
    assert row.indices.tolist() == [1, 2, 3 + (mixed ^ mixed >> 31) % 1000]


def test_an_overflowing_product_names_its_row():
    with pytest.raises(ValueError, match="row 1"):
        FeatureCrosser().fit_transform(np.array([[1, 1], [1e30, 1e30]], np.float32))


@each_storage
@pytest.mark.parametrize("transformer", [FeatureCrosser(), FeatureSampler(3, strategy="frequency")])
def test_results_stay_on_the_gpu(cuda, store, transformer):
    X = store(random_rows(0))
    result = transformer.fit_transform(cuda.put(X))
    assert type(result).__module__.startswith("cupy")
    np.testing.assert_array_equal(dense(result), dense(transformer.fit_transform(X)))


@pytest.mark.parametrize(
    ("strategy", "chances"), [("uniform", [0.25] * 4), ("frequency", [0.6, 0.3, 0.1, 0])]
)
def test_columns_are_drawn_with_the_stated_chances(strategy, chances):
    X = 5.0 * (np.arange(6)[:, None] < [6, 3, 1, 0])
    sampler = FeatureSampler(1, strategy=strategy)
    draws = [sampler.set_params(random_state=seed).fit(X).columns_[0] for seed in range(1000)]
    np.testing.assert_allclose(np.bincount(draws, minlength=4) / 1000, chances, atol=0.05)


def test_a_sample_repeats_and_keeps_its_names():
    pipeline = make_pipeline(CountVectorizer(), FeatureSampler(0.5))
    X, names = pipeline.fit_transform(REVIEWS), pipeline.get_feature_names_out()
    expected = CountVectorizer(vocabulary=names).transform(REVIEWS)
    np.testing.assert_array_equal(X.toarray(), expected.toarray())
    assert list(pipeline.fit(REVIEWS).get_feature_names_out()) == sorted(names)
    assert len(names) == 4
    assert FeatureSampler(100).fit_transform(scipy.sparse.eye_array(5)).shape == (5, 5)


@pytest.mark.parametrize("labels", [list("pnpnpn"), list("pnpnoo")])
def test_top_features_of_classes_and_of_a_document(backend, labels):
    vectorizer = TfidfVectorizer(device=backend.device)
    model = make_pipeline(vectorizer, gpulin.LinearSVC()).fit(REVIEWS, labels)
    top = top_features(model, 2)
    assert (top["p"][0][0], top["n"][0][0]) == ("great", "dull")
    assert all(len(words) <= 2 and words[0][1] >= words[-1][1] > 0 for words in top.values())

    ((label, words),) = top_features(model, document="dull, dull and unheard of").items()
    score = np.atleast_1d(dense(model.decision_function(["dull dull and"]))[0])[0]
    assert (label, [word for word, _ in words]) == ("n", ["dull", "and"])
    total = abs(score - model[-1].intercept_[0])
    assert sum(strength for _, strength in words) == pytest.approx(total, rel=1e-5)


@pytest.mark.parametrize(
    "steps",
    [
        [TfidfVectorizer(ngram_range=(1, 2))],
        [HashingVectorizer(), TfidfTransformer()],
        [CountVectorizer(), FeatureCrosser()],
    ],
)
def test_reasons_for_and_against_add_up_to_the_score(steps):
    model = make_pipeline(*steps, gpulin.LinearSVC(fit_intercept=False))
    document = "Great, great but dull"
    for reviews in (["dull fun", "great odd"] * 3, REVIEWS):  # a refit forgets the names
        model.fit(reviews, list("npnpnp" if reviews is not REVIEWS else "pnpnpn"))
        ((label, reasons),) = top_features(model, document=document, against=True).items()
        strengths, score = dict(reasons), model.decision_function([document])[0]
        assert sum(strengths.values()) == pytest.approx(abs(score), rel=1e-5)
        assert list(strengths.values()) == sorted(strengths.values(), reverse=True)
        assert label == "p"
        assert strengths["great"] > 0 > strengths["dull"]
    assert len(top_features(model, 1, document=document, against=True)["p"]) == 2


def test_a_documents_reasons_list_no_vocabulary(monkeypatch):
    model = make_pipeline(CountVectorizer(), gpulin.BernoulliNB()).fit(REVIEWS, list("pnpnpn"))
    monkeypatch.setattr(CountVectorizer, "get_feature_names_out", None)
    assert top_features(model, document="dull dull") == top_features(model, document="dull")
    assert top_features(model, document="") in ({"n": []}, {"p": []})


def test_top_features_of_searches_frames_and_several_labels():
    X = pd.DataFrame(np.tile(np.eye(3), (4, 1)), columns=["a", "b", "c"])
    search = GridSearchCV(gpulin.LogisticRegression(), {"C": [1, 10]}, cv=2).fit(X, [0, 1, 2] * 4)
    assert [words[0][0] for words in top_features(search, 1).values()] == ["a", "b", "c"]
    several = gpulin.LinearSVC().fit(X.to_numpy(), X.to_numpy())
    top = top_features(several, document=np.array([1.0, 0, 1]) * 3)
    assert {label: words[0][0] for label, words in top.items()} == {0: "x0", 2: "x2"}
    assert top_features(several, document=np.array([0, 0.1, 0])) == {}
    assert list(top_features(several, document=np.array([0, 0.1, 0]), against=True)) == [1]


def test_top_features_says_what_it_lacks():
    labels = list("pnpnnp")
    hashed = make_pipeline(HashingVectorizer(n_features=64), gpulin.LinearSVC()).fit(
        REVIEWS, labels
    )
    with pytest.raises(ValueError, match="HashingVectorizer gives its features no names"):
        top_features(hashed)
    with pytest.raises(ValueError, match="2 feature names for 64"):
        top_features(hashed, feature_names=["a", "b"])
    with pytest.raises(ValueError, match="linear classifier"):
        top_features(KNeighborsClassifier().fit(np.eye(6), labels))
    with pytest.raises(ValueError, match="not fitted"):
        top_features(gpulin.LinearSVC())


@pytest.mark.parametrize(("dtype", "noise"), [(np.float64, -6.96e-16), (np.float32, 2e-9)])
def test_rounding_noise_is_no_reason(dtype, noise):
    model = gpulin.LinearSVC().fit(np.eye(4), [0, 1, 0, 1])
    model.coef_ = np.array([[2, noise, -(2**-16), 2**-60]], dtype)
    model.intercept_ = np.array([0.5], dtype)
    found = top_features(model, document=np.array([1, 1, 1, 2.0**60]), against=True)
    assert found == {1: [("x0", 2), ("x3", 1), ("x2", -(2**-16))]}
    assert top_features(model, document=np.eye(4)[1], against=True) == {1: []}
