"""Every kind of input gives the model that its plain float array gives."""

import functools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import gpulin
from tests.support import assert_same_model, blobs, each_estimator, host

X, y = blobs(classes=3)
X = np.round(2 * X)  # exact in every type
FORMATS = ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"]
KINDS = {
    **{name: lambda name=name: scipy.sparse.coo_array(X).asformat(name) for name in FORMATS},
    "csr_matrix": lambda: scipy.sparse.csr_matrix(X),
    "integer csr": lambda: scipy.sparse.csr_array(X.astype(np.int64)),
    "list": X.tolist,
    "objects": lambda: X.astype(object),
    "frame": lambda: pd.DataFrame(X),
    "nullable frame": lambda: pd.DataFrame(X).astype("Int32"),
    "sparse frame": lambda: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "float16": lambda: X.astype(np.float16),
    "int8": lambda: X.astype(np.int8),
    "big-endian": lambda: X.astype(">f8"),
    "fortran": lambda: np.asfortranarray(X),
    "strided": lambda: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda: X[::-1].copy()[::-1],
}


def assert_learns_the_same(given, device):
    # Rosenblatt's rule adds up whole numbers, and so is exact in every type.
    exact = functools.partial(gpulin.Perceptron, batch_size=1, max_iter=3, tol=None)
    for make, atol in ((exact, 0), (gpulin.Perceptron, 1e-4), (gpulin.LogisticRegression, 0.05)):
        expected = make(device="cpu").fit(X, y)
        model = make(device=device).fit(given, y)
        assert_same_model(model, expected, atol=atol)
        scores = X @ model.coef_.T + model.intercept_
        np.testing.assert_allclose(host(model.decision_function(given)), scores, atol=1e-4)
    return model


@pytest.mark.parametrize("kind", KINDS)
def test_host_input(backend, kind):
    assert_learns_the_same(KINDS[kind](), backend.device)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int16])
def test_read_only_memory_maps(backend, tmp_path, dtype):
    np.save(tmp_path / "X.npy", X.astype(dtype))
    model = assert_learns_the_same(np.load(tmp_path / "X.npy", mmap_mode="r"), backend.device)
    assert model.coef_.dtype == np.float32


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "float16", "int8", "fortran", "strided"])
@pytest.mark.parametrize("device", ["auto", "cpu"])
def test_device_input(cuda, kind, device):
    if kind in FORMATS:
        given = cuda.put(scipy.sparse.csr_array(X)).asformat(kind)
    elif kind == "strided":
        given = cuda.put(np.repeat(X, 2, axis=1))[:, ::2]
    else:
        given = cuda.put(KINDS[kind]())
    model = assert_learns_the_same(given, device)
    assert model.device_ == ("cpu" if device == "cpu" else "cuda:0")
    for method in (model.predict, model.decision_function, model.predict_proba):
        assert type(method(given)).__module__ == "cupy"


@pytest.mark.parametrize("kind", ["float64", "float16", "bfloat16", "sparse", "with gradient"])
def test_tensors_go_in_and_come_out(backend, kind):
    torch = pytest.importorskip("torch")
    given = torch.tensor(X, requires_grad=kind == "with gradient")
    if backend.device == "cuda" and torch.cuda.is_available():
        given = given.cuda()
    given = given.to_sparse() if kind == "sparse" else given.to(getattr(torch, kind, given.dtype))
    model = gpulin.Perceptron(device=backend.device).fit(
        given, torch.tensor(y), sample_weight=torch.ones(60)
    )
    expected = gpulin.Perceptron().fit(X, y)
    assert_same_model(model, expected, atol=1e-4)
    predicted = model.predict(given)
    assert predicted.device == given.device
    assert predicted.tolist() == expected.predict(X).tolist()


def test_boolean_features(backend):
    for given in (X > 0, scipy.sparse.csr_array(X > 0)):
        model = gpulin.Perceptron(device=backend.device).fit(given, y)
        assert_same_model(model, gpulin.Perceptron().fit(1.0 * (X > 0), y), atol=1e-4)


@pytest.mark.parametrize("dtype", ["category", "string", object])
def test_pandas_labels(dtype):
    labels = pd.Series(np.array(["a", "b", "c"])[y], dtype=dtype)
    model = gpulin.Perceptron().fit(X, labels)
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert model.score(X, labels) == gpulin.Perceptron().fit(X, y).score(X, y)


def test_column_names_are_kept_and_checked():
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = gpulin.LinearSVC().fit(frame, y)
    assert model.feature_names_in_.tolist() == list("abcde")
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("edcba")])
    assert not hasattr(model.fit(X, y), "feature_names_in_")


@each_estimator
def test_a_matrix_without_entries_learns_the_commoner_class(backend, make):
    empty, labels = scipy.sparse.csr_array((8, 3)), [0, 1, 1, 1, 1, 1, 1, 1]
    model = make(device=backend.device).fit(empty, labels)
    assert not model.coef_.any()
    assert model.predict(empty).tolist() == [1] * 8 or isinstance(model, gpulin.Perceptron)


def test_a_score_of_zero_predicts_the_first_class(backend):
    model = gpulin.LinearSVC(fit_intercept=False).fit(X, np.where(y, 9, 4))
    assert host(model.predict(backend.put(np.zeros((1, 5))))).tolist() == [4]


@pytest.mark.parametrize("rows", [1, 30, 20_000])
@pytest.mark.parametrize("classes", [2, 5])
def test_scores_of_any_batch_size(backend, rows, classes):
    model = gpulin.LinearSVC().fit(*blobs(features=20, classes=classes))
    dense = np.resize(blobs(50, 20)[0] * (np.arange(50) % 3 < 2)[:, None], (rows, 20))
    expected = np.squeeze(dense @ model.coef_.T + model.intercept_)
    model.set_params(device=backend.device)
    for given in (dense, scipy.sparse.csr_array(dense)):
        np.testing.assert_allclose(np.squeeze(model.decision_function(given)), expected, atol=1e-12)


def test_a_model_set_by_hand_scores_large_integers_exactly(backend):
    model = gpulin.LinearSVC()
    model.coef_, model.intercept_ = np.ones((1, 1)), np.array([-(2**30) - 0.5])
    model.classes_ = np.array([b"early", b"late"])
    times = backend.put(2**30 + np.array([[0], [1]]))
    assert model.score(times, [b"early", b"late"]) == 1
