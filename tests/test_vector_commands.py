"""Embeddings go from their files to a model, and back, as they are."""

import json

import numpy as np
import pytest

import gpulin
from tests.support import blobs
from tests.test_command_line import cli  # noqa: F401
from tests.test_workflow import write_table

# ruff: noqa: F811


@pytest.fixture
def vectors(cli):
    X, y = blobs(120, features=8, classes=3)
    X = (X * np.geomspace(0.1, 10, 8)).astype(np.float16)
    np.save("x.npy", X)
    np.save("y.npy", y)
    np.savez("a.npz", X=X, y=y)
    write_table("a.csv", vector=[str(row) for row in X.tolist()], label=y)
    return X, y


@pytest.mark.parametrize("data", ["x.npy --labels y.npy", "a.npz", "a.csv"])
def test_the_command_fits_what_python_does(cli, vectors, data):
    X, y = vectors
    expected = gpulin.LogisticRegression().fit(X, y)
    test = data.replace("--labels", "--test-labels")
    printed = cli(f"train {data} -o m --model logistic --test {test}").out
    assert f"accuracy {expected.score(X, y):.4f}" in printed
    np.testing.assert_allclose(gpulin.load("m").coef_, expected.coef_, atol=1e-3)
    gpulin.save(expected, "own")
    answers = cli(f"predict own {data.split()[0]}").out.split()
    assert answers == expected.predict(X).astype(str).tolist()
    report = json.loads(cli(f"evaluate own {data} --json --mistakes wrong.csv").out)
    assert report["accuracy"] == expected.score(X, y)


@pytest.mark.parametrize(
    "flags", ["--stream", "--from m", "--cv 2 --calibrate --suspects s.csv", "--model ridge"]
)
def test_vectors_take_every_way_of_training(cli, vectors, flags):
    cli("train a.npz -o m")
    cli(f"train x.npy --labels y.npy -o n {flags}")
    assert (
        gpulin.evaluate("n", "a.npz")["accuracy"] > gpulin.evaluate("m", "a.npz")["accuracy"] - 0.1
    )
    assert "read as vectors" in cli("train a.npz -o m --ngrams 2", status=1).err
