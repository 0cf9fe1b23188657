import numpy as np
import polars as pl
import pytest

from netlet.data.encoding.extremes import DISTINCT_VALUE_COUNT, MAX_ROWS_PER_VALUE, TargetExtremes
from netlet.data.outliers.limits import FeatureLimits
from netlet.data.outliers.targets import find_target_outliers

HEAVY_TAILS = {
    "lognormal": lambda rng, signal: np.exp(0.9 * signal + 0.4 * rng.normal(size=len(signal))),
    "wide lognormal": lambda rng, signal: np.exp(1.4 * signal + 1.4 * rng.normal(size=len(signal))),
    "pareto": lambda rng, signal: (rng.pareto(1.5, len(signal)) + 1) * np.exp(0.3 * signal),
    "claims": lambda rng, signal: (rng.random(len(signal)) < 0.08) * rng.lognormal(7 + 0.5 * signal, 1.5),
    "counts": lambda rng, signal: rng.negative_binomial(0.3, 0.1, len(signal)).astype(float),
}


def make_rows(row_count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 5))
    return X, X[:, 0] + 0.5 * X[:, 1] + 0.2 * rng.normal(size=row_count)


def find_outlier_indices(X, y, cardinalities=None):
    outliers = find_target_outliers(y, lambda rows: (X[rows], cardinalities or [0] * X.shape[1]))
    return np.flatnonzero(outliers).tolist()


@pytest.mark.parametrize("row_count", [100, 1100, 50_000])
@pytest.mark.parametrize("values", [[9999], [-999], [1e9], [-60], [437.5, -1e9, 1e9], [9999] * 4])
def test_extreme_targets_are_found_on_either_side(row_count, values):
    X, y = make_rows(row_count)
    indices = [7, 31, 32, 90][: len(values)]
    y[indices] = values
    assert find_outlier_indices(X, y) == indices


@pytest.mark.parametrize("tail", HEAVY_TAILS)
@pytest.mark.parametrize("value", [-999, 1e9])
def test_extreme_target_is_found_among_heavy_tails(tail, value):
    X, signal = make_rows(1100)
    y = HEAVY_TAILS[tail](np.random.default_rng(1), signal)
    y[17] = value
    assert find_outlier_indices(X, y) == [17]


@pytest.mark.parametrize("tail", HEAVY_TAILS)
@pytest.mark.parametrize("row_count", [100, 1100])
def test_heavy_tails_have_low_false_positive_rate(tail, row_count):
    flagged_count = 0
    for seed in range(40):
        X, signal = make_rows(row_count, seed)
        y = HEAVY_TAILS[tail](np.random.default_rng(seed + 100), signal)
        flagged_count += bool(find_outlier_indices(X, y))
    assert flagged_count <= 1


def test_target_within_the_marginal_tail_is_found_by_its_residual():
    X, signal = make_rows(1100)
    y, index = np.exp(signal), int(X[:, 0].argmin())
    y[index] = 4 * y.max()
    assert not find_target_outliers(y).any()
    assert find_outlier_indices(X, y) == [index]


def test_frequent_sentinel_is_found():
    X, y = make_rows(1000)
    y[::20] = -999
    assert find_outlier_indices(X, y) == list(range(0, 1000, 20))


@pytest.mark.parametrize("regime", ["flag", "threshold", "conjunction"])
def test_regime_that_features_explain_is_kept_and_an_unexplained_row_is_not(regime):
    X, y = make_rows(1100)
    X[:, 4] = np.arange(1100) % 300 == 5
    masks = {"flag": X[:, 4] == 1, "threshold": X[:, 2] > 2.6, "conjunction": X[:, 2:4].min(axis=1) > 1.55}
    rare = masks[regime]
    assert 3 <= rare.sum() <= 9
    y[rare] += 500
    assert np.array_equal(find_target_outliers(y), rare)
    assert find_outlier_indices(X, y, [0, 0, 0, 0, 2]) == []
    y[17] = 9999
    assert find_outlier_indices(X, y, [0, 0, 0, 0, 2]) == [17]


def test_consecutive_sentinels_are_not_explained_by_a_sorted_column():
    X, y = make_rows(1100)
    X[:, 4], y[:3] = np.arange(1100), 9999
    assert find_outlier_indices(X, y) == [0, 1, 2]


@pytest.mark.parametrize("y", [np.zeros(50), np.eye(50)[3] * 9999, np.array([1, 2, 3, 1e9])])
def test_target_with_no_distribution_to_compare_is_kept(y):
    assert not find_target_outliers(y).any()


def test_array_limits_cover_only_the_columns_with_outliers():
    rng = np.random.default_rng(0)
    gains = (rng.random(3000) < 0.08) * np.minimum(rng.lognormal(8.5, 1.2, 3000), 99_999)
    X = np.column_stack([rng.normal(size=3000), gains, rng.poisson(0.02, 3000), rng.lognormal(0, 1, 3000)])
    assert FeatureLimits.find_in_array(X) is None
    X[17, 0], X[40, 2] = -999, 999_999
    limits = FeatureLimits.find_in_array(X)
    assert np.argwhere(limits.replace_outliers(X) != X).tolist() == [[17, 0], [40, 2]]


def test_fitted_limits_allow_extrapolation_and_clip_extreme_values():
    limits = FeatureLimits.fit(np.linspace(-1, 1, 500)[:, None], [0])
    limited = limits.replace_outliers(np.array([[3.0], [1e14], [-np.inf], [np.nan]]))
    np.testing.assert_array_equal(limited[:, 0], [3, 1, -1, np.nan])


@pytest.mark.parametrize(
    "table", [np.zeros((3, 2)), np.full((4, 2), np.nan), np.array([[1.0], [0], [0], [0]])]
)
def test_invalid_limits_are_rejected(table):
    with pytest.raises(ValueError, match="feature limits"):
        FeatureLimits(table)


def test_target_extremes_contain_both_tails_of_all_chunks():
    y = np.random.default_rng(0).permutation(np.append(np.arange(1000.0), [5000] * 50))
    extremes = TargetExtremes()
    for indices in np.array_split(np.arange(len(y)), 7):
        extremes.add(pl.DataFrame({"y": y[indices]}), indices, "y")
    expected = [
        *range(DISTINCT_VALUE_COUNT),
        *range(1001 - DISTINCT_VALUE_COUNT, 1000),
        *[5000] * MAX_ROWS_PER_VALUE,
    ]
    assert sorted(extremes.rows["y"]) == expected
    assert np.array_equal(y[extremes.indices], extremes.rows["y"])
