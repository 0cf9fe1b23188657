"""A synthetic regression table of any size, whose target needs many rows to learn."""

from pathlib import Path

import numpy as np
import polars as pl

NUMERIC_COLUMN_COUNT, SHOP_COUNT, ROWS_PER_FILE = 29, 50, 1_000_000


def make_table(row_count: int, seed: int) -> pl.DataFrame:
    """Return 29 numeric columns, one category and `y`, a random tanh network of them plus N(0, 1) noise."""
    weight_rng = np.random.default_rng(0)
    rng = np.random.default_rng([1, seed])
    X = rng.normal(size=(NUMERIC_COLUMN_COUNT, row_count))
    shop = rng.integers(SHOP_COUNT, size=row_count)
    hidden = np.tanh(
        weight_rng.normal(0, 2 / NUMERIC_COLUMN_COUNT**0.5, (24, NUMERIC_COLUMN_COUNT)) @ X
        + weight_rng.normal(size=(24, 1))
    )
    y = (
        weight_rng.normal(size=24) @ hidden
        + weight_rng.normal(size=SHOP_COUNT)[shop]
        + rng.normal(size=row_count)
    )
    numeric_columns = {f"x{j}": column for j, column in enumerate(X)}
    return pl.DataFrame(numeric_columns | {"shop": "shop " + pl.Series(shop).cast(pl.String), "y": y})


def write_table(directory: Path, row_count: int, suffix: str) -> None:
    """Write the table to `directory` as Parquet or CSV files of at most `ROWS_PER_FILE` rows."""
    directory.mkdir()
    for index, start in enumerate(range(0, row_count, ROWS_PER_FILE)):
        frame = make_table(min(ROWS_PER_FILE, row_count - start), index)
        path = directory / f"{index}.{suffix}"
        if suffix == "parquet":
            frame.write_parquet(path)
        else:
            frame.write_csv(path, float_precision=5)
