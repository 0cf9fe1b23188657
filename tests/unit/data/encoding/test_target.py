from datetime import date

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from netlet.data.encoding.target import Target, detect_classification
from netlet.errors import InputError


@pytest.mark.parametrize(
    ("values", "is_classification"),
    [
        (["a", "b"], True),
        ([0, 1, 1], True),
        ([0.0, 1.0, None], True),
        ([0.5, 1.5] * 50, False),
        (list(range(20)) * 5, True),
        (list(range(20)) * 4, False),
        (list(range(21)) * 50, False),
    ],
)
def test_task_is_inferred_from_type_and_cardinality(values, is_classification):
    assert detect_classification(pl.Series(values))[0] is is_classification


def test_spellings_are_merged_and_unseen_classes_are_appended():
    target = Target.for_classification(
        pl.Series("y", ["yes", "yes", "Yes", "no", None]), merge_spellings=True
    )
    y, labels = target.encode(pl.Series(["YES", "No", None, "NA", "maybe"]))
    assert labels == ["no", "yes", "maybe"]
    assert_array_equal(y, [1, 0, np.nan, np.nan, 2])


def test_spellings_are_not_merged_by_default():
    series = pl.Series("y", ["male", "Male", "?"])
    assert_array_equal(Target.for_classification(series).encode(series)[0], [2, 1, 0])


def test_labels_of_another_type_are_converted():
    target = Target.for_classification(pl.Series("y", [10, 2]))
    assert_array_equal(target.encode(pl.Series(["10", "2.0"]))[0], [1, 0])


@pytest.mark.parametrize(
    ("values", "message"),
    [(["a", "a"], "only one class"), ([date.today()], "contains dates"), (range(2001), "maximum is 2,000")],
)
def test_invalid_classification_target_raises_input_error(values, message):
    with pytest.raises(InputError, match=message):
        Target.for_classification(pl.Series("y", values))


def test_infinite_regression_target_raises_error_with_row_number():
    series = pl.Series("y", [1.0, np.inf])
    with pytest.raises(InputError, match="inf in row 2"):
        Target.for_regression(series).encode(series)


def test_many_zero_padded_integers_require_a_task():
    series = pl.Series("y", [f"{index % 80:03}" for index in range(800)])
    with pytest.raises(InputError, match=r"80 distinct integers, some zero-padded as in '000'; pass .*task"):
        detect_classification(series)
    assert_array_equal(Target.for_regression(series).encode(series)[0], np.arange(800) % 80)
    assert len(Target.for_classification(series).classes) == 80
    assert detect_classification(series.head(20))[0] is True
