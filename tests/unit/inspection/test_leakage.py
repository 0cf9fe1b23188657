import numpy as np
import pytest

from netlet.inspection.leakage import find_leaks


@pytest.mark.parametrize("row_count", [100, 20_000])
def test_find_leaks_reports_features_that_determine_class(row_count):
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(2, size=row_count))
    noise = rng.normal(size=row_count)
    features = [
        10 * y + noise,
        np.where(y, noise, np.nan),
        1 - y,
        2 * y + noise,
        noise > 0,
        np.arange(row_count),
    ]
    assert find_leaks(np.column_stack(features), [0, 0, 2, 0, 2, row_count], y, 2, seed=0) == [0, 1, 2]


def test_find_leaks_reports_monotonic_function_of_regression_target():
    rng = np.random.default_rng(0)
    y = rng.lognormal(0, 3, 300)
    X = np.column_stack([-np.log(y), np.log(y) + rng.normal(size=300), rng.normal(size=300)])
    assert find_leaks(X, [0, 0, 0], y, 0, seed=0) == [0]


@pytest.mark.parametrize("class_count", [0, 2])
def test_find_leaks_ignores_noise_features_for_rare_target(class_count):
    X = np.random.default_rng(0).normal(size=(200, 500))
    assert find_leaks(X, [0] * 500, (np.arange(200) == 0).astype(int), class_count, seed=0) == []
