import json
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from netlet.data.encoding import categorical, encoder
from netlet.data.encoding.encoder import Encoder
from netlet.data.frame_conversion import as_frame
from netlet.data.reading.inference.literals import BOOLEAN_BY_LITERAL
from netlet.errors import InputError
from netlet.utils.log import forward_messages

TABLE = pl.DataFrame(
    {
        "size": [1.5, None, 3.0, 8.0, 2.0, 2.5],
        "colour": ["red", "Red ", None, "blue", "blue", "NA"],
        "sold": [True, False, True, None, False, True],
        "seen": [datetime(2024, 1, 1) + timedelta(hours=1001 * i) for i in range(6)],
    }
)


def fit_encoder(frame, use=()):
    return Encoder.fit(pl.DataFrame(frame), use)


def encode(model, data):
    return model.encode(data)


def test_numbers_are_centered_in_float64():
    x = 1e12 + np.random.default_rng(0).normal(size=101)
    low, median, high = np.quantile(x, [0.25, 0.5, 0.75])
    X = encode(fit_encoder({"x": x}), {"x": x})
    assert X.dtype == np.float32
    assert_allclose(X[:, 0], (x - median) / (high - low), rtol=1e-6)


def test_mostly_constant_column_is_scaled_by_its_other_values():
    x = np.zeros(50_000)
    x[-1] = 3e-9
    assert encode(fit_encoder({"x": x}), {"x": x})[-2:, 0].tolist() == [0, 1]


def test_infinity_is_clipped_to_max_magnitude():
    X = encode(fit_encoder({"x": [1.0, 2.0, np.inf, 3.0]}), {"x": [np.inf, -1e308, np.nan]})
    assert_allclose(X[:, 0], [encoder.MAX_FEATURE_MAGNITUDE, -encoder.MAX_FEATURE_MAGNITUDE, np.nan])


def test_missing_category_has_code_and_unseen_category_is_reported():
    model, messages = fit_encoder(TABLE[["colour"]]), []
    assert model.columns[0].categories == ("NA", "blue", "Red", "")
    with forward_messages(messages.append):
        X = model.encode({"colour": ["RED", None, "green", "?", "NA"]})
    assert_array_equal(X[:, 0], [2, 3, np.nan, 3, 0])
    assert messages == ["categories or missing values unseen in training: 'colour' in 1 of 5 rows (20.0%)"]


def test_date_is_encoded_by_phase_in_year_and_week():
    days = [date(1965, 1, 1) + timedelta(11 * i) for i in range(2000)]
    model = fit_encoder({"day": days})
    _, year, week = model.columns[0].scalers  # midnight throughout, so the time of day is dropped
    X = encode(model, {"day": days}).astype(float)
    assert_allclose((X[:, 2] * week.scale + week.center) / 86400, [d.weekday() for d in days], atol=1e-5)
    drift = (X[:, 1] * year.scale + year.center) / 86400 - [d.timetuple().tm_yday - 1 for d in days]
    assert np.abs((drift + 100) % 365.2425 - 100).max() < 1.5


def test_every_container_gives_the_same_matrix():
    model = fit_encoder(TABLE)
    expected = encode(model, TABLE)
    assert expected.flags.c_contiguous
    rows = TABLE.to_dicts()
    pandas = pd.DataFrame(rows)
    for data in [
        rows,
        TABLE.to_dict(as_series=False),
        TABLE.rows(),
        TABLE.cast(pl.String),
        TABLE.select(reversed(TABLE.columns)).rename(str.upper).with_columns(extra=1),
        pandas,
        pandas.convert_dtypes(),
        pandas.astype({"colour": "category", "size": "float32"}),
        pandas.assign(seen=pandas["seen"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    ]:
        assert_array_equal(encode(model, data), expected)


def test_single_row_fast_path_bypasses_polars_and_matches_batch(monkeypatch):
    model = fit_encoder(TABLE)
    expected = encode(model, TABLE)
    nonstandard_row = {
        "Size": "1.5",
        "colour": "red",
        "sold": "yes",
        "seen": datetime(2024, 1, 1, tzinfo=UTC),
    }
    assert_array_equal(encode(model, nonstandard_row), expected[:1])
    monkeypatch.delattr(encoder, "get_columns")
    assert_array_equal(np.vstack([encode(model, row) for row in TABLE.to_dicts()]), expected)


def test_threads_change_neither_matrix_nor_message_order(monkeypatch):
    frame = pl.DataFrame(
        {f"c{j}": ["Male", "male ", "female", None] * 5 for j in range(9)} | {"x": [0.5, 2] * 10}
    )

    def fit_and_encode():
        messages = []
        with forward_messages(messages.append):
            return Encoder.fit(frame, ()).encode(frame).tolist(), messages

    matrix, messages = fit_and_encode()
    monkeypatch.setattr("netlet.utils.parallel.MIN_PARALLEL_ROW_COUNT", 0)
    assert fit_and_encode() == (matrix, messages)
    assert [message[:11] for message in messages] == [f"column 'c{j}'" for j in range(9)]


def test_encode_is_correct_across_block_boundaries():
    X = np.random.default_rng(0).normal(size=(2 * encoder.MIN_BLOCK_ROW_COUNT + 3, 300))
    low, median, high = np.quantile(X, [0.25, 0.5, 0.75], axis=0)
    assert_allclose(encode(fit_encoder(as_frame(X)), X), (X - median) / (high - low), atol=1e-6)


def test_numeric_input_matches_text_categories():
    assert_array_equal(encode(fit_encoder({"code": ["1", "2", None]}), {"code": [2.0, np.nan]}), [[1], [2]])


@pytest.mark.parametrize(
    ("column", "column_type"),
    [
        (pd.cut([1, 5, 9], 2), "text"),
        (pd.period_range("2020", periods=3, freq="Q"), "date"),
        (["a", "\u200b", "b\u200b"], "text"),
        (pd.to_datetime([None, "2020-01-01", "2021-03-04"]), "date"),
        (pd.array([None, 1, 2], "Int64"), "number"),
        ([1, 10**30, 2], "number"),
        (np.arange(3, dtype=np.longdouble), "number"),
    ],
)
def test_unusual_pandas_dtypes_have_expected_type_and_finite_features(column, column_type):
    frame = pd.DataFrame({"c": column})
    model = fit_encoder(as_frame(frame))
    assert model.column_types == {"c": column_type}
    X = encode(model, frame)
    assert np.isfinite(X[1:]).all()
    assert_array_equal(encode(model, frame.to_dict("records")[0]), X[:1])


def test_times_of_day_and_durations_are_numbers():
    frame = as_frame({"at": [time(6), time(12), time(18)], "for": np.array([1, 2, 3], "m8[D]")})
    assert_array_equal(encode(fit_encoder(frame), frame), [[-1, -1], [0, 0], [1, 1]])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (TABLE.rename({"colour": "color"}), "missing required columns: 'colour'; did you mean 'color'"),
        (TABLE.with_columns(size=pl.lit("big")), "column 'size', row 1: 'big' is not a number"),
        (np.zeros((2, 3)), "3 unnamed columns, but the training data had 4"),
        (np.zeros(4), "must be 2-dimensional"),
        ({"size": [1, 2], "colour": ["a", "b", "c"]}, "must have the same length"),
    ],
)
def test_incompatible_data_raises_input_error(data, message):
    with pytest.raises(InputError, match=message):
        encode(fit_encoder(TABLE), data)


def test_identifier_free_text_and_constant_columns_are_dropped():
    rng = np.random.default_rng(0)
    frame = {
        "n": np.arange(1, 61),
        "customerID": rng.permutation(900)[:60],
        "code": [f"A{i}" for i in range(60)],
        "note": [f"called back on day {i % 50}" for i in range(60)],
        "same": ["a"] * 60,
        "empty": [None] * 60,
        "paid": rng.permutation(900)[:60],
        "year": np.arange(1960, 2020),
        "flag": [1, None] * 30,
    }
    expected = dict.fromkeys(["n", "customerID", "code"], "an identifier")
    expected |= {"note": "free text", "same": "constant", "empty": "constant"}
    assert fit_encoder(frame).dropped_columns == expected
    assert list(fit_encoder(frame, use=["N"]).column_types) == ["n", "paid", "year", "flag"]
    assert list(fit_encoder({"x": np.arange(60)}).column_types) == ["x"]
    with pytest.raises(InputError, match="no usable feature column: 'same' is constant"):
        fit_encoder({"same": frame["same"]})


def test_too_many_categories_or_columns_raise_input_error(monkeypatch):
    monkeypatch.setattr(categorical, "MAX_CATEGORIES", 3)
    with pytest.raises(InputError, match="'colour' has 5 categories, but the maximum is 3"):
        fit_encoder(TABLE)
    monkeypatch.setattr(encoder, "MAX_COLUMNS", 3)
    with pytest.raises(InputError, match="4 columns, but the maximum is 3"):
        fit_encoder(TABLE)


def test_state_round_trips_through_json_and_is_validated():
    model = fit_encoder(TABLE)
    state = json.loads(json.dumps(model.get_state()))
    assert Encoder.from_state(state) == model
    state["columns"][0]["features"][0]["scale"] = 0
    with pytest.raises(ValueError, match="scale and period finite and positive"):
        Encoder.from_state(state)


@pytest.mark.parametrize("value", [*BOOLEAN_BY_LITERAL, "Yes", "N", "TRUE", 0, 1])
def test_boolean_literal_in_single_row_uses_fast_path_and_matches_batch(value):
    encoder = Encoder.fit(pl.DataFrame({"member": [True, False, None]}), ())
    expected = encoder.encode({"member": [value]})[0].tolist()
    assert encoder.columns[0].encode_value(value) == expected
