"""Tests that shifted columns are reported, and rows from the training distribution are not."""

import json

import numpy as np
import polars as pl
import pytest

from netlet.data.encoding.encoder import Encoder
from netlet.data.encoding.shift import ShiftMonitor
from netlet.errors import DataShiftWarning
from netlet.utils.log import forward_messages, redirect_messages


def make_table(row_count, seed):
    rng = np.random.default_rng(seed)
    columns = {
        "income": rng.lognormal(10, 0.5, row_count).round(),
        "claims": rng.lognormal(0, 2, row_count) * (rng.random(row_count) < 0.3),
        "pareto": rng.pareto(1, row_count),
        "cauchy": rng.standard_cauchy(row_count),
        "visits": rng.poisson(0.1, row_count),
        "debt": np.where(rng.random(row_count) < 0.2, np.nan, rng.normal(size=row_count)),
        "day": np.datetime64("2020-01-01") + rng.integers(1000, size=row_count),
        "region": rng.choice(["north", "south", None], row_count).tolist(),
        "plan": rng.choice(["basic", "premium"], row_count),
    }
    return pl.DataFrame(columns)


def fit_encoder(frame):
    encoder = Encoder.fit(frame, ())
    encoder = encoder.fit_profile(encoder.encode(frame))
    return Encoder.from_state(json.loads(json.dumps(encoder.get_state(), allow_nan=False)))


def get_messages(encoder, data):
    messages = []
    with redirect_messages(
        lambda message, category: category is DataShiftWarning and messages.append(message)
    ):
        encoder.encode(data, check_shift=True)
    return messages


ENCODER, TEST_ROWS = fit_encoder(make_table(1000, 0)), make_table(200, 1)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (pl.col("income") * 100, "far outside the training range: 'income' in 200 of 200 rows (100.0%)"),
        (pl.col("income") / 100, "far smaller than in training: 'income' in 200 of 200 rows (100.0%)"),
        (pl.col("claims") * 100, "far outside the training range: 'claims' in "),
        (pl.col("claims") / 1000, "far smaller than in training: 'claims' in "),
        (pl.col("day").dt.offset_by("-50y"), "far outside the training range: 'day' in 200 of"),
        (pl.lit(None).alias("income"), "newly missing values: 'income' in 200 of 200 rows (100.0%; 0.0% in"),
        (pl.col("income").shift(20), "newly missing values: 'income' in 20 of 200 rows (10.0%"),
        (pl.lit(None).alias("debt"), "newly missing values: 'debt' in 200 of"),
        (pl.lit(None).alias("region"), "newly missing values: 'region' in 200 of"),
        (pl.lit(None).alias("plan"), "missing values unseen in training: 'plan' in 200 of"),
        (pl.col("income").shift(1, fill_value=np.inf), "training range: 'income' in 1 of 200 rows (0.5%)"),
    ],
)
def test_shifted_column_is_reported_with_its_fraction(expression, expected):
    (message,) = get_messages(ENCODER, TEST_ROWS.with_columns(expression))
    assert expected in message


@pytest.mark.parametrize("training_row_count", [15, 60, 1000])
def test_rows_from_training_distribution_give_no_message(training_row_count):
    for seed in range(10):
        encoder = fit_encoder(make_table(training_row_count, seed))
        rows = make_table(2000, 100 + seed).drop_nulls("region")
        for data in (rows, rows[:10], *rows[:20].to_dicts()):
            assert get_messages(encoder, data) == []


@pytest.mark.parametrize(("income", "expected"), [(2_200_000, "far outside"), (None, "newly missing")])
def test_single_shifted_row_is_reported(income, expected):
    (message,) = get_messages(ENCODER, TEST_ROWS.row(0, named=True) | {"income": income})
    assert expected in message
    assert "'income' in 1 of 1 rows" in message


def test_training_outlier_does_not_hide_shift():
    frame = make_table(300, 0).with_columns(pl.col("income").shift(1, fill_value=1e12))
    (message,) = get_messages(fit_encoder(frame), TEST_ROWS.with_columns(pl.col("income") * 100))
    assert "'income' in 200 of 200 rows" in message


def test_chunks_give_same_messages_as_full_table():
    shifted = TEST_ROWS.with_columns(pl.col("claims") * 100, pl.col("income").shift(20))
    monitor, messages = ShiftMonitor(ENCODER.shift_detector), []
    for chunk in shifted.iter_slices(7):
        monitor.update(ENCODER.encode(chunk))
    with forward_messages(messages.append):
        monitor.report()
    assert len(messages) == 2
    assert messages == get_messages(ENCODER, shifted)


def test_state_without_profile_gives_no_message():
    state = ENCODER.get_state()
    del state["profile"]
    assert get_messages(Encoder.from_state(state), TEST_ROWS.with_columns(pl.col("income") * 100)) == []


@pytest.mark.parametrize("change", [{"low": np.nan}, {"counts": [0, 0, 0]}, {"counts": [0, 0, 0, 1001]}])
def test_invalid_profile_is_rejected(change):
    state = ENCODER.get_state()
    state["profile"]["columns"][0].update(change)
    with pytest.raises(ValueError, match="training profile"):
        Encoder.from_state(state)


def test_scaled_sparse_column_is_reported_and_unscaled_one_is_not():
    def make_sparse_table(row_count, seed):
        values = np.random.default_rng(seed).lognormal(5, 0.7, row_count)
        return pl.DataFrame({"refund": values * (np.arange(row_count) % 33 == 1)})

    for seed in range(10):
        encoder, rows = fit_encoder(make_sparse_table(1000, seed)), make_sparse_table(200, 100 + seed)
        assert get_messages(encoder, rows) == []
        (message,) = get_messages(encoder, rows * 100)
        assert "far outside the training range: 'refund'" in message
