"""A stated minimum holds on new rows, and nothing that is held out leaks into training."""

import numpy as np
import pytest
import scipy.sparse
import sklearn
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import gpulin
from gpulin import LinearSVC, ThresholdClassifier
from gpulin._estimators.selection.calibration import calibrate
from gpulin._estimators.selection.copies import first_copies
from gpulin._estimators.selection.cut_points import Aim, answer_cutoff, label_thresholds
from gpulin._estimators.selection.folds import Given, cut_folds
from gpulin._estimators.selection.held_out import held_out_scores
from gpulin.io import read_documents
from gpulin.text import HashingVectorizer, TfidfVectorizer
from tests.support import blobs, each_storage, host

strict = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize("confidence", [0.8, 0.95, 0.99])
@pytest.mark.parametrize("minimum", [0.3, 0.8, 0.9, 0.99])
@pytest.mark.parametrize("rows", [40, 400, 4000])
def test_the_exact_chance_that_any_threshold_passes_by_luck(confidence, minimum, rows):
    """The worst case: at every threshold, the true precision is a hair under the minimum."""
    each = Aim(minimum, None, confidence).of_many_tries(rows)
    totals, allowed = np.arange(1.0, rows + 1), np.full(rows, -1)
    for step in 2 ** np.arange(12)[::-1]:  # the most mistakes that pass, by bisection
        allowed += step * each.is_met(totals - allowed - step, totals, totals)
    by_mistakes, passed = np.eye(1, rows + 1)[0], 0
    for most in allowed:
        by_mistakes = minimum * by_mistakes + (1 - minimum) * np.roll(by_mistakes, 1)
        passed += by_mistakes[: most + 1].sum()
        by_mistakes[: most + 1] = 0
    assert passed <= 1 - confidence
    assert rows < 4000 or passed > 0.5 * (1 - confidence)


def test_a_minimum_holds_by_simulation():
    """A row of score s is right with that chance, so a cutoff c has precision (1 + c) / 2."""
    generator, met, ones = np.random.default_rng(0), [], np.ones(1000)
    for _ in range(400):
        scores = generator.random(1000)
        right = generator.random(1000) < scores
        for confidence in (None, 0.95):
            cutoff = answer_cutoff(right, scores, ones, Aim(0.85, None, confidence))
            aim = Aim(None, 0.9, confidence)
            (cut,) = label_thresholds(
                right[:, None], scores[:, None], ones, aim, probabilities=True
            )
            met.append([0.7 <= cutoff < 0.95, 1 - cut**2 >= 0.9])
    assert (np.mean(met[::2], axis=0) < 0.6).all()
    assert (np.mean(met[1::2], axis=0) >= 0.94).all()


@strict
@pytest.mark.parametrize("name", ["precision", "recall"])
def test_a_minimum_holds_for_the_model_of_all_the_rows(name):
    def sample(rows):
        X = generator.normal(size=(rows, 10))
        return X, generator.random(rows) < expit(3 * X[:, 0] - 1)

    generator, reached = np.random.default_rng(0), []
    new_X, new_y = sample(20_000)
    for _ in range(40):
        model = ThresholdClassifier(LinearSVC(), cv=3, **{f"min_{name}": 0.8}).fit(*sample(800))
        reached.append(getattr(gpulin.metrics, f"{name}_score")(new_y, model.predict(new_X)))
    # At 95%, two of 40 fall short on average, and over five once in 70 such runs.
    assert np.sum(np.array(reached) < 0.8) <= 5
    assert np.mean(reached) < 0.92


def test_an_aim_out_of_reach_answers_none(backend, tmp_path):
    X, y = blobs(300, classes=3, spread=0.3)
    X, svm = backend.put(X), LinearSVC(device=backend.device)
    with pytest.warns(UserWarning, match="cannot be assured on 300 .* no row is answered"):
        model = ThresholdClassifier(svm, min_precision=0.99, fallback=-1, cv=2).fit(X, y)
    assert (host(model.predict(X)) == -1).all()
    for aim, expected in (("min_precision", False), ("min_recall", True)):
        with pytest.warns(UserWarning, match=r"cannot be assured for \[True\]"):
            model = ThresholdClassifier(svm, cv=2, **{aim: 0.99}).fit(X, y == 0)
        gpulin.save(model, tmp_path / "model")
        assert (host(gpulin.load(tmp_path / "model").predict(X)) == expected).all()
        ranked, plain = (host(x.decision_function(X)) for x in (model, model.estimator_))
        assert ((ranked > 0) == expected).all()
        np.testing.assert_allclose(np.diff(ranked), np.diff(plain), atol=1e-5)


@strict
@pytest.mark.parametrize("form", ["pipeline", "hashed", "calibrated", "matrix"])
def test_a_row_with_no_known_feature_abstains(form, backend, tmp_path):
    # With one class far commoner, the intercepts alone are sure of it.
    texts = ["good fun film"] * 100 + ["bad dull plot", "so so middling"] * 10
    y, new = [text.split()[0] for text in texts], ["zzz qqq", "", "bad zzz dull plot"]
    inner = gpulin.LogisticRegression(device=backend.device)
    if form == "matrix":
        vectorizer = TfidfVectorizer().fit(texts)
        texts, new = (backend.put(vectorizer.transform(x)) for x in (texts, new))
    else:
        inner = (
            CalibratedClassifierCV(inner, ensemble=False, cv=2) if form == "calibrated" else inner
        )
        inner = make_pipeline(
            HashingVectorizer(n_features=2**12) if form == "hashed" else TfidfVectorizer(), inner
        )
    model = ThresholdClassifier(inner, min_precision=0.9, fallback="?", cv=2).fit(texts, y)
    gpulin.save(model, tmp_path / "model")
    assert gpulin.load(tmp_path / "model").predict(new).tolist() == ["?", "?", "bad"]


@pytest.mark.parametrize("method", ["decision_function", "predict_proba"])
def test_rows_that_will_be_declined_are_no_evidence(method):
    X, y = blobs(600, classes=3, spread=0.3)
    X[:500], y[:500] = 0, 0
    model = ThresholdClassifier(
        gpulin.LogisticRegression(), min_precision=0.9, fallback=-1, response_method=method, cv=2
    )
    with pytest.warns(UserWarning, match="no row is answered"):
        assert model.set_params(cv=KFold(2, shuffle=True, random_state=0)).fit(X, y).coverage_ == 0


def test_reviews_that_come_twice(data_folder):
    texts, y = map(np.array, read_documents(data_folder / "imdb-train.tsv.xz"), (object, str))
    rows = np.random.default_rng(0).permutation(len(y))
    once, new = rows[:600], rows[600:2600]
    pipeline = make_pipeline(TfidfVectorizer(), LinearSVC())
    single = ThresholdClassifier(pipeline, min_precision=0.85).fit(list(texts[once]), y[once])
    twice = [*texts[once], *(text.upper() for text in texts[once])]
    model = ThresholdClassifier(pipeline, min_precision=0.85).fit(twice, np.tile(y[once], 2))
    assert model.recall_ == pytest.approx(single.recall_, abs=0.1)
    for aim in ({}, {"min_precision": 0.95, "confidence": None}):
        model = model.set_params(**aim).fit(twice, np.tile(y[once], 2)) if aim else model
        predicted = model.predict(list(texts[new])) == model.pos_label_
        assert np.mean(y[new][predicted] == model.pos_label_) >= (0.9 if aim else 0.85)


@each_storage
@pytest.mark.parametrize("cv", [4, 0.3])
def test_copies_share_a_fold(backend, store, cv):
    X, y = blobs(100, 20, 3)
    rows = np.random.default_rng(0).permutation(np.append(np.arange(100), np.arange(150) % 70))
    X, y = backend.put(store(X[rows].astype(np.float32))), y[rows]
    for train, held_out in cut_folds(cv, X, y, None, stratify=True):
        assert not set(rows[train]) & set(rows[held_out])
        assert len(train) + len(held_out) == 250
        assert len(set(rows[held_out])) == (25 if cv == 4 else 30)
    for train, held_out in cut_folds(KFold(3), X, y, None, stratify=True, apart=True):
        assert set(rows[train]) == set(rows) - set(rows[held_out])


def test_near_copies_of_documents(backend):
    generator = np.random.default_rng(0)
    texts = [" ".join(f"w{x}" for x in generator.zipf(1.1, 40) % 5000) for _ in range(300)]
    X = TfidfVectorizer().fit_transform([*texts, *(f"rt {x} id{i}" for i, x in enumerate(texts))])
    beside = np.column_stack([np.eye(7)[np.arange(600) % 7], generator.random(600)])
    X = scipy.sparse.hstack([X, beside], "csr")
    assert first_copies(backend.put(X)).tolist() == [*range(300)] * 2
    assert first_copies(backend.put(X[:300])) is None


def test_which_rows_are_copies():
    generator = np.random.default_rng(0)
    table = np.hstack([np.eye(4)[generator.integers(4, size=3000)] for _ in range(4)])
    assert first_copies(table) is None  # equal by chance
    X = generator.normal(size=(3000, 30)) + 1.7e9 * (np.arange(30) == 4)
    assert first_copies(X) is None
    X[[7, 2999]] = X[1]
    for same in (X, np.asfortranarray(X), list(map(bytes, X))):
        assert np.flatnonzero(first_copies(same) == 1).tolist() == [1, 7, 2999]
    assert first_copies(scipy.sparse.csr_array(np.eye(99)[np.arange(990) % 99])) is None
    texts = [f"w{row % 50} v{row % 50}" for row in range(99)]
    for vectorizer in (TfidfVectorizer(), HashingVectorizer(n_features=2**30)):
        assert first_copies(vectorizer.fit_transform(texts)).tolist() == [*range(50), *range(49)]


@pytest.mark.parametrize("seed", range(5))
def test_without_copies_the_folds_are_scikit_learns(seed):
    y = np.random.default_rng(seed).choice(list("cabd"), 83, p=[0.4, 0.3, 0.15, 0.15])
    for stratify, splitter in ((True, StratifiedKFold(4)), (False, KFold(4))):
        found = cut_folds(4, np.eye(83), y, None, stratify=stratify)
        for own, expected in zip(found, splitter.split(y, y), strict=True):
            assert [x.tolist() for x in own] == [x.tolist() for x in expected]


def test_metadata_is_routed():
    X, y = blobs(90)
    groups, weights = np.arange(90) % 9, 1.0 + np.arange(90) % 4

    def thresholds(model, **params):
        options = {"cv": [(np.arange(90), np.arange(9))], "return_estimator": True}
        return cross_validate(model, X, y, params=params, **options)["estimator"][0].thresholds_

    search = make_pipeline(MaxAbsScaler(), gpulin.LinearSVCCV([0.1, 1], cv=GroupKFold(2)))
    for inner in (LinearSVC(), search):
        model = ThresholdClassifier(inner, cv=GroupKFold(3))
        expected = [model.fit(X, y, own, groups).thresholds_ for own in (None, weights)]
        with sklearn.config_context(enable_metadata_routing=True):
            assert thresholds(model, groups=groups) == expected[0]
            model.set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
            assert thresholds(model, groups=groups, sample_weight=weights) == expected[1]


@strict
@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("form", ["single", "ensemble", "pipeline", "frozen", "probabilities"])
def test_temperature_takes_any_numbers_for_classes(form, classes):
    """The reference is scikit-learn's own fit, on classes from 0, which it reads right."""
    X, y = blobs(150, classes=classes, spread=1.5)

    def calibrated(y):
        inner = GaussianNB() if form == "probabilities" else LinearSVC(tol=1e-10)
        inner = FrozenEstimator(inner.fit(X[::2], y[::2])) if form == "frozen" else inner
        model = CalibratedClassifierCV(
            inner, method="temperature", cv=3, ensemble=form == "ensemble"
        )
        return make_pipeline(MaxAbsScaler(), model) if form == "pipeline" else model

    expected = calibrated(y).fit(X, y).predict_proba(X)
    model = ThresholdClassifier(calibrated(y + 1), cv=2).fit(X, y + 1)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-4)


@pytest.mark.parametrize("class_weight", ["balanced", {True: 9}])
def test_class_weights_move_calibrated_answers(class_weight):
    X, y = blobs(1000, classes=10, spread=0.8)
    y, shares = y == 0, []
    for svm in (LinearSVC().fit(X, y), LinearSVC(class_weight=class_weight).fit(X, y)):
        held = held_out_scores(svm, Given(X, y, None, None), 3)
        shares.append(calibrate(svm, held, "sigmoid", 3).predict(X).mean())
    assert shares[0] < 0.1 < 0.2 < shares[1] == pytest.approx(svm.predict(X).mean(), abs=0.03)
