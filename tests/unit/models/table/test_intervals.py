import numpy as np
import pytest

from netlet.errors import InputError, ParameterWarning
from netlet.models.table.intervals import ResidualQuantiles


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.98])
def test_intervals_reach_coverage_for_small_and_large_predictions(coverage):
    rng = np.random.default_rng(0)
    predictions = rng.uniform(1, 10, 40_000)
    y = predictions * rng.lognormal(0, 0.4, 40_000)
    lower, upper = (
        ResidualQuantiles.fit(y[::2], predictions[::2]).compute_intervals(predictions[1::2], coverage).T
    )
    is_covered, small = (lower <= y[1::2]) & (y[1::2] <= upper), predictions[1::2] < 4
    assert [is_covered[small].mean(), is_covered[~small].mean()] == pytest.approx([coverage] * 2, abs=0.02)


@pytest.mark.parametrize("coverage", [0, 1, 90, np.nan])
def test_coverage_outside_unit_interval_raises_input_error(coverage):
    with pytest.raises(InputError, match="between 0 and 1"):
        ResidualQuantiles.fit(np.arange(5.0), np.zeros(5)).compute_intervals(np.zeros(1), coverage)


@pytest.mark.parametrize(("row_count", "coverage"), [(8, 0.8), (9, 0.9), (19, 0.9), (30, 0.9), (30, 0.96)])
def test_interval_from_few_rows_reaches_requested_coverage(row_count, coverage):
    rng = np.random.default_rng(0)
    masses = []
    for _ in range(400):
        residuals = ResidualQuantiles.fit(rng.uniform(-1, 1, row_count), np.zeros(row_count))
        masses.append(np.ptp(residuals.compute_intervals(np.zeros(1), coverage)) / 2)
    assert coverage - 0.01 < np.mean(masses) < coverage + 2 / row_count


@pytest.mark.parametrize(("row_count", "largest"), [(8, 0.88), (30, 0.967), (99, 0.99), (3000, 0.99966)])
def test_unsupported_coverage_raises_error_with_largest_coverage(row_count, largest):
    rng = np.random.default_rng(0)
    residuals = ResidualQuantiles.fit(rng.normal(size=row_count), rng.normal(size=row_count))
    with pytest.raises(InputError, match=f"{row_count:,} held-out rows support is {largest};"):
        residuals.compute_intervals(np.zeros(1), 0.9999)
    widths = [np.ptp(residuals.compute_intervals(np.zeros(1), c)) for c in np.linspace(0.01, largest, 1000)]
    assert (np.diff(widths) >= 0).all()


def test_each_bin_follows_conformal_rule():
    # Two bins of 300 rows; at 90%, 30 of the 301 gaps are excluded, so the bounds are at rank 15.
    predictions = np.repeat([0.0, 1.0], 300)
    errors = np.concatenate([np.arange(300) - 150.0, 10 * (np.arange(300) - 150.0)])
    bounds = ResidualQuantiles.fit(predictions + errors, predictions).compute_intervals(
        np.array([0.0, 1.0]), 0.9
    )
    assert bounds.tolist() == [[-136, 135], [1 - 1360, 1 + 1350]]


def test_format_1_residuals_keep_intervals_and_warn_past_largest_coverage():
    errors = np.random.default_rng(0).normal(size=30)
    quantiles = np.quantile(errors, np.linspace(0, 1, 201), method="weibull")
    arrays = {"residuals/centres": np.zeros(1), "residuals/quantiles": quantiles[None]}
    residuals = ResidualQuantiles.from_arrays(arrays, 30)
    assert residuals.compute_intervals(np.zeros(1), 0.9)[0] == pytest.approx(quantiles[[10, 190]])
    assert residuals.to_arrays().keys() == arrays.keys()
    with pytest.warns(ParameterWarning, match=r"supports is 0\.935"):
        residuals.compute_intervals(np.zeros(1), 0.99)
