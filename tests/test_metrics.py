"""The metrics against scikit-learn's, on both devices."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics as reference
from sklearn.exceptions import UndefinedMetricWarning

from gpulin import metrics
from tests.support import Backend, host

RATES = ("precision_score", "recall_score", "f1_score")
AVERAGES = ("micro", "macro", "weighted", None)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("cuda") if request.param == "cuda" else Backend("cpu")


def cases(generator, names):
    """Name, true values, answers and options. Scores have ties, and a class may go unpredicted."""
    rows = 25
    classes, binary = (names[generator.permutation(rows) % k] for k in (4, 2))
    guesses, flips = (
        names[generator.integers(3, size=rows)],
        names[generator.integers(2, size=rows)],
    )
    labels, tags = generator.random((2, rows, 3)) < 0.4
    scores = generator.integers(-3, 4, (rows, 4)) / 2
    chances, positive = softmax(scores, axis=1), {"pos_label": names[1]}
    for truth, answers in ((classes, guesses), (labels * 1, tags * 1)):
        yield "accuracy_score", truth, answers, {"normalize": bool(generator.integers(2))}
        for average in AVERAGES + ("samples",) * (truth.ndim == 2):
            options = {"average": average, "zero_division": generator.choice([0, 1, np.nan])}
            yield generator.choice(RATES), truth, answers, options
    for name in RATES:
        yield name, binary, flips, positive
        yield name, classes, guesses, {"labels": names[[3, 1]], "average": "micro"}
    yield "balanced_accuracy_score", classes, guesses, {}
    yield "confusion_matrix", classes, guesses, {}
    options = {"labels": names[[2, 0]], "normalize": str(generator.choice(["true", "pred", "all"]))}
    yield "confusion_matrix", classes, guesses, options
    yield "top_k_accuracy_score", classes, scores, {"k": int(generator.integers(1, 4))}
    yield "top_k_accuracy_score", binary, scores[:, 0], {"k": 1}
    yield "precision_recall_curve", binary, scores[:, 0], positive
    yield "average_precision_score", binary, scores[:, 0], positive
    yield "roc_auc_score", binary, scores[:, 0], {}
    for name in ("average_precision_score", "roc_auc_score"):
        average = {"average": AVERAGES[generator.integers(4)]}
        yield name, labels * 1, scores[:, :3], average
        yield name, classes, chances, average | ({"multi_class": "ovr"} if "roc" in name else {})
    for truth, columns in ((binary, 0), (classes, slice(None))):
        yield "hinge_loss", truth, scores[:, columns], {}
        yield "log_loss", truth, chances[:, columns], {}
        yield "mean_squared_error", chances[:, columns], scores[:, columns], {}
    yield "mean_squared_error", chances, scores, {"multioutput": "raw_values"}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize("names", [[0, 1, 2, 3], [-7, 1, 40, 41], ["a", "bb", "c", "d"]])
@settings(max_examples=6)
@given(seed=st.integers(0, 10**6), weighted=st.booleans())
def test_every_metric_equals_scikit_learns(device, names, seed, weighted):
    generator = np.random.default_rng(seed)
    weights = generator.integers(0, 8, 25) / 2 if weighted else None

    def put(array):
        return array if array is None or array.dtype.kind == "U" else device.put(array)

    for name, truth, answers, options in cases(generator, np.array(names)):
        expected = getattr(reference, name)(truth, answers, sample_weight=weights, **options)
        found = getattr(metrics, name)(
            put(truth), put(answers), sample_weight=put(weights), **options
        )
        pairs = zip(found, expected, strict=True) if name.endswith("curve") else [(found, expected)]
        for ours, theirs in pairs:
            np.testing.assert_allclose(host(ours), theirs, atol=1e-12, err_msg=f"{name} {options}")


def test_device_arrays_stay_on_the_device(counters, cuda):
    generator = np.random.default_rng(0)
    truth, scores = (
        cuda.put(x) for x in (generator.integers(2, size=4000), generator.random(4000))
    )
    with counters() as counts:
        curve = metrics.precision_recall_curve(truth, scores)
        table = metrics.confusion_matrix(truth, scores > 0.5)
        metrics.f1_score(truth, scores > 0.5), metrics.roc_auc_score(truth, scores)
        metrics.log_loss(truth, scores), metrics.mean_squared_error(truth, scores)
    assert counts.d2h_bytes < 2000
    assert {type(x) for x in (*curve, table)} == {type(scores)}


def test_sums_are_in_float64(device):
    errors = device.put(np.array([4096, *[1] * 999], np.float32))
    assert metrics.mean_squared_error(errors, 0 * errors) == (2**24 + 999) / 1000


def test_other_containers():
    truth, guess = ["x", "y", "y"], pd.Series(["x", "x", "y"], dtype="category")
    assert metrics.recall_score(truth, guess, pos_label="y") == 0.5
    assert metrics.accuracy_score(pd.Series([1, 0], dtype=object), [True, True]) == 0.5
    assert metrics.f1_score(scipy.sparse.eye_array(2), [[1, 1], [0, 1]], average="micro") == 0.8
    torch = pytest.importorskip("torch")
    table = metrics.confusion_matrix(torch.tensor([0, 1]), torch.tensor([1, 1]))
    assert torch.equal(table, torch.tensor([[0, 1], [0, 1]]))


@pytest.mark.parametrize(
    ("name", "truth", "answers", "message", "value"),
    [
        ("precision_score", [0, 1], [0, 0], r"Precision.*\[1\] are never predicted", 0),
        ("recall_score", [0, 0], [0, 1], "Recall.*never true", 0),
        ("roc_auc_score", [1, 1], [0.2, 0.4], "ROC AUC", np.nan),
        ("average_precision_score", [0, 0], [0.2, 0.4], "never true", 0),
    ],
)
def test_an_undefined_metric_says_so(name, truth, answers, message, value):
    with pytest.warns(UndefinedMetricWarning, match=message):
        np.testing.assert_equal(getattr(metrics, name)(truth, answers), value)


@pytest.mark.parametrize(
    ("name", "truth", "answers", "options", "message"),
    [
        ("accuracy_score", [0, 1], [0], {}, "2 rows"),
        ("accuracy_score", [], [], {}, "with rows"),
        ("accuracy_score", [0, 1], ["0", "1"], {}, "mix"),
        ("accuracy_score", ["a", None], ["a", "b"], {}, "mix"),
        ("accuracy_score", [0, 1], [0.2, 0.9], {}, "continuous"),
        ("accuracy_score", [0, 1], [0, 1], {"sample_weight": [1, -1]}, "sample_weight"),
        ("f1_score", [0, 1, 2], [0, 1, 2], {}, "two classes"),
        ("f1_score", ["a", "b"], ["a", "b"], {}, "pos_label"),
        ("f1_score", [0, 1], [0, 1], {"average": "mean"}, "average"),
        ("roc_auc_score", [0, 1], [0.1, np.nan], {}, "NaN"),
        ("roc_auc_score", [0, 1, 2], np.eye(3), {}, "multi_class"),
        ("log_loss", [0, 1], [2, 0.5], {}, "from 0 to 1"),
        ("log_loss", [0, 1], np.eye(3)[:2], {}, "labels"),
        ("precision_recall_curve", ["a", "b"], [0, 1], {}, "pos_label"),
        ("mean_squared_error", [[1, 2]], [[1, 2, 3]], {}, "shape"),
    ],
)
def test_bad_input(name, truth, answers, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(metrics, name)(truth, answers, **options)
