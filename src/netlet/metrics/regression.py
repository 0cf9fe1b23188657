"""Regression metrics: RMSE, MAE and R²."""

import numpy as np

from netlet.metrics.confidence import Estimate, estimate_mean
from netlet.utils.typing import Array


def estimate_regression_metrics(y: Array, predictions: Array, weights: Array) -> dict[str, Estimate]:
    """Return the metrics of `predictions`, of shape (row_count, 1). `weights` sum to 1."""
    errors = predictions[:, 0] - y
    deviations = estimate_mean(y - y[0], weights).influence  # exactly 0 for a constant target
    return derive_regression_metrics(
        mse=estimate_mean(errors**2, weights),
        mae=estimate_mean(np.abs(errors), weights),
        target_variance=estimate_mean(deviations**2, weights),
    )


def derive_regression_metrics(mse: Estimate, mae: Estimate, target_variance: Estimate) -> dict[str, Estimate]:
    """Return the metrics from the three means that determine them. R² is NaN for a constant target."""
    rmse, variance = np.sqrt(mse.value), target_variance.value or np.nan
    r2_influence = (mse.value / variance * target_variance.influence - mse.influence) / variance
    return {
        "rmse": Estimate(rmse, mse.influence / (2 * rmse or 1)),
        "mae": mae,
        "r2": Estimate(1 - mse.value / variance, r2_influence),
    }
