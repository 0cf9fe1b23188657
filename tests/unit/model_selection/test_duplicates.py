import numpy as np
import pytest

from netlet import TabularRegressor
from netlet.model_selection.duplicates import find_duplicates

RNG = np.random.default_rng(0)


def test_duplicated_noise_rows_are_scored_at_chance():
    X, y = np.tile(RNG.normal(size=(150, 8)), (3, 1)), np.tile(RNG.normal(size=150), 3)
    with pytest.warns(UserWarning, match="300 of 450 rows are duplicates"):
        assert TabularRegressor(random_state=0).fit(X, y).holdout_scores_["r2"] < 0.1


def test_duplicates_with_missing_values_share_code():
    X = RNG.normal(size=(50, 3)).astype(np.float32)
    X[:, 0], rows = np.nan, np.r_[:50, 3, 7, 7]
    assert find_duplicates(X[rows], rows % 2, 0).tolist() == rows.tolist()
    assert find_duplicates(X, np.zeros(50), 0) is None


def test_chance_repeats_are_not_duplicates():
    X = RNG.integers(3, size=(2000, 4)).astype(np.float32)
    assert find_duplicates(X, X.sum(axis=1), 0) is None
