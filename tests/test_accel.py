"""scikit-learn's classes under `gpulin.accel`, against the same calls without it."""

import copy
import pickle
import py_compile
import subprocess
import sys
import warnings
import zipapp

import numpy as np
import pytest
import scipy.sparse
import sklearn
from scipy.special import logsumexp
from sklearn import naive_bayes
from sklearn.base import clone, is_regressor
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import (
    ElasticNet,
    Lasso,
    LogisticRegression,
    Ridge,
    RidgeClassifier,
    SGDClassifier,
)
from sklearn.svm import LinearSVC, LinearSVR

import gpulin.accel
from gpulin.accel import _patches
from gpulin.accel.__main__ import main
from tests.accel_suite import __main__ as suite
from tests.support import ROOT, blobs, each_storage

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

IN_GPULIN = "ran in gpulin (cpu)\n"
TEXTS = ["Warm, warm and funny", "zany café plot", "", "the plot is far too long", "and so on"] * 3


@pytest.fixture
def accelerated(capsys):
    """Run a function under accel, for its result and the report."""

    def run(function, **settings):
        gpulin.accel.install(**{"device": "cpu", "verbose": True, "force": True, **settings})
        try:
            return function(), capsys.readouterr().err
        finally:
            gpulin.accel.uninstall()

    return run


def form(value):
    """All that a program could see of a fitted attribute, but for its numbers."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.flags.c_contiguous, value.flags.f_contiguous
    return [form(x) for x in value] if isinstance(value, list) else type(value)


def objective(model, X, y, weights):
    """scikit-learn's, from its manual."""
    coef, intercept = np.atleast_2d(model.coef_).astype(float), np.float64(model.intercept_)
    scores, weights, own = X @ coef.T + intercept, weights[:, None], model.get_params()
    # scikit-learn 1.10 marks the defaults of these two as deprecated.
    C, scaling = ({"deprecated": 1}.get(x, x) for x in map(own.get, ("C", "intercept_scaling")))
    if isinstance(model, LinearSVC | LinearSVR) or own.get("solver") == "liblinear":
        coef = np.append(coef, intercept / scaling)
    l1 = own.get("l1_ratio", isinstance(model, Lasso) or own.get("penalty") == "l1")
    penalty = l1 * np.abs(coef).sum() + (1 - l1) * np.sum(coef**2) / 2
    power = 2 if "squared" in own.get("loss", "") else 1
    if is_regressor(model):
        errors = np.abs(scores - y.reshape(len(y), -1))
        if isinstance(model, LinearSVR):
            losses = np.maximum(errors - model.epsilon, 0) ** power
            return penalty + model.C * np.sum(weights * losses)
        scale = weights.sum() if isinstance(model, ElasticNet) else 1
        return model.alpha * penalty + np.sum(weights * errors**2) / (2 * scale)
    truth = y[:, None] == model.classes_[-scores.shape[1] :]
    margins, is_binary = np.where(truth, scores, -scores), scores.shape[1] == 1
    factors = np.array([(model.class_weight or {}).get(label, 1) for label in y])[:, None]
    if isinstance(model, RidgeClassifier):
        return model.alpha * penalty + np.sum(weights * factors * (1 - margins) ** 2) / 2
    if own.get("multi_class") == "crammer_singer":
        if is_binary:  # its two rows are plus and minus half of this one
            return penalty / 2 + model.C * np.sum(weights * factors * np.maximum(1 - margins, 0))
        losses = ((scores + ~truth).max(axis=1) - scores[truth])[:, None]
    elif isinstance(model, LinearSVC):
        losses = np.maximum(1 - margins, 0) ** power
        factors = np.where(truth | is_binary, factors, 1)
    elif is_binary:
        losses = np.logaddexp(0, -margins)
    else:
        losses = (logsumexp(scores, axis=1) - scores[truth])[:, None]
    return penalty + C * np.sum(weights * factors * losses)


WEIGHTED = {"class_weight": {0: 4.0, 1: 0.5}}
# With the number of classes, or of targets, where 0 is a vector.
MODELS = [
    (LogisticRegression(**WEIGHTED), 2),
    (LogisticRegression(C=3, **WEIGHTED), 3),
    (LogisticRegression(solver="newton-cholesky", fit_intercept=False), 3),
    (LogisticRegression(solver="saga", l1_ratio=0.5), 3),
    (LogisticRegression(solver="sag"), 3),
    (LogisticRegression(solver="liblinear", intercept_scaling=3, **WEIGHTED), 2),
    (LogisticRegression(solver="liblinear", l1_ratio=1), 2),
    (LinearSVC(**WEIGHTED), 2),
    (LinearSVC(intercept_scaling=2, **WEIGHTED), 3),
    (LinearSVC(loss="hinge", fit_intercept=False), 3),
    (LinearSVC(penalty="l1", C=0.1), 3),
    (LinearSVC(multi_class="crammer_singer", C=0.1), 2),
    (LinearSVC(multi_class="crammer_singer", C=0.1), 3),
    (LinearSVR(epsilon=0.2), 0),
    (LinearSVR(loss="squared_epsilon_insensitive", fit_intercept=False), 0),
    (Ridge(), 0),
    (Ridge(), 1),
    (Ridge(3.0), 2),
    (Ridge(solver="cholesky", fit_intercept=False), 2),
    (Ridge(solver="lsqr"), 2),
    (Ridge(positive=True), 0),
    (RidgeClassifier(), 2),
    (RidgeClassifier(**WEIGHTED), 3),
    (Lasso(0.1), 0),
    (ElasticNet(0.1, positive=True), 2),
    (ElasticNet(0.1, fit_intercept=False), 0),
]


def problem(model, count, features=5):
    X, y = blobs(features=features, classes=max(count, 2))
    generator = np.random.default_rng(0)
    if is_regressor(model):
        y = 3 + X @ generator.normal(size=(features, count or 1)) + y[:, None]
        y = y if count else y[:, 0]
    return X, y, generator.uniform(0.5, 2, len(X))


@each_storage
@pytest.mark.parametrize(("dtype", "features"), [(np.float64, 5), (np.float32, 5), (np.int64, 70)])
@pytest.mark.parametrize(("model", "count"), MODELS, ids=str)
def test_a_fit_has_the_same_attributes_and_no_higher_objective(
    model, count, dtype, features, store, accelerated
):
    X, y, weights = problem(model, count, features)
    X = store(X.astype(dtype))

    def fit():
        np.random.seed(0)
        return clone(model).fit(X, y, sample_weight=weights), np.random.random()

    (theirs, their_next), ((ours, our_next), report) = fit(), accelerated(fit)
    assert report.endswith(IN_GPULIN)
    assert type(ours) is type(theirs) and our_next == their_next
    assert {name: form(x) for name, x in vars(ours).items()} == {
        name: form(x) for name, x in vars(theirs).items()
    }
    assert b"gpulin" not in pickle.dumps(ours)
    rounding = 1e-7 if dtype is np.float32 else 1e-13
    assert objective(ours, X, y, weights) <= objective(theirs, X, y, weights) * (1 + rounding)


@each_storage
@pytest.mark.parametrize("name", ["MultinomialNB", "BernoulliNB", "ComplementNB"])
def test_naive_bayes_counts_exactly(name, store, accelerated):
    X, y = blobs(classes=3)
    X = store((np.abs(X) * 2**30).astype(np.int64))  # more than float32 holds

    def fit():
        return getattr(naive_bayes, name)().fit(X, y).partial_fit(X[:9], y[:9], sample_weight=0.5)

    theirs, (ours, report) = vars(fit()), accelerated(fit)
    assert report.count(IN_GPULIN) == 2 and vars(ours).keys() == theirs.keys()
    for attribute, value in vars(ours).items():
        assert form(value) == form(theirs[attribute])
        np.testing.assert_array_equal(value, theirs[attribute])


@pytest.mark.parametrize(
    "vectorizer",
    [
        CountVectorizer(ngram_range=(1, 2), stop_words="english"),
        CountVectorizer(max_features=4, binary=True, dtype=np.int32),
        CountVectorizer(vocabulary=["plot", "warm", "never"]),
        TfidfVectorizer(sublinear_tf=True, min_df=4),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 3), max_features=30, dtype=np.float32),
        HashingVectorizer(n_features=8),
        HashingVectorizer(norm=None, binary=True, dtype=np.int64, analyzer="char"),
    ],
    ids=str,
)
def test_a_vectorizer_gives_the_same_matrices_and_vocabulary(
    vectorizer, accelerated, compiled_text
):
    def use():
        fitted = clone(vectorizer)
        return fitted, fitted.fit_transform(TEXTS), fitted.transform(["new plot", b"and on"])

    (theirs, *expected), ((ours, *matrices), report) = use(), accelerated(use)
    assert report.count(IN_GPULIN) == 2
    for X, other in zip(matrices, expected, strict=True):
        assert (type(X), X.dtype, X.indices.dtype) == (type(other), other.dtype, np.int32)
        np.testing.assert_allclose(X.toarray(), other.toarray(), rtol=1e-6)
    assert vars(ours).keys() == vars(theirs).keys() and b"gpulin" not in pickle.dumps(ours)
    # Its order too, and the types of its numbers.
    assert repr(vars(ours).get("vocabulary_")) == repr(vars(theirs).get("vocabulary_"))


X, Y = blobs(classes=3)
CSR = scipy.sparse.csr_array(X)


class Shouting(CountVectorizer):
    def build_tokenizer(self):
        return lambda text: text.upper().split()


@pytest.mark.parametrize(
    ("model", "data", "reason"),
    [
        (SGDClassifier(random_state=0), (X, Y), "order of its steps"),
        (LogisticRegression(max_iter=2), (X, Y), "max_iter=2"),
        (LogisticRegression(C=np.inf), (X, Y), "without a penalty"),
        (LogisticRegression(), (X, Y, Y > 0), "a class has no weight"),
        (LinearSVC(dual=False), (X, Y, np.linspace(-0.1, 9, len(Y))), "gpulin failed"),
        (Ridge(0.0), (X, Y), "without a penalty"),
        (naive_bayes.CategoricalNB(), (X > 0, Y), "no adapter"),
        (Shouting(), (TEXTS,), "no kernel"),
        (CountVectorizer(token_pattern="[a-m]+"), (TEXTS,), "no kernel"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
@pytest.mark.filterwarnings("ignore:Setting penalty=None")
def test_what_gpulin_would_answer_otherwise_stays_in_scikit_learn(model, data, reason, accelerated):
    ours, report = accelerated(lambda: clone(model).fit(*data))
    assert "ran in scikit-learn" in report and reason in report
    assert pickle.dumps(ours) == pickle.dumps(clone(model).fit(*data))


def test_a_method_assigned_to_scikit_learns_class_is_used(accelerated, monkeypatch):
    monkeypatch.setattr(CountVectorizer, "build_tokenizer", lambda _: str.split)
    assert "warm," in accelerated(lambda: TfidfVectorizer().fit(TEXTS))[0].vocabulary_


def test_a_generator_of_documents_loses_none(accelerated):
    counts, report = accelerated(lambda: CountVectorizer().fit_transform(iter(TEXTS)))
    assert "only once" in report and (counts != CountVectorizer().fit_transform(TEXTS)).nnz == 0


@pytest.mark.parametrize(
    "call",
    [
        lambda: LinearSVC(C=-1).fit(X, Y),
        lambda: LinearSVC(penalty="l1", loss="hinge").fit(X, Y),
        lambda: LinearSVC().fit(X, 0 * Y),
        lambda: LogisticRegression().fit(X * np.nan, Y),
        lambda: LogisticRegression(class_weight={7: 1}).fit(X, Y),
        lambda: Ridge([1, 2]).fit(X, Y),
        lambda: Ridge(solver="svd", fit_intercept=False).fit(CSR, Y),
        lambda: naive_bayes.MultinomialNB().fit(X, Y),
        lambda: CountVectorizer().fit(["a", "b"]),
        lambda: CountVectorizer(min_df=99).fit(TEXTS),
        lambda: CountVectorizer().fit([["a list", "of tokens"]]),
        lambda: TfidfVectorizer().fit(["some text", np.nan]),
        lambda: TfidfVectorizer().fit([b"caf\xe9"]),
        lambda: HashingVectorizer().transform("one string"),
        lambda: HashingVectorizer(analyzer="char").transform(["\ud800"]),
    ],
)
def test_errors_are_scikit_learns(call, accelerated):
    with pytest.raises((ValueError, TypeError, AttributeError)) as theirs:
        call()
    with pytest.raises(theirs.type) as ours:
        accelerated(call)
    assert str(ours.value) == str(theirs.value)


def test_a_fit_that_stops_short_is_done_again_by_scikit_learn(accelerated, monkeypatch):
    monkeypatch.setattr("gpulin._solvers.direct.solver._MAX_STEPS", 1)
    monkeypatch.setattr("gpulin._solvers.newton.solver._DEFAULT_MAX_ITER", 1)
    with warnings.catch_warnings(action="error"):
        ours, report = accelerated(lambda: LogisticRegression().fit(X, Y))
    assert "stopped short" in report
    np.testing.assert_array_equal(ours.coef_, LogisticRegression().fit(X, Y).coef_)


def test_equal_calls_give_equal_results(accelerated):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(4000, 200))
    labels, rows = rows.sum(axis=1) > 0, rows * np.geomspace(0.1, 10_000, 200)
    fits, report = accelerated(
        lambda: [LogisticRegression().fit(rows, labels).coef_ for _ in range(15)], force=False
    )
    assert report.count(IN_GPULIN) == 15
    assert all(np.array_equal(coef, fits[0]) for coef in fits)
    assert "too small" in accelerated(lambda: LinearSVC().fit(CSR, Y), force=False)[1]


def test_scikit_learns_defaults_hold_where_gpulins_differ(accelerated):
    documents = ["अच्छी किताब 很好", "cafe\u0301 कलम"]
    ours, report = accelerated(lambda: CountVectorizer().fit(documents))
    assert (ours.vocabulary_, report.count(IN_GPULIN)) == (
        CountVectorizer().fit(documents).vocabulary_,
        1,
    )
    years = np.random.default_rng(0).integers(1990, 2021, (200, 1)).astype(float)
    late = years[:, 0] > 2005
    ours, report = accelerated(lambda: LinearSVC(tol=1e-3).fit(years, late))
    assert report.endswith(IN_GPULIN)
    exact = LinearSVC(dual=False, tol=1e-14, max_iter=10**5).fit(years, late)
    np.testing.assert_allclose(ours.intercept_, exact.intercept_, rtol=0.02)


def test_a_large_fit_goes_to_the_gpu(eager_auto, accelerated):
    ours, report = accelerated(lambda: LogisticRegression().fit(X, Y > 0), device="auto")
    assert "ran in gpulin (cuda:0)" in report and type(ours.coef_) is np.ndarray
    exact = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, Y > 0)
    np.testing.assert_allclose(ours.coef_, exact.coef_, atol=1e-4)


def test_uninstall_leaves_nothing_behind(accelerated):
    owners = [*_patches.METHODS, Lasso, SGDClassifier, naive_bayes, naive_bayes._BaseDiscreteNB]
    owners += [sklearn.svm._liblinear, sklearn.linear_model._logistic, sklearn.linear_model._ridge]
    before = [copy.copy(dict(vars(owner))) for owner in owners]
    accelerated(lambda: gpulin.accel.install(verbose=False))
    gpulin.accel.uninstall()
    assert [dict(vars(owner)) for owner in owners] == before


def test_an_untested_version_gets_one_warning(accelerated, monkeypatch):
    monkeypatch.setattr(sklearn, "__version__", "1.80.0")
    _patches._warn_if_untested.cache_clear()
    with pytest.warns(UserWarning, match="this is 1.80.0") as caught:
        for _ in range(2):
            accelerated(lambda: LinearSVC().fit(X, Y))
    assert len(caught) == 1


@pytest.fixture
def launch(monkeypatch):
    """Run the command in this process, and undo all that it changes."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["accel", *arguments])
        monkeypatch.setattr(sys, "path", list(sys.path))
        monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
        main()

    yield run
    gpulin.accel.uninstall()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a script"),
        (["absent.py"], "no file 'absent.py'"),
        (["-m", "absent.module"], "no module named"),
        (["-m", "json.absent"], "no module named 'json.absent'"),
        (["-m", "xml"], "no module named 'xml.__main__'"),
        ([str(ROOT / "docs")], "has no __main__.py"),
        (["--device", "gpu", __file__], "device must be"),
    ],
)
def test_a_bad_command_names_its_fault(arguments, message, launch, capsys):
    with pytest.raises(SystemExit, match="2"):
        launch(*arguments)
    assert message in capsys.readouterr().err


def test_a_module_runs_with_its_own_arguments(tmp_path, monkeypatch, capsys, launch):
    (tmp_path / "trainer.py").write_text(
        "import sys, sklearn.svm\n"
        "sklearn.svm.LinearSVC().fit([[0], [1]], [0, 1])\n"
        "print(__name__, sys.argv[1:])\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    launch("-v", "--force", "-m", "trainer", "-v", "--", "-m")
    assert capsys.readouterr() == (
        "__main__ ['-v', '--', '-m']\n",
        f"gpulin.accel: LinearSVC.fit {IN_GPULIN}",
    )


PROGRAM = """
import atexit, os, pickle, sys

class Own: ...
path = os.path.abspath(__file__)

def at_the_end():
    print(len(pickle.dumps(Own())), sys.argv, sys.path[0], path)
    print(__name__, repr(__package__), __spec__ and __spec__.name, type(__builtins__))

if sys.argv[1] == "alone":
    atexit.register(at_the_end)
"""


@pytest.mark.parametrize("how", ["app/__main__.py", "app/main.pyc", "app", "app.pyz", "-m app"])
def test_a_program_is_as_under_python_even_after_its_last_line(
    how, launch, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "app").mkdir()
    (tmp_path / "app/__main__.py").write_text(PROGRAM)
    py_compile.compile("app/__main__.py", "app/main.pyc")
    zipapp.create_archive("app", "app.pyz")
    alone = subprocess.check_output([sys.executable, *how.split(), "alone"], text=True, timeout=60)
    launch(*how.split(), "here")
    sys.modules["__main__"].at_the_end()
    sys.modules.pop("app", None)
    assert capsys.readouterr().out == alone.replace("'alone'", "'here'")


SCRIPT = """
import multiprocessing, sys
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC
from neighbour import X, y

def fit():
    Ridge().fit(X, y)

if __name__ == "__main__":
    child = multiprocessing.get_context("spawn").Process(target=fit, name="child")
    child.start()
    print(GridSearchCV(LinearSVC(), {"C": [1, 2]}, cv=2, n_jobs=2).fit(X, y).best_score_)
    child.join()
    sys.exit(int(sys.argv[1]))
"""


def test_a_script_and_its_workers_are_accelerated(tmp_path):
    (tmp_path / "neighbour.py").write_text("X, y = [[-1], [1]] * 4, [0, 1] * 4")
    (script := tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "gpulin.accel", "-v", "--force", script, "3"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout) == (3, "1.0\n"), done.stderr
    assert done.stderr.count(IN_GPULIN) == 6 and done.stderr.count("[LokyProcess") == 4
    assert "[child]: Ridge.fit" in done.stderr


def test_a_notebook_loads_it_as_an_extension(monkeypatch, tmp_path):
    extensions = pytest.importorskip("IPython.core.extensions")
    from IPython.core.builtin_trap import BuiltinTrap
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell.__new__(InteractiveShell)  # a whole one would take over `__main__`
    shell.builtin_trap = BuiltinTrap(shell=shell)
    manager, original = extensions.ExtensionManager(shell=shell), LinearSVC.fit
    manager.load_extension("gpulin.accel")
    loaded = LinearSVC.fit
    manager.unload_extension("gpulin.accel")
    assert loaded is not original and LinearSVC.fit is original


def test_a_quick_part_of_scikit_learns_own_tests():
    modules = ["svm.tests.test_sparse", "svm.tests.test_bounds", "tests.test_naive_bayes"]
    modules += ["feature_extraction.tests.test_text"]
    found = suite.run_tests(modules, [], accel=True)
    assert not suite.unexplained(name for name, x in found["tests"].items() if x == "failed")
    assert list(found["tests"].values()).count("passed") > 200
    assert suite.share_in_gpulin(found["fits"]) >= suite.MIN_IN_GPULIN
