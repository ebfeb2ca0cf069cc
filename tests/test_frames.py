"""A pandas frame of sparse columns stays sparse, and gives what the dense frame gives."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import gpulin
from gpulin._arrays import CsrParts, read_features
from gpulin.text import FeatureCrosser, FeatureSampler, top_features

pytestmark = pytest.mark.filterwarnings("error::pandas.errors.PerformanceWarning")

TYPES = ["bool", "uint8", "int64", "float32", "float64"]


def dense(frame):
    return frame.astype({name: getattr(x, "subtype", x) for name, x in frame.dtypes.items()})


def dummies(rows, categories):
    """With a dense column, one whose fill value is 1, and one that never uses its fill of NaN."""
    generator = np.random.default_rng(0)
    cities, age = generator.integers(categories, size=rows), generator.normal(size=rows)
    frame = pd.get_dummies(pd.DataFrame({"age": age, "city": cities.astype(str)}), sparse=True)
    frame.insert(3, "seats", pd.arrays.SparseArray(1 + (cities % 5 == 0), fill_value=1))
    frame["size"] = pd.arrays.SparseArray(generator.random(rows), fill_value=np.nan)
    return frame, (cities % 2 + age > 0.5).astype(int)


@given(
    st.lists(st.tuples(st.sampled_from(TYPES), st.sampled_from([0, 0, 0, 1, None])), min_size=1),
    st.sampled_from(["integer", "block"]),
)
def test_any_columns_give_the_dense_frames_values_and_float_type(columns, kind):
    generator, plain, packed = np.random.default_rng(0), {}, {}
    for name, (dtype, fill) in enumerate(columns):
        packed[name] = plain[name] = generator.choice([0, 0, 1, 3], 7).astype(dtype)
        if fill is not None:
            fill = np.array(fill, dtype).item()
            packed[name] = pd.arrays.SparseArray(plain[name], fill_value=fill, kind=kind)
    ours, theirs = (read_features(pd.DataFrame(x, list("gfedcba"))) for x in (packed, plain))
    is_sparse = 2 * sum(fill == 0 for _, fill in columns) >= len(columns)
    assert isinstance(ours.values, CsrParts) == is_sparse
    values = ours.values
    if is_sparse:
        values = scipy.sparse.csr_array(values[:3], values.shape).toarray()
    assert ours.dtype == theirs.dtype
    np.testing.assert_array_equal(values, theirs.values)


@pytest.mark.parametrize(
    "model",
    [
        gpulin.LinearSVC(tol=1e-12),
        gpulin.LogisticRegressionCV([0.1, 1], cv=2, tol=1e-12),
        gpulin.BernoulliNB(),
        gpulin.ThresholdClassifier(gpulin.BernoulliNB(), cv=2),
    ],
    ids=lambda x: type(x).__name__,
)
def test_the_model_and_its_names_are_the_dense_frames(model):
    frame, y = dummies(200, 12)
    expected = model.fit(dense(frame), y).decision_function(dense(frame))
    names = top_features(model, 3)[1]
    np.testing.assert_allclose(model.fit(frame, y).decision_function(frame), expected, atol=1e-4)
    assert model.feature_names_in_.tolist() == frame.columns.tolist()
    assert dict(top_features(model, 3)[1]) == pytest.approx(dict(names), abs=1e-4)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize("tool", [FeatureCrosser(), FeatureSampler(6, strategy="frequency")])
def test_the_text_tools_give_the_dense_frames_result(tool):
    frame = dummies(50, 12)[0]
    expected = scipy.sparse.csr_array(tool.fit_transform(dense(frame))).toarray()
    names = tool.get_feature_names_out().tolist()
    np.testing.assert_array_equal(tool.fit_transform(frame).toarray(), expected)
    assert tool.get_feature_names_out().tolist() == names


def test_the_sampler_gives_a_frame_if_asked_and_lets_nan_through():
    frame = dummies(50, 12)[0]
    frame["size"] = pd.arrays.SparseArray([np.nan] * 49 + [2.0])
    sampler = FeatureSampler(1.0)
    np.testing.assert_array_equal(sampler.fit_transform(frame).toarray(), frame.to_numpy(float))
    pd.testing.assert_frame_equal(sampler.set_output(transform="pandas").transform(frame), frame)


def test_nothing_makes_it_dense():
    frame, y = dummies(20_000, 500)
    unfilled = pd.DataFrame(
        dict.fromkeys(range(500), pd.arrays.SparseArray([1] + [np.nan] * 19_999))
    )

    def use():
        model = gpulin.BernoulliNB(device="cpu").fit(frame, y)
        top_features(model, document=frame.iloc[:1])
        FeatureSampler(9).fit_transform(frame)
        with pytest.raises(ValueError, match=r"NaN.*column 0.*fillna\(0\)"):
            gpulin.Ridge().fit(unfilled, y)
        gpulin.MultinomialNB(device="cpu").fit(unfilled.fillna(0), y)
        return model.score(frame, y)

    use()  # for what it imports
    tracemalloc.start()
    try:
        assert use() > 0.7
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < frame.size  # under a byte for each cell


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["a", "b"], "must hold numbers"),
        (pd.array([1, None], "Int64"), "NaN"),
        (pd.arrays.SparseArray([np.nan, 0], fill_value=0), "NaN"),
        (pd.arrays.SparseArray([np.inf, 0], fill_value=np.inf), "infinity"),
        (pd.to_datetime(["2020-01-01"] * 2), "must hold numbers"),
    ],
)
def test_a_bad_column_is_refused(column, message):
    frame = pd.get_dummies(["x", "y"], sparse=True)
    with pytest.raises(ValueError, match=message):
        gpulin.LinearSVC().fit(frame.assign(bad=column), [0, 1])
    with pytest.raises(ValueError, match="X is empty"):
        gpulin.LinearSVC().fit(frame.iloc[:0], [])
