import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from netlet.data.encoding.target import Target
from netlet.data.reading import TableLocale
from netlet.errors import InputError
from netlet.model_selection.dataset import TabularDataset
from netlet.model_selection.encoded_dataset import encode_dataset

ROW_COUNT = 200


def make_dataset(**fields):
    """Return a regression dataset with two identifier columns, whose row 1 has no target."""
    rng, indices = np.random.default_rng(0), np.arange(ROW_COUNT)
    frame = pl.DataFrame(
        {
            "order_id": indices,
            "patient_id": [f"P{index // 4}" for index in indices],
            "x": rng.normal(size=ROW_COUNT),
            "color": rng.choice(["red", "green", "blue"], ROW_COUNT),
        }
    )
    y = pl.Series("y", rng.normal(size=ROW_COUNT)).scatter(1, None)
    return TabularDataset(frame, Target.for_regression(y), y, **fields)


def test_drop_unusable_rows_keeps_original_indices_and_weights():
    weights = np.arange(ROW_COUNT)
    dataset = make_dataset(sample_weight=weights).drop_unusable_rows()
    assert_array_equal(dataset.row_indices, np.arange(2, ROW_COUNT))
    assert_array_equal(dataset.sample_weight, weights[2:])
    assert dataset.take_rows(np.array([5])).row_indices.tolist() == [7]


def test_missing_time_is_reported_with_original_row_number():
    time = pl.Series("t", np.arange(ROW_COUNT)).scatter([1, 9], None)
    with pytest.raises(InputError, match="row 10"):
        make_dataset(time=time).drop_unusable_rows()


def test_encode_dataset_equals_encoder_fitted_after_group_detection():
    encoded = encode_dataset(make_dataset(), 1, None, seed=0)
    encoder, X = encoded.source.fit_encoder()
    assert set(encoded.source.identifiers) == {"order_id", "patient_id"}
    assert encoded.encoder.get_state() == encoder.get_state()
    assert_array_equal(encoded.X, X)


def test_encoders_of_dataset_and_subsets_have_its_locale():
    dataset = make_dataset(locale=TableLocale(delimiter=";"))
    encoded = encode_dataset(dataset, 1, None, seed=0)
    ((training, _),) = encoded.source.make_splits(1, seed=0)
    assert encoded.encoder.locale == training.fit_encoder()[0].locale == dataset.locale
