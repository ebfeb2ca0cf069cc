"""TableVectorizer's crosses, hashes and later categories, and values that are easily misread."""

import datetime
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
from sklearn.pipeline import make_pipeline

import gpulin
from gpulin import TableVectorizer
from gpulin._tables.categories import hashes

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def clicks(rows=300, sites=6, seed=0):
    generator = np.random.default_rng(seed)
    site, slot = generator.integers(sites, size=rows), generator.integers(3, size=rows)
    columns = {"site": [f"s{x}" for x in site], "bid": generator.normal(size=rows)}
    return pd.DataFrame(columns | {"slot": [f"p{x}" for x in slot]}), (site + slot) % 2


def named(vectorizer, X):
    return pd.DataFrame(X.toarray(), columns=vectorizer.get_feature_names_out())


def rows_of(vectorizer, frame):
    found = named(vectorizer, vectorizer.transform(frame))
    return [set(found.columns[row != 0]) for row in found.to_numpy()]


def test_a_cross_has_a_named_feature_for_each_combination(tmp_path):
    frame, y = clicks()
    model = make_pipeline(TableVectorizer(crosses=[("site", "SLOT")]), gpulin.LinearSVC())
    assert model.fit(frame, y).score(*clicks(seed=1)) == 1
    gpulin.save(model, tmp_path / "m")
    expected = [
        {f"site={x}", "bid", f"slot={z}", f"site={x} & slot={z}"} for x, _, z in frame.to_numpy()
    ]
    assert rows_of(gpulin.load(tmp_path / "m")[0], frame) == expected


def test_a_cross_takes_tenths_of_numbers_and_ignored_columns():
    frame = {"age": np.arange(100) % 50, "user": ["a"] * 50 + ["b"] * 49 + [None]}
    vectorizer = TableVectorizer({"user": "ignore"}, crosses=[("age", "user")]).fit(frame)
    later = {"age": [3, 7, 99], "user": ["A", "b", "new"]}
    crossed = [own - {"age"} for own in rows_of(vectorizer, later)]
    assert crossed == [{"age=(-inf, 4] & user=a"}, {"age=(4, 9] & user=b"}, set()]
    with pytest.raises(ValueError, match="'user' is read as text"):
        vectorizer.set_params(kinds={"user": "text"}).fit(frame)
    with pytest.raises(ValueError, match="crosses names 'sex'"):
        TableVectorizer(crosses=[("age", "sex")]).fit(frame)


def test_later_categories_follow_all_others_and_move_none(tmp_path):
    vectorizer = TableVectorizer(crosses=[("site", "slot")])
    before = vectorizer.partial_fit_transform(first := clicks(sites=1)[0])
    for sites in (4, 9):
        frame = clicks(sites=sites)[0].replace("p2", f"p{sites}")
        X = vectorizer.partial_fit_transform(frame)
        gpulin.save(vectorizer, tmp_path / "m")
        vectorizer = gpulin.load(tmp_path / "m")
        assert X.has_canonical_format and (vectorizer.transform(frame) != X).nnz == 0
        assert rows_of(vectorizer, frame) == [
            {f"site={x}", "bid", f"slot={z}", f"site={x} & slot={z}"}
            for x, _, z in frame.to_numpy()
        ]
    before.resize(X.shape)
    assert (vectorizer.transform(first) != before).nnz == 0


def test_a_category_is_learnt_at_its_second_row_in_any_chunk():
    vectorizer = TableVectorizer().partial_fit({"city": ["Oslo", "Oslo", "Lima"]})
    for chunk, names in ((["Kyiv"], []), (["Lima", "Bern"], ["city=Lima"])):
        vectorizer.partial_fit({"city": chunk})
        assert vectorizer.get_feature_names_out().tolist() == ["city=Oslo", *names]


@pytest.mark.parametrize("form", ["user{}@example.org", "{}th Hidden Lane, Oslo"])
@pytest.mark.parametrize("fit", ["fit", "partial_fit"])
def test_a_value_seen_once_is_not_in_the_model(tmp_path, form, fit):
    values = [form.format(9000 + i) for i in range(20)] + [form.format(777)] * 20
    vectorizer = getattr(TableVectorizer(), fit)({"address": values})
    gpulin.save(vectorizer, tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as saved:
        content = b"".join(map(saved.read, saved.namelist()))
    assert b"777" in content and not any(b"%d" % (9000 + i) in content for i in range(20))


def test_hashed_categories_have_a_fixed_width_and_keep_nothing():
    frame, y = clicks()
    vectorizer = TableVectorizer(crosses=[("site", "slot")], hash_bits=12)
    X = vectorizer.fit_transform(frame)
    assert X.shape == (300, 1 + 4096) and X.has_canonical_format
    assert (X[:, 1:].sum(axis=1) == 3).all() and len(set(X.indices)) == 1 + 6 + 3 + 18
    assert gpulin.LinearSVC().fit(X, y).score(X, y) == 1
    later = vectorizer.partial_fit_transform(
        {"site": ["new", " S1"], "bid": [0, 0], "slot": [1, 2]}
    )
    assert later.shape[1] == X.shape[1] and len(set(later[1].indices) & set(X.indices)) == 2
    assert "s1" not in repr(vars(vectorizer))


def test_hashes_are_even_and_never_change():
    found = hashes("ad", pa.array([f"{i}" for i in range(100_000)], pa.large_string()))
    counts = np.bincount((found >> np.uint64(54)).astype(int))
    assert len(set(found)) == 100_000 and 0.85 < counts.var() / counts.mean() < 1.15
    assert found[:2].tolist() == [6249711351054885021, 2462444084787715499]


def test_many_rows_in_threads_give_what_few_do():
    frame = clicks(30_000, 500)[0]
    vectorizer = TableVectorizer(crosses=[("site", "slot")])
    X = vectorizer.fit_transform(pa.concat_tables([pa.table(frame[:7]), pa.table(frame[7:])]))
    assert (vectorizer.transform(frame[20_000:20_050]) != X[20_000:20_050]).nnz == 0


@pytest.mark.parametrize("setting", [{"transform_output": "pandas"}, {}])
def test_a_pipeline_that_asks_for_frames(setting):
    model = make_pipeline(TableVectorizer(crosses=[("site", "slot")]), gpulin.LinearSVC())
    with sklearn.config_context(**setting):
        model = model if setting else model.set_output(transform="pandas")
        assert model.fit(*clicks()).score(*clicks(seed=1)) == 1


def test_codes_keep_their_zeros_and_all_their_digits():
    codes = {"zip": ["01234", "1234", "02134"] * 2}
    codes["big"] = pa.array([1234567890123456789, 1234567890123456790, None] * 2)
    vectorizer = TableVectorizer(dict.fromkeys(codes, "category")).fit(codes)
    assert rows_of(vectorizer, codes | {"zip": [1234, "01234", "2134"] * 2})[:3] == [
        {"zip=1234", "big=1234567890123456789"},
        {"zip=01234", "big=1234567890123456790"},
        {"zip=02134", "big=(missing)"},
    ]


def test_pandas_intervals_are_named_as_pandas_prints_them():
    vectorizer = TableVectorizer().fit(pd.DataFrame({"age": pd.cut([1, 2, 8, 9], [0, 5, 10])}))
    assert vectorizer.get_feature_names_out().tolist() == ["age=(0, 5]", "age=(5, 10]"]


MORNING, EVENING = (datetime.datetime(2024, 1, day, hour, 1) for day, hour in ((13, 9), (14, 21)))
SECONDS = [int(x.replace(tzinfo=datetime.UTC).timestamp()) for x in (MORNING, EVENING)]


@pytest.mark.parametrize(
    ("values", "kinds"),
    [
        (SECONDS, {"at": "date"}),
        ([str(1000 * x) for x in SECONDS], {"at": "date"}),
        (["09:01", "21:01"], None),
        (["9:01 AM", "9:01:30 pm"], None),
        ([MORNING.time(), EVENING.time()], None),
        (pa.array([MORNING.time(), EVENING.time()]), None),
        ([f"{x.isoformat()}+14:00" for x in (MORNING, EVENING)], None),
        (pd.Series([MORNING, EVENING]).dt.tz_localize("Asia/Tokyo"), None),
    ],
)
def test_the_hour_is_learnt_as_it_is_written(values, kinds):
    early, late = rows_of(TableVectorizer(kinds).fit({"at": values}), {"at": values})
    assert "at: hour=9" in early and "at: hour=21" in late


def test_the_weekday_is_that_of_the_place():
    values = {"at": ["2024-01-13T00:30:00+02:00", "2024-01-15T23:30:00-05:00"]}
    saturday, monday = rows_of(TableVectorizer().fit(values), values)
    assert "at: weekday=Sat" in saturday and "at: weekday=Mon" in monday


def test_an_argument_beats_the_values_and_they_beat_the_fit():
    fitted = TableVectorizer().fit({"x": ["1,5", "1100,5"], "day": ["2024-01-01", "2024-09-09"]})

    def same(written, x, day):
        expected = fitted.transform({"x": x, "day": day})
        assert (fitted.transform(written) != expected).nnz == 0

    written = {"x": ["1.500", "2.5"], "day": ["01/09/2024", "01/25/2024"]}
    same(written, [1.5, 2.5], ["2024-01-09", "2024-01-25"])
    same(written | {"x": [1.125, "1.500"]}, [1.125, 1.5], ["2024-01-09", "2024-01-25"])
    same(written | {"x": ["1.500", "2"]}, [1500, 2], ["2024-01-09", "2024-01-25"])
    fitted.set_params(decimal=",", day_first=True)
    same(written, [1500, 2.5], ["2024-09-01", "2024-01-25"])
    same(written | {"x": [1.125, "1.500"]}, [1.125, 1500], ["2024-09-01", "2024-01-25"])


def test_points_beside_bare_numbers_group_thousands():
    with pytest.warns(UserWarning, match="a point is taken to group thousands"):
        X = TableVectorizer().fit_transform({"x": ["950", "1.200", "12.000"]})
    assert (TableVectorizer().fit_transform({"x": [950, 1200, 12000]}) != X).nnz == 0


@pytest.mark.parametrize("spell", [list, np.ndarray.tolist, str, lambda x: str(x.tolist())])
def test_a_column_of_vectors_is_not_rescaled(spell):
    vectors = np.random.default_rng(0).normal(size=(30, 20)).round(4)
    vectorizer = TableVectorizer()
    X = vectorizer.fit_transform({"e": [*map(spell, vectors), None]})
    np.testing.assert_allclose(X.toarray(), [*vectors, np.zeros(20)], atol=1e-6)
    assert vectorizer.get_feature_names_out()[1] == "e[1]"
    with pytest.raises(ValueError, match="vectors of 3 numbers, and not 20"):
        vectorizer.transform({"e": [spell(vectors[0, :3])]})
