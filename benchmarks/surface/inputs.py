"""Seeded input data in each supported format."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

from benchmarks.workloads import Array, make_clusters

FORMAT_CONVERTERS = {
    "float32": lambda X: X,
    "float64": lambda X: X.astype(float),
    "pandas": lambda X: pd.DataFrame(X.astype(float)).add_prefix("x"),
    "Polars": lambda X: pl.DataFrame(X.astype(float)),
    "sparse": lambda X: sparse.csr_array(X.astype(float)),
}


def convert_frame(X: Any) -> Any:
    """Convert a data frame to a row-major array, for libraries that accept no frames."""
    return np.ascontiguousarray(X.to_numpy()) if hasattr(X, "columns") else X


def make_labeled_data(
    row_count: int, column_count: int, output_count: int, input_format: str
) -> tuple[Any, np.ndarray]:
    """Return features and class labels, or a regression target if `output_count` is 1.

    A sparse row has 25 nonzero entries, like a short text.
    """
    if input_format != "sparse":
        X, labels = make_clusters(row_count, column_count, max(output_count, 2))
        return FORMAT_CONVERTERS[input_format](X), labels if output_count > 1 else np.sin(X[:, 0]) + X[
            :, 1
        ] * X[:, 2] / 2
    rng, entries_per_row = np.random.default_rng(0), 25
    column_indices = rng.integers(
        column_count // entries_per_row, size=(row_count, entries_per_row)
    ) + np.arange(entries_per_row) * (column_count // entries_per_row)
    csr_arrays = (
        rng.random(column_indices.size),
        column_indices.astype("i4").ravel(),
        np.arange(row_count + 1, dtype="i4") * entries_per_row,
    )
    X = sparse.csr_array(csr_arrays, (row_count, column_count))
    return X, (
        X @ rng.normal(size=(column_count, output_count)) + rng.gumbel(size=(row_count, output_count))
    ).argmax(axis=1)


@lru_cache(3)
def make_binary_data(row_count: int, column_count: int, density: float = 0.2) -> Array:
    """Return noisy copies of eight binary patterns. About the fraction `density` of the elements is 1."""
    rng = np.random.default_rng(0)
    probabilities = np.where(
        rng.random((8, column_count)) < density, np.float32(0.8), np.float32(density / 4)
    )
    return (
        rng.random((row_count, column_count), np.float32) < probabilities[rng.integers(8, size=row_count)]
    ).astype(np.float32)


@lru_cache(3)
def make_mixed_table(row_count: int) -> tuple[pl.DataFrame, dict[str, np.ndarray]]:
    """Return 11 numeric columns (one with missing values) and 3 categorical ones, and a target per task."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(11, row_count))
    codes = [rng.integers(cardinality, size=row_count) for cardinality in (3, 9, 40)]
    y = X[0] * X[1] + np.abs(X[2]) + X[3] + np.sin(codes[1]) + rng.normal(0, 0.5, row_count)
    X[4, rng.random(row_count) < 0.1] = np.nan
    numeric_columns = {
        f"x{j}": pl.Series((10.0 ** (j % 4) * x).round(3), nan_to_null=True) for j, x in enumerate(X)
    }
    categorical_columns = {f"c{j}": "level " + pl.Series(c).cast(pl.String) for j, c in enumerate(codes)}
    return pl.DataFrame(numeric_columns | categorical_columns), {
        "Regressor": y,
        "Classifier": np.where(y > 1, "yes", "no"),
    }
