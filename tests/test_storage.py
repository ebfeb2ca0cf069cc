"""save, load and to_sklearn."""

import io
import json
import os
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline

import gpulin
from gpulin import text
from gpulin._estimators.selection.calibration import Member
from gpulin._state import public_class
from gpulin._storage import container
from tests.saved_models import CLASSES, FOLDER, NUMBERS, TEXTS, answers, unfitted, with_defaults
from tests.support import ROOT, assert_same_model, run_python

each_model = pytest.mark.parametrize("name", unfitted())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gpulin"


def round_trip(model, path):
    gpulin.save(model, path)
    return gpulin.load(path)


def assert_equal(first, second):
    assert type(first) is type(second)
    if isinstance(first, BaseEstimator):
        # scikit-learn's checks leave these behind, and nothing of gpulin's reads them.
        states = (x.__getstate__() for x in (first, second))
        assert_equal(
            *({k: v for k, v in x.items() if k not in ("_tfidf", "_stop_words_id")} for x in states)
        )
    elif hasattr(first, "calibrators"):
        assert_equal(Member.of(first), Member.of(second))
    elif isinstance(first, dict):
        assert first.keys() == second.keys()
        assert_equal([first[key] for key in first], [second[key] for key in first])
    elif isinstance(first, list | tuple):
        for pair in zip(first, second, strict=True):
            assert_equal(*pair)
    elif isinstance(first, np.ndarray | np.generic | float):
        np.testing.assert_array_equal(first, second, strict=True)
    elif isinstance(first, np.random.RandomState | np.random.Generator):
        assert first.random() == second.random()
    elif hasattr(first, "nnz"):
        assert_equal(first.toarray(), second.toarray())
    else:
        assert first == second or repr(first) == repr(second)


@each_model
def test_a_model_comes_back_whole(name, path):
    model, X, y = unfitted()[name]
    if name == "logistic_search":  # its development set would not be saved
        model.set_params(cv=2)
    assert_equal(round_trip(model, path), model)
    loaded = round_trip(model.fit(X, y), path)
    assert answers(loaded, X) == answers(model, X)
    assert_equal(loaded, model)


def test_every_public_class_has_a_fixture():
    saved = b"".join(path.read_bytes() for path in FOLDER.glob("v*/*.gpulin"))
    names = filter(public_class, [*gpulin.__all__, *gpulin.text.__all__])
    missing = [x for x in names if f'["{x}"'.encode() not in saved]
    assert not missing


@pytest.mark.parametrize(
    "file", sorted(FOLDER.glob("v*/*.gpulin")), ids=lambda x: f"{x.parent.name}-{x.stem}"
)
def test_files_of_every_release_still_open(file):
    _, X, y = (unfitted() | with_defaults())[file.stem]
    model, expected = gpulin.load(file), json.loads(file.with_suffix(".json").read_text())
    for key, found in answers(model, X).items():
        if np.asarray(found).dtype.kind == "f":
            np.testing.assert_allclose(found, expected[key], rtol=1e-5, atol=1e-5)
        else:
            assert found == expected[key]
    if hasattr(model, "partial_fit"):
        assert answers(model.partial_fit(X, y), X)["scores"] != expected["scores"]


leaves = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(st.characters(exclude_categories=[]))
    | st.binary()
    | st.frozensets(st.text())
    | arrays.arrays(
        arrays.floating_dtypes(endianness="=") | st.just("U3"), arrays.array_shapes(min_side=0)
    )
    | st.sampled_from([np.float32, np.dtype("int8"), np.int16(3), np.str_("a"), str.split, float])
    | st.lists(st.sampled_from(["", "\0", "\ud83d", "\ude00", "é😀"]), min_size=101, max_size=110)
    | st.lists(st.integers(-(2**65), 2**65) | st.integers(0, 300), min_size=101, max_size=102)
    | st.builds(np.random.default_rng, st.integers(0, 9))
)


@settings(max_examples=120, suppress_health_check=list(HealthCheck))
@given(
    st.recursive(
        leaves,
        lambda x: st.lists(x) | st.tuples(x, x) | st.dictionaries(st.integers() | st.text(), x),
        max_leaves=4,
    )
)
def test_any_plain_value_comes_back(path, value):
    assert_equal(round_trip(gpulin.LinearSVC(class_weight=value), path).class_weight, value)


@pytest.mark.parametrize(
    "model",
    [
        gpulin.Perceptron(average=True),
        gpulin.SGDClassifier(random_state=0, average=5),
        gpulin.BernoulliNB(),
    ],
)
def test_partial_fit_goes_on_from_a_file(backend, model, path):
    model.set_params(device=backend.device).fit(scipy.sparse.csr_array(NUMBERS), CLASSES)
    loaded = round_trip(model, path)
    assert_same_model(*(x.partial_fit(NUMBERS[::-1], CLASSES) for x in (model, loaded)))


def test_a_gpu_model_opens_without_cupy(cuda, path):
    model = make_pipeline(text.TfidfVectorizer(device="cuda"), gpulin.LinearSVC(device="cuda"))
    gpulin.save(model.fit(TEXTS, CLASSES), path)
    code = f"""
        import sys, gpulin
        sys.modules["cupy"] = None
        print(*gpulin.load({str(path)!r}).predict(["good fun", "bad plot"]))
    """
    assert run_python(code).split() == ["pos", "neg"]


def test_names_of_columns_and_a_compiled_vocabulary(compiled_text, path):
    frame = pd.DataFrame(NUMBERS, columns=list("abcd"))
    assert list(round_trip(gpulin.Ridge().fit(frame, frame["a"]), path).feature_names_in_) == list(
        "abcd"
    )
    vectorizer = text.CountVectorizer().fit(TEXTS)
    assert round_trip(vectorizer, path).vocabulary_ == vectorizer.vocabulary_


def test_code_is_refused_and_the_old_file_kept(path):
    gpulin.save(gpulin.Ridge(), path)
    before = path.read_bytes()
    for model, message in (
        (text.CountVectorizer(tokenizer=lambda x: x), "tokenizer of CountVectorizer"),
        (type("Mine", (gpulin.Ridge,), {})(), "Mine"),
        (path, "first argument"),
    ):
        with pytest.raises(ValueError, match=message):
            gpulin.save(model, path)
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, [path.name])


@pytest.mark.skipif(os.name != "posix", reason="needs signals and links")
def test_a_process_killed_while_saving_leaves_the_old_model(path):
    gpulin.save(old := gpulin.LinearSVC().fit(NUMBERS, CLASSES), path)
    code = f"""
import os, gpulin, numpy
numpy.lib.format.write_array = lambda *_, **__: os.kill(os.getpid(), 9)
gpulin.save(gpulin.Ridge().fit([[0], [1]], [0, 1]), {str(path)!r})
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, timeout=100).returncode == -9
    assert_equal(gpulin.load(path), old)

    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path)
    gpulin.save(gpulin.Ridge(), link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)


def test_any_cut_or_changed_byte_is_refused(path):
    gpulin.save(gpulin.Ridge().fit(NUMBERS, NUMBERS[:, 0]), path)
    whole = path.read_bytes()
    changed = (whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in range(len(whole)))
    for content in (*changed, *(whole[:i] for i in range(0, len(whole), 7)), pickle.dumps(1)):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a usable gpulin model"):
            gpulin.load(path)


def sealed(path, document, **members):
    """A file with a right checksum, and any contents."""
    with open(path, "w+b") as file:
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.comment = b"gpulin sha256 " + bytes(64)
            archive.writestr(
                "model.json", json.dumps({"format": "gpulin", "version": 1, **document})
            )
            for name, content in members.items():
                archive.writestr(f"{name[1:]}.npy", content)
        digest = container._digest(file)
        file.seek(-64, os.SEEK_END)
        file.write(digest)
    return path


def npy(array):
    np.save(out := io.BytesIO(), array)
    return out.getvalue()


def holding(name="LinearSVC", **state):
    return {"model": {"object": [name, {}, state]}}


@pytest.mark.parametrize(
    ("document", "array", "message"),
    [
        ({"version": 4}, b"", "format version 4.*Upgrade"),
        (holding("os.system"), b"", "does not know"),
        (holding(predict=1), b"", "unknown attribute"),
        (holding(coef_={"code": "x"}), b"", "unknown form"),
        (holding(coef_={"array": 0}), npy(np.array([print], object)), "holds objects"),
        (
            holding(coef_={"array": 0}),
            npy(np.ones(9)).replace(b"(9,), } ", b"(999,),}"),
            "less than",
        ),
        (holding(coef_={"array": 0}), npy(np.zeros(10**6)), "above the limit of 1,000,000"),
        (holding(coef_={"array": 0}, intercept_=0.0), npy(np.ones((3, 2))), "don't fit"),
        (holding("CountVectorizer", vocabulary_={"dict": [["a"], [7]]}), b"", "don't fit"),
        ({"model": 5}, b"", "no model"),
        ({"model": {"object": 5}}, b"", "malformed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_newer_oversized_or_foreign_file_is_refused(path, document, array, message):
    with pytest.raises(ValueError, match=message):
        gpulin.load(sealed(path, document, _0=array), max_bytes=10**6)


@each_model
def test_scikit_learns_object_predicts_the_same(name):
    model, X, y = unfitted()[name]
    model.fit(X, y)
    absent = {"crossed": "FeatureCrosser", "scripts": "all_scripts", "abstaining": "fallback"}
    if lacking := (absent | {"table": "TableVectorizer"}).get(name):
        with pytest.raises(ValueError, match=f"no equivalent of .*{lacking}"):
            gpulin.to_sklearn(model)
        return
    pickled = pickle.dumps(gpulin.to_sklearn(model))
    assert b"gpulin" not in pickled
    for method in ("predict", "predict_proba"):
        if hasattr(model, method):
            ours, theirs = (getattr(x, method)(X) for x in (model, pickle.loads(pickled)))
            assert theirs.tolist() == ours.tolist() or np.allclose(theirs, ours, atol=1e-6)
