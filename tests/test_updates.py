"""New classes, features and words for a fitted model."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.feature_extraction import text as sklearn_text
from sklearn.pipeline import make_pipeline

import gpulin
from gpulin.text import CountVectorizer, TfidfVectorizer
from tests.support import assert_same_model, blobs, host
from tests.test_streaming import fit_stream

ONLINE = {
    "hinge": gpulin.SGDClassifier(random_state=0),
    "averaged": gpulin.SGDClassifier("log_loss", average=True, random_state=0),
    "perceptron": gpulin.Perceptron(average=True),
}
each_online = pytest.mark.parametrize("model", ONLINE.values(), ids=ONLINE.keys())


def topics(names, rows, seed=0):
    """Documents whose words are mostly common to all topics."""
    generator, y = np.random.default_rng(seed), np.resize(names, rows)
    words = [
        [f"common{x}" for x in generator.zipf(1.5, 12) % 50]
        + [f"{name}{x}" for x in generator.integers(30, size=4)]
        for name in y
    ]
    return list(map(" ".join, words)), y


@each_online
@pytest.mark.parametrize("old", [["aa", "zz"], ["aa", "bb", "yy", "zz"]])
def test_a_new_class_from_its_own_rows_alone(model, old, tmp_path):
    texts, y = topics(old, 300)
    vectorizer = TfidfVectorizer()
    gpulin.save(clone(model).fit(vectorizer.fit_transform(texts), y), tmp_path / "model")
    model, (test, truth) = gpulin.load(tmp_path / "model"), topics(old, 400, 1)
    before = model.score(vectorizer.transform(test), truth)

    texts, y = topics(["mm"], 60, 2)
    model.partial_fit(vectorizer.partial_fit(texts).transform(texts), y, extend=True)
    assert model.classes_.tolist() == sorted([*old, "mm"])
    assert model.score(vectorizer.transform(test), truth) > before - 0.02
    texts, y = topics(["mm"], 100, 3)
    assert model.score(vectorizer.transform(texts), y) > 0.9
    texts, y = topics([*old, "mm"], 100, 4)
    X = vectorizer.transform(texts)
    gpulin.save(model, tmp_path / "model")
    assert gpulin.load(tmp_path / "model").partial_fit(X, y).score(X, y) > 0.9


@each_online
def test_numbers_need_rows_of_the_old_classes(model):
    X, y = blobs(300, classes=3)
    X[:, :3] += 6 * np.eye(3)[y]
    model = clone(model).fit(X[y != 1], y[y != 1])
    before = model.coef_
    for rows, labels, message in (
        (X[y == 1], y[y == 1], "some of their rows too"),
        (X, y.astype(str), "mixes int and str"),
        (X[:, :4], y, "has 4 features"),
    ):
        with pytest.raises(ValueError, match=message):
            model.partial_fit(rows, labels, extend=True)
    with pytest.raises(ValueError, match="extend=True"):
        model.partial_fit(X, y)
    assert model.coef_ is before
    assert model.partial_fit(X, y, extend=True).score(X, y) > 0.95


def test_a_new_label(backend):
    X, y = blobs(200, classes=3)
    X[:, :3] += 6 * np.eye(3)[y]
    y, X = np.eye(3, dtype=int)[y], backend.put(scipy.sparse.csr_array(X))
    model = gpulin.SGDClassifier(random_state=0, max_iter=3, tol=None, device=backend.device)
    assert (
        np.mean(host(model.fit(X, y[:, :2]).partial_fit(X, y, extend=True).predict(X)) == y) > 0.95
    )


@each_online
def test_further_features_are_as_if_they_had_been_zero(model):
    X, y = blobs(classes=3)
    narrow, wide = clone(model).fit(X[:, :3], y), clone(model).fit(X * [1, 1, 1, 0, 0], y)
    assert_same_model(narrow.partial_fit(X, y, extend=True), wide.partial_fit(X, y), atol=0.05)


@pytest.mark.parametrize("kind", [gpulin.MultinomialNB, gpulin.ComplementNB, gpulin.BernoulliNB])
@pytest.mark.parametrize("multilabel", [False, True])
def test_naive_bayes_counts_as_if_it_had_always_known(kind, multilabel):
    X, y = blobs(classes=3)
    X, is_old = np.abs(X), y != (2 if multilabel else 1)
    X[is_old, 3:] = 0
    y = np.eye(3, dtype=int)[y] if multilabel else y
    model = kind().fit(X[is_old, :3], y[is_old, :2] if multilabel else y[is_old])
    model.partial_fit(X[~is_old], y[~is_old], extend=True)
    assert_same_model(model, kind().fit(X, y), atol=1e-12)


def test_new_terms_come_after_the_old(text_path):
    old, new = (
        ["good fun", "good film", "fun film", "odd good"],
        ["zany plot", "zany plot fun", "ah"],
    )
    model = TfidfVectorizer(min_df=2).fit(old)
    before = model.transform(old).toarray()
    names = model.partial_fit(iter(new)).get_feature_names_out().tolist()
    assert names == ["film", "fun", "good", "plot", "zany"]
    np.testing.assert_array_equal(model.transform(old).toarray(), np.pad(before, ((0, 0), (0, 2))))
    assert model.idf_[3:] == pytest.approx(np.log(5 / 3) + 1)
    portable = gpulin.to_sklearn(model)
    np.testing.assert_allclose(
        model.transform(new).toarray(), portable.transform(new).toarray(), rtol=1e-6
    )
    for nothing in ([""], ["lone"], old):
        assert len(model.partial_fit(nothing).vocabulary_) == 5

    counts = CountVectorizer(max_features=5).partial_fit(old).partial_fit([*new, "zany"])
    assert counts.get_feature_names_out().tolist() == ["film", "fun", "good", "odd", "zany"]
    expected = sklearn_text.CountVectorizer(vocabulary=counts.vocabulary_).transform(new)
    np.testing.assert_array_equal(counts.transform(new).toarray(), expected.toarray())
    with pytest.raises(ValueError, match="takes no new terms"):
        CountVectorizer(vocabulary=["fun"]).fit(old).partial_fit(new)


def test_one_hot_codes_get_no_stand_ins_beside_old_rows():
    generator = np.random.default_rng(0)
    y, codes = np.arange(600) % 3, generator.integers(4, size=(600, 60))
    codes[:, :3] = y[:, None]
    X = np.eye(4)[codes].reshape(600, -1)
    model = gpulin.SGDClassifier(random_state=0).fit(X[y < 2], y[y < 2])
    assert model.partial_fit(X[:450], y[:450], extend=True).score(X[450:], y[450:]) > 0.95


def test_a_new_class_that_was_not_learnt_gets_a_warning():
    X, y = np.tile([[1.0, -1], [-1, 1]], (50, 1)), np.arange(100) % 2
    model = gpulin.SGDClassifier(random_state=0).fit(X, y)
    with pytest.warns(UserWarning, match="only 0% of its own rows"):
        model.partial_fit(X, np.append(y[:-1], 2), extend=True)


def test_a_new_class_beside_a_related_one_without_idf(data_folder):
    texts, y = gpulin.io.read_documents(data_folder / "20news-train.tsv.xz", quoted=False)
    y, new = np.array(y), "talk.religion.misc"
    rows = np.flatnonzero(np.isin(y, [new, "alt.atheism", "sci.med", "sci.space", "rec.autos"]))
    words = gpulin.text.HashingVectorizer(n_features=2**18, binary=True, alternate_sign=False)
    X, y = words.transform([texts[row] for row in rows]), y[rows]
    is_new, is_test = y == new, np.arange(len(y)) % 3 == 0
    train, test = ~is_new & ~is_test, ~is_new & is_test
    model = gpulin.Perceptron(average=True).fit(X[train], y[train])
    before = model.score(X[test], y[test])
    model.partial_fit(X[is_new & ~is_test], y[is_new & ~is_test], extend=True)
    assert model.score(X[test], y[test]) > before - 0.02
    assert model.score(X[is_new & is_test], y[is_new & is_test]) > 0.3


def test_an_svm_keeps_its_old_classes_beside_a_related_new_one(data_folder):
    paths = (data_folder / f"20news-{part}.tsv.xz" for part in ("train", "test"))
    (texts, y), (test_texts, test_y) = (
        np.array(gpulin.io.read_documents(path, quoted=False), object) for path in paths
    )
    is_new, is_new_test = y == "comp.graphics", test_y == "comp.graphics"
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    svm = make_pipeline(words, gpulin.LinearSVC(device="cpu")).fit(texts[~is_new], y[~is_new])
    before = svm.score(test_texts[~is_new_test], test_y[~is_new_test])
    with pytest.warns(UserWarning, match="goes on|gains"):
        model = fit_stream(svm, [(texts[is_new], y[is_new])])[0].model
    assert model.score(test_texts[~is_new_test], test_y[~is_new_test]) > before - 0.02
    assert model.score(test_texts[is_new_test], test_y[is_new_test]) > 0.6
