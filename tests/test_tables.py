"""TableVectorizer, against NumPy, pandas and scikit-learn."""

import datetime
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import gpulin
from gpulin import TableVectorizer

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ROWS = 40
GENERATOR = np.random.default_rng(0)
AMOUNTS = GENERATOR.uniform(-2000, 9000, ROWS).round(2)
DAYS = [datetime.datetime(2023, 1, 2) + datetime.timedelta(17 * row) for row in range(ROWS)]
COLUMNS = {
    "amount": [None if row == 3 else x for row, x in enumerate(AMOUNTS.tolist())],
    "visits": GENERATOR.integers(1, 9, ROWS).tolist(),
    "city": ["Oslo", "Rome", None, "Zürich"] * 10,
    "member": [True, False] * 20,
    "joined": DAYS,
    "notes": [f"parcel {row % 7} was {x} again" for row, x in enumerate(["late", "lost"] * 20)],
}
KINDS = dict(zip(COLUMNS, ["number"] * 2 + ["category"] * 2 + ["date", "text"], strict=True))


def features(values, name="x", **options):
    return TableVectorizer(**options).fit_transform({name: values}).toarray()


def by_name(vectorizer, X):
    return pd.DataFrame(X.toarray(), columns=vectorizer.get_feature_names_out())


def test_each_kind_of_column_by_its_definition():
    frame, vectorizer = pd.DataFrame(COLUMNS), TableVectorizer()
    X = vectorizer.fit_transform(frame)
    found = by_name(vectorizer, X)
    assert (vectorizer.kinds_, X.dtype, X.has_canonical_format) == (KINDS, np.float32, True)
    amount = frame["amount"]
    kept = amount.clip(*amount.sort_values().dropna().iloc[[1, -2]])
    expected = ((amount - kept.mean()) / kept.std(ddof=0)).fillna(0)
    np.testing.assert_allclose(found["amount"], expected, atol=1e-6)
    assert found["amount=(missing)"].tolist() == amount.isna().tolist()
    dummies = pd.get_dummies(frame["city"].fillna("(missing)"), prefix="city", prefix_sep="=")
    np.testing.assert_array_equal(found[dummies.columns], dummies)
    assert found["joined: weekday=Thu"].tolist() == [x.weekday() == 3 for x in DAYS]
    assert found["joined: month=Mar"].tolist() == [x.month == 3 for x in DAYS]
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    expected = words.fit_transform(frame["notes"]).toarray()
    names = [f"notes: {term}" for term in words.get_feature_names_out()]
    np.testing.assert_allclose(found[names], expected, atol=1e-6)
    assert (vectorizer.transform(frame) != X).nnz == 0


def frames():
    yield "dicts", pd.DataFrame(COLUMNS).to_dict("records")
    yield "nullable", pd.DataFrame(COLUMNS).convert_dtypes()
    yield "objects", pd.DataFrame(COLUMNS).astype(object)
    yield "strings", pd.DataFrame(COLUMNS).astype(str)
    yield "categorical", pd.DataFrame(COLUMNS).astype({"city": "category", "visits": "uint8"})
    yield (
        "zoned",
        pd.DataFrame(COLUMNS | {"joined": pd.to_datetime(DAYS).tz_localize("Asia/Tokyo")}),
    )
    arrow, polars = pytest.importorskip("pyarrow"), pytest.importorskip("polars")
    yield "arrow-backed", pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow")
    yield "arrow", arrow.table(COLUMNS | {"joined": [x.date() for x in DAYS]})
    yield "batch", arrow.record_batch(COLUMNS)
    yield "polars", polars.DataFrame(COLUMNS)
    yield (
        "cast",
        polars.DataFrame(COLUMNS).cast(
            {"city": polars.Categorical, "joined": polars.Date, "amount": polars.Decimal(9, 2)}
        ),
    )


def test_every_library_and_type_gives_the_same_features():
    fitted = TableVectorizer().fit(COLUMNS)
    expected = fitted.transform(COLUMNS).toarray()
    for name, frame in frames():
        for X in (TableVectorizer().fit_transform(frame), fitted.transform(frame)):
            np.testing.assert_allclose(X.toarray(), expected, atol=1e-6, err_msg=name)


def swapped(text):
    return text.translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "spell",
    [
        "{:.6e}".format,
        " {:+,.2f} ".format,
        "${:,.2f}".format,
        lambda x: f"USD {x:,.2f}".replace(",", "'"),
        lambda x: f"£{x:.2f}" if x > 0 else f"(£{-x:.2f})",
        lambda x: swapped(f"{x:.2f}"),
        lambda x: swapped(f"{x:,.2f} €"),
        lambda x: swapped(f"{x:,.2f}").replace(".", "\xa0").replace("-", "\N{MINUS SIGN}"),
        lambda x: f"{100 * x:.0f}%",
        lambda x: f"{x:.2f}".translate({48 + digit: 0xFF10 + digit for digit in range(10)}),
    ],
)
def test_numbers_as_people_write_them(spell):
    written, expected = list(map(spell, AMOUNTS)), features(AMOUNTS)
    np.testing.assert_allclose(features(written), expected, atol=1e-6)
    for fit, later in ((AMOUNTS, written), (written, AMOUNTS)):
        found = TableVectorizer().fit({"x": fit}).transform({"x": later})
        np.testing.assert_allclose(found.toarray(), expected, atol=1e-6)


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%Y/%m/%d", "%d %b %Y"),
        *("%A, %B %d, %Y", "%d-%b-%y", "%m/%d/%y 12:00 AM", "%Y-%m-%dT00:00:00+02:00"),
    ],
)
def test_dates_as_people_write_them(form):
    np.testing.assert_array_equal(features([x.strftime(form) for x in DAYS]), features(DAYS))


def test_a_spreadsheets_serial_numbers_are_dates_where_dates_are_known():
    serials = [(day - datetime.datetime(1899, 12, 30)).days for day in DAYS]
    np.testing.assert_array_equal(features(serials, kinds={"x": "date"}), features(DAYS))
    compact = [int(day.strftime("%Y%m%d")) for day in DAYS]
    np.testing.assert_array_equal(features(compact, kinds={"x": "date"}), features(DAYS))


def test_two_readings_follow_the_evidence_or_are_said():
    written = ["1,500", "2", "3,250"]
    thousands, decimals = features([1500, 2, 3250]), features([1.5, 2, 3.25])
    with pytest.warns(UserWarning, match=r"'1,500'.*group thousands.*--decimal"):
        np.testing.assert_array_equal(features(written), thousands)
    np.testing.assert_array_equal(features(written, decimal=","), decimals)
    table = {"x": ["1.500", "2", "3.250"], "y": ["0,5", "1", "2"]}
    vectorizer = TableVectorizer().fit(table)
    for later in (table, {"x": ["1500", "2", "3,250"], "y": ["0.5", "1", "2"]}):
        np.testing.assert_array_equal(vectorizer.transform(later).toarray()[:, :1], thousands)
    assert vectorizer.transform([{"x": "1.500", "y": 1}])[0, 0] == thousands[0, 0]
    dates = ["01/02/2024", "03/04/2024"]
    with pytest.warns(UserWarning, match="month is taken to come first.*--day-first"):
        np.testing.assert_array_equal(features(dates), features(["2024-01-02", "2024-03-04"]))
    expected = features(["2024-02-01", "2024-04-03"])
    np.testing.assert_array_equal(features(dates, day_first=True), expected)


@pytest.mark.parametrize("marker", ["", " ", "NA", "n/a", "?", "-", "NULL", "#N/A", "None", "inf"])
def test_markers_of_missing_numbers(marker):
    written = [marker, *map(str, AMOUNTS[1:])]
    np.testing.assert_array_equal(features(written), features([np.nan, *AMOUNTS[1:]]))


def test_a_masked_value_is_missing():
    masked, expected = np.ma.masked_equal([1.5, -1, 4], -1), features([1.5, None, 4])
    np.testing.assert_array_equal(features(masked), expected)
    X = TableVectorizer().fit_transform(masked[:, None])
    np.testing.assert_array_equal(X.toarray(), expected)


def test_a_slip_among_numbers_is_missing_and_said():
    with pytest.warns(UserWarning, match="'x'.*not numbers.*'about 5'"):
        found = features(["about 5", *map(str, AMOUNTS[1:])])
    np.testing.assert_array_equal(found, features([np.nan, *AMOUNTS[1:]]))


def test_a_category_has_one_feature_in_all_its_spellings():
    vectorizer = TableVectorizer().fit(
        {"city": ["New York", "Zürich", "new york", "New York"] * 2, "zip": ["02134", "10001"] * 4}
        | {"paid": ["Yes", "No"] * 4}
    )
    names = ["city=New York", "city=Zürich", "zip=02134", "zip=10001", "paid=No", "paid=Yes"]
    assert vectorizer.get_feature_names_out().tolist() == names
    later = {"PAID": [True, 0, "?"], " Zip": [2134.0, 10001, None], "other": [1, 2, 3]}
    later["City"] = [" NEW\xa0 YORK", "zu\u0308rich", "Lima"]
    expected = [[1, 0, 1, 0, 0, 1], [0, 1, 0, 1, 1, 0], [0] * 6]
    assert vectorizer.transform(later).toarray().tolist() == expected


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("PassengerId", GENERATOR.permutation(900)[:ROWS], "ignore"),
        ("Unnamed: 0", range(5, 3 * ROWS + 5, 3), "ignore"),
        ("x", range(1, ROWS + 1), "ignore"),
        ("x", [f"c-{row * 7919:x}" for row in range(ROWS)], "ignore"),
        ("x", [7] * ROWS, "ignore"),
        ("x", [None] * ROWS, "ignore"),
        ("paid", GENERATOR.permutation(900)[:ROWS], "number"),
        ("age", range(20, 20 + ROWS), "number"),
        ("store_id", [11, 12, 40, 7] * 10, "category"),
        ("Zip Code", [90210, 10001] * 20, "category"),
        ("x", ["007", "120"] * 20, "category"),
        ("x", (["0", "1", "2"] * 6 + ["1", "3+"]) * 2, "category"),
        ("x", ["1.2.3", "1.10.2"] * 20, "category"),
        ("x", pd.Categorical([1, 2] * 20), "category"),
        ("x", pd.to_timedelta(AMOUNTS, "s"), "number"),
        ("x", ["这家店很好吃我们下次再来", "这家店很难吃我们不会再来"] * 20, "text"),
    ],
)
def test_the_kind_of_a_column(recwarn, name, values, kind):
    vectorizer = TableVectorizer().fit(pd.DataFrame({name: values, "amount": AMOUNTS}))
    assert vectorizer.kinds_[name] == kind
    assert [repr(name) in str(x.message) for x in recwarn] == [True] * (kind == "ignore")


def test_kinds_can_be_given():
    kinds = {"ID": "number", "visits": "category", "notes": "ignore", "city": "text"}
    letters = gpulin.text.CountVectorizer(analyzer="char")
    vectorizer = TableVectorizer(kinds, text_vectorizer=letters).fit(COLUMNS | {"id": range(ROWS)})
    names = set(vectorizer.get_feature_names_out())
    assert {"id", "visits=3", "city: ü", "city=(missing)"} <= names
    assert not any(name.startswith("notes") for name in names) and not hasattr(
        letters, "vocabulary_"
    )


def test_heavy_tails_and_outliers_leave_the_other_rows_apart():
    generator = np.random.default_rng(1)
    logs = generator.normal(8, 3, (2000, 2))
    table = {"a": np.exp(logs[:, 0]), "b": np.exp(logs[:, 1]), "c": generator.normal(size=2000)}
    y = logs[:, 0] - logs[:, 1] + 3 * table["c"] > 0
    table["c"][0] = 1e12
    model = make_pipeline(TableVectorizer(), gpulin.LinearSVC())
    assert cross_val_score(model, pd.DataFrame(table), y, cv=2).min() > 0.96


def test_a_column_that_is_mostly_zero_stays_sparse():
    assert features([0, 0, 1, 0]).ravel().tolist() == [0, 0, 1, 0]


def test_rows_unlike_the_fit_are_said():
    vectorizer = TableVectorizer().fit({"rate": AMOUNTS / 1e4, "kind": ["a", "b"] * 20})
    with pytest.warns(UserWarning) as notes:
        vectorizer.transform({"rate": AMOUNTS, "kind": ["x", "y"] * 20})
    assert "'rate', nearly all values are outside" in str(notes[0].message)
    assert "'kind', the training rows had none" in str(notes[1].message)


CELLS = st.none() | st.booleans() | st.floats() | st.integers() | st.datetimes() | st.text()
CELLS |= st.text("0123456789,.-/: e%$", max_size=11)


@given(
    st.lists(CELLS, min_size=2, max_size=30) | st.lists(st.floats(), min_size=2, max_size=30),
    st.lists(CELLS, max_size=4),
    st.sampled_from([None, "number", "date", "category", "text"]),
)
def test_any_cells_give_finite_features_with_names(values, later, kind):
    table = {"x": values, "other": np.arange(len(values)) / 2}
    vectorizer = TableVectorizer(kind and {"x": kind})
    warnings.simplefilter("ignore", UserWarning)  # pytest puts the filters back
    X = vectorizer.fit_transform(table)
    new = vectorizer.transform({"x": later, "other": [0.0] * len(later)})
    assert np.isfinite(X.data).all() and np.isfinite(new.data).all()
    assert new.shape == (len(later), len(vectorizer.get_feature_names_out()))
    assert (vectorizer.transform(table) != X).nnz == 0


def test_an_array_is_taken_by_position_and_a_pickle_names_nothing_private():
    array = np.array([[1.5, "a"], [2.5, "b"]], object)
    pickled = pickle.dumps(TableVectorizer(min_count=1).partial_fit(array))
    vectorizer = pickle.loads(pickled)
    assert b"_tables" not in pickled
    assert vectorizer.transform(array).toarray().tolist() == [[-1, 1, 0], [1, 0, 1]]
    assert vectorizer.get_feature_names_out(["u", "v"]).tolist() == ["u", "v=a", "v=b"]


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({}, ["one", "two"], "must be a pandas, Polars or Arrow frame"),
        ({}, pd.Series([1, 2]), "must be a pandas"),
        ({}, {"a": 1}, "Put a single row in a list"),
        ({}, {"a": [1], "b": [1, 2]}, "differ in length"),
        ({}, pd.DataFrame([[1, 2]], columns=["a", "a"]), "several columns of one name: 'a'"),
        ({}, {"a": []}, "no rows"),
        ({}, {"a": [1, 1], "id": [1, 2]}, "No column gives a feature"),
        ({"kinds": {"b": "text"}}, {"a": [1, 2]}, "kinds names 'b'"),
        ({"kinds": {"a": "float"}}, {"a": [1, 2]}, "kinds of TableVectorizer must be"),
        ({"max_categories": 2}, {"a": list("abcabc")}, "3 categories, above the limit of 2"),
    ],
)
def test_a_refusal_names_the_cause_and_keeps_the_earlier_fit(options, X, message):
    vectorizer = TableVectorizer().fit({"x": [1.5, 2.5]})
    with pytest.raises(ValueError, match=message):
        vectorizer.set_params(**options).fit(X)
    assert vectorizer.kinds_ == {"x": "number"}
    with pytest.raises(ValueError, match="lacks columns of the fit: 'x'"):
        vectorizer.set_params(kinds=None).transform({"y": [1]})


@pytest.mark.parametrize("form", ["{} kg", "{}KG", "{} °C", "{} m2", "{} months"])
def test_numbers_with_one_unit(form):
    written = [form.format(x) for x in AMOUNTS]
    fitted = TableVectorizer().fit({"x": written})
    for later in (written, AMOUNTS):
        np.testing.assert_array_equal(fitted.transform({"x": later}).toarray(), features(AMOUNTS))
    with pytest.warns(UserWarning, match="not numbers.*'12 lb'"):
        assert fitted.transform({"x": ["12 lb"]}).nnz == 0


@pytest.mark.parametrize("endings", [[" kg", " g"], ["A", "A"]])
def test_mixed_units_and_codes_are_not_numbers(endings):
    values = [f"{row % 15}{endings[row % 2]}" for row in range(90)]
    assert TableVectorizer().fit({"x": values}).kinds_ != {"x": "number"}


def test_a_float_is_not_read_with_the_fits_decimal_comma():
    fitted = TableVectorizer().fit({"x": ["1,5", "1,234", "0,7"]})
    expected = fitted.transform({"x": ["1,234"]}).toarray()
    np.testing.assert_array_equal(fitted.transform([{"x": 1.234}]).toarray(), expected)


def test_a_fit_on_an_array_takes_a_frame_with_no_names():
    X = np.column_stack([AMOUNTS, AMOUNTS**2])
    fitted = TableVectorizer().fit(X)
    assert (fitted.transform(pd.DataFrame(X)) != fitted.transform(X)).nnz == 0
