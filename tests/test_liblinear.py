"""LIBLINEAR's model files, against its own training and prediction."""

import gzip
import json
import os
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline

import gpulin
from gpulin import load_liblinear, save_liblinear
from gpulin._cli.main import main
from tests.support import assert_same_model, blobs

# LIBLINEAR lists labels as it meets them, except that +1 goes before -1.
LABELS = {"-1 +1": [-1, 1], "rising": [0, 5], "falling": [5, 0], "four": [7, -2, 30, 4]}
FILE = """solver_type L2R_LR
nr_class 3
label 3 1 2
nr_feature 2
bias 2
w
1 -2 0.5\x20
0.25 3 -1e-3\x20
-1 0.125 1.75\x20
"""


@pytest.fixture
def liblinear():
    return pytest.importorskip("liblinear.liblinearutil")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.txt"


def rows(labels):
    """The labels come up in their given order. The last row is empty, so its scores may tie."""
    X, codes = blobs(80, classes=len(labels))
    X[-1], codes[: len(labels)] = 0, range(len(labels))
    return scipy.sparse.csr_matrix(X), np.array(labels)[codes]


def assert_same_answers(liblinear, path, model, X):
    # At Crammer-Singer's optimum a training row's classes may tie, and rounding then picks one.
    X = X.copy()
    X.data *= np.random.default_rng(0).uniform(0.5, 1, X.nnz)
    theirs = liblinear.load_model(str(path))
    predicted, _, scores = liblinear.predict([], X, theirs, "-q")
    if theirs.is_regression_model():
        np.testing.assert_allclose(model.predict(X), predicted, atol=1e-12)
        return theirs
    for rows in (X, X.astype(np.float32), X.toarray()):
        assert model.predict(rows).tolist() == predicted
    order, ours = np.argsort(theirs.get_labels()), model.decision_function(X)
    if len(order) == 2:
        scale = (1 if order[1] == 0 else -1) * (2 if theirs.param.solver_type == 4 else 1)
        np.testing.assert_allclose(ours, scale * np.ravel(scores), atol=1e-12)
    else:
        np.testing.assert_allclose(ours, np.array(scores)[:, order], atol=1e-12)
    if theirs.is_probability_model():
        expected = np.array(liblinear.predict([], X, theirs, "-q -b 1")[2])[:, order]
        np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-12)
    return theirs


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
@pytest.mark.parametrize("solver", [*range(8), 11, 12, 13])
def test_its_models_predict_the_same_here_and_on_their_return(liblinear, path, solver, labels):
    X, y = rows(labels)
    for bias in (-1, 0, 1, 2.5):
        liblinear.save_model(str(path), liblinear.train(y, X, f"-q -s {solver} -B {bias}"))
        model = load_liblinear(path)
        assert hasattr(model, "predict_proba") == (solver in (0, 6, 7))
        assert_same_answers(liblinear, path, model, X)
        save_liblinear(model, path)
        returned = assert_same_answers(liblinear, path, model, X).param.solver_type
        assert returned == {1: 2, 7: 0, 12: 11}.get(solver, solver)


@pytest.mark.parametrize("solver", [*range(8), 11, 12, 13])
def test_a_loaded_model_has_the_arguments_of_the_same_problem(liblinear, path, solver):
    X, y = rows(LABELS["four"])
    # LIBLINEAR's order of rows takes no seed, and in some it stops short of the optimum.
    models = []
    for _ in range(41):
        trained = liblinear.train(y, X, f"-q -s {solver} -B 2.5 -c 0.1 -p 0 -e 1e-7")
        liblinear.save_model(str(path), trained)
        models.append(load_liblinear(path))
    usual = np.median([model.coef_ for model in models], axis=0)
    model = min(models, key=lambda model: abs(model.coef_ - usual).max())
    assert_same_model(model, clone(model).set_params(C=0.1, tol=1e-9).fit(X, y), atol=1e-3)


@pytest.mark.parametrize("labels", [[False, True], [1.0, -1.0], LABELS["four"]], ids=str)
@pytest.mark.parametrize(
    ("model", "solver"),
    [
        (gpulin.LinearSVC(loss="hinge", fit_intercept=False), 3),
        (gpulin.LinearSVC(multi_class="crammer_singer"), 4),
        (gpulin.LinearSVC("l1", C=0.02, fit_intercept=False), 5),
        (gpulin.LogisticRegression(multi_class="ovr"), 0),
        (gpulin.LogisticRegression(penalty="l1", solver="liblinear"), 6),
        (gpulin.SGDClassifier("log_loss", random_state=0), 0),
        (gpulin.RidgeClassifier(), 2),
        (gpulin.Lasso(0.1), 11),
        (gpulin.LinearSVR(), 13),
    ],
    ids=str,
)
def test_it_predicts_the_same_from_our_models(liblinear, path, monkeypatch, model, solver, labels):
    monkeypatch.setattr("gpulin._storage.liblinear._CELLS_AT_ONCE", 4)
    X, y = rows(labels)
    save_liblinear(model := clone(model).fit(X, y), path)
    assert assert_same_answers(liblinear, path, model, X).param.solver_type == solver
    written = path.read_bytes()
    assert np.array_equal(load_liblinear(path).coef_, model.coef_)
    save_liblinear(model.sparsify(), path)
    assert path.read_bytes() == written


@pytest.mark.parametrize(
    "model",
    [gpulin.LogisticRegression(), gpulin.MultinomialNB(), gpulin.BernoulliNB(binarize=None)],
)
def test_probabilities_are_right_or_absent(liblinear, path, model):
    X, y = rows(LABELS["four"])
    X = (X > 0).astype(float)
    save_liblinear(model.fit(X, y > 4), path)
    assert assert_same_answers(liblinear, path, model, X).is_probability_model()
    with pytest.warns(UserWarning, match="cannot compute this .* probabilities"):
        save_liblinear(model.fit(X, y), path)
    assert not assert_same_answers(liblinear, path, model, X).is_probability_model()


def test_a_one_class_model_is_refused_by_name(liblinear, path):
    X, y = rows([1, 2])
    liblinear.save_model(str(path), liblinear.train(y, X, "-q -s 21"))
    with pytest.raises(ValueError, match="no one-class SVM"):
        load_liblinear(path)


def test_what_the_format_cannot_hold_is_refused_and_the_old_file_kept(path):
    path.write_text(FILE)
    X, y = blobs()
    svm, broken = gpulin.LinearSVC, gpulin.Ridge().fit(X, y)
    broken.coef_[-1] = np.inf
    for model, message in (
        (make_pipeline(svm()).fit(X, y), r"transformers.*model\[-1\]"),
        (gpulin.ThresholdClassifier(svm()), "a ThresholdClassifier"),
        (str(path), "a str"),
        (svm(), "not fitted"),
        (svm().fit(X, y.astype(str)), "integers, not '0'.*LabelEncoder"),
        (svm().fit(X, y * 2**31), "integers, not 2147483648"),
        (svm().fit(X, np.c_[y, 1 - y]), "several labels"),
        (gpulin.Ridge().fit(X, X), "several labels or targets"),
        (gpulin.BernoulliNB().fit(X, y), "binarize=None"),
        (broken, "infinite"),
    ):
        with pytest.raises(ValueError, match=message):
            save_liblinear(model, path)
    assert (path.read_text(), os.listdir(path.parent)) == (FILE, [path.name])


@pytest.mark.parametrize(
    "content",
    [
        FILE.encode(),
        FILE.replace("\n", "\r\n").encode("utf-8-sig"),
        FILE.replace(" \n", "\n").rstrip().encode("utf-16"),
        FILE.replace("\n", "\n\n").replace(" ", "\t").encode(),
        gzip.compress(FILE.encode(), mtime=0),
    ],
    ids=["plain", "Windows", "trimmed", "spaced", "gzip"],
)
def test_a_file_reads_the_same_however_it_was_saved(path, content):
    path.write_bytes(content)
    model = load_liblinear(path)
    assert model.classes_.tolist() == [1, 2, 3]
    assert model.coef_.tolist() == [[-2, 3], [0.5, -1e-3], [1, 0.25]]
    assert model.intercept_.tolist() == [0.25, 3.5, -2]
    with pytest.raises(ValueError, match="load_liblinear"):
        gpulin.load(path)
    gpulin.save(model, path)
    assert_same_model(gpulin.load(path), model)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("solver_type L2R_LR", "svm_type c_svc", "LIBSVM"),
        ("solver_type L2R_LR", "1 1:0.5", "line 1: a LIBLINEAR model has one of solver_type"),
        ("L2R_LR", "L3R_LR", "line 1: solver_type must be one of"),
        ("nr_class 3", "nr_class 1", "line 2: nr_class must be 2 or more"),
        ("3 1 2", "3 1", "line 3: label must be 3 distinct integers"),
        ("3 1 2", "3 1 1", "3 distinct integers"),
        ("3 1 2", "3 1 2.5", "3 distinct integers"),
        ("bias 2\n", "", "no bias line"),
        ("bias 2\n", "bias 2\nbias 1\n", "line 6: .* not 'bias 1'"),
        ("bias 2", "bias nan", "finite"),
        ("bias 2", "bias -1", "line 9: .* 2 lines of weights, but there are more"),
        ("0.25 3", "0,25 3", "line 8: .* 3 finite numbers"),
        ("0.25 3", "nan 3", "line 8: .* 3 finite numbers"),
        ("0.25 3", "3", "line 8: .* 3 finite numbers"),
        ("feature 2", "feature -2", "1 or more"),
        ("feature 2", "feature 100000000", "100,000,001 lines .* there are 3. .* cut short"),
        ("feature 2", "feature 2000000000", "above the limit.*max_bytes"),
    ],
)
def test_a_malformed_file_is_refused_in_little_memory(path, old, new, message):
    path.write_text(FILE.replace(old, new))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"model.txt.*{message}"):
            load_liblinear(path)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_any_cut_is_refused(path):
    for length in range(len(FILE) - 1):
        path.write_text(FILE[:length])
        with pytest.raises(ValueError, match=r"model\.txt"):
            load_liblinear(path)


def test_the_commands_open_such_a_file(liblinear, path, capsys):
    X, y = rows(LABELS["four"])
    dump_svmlight_file(X, y, data := f"{path}.data", zero_based=False)
    liblinear.save_model(str(path), theirs := liblinear.train(y, X, "-q -B 1"))
    predicted, (accuracy, *_), _ = liblinear.predict(y, X, theirs, "-q")

    def run(*arguments):
        assert main([arguments[0], str(path), *arguments[1:]]) == 0
        printed = capsys.readouterr()
        assert not printed.err
        return printed.out

    assert list(map(float, run("predict", data).split())) == predicted
    assert json.loads(run("evaluate", data, "--json"))["accuracy"] == pytest.approx(accuracy / 100)
    assert "Classes (4): -2, 4, 7, 30" in run("inspect")
