"""`to_torch` gives a layer with the model's scores."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, Normalizer, StandardScaler

import gpulin
from tests.support import blobs

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "model",
    [
        gpulin.LogisticRegression(),
        gpulin.LinearSVC(prune=0.05),
        gpulin.Ridge(),
        gpulin.ThresholdClassifier(gpulin.LinearSVC(), cv=2),
        make_pipeline(MaxAbsScaler(), StandardScaler(), gpulin.LinearSVC()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_layer_gives_the_same_scores(model, dtype, classes):
    X, y = blobs(classes=classes)
    X, state = (3 * X + 2).astype(dtype), torch.get_rng_state()
    model = clone(model).fit(X, y)
    layer = gpulin.to_torch(model)
    assert type(layer) is torch.nn.Linear
    assert torch.equal(state, torch.get_rng_state())
    expected = getattr(model, "decision_function", model.predict)(X).reshape(len(X), -1)
    np.testing.assert_allclose(layer(torch.tensor(X)).detach(), expected, atol=1e-5)


def test_what_is_not_linear_is_refused():
    with pytest.raises(ValueError, match="Normalizer"):
        gpulin.to_torch(make_pipeline(Normalizer(), gpulin.LinearSVC()).fit(*blobs()))
    with pytest.raises(ValueError, match="Binarizer"):
        gpulin.to_torch(gpulin.BernoulliNB().fit(*blobs()))
    with pytest.raises(ValueError, match="not fitted"):
        gpulin.to_torch(gpulin.LinearSVC())
