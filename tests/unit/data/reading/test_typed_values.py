"""Typed columns keep their exact values."""

import polars as pl
import pytest

from netlet.data.reading import convert_series, infer_series, read_table
from netlet.data.reading.inference.dtypes import MIXED_DTYPE
from netlet.errors import InputError


def make_mixed_column(*values):
    fields = [{"text" if isinstance(value, str) else "number": value} for value in values]
    return pl.Series("a", [{"number": None, "text": None} | field for field in fields], MIXED_DTYPE)


@pytest.mark.parametrize(("text", "expected"), [("10,5", 10.5), ("10.5", 10.5), ("N/A", None)])
def test_mixed_column_keeps_typed_numbers_with_either_decimal_separator(text, expected):
    typed = [1.125, 2.375, -0.1, 1.5e-9, 1.2345e30, 0.1 + 0.2, 7.0, None]
    column = make_mixed_column(*typed, text)
    assert infer_series(column).to_list() == convert_series(column, "number").to_list() == [*typed, expected]


def test_mixed_column_read_as_text_shows_plain_numbers():
    column = make_mixed_column(1.0, 2.5, "a", "b", "c")
    assert (
        infer_series(column).to_list()
        == convert_series(column, "text").to_list()
        == ["1", "2.5", "a", "b", "c"]
    )


@pytest.mark.parametrize("dtype", [pl.Decimal(18, 0), pl.Decimal(22, 2), pl.UInt64])
def test_large_keys_stay_exact(dtype, tmp_path):
    keys = [10**17 + 1, 10**17 + 2]
    pl.DataFrame({"key": pl.Series(keys).cast(dtype)}).write_parquet(path := tmp_path / "table.parquet")
    assert read_table(path)["key"].to_list() == keys
    assert read_table(path, text="key")["key"].to_list() == list(map(str, keys))


def test_keys_beyond_int64_become_exact_text():
    keys = [2**64 - 1, 2**64 - 2, 5]
    for dtype in (pl.UInt64, pl.Decimal(30, 0)):
        assert infer_series(pl.Series("a", keys, pl.UInt64).cast(dtype)).to_list() == list(map(str, keys))


def test_fractional_decimal_converts_to_nearest_float():
    digits = ["0.12345678901234567", "10", "1.5"]
    column = pl.Series("a", digits).cast(pl.Decimal(38, 20))
    assert convert_series(column, "number").to_list() == list(map(float, digits))
    assert convert_series(column, "text").to_list() == digits


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["1", "2 "])])
def test_categorical_of_digits_stays_categorical(dtype, tmp_path):
    pl.DataFrame({"a": pl.Series(["1", "2 ", None], dtype=dtype)}).write_parquet(
        path := tmp_path / "table.parquet"
    )
    column = read_table(path)["a"]
    assert (column.dtype, column.to_list()) == (pl.Categorical, ["1", "2 ", None])
    assert read_table(path, types={"a": "number"})["a"].to_list() == [1, 2, None]


def test_binary_is_read_as_utf8():
    assert infer_series(pl.Series("a", ["Zürich".encode(), None])).to_list() == ["Zürich", None]
    with pytest.raises(InputError, match="column 'a' has Binary values that are not UTF-8"):
        infer_series(pl.Series("a", [b"\xff"]))
