"""Every Python container of one table gives the same features."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from netlet.data.encoding.encoder import Encoder
from netlet.data.frame_conversion import as_frame, as_series
from netlet.errors import InputError

FRAME = pd.DataFrame(
    {
        "amount": [1.125, 2.5, np.nan, -4.0],
        "count": [3, 1, 2, 7],
        "color": ["red", "blue", None, "red"],
        "day": pd.to_datetime(["2024-01-01", "2024-02-03", None, "2024-07-09"]),
    }
)
REVERSED = FRAME.iloc[:, ::-1]


def fit_encoder(data):
    return Encoder.fit(as_frame(data), ())


def encode(encoder, data):
    return encoder.encode(data)


CONTAINERS = {
    "arrow table": pa.table,
    "arrow table with index": lambda frame: pa.Table.from_pandas(frame.set_axis([9, 4, 7, 1])),
    "record batch": pa.RecordBatch.from_pandas,
    "record batch reader": lambda frame: pa.table(frame).to_reader(),
    "dict of arrow arrays": lambda frame: {name: pa.array(column) for name, column in frame.items()},
    "lazy frame": lambda frame: pl.from_pandas(frame).lazy(),
    "narwhals": nw.from_native,
    "dask": lambda frame: pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=2),
    "structured array": lambda frame: frame.to_records(index=False),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow dtypes": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda frame: frame.astype(object),
    "tuple of dicts": lambda frame: tuple(frame.to_dict("records")),
    "named tuples": lambda frame: list(frame.itertuples(index=False)),
    "list of series": lambda frame: [row for _, row in frame.iterrows()],
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_container_is_matched_by_name(container):
    make_container, encoder = CONTAINERS[container], fit_encoder(FRAME)
    expected = encode(encoder, FRAME)
    assert_array_equal(encode(encoder, make_container(REVERSED)), expected)
    assert_array_equal(encode(fit_encoder(make_container(FRAME)), REVERSED), expected)


@pytest.mark.parametrize(
    "labels",
    [
        [2021, 2022, 2023, 2024],
        [3, 2, 1, 0],
        pd.MultiIndex.from_product([["a", "b"], [1, 2]]),
        ["a", 1, 2.5, 3],
    ],
)
def test_non_string_labels_are_matched_by_name(labels):
    frame = FRAME.set_axis(labels, axis=1)
    encoder, reordered = fit_encoder(frame), frame.iloc[:, ::-1]
    expected = encode(fit_encoder(FRAME), FRAME)
    assert_array_equal(encode(encoder, reordered), expected)
    assert_array_equal(encode(encoder, reordered.iloc[1]), expected[1:2])
    with pytest.raises(InputError, match="missing required columns"):
        encode(encoder, frame.iloc[:, :3])


def test_default_labels_are_matched_by_position_to_string_names():
    encoder = fit_encoder(FRAME)
    assert_array_equal(encode(encoder, FRAME.set_axis(range(4), axis=1)), encode(encoder, FRAME))


def test_series_structured_scalar_and_named_tuple_are_one_row():
    encoder = fit_encoder(FRAME)
    for row in (REVERSED.iloc[1], REVERSED.to_records(index=False)[1], list(REVERSED.itertuples())[1]):
        assert_array_equal(encode(encoder, row), encode(encoder, FRAME)[1:2])


def test_masked_values_are_missing():
    values = np.array([[1, 5], [-9999, 6], [3, -9999], [4, 9]])
    masked, expected = np.ma.masked_equal(values, -9999), [(1, 5), (None, 6), (3, None), (4, 9)]
    structured = np.ma.array(np.rec.fromarrays(values.T, names="a,b"), mask=list(map(tuple, masked.mask)))
    rows = [dict(zip("ab", row, strict=True)) for row in masked]
    for data in (masked, masked.astype(object), list(masked), structured, rows):
        assert as_frame(data).fill_nan(None).rows() == expected
    assert as_frame(rows[1]).rows() == expected[1:2]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.array(["é".encode(), b"\xff"]), ["é", "\\xff"]),
        (pl.Series([b"a", None]), ["a", None]),
        ([1, 2**63 + 1, None], [1, 2**63 + 1, None]),
        ([-1, 2**100 + 1], [-1, 2**100 + 1]),
        ([Decimal(10**17 + 1), Decimal("NaN")], [10**17 + 1, None]),
        (pd.array([2**64 - 1, None], "UInt64"), [2**64 - 1, None]),
        (pd.Series([1.0, None, 2.5]).astype("category"), ["1", None, "2.5"]),
        (pd.Series([1.0, "a", None]).astype("category"), ["1", "a", None]),
        (pd.period_range("2024-01", periods=2, freq="Q"), [date(2024, 1, 1), date(2024, 4, 1)]),
        ([date(2024, 1, 1), datetime(2024, 1, 1, 5)], [datetime(2024, 1, 1), datetime(2024, 1, 1, 5)]),
    ],
)
def test_as_series_keeps_exact_values(values, expected):
    assert as_series(values, "a").to_list() == expected


def test_as_series_keeps_time_zone_and_categorical_type():
    zoned = pd.Series(pd.date_range("2024-01-01", periods=2, tz="Asia/Tokyo"))
    for values in (zoned, zoned.tolist(), pa.array(zoned)):
        assert as_series(values, "a").dtype.time_zone == "Asia/Tokyo"
    offset = zoned.dt.tz_convert(timezone(timedelta(hours=5, minutes=30)))
    assert as_series(offset, "a").to_list() == zoned.tolist()
    for values in (pd.Categorical([1, 2]), pa.array([1, 2]).dictionary_encode()):
        assert as_series(values, "a").dtype == pl.Categorical


@pytest.mark.parametrize(
    ("training_values", "values"),
    [
        ([1.5, 2, 3], [1.125, "10,5", True, Decimal("2.375"), 2**53 + 1, None, pd.NA, np.float32(2), b"7"]),
        ([1.5, 2, 3], [timedelta(seconds=3), np.timedelta64(2 * 10**9, "ns"), time(0, 0, 5), 4, np.nan]),
        (["1", "2.5", "a", "true", str(2**53 + 1)], [1, 1.0, "1", 2.5, b"a", True, 2**53 + 1, np.nan]),
        (["1", "2.5", str(2**53 + 1)], [2.5, 2**53 + 1]),
        (["a", time(1, 5), datetime(2024, 1, 1, 5)], ["a", time(1, 5), datetime(2024, 1, 1, 5)]),
        ([2020, 2021], [pd.Period("2020"), 2021]),
        ([True, False], [True, "no", 1, 0.0, np.False_, None]),
        (
            [datetime(2024, 1, 1, 3), datetime(2024, 5, 6, 7)],
            [
                date(2024, 3, 4),
                datetime(2024, 3, 4, 5),
                datetime(2024, 3, 4, 5, tzinfo=UTC),
                pd.Timestamp("2024-03-04 05:00", tz="Asia/Tokyo"),
                np.datetime64("2024-03-04T05:00:00.000000000"),
                pd.Period("2024-03"),
                "2024-03-04",
                pd.NaT,
                np.nan,
            ],
        ),
    ],
)
def test_row_features_do_not_depend_on_other_rows(training_values, values):
    encoder = fit_encoder({"a": training_values})
    expected = np.vstack([encode(encoder, {"a": value}) for value in values])
    assert_array_equal(np.vstack([encode(encoder, {"a": [value]}) for value in values]), expected)
    assert_array_equal(encode(encoder, [{"a": value} for value in values]), expected)
    assert_array_equal(encode(encoder, pd.DataFrame({"a": values[::-1]}, dtype=object)), expected[::-1])


@pytest.mark.parametrize("dtype", [object, float, "str", "category", "datetime64[us]", "Int64"])
def test_all_missing_column_is_missing_whatever_its_dtype(dtype):
    encoder = fit_encoder(FRAME.assign(flag=[True, False, None, True]))
    frame = pd.DataFrame(dict.fromkeys(encoder.input_names, pd.Series([None, None], dtype=dtype)))
    assert_array_equal(encode(encoder, frame)[:1], encode(encoder, dict.fromkeys(encoder.input_names)))


def test_list_of_dicts_may_spell_a_key_differently_in_each_row():
    encoder = fit_encoder({"size": [1.0, 2.0, 4.0]})
    rows = [{"size": 1}, {"Size": 2}, {"SIZE ": 4}]
    assert_array_equal(encode(encoder, rows), np.vstack([encode(encoder, row) for row in rows]))


def test_unused_column_is_not_converted():
    encoder = fit_encoder(FRAME)
    assert_array_equal(encode(encoder, FRAME.assign(extra=1j)), encode(encoder, FRAME))


@pytest.mark.parametrize("values", [[b"red", b"blue"], pd.period_range("2024", periods=2, freq="Q")])
def test_bytes_and_periods_match_categories_that_pandas_wrote_as_text(values):
    text = pd.DataFrame({"a": pd.Categorical(list(map(str, values)))})
    encoder = fit_encoder(text)
    assert_array_equal(encode(encoder, pd.DataFrame({"a": values})), encode(encoder, text))
